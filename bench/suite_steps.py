"""The bundled transformers' step times.

Words: workloads' names, or `random` for 20 seeded shapes; `untuned` skips tuning; and those
of contest.variants_for.
"""

import functools
import random
from pathlib import Path

import torch
from contest import Step, contest, our_step
from harness import Project, note, seconds
from workloads import (
    QWEN3,
    SMOLLM2,
    WORKLOADS,
    Workload,
    flood,
    generation,
    language_model,
    minilm,
    weights_of,
)


def random_workloads() -> dict[str, Workload]:
    """The decoders' layers are all alike, and PyTorch compiles each, so they are cut to six."""
    dice, made = random.Random(2027), {}
    qwen3, smollm2 = (language_model(c | {"num_hidden_layers": 6}) for c in (QWEN3, SMOLLM2))

    def size(least: int, most: int) -> int:
        return round(least * (most / least) ** dice.random())

    for _ in range(4):
        for workload in (
            minilm.at(batch=size(1, 128), seq=size(8, 512)),
            qwen3.at(batch=size(1, 8), seq=size(16, 2048)),
            smollm2.at(batch=size(1, 16), seq=size(16, 1024)),
            generation.at(seq=size(256, 8192), prefix=size(8, 4096)),
            flood.at(frames=size(30, 480), tokens=size(16, 1024)),
        ):
            made[f"{workload.graph}-{'x'.join(map(str, workload.axes.values()))}"] = workload
    return made


def entry(name: str, outs: dict[str, Path]) -> tuple[Step, dict[str, Step]]:
    workload = (WORKLOADS | random_workloads())[name]
    module = workload.module(torch.bfloat16)
    inputs, weights = workload.inputs(module, torch.bfloat16), weights_of(module)
    ours = {label: our_step(out, name, inputs, weights=weights) for label, out in outs.items()}
    return lambda: module(**inputs), ours


def main(folder: Path, args: list[str]) -> None:
    workloads = {
        name: each for name, each in (WORKLOADS | random_workloads()).items() if name in args
    }
    workloads = workloads or (random_workloads() if "random" in args else WORKLOADS)
    models = {name: workload.entry() for name, workload in workloads.items()}
    project = Project(folder, models, matrix={"dtype": ["bf16"], "arch": ["sm_90a"]})
    project.run("--out", "untuned")
    outs = {"untuned": folder / "untuned"}
    if "random" not in args and "untuned" not in args:
        for name in workloads:
            spent = seconds(functools.partial(project.run, "tune", "--model", name))
            note(f"tuning {name}", f"{spent:.1f} s")
        project.run()
        outs["tuned"] = project.out
    entries = {name: functools.partial(entry, name, outs) for name in workloads}
    masked = [name for name in WORKLOADS if "model_type" in WORKLOADS[name].config]
    contest(entries, ["quick"] if "random" in args else args, masked)
