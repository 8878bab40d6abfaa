"""What the benchmarks share: a project to build in, clocks, and the table of results."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SN_BUILD_DIR", ROOT / "build")).resolve()
TOOL = BUILD / "sn-build"
sys.path.insert(0, str(BUILD / "python"))


class Project:
    """A manifest in a folder, with a store of its own unless one is named."""

    def __init__(
        self, folder: Path, models: dict[str, Any], cache: Path | None = None, **top: Any
    ) -> None:
        self.folder, self.out = folder, folder / "sn-out"
        self.cache = cache or folder / "cache"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "sn-build.json").write_text(json.dumps({"name": "b", **top, "models": models}))

    def command(self, *args: object) -> list[str]:
        return [*map(str, (TOOL, "-C", self.folder, "--cache", self.cache, *args))]

    def run(self, *args: object) -> str:
        return output_of(self.command(*args))


def output_of(command: Sequence[object], timeout: float = 900, **options: Any) -> str:
    words = [*map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)[:300]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], runs: int = 5) -> float:
    return statistics.median(seconds(work) for _ in range(runs))


def report(name: str, ours: float, peer: float, against: str, unit: str = "s") -> None:
    """One row. Both figures are times, so the ratio is our speed-up."""
    print(f"{name:44} {ours:9.4g} {unit:2} {peer:9.4g} {unit:2} {peer / ours:6.2f}x  {against}", flush=True)


def note(name: str, text: str) -> None:
    print(f"{name:44} {text}", flush=True)
