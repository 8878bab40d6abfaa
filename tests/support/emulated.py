"""Running a graph's kernels on the host, by tests/emulator."""

import json

import numpy as np
from safetensors.numpy import save_file

LOOPS = ["sm_90a", "sm_90"]


def build(project, graph, dtype="fp16", arch="sm_90", axes=None, **entry):
    """Gives the plan. Without `weights` it has stand-ins."""
    project.write("g.json", graph)
    matrix = {name: [size] for name, size in axes.items()} | {"dtype": [dtype], "arch": [arch]}
    project.manifest({"m": {"graph": "g.json", "matrix": matrix, **entry}})
    project.run(*["--splat"] * ("weights" not in entry), timeout=600)
    (package,) = project.out.glob("*.snp")
    return json.loads(project.run("inspect", "--json", package).stdout)["plan"]


def draw_inputs(project, plan, axes, scale=1):
    dice, inputs = np.random.default_rng(0), {}
    for port in plan["functions"][0]["inputs"]:
        shape = [eval(extent, {}, axes) for extent in port["shape"]]
        if port["name"] == "spans":
            inputs["spans"] = np.sort(dice.integers(-2, axes["seq"] + axes["prefix"] + 3, shape))
        elif port["dtype"] == "i64":
            inputs[port["name"]] = (dice.random(shape) < 0.8).astype(np.int64)
        else:
            inputs[port["name"]] = (scale * dice.standard_normal(shape)).astype(np.float16)
    save_file(inputs, project.dir / "in.safetensors")


def check(project, graph, dtype="fp16", arch="sm_90", entry=None, **axes):
    """Holds the kernels against the CPU reference, and gives the plan."""
    plan = build(project, graph, dtype, arch, axes, **(entry or {}))
    draw_inputs(project, plan, axes)
    tolerance = {"fp16": 4e-3, "bf16": 2e-2, "fp8": 7e-2}[dtype]
    options = ["--tolerance", tolerance] + ["--splat"] * ("weights" not in (entry or {}))
    assert "agree" in project.run("run", "--input", "in.safetensors", "--check", *options).stderr
    return plan


def labels(plan, function=0):
    """Of each launch's kernel, without its tile."""
    launches = plan["functions"][function]["launches"]
    return [plan["kernels"][launch["kernel"]]["label"].partition(",")[0] for launch in launches]
