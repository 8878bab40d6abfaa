"""What the benchmarks share: a project to build in, clocks, and the table of results."""

import json
import os
import select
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
        raise RuntimeError(
            f"{' '.join(words)[:300]} failed:\n{done.stderr[:1500]}\n{done.stderr[1500:][-1500:]}"
        )
    return done.stdout


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], runs: int = 5) -> float:
    return statistics.median(seconds(work) for _ in range(runs))


def report(name: str, ours: float, peer: float, against: str, unit: str = "s") -> None:
    """One row. Both figures are times, so the ratio is our speed-up."""
    print(
        f"{name:44} {ours:9.4g} {unit:2} {peer:9.4g} {unit:2} {peer / ours:6.2f}x  {against}",
        flush=True,
    )


def note(name: str, text: str) -> None:
    print(f"{name:44} {text}", flush=True)


def first_result(*commands: Sequence[object], runs: int = 5) -> list[dict[str, float]]:
    """Each command prints JSON whose "first" is the clock at its first result. They take turns.

    Gives the median run of each, with "first" counted from the start of its process.
    """

    def once(command: Sequence[object]) -> dict[str, float]:
        start = time.monotonic()
        said = json.loads(output_of(command).splitlines()[-1])
        return said | {"first": said["first"] - start}

    rounds = [[*map(once, commands)] for _ in range(runs)]
    return [
        sorted(own, key=lambda run: run["first"])[(runs - 1) // 2]
        for own in zip(*rounds, strict=True)
    ]


def floor_command(folder: Path) -> list[object]:
    project = Project(folder, {"k": {"source": "k.cu", "file": "k", "matrix": {"arch": ["sm_90"]}}})
    (folder / "k.cu").write_text('extern "C" __global__ void nothing() {}')
    project.run()
    return [BUILD / "bench/bench_floor", project.out / "k"]


def peak_memory(command: Sequence[str]) -> int:
    """Runs the command, and gives the most that it and its children held together, in bytes."""

    def resident(pid: str) -> int:
        try:
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
        except OSError:
            return 0
        return pages * os.sysconf("SC_PAGESIZE") + sum(map(resident, " ".join(lists).split()))

    peak, quiet = 0, subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet) as process:
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], 0.02 if peak else 0.002)[0]:
            peak = max(peak, resident(str(process.pid)))
        os.close(ended)
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed")
    return peak
