"""A graph's values as its file, with each run of identical layers as one repeated block."""

import itertools
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from .draft import Draft, Value

Nodes = list[dict[str, Any]]


def reads(value: Value) -> list[Value]:
    return [x for x in value.inputs if isinstance(x, Value)]


def needed(values: Iterable[Value], roots: Iterable[Value]) -> list[Value]:
    """Those of the values, in their order, that the roots depend on."""
    ordered, live = [*values], {*roots}
    for value in reversed(ordered):
        live.update(reads(value) if value in live else ())
    return [value for value in ordered if value in live]


def layer_of(value: Value) -> tuple[str, int] | None:
    """Its module's first number, with the path before that."""
    match = re.match(r"((?:[^.]*\.)*?)(\d+)(\.|$)", value.module)
    return (match[1], int(match[2])) if match else None


class Listing:
    def __init__(self, draft: Draft, inputs: dict[str, Value], outputs: dict[str, Value]) -> None:
        self.draft, self.outputs = draft, outputs
        self.values = needed(draft.values.values(), outputs.values())
        self.names = {value: name for name, value in inputs.items()}
        self.users: dict[Value, list[Value]] = {value: [] for value in self.values}
        for value in self.values:
            for x in reads(value):
                self.users[x].append(value)
        self.blocks: dict[str, Any] = {}
        self.nodes: Nodes = []
        self._counts = itertools.count()

    def write(self) -> dict[str, Any]:
        steps = [value for value in self.values if value.op not in ("input", "weight")]
        for path, own in itertools.groupby(steps, lambda value: (layer_of(value) or [None])[0]):
            if path is None:
                self.add(own)
            else:
                self.add_stack(path, [*own])
        outputs = {name: self.name_of(value) for name, value in self.outputs.items()}
        return ({"blocks": self.blocks} if self.blocks else {}) | {
            "nodes": self.nodes,
            "outputs": outputs,
        }

    def fresh(self, word: str) -> str:
        name = f"{word}{next(self._counts)}"
        return self.fresh(word) if name in self.names.values() else name

    def weight(self, value: Value, prefix: str = "") -> dict[str, Any]:
        dtype = {"dtype": value.dtype} if value.dtype != "model" else {}
        return {value.attributes["name"].removeprefix(prefix): [*value.shape]} | dtype

    def node(self, value: Value, names: dict[Value, str], prefix: str = "") -> dict[str, Any]:
        inputs = [
            x if not isinstance(x, Value) else names.get(x) or self.weight(x, prefix)
            for x in value.inputs
        ]
        return (
            {"op": value.op}
            | ({"in": inputs} if inputs else {})
            | value.attributes
            | {"out": names[value]}
        )

    def name_of(self, value: Value) -> str:
        """A weight has none until a node gives it one."""
        if value not in self.names:
            node = {"op": "reshape", "in": [self.weight(value)], "shape": [*value.shape]}
            self.names[value] = self.fresh("weight")
            self.nodes.append(node | {"out": self.names[value]})
        return self.names[value]

    def add(self, values: Iterable[Value]) -> None:
        for value in values:
            self.names[value] = self.fresh(value.op)
            self.nodes.append(self.node(value, self.names))

    def add_stack(self, path: str, values: list[Value]) -> None:
        """What several layers share goes before the first of them."""
        layers = [[*own] for _, own in itertools.groupby(values, layer_of)]
        shared = [
            v
            for v in values
            if len({layer_of(user) for user in self.users[v]} - {layer_of(v), None}) > 1
        ]
        pieces: list[tuple[list[Value], Any]] = []
        for layer in layers:
            ahead = needed(layer, shared)
            rest = [value for value in layer if value not in ahead]
            pieces += [(ahead, None)] if ahead else []
            pieces += [(rest, Layer(self, path, rest))] if rest else []
        while pieces:
            run = [pieces.pop(0)]
            while (
                pieces
                and run[0][1]
                and pieces[0][1]
                and pieces[0][1].follows(run[-1][1], run[0][1], len(run) > 1 and run[1][1])
            ):
                run.append(pieces.pop(0))
            if len(run) > 1:
                self.add_repeat(path, [layer for _, layer in run])
            else:
                self.add(run[0][0])

    def add_repeat(self, path: str, layers: Sequence["Layer"]) -> None:
        first, last = layers[0], layers[-1]
        given = [*map(self.name_of, first.inputs)]
        results = [self.fresh("x") for _ in last.results]
        for place, result in layers[1].carried(first).items():
            self.nodes.append(
                {
                    "op": "reshape",
                    "in": [given[place]],
                    "shape": self.draft.texts(first.inputs[place].shape),
                    "out": results[result],
                }
            )
            given[place] = results[result]
        self.names.update(zip(last.results, results, strict=True))
        self.blocks[block := self.fresh("layer")] = first.block
        index = f"{{i+{first.number}}}" if first.number else "{i}"
        self.nodes.append(
            {
                "module": path + index,
                "repeat": len(layers),
                "call": block,
                "in": given,
                "out": results,
            }
        )


class Layer:
    """One layer as a block, whose text is the same for any other that does the same."""

    def __init__(self, listing: Listing, path: str, values: list[Value]) -> None:
        self.listing, self.number = listing, (layer_of(values[0]) or ("", 0))[1]
        prefix, own = f"{path}{self.number}.", {*values}
        outside = [x for value in values for x in reads(value) if x not in own]
        self.inputs = [
            *dict.fromkeys(
                x
                for x in outside
                if x.op != "weight" or not x.attributes["name"].startswith(prefix)
            )
        ]
        self.results = [
            v
            for v in values
            if v in listing.outputs.values() or not own.issuperset(listing.users[v])
        ]
        names = {x: f"input{i}" for i, x in enumerate(self.inputs)}
        names |= {value: f"{value.op}{i}" for i, value in enumerate(values)}
        self.own = own
        self.block = {
            "inputs": [names[x] for x in self.inputs],
            "nodes": [listing.node(value, names, prefix) for value in values],
            "outputs": [names[x] for x in self.results],
        }

    def carried(self, before: "Layer") -> dict[int, int]:
        """For each input that is a result of the layer before, which."""
        return {
            i: before.results.index(x) for i, x in enumerate(self.inputs) if x in before.results
        }

    def follows(self, before: "Layer", first: "Layer", second: Any) -> bool:
        if self.number != before.number + 1 or self.block != before.block:
            return False
        carried = self.carried(before)
        read_elsewhere = any(
            x in self.listing.outputs.values()
            or not (self.own | before.own).issuperset(self.listing.users[x])
            for x in before.results
        )
        return (
            not read_elsewhere
            and carried == (second or self).carried(first)
            and len({*carried.values()}) == len(carried)
            and all(i in carried or x is first.inputs[i] for i, x in enumerate(self.inputs))
        )


def readable(value: Any, depth: int = 0) -> str:
    """JSON with one node, input or axis to a line."""
    line = json.dumps(value)
    if (
        not isinstance(value, dict | list)
        or len(line) < 80
        or (isinstance(value, dict) and "out" in value)
    ):
        return line
    indent = "\n" + "  " * (depth + 1)
    if isinstance(value, list):
        return (
            f"[{indent}{(',' + indent).join(readable(x, depth + 1) for x in value)}{indent[:-2]}]"
        )
    members = (f"{json.dumps(key)}: {readable(x, depth + 1)}" for key, x in value.items())
    return f"{{{indent}{(',' + indent).join(members)}{indent[:-2]}}}"
