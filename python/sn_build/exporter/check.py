"""Holding a written graph against its module, on the CPU reference."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch.utils import _pytree as pytree

from .. import _native
from ..calls import Call
from ..errors import Error, Status
from .probe import are_small, counts_of
from .sizes import Point, at, shape_of
from .trace import Trace

TOLERANCE = 1e-3  # relative, in L2; f32 in another order stays well under it


class InF32(torch.overrides.TorchFunctionMode):
    """A cast to 16 bits by name gives f32 instead, like all else in the module's copy."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def wide(x: Any) -> Any:
            narrow = x is torch.float16 or x is torch.bfloat16
            return torch.float32 if narrow and func in (torch.Tensor.to, torch.Tensor.type) else x

        if func in (torch.Tensor.half, torch.Tensor.bfloat16):
            func = torch.Tensor.float
        return func(*map(wide, args), **{name: wide(x) for name, x in (kwargs or {}).items()})


def storable(
    tensors: dict[str, torch.Tensor], dtypes: Mapping[str, torch.dtype] | None = None
) -> dict[str, torch.Tensor]:
    """Dense copies, which share no memory; floats take any dtype that is given for their name."""
    return {
        name: x.detach().to(
            (dtypes or {}).get(name, x.dtype) if x.is_floating_point() else torch.int64,
            copy=True,
            memory_format=torch.contiguous_format,
        )
        for name, x in tensors.items()
    }


def resized(trace: Trace, point: Point) -> dict[str, torch.Tensor]:
    """The example's inputs, cut short or started again to fill these sizes."""
    inputs = {}
    for node, name in trace.inputs.items():
        x = trace.examples[name]
        for dim, size in enumerate(shape_of(node.meta["val"])):
            x = x.index_select(dim, torch.arange(at(size, point)) % x.shape[dim])
        inputs[name] = x
    return inputs


def results_of(
    module: Any, call: Call, trace: Trace, inputs: dict[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    fresh = {id(trace.examples[name]): x.clone() for name, x in inputs.items()}
    args, kwargs = pytree.tree_map(lambda x: fresh.get(id(x), x), (call.args, call.kwargs))
    with InF32():
        results = pytree.tree_leaves(module(*args, **kwargs))
    return {name: x for name, x in zip(trace.output_names, results, strict=True) if name}


def compare(
    folder: Path, trace: Trace, point: Point, inputs: dict[str, Any], wanted: dict[str, Any]
) -> None:
    axes = [
        (axis.name, axis.least, axis.most, point[symbol]) for symbol, axis in trace.axes.items()
    ]
    where = "".join(f", with {name}={size}" for name, _, _, size in axes)
    trial, results = folder / "trial.safetensors", folder / "results.safetensors"
    save_file(storable(inputs), trial)
    _native.graph_run(
        bytes(folder / "graph.json"),
        [*map(bytes, folder.glob("*.safetensors"))],
        bytes(trial),
        axes,
        bytes(results),
    )
    got = load_file(results)
    trial.unlink()
    results.unlink()
    for name, x in wanted.items():
        a, b = (
            each.double().nan_to_num(0, 1e30, -1e30).clamp(-1e30, 1e30) for each in (got[name], x)
        )
        if (
            a.shape != b.shape
            or not (error := (a - b).norm()) <= TOLERANCE * b.norm()
            or got[name].isnan().ne(x.isnan()).any()
        ):
            how = (
                f"the shape {[*a.shape]}, not {[*b.shape]}"
                if a.shape != b.shape
                else f"a relative error of {error / b.norm():.2g}"
            )
            raise Error(
                f"the graph's {name} differs from the module's{where}: it has {how}", Status.FAILED
            )


def doubted(trace: Trace) -> list[Point]:
    """Sizes, not too large to try, at which something that the trace assumed is false."""
    growing = [count for count in counts_of(trace.graph.nodes) if not isinstance(count, int)]
    against = map(trace.axes.against, sorted(trace.assumptions(), key=str))
    return [point for point in against if point and are_small(growing, point)]


def check(folder: Path, module: Any, call: Call, trace: Trace) -> dict[str, torch.Tensor]:
    """At the example's sizes, whose inputs and results it gives, at two others, and wherever
    the trace may have taken a branch that the module would not.
    """
    example = trace.axes.point("example")
    wanted = results_of(module, call, trace, trace.examples)
    compare(folder, trace, example, trace.examples, wanted)
    larger = {symbol: min(axis.most, axis.example + 1) for symbol, axis in trace.axes.items()}
    others = (trace.axes.point("least"), larger, *doubted(trace)) if example else ()
    for point in {tuple(each.values()): each for each in others}.values():
        inputs = resized(trace, point)
        try:
            results = results_of(module, call, trace, inputs)
        except (RuntimeError, ValueError, IndexError):
            continue  # these made-up inputs do not suit the module
        compare(folder, trace, point, inputs, results)
    return storable(trace.examples | wanted)
