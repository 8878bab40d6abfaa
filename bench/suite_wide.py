"""Every verb and call at a usual size and at ten times that, to see that they grow with the job.

Words: `matrix`, `model` or `weights` for only those. Without `card` the driver is the tests'
stand-in, so a call's time is the host's share alone.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import BUILD, Project, note, output_of, peak_memory, seconds
from safetensors.numpy import save_file

Row = tuple[str, float, int]  # a step's name, its seconds and its peak bytes
CALLS = """
import statistics, sys, time, numpy, sn_build
start = time.perf_counter()
model = sn_build.Model(sys.argv[1], "m")
out = model.current.run({"input_ids": (ids := numpy.load(sys.argv[2]))}, keep=True)
print(time.perf_counter() - start)
start = time.perf_counter()
for _ in range(1000):
    model.current.run({"input_ids": ids}, out=out, keep=True)
print((time.perf_counter() - start) / 1000)
"""


def verb(project: Project, name: str, *args: object) -> Row:
    peaks: list[int] = []
    return name, seconds(lambda: peaks.append(peak_memory(project.command(*args)))), peaks[0]


def matrix(folder: Path, scale: int) -> Iterator[Row]:
    """500 artifacts of a command."""
    command = ["sh", "-c", 'echo $0 >"$1"', "{stem}", "{output}"]
    axes = {"batch": [*range(1, 11)], "seq": [*range(1, 50 * scale + 1)]}
    models, remotes = {"m": {"command": command, "matrix": axes}}, [str(folder / "remote")]
    project, pod = (Project(folder / name, models, remotes=remotes) for name in ("ci", "pod"))
    for args in ("list", "explain", "compile", "build", "publish", "lock", "lock --check"):
        yield verb(project, args, *args.split())
    yield verb(pod, "fetch", "fetch")
    yield verb(project, "fetch --locked", "fetch", "--locked", "--out=o", "--cache=c")
    yield verb(project, "select", "select", "m", "--axis=batch=3", "--axis=seq=7")
    yield verb(project, "bundle", "bundle", "all.tar.zst")
    yield verb(project, "verify", "verify")
    yield verb(project, "gc", "gc", "--max-size=0")


def model(folder: Path, scale: int) -> Iterator[Row]:
    """A decoder of 30 layers, 128 wide."""
    config = {"model_type": "llama", "vocab_size": 1000, "hidden_size": 128}
    config |= {"intermediate_size": 256, "num_attention_heads": 2, "num_hidden_layers": 30 * scale}
    project = Project(folder, {})
    (folder / "config.json").write_text(json.dumps(config))
    axes = ["--axis=batch=1", "--axis=seq=32", "--arch=sm_90a", "--model=m"]
    project.run("init", ".", "--force", "--splat", *axes)
    yield verb(project, "compile", "--splat")
    (package,) = project.out.glob("*.snp")
    ports = json.loads(project.run("inspect", "--json", package))["plan"]["weights"]
    weights = {port["names"][0]: np.full(port["shape"], 0.01, np.float16) for port in ports}
    save_file(weights, folder / "model.safetensors")
    np.save(folder / "ids.npy", np.arange(32)[None])
    yield verb(project, "init", "init", ".", "--force", *axes)
    project.run()
    yield verb(project, "inspect", "inspect", package)
    yield verb(project, "doctor", "doctor")
    yield verb(project, "run on the CPU", "run", "--device=cpu", "--input=input_ids=ids.npy")
    yield verb(project, "run", "run", "--input=input_ids=ids.npy")
    yield verb(project, "bench --profile", "bench", "--profile")
    yield verb(project, "tune", "tune", "--candidates=2")
    from_c = json.loads(output_of([BUILD / "bench/bench_serve", project.out, "m", 1000]))
    yield from (("C, to open", from_c["open"], 0), ("C, a call", from_c["call"], 0))
    first, each = output_of([sys.executable, "-c", CALLS, project.out, folder / "ids.npy"]).split()
    yield from (("Python, to a result", float(first), 0), ("Python, a call", float(each), 0))


def weights(folder: Path, scale: int) -> Iterator[Row]:
    """A checkpoint of 100 MB."""
    entry = {"graph": "g.json", "weights": "w.safetensors"}
    project = Project(folder, {"m": entry}, matrix={"dtype": "bf16", "arch": "sm_90a"})
    node = {"op": "linear", "in": ["x", {"w{i}": [2048, 2048]}], "out": "x", "repeat": 12 * scale}
    graph = {"inputs": {"x": {"shape": [1, 2048]}}, "nodes": [node], "outputs": {"y": "x"}}
    (folder / "g.json").write_text(json.dumps({"format": 1, **graph}))
    x = np.random.default_rng(0).normal(0, 0.02, (2048, 2048)).astype(np.float16)
    save_file({f"w{i}": x for i in range(12 * scale)}, folder / "w.safetensors")
    np.save(folder / "x.npy", x[:1])
    yield verb(project, "build")
    yield verb(project, "run", "run", "--input=x=x.npy")
    yield verb(project, "publish --weights", "publish", "--weights", folder / "remote")
    yield verb(project, "bundle", "bundle", "all.tar.zst")
    yield verb(project, "verify", "verify")
    for name in ("q8_2f", "q4tp"):
        yield verb(
            project, f"quantize {name}", "quantize", "w.safetensors", name, "--encoding", name
        )


def main(folder: Path, args: list[str]) -> None:
    if "card" not in args:
        os.environ |= {"LD_LIBRARY_PATH": str(BUILD / "tests/standin"), "STANDIN_CARDS": "90"}
    os.environ["PYTHONPATH"] = str(BUILD / "python")
    jobs: list[Callable[[Path, int], Iterator[Row]]] = [matrix, model, weights]
    for job in [job for job in jobs if job.__name__ in args] or jobs:
        small, large = ([*job(folder / f"{job.__name__}{scale}", scale)] for scale in (1, 10))
        for (name, usual, least), (_, tenfold, most) in zip(small, large, strict=True):
            memory = f"  {least / 1e6:5.0f} MB {most / 1e6:5.0f} MB" if most else ""
            times = f"{usual:9.3g} s {tenfold:9.3g} s {tenfold / usual:5.1f}x"
            note(f"{job.__name__}: {name}", times + memory)
