"""Small graphs that reach every kernel and every way of fusing."""

import random


def node(op, out, *inputs, **attributes):
    return {"op": op, "in": list(inputs), "out": out, **attributes}


def linear(out, x, n, k, bias=True):
    weights = [{"weight": [n, k]}] + [{"bias": [n]}] * bias
    return {"module": out, **node("linear", out, x, *weights)}


def graph(axes, inputs, nodes, outputs, **more):
    return {
        "format": 1,
        "axes": {axis: {} for axis in axes},
        "inputs": {k: v if isinstance(v, dict) else {"shape": v} for k, v in inputs.items()},
        "nodes": nodes,
        "outputs": {name: name for name in outputs},
        **more,
    }


def integers(*shape):
    return {"dtype": "i64", "shape": list(shape)}


GEMMS = graph(
    ["rows"],
    {"x": ["rows", 512], "y": ["rows", 328], "z": [1, "rows", 256], "odd": ["rows", 138]}
    | {"skip": ["rows", 160]},
    [
        linear("a", "y", 96, 328),
        linear("b", "y", 160, 328),
        linear("c", "y", 288, 328),
        node("gelu", "a", "a"),
        node("add", "b", "b", "skip"),
        linear("gate", "x", 224, 512, False),
        linear("up", "x", 224, 512, False),
        node("silu", "gate", "gate"),
        node("mul", "gated", "gate", "up"),
        linear("q", "z", 384, 256),
        node("reshape", "q", "q", shape=[1, "rows", 3, 128]),
        node("rms_norm", "q", "q", {"gain": [128]}, eps=1e-6),
        node("arange", "positions", count="rows"),
        node("rope", "q", "q", "positions", theta=1e4, pairing="halves"),
        linear("ragged", "odd", 138, 138),
        node("mul", "doubled", "x", 2),
        linear("deep", "doubled", 320, 512),
        linear("head", "skip", 301, 160),
        linear("classes", "skip", 200, 160),
    ],
    ["a", "b", "c", "gated", "q", "ragged", "deep", "head", "classes"],
)


def attentions(width):
    own, shared = ["batch", "seq", 4, width], ["batch", "seq", 2, width]
    earlier = ["batch", "prefix", 2, width]
    return graph(
        ["batch", "seq", "prefix"],
        {"q": own, "k": shared, "v": shared, "earlier_k": earlier, "earlier_v": earlier}
        | {"mask": integers("batch", "seq"), "spans": integers("batch", "seq", 2)},
        [
            node("attention", "full", "q", "k", "v"),
            node("attention", "causal", "q", "k", "v", "mask", causal=True),
            node("concat", "all_k", "earlier_k", "k", axis=1),
            node("concat", "all_v", "earlier_v", "v", axis=1),
            node("attention", "spanned", "q", "all_k", "all_v", None, "spans", scale=0.3),
            node("attention", "continued", "q", "all_k", "all_v", causal=True),
            node("attention", "sharp", "q", "all_k", "all_v", scale=3),  # its shifts must rise
        ],
        ["full", "causal", "spanned", "continued", "sharp"],
    )


def long_attention(width):
    """The keys share a large offset, and the second attention's queries are a weight."""
    shared = ["batch", "prefix", 2, width]
    return graph(
        ["batch", "seq", "prefix"],
        {"q": ["batch", "seq", 4, width], "k": shared, "v": shared},
        [
            node("add", "moved", "k", 6),
            node("sub", "lowered", "v", 0.1),
            node("attention", "full", "q", "moved", "lowered"),
            node("attention", "inner", "q", "k", "v", scale=0.03),
            node("reshape", "merged", "inner", shape=["batch", "seq", 4 * width]),
            linear("projected", "merged", 32, 4 * width),
            node("slice", "first_k", "k", axis=0, start=0, stop=1),
            node("attention", "pooled", {"probe": [1, 3, 2, width]}, "first_k", "first_k"),
            node("attention", "causal", "q", "k", "v", causal=True),
        ],
        ["full", "projected", "pooled", "causal"],
    )


NORM_WIDTHS = [4, 24, 64, 138, 384, 1024, 5000]
NORMS = graph(
    ["rows"],
    {f"x{w}": ["rows", w] for w in NORM_WIDTHS},
    [
        step
        for w in NORM_WIDTHS
        for step in (
            node("layer_norm", f"l{w}", f"x{w}", {f"g{w}": [w]}, {f"bias{w}": [w]}, eps=1e-5),
            node("rms_norm", f"r{w}", f"x{w}", eps=1e-6),
        )
    ],
    [f"{kind}{w}" for w in NORM_WIDTHS for kind in "lr"],
)


def conv(out, x, n, c, size, **attributes):
    weights = [{"weight": [n, c, *size]}, {"bias": [n]}]
    return {"module": out, **node("conv", out, x, *weights, **attributes)}


IMAGES = graph(
    ["batch", "height", "width"],
    {"x": ["batch", 3, "height", "width"]},
    [
        node("transpose", "x", "x", order=[0, 2, 3, 1]),
        conv("stem", "x", 32, 3, [7, 5], stride=[2, 1], padding=[3, 2, 1, 2]),
        node("rsqrt", "scale", {"variance": [32]}),
        node("mul", "stem", "stem", "scale"),
        node("windows", "pool", "stem", size=[3, 3], stride=[2, 2], padding=[1] * 4, fill=-1e4),
        node("max", "pool", "pool", axis=3),
        conv("plain", "stem", 64, 32, [3, 3], dilation=[2, 1], padding=[2, 2, 1, 1]),
        conv("point", "stem", 32, 32, [1, 1]),
        conv("depthwise", "stem", 32, 1, [3, 3], groups=32, padding=[1] * 4),
        conv("deep", "stem", 32, 1, [5, 3], groups=32, stride=[1, 2], padding=[2] * 4),
        conv("grouped", "stem", 16, 16, [2, 2], groups=2),
        node("group_norm", "point", "point", {"gain": [32]}, {"bias": [32]}, groups=2, eps=1e-3),
        node("mean", "mean", "point", axis=1),
        node("slice", "sparse", "stem", axis=2, start=1, step=3),
        node("transpose", "first", "plain", order=[0, 3, 1, 2]),
    ],
    ["pool", "first", "depthwise", "deep", "grouped", "mean", "sparse"],
)


# Each reads its image where it lies, and `joined` is never made.
CONVS = graph(
    ["batch", "height", "width"],
    {"x": ["batch", "height", "width", 64], "skip": ["batch", "height", "width", 128]},
    [
        conv("same", "x", 64, 64, [3, 3], padding=[1] * 4),
        node("add", "same", "same", "x"),
        conv("down", "skip", 192, 128, [3, 3], stride=[2, 2], padding=[0, 1, 0, 1]),
        conv("lopsided", "x", 32, 64, [2, 4], stride=[1, 3], dilation=[2, 1], padding=[2, 0, 1, 3]),
        conv("few", "x", 3, 64, [3, 3], padding=[1] * 4),
        node("add", "raised", "skip", 4),
        node("concat", "joined", "x", "raised", axis=-1),
        node("group_norm", "norm", "joined", {"gain": [192]}, {"bias": [192]}, groups=32, eps=1e-5),
        conv("point", "joined", 32, 192, [1, 1]),
    ],
    ["same", "down", "lopsided", "few", "norm", "point"],
)

# In fp8 a norm, an epilogue and a kernel of its own each narrow what a product reads.
BLOCK = graph(
    ["rows"],
    {"x": ["rows", 256]},
    [
        node("rms_norm", "u", "x", {"gain": [256]}, eps=1e-6),
        linear("gate", "u", 384, 256, False),
        linear("up", "u", 384, 256, False),
        node("silu", "gate", "gate"),
        node("mul", "gated", "gate", "up"),
        linear("down", "gated", 256, 384),
        node("add", "y", "x", "down"),
        linear("both", "y", 160, 256),
        node("slice", "k", "both", axis=1, stop=64),
        node("slice", "v", "both", axis=1, start=64),
    ],
    ["k", "v"],
)


# In fp8 a norm's short row has one scale, and a long one a scale for each block.
NARROWED = graph(
    ["rows"],
    {"short": ["rows", 1152], "long": ["rows", 2176]},
    [
        step
        for x, width in (("short", 1152), ("long", 2176))
        for step in (
            node("layer_norm", f"{x}_norm", x, {f"{x}_gain": [width]}, eps=1e-5),
            linear(f"{x}_y", f"{x}_norm", 96, width),
        )
    ],
    ["short_y", "long_y"],
)


# In fp8 each attention narrows its own result, by a scale for each head.
ATTENDED = graph(
    ["rows"],
    {"x": [1, "rows", 256], "gains": [256]},
    [node("exp", "gains", "gains"), node("mul", "v", "x", "gains")]
    + [
        step
        for w in (32, 64, 128)
        for step in (
            *(node("reshape", f"{x}{w}", x, shape=[1, "rows", 256 // w, w]) for x in "xv"),
            node("attention", f"a{w}", f"x{w}", f"x{w}", f"v{w}", causal=w == 64),
            node("reshape", f"a{w}", f"a{w}", shape=[1, "rows", 256]),
            linear(f"y{w}", f"a{w}", 96, 256),
        )
    ],
    ["y32", "y64", "y128"],
)


def heads(out, x, count, width):
    return node("reshape", out, x, shape=["batch", "seq", count, width])


GENERAL = graph(
    ["batch", "seq"],
    {"x": ["batch", "seq", 192], "bias": ["batch", 1, "seq", "seq"]},
    [
        node("transpose", "weight", {"flipped": [192, 64]}, order=[1, 0]),
        node("linear", "y", "x", "weight"),
        node("matmul", "scores", "y", "y"),
        node("mul", "scores", "scores", 0.05),
        node("softmax", "softmax", "scores"),
        node("sum", "sum", "x", axis=-1),
        node("max", "max", "x", axis=1),
        node("less", "below", "x", "max"),
        node("abs", "size", "x"),
        node("pow", "power", "size", 1.5),
        node("where", "chosen", "below", "power", "sum"),
        node("arange", "ids", count="seq"),
        node("cast", "ids", "ids", dtype="fp32"),
        node("minimum", "ids", "ids", 6.5),
        node("integer", "ids", "ids"),
        node("embedding", "rows", {"table": [7, 6]}, "ids"),
        node("transpose", "rows", "rows", order=[1, 0]),
        node("reshape", "rows", "rows", shape=[1, 6, 1, "seq"]),
        heads("six", "x", 6, 32),
        node("attention", "by_head", "six", "six", "six", None, None, "rows", scale=0.05),
        heads("odd", "x", 4, 48),
        node("attention", "narrow", "odd", "odd", "odd", None, None, "bias", scale=0.05, causal=1),
        heads("one", "x", 1, 192),
        node("attention", "wide", "one", "one", "one", None, None, "bias", scale=0.01),
        node("broadcast", "spread", "max", shape=[2, "batch", "seq", 192]),
    ],
    ["softmax", "chosen", "by_head", "narrow", "wide", "spread"],
)


def tangle(seed, steps=14):
    """A random mixture of views, broadcasts, norms, rotations and products over [batch, seq, W]."""
    dice = random.Random(seed)
    values = {"x": 128, "y": 96}
    nodes = [node("arange", "positions", count="seq")]

    def through_heads(out, x, width, head, op, *more, **attributes):
        nodes.append(node("reshape", out, x, shape=["batch", "seq", width // head, head]))
        nodes.append(node(op, out, out, *more, **attributes))
        nodes.append(node("reshape", out, out, shape=["batch", "seq", width]))

    for step in range(steps):
        x, other = dice.choice([*values][-3:]), dice.choice([*values])
        out, width = f"v{step}", values[x]
        heads = [h for h in (2, 6, 8, 16, 24, 32, 64, 128) if width % h == 0]
        kind = dice.choice(
            ["linear", "linear", "slice", "concat", "mix", "scale", "norm", "head", "rope"]
            + ["shift", "pool", "table", "unary", "shuffle", "turn", "centre"]
        )
        if kind == "linear":
            nodes.append(linear(out, x, n := dice.choice([32, 50, 64, 128, 192]), width))
            width = n
        elif kind == "slice" and width > 16:
            start = dice.choice([0, 3, 8, width // 2])
            width = dice.choice([width - start, min(width - start, 8), (width - start + 1) // 2])
            nodes.append(node("slice", out, x, axis=-1, start=start, stop=start + width))
        elif kind == "concat":
            nodes.append(node("concat", out, x, other, axis=2))
            width += values[other]
        elif kind == "mix":
            alike = dice.choice([name for name in values if values[name] == width])
            nodes.append(node(dice.choice(["add", "mul"]), out, x, alike))
        elif kind == "scale":
            nodes.append(node("slice", out, other, axis=2, stop=1))
            nodes.append(node("sigmoid", out, out))
            nodes.append(node("mul", out, x, out))
        elif kind == "norm":
            nodes.append(node("layer_norm", out, x, {f"g{step}": [width]}, eps=0.1))
        elif kind == "head" and heads:
            through_heads(out, x, width, dice.choice(heads), "rms_norm", eps=0.1)
        elif kind == "rope" and heads:
            pairing = dice.choice(["halves", "neighbours"])
            head = dice.choice(heads)
            through_heads(out, x, width, head, "rope", "positions", theta=100, pairing=pairing)
        elif kind == "shift":
            nodes.append(node("slice", "tail", x, axis=1, start=-1))
            nodes.append(node("slice", out, x, axis=1, stop=-1))
            nodes.append(node("concat", out, "tail", out, axis=1))
        elif kind == "pool":
            nodes.append(node("slice", out, x, axis=0, stop=1))
            nodes.append(node("sub", out, x, out))
            nodes.append(node("add", out, out, {f"bias{step}": [width]}))
        elif kind == "shuffle" and heads:
            order = dice.choice([[0, 1, 3, 2], [0, 2, 1, 3], [1, 0, 2, 3], [3, 1, 0, 2]])
            through_heads(out, x, width, dice.choice(heads), "transpose", order=order)
        elif kind == "turn":
            nodes.append(node("transpose", out, x, order=[0, 2, 1]))
            nodes.append(node("add", out, out, {f"bias{step}": [width, 1]}))
            nodes.append(node("transpose", out, out, order=[0, 2, 1]))
        elif kind == "centre":
            nodes.append(node(dice.choice(["mean", "max"]), out, x, axis=dice.choice([1, 2])))
            nodes.append(node("sub", out, x, out))
            nodes.append(node("cast", out, out, dtype="model"))
        elif kind == "table":
            nodes.append(node("embedding", out, {f"t{step}": [2, width]}, "ids"))
            nodes.append(node("add", out, x, out))
        else:
            nodes.append(node(dice.choice(["tanh", "sin", "relu", "gelu_tanh", "cos"]), out, x))
        values[out] = width
    inputs = {
        "x": ["batch", "seq", 128],
        "y": ["batch", "seq", 96],
        "ids": integers("batch", "seq"),
    }
    return graph(["batch", "seq"], inputs, nodes, [*values][-1:-8:-3] + ["ids"])


# Two functions that share a running sum and its last addend.
COUNTER = {
    "format": 1,
    "axes": {"rows": {"pad": True}},
    "states": {"total": {"dtype": "fp32", "shape": [8]}, "before": {"dtype": "fp32", "shape": [8]}},
    "functions": {
        "add": {
            "inputs": {"x": {"shape": [8]}},
            "nodes": [node("add", "sum", "total", "x"), node("reshape", "old", "total", shape=[8])],
            "outputs": {"sum": "sum"},
            "updates": {"total": "sum", "before": "old"},
        },
        "scale": {
            "inputs": {"x": {"shape": ["rows", 8]}},
            "nodes": [node("mul", "y", "x", "total"), node("add", "y", "y", "before")],
            "outputs": {"y": "y"},
        },
    },
}

OWN_KERNEL_SOURCE = """
#include <cuda_fp16.h>
extern "C" __global__ void square(const __half *x, __half *y, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        y[i] = x[i] * x[i];
}
"""
OWN_KERNEL = graph(
    ["rows"],
    {"x": ["rows", 64]},
    [
        linear("y", "x", 64, 64),
        node("cuda", "y", "y", source="square.cu", entry="square", reference="square")
        | {"outputs": [{"shape": ["rows", 64]}], "args": ["rows*64"]}
        | {"grid": ["cdiv(rows*64, 256)", 1, 1], "block": [256, 1, 1]},
        linear("z", "y", 32, 64),
    ],
    ["z"],
    blocks={"square": {"inputs": ["x"], "nodes": [node("mul", "x", "x", "x")], "outputs": ["x"]}},
)


# Its width leaves lanes with no column, and those compute from 0, which the guard would refuse.
GUARDED = graph(
    ["rows"],
    {"x": ["rows", 5]},
    [
        node("cast", "y", "x", dtype="fp32"),
        node("div", "y", 1024, "y"),
        node("exact", "y", "y"),
    ],
    ["y"],
)
