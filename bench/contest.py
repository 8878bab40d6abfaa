"""Step times against torch.compile in a CUDA graph.

Each of PyTorch's variants compiles in a process of its own, side by side. Once all are ready they
take turns at the card, each racing ours, and the fastest is reported.
"""

import contextlib
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from card import DEVICE, graphed, race_ms, relative_error, turn
from harness import note, report
from torch.nn.attention import SDPBackend, sdpa_kernel
from workloads import fit

Step = Callable[[], torch.Tensor]
# Made in the process that runs it: PyTorch's step, and ours by their labels.
Entry = Callable[[], tuple[Step, dict[str, Step]]]

REST = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
CUDNN = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, *REST]
STOCK = "with transformers' masks"
VARIANTS = {
    "default, cuDNN": ("default", CUDNN),
    "default, flash": ("default", [SDPBackend.FLASH_ATTENTION, *REST]),
    "max-autotune, cuDNN": ("max-autotune-no-cudagraphs", CUDNN),
    STOCK: ("default", CUDNN),
}
# What every contender needs, and is slow to import.
IMPORTS = ["torch._dynamo", "torch._inductor.compile_fx", "transformers.modeling_utils"]
PATIENCE = float(os.environ.get("SN_BENCH_PATIENCE", 900))


def our_step(
    out: Path, name: str, inputs: Mapping[str, Any], function: str | None = None, **options: Any
) -> Step:
    """With `function`, the stages before it run once, now."""
    import sn_build

    model = sn_build.Model(out, name, device=DEVICE, **options)
    context, known = model.context(), fit(dict(inputs), model)
    for stage in model.description["functions"]:
        if function and stage["name"] == "main":
            continue
        given = {p["name"]: known[p["name"]] for p in stage["inputs"] if p["name"] in known}
        known |= (results := context.run(given, function=stage["name"]))
        if function in (None, stage["name"]):
            break
    return lambda: next(iter(context.run(given, function=function, out=results).values()))


def autotune_in_turn() -> None:
    """Inductor times kernels as it compiles, and would choose badly on a card that others use."""
    from torch._inductor.runtime.benchmarking import benchmarker

    alone, held = benchmarker.benchmark_gpu, threading.local()

    def in_turn(*args: Any, **kwargs: Any) -> Any:
        if getattr(held, "now", False):  # one way of timing may fall back on another
            return alone(*args, **kwargs)
        with turn():
            held.now = True
            try:
                return alone(*args, **kwargs)
            finally:
                held.now = False

    benchmarker.benchmark_gpu = in_turn


class ConvolveInTurn(torch.overrides.TorchFunctionMode):
    """cuDNN times a convolution at its first call, but leaves the card idle for most of that."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        convolves = func in (torch.conv1d, torch.conv2d)
        with turn(shared=True) if convolves else contextlib.nullcontext():
            return func(*args, **(kwargs or {}))


def drop_masks() -> None:
    """Under torch.compile transformers builds a mask though nothing is padded, and that keeps its
    models from the fastest attention kernels.
    """
    from transformers import AttentionMaskInterface

    AttentionMaskInterface.register("sdpa", lambda **_: None)


def variants_for(words: Sequence[str]) -> list[str]:
    """`quick` tries only the first, and `default` leaves out max-autotune."""
    return [*VARIANTS][: 1 if "quick" in words else 2 if "default" in words else 3]


def prepare(entry: Entry, variant: str) -> dict[str, Callable[[], object]]:
    mode, backends = VARIANTS[variant]
    if variant != STOCK:
        drop_masks()
    peer, ours = entry()
    torch.backends.cudnn.benchmark = True
    with torch.no_grad(), sdpa_kernel(backends, set_priority=True):
        with ConvolveInTurn():
            peer()
        torch.cuda.empty_cache()
        compiled = torch.compile(peer, mode=mode, dynamic=False)
        steps, wanted = {variant: graphed(compiled)}, compiled()
    for label, step in ours.items():
        assert relative_error(step(), wanted) < (
            0.3 if "bit" in label or "fp8" in label else 0.05
        ), label
    return steps | ours


def contend(name: str, variant: str, entry: Entry, ready: Any, go: Any, results: Any) -> None:
    autotune_in_turn()
    steps = prepare(entry, variant)
    ready.put((name, variant))
    go.wait()
    with turn():
        times = race_ms(*steps.values())
    results.append((name, [*zip(times, steps, strict=True)]))


def wait_for(jobs: dict[tuple[str, str], Any], ready: Any) -> None:
    deadline = time.monotonic() + PATIENCE
    while (
        ready.qsize() < sum(job.is_alive() for job in jobs.values()) and time.monotonic() < deadline
    ):
        time.sleep(0.5)
    on_time = [ready.get() for _ in range(ready.qsize())]
    for key, job in jobs.items():
        if key not in on_time:
            job.kill()
            job.join()
            note(key[0], f"PyTorch's {key[1]} failed, or did not compile in {PATIENCE:g} s")


def processes() -> Any:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # a process that started CUDA cannot fork
    multiprocessing.set_forkserver_preload(IMPORTS)
    return multiprocessing.get_context("forkserver")


def contest(
    entries: Mapping[str, Entry], words: Sequence[str], masked: Collection[str] = ()
) -> dict[str, float]:
    """Gives the speed-up of each first step. The `masked` entries also run with their masks."""
    spawn, gains = processes(), {}
    with spawn.Manager() as shared:
        ready, go, results = shared.Queue(), shared.Event(), shared.list()
        jobs = {
            (name, variant): spawn.Process(
                target=contend, args=(name, variant, entry, ready, go, results)
            )
            for name, entry in entries.items()
            for variant in variants_for(words) + [STOCK] * (name in masked)
        }
        for job in jobs.values():
            job.start()
        wait_for(jobs, ready)
        go.set()
        for job in jobs.values():
            job.join()
        finished = list(results)
    for name in entries:
        races = sorted(race for each, race in finished if each == name)
        for (peer, variant), *ours in races[:1]:
            others = "".join(f"; {race[0][1]} {race[0][0]:.4g}" for race in races[1:])
            for own, label in ours:
                report(f"{name}, {label}", own, peer, variant + others, "ms")
            gains[name] = peer / ours[0][0]
    return gains
