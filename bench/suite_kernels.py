"""One GEMM against cuBLAS, and one attention against cuDNN and PyTorch's flash back end."""

import functools
import json
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from card import graphed, race_ms, relative_error
from harness import Project, report
from torch.nn.attention import SDPBackend, sdpa_kernel

GEMMS = [(6144, 4096), (24576, 4096), (4096, 12288)]
ROWS, KEYS, HEADS, WIDTH = 4096, 4352, 32, 128
LOOPS = {"sm_90a": "Hopper", "sm_90": "portable"}


def graphs() -> dict[str, dict[str, Any]]:
    made: dict[str, dict[str, Any]] = {
        f"gemm{n}x{k}": {
            "inputs": {"x": {"shape": [ROWS, k]}},
            "nodes": [{"op": "linear", "in": ["x", {"w": [n, k]}], "out": "y"}],
        }
        for n, k in GEMMS
    }
    sizes = {"q": ROWS, "k": KEYS, "v": KEYS}
    made["attention"] = {
        "inputs": {name: {"shape": [1, size, HEADS, WIDTH]} for name, size in sizes.items()},
        "nodes": [{"op": "attention", "in": [*sizes], "out": "y"}],
    }
    return made


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def attend(backend: SDPBackend, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (q, k, v))).transpose(
            1, 2
        )


def compare(
    name: str, model: Any, inputs: dict[str, Any], peer: Any, against: str, flops: int
) -> None:
    out = model(**inputs)
    assert relative_error(out["y"], peer()) < 1e-2, name
    ours, theirs = race_ms(lambda: model.current.run(inputs, out=out), graphed(peer))
    rates = f"{flops / ours / 1e9:.0f} and {flops / theirs / 1e9:.0f} TFLOP/s"
    report(name, ours, theirs, f"{against}; {rates}", "ms")


def main(folder: Path, args: list[str]) -> None:
    import sn_build

    models = {name: {"graph": f"{name}.json"} for name in graphs()}
    project = Project(folder, models, matrix={"dtype": ["bf16"], "arch": [*LOOPS]})
    for name, graph in graphs().items():
        (folder / f"{name}.json").write_text(
            json.dumps({"format": 1, **graph, "outputs": {"y": "y"}})
        )
    if "tuned" in args:
        project.run("tune", "--candidates", 6)
    project.run()
    for arch, loop in LOOPS.items():
        load = functools.partial(sn_build.Model, project.out, filters={"arch": arch})
        for n, k in GEMMS:
            x, w = random(ROWS, k), random(n, k)
            model, peer = load(f"gemm{n}x{k}", weights={"w": w}), functools.partial(F.linear, x, w)
            compare(
                f"{loop} GEMM {ROWS}x{n}x{k}", model, {"x": x}, peer, "cuBLAS", 2 * ROWS * n * k
            )
        q, key, v = (random(1, size, HEADS, WIDTH) for size in (ROWS, KEYS, KEYS))
        backend = SDPBackend.CUDNN_ATTENTION if loop == "Hopper" else SDPBackend.FLASH_ATTENTION
        compare(
            f"{loop} attention {ROWS}x{KEYS}",
            load("attention"),
            {"q": q, "k": key, "v": v},
            functools.partial(attend, backend, q, key, v),
            backend.name,
            4 * ROWS * KEYS * HEADS * WIDTH,
        )
