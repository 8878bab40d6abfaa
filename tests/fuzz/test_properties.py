"""Seeded inputs for every parser. parsers.c aborts where one breaks a promise."""

import random
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from support.documents import ODD_VALUES, edited, places
from support.seeds import encoded, npy, seeds

SEEDS = seeds()
EXTREMES = [0, 2**31, 2**53, -(2**63), 1e308, "../up", "/", "{", "1/0", "9" * 30, "x" * 5000]
DTYPES = {"f2": "fp16", "f4": "fp32", "f8": "fp64", "b1": "bool"}
DTYPES |= {f"{kind}{size}": f"{kind}{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)}


@pytest.fixture
def parse(build_dir, tmp_path):
    def run(parser, inputs):
        names = [str(number) for number in range(len(inputs))]
        for name, data in zip(names, inputs, strict=True):
            (tmp_path / name).write_bytes(data)
        command = [build_dir / "tests/parse", parser, *names]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=300)
        lines = done.stdout.decode(errors="replace").split("\n")[:-1]
        assert done.returncode == 0, f"{tmp_path / str(len(lines))}: {done.stderr.decode()}"
        assert len(lines) == len(inputs)
        return lines

    return run


def mutant(seed, dice):
    if not isinstance(seed, bytes) and dice.random() < 0.7:
        paths, nodes = zip(*[*places(seed)][1:], strict=True)
        value = dice.choice(dice.choice([nodes, nodes, ODD_VALUES, EXTREMES]))
        return encoded(edited(seed, dice.choice(paths), value))
    data = bytearray(encoded(seed))
    at = dice.randrange(dice.choice([len(data), min(len(data), 200)]))
    data[at : at + dice.choice([0, 1, 1, 1, 9, len(data)])] = dice.randbytes(dice.choice([0, 1, 1]))
    return bytes(data)


@pytest.mark.parametrize("parser", SEEDS)
def test_a_changed_input_is_read_or_refused_with_a_message(parse, parser):
    assert {line.split()[0] for line in parse(parser, [*map(encoded, SEEDS[parser])])} == {"ok"}
    dice = random.Random(parser)
    lines = parse(parser, [mutant(dice.choice(SEEDS[parser]), dice) for _ in range(500)])
    assert {line.split()[0] for line in lines} == {"ok", "refused"}


def quotient(a, b):
    return abs(a) // b * (1 if a >= 0 else -1)


# By strength, the weakest first; functions last.
OPERATIONS = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"==": int.__eq__, "!=": int.__ne__},
    {"<": int.__lt__, "<=": int.__le__, ">": int.__gt__, ">=": int.__ge__},
    {"+": int.__add__, "-": int.__sub__},
    {"*": int.__mul__, "/": quotient, "%": lambda a, b: a - b * quotient(a, b)},
    {"min": min, "max": max, "cdiv": lambda a, b: -(-a // b)},
]


def expression(dice, depth, least=0):
    """Its text, with only the brackets that it needs, and its value: None if it has none."""
    if not depth:
        number = dice.choice([dice.randrange(-9, 10), dice.randrange(2**62)])
        return dice.choice([("batch", 3), ("seq", 128), (str(number), number)])
    strength = dice.choice([0, 1, 2, 3, 4, 4, 5, 5, 5, 6])
    name, function = dice.choice([*OPERATIONS[strength].items()])
    (left, a), (right, b) = (expression(dice, dice.randrange(depth), strength + i) for i in (0, 1))
    undefined = a is None or b is None or (name in ("/", "%", "cdiv") and b <= 0)
    value = None if undefined else int(function(a, b))
    text = f"{name}({left}, {right})" if name.isalpha() else f"{left} {name}{right}"
    fits = value is not None and -(2**63) <= value < 2**63
    return f"({text})" if strength < least else text, value if fits else None


def test_expressions_have_the_values_that_python_gives(parse):
    dice = random.Random(1)
    cases = [expression(dice, 5) for _ in range(1000)]
    lines = parse("expression", [text.encode() for text, _ in cases])
    for (text, value), line in zip(cases, lines, strict=True):
        assert line.startswith("refused") if value is None else line == f"ok {value}", text


def array(dice):
    dtype = np.dtype(dice.choice([*DTYPES]))
    shape = [dice.choice([0, 1, 2, 2, 3, 3, 5]) for _ in range(dice.randrange(5))]
    return (np.random.default_rng(dice.randrange(1000)).random(shape) * 127).astype(dtype)


def described(x):
    shape = "".join(f"{extent}," for extent in x.shape)
    return f"{DTYPES[x.dtype.str[1:]]}:{shape}:{x.tobytes().hex()}"


def test_npy_files_of_any_width_and_order_are_read_rightly(parse):
    dice = random.Random(2)
    arrays = [array(dice) for _ in range(400)]
    saved = [
        npy(np.array(x, x.dtype.newbyteorder(dice.choice("<>")), order=dice.choice("CF")))
        for x in arrays
    ]
    assert parse("npy", saved) == [f"ok {described(x)}" for x in arrays]


def test_safetensors_files_are_read_as_the_library_writes_them(parse):
    dice = random.Random(3)
    sets = [{f"é.{i}": np.array(array(dice)) for i in range(dice.randrange(5))} for _ in range(200)]
    lines = parse("safetensors", [*map(safetensors.numpy.save, sets)])
    for tensors, line in zip(sets, lines, strict=True):
        assert sorted(line.split()) == sorted(["ok", *map(described, tensors.values())])
