"""Exported models: against their bundled graphs, against torch.compile, and the time to export.

Words: `bundled`, `steps` or `build` for only those; `quick` tries only PyTorch's default mode.
"""

import functools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import torch
from aoti import in_new_process
from card import DEVICE, race_ms
from contest import Step, contest, our_step
from foreign import FOREIGN
from harness import TOOL, Project, note, output_of, report, seconds
from workloads import WORKLOADS, cast_inputs, weights_of


def export(module: Any, inputs: dict[str, torch.Tensor], folder: Path) -> Path:
    import sn_build

    sn_build.export(module, inputs, folder, dtype="bf16")
    output_of([TOOL, "-C", folder, "--cache", "cache", "--arch=sm_90a"])
    return folder / "sn-out"


def entry(folder: Path, name: str, batch: int) -> tuple[Step, dict[str, Step]]:
    module = FOREIGN[name].module().bfloat16().to(DEVICE)
    inputs = cast_inputs(FOREIGN[name].inputs(batch), torch.bfloat16, DEVICE)
    ours = our_step(export(module, inputs, Path(tempfile.mkdtemp(dir=folder))), "model", inputs)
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
    for name in ("minilm-1x128", "qwen3-0.6b-1x128") if wanted - {"steps"} else ():
        against_bundled(folder / name, name, "build" in wanted)
    if "steps" in wanted:
        entries = {
            f"{name}, batch {batch}": functools.partial(entry, folder, name, batch)
            for name in FOREIGN
            for batch in (1, 32)
        }
        gains = contest(entries, "quick" in args)
        note("their geometric mean", f"{statistics.geometric_mean(gains.values()):.2f}x")
