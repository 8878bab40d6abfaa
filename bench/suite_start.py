"""Build time and cold start, against the driver's floor and, but for `ours`, AOTInductor."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from aoti import PYTHON_LOADER
from harness import (
    BUILD,
    ROOT,
    Project,
    first_result,
    floor_command,
    note,
    output_of,
    report,
    seconds,
)
from safetensors.torch import save_file
from workloads import WORKLOADS, qwen3, weights_of

STARTED = ["minilm-1x128", "gen-4096"]


def aoti(folder: Path, *args: object) -> list[str]:
    env = os.environ | {
        "TORCHINDUCTOR_VEC_ISA_OK": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
    }
    return (
        output_of([sys.executable, ROOT / "bench/aoti.py", *args], env=env)
        .rstrip()
        .rpartition("\n")[2]
        .split()
    )


def build_matrix(folder: Path) -> float:
    matrix = {"batch": [1, 4, 8, 16], "seq": [128, 256, 512, 1024], "dtype": ["bf16"]}
    entry = qwen3.entry(**matrix, arch=["sm_80", "sm_90a", "sm_120"])
    del entry["outputs"]
    return seconds(Project(folder, {"decoder": entry}).run)


def main(folder: Path, args: list[str]) -> None:
    matrix_seconds = build_matrix(folder / "matrix")
    models = {
        name: WORKLOADS[name].entry() | {"weights": f"../{name}.safetensors"} for name in STARTED
    }
    for name in STARTED:
        save_file(
            weights_of(WORKLOADS[name].module(torch.bfloat16, "cpu")),
            folder / f"{name}.safetensors",
        )
    project = Project(folder / "start", models, matrix={"dtype": ["bf16"], "arch": ["sm_90a"]})
    project.run()
    floor = floor_command(folder / "floor")
    built: dict[str, list[str]] = {}
    if "ours" in args:
        note("48 packages of Qwen3-0.6B", f"{matrix_seconds:.3g} s")
    else:
        with ThreadPoolExecutor() as pool:
            loader = pool.submit(aoti, folder, "loader", folder / "loader")
            names = [*STARTED, "qwen3-0.6b-1x128"]
            builds = pool.map(
                lambda name: aoti(folder, "build", name, folder / f"{name}.pt2"), names
            )
            built = dict(zip(names, builds, strict=True))
            loader.result()
        report(
            "48 packages of Qwen3-0.6B",
            matrix_seconds,
            float(built[names[-1]][0]),
            "AOTInductor, one",
        )
    for name in STARTED:
        ours, least = first_result([BUILD / "bench/bench_serve", project.out, name, 0], floor)
        phases = {phase: round(ours[phase], 3) for phase in ("driver", "weights", "kernels")}
        report(
            f"{name} start",
            ours["first"],
            least["first"],
            f"the driver floor; {json.dumps(phases)}",
        )
        if built:
            package = [folder / f"{name}.pt2", *built[name][1:]]
            peers = first_result(
                [sys.executable, "-c", PYTHON_LOADER, *package],
                [folder / "loader", *package],
                runs=2,
            )
            for peer, kind in zip(peers, ("Python", "C++"), strict=True):
                report(f"{name} start", ours["first"], peer["first"], f"AOTInductor from {kind}")
