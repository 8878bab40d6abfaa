"""A manifest and a graph that use every key, and all the ways to spoil one value of a document."""

import copy

HASH = "ab" * 32
MANIFEST = {
    "$schema": "manifest.json",
    "name": "t",
    "version": "1",
    "description": "words",
    "remotes": ["remote"],
    "matrix": {"dtype": ["fp16"], "arch": ["sm_80", "sm_90a"]},
    "exclude": [{"arch": "sm_90a"}],
    "models": {
        "g": {
            "graph": "bert",
            "config": {"hidden_size": 64},
            "weights": "w.safetensors",
            "functions": ["main"],
            "outputs": ["y"],
            "fp8_attention": True,
            "quantized": True,
            "scales": {"y": 4},
            "cublaslt": False,
            "tiles": {"sm_80": {"a": "64x64", "b": {"256": "64x64"}}},
            "matrix": {"seq": [1, {"min": 2, "max": 9}]},
        },
        "s": {
            "source": "k.cu",
            "compiler": "nvcc",
            "defines": {"A": 1},
            "include_dirs": ["inc"],
            "flags": ["-G"],
            "inputs": ["a.h"],
        },
        "c": {
            "command": ["make", "{output}", "{artifact:s}"],
            "inputs": ["a.h"],
            "env": {"A": "b"},
            "gpu": False,
            "toolchain": {"version": "1", "probe": ["make"]},
            "prebuilt": {"url": "old/{stem}", "digest": HASH},
            "matrix": {"size": [[8, 8], "big"], "exclude": [{"size": "big"}]},
            "exclude": [{"size": [[1, 1]]}],
            "description": "words",
            "group": ["all"],
            "jobs": 2,
            "extension": "bin",
        },
        "u": {"url": "a.tar", "size": 1, "sha256": HASH, "extract": True, "file": "{stem}"},
    },
}
GRAPH = {
    "$schema": "graph.json",
    "format": 1,
    "about": "words",
    "config": {
        "width": {"type": "count", "default": 8, "from": ["a.b"]},
        "act": {"only": {"relu": "relu"}, "default": "relu"},
        "sizes": {"type": "list", "default": [8, 16]},
    },
    "require": ["width%8==0"],
    "axes": {"rows": {"min": 1, "max": 64, "default": 4, "multiple": 1, "pad": True}},
    "aliases": [{"name": "*", "also": "net.*", "when": 1}],
    "states": {"total": {"dtype": "fp32", "shape": [8]}},
    "blocks": {
        "dense": {
            "inputs": ["x"],
            "parameters": ["n"],
            "nodes": [{"op": "linear", "in": ["x", {"weight": ["n", 8]}, None], "out": "y"}],
            "outputs": ["y"],
        }
    },
    "inputs": {"x": {"shape": ["rows", "width"], "dtype": "model", "default": 0, "padding": 0}},
    "nodes": [
        {
            "module": "layers.{k}",
            "repeat": 2,
            "index": "k",
            "when": "k<2",
            "nodes": [{"call": "dense", "in": ["x"], "with": {"n": 8}, "out": ["x"]}],
        }
    ],
    "outputs": {"y": {"value": "x", "when": True}},
    "functions": {
        "count": {
            "nodes": [{"op": "add", "in": ["total", 1], "out": "sum"}],
            "outputs": {"sum": "sum"},
            "updates": {"total": "sum"},
        }
    },
}
ODD_VALUES = [None, True, -1, 0.5, "", "a b", [], [[]], {}, {"odd": None}]


def places(node, path=()):
    yield path, node
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places(node[key], (*path, key))


def edited(document, path, *value):
    """A copy with the value at `path`, or given no value with nothing there."""
    parent = result = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    if value:
        parent[path[-1]] = value[0]
    else:
        del parent[path[-1]]
    return result


def spoiled(document):
    """Yields (what was done, the result): a key added, or a value left out or replaced."""
    for path, node in places(document):
        if isinstance(node, dict):
            yield (path, "with an odd key"), edited(document, (*path, "odd"), 1)
        if path:
            yield (path, "left out"), edited(document, path)
            for value in ODD_VALUES:
                yield (path, value), edited(document, path, value)
