"""Cold start, against the driver's floor and, but for `ours`, AOTInductor."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from aoti import PYTHON_LOADER, in_new_process
from harness import (
    BUILD,
    Project,
    first_result,
    floor_command,
    report,
)
from safetensors.torch import save_file
from workloads import WORKLOADS, weights_of

STARTED = ["minilm-1x128", "gen-4096"]


def main(folder: Path, args: list[str]) -> None:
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
    if "ours" not in args:
        with ThreadPoolExecutor() as pool:
            loader = pool.submit(in_new_process, folder, "loader", folder / "loader")
            builds = pool.map(
                lambda name: in_new_process(folder, "build", name, folder / f"{name}.pt2"), STARTED
            )
            built = dict(zip(STARTED, builds, strict=True))
            loader.result()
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
