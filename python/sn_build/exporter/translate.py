"""From a trace to a graph's values, and the tensors that they bind."""

import inspect
import re
from typing import Any

import torch
from torch.fx import Node, map_arg

from ..errors import Error, Status
from . import integers, layers  # noqa: F401 - the second and what it imports fill the table
from .arithmetic import positions
from .draft import LOWEST, Draft, Tensor, Value, plain
from .probe import Prober, is_size, op_of
from .sizes import Unsupported, at, shape_of, size_of
from .table import TRANSLATIONS

MOST_FOLDED = 1 << 24  # elements of a table that is made for the top of a range


def source_line(node: Node) -> str:
    places = re.findall(r'File "(.*)", line (\d+).*\n\s*(.*)', node.meta.get("stack_trace") or "")
    own = [place for place in places if "/torch/" not in place[0]] or places
    return "{}:{}: {}".format(*own[-1]) if own else "at no known line"


class Translator:
    def __init__(self, prober: Prober, module: torch.nn.Module, wide_inputs: set[str]) -> None:
        self.prober, self.trace = prober, prober.trace
        self.draft = Draft(self.trace.axes)
        self.tensors: dict[str, torch.Tensor] = {}  # the module's, by name
        self.constants: dict[str, torch.Tensor] = {}
        self._parameters = {name for name, _ in module.named_parameters(remove_duplicate=False)}
        self._known: dict[Node, Any] = {}
        self._faults: dict[str, None] = {}
        self.inputs = {}
        for node, name in self.trace.inputs.items():
            fake = node.meta["val"]
            dtype = (
                "i64"
                if not fake.is_floating_point()
                else "fp32"
                if name in wide_inputs
                else "model"
            )
            self.inputs[name] = self.draft.add("input", [], shape_of(fake), dtype, name=name)
            self._known[node] = plain(self.inputs[name])

    def run(self) -> dict[str, Value]:
        for node in self.trace.graph.nodes:
            if op_of(node) and not is_size(node) and not self.prober.is_free(node):
                path = [*(node.meta.get("nn_module_stack") or {"": [""]}).values()][-1][0]
                self.draft.module = path
                self.get(node)
        self.draft.module = ""
        results = {
            name: (integers.output(self.draft, node, self.get(node)), node.meta["val"])
            for name, node in self.trace.outputs().items()
        }
        if self._faults:
            raise Error(
                "these ops cannot be exported:\n  " + "\n  ".join(self._faults), Status.UNSUPPORTED
            )
        return {
            name: self.draft.dense(x, "model" if fake.is_floating_point() else "i64")
            for name, (x, fake) in results.items()
        }

    def get(self, node: Node) -> Any:
        """An op with no translation is noted, and gets a stand-in so that the rest are tried."""
        if node not in self._known:
            try:
                self._known[node] = self.translate(node)
            except Unsupported as why:
                self._faults[f"{op_of(node) or node.name}, at {source_line(node)} ({why})"] = None
                self._known[node] = self.stand_in(node.meta.get("val"))
        return self._known[node]

    def stand_in(self, fake: Any) -> Any:
        if isinstance(fake, tuple | list):
            return [*map(self.stand_in, fake)]
        return (
            plain(Value("input", shape_of(fake), "model", varies=True))
            if torch.is_tensor(fake)
            else 1
        )

    def translate(self, node: Node) -> Any:
        fake, op = node.meta.get("val"), op_of(node)
        if is_size(node):
            if not isinstance(fake, torch.SymInt | int):
                raise Unsupported("it is a fraction or a truth value of a size")
            return size_of(fake)
        if torch.is_tensor(fake) and 0 in shape_of(fake):
            return None
        if node in self.trace.held and self.is_named(node):
            return self.weight(node)
        if torch.is_tensor(fake) and self.prober.is_free(node) and (folded := self.fold(node)):
            return folded
        if op.startswith("bitwise_") and fake.dtype == torch.bool:
            op = op.replace("bitwise", "logical")
        if op not in TRANSLATIONS:
            raise Unsupported("there is no such op in a graph")
        args, kwargs = map_arg(node.args, self.get), map_arg(node.kwargs, self.get)
        args = integers.operands(self.draft, node, args)
        if op == "attention":
            terms = zip(node.args[4], args[4], strict=True)
            args = (*args[:4], [self.as_bias(*term) for term in terms], *args[5:])
        self.draft.whole = any(map(integers.is_whole, node.args[:1]))
        result = self.call(op, args, kwargs, fake[0] if isinstance(fake, tuple | list) else fake)
        return integers.wrapped(self.draft, node, result)

    def call(self, op: str, args: Any, kwargs: Any, fake: Any) -> Any:
        try:
            inspect.signature(TRANSLATIONS[op]).bind(self.draft, *args, **kwargs)
        except TypeError as why:
            raise Unsupported(f"this form of it has no translation: {why}") from None
        if op == "getitem" and args[1] >= len(args[0]):
            raise Unsupported("only its first result can be used")
        self.draft.shape, self.draft.exact = shape_of(fake), not fake.is_floating_point()
        self.draft.texts(self.draft.shape)
        return TRANSLATIONS[op](self.draft, *args, **kwargs)

    def as_bias(self, node: Node, x: Tensor) -> Tensor:
        return x if node.meta["val"].is_floating_point() else self.draft.each("where", x, 0, LOWEST)

    def is_named(self, node: Node) -> bool:
        held = self.trace.held.get(node)
        return bool(
            held
            and held.tensor.is_floating_point()
            and not held.name.rpartition(".")[2].startswith("lifted_tensor")
        )

    def weight(self, node: Node) -> Tensor:
        held = self.trace.held[node]
        self.tensors[held.name] = held.tensor
        dtype = "model" if held.name in self._parameters else "fp32"
        return plain(self.draft.add("weight", [], held.tensor.shape, dtype, name=held.name))

    def constant(self, values: torch.Tensor) -> Tensor:
        """In the plainest form that gives these values."""
        d, values = self.draft, values.float().clamp(LOWEST, -LOWEST)
        for dim in range(values.ndim):
            if (values == values.narrow(dim, 0, 1)).all():
                values = values.narrow(dim, 0, 1)
        if values.numel() == 1:
            return d.with_rank(d.tensor(values.item()), values.ndim)
        same = (name for name, x in self.constants.items() if torch.equal(x, values))
        self.constants[name := next(same, f"constants.{len(self.constants)}")] = values.contiguous()
        return plain(d.add("weight", [], values.shape, "fp32", name=name))

    def fold(self, node: Node) -> Tensor | None:
        """Of a tensor that no input or weight changes. Where its size is a range, a table for the
        largest size serves if the smaller are its corners."""
        d, axes, fake = self.draft, self.trace.axes, node.meta["val"]
        shape, ancestry = shape_of(fake), self.prober.ancestry(node)
        sized = any(is_size(each) for n in ancestry for each in n.all_input_nodes) or any(
            op_of(n).endswith("_like") for n in ancestry
        )
        if not sized or not axes:
            # What follows from the module's own tensors is folded when they are bound.
            if any(map(self.is_named, ancestry)) and all(
                op_of(n) in ("", *TRANSLATIONS) for n in ancestry
            ):
                return None
            return d.expand(self.constant(self.prober.run(node, {})), shape)
        top = axes.point("most")
        if at(size_of(fake.numel()), top) > MOST_FOLDED or not self.prober.fits(node, top):
            return None
        whole = self.prober.run(node, top)
        for point in map(axes.point, ("least", "example")):
            part = self.prober.run(node, point)
            if not torch.equal(part, whole[tuple(map(slice, part.shape))]):
                return None
        for dim, size in enumerate(whole.shape):
            counts = torch.arange(size).reshape(-1, *[1] * (whole.ndim - 1 - dim))
            if size > 1 and (whole == counts).all():
                return d.expand(positions(d, plain(Value("", shape, "")), dim), shape)
        table = self.constant(whole)
        for dim, size in enumerate(shape):
            table = table if table.shape[dim] == 1 else d.narrow(table, dim, 0, size)
        return d.expand(table, shape)
