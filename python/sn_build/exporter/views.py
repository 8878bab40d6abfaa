"""Translations of the ops that make, rearrange or pick elements."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from .arithmetic import positions
from .draft import EXACT, Draft, Operand, Tensor, plain
from .sizes import Size, Unsupported
from .table import TRANSLATIONS, translates


@translates("view", "_unsafe_view", "squeeze", "unsqueeze")
def reshape(d: Draft, x: Tensor, *_: Any) -> Tensor:
    return d.reshape(x, d.shape)


TRANSLATIONS.update(
    permute=lambda d, x, order: x.permute(order),
    expand=lambda d, x, *_, **__: d.expand(x, d.shape),
    copy=lambda d, _, x, non_blocking=False: d.expand(x, d.shape),
    full=lambda d, _, fill, **__: d.expand(d.tensor(fill), d.shape),
    full_like=lambda d, _, fill, **__: d.expand(d.tensor(fill), d.shape),
    scalar_tensor=lambda d, fill, **_: d.tensor(fill),
    getitem=lambda d, results, i: results[i],
)


@translates("arange")
def arange(d: Draft, start: Operand, end: Operand, step: Operand = 1, **_: Any) -> Tensor:
    counts = d.arange(d.shape[0])
    counts = counts if step == 1 else d.each("mul", counts, step)
    return counts if start == 0 else d.each("add", counts, start)


def start_of(d: Draft, x: Tensor, dim: int, start: Size | None) -> Size:
    start = start or 0
    if max(d.axes.samples(start)) >= 0:
        return start
    return (
        start + x.shape[dim]
        if min(d.axes.samples(start + x.shape[dim])) >= 0
        else x.shape[dim] - d.shape[dim]
    )


@translates("slice")
def cut(
    d: Draft, x: Tensor, dim: int = 0, start: Size = None, end: Size = None, step: int = 1
) -> Tensor:
    return d.narrow(x, dim, start_of(d, x, dim, start), d.shape[dim], step)


@translates("select")
def select(d: Draft, x: Tensor, dim: int, index: Size) -> Tensor:
    return d.reshape(d.narrow(x, dim, start_of(d, x, dim, index), 1), d.shape)


@translates("split_with_sizes")
def split(d: Draft, x: Tensor, sizes: Sequence[Size], dim: int = 0) -> list[Tensor | None]:
    pieces = zip(itertools.accumulate([0, *sizes]), sizes, strict=False)
    return [None if size == 0 else d.narrow(x, dim, start, size) for start, size in pieces]


@translates("cat")
def concat(d: Draft, parts: Sequence[Tensor | None], dim: int = 0) -> Tensor:
    return d.concat([x for x in parts if x], dim)


def joined(d: Draft, dim: int, *parts: tuple[Size, Any]) -> Tensor:
    """Each part is a length, and what makes a tensor of it; those of no length are left out."""
    if any(min(d.axes.samples(size)) <= 0 < max(d.axes.samples(size)) for size, _ in parts):
        raise Unsupported("a part of its result is empty at some sizes, and not at others")
    return d.concat([make(size) for size, make in parts if not d.axes.same(size, 0)], dim)


@translates("slice_scatter")
def overwrite(
    d: Draft,
    x: Tensor,
    part: Tensor,
    dim: int = 0,
    start: Size = None,
    end: Size = None,
    step: int = 1,
) -> Tensor:
    if step != 1:
        raise Unsupported("it has a step")
    start, length = start_of(d, x, dim, start), part.shape[dim]
    before = (start, lambda size: d.narrow(x, dim, 0, size))
    after = (x.shape[dim] - start - length, lambda size: d.narrow(x, dim, start + length, size))
    return joined(d, dim, before, (length, lambda _: part), after)


@translates("select_scatter")
def overwrite_one(d: Draft, x: Tensor, part: Tensor, dim: int, index: Size) -> Tensor:
    shape = [*x.shape]
    shape[dim] = 1
    return overwrite(d, x, d.reshape(part, shape), dim, index)


def padded(d: Draft, x: Tensor, dim: int, before: Size, after: Size, fill: float) -> Tensor:
    def filler(size: Size) -> Tensor:
        shape = [*x.shape]
        shape[dim] = size
        return d.expand(d.typed(d.tensor(fill), x.value.dtype), shape)

    lost = [size if max(d.axes.samples(size)) < 0 else 0 for size in (before, after)]
    kept = (x.shape[dim] + sum(lost), lambda size: d.narrow(x, dim, -lost[0], size))
    return joined(d, dim, (before - lost[0], filler), kept, (after - lost[1], filler))


@translates("constant_pad_nd")
def pad(d: Draft, x: Tensor, sizes: Sequence[Size], value: float = 0) -> Tensor:
    for i in range(0, len(sizes), 2):
        x = padded(d, x, x.rank - 1 - i // 2, sizes[i], sizes[i + 1], value)
    return x


@translates("repeat")
def repeat(d: Draft, x: Tensor, counts: Sequence[Size]) -> Tensor:
    x = d.with_rank(x, len(counts))
    for dim, count in enumerate(counts):
        before, (size, *after) = x.shape[:dim], x.shape[dim:]
        spread = d.expand(d.reshape(x, [*before, 1, size, *after]), [*before, count, size, *after])
        x = d.reshape(spread, [*before, count * size, *after])
    return x


@translates("embedding")
def embedding(d: Draft, table: Tensor, ids: Tensor, *_: Any) -> Tensor:
    if ids.value.dtype != "i64" and max(d.axes.samples(table.shape[0])) > EXACT:
        ids = d.guarded(ids)
    rows, indexes = d.dense(d.floats(table)), d.dense(ids, "i64")
    return plain(d.add("embedding", [rows, indexes], [*ids.shape, table.shape[1]], rows.dtype))


def pick(d: Draft, x: Tensor, places: dict[int, Tensor]) -> Tensor:
    """x at these places along some dimensions. The result has their shape, and then x's others."""
    rest = [dim for dim in range(x.rank) if dim not in places]
    count, others = math.prod(x.shape[dim] for dim in places), [x.shape[dim] for dim in rest]
    if len(places) > 1 and max(d.axes.samples(count)) > EXACT:
        raise Unsupported(f"it picks among more than {EXACT} elements; give the axes lower maxima")
    flat, *more = places.items()
    index = flat[1]
    for dim, place in more:
        index = d.each("add", d.each("mul", index, x.shape[dim]), place)
    table = d.reshape(plain(d.dense(x.permute([*places, *rest]))), [count, math.prod(others)])
    return d.reshape(embedding(d, table, index), [*index.shape, *others])


def pick_in_place(d: Draft, x: Tensor, places: dict[int, Tensor]) -> Tensor:
    """The same with the places' shape where the first of those dimensions was."""
    picked, first = pick(d, x, places), min(places)
    own = picked.rank - x.rank + len(places)
    return picked.permute([*range(own, own + first), *range(own), *range(own + first, picked.rank)])


@translates("index_select")
def index_select(d: Draft, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return d.reshape(pick_in_place(d, x, {dim % x.rank: index}), d.shape)


@translates("index", "_unsafe_index")
def index(d: Draft, x: Tensor, indexes: Sequence[Tensor | None]) -> Tensor:
    places = {
        dim: d.each("add", each, d.each("mul", d.each("less", each, 0), x.shape[dim]))
        for dim, each in enumerate(indexes)
        if each
    }
    together = max(places) - min(places) < len(places)
    return (pick_in_place if together else pick)(d, x, places)


@translates("gather")
def gather(d: Draft, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    places = {i: index if i == dim % x.rank else positions(d, index, i) for i in range(x.rank)}
    return d.expand(pick(d, x, places), d.shape)


@translates("flip")
def flip(d: Draft, x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims:
        x = index_select(d, x, dim, d.each("sub", x.shape[dim] - 1, d.arange(x.shape[dim])))
    return x
