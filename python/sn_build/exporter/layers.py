"""Translations of products, convolutions, pools, norms, RoPE and attention."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from .arithmetic import add, multiply, softmax
from .draft import LOWEST, Draft, Tensor, Value, broadcast, plain
from .sizes import Unsupported
from .table import translates
from .views import padded

WIDEST_HEAD = 128


def optional(d: Draft, x: Tensor | None, dtype: str | None = "model") -> Value | None:
    return d.dense(x, dtype) if x else None


@translates("linear")
def linear(d: Draft, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.rank != 2 or not all(isinstance(size, int) for size in weight.shape):
        product = matmul(d, x, weight.moved(0, -1))
        return add(d, product, bias) if bias else product
    # The rows stay in whatever order they lie.
    rows = sorted(range(x.rank - 1), key=x.order.__getitem__)
    inputs = [d.dense(x.permute([*rows, -1]), "model"), d.dense(weight, "model")]
    shape = [*inputs[0].shape[:-1], weight.shape[0]]
    value = d.add("linear", inputs + [d.dense(bias, "model")] if bias else inputs, shape, "model")
    return Tensor(value, (*map(rows.index, range(x.rank - 1)), x.rank - 1))


@translates("matmul", "mm", "bmm")
def matmul(d: Draft, a: Tensor, b: Tensor) -> Tensor:
    if b.rank == 2 and all(isinstance(size, int) for size in b.shape):
        return linear(d, a, b.moved(0, 1))
    rank = max(a.rank, b.rank, 2)
    lost = [rank - 2] * (a.rank == 1) + [rank - 1] * (b.rank == 1)
    a, b = d.with_rank(a, rank), d.with_rank(b if b.rank == 1 else b.moved(-1, -2), rank)
    stack = broadcast([a.shape[:-2], b.shape[:-2]])
    inputs = [d.dense(d.expand(x, [*stack, *x.shape[-2:]]), "model") for x in (a, b)]
    product = plain(d.add("matmul", inputs, [*stack, a.shape[-2], b.shape[-2]], "fp32"))
    return d.reshape(product, [size for i, size in enumerate(product.shape) if i not in lost])


@translates("addmm")
def addmm(
    d: Draft, bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1
) -> Tensor:
    if bias.shape == b.shape[1:] and beta == alpha == 1:
        return linear(d, a, b.moved(0, 1), bias)
    return add(d, multiply(d, matmul(d, a, b), alpha), bias, beta)


# Images. A graph has the channels last, and always a height.


def as_image(d: Draft, x: Tensor) -> Tensor:
    if x.rank not in (3, 4):
        raise Unsupported("it is not over one or two dimensions of a batch")
    x = x.moved(1, -1)
    return x if x.rank == 4 else d.reshape(x, [x.shape[0], 1, *x.shape[1:]])


def image_shape(d: Draft) -> list[Any]:
    return [d.shape[0], *[1] * (4 - len(d.shape)), *d.shape[2:], d.shape[1]]


def from_image(d: Draft, x: Tensor) -> Tensor:
    return d.reshape(x.moved(-1, 1), d.shape)


def pair(d: Draft, given: Sequence[int], neutral: int) -> list[int]:
    if not all(isinstance(number, int) for number in given):
        raise Unsupported("its window changes with an axis")
    return [neutral, given[0]] if len(d.shape) == 3 else [given[0], given[-1]]


def sliding(
    d: Draft, stride: Sequence[int], padding: Sequence[int], dilation: Sequence[int]
) -> dict[str, Any]:
    down, across = pair(d, padding, 0)
    given = {"stride": pair(d, stride, 1), "dilation": pair(d, dilation, 1)}
    changed = {key: value for key, value in given.items() if value != [1, 1]}
    return changed | ({"padding": [down, down, across, across]} if down or across else {})


def spread_out(
    d: Draft, x: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, more: Any
) -> tuple[Tensor, Tensor]:
    """The image and the weight of the plain convolution that a transposed one equals."""
    weight = weight.moved(0, 1)
    for i, dim in enumerate(range(2, x.rank)):
        size, shape = weight.shape[dim], x.shape
        weight = reversed_along(d, weight, dim)
        gaps = padded(
            d, d.reshape(x, [*shape[: dim + 1], 1, *shape[dim + 1 :]]), dim + 1, 0, stride[i] - 1, 0
        )
        x = d.reshape(gaps, [*shape[:dim], shape[dim] * stride[i], *shape[dim + 1 :]])
        edge = dilation[i] * (size - 1) - padding[i]
        x = padded(d, x, dim, edge, edge + more[i] - stride[i] + 1, 0)
    return x, weight


def reversed_along(d: Draft, x: Tensor, dim: int) -> Tensor:
    return d.concat([d.narrow(x, dim, i, 1) for i in reversed(range(x.shape[dim]))], dim)


@translates("convolution")
def convolution(
    d: Draft,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    more: Any,
    groups: int,
) -> Tensor:
    if transposed and groups > 1:
        raise Unsupported("it is both transposed and grouped")
    if transposed:
        x, weight = spread_out(
            d, x, weight, *([*each] * 2 for each in (stride, padding, dilation, more))
        )
        stride, padding = [1], [0]
    image = d.dense(as_image(d, x), "model")
    kernel = d.dense(d.reshape(weight, [*weight.shape[:2], *pair(d, weight.shape[2:], 1)]), "model")
    attributes = sliding(d, stride, padding, dilation) | ({"groups": groups} if groups > 1 else {})
    inputs = [image, kernel, optional(d, bias)][: 2 + bool(bias)]
    return from_image(d, plain(d.add("conv", inputs, image_shape(d), "model", **attributes)))


def pool(
    d: Draft, op: str, x: Tensor, size: Any, stride: Any, padding: Any, dilation: Any, ceil: bool
) -> Tensor:
    image = d.dense(d.floats(as_image(d, x)))
    attributes = sliding(d, stride or size, padding, dilation) | {
        "size": (size := pair(d, size, 1))
    }
    _, height, width, _ = image_shape(d)
    if ceil:
        edges, steps = attributes.get("padding", [0] * 4), attributes.get("stride", [1, 1])
        attributes["padding"] = [
            edges[0],
            edges[1] + steps[0] - 1,
            edges[2],
            edges[3] + steps[1] - 1,
        ]
    shape = [image.shape[0], height, width, math.prod(size), image.shape[3]]
    windows = d.add(
        "windows",
        [image],
        shape,
        image.dtype,
        **attributes,
        **({"fill": LOWEST} if op == "max" else {}),
    )
    pooled = d.typed(d.reduce(op, plain(windows), [3]), image.dtype)
    return d.reshape(pooled, [*shape[:3], shape[4]]).moved(-1, 1)


@translates("max_pool2d_with_indices")
def max_pool(
    d: Draft,
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil_mode: bool = False,
) -> list[Tensor]:
    return [pool(d, "max", x, size, stride, padding, dilation, ceil_mode)]


@translates("avg_pool2d")
def average_pool(
    d: Draft,
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    if divisor_override or (ceil_mode and count_include_pad and any(padding)):
        raise Unsupported("it has a divisor of its own, or both ceil_mode and counted padding")
    mean = functools.partial(
        pool, d, "mean", size=size, stride=stride, padding=padding, dilation=[1], ceil=ceil_mode
    )
    if ceil_mode or (any(padding) and not count_include_pad):
        return d.each("div", mean(x), mean(d.expand(d.tensor(1), [1, 1, *x.shape[2:]])))
    return mean(x)


@translates("_adaptive_avg_pool2d")
def adaptive_pool(d: Draft, x: Tensor, sides: Sequence[int]) -> Tensor:
    if not all(isinstance(a, int) and a % b == 0 for a, b in zip(x.shape[-2:], sides, strict=True)):
        raise Unsupported("its result's sides do not divide its input's")
    return average_pool(d, x, [a // b for a, b in zip(x.shape[-2:], sides, strict=True)])


# Norms


@translates("norm")
def norm(
    d: Draft, x: Tensor, axis: int, eps: float, centred: bool, *affine: Tensor | None
) -> Tensor:
    rows = sorted((i for i in range(x.rank) if i != axis % x.rank), key=x.order.__getitem__)
    layout = [*rows, axis % x.rank]
    inputs = [d.dense(d.floats(x).permute(layout)), *(optional(d, each, None) for each in affine)]
    while inputs[-1] is None:
        inputs.pop()
    dtype = "fp32" if any(each and each.dtype == "fp32" for each in inputs) else "model"
    value = d.add(
        "layer_norm" if centred else "rms_norm",
        inputs,
        [x.shape[i] for i in layout],
        dtype,
        eps=eps,
    )
    return Tensor(value, tuple(map(layout.index, range(x.rank))))


def norm_last(
    d: Draft, x: Tensor, sides: Sequence[int], eps: float, centred: bool, *affine: Tensor | None
) -> Tensor:
    width = math.prod(sides)
    rows = d.reshape(x, [*x.shape[: -len(sides)], width])
    flat = [each and d.reshape(each, [width]) for each in affine]
    return d.reshape(norm(d, rows, -1, eps, centred, *flat), x.shape)


@translates("layer_norm")
def layer_norm(
    d: Draft,
    x: Tensor,
    sides: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    return norm_last(d, x, sides, eps, True, weight, bias)


@translates("rms_norm")
def rms_norm(
    d: Draft, x: Tensor, sides: Any, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    return norm_last(d, x, sides, 2**-23 if eps is None else eps, False, weight)


@translates("group_norm")
def group_norm(
    d: Draft,
    x: Tensor,
    groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    inputs = [d.dense(x.moved(1, -1), "model"), optional(d, weight), optional(d, bias)]
    return plain(
        d.add("group_norm", inputs, x.moved(1, -1).shape, "model", groups=groups, eps=eps)
    ).moved(-1, 1)


@translates("instance_norm")
def instance_norm(
    d: Draft,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Any,
    variance: Any,
    own: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    if own:
        return group_norm(d, x, x.shape[1], weight, bias, eps)
    return batch_norm(d, x, weight, bias, mean, variance, momentum, eps)[0]


@translates("_native_batch_norm_legit_no_training")
def batch_norm(
    d: Draft,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
) -> list[Tensor]:
    scale = d.each("rsqrt", d.each("add", variance, eps))
    scale = d.each("mul", scale, weight) if weight else scale
    shift = d.each("sub", bias or 0, d.each("mul", mean, scale))
    return [d.each("add", d.each("mul", x.moved(1, -1), scale), shift).moved(-1, 1)]


# Attention


@translates("rope")
def rope(d: Draft, x: Tensor, axis: int, theta: float) -> Tensor:
    value = d.dense(x.moved(axis, 1))
    inputs = [value, d.arange(x.shape[axis]).value]
    return plain(
        d.add("rope", inputs, value.shape, value.dtype, theta=theta, pairing="halves")
    ).moved(1, axis)


@translates("attention")
def attention(
    d: Draft,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    keys: Tensor | None,
    biases: Sequence[Tensor],
    causal: bool,
    scale: float,
) -> Tensor:
    if causal and not d.axes.same(q.shape[-2], k.shape[-2]):
        raise Unsupported("it is causal, with more keys than queries or fewer")
    bias = functools.reduce(functools.partial(add, d), biases) if biases else None
    if (
        q.rank not in (2, 3, 4)
        or q.shape[-1] != v.shape[-1]
        or not isinstance(q.shape[-1], int)
        or (q.rank == 4 and not isinstance(q.shape[1], int))
        or (q.shape[-1] > WIDEST_HEAD and (causal or keys))
    ):
        return spelled_attention(d, q, k, v, keys, bias, causal, scale)
    batched = q.rank == 3 and not isinstance(q.shape[0], int)  # a number of heads must be fixed

    def with_heads(x: Tensor) -> Tensor:
        if batched and x.rank == 3:
            return d.reshape(x, [x.shape[0], 1, *x.shape[1:]])
        return d.with_rank(x, 4)

    q, k, v = map(with_heads, (q, k, v))
    inputs = [
        d.dense(d.expand(x, [q.shape[0], *x.shape[1:]]).moved(1, 2), "model") for x in (q, k, v)
    ]
    if bias:
        bias = d.unspread(with_heads(bias))
        bias = d.expand(bias, [*bias.shape[:3], k.shape[2]])
    more = [optional(d, keys, "i64"), None, optional(d, bias)][: 3 if bias else bool(keys)]
    attributes = {"scale": scale} | ({"causal": True} if causal else {})
    result = plain(d.add("attention", inputs + more, inputs[0].shape, "model", **attributes))
    return d.reshape(result.moved(1, 2), d.shape)


def spelled_attention(
    d: Draft,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    keys: Tensor | None,
    bias: Tensor | None,
    causal: bool,
    scale: float,
) -> Tensor:
    if q.rank == 4 and q.shape[1] != k.shape[1]:
        batch, heads, count, _ = k.shape
        spread = [batch, heads, q.shape[1] // heads, count]
        k, v = (
            d.reshape(
                d.expand(d.reshape(x, [batch, heads, 1, *x.shape[2:]]), [*spread, x.shape[3]]),
                [*q.shape[:2], *x.shape[2:]],
            )
            for x in (k, v)
        )
    scores = multiply(d, matmul(d, q, k.moved(-1, -2)), scale)
    scores = add(d, scores, d.typed(bias, "fp32")) if bias else scores
    if keys:
        scores = d.each(
            "where", d.reshape(keys, [keys.shape[0], 1, 1, keys.shape[1]]), scores, LOWEST
        )
    if causal:
        places = d.arange(q.shape[-2])
        scores = d.each(
            "where", d.each("less", d.reshape(places, [q.shape[-2], 1]), places), LOWEST, scores
        )
    return matmul(d, softmax(d, scores, -1), v)
