"""Tuning one shape from nothing, against torch.compile with max-autotune. Words: workloads."""

import os
from pathlib import Path

from harness import Project, report, seconds


def main(folder: Path, args: list[str]) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    os.environ["TRITON_CACHE_DIR"] = str(folder / "triton")
    import torch
    from workloads import WORKLOADS

    def compile_and_run(name: str) -> float:
        module = WORKLOADS[name].module(torch.bfloat16)
        inputs = WORKLOADS[name].inputs(module, torch.bfloat16)
        compiled = torch.compile(module, mode="max-autotune-no-cudagraphs", dynamic=False)
        with torch.no_grad():
            return seconds(lambda: compiled(**inputs).cpu())

    def tune(name: str) -> float:
        matrix = {"dtype": ["bf16"], "arch": ["sm_90a"]}
        project = Project(folder / name, {name: WORKLOADS[name].entry()}, matrix=matrix)
        return seconds(lambda: (project.run("tune"), project.run()))

    for name in args or ["minilm-32x128", "qwen3-0.6b-1x128"]:
        report(f"tuning {name}", tune(name), compile_and_run(name), "max-autotune")
