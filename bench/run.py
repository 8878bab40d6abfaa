"""Runs benchmarks beside their peers: python bench/run.py SUITE[:WORD,...]...

docs/performance.md describes each suite. A row gives our time, the peer's, and our speed-up.
"""

import importlib
import sys
import tempfile
from pathlib import Path

SUITES = sorted(path.stem.removeprefix("suite_") for path in Path(__file__).parent.glob("suite_*"))


def main() -> None:
    asked = [word.partition(":") for word in sys.argv[1:]]
    if not asked or any(name not in SUITES for name, _, _ in asked):
        sys.exit(f"{__doc__}\nThe suites are {', '.join(SUITES)}.")
    for name, _, words in asked:
        print(f"# {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            importlib.import_module(f"suite_{name}").main(
                Path(folder), [*filter(None, words.split(","))]
            )


if __name__ == "__main__":
    main()
