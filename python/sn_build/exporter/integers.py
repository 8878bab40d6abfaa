"""Keeping integer arithmetic right, though a graph does it in fp32.

A whole number that was rounded is 2^24 or more, and stays so through most ops. It is guarded where
it could come out small, decide a comparison or leave the graph.
"""

from typing import Any

import torch
from torch.fx import Node

from .arithmetic import leftover
from .draft import EXACT, Draft, Tensor, is_small
from .probe import COMPARISONS, op_of
from .sizes import Unsupported

SHRINKING = {"add", "sub", "div", "remainder", "fmod", "sum", "cumsum"}
WRAPPING = SHRINKING | {"mul", "pow", "neg", "abs", "_to_copy"}


def is_whole(node: Any) -> bool:
    fake: Any = node.meta.get("val") if isinstance(node, Node) else None
    return torch.is_tensor(fake) and not fake.is_floating_point() and fake.dtype != torch.bool


def may_be_rounded(node: Any, x: Any) -> bool:
    """One that has just come from a float is not."""
    if not isinstance(x, Tensor):
        return isinstance(x, int | float) and abs(x) >= EXACT
    converted = op_of(node) == "_to_copy" and not is_whole(node.args[0])
    return is_whole(node) and not converted and not is_small(x.value)


def narrows(node: Node) -> bool:
    sizes = (each.meta["val"].element_size() for each in (node, node.args[0]))
    return op_of(node) == "_to_copy" and is_whole(node.args[0]) and next(sizes) < next(sizes)


def operands(d: Draft, node: Node, args: Any) -> Any:
    doubts = [*map(may_be_rounded, node.args, args)]
    if op_of(node) in COMPARISONS and all(doubts):
        d.exact, (a, b) = True, args
        lesser = d.guarded(d.each("minimum", d.each("abs", a), d.each("abs", b)))
        return d.each("add", a, d.each("mul", lesser, 0)), b
    if not is_whole(node) or not (op_of(node) in SHRINKING or narrows(node)):
        return args
    if op_of(node) in ("add", "sub") and doubts[1] and not isinstance(args[1], Tensor):
        raise Unsupported("integer arithmetic is exact only below 2^24")
    return [
        d.guarded(x) if doubt and isinstance(x, Tensor) else x
        for x, doubt in zip(args, doubts, strict=True)
    ]


def wrapped(d: Draft, node: Node, x: Any) -> Any:
    """Integers of 8 and 16 bits wrap around."""
    if not is_whole(node) or node.meta["val"].element_size() > 2 or op_of(node) not in WRAPPING:
        return x
    info = torch.iinfo(node.meta["val"].dtype)
    above = d.each("sub", d.guarded(x), info.min)
    return d.each("add", leftover("floor")(d, above, 1 << info.bits), info.min)


def output(d: Draft, node: Node, x: Any) -> Any:
    return d.guarded(x) if x and x.value.dtype != "i64" and may_be_rounded(node, x) else x
