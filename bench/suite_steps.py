"""Step time against torch.compile in a CUDA graph.

Words: workloads' names, or `random` for 20 seeded shapes; `untuned` skips tuning; `quick` tries
only PyTorch's default mode. Each of PyTorch's variants compiles in a process of its own, side by
side. Once all are ready they take turns at the card, each racing ours, and the fastest is reported.
"""

import multiprocessing
import os
import random
import time
from pathlib import Path
from typing import Any

import torch
from card import graphed, race_ms, relative_error
from harness import Project, note, report, seconds
from torch.nn.attention import SDPBackend, sdpa_kernel
from workloads import (
    QWEN3,
    SMOLLM2,
    WORKLOADS,
    Workload,
    flood,
    generation,
    language_model,
    minilm,
    weights_of,
)

REST = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
VARIANTS = {
    "default, cuDNN": ("default", [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, *REST]),
    "default, flash": ("default", [SDPBackend.FLASH_ATTENTION, *REST]),
    "max-autotune, cuDNN": ("max-autotune-no-cudagraphs", [SDPBackend.CUDNN_ATTENTION, *REST]),
}
PATIENCE = float(os.environ.get("SN_BENCH_PATIENCE", 900))


def random_workloads() -> dict[str, Workload]:
    """The decoders' layers are all alike, and PyTorch compiles each, so they are cut to six."""
    dice, made = random.Random(2027), {}
    qwen3, smollm2 = (language_model(c | {"num_hidden_layers": 6}) for c in (QWEN3, SMOLLM2))

    def size(least: int, most: int) -> int:
        return round(least * (most / least) ** dice.random())

    for _ in range(4):
        for workload in (
            minilm.at(batch=size(1, 128), seq=size(8, 512)),
            qwen3.at(batch=size(1, 8), seq=size(16, 2048)),
            smollm2.at(batch=size(1, 16), seq=size(16, 1024)),
            generation.at(seq=size(256, 8192), prefix=size(8, 4096)),
            flood.at(frames=size(30, 480), tokens=size(16, 1024)),
        ):
            made[f"{workload.graph}-{'x'.join(map(str, workload.axes.values()))}"] = workload
    return made


def autotune_in_turn(turn: Any) -> None:
    """Inductor times kernels as it compiles, and would choose badly on a card that others use."""
    from torch._inductor.runtime.benchmarking import benchmarker

    alone = benchmarker.benchmark_gpu

    def in_turn(*args: Any, **kwargs: Any) -> Any:
        with turn:
            return alone(*args, **kwargs)

    benchmarker.benchmark_gpu = in_turn


def contend(
    name: str, variant: str, outs: list[Path], ready: Any, go: Any, turn: Any, results: Any
) -> None:
    import sn_build

    workload = (WORKLOADS | random_workloads())[name]
    mode, backends = VARIANTS[variant]
    autotune_in_turn(turn)
    module = workload.module(torch.bfloat16)
    inputs = workload.inputs(module, torch.bfloat16)
    with torch.no_grad(), sdpa_kernel(backends, set_priority=True):
        compiled = torch.compile(module, mode=mode, dynamic=False)
        steps, wanted = [graphed(lambda: compiled(**inputs))], compiled(**inputs)
    for out in outs:
        context = sn_build.Model(out, name, weights=weights_of(module)).context()
        (got,) = (given := context.run(inputs)).values()
        assert relative_error(got, wanted) < 0.05, name
        steps.append(lambda context=context, given=given: context.run(inputs, out=given))  # type: ignore[misc]
    ready.put((name, variant))
    go.wait()
    with turn:
        results.append((name, variant, race_ms(*steps, batch_seconds=0.03)))


def main(folder: Path, args: list[str]) -> None:
    shapes = "random" in args
    workloads = (
        random_workloads()
        if shapes
        else {n: WORKLOADS[n] for n in args if n in WORKLOADS} or WORKLOADS
    )
    variants = [*VARIANTS][: 1 if shapes or "quick" in args else None]
    models = {name: workload.entry() for name, workload in workloads.items()}
    project = Project(folder, models, matrix={"dtype": ["bf16"], "arch": ["sm_90a"]})
    project.run("--out", "untuned")
    outs = [folder / "untuned"]
    if not shapes and "untuned" not in args:
        for name in workloads:
            note(f"tuning {name}", f"{seconds(lambda: project.run('tune', '--model', name)):.1f} s")  # noqa: B023
        project.run()
        outs.append(project.out)

    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as shared:
        ready, go, turn, results = shared.Queue(), shared.Event(), shared.RLock(), shared.list()
        jobs = {
            (name, variant): spawn.Process(
                target=contend, args=(name, variant, outs, ready, go, turn, results)
            )
            for name in workloads
            for variant in variants
        }
        for job in jobs.values():
            job.start()
        deadline = time.monotonic() + PATIENCE
        while (
            ready.qsize() < sum(job.is_alive() for job in jobs.values())
            and time.monotonic() < deadline
        ):
            time.sleep(0.5)
        on_time = [ready.get() for _ in range(ready.qsize())]
        for key, job in jobs.items():
            if key not in on_time:
                job.kill()
                job.join()
                note(key[0], f"PyTorch's {key[1]} failed, or did not compile in {PATIENCE:g} s")
        go.set()
        for job in jobs.values():
            job.join()
        for name in workloads:
            rows = sorted(
                (times, variant) for each, variant, times in list(results) if each == name
            )
            for (peer, *ours), variant in rows[:1]:
                others = "".join(f"; {other} {times[0]:.4g}" for times, other in rows[1:])
                untuned = f"; ours untuned {ours[0]:.4g}" if len(ours) > 1 else ""
                report(name, ours[-1], peer, f"{variant}{others}{untuned}", "ms")
