"""Each key of each kind of model is changed in turn."""

import hashlib
import json

import pytest
from support import graphs

NODES = [graphs.linear("h", "x", 64, 64), graphs.linear("y", "h", 64, 64)]
GRAPH = graphs.graph([], {"x": [8, 64]}, NODES, ["y", "x"])
GRAPH["config"] = {"unused": {"default": 1}}
TARGET = {"matrix": {"dtype": "fp16", "arch": "sm_90a"}}
FILES = {
    "g.json": GRAPH,
    "h.json": GRAPH | {"outputs": {"y": "y"}},
    "k.cu": 'extern "C" __global__ void k() {}',
    "l.cu": 'extern "C" __global__ void l() {}',
    "inc/a.h": "",
    "a.txt": "one",
    "b.txt": "two",
}
# An entry, a new value for each key that may change its bytes, and the keys that cannot.
KINDS = {
    "graph": (
        {"graph": "g.json", **TARGET},
        {
            "graph": "h.json",
            "config": {"unused": 2},
            "weights": "w.gguf",
            "functions": "main",
            "outputs": "y",
            "fp8_attention": True,
            "quantized": True,
            "scales": {"h": 4},
            "tiles": {"sm_90a": {"y": "64x32 s4"}},
            "cublaslt": True,
        },
        [],
    ),
    "source": (
        {"source": "k.cu", **TARGET},
        {
            "source": "l.cu",
            "compiler": "nvcc",
            "defines": {"A": 1},
            "include_dirs": "inc",
            "flags": ["-G"],
            "inputs": "a.txt",
        },
        [],
    ),
    "command": (
        {"command": ["touch", "{output}"]},
        {
            "command": ["mkdir", "{output}"],
            "inputs": "a.txt",
            "env": {"A": "1"},
            "toolchain": "2",
        },
        ["gpu"],
    ),
    "url": (
        {"url": "a.txt"},
        {"url": "b.txt", "size": 3, "sha256": hashlib.sha256(b"one").hexdigest(), "extract": True},
        [],
    ),
}


@pytest.fixture(scope="module")
def definitions(repo_root):
    return json.loads((repo_root / "schemas/manifest.json").read_text())["$defs"]


def test_each_kind_is_tried(definitions):
    assert [x["$ref"] for x in definitions["model"]["oneOf"]] == [f"#/$defs/{k}" for k in KINDS]


@pytest.mark.parametrize("kind", KINDS)
def test_a_key_that_may_change_the_bytes_changes_the_recipe(project, definitions, kind):
    entry, changes, idle = KINDS[kind]
    assert {*changes, *idle} == {*definitions[kind]["properties"]}
    for name, text in FILES.items():
        project.write(name, text)
    project.manifest({"m": entry})
    project.run()

    def is_kept(change):
        project.manifest({"m": entry | change})
        return project.run("explain").stdout.startswith("keep t_m")

    assert is_kept({"jobs": 1, "group": "g", "description": "words"})
    assert [key for key, value in changes.items() if is_kept({key: value})] == []


def test_the_keys_that_all_kinds_share_change_the_recipe_if_they_may_change_the_bytes(
    project, definitions, repo_root
):
    """The command sees its file's name, so that may change its bytes."""
    entry = {"command": ["sh", "-c", 'basename "$0" >"$0"', "{output}"]}
    changes = {"file": "f", "extension": "e", "matrix": {"seq": 2}, "prebuilt": "absent/{stem}"}
    idle = {"exclude": {"seq": 3}, "description": "words", "group": "g", "jobs": 1}
    top_changes = {"name": "u", "version": "2", "matrix": {"seq": 2}}
    top_idle = {"$schema": "s", "description": "words", "remotes": "absent", "exclude": {"seq": 3}}
    schema = json.loads((repo_root / "schemas/manifest.json").read_text())
    assert {*changes, *idle} == {*definitions["model"]["properties"]}
    assert {*top_changes, *top_idle, "models"} == {*schema["properties"]}

    def recipe(change, top):
        project.manifest({"m": entry | change}, **{"matrix": {"seq": 1}} | top)
        project.run()
        (artifact,) = project.index()["artifacts"]
        return artifact["key"]

    first = recipe({}, {})
    assert recipe(idle, top_idle) == first
    assert [key for key, value in changes.items() if recipe({key: value}, {}) == first] == []
    assert [key for key, value in top_changes.items() if recipe({}, {key: value}) == first] == []
