"""libsn with each of its allocations failing in turn."""

import json
import subprocess

import pytest
from safetensors.numpy import save_file
from support.graphs import graph, linear, node
from support.models import Described, random_weights

HEADS = [1, "rows", 2, 32]
MODEL = graph(
    [],
    {"x": ["rows", "width"]},
    [
        linear("q", "x", 64, 64),
        node("reshape", "q", "q", shape=HEADS),
        node("attention", "a", "q", "q", "q", causal=True),
        node("reshape", "a", "a", shape=["rows", 64]),
        node("rms_norm", "a", "a", {"gain": [64]}, eps=1e-6),
        node("add", "y", "a", "x"),
        node("add", "sum", "total", 1),
    ],
    ["y"],
    config={"width": {}},
    states={"total": {"dtype": "fp32", "shape": [8]}},
    updates={"total": "sum"},
) | {"axes": {"rows": {"pad": True}}}


@pytest.fixture(scope="module")
def built(new_project):
    """With its weights in two shards."""
    project = new_project()
    project.write("g.json", MODEL)
    model = {"graph": "g.json", "config": {"width": 64}, "weights": "w.safetensors.index.json"}
    matrix = {"rows": [4, {"min": 8, "max": 32}], "dtype": "fp16", "arch": "sm_90a"}
    project.manifest({"m": model}, matrix=matrix)
    project.run("--splat")
    weights = random_weights(Described(project), 0)
    shards = {name: f"{number % 2}.safetensors" for number, name in enumerate(weights)}
    for shard in set(shards.values()):
        save_file({k: x for k, x in weights.items() if shards[k] == shard}, project.dir / shard)
    project.write(model["weights"], json.dumps({"weight_map": shards}))
    project.run()
    project.with_cards("90")
    return project


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_every_allocation_may_fail(built, build_dir, device):
    command = [build_dir / "tests/starved", built.out, device]
    done = subprocess.run(command, env=built.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    allocations, refusals = map(int, done.stdout.split()[::2])
    assert refusals > allocations / 2 > 100
