"""Timing on the card."""

import contextlib
import fcntl
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

DEVICE = "cuda"
BATCHES, BATCH_SECONDS = 11, 0.05


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """Processes that time anything on the card do so one at a time."""
    with Path(tempfile.gettempdir(), "sn-bench.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def batch_ms(step: Callable[[], object], repeats: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    step()
    start.record()
    for _ in range(repeats):
        step()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / repeats


def race_ms(*steps: Callable[[], object], batch_seconds: float = BATCH_SECONDS) -> list[float]:
    """The median of 11 batches for each. They take turns, so all meet the same clocks and heat."""
    repeats = [max(1, round(1e3 * batch_seconds / batch_ms(step, 3))) for step in steps]
    rounds = [[*map(batch_ms, steps, repeats)] for _ in range(BATCHES)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def graphed(step: Callable[[], object]) -> Callable[[], object]:
    """The step as a CUDA graph."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def relative_error(got: torch.Tensor, wanted: torch.Tensor) -> float:
    return float((got.float().flatten() - wanted.float().flatten()).norm() / wanted.float().norm())
