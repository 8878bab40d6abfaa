"""SDXL's parts and Wan as diffusers and transformers make them, with random weights."""

import json
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

CLIP = {"bos_token_id": 0, "eos_token_id": 2}
SDXL: dict[str, dict[str, Any]] = {
    "text_encoder": CLIP
    | {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12},
    "text_encoder_2": CLIP
    | {"hidden_size": 1280, "intermediate_size": 5120, "num_attention_heads": 20}
    | {"num_hidden_layers": 32, "projection_dim": 1280, "hidden_act": "gelu"},
    "unet": {
        "block_out_channels": [320, 640, 1280],
        "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"],
        "up_block_types": ["CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"],
        "transformer_layers_per_block": [1, 2, 10],
        "attention_head_dim": [5, 10, 20],
        "cross_attention_dim": 2048,
        "use_linear_projection": True,
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 256,
        "projection_class_embeddings_input_dim": 2816,
        "sample_size": 128,
    },
    "vae": {
        "block_out_channels": [128, 256, 512, 512],
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
        "layers_per_block": 2,
        "scaling_factor": 0.13025,
    },
    "scheduler": {
        "beta_start": 0.00085,
        "beta_end": 0.012,
        "beta_schedule": "scaled_linear",
        "timestep_spacing": "leading",
        "steps_offset": 1,
    },
}
WAN = {"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 30}


def part(name: str, **changes: Any) -> Any:
    config = SDXL[name] | changes
    if name == "scheduler":
        return diffusers.EulerDiscreteScheduler(**config)
    torch.manual_seed(0)
    if name.startswith("text_encoder"):
        kind = "CLIPTextModelWithProjection" if "projection_dim" in config else "CLIPTextModel"
        module = getattr(transformers, kind)(
            transformers.CLIPTextConfig(**config, architectures=[kind])
        )
    else:
        kind = "UNet2DConditionModel" if name == "unet" else "AutoencoderKL"
        module = getattr(diffusers, kind)(**config)
    return module.eval().requires_grad_(False)


def config_of(module: Any) -> dict[str, Any]:
    return json.loads(
        (module if hasattr(module, "to_json_string") else module.config).to_json_string()
    )


def save_pipeline(folder: Path, parts: dict[str, Any]) -> Any:
    pipeline = diffusers.StableDiffusionXLPipeline(
        tokenizer=None, tokenizer_2=None, add_watermarker=False, **parts
    )
    pipeline.save_pretrained(folder)
    return pipeline


def unet_inputs(unet: Any, batch: int, height: int, width: int) -> dict[str, torch.Tensor]:
    c = unet.config
    pooled = c.projection_class_embeddings_input_dim - 6 * c.addition_time_embed_dim
    return {
        "sample": torch.randn(batch, 4, height // 8, width // 8),
        "timestep": torch.tensor([801.0]),
        "encoder_hidden_states": torch.randn(batch, 77, c.cross_attention_dim),
        "text_embeds": torch.randn(batch, pooled),
        "time_ids": torch.tensor([[height, width, 0, 0, height, width]] * batch).float(),
    }


def run_unet(unet: Any, text_embeds: Any, time_ids: Any, **rest: Any) -> torch.Tensor:
    added = {"text_embeds": text_embeds, "time_ids": time_ids}
    return unet(**rest, added_cond_kwargs=added).sample


def run_vae(vae: Any, latents: torch.Tensor) -> torch.Tensor:
    return vae.decode((latents / vae.config.scaling_factor).to(vae.dtype)).sample


def run_pipeline(
    pipeline: Any, prompt: dict[str, Any], noise: torch.Tensor, steps: int
) -> torch.Tensor:
    """The picture, from a prompt as examples/sdxl encodes it."""
    like = next(pipeline.unet.parameters())
    states, pooled = (torch.tensor(x).to(like).split(1) for x in prompt.values())
    latents = pipeline(
        prompt_embeds=states[1],
        negative_prompt_embeds=states[0],
        pooled_prompt_embeds=pooled[1],
        negative_pooled_prompt_embeds=pooled[0],
        latents=noise.to(like.dtype),
        height=8 * noise.shape[2],
        width=8 * noise.shape[3],
        num_inference_steps=steps,
        output_type="latent",
    ).images
    return run_vae(pipeline.vae, latents).cpu()
