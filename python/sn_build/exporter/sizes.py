"""Extents, which are sympy's expressions here, and a graph's integer expressions in the file."""

import itertools
from dataclasses import dataclass
from typing import Any, TypeAlias

import sympy
import torch

Size: TypeAlias = Any  # an int, or an expression of the axes' symbols
Point: TypeAlias = dict[Any, int]  # a value for each symbol
NEAR = 65


class Unsupported(Exception):
    """Something that no graph can say."""


def size_of(extent: Any) -> Size:
    expression = extent.node.expr if isinstance(extent, torch.SymInt) else extent
    return int(expression) if isinstance(expression, sympy.Integer) else expression


def shape_of(tensor: Any) -> tuple[Size, ...]:
    return tuple(map(size_of, tensor.shape))


def at(size: Size, point: Point) -> int:
    return size if isinstance(size, int) else int(size.xreplace(point))


@dataclass
class Axis:
    name: str
    least: int
    most: int
    example: int


class Axes(dict[Any, Axis]):
    """By symbol."""

    def point(self, which: str) -> Point:
        return {symbol: getattr(axis, which) for symbol, axis in self.items()}

    def samples(self, size: Size) -> list[int]:
        """At the ends of the ranges, and at two places where no two axes are alike."""
        points = [self.point("least"), self.point("most")]
        for step in (7, 61):
            spread = enumerate(self.items(), 2)
            points.append(
                {
                    s: a.least + (a.example + step * i) % (a.most - a.least + 1)
                    for i, (s, a) in spread
                }
            )
        return [at(size, point) for point in points]

    def against(self, condition: Any) -> Point | None:
        """Small sizes at which it is false, sought along each of its axes and then along all."""
        named = {abs(int(n)) + step for n in condition.atoms(sympy.Integer) for step in (-1, 0, 1)}
        sizes = sorted({*range(1, NEAR), *named, *(3**n for n in range(20))})
        own = sorted(condition.free_symbols, key=str)
        for symbols, size in itertools.product([*([each] for each in own), own], sizes):
            moved = {s: min(max(size, self[s].least), self[s].most) for s in symbols}
            if not condition.xreplace(point := self.point("example") | moved):
                return point
        return None

    def same(self, a: Size, b: Size) -> bool:
        return a == b or not any(self.samples(a - b))

    def text(self, size: Size) -> int | str:
        size = size_of(size)
        if isinstance(size, int):
            return size
        if size.is_Symbol:
            if size not in self:
                raise Unsupported("its size depends on the data")
            return self[size].name
        return self._compound(size)

    def _operand(self, size: Size) -> str:
        text = str(self.text(size))
        return text if text.replace("_", "").isalnum() else f"({text})"

    def _compound(self, size: Size) -> str:
        kind, parts = type(size).__name__, size.args
        if kind == "Add":
            less = [-part for part in parts if part.could_extract_minus_sign()]
            more = [str(self.text(part)) for part in reversed(parts) if -part not in less]
            return "-".join(["+".join(more) or "0", *map(self._operand, less)])
        if kind == "Mul" and size.could_extract_minus_sign():
            return f"0-{self._operand(-size)}"
        if kind == "Mul":
            return "*".join(map(self._operand, parts))
        if kind in ("Pow", "PowByNatural") and parts[1].is_Integer and parts[1] > 0:
            return "*".join([self._operand(parts[0])] * int(parts[1]))
        if kind in ("Min", "Max"):
            return f"{kind.lower()}({self.text(parts[0])},{self.text(type(size)(*parts[1:]))})"
        if kind in ("FloorDiv", "CleanDiv", "Mod", "PythonMod"):
            a, b = map(self._operand, parts)
            rest = f"({a}%{b}+{b})%{b}"  # as Python has it; a graph's division is C's
            if min(self.samples(parts[0])) >= 0:
                return f"{a}{'/' if 'Div' in kind else '%'}{b}"
            return f"({a}-{rest})/{b}" if "Div" in kind else rest
        raise Unsupported(f"the size {size} has no form in a graph")
