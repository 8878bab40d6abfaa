"""From a prompt to a PNG with SDXL. It needs no PyTorch.

sn-build init hf://stabilityai/stable-diffusion-xl-base-1.0 && sn-build
python sdxl.py "A lighthouse at dawn, oil on canvas"
"""

import argparse
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import sn_build
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

PARTS = ["text_encoder", "text_encoder_2", "unet", "scheduler", "vae"]


def open_parts(out: str, **options: Any) -> dict[str, sn_build.Context]:
    with ThreadPoolExecutor() as pool:
        models = pool.map(lambda part: sn_build.Model(out, part, **options), PARTS)
        return {part: model.context() for part, model in zip(PARTS, models, strict=True)}


def encode(parts: dict[str, sn_build.Context], ids: list[Any], negative: bool) -> dict[str, Any]:
    """Each encoder's ids are the negative prompt and the prompt. No `negative` means zeros."""
    first, second = (parts[part](input_ids=own) for part, own in zip(PARTS, ids, strict=False))
    states = np.concatenate([each["penultimate_hidden_state"] for each in (first, second)], -1)
    states[0] *= negative
    second["text_embeds"][0] *= negative
    return {"encoder_hidden_states": states, "text_embeds": second["text_embeds"]}


def draw(
    parts: dict[str, sn_build.Context],
    prompt: dict[str, Any],
    noise: NDArray[np.float32],
    steps: int,
    guidance: float,
) -> NDArray[np.float32]:
    """The picture, from -1 to 1. Until it is done, nothing comes back to the host.

    As in diffusers, guidance of 1 or less takes the prompt alone.
    """
    unet, scheduler, size = parts["unet"], parts["scheduler"], [8 * n for n in noise.shape[2:]]
    prompt = unet.run(
        prompt | {"time_ids": [[*size, 0, 0, *size]] * 2}, function="prompt", keep=True
    )
    state = scheduler.run({"noise": noise, "steps": [steps]}, function="start", keep=True)
    settings, noise_pred = {"steps": [steps], "guidance": [max(guidance, 1)]}, None
    for _ in tqdm(range(steps), unit="step"):
        given = {name: state[name] for name in ("sample", "timestep")}
        noise_pred = unet.run(prompt | given, function="step", out=noise_pred, keep=True)
        given = {name: state[name] for name in ("latents", "step")}
        scheduler.run(settings | noise_pred | given, function="step", out=state, keep=True)
    return parts["vae"](latents=state["latents"])["image"]


def tokenize(source: str, texts: list[str]) -> list[Any]:
    from transformers import CLIPTokenizer

    return [
        CLIPTokenizer.from_pretrained(source, subfolder=name)(
            texts, padding="max_length", truncation=True
        ).input_ids
        for name in ("tokenizer", "tokenizer_2")
    ]


def wants_zeros(source: str) -> bool:
    """Whether the pipeline takes zeros for an empty negative prompt, and not its encoding."""
    from transformers.utils import cached_file

    index = json.loads(Path(str(cached_file(source, "model_index.json"))).read_bytes())
    return bool(index.get("force_zeros_for_empty_prompt", True))


def read_prompts(source: str, negative: str, prompt: str) -> tuple[list[Any], bool]:
    """What `encode` takes. This may ask the Hub, so it runs while the parts open."""
    return tokenize(source, [negative, prompt]), bool(negative) or not wants_zeros(source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--negative", default="")
    parser.add_argument("--dims", default="1024x1024", help="height by width")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--guidance", type=float, default=5)
    parser.add_argument("--seed", type=int)
    parser.add_argument(
        "--tokenizers",
        default="stabilityai/stable-diffusion-xl-base-1.0",
        help="the pipeline's folder or Hub name",
    )
    parser.add_argument("--output", default="picture.png")
    args = parser.parse_args()
    sides = [int(side) for side in re.findall(r"\d+", args.dims)]
    if len(sides) != 2 or any(side % 8 for side in sides) or args.steps < 1:
        parser.error("--dims takes two multiples of 8, and --steps a number above 0")
    with ThreadPoolExecutor() as pool:
        prompts = pool.submit(read_prompts, args.tokenizers, args.negative, args.prompt)
        parts = open_parts("sn-out", cpu_fallback=True)
    shape = [1, 4, *(side // 8 for side in sides)]
    noise = np.random.default_rng(args.seed).standard_normal(shape, np.float32)
    prompt = encode(parts, *prompts.result())
    image = draw(parts, prompt, noise, args.steps, args.guidance)[0].astype(np.float32)
    pixels = np.rint(127.5 * (image.clip(-1, 1) + 1)).astype(np.uint8)
    Image.fromarray(pixels.transpose(1, 2, 0)).save(args.output)


if __name__ == "__main__":
    main()
