"""The examples in the README and docs/, as they are printed."""

import json
import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    (path,) = (path for path in PAGES if path.stem == page)
    return path.read_text()


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", text(page), re.M | re.S)


def quoted(page):
    """The pieces of code within a page's sentences and tables."""
    return re.findall(r"`([^`]+)`", re.sub(r"^```.*?^```$", "", text(page), flags=re.M | re.S))


def objects(page):
    """An example that is only some members is put in braces."""
    return [json.loads(x if x[0] == "{" else f"{{{x}}}") for x in examples(page, "json")]


def commands(script, program="sn-build"):
    """The arguments of each line that runs the program."""
    lines = (shlex.split(line.removeprefix("$ "), comments=True) for line in script.splitlines())
    return [words[1:] for words in lines if words[:1] == [program]]
