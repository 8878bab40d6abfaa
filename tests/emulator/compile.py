"""Compiles a kernel for this host: compile.py SOURCE OBJECT.

The headers beside the source are used as they are, but that each `asm` statement becomes a call of
the function that is named for its instruction, with the instruction's operands.
"""

import re
import subprocess
import sys
from pathlib import Path

ASM = re.compile(r'\basm(?: volatile)?\(((?:\s*"[^"]*")+)((?:"[^"]*"|[^";])*)\);')
OPERAND = re.compile(r'"[=+]?[a-z]"\(')
# What tells apart the instructions whose first two words are the same.
MARKS = [
    "trans",
    "e4m3",
    "e4m3x2",
    "expect_tx",
    "tensor",
    "im2col",
    "multicast",
    "relu",
]


def operands_of(text):
    for found in OPERAND.finditer(text):
        end, depth = found.end(), 1
        while depth:
            depth, end = depth + (text[end] == "(") - (text[end] == ")"), end + 1
        yield text[found.end() - 1 : end]


def as_call(statement):
    text = "".join(re.findall(r'"([^"]*)"', statement[1]))
    operands = [*operands_of(statement[2])]
    if "elect.sync" in text:
        return f"{operands[0]} = threadIdx.x % 32 == 0;"
    flag = re.search(r"setp.ne.b32 p, (%\d+), 0;", text)
    text = re.sub(r"^\{ .reg .pred p;( again:| setp[^;]*;)?", "", text).partition(";")[0]
    if not text:
        return ";"
    guard = f"if ({operands[0]}) " if "@p " in text else ""
    instruction, _, rest = text.replace("@p ", "").strip().partition(" ")
    words = re.split(r"\W+", instruction)
    name = "_".join(words[:2] + [mark for mark in MARKS if mark in words[2:]])
    given = [flag[1] if flag and word == "p" else word for word in re.findall(r"[%\w]+", rest)]
    given = [
        operands[int(word[1:])] if re.fullmatch(r"%\d+", word) else word
        for word in given
        if word[-1].isdigit()
    ]
    if "cache_hint" in words:
        given.pop()
    if words[0] == "wgmma" and given[1:]:  # the sums go as one array
        count = int(re.search(r"m64n(\d+)", instruction)[1]) // 2
        given = [f"&{given[0]}", str(count), *given[count:]]
    return f"{guard}ptx_{name}({', '.join(given)});"


def main(source, target):
    language = ["g++", "-std=c++17", "-w", "-x", "c++"]
    dtype = "".join(re.findall(r"#define SN_BF16.*", Path(source).read_text()))
    text = subprocess.check_output([*language, "-E", "-P", source], text=True)
    text = ASM.sub(as_call, re.sub(r"\s*#pragma .*\s*", " ", text))
    text = text.replace("extern __shared__", "extern")
    entry = re.search(r"__global__ void (?:__\w+__\([^()]*\)\s*)*(\w+)", text)[1]
    cluster = re.search(r"__cluster_dims__\((\d+)", text)
    card = Path(__file__).with_name("hopper.cuh")
    emulate = f"SN_EMULATE({entry}, {cluster[1] if cluster else 1})"
    Path(source).write_text(f'{dtype}\n#include "{card}"\n{text}\n{emulate}\n')
    flags = ["-O1", "-fpermissive", "-fno-strict-aliasing", "-shared", "-fPIC"]
    checks = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
    sys.exit(subprocess.call([*language, *flags, *checks, source, "-o", target]))


if __name__ == "__main__":
    main(*sys.argv[1:])
