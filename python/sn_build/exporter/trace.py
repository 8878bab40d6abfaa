"""From a module and a call to torch.export's graph, with the names and axes that we give it."""

import dataclasses
import inspect
import itertools
import re
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

from .._native import axis_is_reserved
from ..calls import Call, by_name, flattened
from ..errors import Error, Status
from .sizes import Axes, Axis, at, shape_of

# These have ops of their own, so they are not broken up.
_WHOLE = ["linear", "matmul", "scaled_dot_product_attention", "layer_norm", "rms_norm"]
_WHOLE += ["group_norm", "instance_norm", "silu"]
# And these are broken up, which torch.export leaves whole.
_BROKEN = ["upsample_nearest1d", "upsample_nearest2d", "upsample_linear1d", "upsample_bilinear2d"]
# The ends of ranges that were given none.
_MOST_BATCH, _MOST_OTHER = 256, 4096


@dataclasses.dataclass
class Held:
    """A tensor of the module's. Anything that is not `learned` may be folded."""

    name: str
    tensor: torch.Tensor
    learned: bool


class Trace:
    def __init__(self, module: torch.nn.Module, call: Call, dynamic_shapes: Any) -> None:
        arguments = by_name(inspect.signature(module.forward), call)
        if isinstance(dynamic_shapes, dict):
            dynamic_shapes = pytree.tree_map(lambda _: None, arguments) | dynamic_shapes
        table = torch.export.default_decompositions()
        for name in _WHOLE:
            table.pop(getattr(torch.ops.aten, name).default)
        table.update(get_decompositions([getattr(torch.ops.aten, name).vec for name in _BROKEN]))
        program = torch.export.export(module, call.args, call.kwargs, dynamic_shapes=dynamic_shapes)
        self.program = program = program.run_decompositions(table)
        self.graph = program.graph
        self.held: dict[Node, Held] = {}
        self.inputs: dict[Node, str] = {}
        leaves = flattened(arguments)
        self.examples = {name: x for name, x in leaves.items() if torch.is_tensor(x)}
        self.fixed = {name: x for name, x in leaves.items() if not torch.is_tensor(x)}
        self._read_inputs(call)
        self.axes = self._read_axes(arguments, dynamic_shapes)
        self.output_names = self._name_outputs()

    def outputs(self) -> dict[str, Node]:
        results = self.graph.output_node().args[0]
        return {name: node for name, node in zip(self.output_names, results, strict=True) if name}

    def assumptions(self) -> set[Any]:
        """What held for the example's sizes where the code asked, which Dim.AUTO lets pass."""
        env = next(iter(self.inputs)).meta["val"].fake_mode.shape_env  # all inputs share it
        asked = itertools.chain(env.guards, *env.deferred_runtime_asserts.values())
        found = {env.replace(each.expr) for each in asked}
        return {each for each in found if set() < each.free_symbols <= self.axes.keys()}

    def _read_inputs(self, call: Call) -> None:
        program, given = self.program, iter(pytree.tree_leaves((call.args, call.kwargs)))
        names = {id(x): name for name, x in self.examples.items()}
        nodes = self.graph.find_nodes(op="placeholder")
        for spec, node in zip(program.graph_signature.input_specs, nodes, strict=True):
            if spec.kind == InputKind.USER_INPUT:
                if torch.is_tensor(x := next(given)):
                    self.inputs[node] = names.get(id(x), node.name)
                    self.examples[self.inputs[node]] = x
            elif torch.is_tensor(x := (program.state_dict | program.constants).get(spec.target)):
                learned = spec.target in program.state_dict and x.is_floating_point()
                self.held[node] = Held(spec.target, x.detach(), learned)

    def _read_axes(self, arguments: dict[str, Any], dynamic_shapes: Any) -> Axes:
        if not isinstance(dynamic_shapes, dict):
            dynamic_shapes = dict(zip(arguments, dynamic_shapes or (), strict=False))
        dims, axes = flattened(dynamic_shapes), Axes()
        for node, name in self.inputs.items():
            for i, size in enumerate(shape_of(node.meta["val"])):
                for symbol in () if isinstance(size, int) else size.free_symbols - axes.keys():
                    dim = dims.get(f"{name}_{i}")
                    word = getattr(getattr(dim, "root", dim), "__name__", None)
                    taken = [axis.name for axis in axes.values()]
                    word = word or (f"{name}_{i}" if i or "batch" in taken else "batch")
                    word = re.sub(r"\W", "_", f"{word}_size" if axis_is_reserved(word) else word)
                    axes[symbol] = self._axis(word, symbol, node)
        sizes = {size for node in self.graph.nodes for size in _sizes_of(node)}
        for symbol, axis in axes.items():
            own = [size for size in sizes if size.free_symbols <= axes.keys()]
            while any(at(size, axes.point("example") | {symbol: axis.least}) < 1 for size in own):
                if axis.least >= axis.example:
                    break
                axis.least += 1
        return axes

    def _axis(self, name: str, symbol: Any, node: Node) -> Axis:
        """torch.export raises a least size to 2, and means 1 too."""
        known = self.program.range_constraints[symbol]
        example = int(node.meta["val"].fake_mode.shape_env.size_hint(symbol))
        most = max(4 * example, _MOST_BATCH if name == "batch" else _MOST_OTHER)
        most = int(known.upper) if known.upper < 2**31 else most
        return Axis(name, int(known.lower) if known.lower > 2 else 1, most, example)

    def _name_outputs(self) -> list[str | None]:
        specs = self.program.graph_signature.output_specs
        changed = [str(spec.target) for spec in specs if spec.kind != OutputKind.USER_OUTPUT]
        if changed:
            raise Error(
                f"forward changes {', '.join(changed)} in place, which cannot be exported",
                Status.UNSUPPORTED,
            )
        places = pytree.tree_unflatten(range(len(specs)), self.program.call_spec.out_spec)
        paths = {place: path for path, place in flattened(places).items()}
        names: list[str | None] = []
        for place, node in enumerate(self.graph.output_node().args[0]):
            name = paths.get(place) or str(place)
            name = f"output_{name}" if name[0].isdigit() else name
            is_tensor = isinstance(node, Node) and torch.is_tensor(node.meta.get("val"))
            names.append((f"{name}_out" if name in self.examples else name) if is_tensor else None)
        return names


def _sizes_of(node: Node) -> list[Any]:
    value = node.meta.get("val")
    return [s for s in shape_of(value) if not isinstance(s, int)] if torch.is_tensor(value) else []
