"""Compiles a kernel with the portable loops for this host: compile.py SOURCE OBJECT.

The headers beside the source are used as they are, but that each `asm` statement becomes a call of
the function in card.cuh that is named for its instruction.
"""

import re
import subprocess
import sys
from pathlib import Path

ASM = re.compile(r'\basm(?: volatile)?\(((?:"[^"]*"|[^";])*)\);')
OPERAND = re.compile(r'"[=+]?[a-z]"\(')


def as_call(statement):
    first = OPERAND.search(statement[1])
    words = re.match(r'"(\w+)\.(\w+)(.*)', statement[1])
    if not words:
        return "unknown_instruction();"
    name = f"{words[1]}_{words[2]}{'_trans' * ('.trans.' in words[3])}"
    text = statement[1][first.start() :] if first else ""
    operands = OPERAND.sub("(", re.sub(r':\s*"memory"', "", text))
    operands = re.sub(r"\)\s*:", "),", operands)
    return f"ptx_{name}({operands});"


def main(source, target):
    for path in [Path(source), *Path().glob("*.cuh")]:
        path.write_text(ASM.sub(as_call, path.read_text()).replace("extern __shared__", "extern"))
    text = Path(source).read_text()
    entry = re.search(r"__global__ void (?:__launch_bounds__\(.*\)\s*)?(\w+)", text)[1]
    dtype = "".join(re.findall(r"#define SN_BF16.*", text))
    card = Path(__file__).with_name("card.cuh")
    Path(source).write_text(f'{dtype}\n#include "{card}"\n{text}\nSN_EMULATE({entry})\n')
    flags = ["-std=c++17", "-O1", "-w", "-fpermissive", "-fno-strict-aliasing", "-shared", "-fPIC"]
    checks = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
    sys.exit(subprocess.call(["g++", *flags, *checks, "-x", "c++", source, "-o", target]))


if __name__ == "__main__":
    main(*sys.argv[1:])
