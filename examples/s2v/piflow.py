"""Kandinsky S2V's pi-Flow sampler over several chunks: piflow.py FEATURES LATENTS

FEATURES is a safetensors file with `text` [1, tokens, 3584], `pooled` [1, 768], `reference`
[1, 1, height/8, width/8, 16] and `speech` [chunks, 125, 3584], in f32 or fp16, as NumPy has no
bf16. LATENTS gets what the VAE decodes.
"""

import sys
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import sn_build
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from tqdm import tqdm

Floats = NDArray[np.float32]
FRAMES, MEMORY, GRID, SHIFT, SUBSTEPS = 32, 30, 5, 10, 128


def sigma_of(raw: float) -> float:
    return SHIFT * raw / (1 + (SHIFT - 1) * raw)


def segments(steps: int) -> list[tuple[float, float]]:
    """Raw time falls evenly from 1, and the last segment is half as long."""
    return [*pairwise(max(0, 1 - i / (steps - 0.5)) for i in range(steps + 1))]


def follow(x: Floats, velocities: Floats, start: float, end: float) -> Floats:
    """Takes x through a segment. Every substep is linear, so they add up to one weighted sum."""
    weights = np.zeros(GRID)  # of each grid point's clean guess; x has the rest
    times = np.linspace(start, end, max(1, round(SUBSTEPS * (start - end))) + 1)
    for now, then in pairwise(times):
        kept = sigma_of(then) / sigma_of(now)
        near = np.maximum(0, 1 - abs((now - end) / (start - end) * (GRID - 1) - np.arange(GRID)))
        weights = kept * weights + (1 - kept) * near
    grid = velocities.reshape(*x.shape[:-1], GRID, -1)
    return x - np.einsum("g,...gc->...c", (sigma_of(start) * weights).astype(np.float32), grid)


def sample(
    out: str, features: Mapping[str, Any], steps: int = 16, frames: int = FRAMES, **options: Any
) -> Floats:
    prompt = {"encoder_hidden_states": features["text"], "pooled_projections": features["pooled"]}
    model = sn_build.Model(out, "conditions", **options)
    conditions = [
        model(timestep=[1000 * sigma_of(start)], **prompt) for start, _ in segments(steps)
    ]
    del model
    context = sn_build.Model(out, "denoiser", **options).context()
    reference, dice = features["reference"], np.random.default_rng(0)
    video = np.zeros((1, MEMORY, *reference.shape[2:]), np.float32)
    for speech in tqdm(features["speech"], unit="chunk"):
        given = {"audio_hidden_states": speech[None], "memory_hidden_states": video[:, -MEMORY:]}
        chunk = context.run(
            given | {"reference_hidden_states": reference}, function="chunk", keep=True
        )
        x = dice.standard_normal((1, frames, *reference.shape[2:]), np.float32)
        for own, segment in zip(conditions, segments(steps), strict=True):
            results = context.run({"hidden_states": x} | chunk | own, function="step")
            x = follow(x, results["sample"], *segment)
        video = np.concatenate([video, x], 1)
    return video[:, MEMORY:]


if __name__ == "__main__":
    source, target = sys.argv[1:] if len(sys.argv) == 3 else sys.exit(__doc__)
    save_file({"latents": sample("sn-out", load_file(source), cpu_fallback=True)}, target)
