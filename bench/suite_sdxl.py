"""SDXL with random weights, against diffusers.

Words: `steps`, `start` or `build` for only those, and those of contest.variants_for.
"""

import functools
import os
import sys
from pathlib import Path
from typing import Any

import diffusion
import torch
from card import DEVICE
from contest import Step, contest, our_step
from harness import BUILD, ROOT, TOOL, first_result, output_of, report, seconds
from workloads import cast_inputs

SIDE, STEPS = 1024, 20
OURS = """
import sys, time, numpy as np, sdxl
folder, device, side, steps = *sys.argv[1:3], *map(int, sys.argv[3:])
parts = sdxl.open_parts(folder, device=device)
prompt = sdxl.encode(parts, [np.ones((2, 77), int)] * 2, False)
sdxl.draw(parts, prompt, np.random.randn(1, 4, side // 8, side // 8), steps, 5)
print('{"first": %f}' % time.monotonic())
"""
THEIRS = """
import sys, time, torch, diffusers
folder, device, side, steps = *sys.argv[1:3], *map(int, sys.argv[3:])
pipe = diffusers.StableDiffusionXLPipeline.from_pretrained(
    folder, torch_dtype=torch.float16, tokenizer=None, tokenizer_2=None, add_watermarker=False
).to(device)
with torch.no_grad():
    ids = torch.ones(1, 77, dtype=int, device=device)
    a, b = (f(ids, output_hidden_states=True) for f in (pipe.text_encoder, pipe.text_encoder_2))
pipe(prompt_embeds=torch.cat([a.hidden_states[-2], b.hidden_states[-2]], -1),
     pooled_prompt_embeds=b[0], height=side, width=side, num_inference_steps=steps)
print('{"first": %f}' % time.monotonic())
"""


def on_card(name: str, dtype: torch.dtype = torch.float16) -> Any:
    with torch.device("cpu" if name == "scheduler" else DEVICE):
        made = diffusion.part(name)
    return made if name == "scheduler" else made.to(dtype)


def unet_entry(folder: Path) -> tuple[Step, dict[str, Step]]:
    unet = on_card("unet").to(memory_format=torch.channels_last)
    inputs = cast_inputs(diffusion.unet_inputs(unet, 2, SIDE, SIDE), torch.float16, DEVICE)
    ours = {dtype: our_step(folder / dtype, "unet", inputs, "step") for dtype in ("fp16", "fp8")}
    return lambda: diffusion.run_unet(unet, **inputs), ours


def vae_entry(folder: Path) -> tuple[Step, dict[str, Step]]:
    """PyTorch takes bf16, its fastest dtype that does not overflow."""
    vae = on_card("vae", torch.bfloat16).to(memory_format=torch.channels_last)
    latents = torch.randn(1, 4, SIDE // 8, SIDE // 8, device=DEVICE) / 8
    ours = our_step(folder / "fp16", "vae", {"latents": latents})
    return lambda: diffusion.run_vae(vae, latents), {"fp16": ours}


def build(folder: Path, out: str, *matrix: str, splat: bool = False) -> float:
    command = [TOOL, "-C", folder, "--cache", f"{out}-store" if splat else "store", "--out", out]
    output_of([*command, "init", "sdxl", "--force", "--arch=sm_90a", *matrix])
    return seconds(lambda: output_of(command + ["--splat"] * splat))


def compile_seconds(folder: Path) -> float:
    os.environ |= {
        name: str(folder / name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
    }
    unet = on_card("unet").to(memory_format=torch.channels_last)
    inputs = cast_inputs(diffusion.unet_inputs(unet, 2, SIDE, SIDE), torch.float16, DEVICE)
    with torch.no_grad():
        return seconds(lambda: torch.compile(diffusion.run_unet)(unet, **inputs).cpu())


def main(folder: Path, args: list[str]) -> None:
    wanted = {"steps", "start", "build"} & {*args} or {"steps", "start", "build"}
    diffusion.save_pipeline(folder / "sdxl", {name: on_card(name) for name in diffusion.SDXL})
    dims = f"--axis=dims={SIDE}x{SIDE}"
    build(folder, "fp16", dims)
    if "build" in wanted:
        ours = build(folder, "matrix", "--axis=batch=1,2", splat=True)
        report(
            "SDXL, 5 sizes and 2 batches", ours, compile_seconds(folder), "torch.compile, one UNet"
        )
    if "steps" in wanted:
        build(folder, "fp8", dims, "--axis=dtype=fp8", "--model=unet")
        entries = {"UNet step": unet_entry, "VAE decode": vae_entry}
        contest(
            {name: functools.partial(make, folder) for name, make in entries.items()},
            args,
        )
    if "start" in wanted:
        os.environ["PYTHONPATH"] = os.pathsep.join(
            [str(BUILD / "python"), str(ROOT / "examples/sdxl"), os.environ.get("PYTHONPATH", "")]
        )
        commands = [
            [sys.executable, "-c", script, folder / path, DEVICE, SIDE, STEPS]
            for script, path in ((OURS, "fp16"), (THEIRS, "sdxl"))
        ]
        own, peer = first_result(*commands, runs=2)
        report(f"SDXL, start to a {STEPS}-step picture", own["first"], peer["first"], "diffusers")
