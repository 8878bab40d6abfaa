"""A graph being written, and PyTorch's tensors in terms of its values.

A tensor's dimensions may be its value's in another order, so a permutation costs nothing until an
op needs one layout. Truth values and integers that take part in arithmetic are held as fp32.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .sizes import Axes, Size, Unsupported, size_of

LOWEST = -3.4028234e38
MOST_RANK = 8
EXACT = 1 << 24  # fp32 holds every whole number up to this


@dataclass(eq=False)
class Value:
    op: str  # or "input" or "weight", whose name is in `attributes`
    shape: tuple[Size, ...]
    dtype: str
    inputs: tuple[Any, ...] = ()  # values, numbers and None
    attributes: dict[str, Any] = field(default_factory=dict)
    module: str = ""  # the path of the module that first wanted it
    varies: bool = False  # it depends on an input


@dataclass(frozen=True)
class Tensor:
    value: Value
    order: tuple[int, ...]  # for each dimension, the value's

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(self.value.shape[i] for i in self.order)

    @property
    def rank(self) -> int:
        return len(self.order)

    def permute(self, order: Sequence[int]) -> "Tensor":
        return Tensor(self.value, tuple(self.order[i] for i in order))

    def moved(self, dim: int, to: int) -> "Tensor":
        rest = [i for i in range(self.rank) if i != dim % self.rank]
        rest.insert(to % self.rank, dim % self.rank)
        return self.permute(rest)


Operand: TypeAlias = Any  # a Tensor, a number or a Size


def is_small(x: Value) -> bool:
    """Whether it is known to hold only whole numbers that fp32 can."""
    while x.op in ("cast", "integer", "reshape", "broadcast", "transpose", "slice"):
        x = x.inputs[0]
    return x.op in ("exact", "arange")


def plain(value: Value) -> Tensor:
    return Tensor(value, tuple(range(len(value.shape))))


class Draft:
    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.values: dict[Any, Value] = {}
        self.module = ""
        self.shape: tuple[Size, ...] = ()  # of the first result of the op that is being translated
        self.exact = False  # that result is a whole number or a truth value
        self.whole = False  # the first operand holds whole numbers

    def add(
        self,
        op: str,
        inputs: Sequence[Any],
        sides: Sequence[Size],
        dtype: str,
        /,
        **attributes: Any,
    ) -> Value:
        """The same work gives the same value."""
        key = (op, *inputs, repr(attributes))
        if len(sides) > MOST_RANK or 0 in sides:
            raise Unsupported(f"a graph has no tensor of the shape {[*sides]}")
        if key not in self.values:
            varies = op == "input" or any(isinstance(x, Value) and x.varies for x in inputs)
            shape = tuple(map(size_of, sides))
            self.values[key] = Value(
                op, shape, dtype, tuple(inputs), attributes, self.module, varies
            )
        return self.values[key]

    def texts(self, shape: Sequence[Size]) -> list[int | str]:
        return [*map(self.axes.text, shape)]

    # Values

    def cast(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        if x.op == "cast" and x.inputs[0].dtype == dtype:
            return x.inputs[0]
        if dtype == "i64":
            return self.add("integer", [self.cast(x, "fp32")], x.shape, dtype)
        return self.add("cast", [x], x.shape, dtype, dtype=dtype)

    def reshaped(self, x: Value, shape: Sequence[Size]) -> Value:
        x = x.inputs[0] if x.op == "reshape" else x
        if x.shape == tuple(shape):
            return x
        return self.add("reshape", [x], shape, x.dtype, shape=self.texts(shape))

    def dense(self, x: Tensor, dtype: str | None = None) -> Value:
        """The tensor as a value with its own order of dimensions."""
        value, long = x.value, [i for i in x.order if x.value.shape[i] != 1]
        if long == sorted(long):
            value = value if value.shape == x.shape else self.reshaped(value, x.shape)
        else:
            value = self.add("transpose", [value], x.shape, value.dtype, order=[*x.order])
        return self.cast(value, dtype or value.dtype)

    # Tensors

    def typed(self, x: Tensor, dtype: str) -> Tensor:
        return Tensor(self.cast(x.value, dtype), x.order)

    def floats(self, x: Tensor) -> Tensor:
        return self.typed(x, "fp32") if x.value.dtype == "i64" else x

    def guarded(self, x: Tensor) -> Tensor:
        """Whole numbers as fp32, which fail the call where that is too narrow for them."""
        if is_small(x.value):
            return x
        if x.value.op == "broadcast":
            return self.expand(self.guarded(self.unspread(x)), x.shape)
        return Tensor(
            self.add("exact", [self.cast(x.value, "fp32")], x.value.shape, "fp32"), x.order
        )

    def arranged(self, x: Tensor, order: tuple[int, ...]) -> Value:
        """The value that, with this order, is the same tensor."""
        return self.dense(x.permute(sorted(range(x.rank), key=order.__getitem__)))

    def arange(self, count: Size) -> Tensor:
        return plain(self.add("arange", [], [count], "i64", count=self.axes.text(count)))

    def tensor(self, x: Operand) -> Tensor:
        if isinstance(x, Tensor):
            return x
        if isinstance(x := size_of(x), int | float):
            return plain(self.add("constant", [], [], "fp32", value=finite(x)))
        return self.reshape(self.floats(self.narrow(self.arange(x + 1), 0, x, 1)), [])

    def narrow(self, x: Tensor, dim: int, start: Size, length: Size, step: int = 1) -> Tensor:
        if step == 1 and self.axes.same(length, x.shape[dim]):
            return x
        axis, shape = x.order[dim], [*x.value.shape]
        shape[axis] = length
        ends = {
            "start": self.axes.text(start),
            "stop": self.axes.text(start + (length - 1) * step + 1),
        }
        more = {"step": step} if step > 1 else {}
        return Tensor(
            self.add("slice", [x.value], shape, x.value.dtype, axis=axis, **ends, **more), x.order
        )

    def reshape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """Keeps the layout if each run of dimensions that is joined or cut lies together in it."""
        old = [i for i in x.order if x.value.shape[i] != 1]
        runs: list[tuple[list[int], list[int]]] = []  # of the old places, and the new dimensions
        places, before, after = sorted(old), 1, 1
        for i, size in enumerate(shape):
            if size != 1 and self.axes.same(before, after):
                runs.append(([], []))
            if size != 1:
                runs[-1][1].append(i)
                after *= size
            while old and max(self.axes.samples(after - before)) > 0:
                runs[-1][0].append(places.index(old[0]))
                before *= x.value.shape[old.pop(0)]
        if old or any(not had or had != [*range(had[0], had[0] + len(had))] for had, _ in runs):
            return plain(self.reshaped(self.dense(x), shape))
        long = iter([i for _, new in sorted(runs) for i in new])
        layout = [i if size == 1 else next(long) for i, size in enumerate(shape)]
        value = self.reshaped(x.value, [shape[i] for i in layout])
        return Tensor(value, tuple(map(layout.index, range(len(shape)))))

    def unspread(self, x: Tensor) -> Tensor:
        """Without the last broadcast, which leaves the rank as it is."""
        return Tensor(x.value.inputs[0], x.order) if x.value.op == "broadcast" else x

    def with_rank(self, x: Tensor, rank: int) -> Tensor:
        return x if x.rank == rank else self.reshape(x, [*[1] * (rank - x.rank), *x.shape])

    def expand(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        x = self.with_rank(self.unspread(x), len(shape))
        if all(map(self.axes.same, x.shape, shape)):
            return x
        sides = [shape[x.order.index(i)] for i in range(x.rank)]
        return Tensor(
            self.add("broadcast", [x.value], sides, x.value.dtype, shape=self.texts(sides)), x.order
        )

    def concat(self, parts: Sequence[Tensor], dim: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        lead = max(parts, key=self.weight_of)
        dtype = (
            lead.value.dtype
            if len({x.value.dtype for x in parts}) == 1
            else self.floats(lead).value.dtype
        )
        values = [self.cast(self.arranged(x, lead.order), dtype) for x in parts]
        shape, axis = [*values[0].shape], lead.order[dim]
        shape[axis] = sum(x.shape[axis] for x in values)
        return Tensor(self.add("concat", values, shape, dtype, axis=axis), lead.order)

    def weight_of(self, x: Tensor) -> tuple[int, bool]:
        """Which of several tensors has the say in their layout."""
        return self.axes.samples(math.prod(x.shape))[-1], x.value.varies

    def each(self, op: str, *operands: Operand) -> Tensor:
        """An elementwise op. Beside an activation of the model's dtype, fp32 does not spread."""
        given = [x if isinstance(x, int | float) else self.floats(self.tensor(x)) for x in operands]
        given[0] = given[0] if any(isinstance(x, Tensor) for x in given) else self.tensor(given[0])
        given = [
            self.typed(x, "fp32") if self.exact and isinstance(x, Tensor) else x for x in given
        ]
        rank = max(x.rank for x in given if isinstance(x, Tensor))
        whole = [self.with_rank(x, rank) for x in given if isinstance(x, Tensor)]
        tensors = [*map(self.unspread, whole)]
        order = max(tensors, key=self.weight_of).order
        values = [self.arranged(x, order) for x in tensors]
        shape = broadcast([x.shape for x in values])
        trimmed = iter(
            [
                x if x.shape == shape else self.reshaped(x, without_leading_ones(x.shape))
                for x in values
            ]
        )
        inputs: list[Any] = [next(trimmed) if isinstance(x, Tensor) else finite(x) for x in given]
        if any(x.op != "constant" for x in inputs if isinstance(x, Value)):
            inputs = [
                x.attributes["value"] if getattr(x, "op", "") == "constant" else x for x in inputs
            ]
        floats = [x for x in inputs if isinstance(x, Value)]
        wide = any(x.dtype == "fp32" and x.op != "constant" for x in floats)
        sides = shape[len(shape) - max(len(x.shape) for x in floats) :]
        result = self.reshaped(self.add(op, inputs, sides, "fp32" if wide else "model"), shape)
        if any(x.varies and x.dtype == "model" for x in floats):
            result = self.cast(result, "model")
        return self.expand(Tensor(result, order), broadcast([x.shape for x in whole]))

    def reduce(self, op: str, x: Tensor, dims: Sequence[int]) -> Tensor:
        """Keeps the dimensions, at 1. Those that lie together are reduced as one."""
        value, axes = self.floats(x).value, sorted(x.order[dim] for dim in dims)
        while axes:
            last = first = axes.pop()
            while axes and axes[-1] == first - 1:
                first = axes.pop()
            before, run, after = (
                value.shape[:first],
                value.shape[first : last + 1],
                value.shape[last + 1 :],
            )
            joined = self.reshaped(value, [*before, math.prod(run), *after])
            total = self.add(op, [joined], [*before, 1, *after], "fp32", axis=first)
            value = self.reshaped(total, [*before, *[1] * len(run), *after])
        return Tensor(value, x.order)


def finite(number: float) -> float:
    if math.isnan(number):
        raise Unsupported("a graph has no NaN")
    return max(LOWEST, min(-LOWEST, number + 0))


def broadcast(shapes: Sequence[Sequence[Size]]) -> tuple[Size, ...]:
    return tuple(
        next((size for size in sizes if size != 1), 1) for sizes in zip(*shapes, strict=True)
    )


def without_leading_ones(shape: tuple[Size, ...]) -> tuple[Size, ...]:
    return without_leading_ones(shape[1:]) if shape[:1] == (1,) else shape
