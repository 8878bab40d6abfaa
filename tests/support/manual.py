"""The examples in the README and docs/, as they are printed."""

import json
import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    (path,) = (path for path in PAGES if path.stem == page)
    return re.findall(rf"^```{language}\n(.*?)^```$", path.read_text(), re.M | re.S)


def objects(page):
    """An example that is only some members is put in braces."""
    return [json.loads(x if x[0] == "{" else f"{{{x}}}") for x in examples(page, "json")]


def commands(script):
    """The arguments of each line that runs sn-build."""
    lines = (shlex.split(line.removeprefix("$ "), comments=True) for line in script.splitlines())
    return [words[1:] for words in lines if words[:1] == ["sn-build"]]
