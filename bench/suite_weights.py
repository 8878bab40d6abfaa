"""SenseNova's 42 layers, 16 GB in the page cache: the upload, and the start to a first result."""

import json
from pathlib import Path

import torch
from harness import BUILD, Project, first_result, floor_command, median_seconds, report
from safetensors.torch import load_file, save_file
from workloads import generation, weights_of

LAYERS, PREFIX = 42, "language_model.model."


def write_checkpoint(folder: Path) -> list[Path]:
    layer = weights_of(generation.module(torch.bfloat16, "cpu"))
    paths = [folder / f"{i}.safetensors" for i in range(LAYERS)]
    names: dict[str, str] = {}
    for i, path in enumerate(paths):
        shard = {f"{PREFIX}layers.{i}.{name}": x for name, x in layer.items()}
        if i == 0:
            shard[f"{PREFIX}norm_mot_gen.weight"] = torch.ones(4096, dtype=torch.bfloat16)
        save_file(shard, path)
        names |= dict.fromkeys(shard, path.name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    return paths


def main(folder: Path, args: list[str]) -> None:
    import sn_build

    entry = generation.at(seq=4096, prefix=256).entry() | {"config": {"whole_model": True}}
    project = Project(folder / "p", {"m": entry}, matrix={"dtype": ["bf16"], "arch": ["sm_90a"]})
    project.run()
    paths = write_checkpoint(folder)
    gigabytes = sum(path.stat().st_size for path in paths) / 1e9
    model = sn_build.Model(project.out, bind=False)
    held: list[object] = []

    def load_theirs() -> None:
        held.extend(load_file(path, "cuda") for path in paths)
        torch.cuda.synchronize()

    ours = median_seconds(lambda: held.append(model.weights(folder)), 3)
    held.clear()
    theirs = median_seconds(load_theirs, 3)
    held.clear()
    rates = f"{gigabytes / ours:.1f} and {gigabytes / theirs:.1f} GB/s"
    report(f"{gigabytes:.1f} GB to the card", ours, theirs, f"safetensors.torch.load_file; {rates}")

    step = json.loads(project.run("bench", "--weights", folder, "--json"))["results"][0]["seconds"]
    whole, floor = first_result(
        [BUILD / "bench/bench_serve", project.out, "m", 0, folder],
        floor_command(folder / "floor"),
        runs=3,
    )
    report(
        "42 layers start",
        whole["first"],
        floor["first"] + ours + step,
        "floor, upload and one step",
    )
