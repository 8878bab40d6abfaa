"""Finding norms, activations, RoPE and attention where a module spelled them out in small ops."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node, map_arg

from .probe import Prober, op_of
from .sizes import Point, at, shape_of, size_of

aten = torch.ops.aten
HIDDEN = -1e4  # added to a score, this or less is meant as a mask


def norm(x: Any, axis: int, eps: float, centred: bool) -> Any:
    """These three only stand in a trace, for ops.py to translate."""


def rope(x: Any, axis: int, theta: float) -> Any:
    """Positions count from 0 along `axis`."""


def attention(q: Any, k: Any, v: Any, keys: Any, biases: Any, causal: bool, scale: float) -> Any:
    """`keys` is 0 at hidden keys. A bias of truth values is a mask."""


def shape(node: Node) -> tuple[Any, ...]:
    return shape_of(node.meta["val"])


def either_way(node: Any, op: str) -> list[tuple[Any, Any]]:
    plain = op_of(node) == op and len(node.args) == 2 and not node.kwargs
    return [(node.args[0], node.args[1]), (node.args[1], node.args[0])] if plain else []


def is_idle(node: Node) -> bool:
    op = op_of(node)
    x: Any = node.args[0] if node.args else None
    if op == "_to_copy":
        kinds = [n.meta["val"].dtype for n in (node, x)]
        return kinds[0] == kinds[1] or all(kind.is_floating_point for kind in kinds)
    if op in ("view", "expand", "slice"):
        return shape(node) == shape(x)
    if op == "as_strided":
        steps = zip(shape(node), *(n.meta["val"].stride() for n in (node, x)), strict=False)
        same = all(size == 1 or size_of(a) == size_of(b) for size, a, b in steps)
        return same and shape(node) == shape(x) and not any(node.args[3:])
    return op in ("clone", "alias", "detach", "lift_fresh_copy")


def tidy(graph: Any) -> None:
    """Leaves out checks, copies and what is computed twice."""
    seen: dict[str, Node] = {}
    for node in reversed(graph.nodes):
        if op_of(node).startswith(("_assert", "sym_constrain")):
            graph.erase_node(node)
    for node in graph.nodes:
        if op_of(node):
            twin = (
                node.args[0]
                if is_idle(node)
                else seen.setdefault(repr((node.target, node.args, node.kwargs)), node)
            )
            if twin is not node:
                node.replace_all_uses_with(twin)
    graph.eliminate_dead_code()


class Recogniser:
    def __init__(self, prober: Prober) -> None:
        self.prober, self.graph = prober, prober.trace.graph
        self._masks: dict[Node, tuple[bool, Node | None] | None] = {}
        self._thetas: dict[tuple[Node, Node], tuple[int, float] | None] = {}
        self._curves: dict[Node, tuple[Node, torch.Tensor]] = {}

    def run(self) -> None:
        finders = (self.find_norm, self.find_activation, self.find_rope, self.find_attention)
        for node in [*self.graph.nodes]:
            if op_of(node) and not self.prober.is_free(node):
                with self.graph.inserting_before(node):
                    found = next(filter(None, (find(node) for find in finders)), None)
                if found:
                    node.target, node.args, node.kwargs = found[0], found[1:], {}
        self.graph.eliminate_dead_code()

    def add(self, target: Callable[..., Any], x: Node, *args: Any) -> Node:
        node = self.graph.call_function(target, (x, *args))
        with x.meta["val"].fake_mode:
            node.meta = x.meta | {"val": target(x.meta["val"], *args)}
        return node

    # Norms

    def mean_of(self, node: Any) -> tuple[Node, int] | None:
        if op_of(node) == "mean" and node.args[2:] == (True,) and len(node.args[1] or ()) == 1:
            return node.args[0], node.args[1][0] % len(shape(node))
        return None

    def centred_from(self, node: Node, axis: int) -> Node | None:
        plain = op_of(node) == "sub" and not node.kwargs
        return (
            node.args[0] if plain and self.mean_of(node.args[1]) == (node.args[0], axis) else None
        )

    def squares_axis(self, node: Any, x: Node) -> int | None:
        """The axis along which `node` is the mean of the squares of x."""
        if op_of(node) == "var" and node.kwargs == {"correction": 0, "keepdim": True}:
            axis, *more = [each % len(shape(node)) for each in node.args[1]]
            return axis if not more and self.centred_from(x, axis) is node.args[0] else None
        squares, axis = self.mean_of(node) or (None, None)
        form = (op_of(squares), squares and squares.args)
        return axis if form in (("pow", (x, 2)), ("mul", (x, x))) else None

    def find_norm(self, node: Node) -> Any:
        pairs = [(x, s) for x, s in either_way(node, "mul") if op_of(s) == "rsqrt"]
        pairs += [(x, s) for x, s in either_way(node, "div")[:1] if op_of(s) == "sqrt"]
        for x, root in pairs:
            for mean, eps in either_way(root.args[0], "add"):
                axis = self.squares_axis(mean, x) if isinstance(eps, float) else None
                if axis is not None and isinstance(shape(x)[axis], int):
                    before = self.centred_from(x, axis)
                    return norm, before or x, axis, eps, before is not None
        return None

    # Activations

    def find_activation(self, node: Node) -> Any:
        """Follows smooth arithmetic on one tensor with a table of its values, and compares that."""
        line = torch.linspace(-12, 12, 97, dtype=torch.float64)
        smooth = op_of(node) in ("add", "sub", "mul", "div", "pow", "tanh", "erf", "sigmoid")
        curves = {n: self._curves.get(n, (n, line)) for n in node.all_input_nodes}
        sources = {source for source, _ in curves.values()}
        if not smooth or len(sources) != 1 or not torch.is_tensor(node.meta.get("val")):
            return None
        curve = node.target(*map_arg(node.args, lambda n: curves[n][1]), **node.kwargs)
        self._curves[node] = (x := sources.pop(), curve)
        for target, *args in (
            (aten.silu.default,),
            (aten.gelu.default,),
            (aten.gelu.default, "tanh"),
        ):
            options = {"approximate": args[0]} if args else {}
            if torch.allclose(curve, target(line, **options), rtol=0, atol=1e-6):
                return target, x, *args
        return None

    # RoPE

    def turned_from(self, node: Any) -> Node | None:
        """The x of cat(-x[..., half:], x[..., :half])."""
        if op_of(node) != "cat" or len(node.args[0]) != 2 or op_of(node.args[0][0]) != "neg":
            return None
        second, first = node.args[0][0].args[0], node.args[0][1]
        if op_of(first) != "slice" or op_of(second) != "slice" or len(shape(node)) != 4:
            return None
        x, half = first.args[0], shape(first)[-1]
        wanted = [(x, 3, 0), (x, 3, half), (*shape(x)[:3], half), (*shape(x)[:3], 2 * half)]
        given = [(n.args[0], n.args[1] % 4, n.args[2] or 0) for n in (first, second)]
        return (
            x if [*given, shape(second), shape(x)] == wanted and shape(node) == shape(x) else None
        )

    def theta_of(self, cos: Node, sin: Node) -> tuple[int, float] | None:
        free = self.prober.is_free(cos) and self.prober.is_free(sin) and shape(cos) == shape(sin)
        if not free or not (point := self.prober.telling_point(cos)) and self.prober.trace.axes:
            return None
        tables = torch.stack([self.prober.run(n, point or {}).double() for n in (cos, sin)])
        tables = tables.reshape(2, *[1] * (5 - tables.ndim), *tables.shape[1:])
        width = tables.shape[-1]
        for axis in (1, 2):
            rows = tables.movedim(axis + 1, -2)
            if rows.shape[-2] < 2 or width < 4:
                continue
            steps = torch.atan2(rows[1, 0, 0, 1], rows[0, 0, 0, 1])
            theta = float(f"{steps[1].abs().clamp(1e-3) ** (-width / 2):.4g}")
            wanted = (theta ** -(torch.arange(0, width, 2).double() / width)).repeat(2)
            angles = torch.arange(rows.shape[-2])[:, None] * wanted
            errors = rows - torch.stack([angles.cos(), angles.sin()])[:, None, None]
            if (
                torch.allclose(steps, wanted, rtol=1e-5, atol=0)
                and (errors.abs() <= 1e-6 * (1 + angles)).all()
            ):
                return axis, theta
        return None

    def find_rope(self, node: Node) -> Any:
        for plain, turned in either_way(node, "add"):
            for x, cos in either_way(plain, "mul"):
                for other, sin in either_way(turned, "mul"):
                    if (
                        self.turned_from(other) is x
                        and isinstance(cos, Node)
                        and isinstance(sin, Node)
                        and shape(node) == shape(x)
                    ):
                        if (cos, sin) not in self._thetas:
                            self._thetas[cos, sin] = self.theta_of(cos, sin)
                        return (found := self._thetas[cos, sin]) and (rope, x, *found)
        return None

    # Attention

    def seen_keys(self, mask: Node, point: Point, given: dict[Node, Any]) -> torch.Tensor | None:
        values = self.prober.run(mask, point, given)
        values = values.reshape(*[1] * (4 - values.ndim), *values.shape)
        if values.dtype == torch.bool:
            return values
        return values == 0 if ((values == 0) | (values <= HIDDEN)).all() else None

    def form_of(self, mask: Node) -> tuple[bool, Node | None] | None:
        """Whether a mask is causal, and the input that hides keys, if it does nothing else."""
        inputs = self.prober.inputs(mask)
        point = None if inputs is None or len(inputs) > 1 else self.prober.telling_point(mask)
        if inputs is None or point is None or len(shape(mask)) not in (2, 4):
            return None
        if not inputs:
            causal = self.causality(mask, self.seen_keys(mask, point, {}), True)
            return None if causal is None else (causal, None)
        keys = inputs[0]
        example = self.prober.trace.examples[self.prober.trace.inputs[keys]]
        if example.is_floating_point() or shape(keys) != (shape(mask)[0], shape(mask)[-1]):
            return None
        dice, tries = torch.Generator().manual_seed(0), []
        given = torch.randint(2, [at(size, point) for size in shape(keys)], generator=dice)
        for value in (0, 1, *self.prober.telling_values(mask)):
            given[0, 0] = value
            typed = given.to(example.dtype, copy=True)
            seen = self.seen_keys(mask, point, {keys: typed})
            # Arithmetic such as (1 - mask) * lowest has a meaning only for 0 and 1.
            if seen is not None or value in (0, 1) or example.max() > 1:
                tries.append((seen, typed[:, None, None]))
        for shows, value in ((aten.ne.Scalar, 0), (aten.eq.Scalar, 1)):
            causal, *others = {self.causality(mask, seen, shows(x, value)) for seen, x in tries}
            if causal is not None and not others:
                return causal, self.add(shows, keys, value) if value else keys
        return None

    def causality(self, mask: Node, seen: torch.Tensor | None, shown: Any) -> bool | None:
        """Whether a mask that hides all but `shown` hides later keys too; None if it does else."""
        if seen is None:
            return None
        if (seen == shown).all():
            return False
        earlier = torch.ones(seen.shape[-2:], dtype=torch.bool).tril()
        square = shape(mask)[-1] == shape(mask)[-2]
        return True if square and (seen == (shown & earlier)).all() else None

    def scalar_of(self, node: Any) -> float:
        """NaN unless it is one number."""
        if isinstance(node, Node) and op_of(node) in ("scalar_tensor", "full", "full_like"):
            node = node.args[op_of(node) != "scalar_tensor"]
        elif (
            isinstance(node, Node)
            and self.prober.is_free(node)
            and torch.is_tensor(node.meta["val"])
            and not shape(node)
        ):
            node = self.prober.run(node, self.prober.trace.axes.point("example")).item()
        return float(node) if isinstance(node, int | float) else math.nan

    def split_where(self, node: Any) -> tuple[Node, Node] | None:
        """Of a `where` that hides some of a tensor: what it shows, and that tensor."""
        if op_of(node) == "where":
            choice, a, b = node.args
            if self.scalar_of(b) <= HIDDEN:
                return choice, a
            if self.scalar_of(a) <= HIDDEN:
                return self.add(aten.logical_not.default, choice), b
        return None

    def with_masks(
        self, q: Node, k: Node, v: Node, terms: list[Node], causal: bool, scale: float
    ) -> Any:
        keys, biases = None, []
        while terms:
            term = terms.pop()
            if term not in self._masks:
                self._masks[term] = self.form_of(term)
            form = self._masks[term]
            if form and (
                form[1] is None
                or (keys is None and shape(form[1])[0] == shape(q)[0] and len(shape(q)) == 4)
            ):
                causal, keys = causal or form[0], keys or form[1]
            elif parts := self.split_where(term):
                terms += parts
            elif either_way(term, "add") and all(
                isinstance(x, Node) and x.meta["val"].is_floating_point() for x in term.args
            ):
                terms += term.args
            else:
                biases.append(term)
        k, v = (
            (self.ungrouped(k), self.ungrouped(v))
            if shape(self.ungrouped(k))[:2] == shape(self.ungrouped(v))[:2]
            else (k, v)
        )
        return attention, q, k, v, keys, biases, causal, scale

    def ungrouped(self, x: Node) -> Node:
        """Keys or values as they were before each head was repeated."""
        if (
            op_of(x) == "view"
            and op_of(spread := x.args[0]) == "expand"
            and op_of(spread.args[0]) == "unsqueeze"
        ):
            before = spread.args[0].args[0]
            wanted = shape(x)[:1] + shape(x)[2:]
            if (
                spread.args[0].args[1] == 2
                and len(shape(x)) == 4
                and shape(before)[:1] + shape(before)[2:] == wanted
            ):
                return before
        return x

    def find_attention(self, node: Node) -> Any:
        if op_of(node) == "scaled_dot_product_attention":
            given: list[Any] = [*node.args, *(None, 0, False)[len(node.args) - 3 :]]
            q, k, v, mask, _, causal = given
            scale = node.kwargs.get("scale") or size_of(q.meta["val"].shape[-1]) ** -0.5
            return self.with_masks(q, k, v, [mask] if mask else [], causal, scale)
        if op_of(node) not in ("matmul", "bmm") or op_of(weights := node.args[0]) != "_softmax":
            return None
        scores, v, terms, scale = weights.args[0], node.args[1], [], 1.0
        if len(shape(node)) not in (3, 4) or (weights.args[1] + 1) % len(shape(node)):
            return None
        while op_of(scores) not in ("matmul", "bmm"):
            sums = [pair for pair in either_way(scores, "add") if isinstance(pair[1], Node)]
            factor = self.scalar_of(scores.args[-1]) if op_of(scores) in ("mul", "div") else 0
            if factor > 0:
                scores, scale = (
                    scores.args[0],
                    scale * factor ** (1 if op_of(scores) == "mul" else -1),
                )
            elif sums and scale == 1:
                scores, term = max(sums, key=lambda pair: self.leads_to_product(pair[0]))
                terms.append(term)
            elif parts := self.split_where(scores):
                terms.append(parts[0])
                scores = parts[1]
            else:
                return None
        q, turned = scores.args
        rank = len(shape(node))
        if shape(scores) != shape(weights) or len({shape(x)[:-2] for x in (q, turned, v)}) > 1:
            return None
        k = self.add(aten.permute.default, turned, [*range(rank - 2), rank - 1, rank - 2])
        k = (
            turned.args[0]
            if op_of(turned) == "permute" and [*turned.args[1]] == [*k.args[1]]
            else k
        )
        return self.with_masks(q, k, v, terms, False, scale)

    def leads_to_product(self, node: Any) -> bool:
        if op_of(node) in ("add", "mul", "div", "where"):
            return any(map(self.leads_to_product, node.args))
        return op_of(node) in ("matmul", "bmm")
