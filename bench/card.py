"""Timing on the card."""

import contextlib
import fcntl
import math
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

DEVICE = "cuda"
TURNS, SETTLING_SECONDS, TIMED_SECONDS = 3, 0.2, 0.25


@contextlib.contextmanager
def turn(shared: bool = False) -> Iterator[None]:
    """Processes that time anything on the card do so one at a time, unless all are `shared`."""
    with Path(tempfile.gettempdir(), "sn-bench.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def batch_ms(step: Callable[[], object], untimed: int, timed: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for event, repeats in ((start, untimed), (end, timed)):
        for _ in range(repeats):
            step()
        event.record()
    end.synchronize()
    return start.elapsed_time(end) / timed


def race_ms(*steps: Callable[[], object]) -> list[float]:
    """The median of each one's turns, at the speed that it keeps up.

    A card at its power limit takes about 0.1 s to find a new load's clock. In shorter turns the
    step that draws more power would borrow the other's clock, and look a sixth faster beside it.
    """

    def take_turn(step: Callable[[], object], ms: float) -> float:
        return batch_ms(step, *(math.ceil(1e3 * s / ms) for s in (SETTLING_SECONDS, TIMED_SECONDS)))

    guesses = [batch_ms(step, 2, 3) for step in steps]
    rounds = [[*map(take_turn, steps, guesses)] for _ in range(TURNS)]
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
