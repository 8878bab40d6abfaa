"""A long stream, ranged packages against exact ones, the host's cost of a call, and memory."""

import functools
import json
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from card import race_ms
from harness import BUILD, Project, note, output_of, report
from safetensors.torch import save_file
from workloads import MINILM, flood, generation, language_model, minilm, qwen3, weights_of

RANGES = {
    "minilm": (
        minilm,
        {"batch": (1, 256), "seq": (1, 512)},
        [(1, 37), (3, 211), (19, 93), (77, 300)],
    ),
    "qwen3": (qwen3, {"batch": (1, 256), "seq": (1, 40960)}, [(1, 45), (2, 333), (5, 1111)]),
    "gen": (
        generation,
        {"seq": (256, 16384), "prefix": (8, 32768)},
        [(300, 77), (1234, 265), (5000, 3000)],
    ),
}
CALLED = {"minilm-1x128": minilm, "60-layers": language_model(MINILM | {"num_hidden_layers": 60})}
STREAMS = 5
BUCKETS = {"batch": [1, 4, 8, 16], "seq": [128, 256, 512, 1024]}


def stream(
    model: Any, inputs: dict[str, Any], prompts: dict[int, torch.Tensor], when: str
) -> dict[str, Any]:
    """Each step waits for its result, as a stream that emits a frame does.

    A new prompt goes to the bank at the start of its step, or "meanwhile", during the step before.
    """
    context, meanwhile = model.context(), when == "meanwhile"
    bank, out, times, inputs = context.bank("text"), context.run(inputs), [], dict(inputs)
    bank.set(-1, prompts[-1])
    bank.set(0, prompts[0])
    context.prewarm()
    context.freeze()
    before = context.status()

    def announce(step: int) -> None:
        if step % 20 == 0:
            bank.set(step // 20, prompts[step // 20])

    for step in range(2000):
        frames = np.maximum(0, np.arange(step - 119, step + 1))
        ids = np.stack([frames // 20, np.full(120, -1)])
        start = time.perf_counter()
        if not meanwhile:
            announce(step)
        inputs["text"], inputs["text_spans"] = bank.place(ids)
        context.run(inputs, out=out)
        if meanwhile:
            announce(step + 1)
        context.wait()
        times.append(time.perf_counter() - start)
    counts = ("captures", "allocations", "replays")
    return {key: context.status()[key] - before[key] for key in counts} | {"times": times}


def report_streams(name: str, runs: list[dict[str, Any]]) -> None:
    """The run with the median ratio, as the host's own hiccups come in spells."""
    pairs = [1e3 * np.percentile(run.pop("times"), [99, 50]) for run in runs]
    pairs.sort(key=lambda pair: pair[0] / pair[1])
    ratios = " ".join(f"{late / usual:.2f}" for late, usual in pairs)
    totals = {key: sum(run[key] for run in runs) for key in runs[0]}
    late, usual = pairs[len(pairs) // 2]
    report(name, late, usual, f"their median; ratios {ratios}; {totals}", "ms")


def streams(project: Project) -> None:
    import sn_build

    dice, path = np.random.default_rng(0), project.folder / "stream.safetensors"
    inputs = flood.at(frames=120, tokens=32).inputs(flood.module(torch.bfloat16), torch.bfloat16)
    prompts = {i: torch.randn(int(dice.integers(8, 24)), 4096).bfloat16() for i in range(101)}
    prompts[-1] = torch.randn(1, 4096).bfloat16()
    model = sn_build.Model(project.out, "stream", splat=True)
    save_file(inputs | model(**inputs) | {str(i): x for i, x in prompts.items()}, path)
    for when in ("at-once", "meanwhile"):
        command = [BUILD / "bench/bench_stream", project.out, "stream", path, when]
        name = f"2,000 steps' p99, prompts {when}"
        report_streams(f"{name}, C", [json.loads(output_of(command)) for _ in range(STREAMS)])
        runs = [stream(model, inputs, prompts, when) for _ in range(STREAMS)]
        report_streams(f"{name}, Python", runs)


def ranged(out: Path, name: str) -> None:
    import sn_build

    workload, ranges, sizes = RANGES[name]
    module = workload.module(torch.bfloat16)
    weights = weights_of(module)
    for i, size in enumerate(sizes):
        inputs = workload.at(**dict(zip(ranges, size, strict=True))).inputs(module, torch.bfloat16)
        contexts = [
            sn_build.Model(out, each, weights=weights).context() for each in (name, f"{name}{i}")
        ]
        results = contexts[0].run(inputs)
        ours, exact = race_ms(*(functools.partial(c.run, inputs, out=results) for c in contexts))
        report(f"{name} {size}, ranged", ours, exact, "the exact shape", "ms")


def host_cost(project: Project, name: str) -> None:
    import sn_build

    path = project.folder / f"{name}.safetensors"
    save_file(weights_of(CALLED[name].module(torch.bfloat16, "cpu")), path)
    from_c = json.loads(output_of([BUILD / "bench/bench_serve", project.out, name, 2000, path]))[
        "call"
    ]
    model, ids, times = (
        sn_build.Model(project.out, name, weights=path),
        torch.zeros(1, 128).long().cuda(),
        [],
    )
    for call in range(2000):
        start = time.perf_counter()
        model(input_ids=ids)
        times.append(time.perf_counter() - start)
        if call % 8 == 0:
            torch.cuda.synchronize()
    note(
        f"host cost of a call, {name}",
        f"C {1e6 * from_c:.1f} us, Python {1e6 * statistics.median(times):.1f} us",
    )


def memory(out: Path) -> None:
    import sn_build

    free = torch.cuda.mem_get_info()[0]
    model = sn_build.Model(out, "buckets", splat=True)
    model.current.prewarm()
    model.current.freeze()
    largest = model.predict(**{axis: max(sizes) for axis, sizes in BUCKETS.items()})
    used = free - torch.cuda.mem_get_info()[0]
    report(
        "card memory, 16 buckets of Qwen3",
        used / 1e6,
        sum(largest.values()) / 1e6,
        "weights and the largest arena",
        "MB",
    )


def main(folder: Path, args: list[str]) -> None:
    models = {
        "stream": flood.entry(tokens=[32, 64, 128, 256, 512, 1024]),
        "buckets": qwen3.entry(**BUCKETS),
    } | {name: workload.at(batch=1, seq=128).entry() for name, workload in CALLED.items()}
    for name, (workload, ranges, sizes) in RANGES.items():
        models[name] = workload.entry(
            **{axis: [f"{low}-{high}"] for axis, (low, high) in ranges.items()}
        )
        for i, size in enumerate(sizes):
            models[f"{name}{i}"] = workload.at(**dict(zip(ranges, size, strict=True))).entry()
    project = Project(folder, models, matrix={"dtype": ["bf16"], "arch": ["sm_90a"]})
    project.run()
    torch.zeros(1, device="cuda")
    memory(project.out)
    streams(project)
    if "stream" in args:
        return
    for name in CALLED:
        host_cost(project, name)
    for name in RANGES:
        ranged(project.out, name)
