"""Translations of elementwise ops and reductions."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .draft import LOWEST, Draft, Operand, Tensor
from .table import TRANSLATIONS, translates


def same_op(op: str) -> Callable[..., Tensor]:
    return lambda d, *operands: d.each(op, *operands)


def negated(d: Draft, x: Operand) -> Tensor:
    return d.each("equal", x, 0)


def wide(d: Draft, x: Operand) -> Tensor:
    """For results that could pass fp16's range before they are used."""
    return d.typed(d.tensor(x), "fp32")


def truncated(d: Draft, x: Tensor) -> Tensor:
    return d.typed(d.typed(x, "i64"), "fp32")


def term(d: Draft, a: Operand, b: Operand) -> Tensor:
    """A product that is about to be added to, or taken from, something."""
    product = d.each("mul", a, b)
    return d.guarded(product) if d.exact else product


@translates("add")
def add(d: Draft, a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    if isinstance(b, int | float):
        return d.each("add", a, b * alpha) if b else a
    return d.each("add", a, b if alpha == 1 else term(d, b, alpha))


@translates("sub")
def subtract(d: Draft, a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    return d.each("sub", a, b if alpha == 1 else term(d, b, alpha))


@translates("mul")
def multiply(d: Draft, a: Operand, b: Operand) -> Tensor:
    if a == b:
        a = b = wide(d, a)
    return a if b == 1 else d.each("mul", a, b)


@translates("div")
def divide(d: Draft, a: Operand, b: Operand, rounding_mode: str | None = None) -> Tensor:
    if not rounding_mode:
        return d.each("div", a, b)
    quotient = d.each("div", wide(d, a), wide(d, b))
    return d.each("floor", quotient) if rounding_mode == "floor" else truncated(d, quotient)


def leftover(rounding: str) -> Callable[..., Tensor]:
    return lambda d, a, b: d.each("sub", a, term(d, divide(d, a, b, rounding), b))


@translates("pow")
def power(d: Draft, x: Operand, exponent: Operand) -> Tensor:
    x = wide(d, x)
    if exponent in (1, 2, 3):
        return functools.reduce(functools.partial(d.each, "mul"), [x] * int(exponent))
    if exponent in (0.5, -0.5):
        return d.each("sqrt" if exponent > 0 else "rsqrt", x)
    return d.each("pow", x, exponent)


@translates("clamp")
def clamp(d: Draft, x: Tensor, min: Operand = None, max: Operand = None) -> Tensor:
    x = x if min is None else d.each("maximum", x, min)
    return x if max is None else d.each("minimum", x, max)


@translates("elu")
def elu(d: Draft, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    below = d.each("sub", d.each("exp", d.each("mul", d.each("minimum", x, 0), input_scale)), 1)
    return multiply(d, add(d, d.each("relu", x), below, alpha), scale)


@translates("_to_copy")
def convert(d: Draft, x: Tensor, dtype: Any = None, **_: Any) -> Tensor:
    if str(dtype) == "torch.bool":
        return negated(d, negated(d, x))
    return x if dtype is None or dtype.is_floating_point or d.whole else d.typed(x, "i64")


_SAME = "sqrt rsqrt log abs erf sin cos tanh sigmoid relu silu floor maximum minimum where"
TRANSLATIONS.update({op: same_op(op) for op in _SAME.split()})
TRANSLATIONS.update(
    neg=lambda d, x: d.each("mul", x, -1),
    reciprocal=lambda d, x: d.each("div", 1, x),
    exp=lambda d, x: d.each("exp", wide(d, x)),
    expm1=lambda d, x: d.each("sub", d.each("exp", wide(d, x)), 1),
    log1p=lambda d, x: d.each("log", d.each("add", wide(d, x), 1)),
    log2=lambda d, x: d.each("div", d.each("log", x), math.log(2)),
    log10=lambda d, x: d.each("div", d.each("log", x), math.log(10)),
    ceil=lambda d, x: d.each("mul", d.each("floor", d.each("mul", x, -1)), -1),
    trunc=truncated,
    sign=lambda d, x: d.each("sub", d.each("less", 0, x), d.each("less", x, 0)),
    remainder=leftover("floor"),
    fmod=leftover("trunc"),
    gelu=lambda d, x, approximate="none": d.each(
        "gelu" if approximate == "none" else "gelu_tanh", x
    ),
    leaky_relu=lambda d, x, slope=0.01: d.each(
        "where", d.each("less", x, 0), d.each("mul", x, slope), x
    ),
    hardtanh=lambda d, x, low=-1, high=1: clamp(d, x, low, high),
    eq=same_op("equal"),
    lt=same_op("less"),
    gt=lambda d, a, b: d.each("less", b, a),
    ne=lambda d, a, b: negated(d, d.each("equal", a, b)),
    le=lambda d, a, b: d.each("add", d.each("less", a, b), d.each("equal", a, b)),
    ge=lambda d, a, b: d.each("add", d.each("less", b, a), d.each("equal", a, b)),
    isnan=lambda d, x: negated(d, d.each("equal", x, x)),
    isinf=lambda d, x: d.each("less", -LOWEST * 0.99, d.each("abs", x)),
    logical_not=negated,
    logical_and=lambda d, a, b: negated(d, d.each("maximum", negated(d, a), negated(d, b))),
    logical_or=lambda d, a, b: negated(d, d.each("minimum", negated(d, a), negated(d, b))),
    logical_xor=lambda d, a, b: negated(d, d.each("equal", negated(d, a), negated(d, b))),
)


# Reductions


def dims_of(x: Tensor, dim: int | Sequence[int] | None) -> list[int]:
    return [each % x.rank for each in ([dim] if isinstance(dim, int) else dim or range(x.rank))]


def reduction(op: str) -> Callable[..., Tensor]:
    def translate(
        d: Draft, x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None
    ) -> Tensor:
        if op == "min":
            return d.each("mul", reduction("max")(d, d.each("mul", x, -1), dim), -1)
        return d.reshape(d.reduce(op, x, dims_of(x, dim)), d.shape)

    return translate


TRANSLATIONS.update(
    sum=reduction("sum"), mean=reduction("mean"), amax=reduction("max"), amin=reduction("min")
)
TRANSLATIONS.update(any=lambda d, x, *rest: reduction("max")(d, negated(d, negated(d, x)), *rest))


def positions(d: Draft, x: Tensor, dim: int) -> Tensor:
    """Each element's place along `dim`, shaped to broadcast with x."""
    return d.reshape(d.arange(x.shape[dim]), [x.shape[dim], *[1] * (x.rank - 1 - dim % x.rank)])


@translates("argmax")
def argmax(d: Draft, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    x = wide(d, d.reshape(x, [math.prod(x.shape)]) if dim is None else x)
    most = d.reduce("max", x, dims_of(x, dim))
    best = d.each("equal", x, d.guarded(most) if d.whole else most)
    return reduction("min")(d, d.each("where", best, positions(d, x, dim or 0), -LOWEST), dim)


@translates("argmin")
def argmin(d: Draft, x: Tensor, *rest: Any) -> Tensor:
    return argmax(d, d.each("mul", x, -1), *rest)


def extreme(op: str, place: Callable[..., Tensor]) -> Callable[..., Any]:
    def translate(d: Draft, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        value = reduction(op)(d, x, dim)
        return value if dim is None else [value, place(d, x, dim)]

    return translate


TRANSLATIONS.update(max=extreme("max", argmax), min=extreme("min", argmin))


@translates("var")
def variance(
    d: Draft, x: Tensor, dim: Any = None, correction: float | None = 1, keepdim: bool = False
) -> Tensor:
    dims = dims_of(x, dim)
    centred = d.each("sub", wide(d, x), d.reduce("mean", x, dims))
    count = math.prod(x.shape[each] for each in dims) - int(1 if correction is None else correction)
    return d.each("div", reduction("sum")(d, multiply(d, centred, centred), dims), count)


@translates("cumsum")
def running_sum(d: Draft, x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """In the square of the length, which suits what it is mostly for: positions from a mask."""
    rows = wide(d, x).moved(dim, -1)
    rows, count = d.reshape(rows, [*rows.shape[:-1], 1, rows.shape[-1]]), rows.shape[-1]
    later = d.each("less", d.reshape(d.arange(count), [count, 1]), d.arange(count))
    sums = d.reduce("sum", d.each("where", later, 0, rows), [-1])
    return d.reshape(sums, sums.shape[:-1]).moved(-1, dim)


@translates("_softmax")
def softmax(d: Draft, x: Tensor, dim: int, half_to_float: bool = False) -> Tensor:
    value = d.dense(x.moved(dim, -1))
    result = d.add("softmax", [value], value.shape, value.dtype)
    return Tensor(result, tuple(range(x.rank))).moved(-1, dim)


@translates("_log_softmax")
def log_softmax(d: Draft, x: Tensor, dim: int, half_to_float: bool = False) -> Tensor:
    x = d.each("sub", wide(d, x), d.reduce("max", x, [dim]))
    return d.each("sub", x, d.each("log", d.reduce("sum", d.each("exp", x), [dim])))
