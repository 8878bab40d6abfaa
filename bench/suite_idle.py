"""A build with nothing to do: many `command` artifacts against ninja, and large weights."""

import json
import struct
from pathlib import Path

from harness import Project, median_seconds, note, output_of, report

SHARDS, SHARD_BYTES = 4, 5 * 10**9


def many(folder: Path, count: int) -> float:
    """Each artifact has one input that all share, and a command of its own."""
    command = ["sh", "-c", 'echo $0 >"$1"', "{stem}", "{output}"]
    matrix = {"batch": [*range(1, 101)], "seq": [*range(1, count // 100 + 1)]}
    project = Project(folder, {"m": {"command": command, "inputs": ["in.txt"], "matrix": matrix}})
    (folder / "in.txt").write_text("input")
    edges = "".join(f"build out/{stem}: make in.txt\n" for stem in project.run("list").split())
    (folder / "build.ninja").write_text(f"rule make\n  command = echo $out >$out\n{edges}")
    project.run()
    output_of(["ninja", "-C", folder])
    ours = median_seconds(project.run, 11)
    report(
        f"{count} artifacts, nothing to do",
        ours,
        median_seconds(lambda: output_of(["ninja", "-C", folder]), 11),
        "ninja",
    )
    return ours


def heavy(folder: Path) -> None:
    entry = {
        "graph": "g.json",
        "weights": "w.index.json",
        "matrix": {"dtype": ["fp16"], "arch": ["sm_80"]},
    }
    project = Project(folder, {"m": entry})
    (folder / "g.json").write_text(
        json.dumps(
            {"format": 1, "inputs": {"x": {"shape": [8]}}, "nodes": [], "outputs": {"y": "x"}}
        )
    )
    (folder / "w.index.json").write_text(
        json.dumps({"weight_map": {f"w{i}": f"{i}.safetensors" for i in range(SHARDS)}})
    )
    for i in range(SHARDS):
        header = json.dumps(
            {f"w{i}": {"dtype": "U8", "shape": [SHARD_BYTES], "data_offsets": [0, SHARD_BYTES]}}
        ).encode()
        with (folder / f"{i}.safetensors").open("wb") as file:
            file.truncate(file.write(struct.pack("<Q", len(header)) + header) + SHARD_BYTES)
    project.run()
    script = '"$@" 2>/dev/null; grep rchar /proc/$$/io'
    read = int(output_of(["sh", "-c", script, "sh", *project.command()]).split()[1])
    note(
        "20 GB of weights, nothing to do",
        f"{median_seconds(project.run):.3g} s, and {read / 1e3:.0f} kB read in all",
    )


def main(folder: Path, args: list[str]) -> None:
    """Words: `small`, `large` or `weights` for only those."""
    times = [
        many(folder / word, count)
        for word, count in (("small", 10_000), ("large", 100_000))
        if word in args or not args
    ]
    if len(times) == 2:
        note("ten times the artifacts", f"{times[1] / times[0]:.1f} times the time")
    if "weights" in args or not args:
        heavy(folder / "weights")
