"""Sound inputs for each parser of tests/fuzz. As a program, writes them under the given folder."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

from . import documents, encodings, graphs, models

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests/formats/1"
TINY = {"num_hidden_layers": 1, "num_layers": 1}


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def bundled(name, config):
    graph = json.loads((ROOT / f"manifests/graphs/{name}.json").read_text())
    return graph | {"about": config | TINY}


def seeds():
    """By parser, a list of bytes, or of documents."""
    (package,) = (path.read_bytes() for path in STORED.glob("out/*.snp"))
    parts = safetensors.numpy.load(package)
    records = [json.loads(path.read_text()) for path in sorted(STORED.glob("remote/records/*/*"))]
    lock, tuning = (json.loads((STORED / f"sn-build.{x}").read_text()) for x in ("lock", "tune"))
    dense, file, _ = lock["artifacts"]
    url = "hf://org/name/model.safetensors.index.json"
    shard = lock["weights"]["dense.safetensors"]
    afar = {
        "remotes": ["s3://bucket/a", "https://example.invalid/a", "file:///a"],
        "artifacts": [dense | {"weights": url, "groups": ["g"]}, file | {"url": "file:///b"}],
        "weights": {url: shard * 2},
    }
    tiles = {dense["stem"]: {"y": {"2": "64x32 w16x32 s3", "4": "64x64 w32x32 s3"}}}
    cube = np.arange(12).reshape(2, 3, 2)
    return {
        "manifest": [documents.MANIFEST, json.loads((STORED / "sn-build.json").read_text())],
        "graph": [
            documents.GRAPH,
            graphs.GEMMS,
            graphs.IMAGES,
            graphs.GENERAL,
            bundled("bert", models.BERT),
        ]
        + [bundled("flood", models.FLOOD)]
        + [graphs.tangle(seed) for seed in range(4)],
        "expression": [b"min(seq,cdiv(batch*seq,64)*6)", b"-(batch%2)<=max(1,2)&&seq/2!=7||0"],
        "package": [package],
        "packed_graph": [json.loads(parts["graph"].tobytes())],
        "plan": [json.loads(parts["plan"].tobytes())],
        "index": [json.loads((STORED / "out/index.json").read_text())],
        "safetensors": [safetensors.numpy.save({"a": cube, "b": cube > 3}, {"c": "d"})],
        "weights": [
            encodings.gguf([("a", 8, (2, 32), bytes(68)), ("b", 14, (256,), bytes(210))]),
            safetensors.numpy.save({"a": np.ones(38, np.uint8)}, {"sn.encoding.a": "q4tp 1 64"}),
        ],
        "npy": [npy(cube), npy(np.asfortranarray(cube, ">f2"))],
        "record": [record | {"recipe": "0" * 64} for record in records],
        "lock": [lock, lock | afar],
        "tuning": [tuning, tuning | {"targets": {"sm_90a": {"artifacts": tiles}}}],
    }


def encoded(seed):
    return seed if isinstance(seed, bytes) else json.dumps(seed, separators=(",", ":")).encode()


if __name__ == "__main__":
    for parser, inputs in seeds().items():
        (folder := Path(sys.argv[1], parser)).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(inputs):
            (folder / f"seed{number}").write_bytes(encoded(seed))
