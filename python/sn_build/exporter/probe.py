"""Running the parts of a trace that depend on little but sizes, to see what they hold."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node, map_arg

from .sizes import Point, Size, at, shape_of, size_of
from .trace import Trace

MOST_ELEMENTS, MOST_VALUES = 1 << 27, 16
COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "isin"}
# These take only a shape from their first argument.
SHAPED_LIKE = {"full_like", "empty_like"}


def op_of(node: Any) -> str:
    """ATen's name with no overload, or a Python function's; "" for anything else."""
    if not isinstance(node, Node) or node.op != "call_function":
        return ""
    return getattr(node.target, "overloadpacket", node.target).__name__


def is_size(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool | int)


def operands(node: Node) -> list[Node]:
    if is_size(node) or op_of(node) in SHAPED_LIKE:
        return []
    return [each for each in node.all_input_nodes if not is_size(each)]


def counts_of(nodes: Iterable[Node]) -> set[Size]:
    """How many elements their tensors have."""
    tensors = filter(torch.is_tensor, (node.meta.get("val") for node in nodes))
    return {size_of(x.numel()) for x in tensors}


def are_small(counts: Iterable[Size], point: Point) -> bool:
    return all(at(count, point) <= MOST_ELEMENTS for count in counts)


class Prober:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.read: set[str] = set()  # the module's tensors whose values were looked at
        self._sources: dict[Node, frozenset[Node]] = {}
        for node in trace.graph.nodes:
            self.sources(node)

    def sources(self, node: Node) -> frozenset[Node]:
        """The placeholders that it reads; just itself if one is learned, or it is random."""
        if node not in self._sources:
            found = frozenset().union(*map(self.sources, operands(node)))
            random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            opaque = random or node.op == "get_attr" or not all(map(self._is_plain, found))
            self._sources[node] = frozenset([node]) if opaque or node.op == "placeholder" else found
        return self._sources[node]

    def _is_plain(self, source: Node) -> bool:
        held = self.trace.held.get(source)
        return source in self.trace.inputs or (held is not None and not held.learned)

    def inputs(self, node: Node) -> list[Node] | None:
        """The inputs that it depends on; None if it depends on a weight too."""
        sources = self.sources(node)
        return (
            [s for s in sources if s in self.trace.inputs]
            if all(map(self._is_plain, sources))
            else None
        )

    def is_free(self, node: Node) -> bool:
        return self.inputs(node) == []

    def ancestry(self, node: Node) -> list[Node]:
        found, pending = {node}, [node]
        while pending:
            fresh = set(operands(pending.pop())) - found
            found |= fresh
            pending += fresh
        return sorted(found)

    def fits(self, node: Node, point: Point) -> bool:
        return are_small(counts_of(self.ancestry(node)), point)

    def telling_point(self, node: Node) -> Point | None:
        """Sizes at which a pattern that holds will hold at all: past each number that the node's
        arithmetic names, such as a window's length. None if that is too large to try."""
        numbers = [8]
        for each in self.ancestry(node):
            numbers += [abs(x) for x in each.args if type(x) in (int, float) and abs(x) < 2**31]
            if each in self.trace.held:
                held = self.trace.held[each].tensor
                numbers += [
                    *held.shape,
                    0 if held.is_floating_point() else int(held.long().abs().max()),
                ]
        point = {}
        for i, (symbol, axis) in enumerate(self.trace.axes.items()):
            wanted = 3 if axis.name == "batch" else 2 * int(max(numbers)) + 64 + i
            point[symbol] = max(axis.least, min(axis.most, wanted))
        return point if self.fits(node, point) else None

    def telling_values(self, node: Node) -> set[int]:
        """Whole numbers but 0 and 1, on both sides of each that an input is compared with."""
        named = {1}
        for each in self.ancestry(node):
            if op_of(each) in COMPARISONS and not self.is_free(each):
                named |= {int(x) for x in each.args if type(x) in (int, float) and abs(x) < 2**31}
                for other in filter(self.is_free, operands(each)):
                    values = self.run(other, self.trace.axes.point("example")).unique()
                    named |= {int(x) for x in values[:MOST_VALUES] if abs(x) < 2**31}
        return {x + step for x in named for step in (0, 1)} - {0, 1}

    def run(self, node: Node, point: Point, given: dict[Node, Any] | None = None) -> Any:
        known = dict(given or {})

        def value(each: Node) -> Any:
            if each not in known:
                known[each] = compute(each)
            return known[each]

        def compute(each: Node) -> Any:
            fake = each.meta.get("val")
            if each in self.trace.held:
                self.read.add(self.trace.held[each].name)
                return self.trace.held[each].tensor
            if is_size(each):
                kind = {torch.SymFloat: float, torch.SymBool: bool}.get(type(fake), int)
                return fake if isinstance(fake, int) else kind(fake.node.expr.xreplace(point))
            if op_of(each) in SHAPED_LIKE:
                fill = map_arg(each.args[1], value) if len(each.args) > 1 else 0
                return torch.full([at(s, point) for s in shape_of(fake)], fill, dtype=fake.dtype)
            # The copies that made some views possible have been tidied away.
            target = torch.reshape if op_of(each) == "view" else each.target
            return target(*map_arg(each.args, value), **map_arg(each.kwargs, value))

        return value(node)
