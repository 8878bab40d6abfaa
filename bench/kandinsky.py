"""Kandinsky S2V's denoiser in PyTorch, written from its published mathematics, with its names."""

from typing import Any

import torch
import torch.nn.functional as F
from statements import angles
from torch import Tensor, nn

LITE: dict[str, Any] = {
    "model_dim": 1792,
    "ff_dim": 7168,
    "time_dim": 512,
    "num_visual_blocks": 32,
    "num_text_blocks": 2,
    "num_audio_blocks": 2,
    "axes_dims": [16, 24, 24],
    "audio_inject_layers": [*range(0, 22, 3), *range(23, 32, 2)],
}
PRO: dict[str, Any] = {
    "model_dim": 4096,
    "ff_dim": 16384,
    "time_dim": 1024,
    "num_visual_blocks": 60,
    "num_text_blocks": 4,
    "num_audio_blocks": 4,
    "axes_dims": [32, 48, 48],
    "audio_inject_layers": [*range(0, 33, 4), *range(35, 60, 3)],
}
WIDTHS: dict[str, Any] = {"in_text_dim": 3584, "in_text_dim2": 768, "in_audio_dim": 3584}
CHANNELS, GRID = 16, 5


def named(**modules: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(modules)


def affine(norm: nn.Module, x: Tensor) -> Tensor:
    """In f32, as the residual stream is."""
    return F.layer_norm(x.float(), x.shape[-1:], norm.weight.float(), norm.bias.float())


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:]) * (1 + scale) + shift


class Attention(nn.Module):
    def __init__(self, dim: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.to_query, self.to_key = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.to_value, self.out_layer = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.query_norm, self.key_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)

    def heads(self, layer: nn.Module, x: Tensor) -> Tensor:
        return layer(x.to(layer.weight.dtype)).unflatten(-1, (-1, self.width))

    def forward(self, x: Tensor, memory: Tensor, angle: Any = None, seen: Any = None) -> Tensor:
        """x is [groups, tokens, dim], and so is the memory."""
        q = self.query_norm(self.heads(self.to_query, x))
        k = self.key_norm(self.heads(self.to_key, memory))
        if angle is not None:
            q, k = (self.turn(each, angle[:, None]) for each in (q, k))
        parts = (p.transpose(1, 2) for p in (q, k, self.heads(self.to_value, memory)))
        y = F.scaled_dot_product_attention(*parts, seen)
        return self.out_layer(y.transpose(1, 2).flatten(2))

    @staticmethod
    def turn(x: Tensor, angle: Tensor) -> Tensor:
        a, b = x.float().unflatten(-1, (-1, 2)).unbind(-1)
        turned = [a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()]
        return torch.stack(turned, -1).flatten(-2).to(x.dtype)


class Block(nn.Module):
    """What a text, an audio and a visual block all have."""

    def __init__(self, dim: int, ff: int, width: int, **more: nn.Module) -> None:
        super().__init__()
        self.self_attention = Attention(dim, width)
        self.feed_forward = named(
            in_layer=nn.Linear(dim, ff, False), out_layer=nn.Linear(ff, dim, False)
        )
        for name, module in more.items():
            self.add_module(name, module)

    def attend(self, x: Tensor, angle: Tensor) -> Tensor:
        return self.self_attention(x, x, angle)

    def feed(self, x: Tensor) -> Tensor:
        first, last = self.feed_forward.values()
        return last(F.gelu(first(x.to(first.weight.dtype))))


class VisualBlock(Block):
    def forward(
        self, x: Tensor, e: Tensor, noisy: Tensor, angle: Tensor, text: Tensor, speech: Any
    ) -> Tensor:
        clean_m, noisy_m = self.visual_modulation.out_layer(e).float().unflatten(1, (9, -1))
        m = [torch.where(noisy, b, a) for a, b in zip(clean_m, noisy_m, strict=True)]
        x = x + m[2] * self.attend(modulate(x, m[0], m[1]), angle)
        x = x + m[5] * self.cross_attention(modulate(x, m[3], m[4]), text)
        if hasattr(self, "cross_attention_v2a"):
            tokens, seen, count = speech
            y = affine(self.cross_attention_norm_v2a, x[0, -count:]).unflatten(0, (len(seen), -1))
            y = self.cross_attention_v2a(y, tokens, None, seen).flatten(0, 1)
            x = torch.cat([x[:, :-count], x[:, -count:] + y], 1)
        return x + m[8] * self.feed(modulate(x, m[6], m[7]))


class S2V(nn.Module):
    def __init__(self, **given: Any) -> None:
        super().__init__()
        self.config = c = LITE | WIDTHS | given
        dim, time = c["model_dim"], c["time_dim"]
        sizes = (dim, c["ff_dim"], sum(c["axes_dims"]))

        def embedding(first: int, last: int) -> nn.Module:
            return named(in_layer=nn.Linear(first, last), norm=nn.LayerNorm(last))

        def modulation(count: int) -> nn.Module:
            return named(out_layer=nn.Linear(time, count * dim))

        def visual(hears: bool) -> nn.Module:
            more = {"visual_modulation": modulation(9), "cross_attention": Attention(dim, sizes[2])}
            if hears:
                more["cross_attention_norm_v2a"] = nn.LayerNorm(dim)
                more["cross_attention_v2a"] = Attention(dim, sizes[2])
            return VisualBlock(*sizes, **more)

        self.time_embeddings = named(in_layer=nn.Linear(dim, time), out_layer=nn.Linear(time, time))
        self.text_embeddings = embedding(c["in_text_dim"], dim)
        self.pooled_text_embeddings = embedding(c["in_text_dim2"], time)
        self.audio_embeddings = embedding(c["in_audio_dim"], dim)
        for name, coarseness in (("", 1), ("_proj1x", 1), ("_proj2x", 2), ("_proj4x", 4)):
            layer = nn.Linear(4 * CHANNELS * coarseness**3, dim)
            self.add_module(f"visual_embeddings{name}", named(in_layer=layer))
        self.mask_embeddings = nn.Embedding(3, dim)
        self.text_transformer_blocks = nn.ModuleList(
            Block(*sizes, text_modulation=modulation(6)) for _ in range(c["num_text_blocks"])
        )
        self.audio_transformer_blocks = nn.ModuleList(
            Block(
                *sizes, self_attention_norm=nn.LayerNorm(dim), feed_forward_norm=nn.LayerNorm(dim)
            )
            for _ in range(c["num_audio_blocks"])
        )
        self.visual_transformer_blocks = nn.ModuleList(
            visual(i in c["audio_inject_layers"]) for i in range(c["num_visual_blocks"])
        )
        self.out_layer = named(
            modulation=modulation(2), out_layer=nn.Linear(dim, 4 * GRID * CHANNELS)
        )

    def in_line(self, x: Tensor) -> Tensor:
        return angles(
            torch.arange(x.shape[1], device=x.device), 1e4, sum(self.config["axes_dims"]) // 2
        )

    def patches(self, name: str, x: Tensor, coarse: int, first: int, row: int) -> list[Tensor]:
        """The tokens of [1, frames, height, width, channels], and their angles."""
        layer = self.get_submodule(f"visual_embeddings{name}").in_layer
        x = x[0].unflatten(2, (-1, 2 * coarse)).unflatten(1, (-1, 2 * coarse))
        x = x.unflatten(0, (-1, coarse)).permute(0, 2, 4, 1, 3, 5, 6).flatten(3)
        t, h, w = torch.meshgrid(
            *(coarse * torch.arange(size, device=x.device) for size in x.shape[:3]), indexing="ij"
        )
        sections = zip((t + first, h / 2, w / 2), self.config["axes_dims"], strict=True)
        angle = torch.cat([angles(at.flatten(), 1e4, width // 2) for at, width in sections], -1)
        tokens = layer(x.flatten(0, 2).to(layer.weight.dtype)).float()
        return [tokens + self.mask_embeddings.weight[row], angle]

    def conditions(self, timestep: Tensor, text: Tensor, pooled: Tensor) -> tuple[Tensor, Tensor]:
        first, last = self.time_embeddings.values()
        time = angles(torch.cat([0 * timestep, timestep]), 1e4, self.config["model_dim"] // 2)
        e = last(F.silu(first(torch.cat([time.cos(), time.sin()], -1).to(text.dtype))))
        embed = self.pooled_text_embeddings
        e = F.silu(e + affine(embed.norm, embed.in_layer(pooled))).to(text.dtype)
        x = affine(self.text_embeddings.norm, self.text_embeddings.in_layer(text))
        for block in self.text_transformer_blocks:
            m = block.text_modulation.out_layer(e[1]).float().chunk(6)
            x = x + m[2] * block.attend(modulate(x, m[0], m[1]), self.in_line(x))
            x = x + m[5] * block.feed(modulate(x, m[3], m[4]))
        return e, x.to(text.dtype)

    def speech(self, audio: Tensor, frames: int) -> tuple[Tensor, Tensor]:
        """Each frame's own tokens, padded to the most that any has, and which are real."""
        x = affine(self.audio_embeddings.norm, self.audio_embeddings.in_layer(audio))
        for block in self.audio_transformer_blocks:
            x = x + block.attend(affine(block.self_attention_norm, x), self.in_line(x))
            x = x + block.feed(affine(block.feed_forward_norm, x))
        last = x.shape[1] - 1
        ends = 1 + last * torch.arange(frames, device=x.device) // (frames - 1)
        tokens = F.pad(ends[:-1], (1, 0))[:, None]
        tokens = tokens + torch.arange(-(-last // (frames - 1)), device=x.device)
        return x[0, tokens.clamp(max=last)].to(audio.dtype), (tokens < ends[:, None])[:, None, None]

    def clean(self, memory: Tensor, reference: Tensor) -> list[Tensor]:
        parts = [
            self.patches("_proj4x", memory[:, :24], 4, -30, 2),
            self.patches("_proj2x", memory[:, 24:28], 2, -6, 2),
            self.patches("_proj1x", memory[:, 28:], 1, -2, 2),
            self.patches("", reference, 1, 40, 1),
        ]
        return [torch.cat(each) for each in zip(*parts, strict=True)]

    def step(self, latents: Tensor, conditions: Any, speech: Any, clean: list[Tensor]) -> Tensor:
        (e, text), (_, frames, height, width, _) = conditions, latents.shape
        x, angle = map(torch.cat, zip(clean, self.patches("", latents, 1, 0, 0), strict=True))
        count = len(x) - len(clean[0])
        noisy, x = torch.arange(len(x), device=x.device)[:, None] >= len(clean[0]), x[None]
        for block in self.visual_transformer_blocks:
            x = block(x, e, noisy, angle, text, (*speech, count))
        modulation, head = self.out_layer.values()
        x = modulate(x[0, -count:], *modulation.out_layer(e[1]).float().chunk(2))
        x = head(x.to(e.dtype)).view(frames, height // 2, width // 2, -1, 2, 2)
        return x.permute(0, 1, 4, 2, 5, 3).reshape(1, frames, height, width, -1).float()

    def ahead(self, given: dict[str, Tensor]) -> tuple[Any, Any, list[Tensor]]:
        """All that a step takes but its latents."""
        return (
            self.conditions(
                given["timestep"], given["encoder_hidden_states"], given["pooled_projections"]
            ),
            self.speech(given["audio_hidden_states"], given["hidden_states"].shape[1]),
            self.clean(given["memory_hidden_states"], given["reference_hidden_states"]),
        )

    def forward(self, **given: Tensor) -> Tensor:
        return self.step(given["hidden_states"], *self.ahead(given))

    def example(
        self, height: int, width: int, seq: int, frames: int = 32, speech: int = 125
    ) -> dict[str, Tensor]:
        frame = (height // 8, width // 8, CHANNELS)
        return {
            "hidden_states": torch.randn(1, frames, *frame),
            "timestep": torch.tensor([873.0]),
            "encoder_hidden_states": torch.randn(1, seq, self.config["in_text_dim"]),
            "pooled_projections": torch.randn(1, self.config["in_text_dim2"]),
            "audio_hidden_states": torch.randn(1, speech, self.config["in_audio_dim"]),
            "reference_hidden_states": torch.randn(1, 1, *frame),
            "memory_hidden_states": torch.randn(1, 30, *frame),
        }
