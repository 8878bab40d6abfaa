"""The compiler's own kernels, run on the host by tests/emulator, against the CPU reference."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import graphs


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.emulated()
    return project


def check(project, graph, dtype="fp16", **axes):
    project.write("g.json", graph)
    matrix = {name: [size] for name, size in axes.items()} | {"dtype": [dtype], "arch": ["sm_80"]}
    project.manifest({"m": {"graph": "g.json", "matrix": matrix}})
    project.run("--splat", timeout=600)
    (package,) = project.out.glob("*.snp")
    plan = json.loads(project.run("inspect", "--json", package).stdout)["plan"]
    dice, inputs = np.random.default_rng(0), {}
    for port in plan["functions"][0]["inputs"]:
        shape = [eval(extent, {}, axes) for extent in port["shape"]]
        if port["name"] == "spans":
            inputs["spans"] = np.sort(dice.integers(-2, axes["seq"] + axes["prefix"] + 3, shape))
        elif port["dtype"] == "i64":
            inputs[port["name"]] = (dice.random(shape) < 0.8).astype(np.int64)
        else:
            inputs[port["name"]] = dice.standard_normal(shape).astype(np.float16)
    save_file(inputs, project.dir / "in.safetensors")
    said = project.run("run", "--splat", "--input", "in.safetensors", "--check").stderr
    assert "agree" in said
    return plan


def test_gemms_and_their_epilogues(project):
    check(project, graphs.GEMMS, rows=37)


def test_attention(project):
    check(project, graphs.attentions(32), "bf16", batch=2, seq=70, prefix=11)


def test_norms(project):
    check(project, graphs.NORMS, rows=5)


def test_convolutions_and_pools(project):
    plan = check(project, graphs.IMAGES, batch=2, height=9, width=6)
    passing = {weight["names"][0] for weight in plan["weights"] if weight.get("passing")}
    assert {"stem.weight", "plain.weight", "variance"} <= passing
    assert not {"point.weight", "stem.bias"} & passing


def test_general_ops(project):
    check(project, graphs.GENERAL, batch=2, seq=67)


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs(project, seed):
    check(project, graphs.tangle(seed), batch=3, seq=7)
