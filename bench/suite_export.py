"""Exported models: against their bundled graphs, against torch.compile, and the time to export.

Words: `bundled`, `steps` or `build` for only those, and those of contest.variants_for.
"""

import functools
import json
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from aoti import in_new_process
from card import DEVICE, race_ms
from contest import Step, contest, our_step, processes
from foreign import BATCH, FOREIGN
from harness import TOOL, Project, note, output_of, report, seconds
from workloads import WORKLOADS, cast_inputs, weights_of

BATCHES = [1, 32]


def export(module: Any, inputs: dict[str, torch.Tensor], folder: Path) -> Path:
    import sn_build

    sn_build.export(module, inputs, folder, dtype="bf16")
    output_of([TOOL, "-C", folder, "--cache", "cache", "--arch=sm_90a"])
    return folder / "sn-out"


def export_foreign(folder: Path, name: str) -> None:
    """For each batch, by its exact shape."""
    import sn_build

    example = cast_inputs(FOREIGN[name].inputs(2), torch.bfloat16, "cpu")
    shapes = {port: {0: BATCH} for port in example}
    sn_build.export(FOREIGN[name].module().bfloat16(), example, folder, dynamic_shapes=shapes)
    entry = json.loads((folder / "sn-build.json").read_text())["models"]["model"]
    entry["matrix"] |= {"batch": BATCHES, "arch": ["sm_90a"]}
    Project(folder, {"model": entry}).run()


def layouts(name: str) -> list[str]:
    """PyTorch's 2-D convolutions are tried both ways, and the faster counts."""
    with torch.device("meta"):
        parts = FOREIGN[name].module().modules()
    return ["", ", channels last"] if any(isinstance(x, torch.nn.Conv2d) for x in parts) else [""]


def entry(folder: Path, name: str, batch: int, layout: str) -> tuple[Step, dict[str, Step]]:
    module = FOREIGN[name].module().bfloat16().to(DEVICE)
    for conv in module.modules():
        if isinstance(conv, torch.nn.Conv2d) and layout:
            conv.weight.data = conv.weight.contiguous(memory_format=torch.channels_last)
    inputs = cast_inputs(FOREIGN[name].inputs(batch), torch.bfloat16, DEVICE)
    ours = our_step(folder / name / "sn-out", "model", inputs)
    return lambda: module(**inputs)[0], {"exported": ours}


def against_bundled(folder: Path, name: str, build: bool) -> None:
    workload = WORKLOADS[name]
    module = workload.module(torch.bfloat16)
    inputs = workload.inputs(module, torch.bfloat16)
    spent = seconds(lambda: export(module, inputs, folder / "exported"))
    project = Project(folder, {"m": workload.entry(dtype=["bf16"], arch=["sm_90a"])})
    project.run()
    ours, bundled = race_ms(
        our_step(folder / "exported/sn-out", "model", inputs),
        our_step(project.out, "m", inputs, weights=weights_of(module)),
    )
    report(f"{name}, exported", ours, bundled, "the bundled graph", "ms")
    if build:
        peer = float(in_new_process(folder, "build", name, folder / "peer.pt2")[0])
        report(f"{name}, export and build", spent, peer, "torch.export and AOTInductor")


def main(folder: Path, args: list[str]) -> None:
    wanted = {"bundled", "steps", "build"} & {*args} or {"bundled", "steps", "build"}
    for name in ("qwen3-0.6b-1x128", "minilm-1x128") if wanted - {"steps"} else ():
        against_bundled(folder / name, name, "build" in wanted)
    if "steps" in wanted:
        with ProcessPoolExecutor(len(FOREIGN), processes()) as pool:
            list(pool.map(export_foreign, [folder / name for name in FOREIGN], FOREIGN))
        rows = {
            f"{name}, batch {batch}": (name, batch, layouts(name))
            for name in FOREIGN
            for batch in BATCHES
        }
        entries = {
            row + layout: functools.partial(entry, folder, name, batch, layout)
            for row, (name, batch, own) in rows.items()
            for layout in own
        }
        gains = contest(entries, args)
        least = [min(gains[row + layout] for layout in own) for row, (*_, own) in rows.items()]
        note("their geometric mean", f"{statistics.geometric_mean(least):.2f}x")
