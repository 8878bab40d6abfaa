"""SenseNova's generation layer and FloodDiffusion's denoiser in PyTorch, with their weights' names.

They are written from the models' published mathematics, apart from the bundled graphs, which the
tests hold against them.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(1 + 0.1 * torch.randn(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, True) + 1e-6)).to(x.dtype)


def angles(positions: Tensor, theta: float, pairs: int) -> Tensor:
    steps = torch.arange(pairs, device=positions.device) / pairs
    return positions.float()[..., None] / theta**steps


def turn_halves(x: Tensor, angle: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    cos, sin = angle.cos().to(x.dtype)[:, None], angle.sin().to(x.dtype)[:, None]
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


class GenerationAttention(nn.Module):
    def __init__(self, hidden: int, heads: int, kv_heads: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.q_proj_mot_gen = nn.Linear(hidden, heads * width, False)
        self.k_proj_mot_gen = nn.Linear(hidden, kv_heads * width, False)
        self.v_proj_mot_gen = nn.Linear(hidden, kv_heads * width, False)
        self.o_proj_mot_gen = nn.Linear(heads * width, hidden, False)
        self.q_norm_mot_gen, self.q_norm_hw_mot_gen = RMSNorm(width // 2), RMSNorm(width // 2)
        self.k_norm_mot_gen, self.k_norm_hw_mot_gen = RMSNorm(width // 2), RMSNorm(width // 2)

    def place(self, x: Tensor, norm: RMSNorm, norm_hw: RMSNorm, indexes: Tensor) -> Tensor:
        t, hw = x.unflatten(-1, (-1, self.width)).chunk(2, -1)
        h, w = norm_hw(hw).chunk(2, -1)
        parts = [
            turn_halves(norm(t), angles(indexes[0], 5e6, self.width // 4)),
            turn_halves(h, angles(indexes[1], 1e4, self.width // 8)),
            turn_halves(w, angles(indexes[2], 1e4, self.width // 8)),
        ]
        return torch.cat(parts, -1)

    def forward(self, x: Tensor, indexes: Tensor, prefix_k: Tensor, prefix_v: Tensor) -> Tensor:
        q = self.place(self.q_proj_mot_gen(x), self.q_norm_mot_gen, self.q_norm_hw_mot_gen, indexes)
        k = self.place(self.k_proj_mot_gen(x), self.k_norm_mot_gen, self.k_norm_hw_mot_gen, indexes)
        v = self.v_proj_mot_gen(x).unflatten(-1, (-1, self.width))
        parts = [q, torch.cat([prefix_k, k]), torch.cat([prefix_v, v])]
        if x.dtype == torch.float32:  # with groups, PyTorch would hold all the scores at once
            parts = [p.repeat_interleave(q.shape[1] // p.shape[1], 1) for p in parts]
        y = F.scaled_dot_product_attention(
            *(p[None].transpose(1, 2) for p in parts), enable_gqa=True
        )
        return self.o_proj_mot_gen(y[0].transpose(0, 1).flatten(1))


class GatedMLP(nn.Module):
    def __init__(self, hidden: int, inner: int) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(hidden, inner, False)
        self.up_proj = nn.Linear(hidden, inner, False)
        self.down_proj = nn.Linear(inner, hidden, False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class GenerationLayer(nn.Module):
    def __init__(
        self,
        hidden_size: int = 4096,
        intermediate_size: int = 12288,
        num_attention_heads: int = 32,
        num_key_value_heads: int = 8,
        head_dim: int = 128,
    ) -> None:
        super().__init__()
        heads = (num_attention_heads, num_key_value_heads, head_dim)
        self.input_layernorm_mot_gen = RMSNorm(hidden_size)
        self.self_attn = GenerationAttention(hidden_size, *heads)
        self.post_attention_layernorm_mot_gen = RMSNorm(hidden_size)
        self.mlp_mot_gen = GatedMLP(hidden_size, intermediate_size)

    def forward(self, x: Tensor, indexes: Tensor, prefix_k: Tensor, prefix_v: Tensor) -> Tensor:
        x = x + self.self_attn(self.input_layernorm_mot_gen(x), indexes, prefix_k, prefix_v)
        return x + self.mlp_mot_gen(self.post_attention_layernorm_mot_gen(x))

    def example(self, seq: int, prefix: int) -> dict[str, Tensor]:
        attention, tokens = self.self_attn, torch.arange(seq)
        heads = (prefix, attention.k_proj_mot_gen.out_features // attention.width, attention.width)
        return {
            "x": torch.randn(seq, attention.q_proj_mot_gen.in_features),
            "indexes": torch.stack([torch.full((seq,), prefix), tokens // 64, tokens % 64]),
            "prefix_k": torch.randn(heads),
            "prefix_v": torch.randn(heads),
        }


class WanAttention(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.o = (nn.Linear(dim, dim) for _ in range(4))
        self.norm_q, self.norm_k = RMSNorm(dim), RMSNorm(dim)

    def split(self, x: Tensor, angle: Tensor | None = None) -> Tensor:
        x = x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
        if angle is None:
            return x
        a, b = x.float().unflatten(-1, (-1, 2)).unbind(-1)
        turned = [a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()]
        return torch.stack(turned, -1).flatten(-2).to(x.dtype)

    def forward(self, x: Tensor, memory: Tensor, seen: Tensor, angle: Tensor | None) -> Tensor:
        q = self.split(self.norm_q(self.q(x)), angle)
        k = self.split(self.norm_k(self.k(memory)), angle)
        y = F.scaled_dot_product_attention(q, k, self.split(self.v(memory)), seen)
        return self.o(y.transpose(1, 2).flatten(2))


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale) + shift


def mlp(first: int, inner: int, last: int, activation: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Linear(first, inner), activation, nn.Linear(inner, last))


class WanBlock(nn.Module):
    def __init__(self, dim: int, ffn_dim: int, heads: int) -> None:
        super().__init__()
        self.modulation = nn.Parameter(torch.randn(1, 6, dim) / dim**0.5)
        self.self_attn, self.cross_attn = WanAttention(dim, heads), WanAttention(dim, heads)
        self.cross_attn_norm_layer = nn.LayerNorm(dim, 1e-6)
        self.ffn = mlp(dim, ffn_dim, dim, nn.GELU("tanh"))

    def forward(
        self, x: Tensor, six: Tensor, angle: Tensor, frames: Tensor, text: Tensor, tokens: Tensor
    ) -> Tensor:
        m = (six + self.modulation).unbind(2)
        y = modulate(x, m[0], m[1])
        x = x + m[2] * self.self_attn(y, y, frames, angle)
        y = self.cross_attn_norm_layer(x).flatten(0, 1)[None]
        x = x + self.cross_attn(y, text, tokens, None).view_as(x)
        return x + m[5] * self.ffn(modulate(x, m[3], m[4]))


class WanHead(nn.Module):
    def __init__(self, dim: int, out: int) -> None:
        super().__init__()
        self.modulation = nn.Parameter(torch.randn(1, 2, dim) / dim**0.5)
        self.head = nn.Linear(dim, out)

    def forward(self, x: Tensor, e: Tensor) -> Tensor:
        return self.head(modulate(x, *(e[:, :, None] + self.modulation).unbind(2)))


def within(spans: Tensor, keys: int) -> Tensor:
    key = torch.arange(keys, device=spans.device)
    return ((spans[..., :1] <= key) & (key < spans[..., 1:]))[:, None]


class Flood(nn.Module):
    def __init__(
        self,
        dim: int = 1024,
        ffn_dim: int = 2048,
        num_heads: int = 8,
        num_layers: int = 8,
        text_dim: int = 4096,
    ) -> None:
        super().__init__()
        self.pairs = dim // num_heads // 2
        self.patch_embedding = nn.Conv3d(138, dim, 1)
        self.text_embedding = mlp(text_dim, dim, dim, nn.GELU("tanh"))
        self.time_embedding = mlp(256, dim, dim, nn.SiLU())
        self.time_projection = nn.Sequential(nn.SiLU(), nn.Linear(dim, 6 * dim))
        self.blocks = nn.ModuleList(WanBlock(dim, ffn_dim, num_heads) for _ in range(num_layers))
        self.head = WanHead(dim, 138)

    def forward(
        self, x: Tensor, tau: Tensor, frame_spans: Tensor, text: Tensor, text_spans: Tensor
    ) -> Tensor:
        x = F.linear(x, self.patch_embedding.weight.flatten(1), self.patch_embedding.bias)
        time = angles(tau, 1e4, 128)
        e = self.time_embedding(torch.cat([time.cos(), time.sin()], -1).to(x.dtype))
        six = self.time_projection(e).unflatten(-1, (6, -1))
        angle = angles(torch.arange(x.shape[1], device=x.device), 1e4, self.pairs)
        frames = within(frame_spans, x.shape[1])
        tokens = within(text_spans.flatten(0, 1)[None], len(text))
        text = self.text_embedding(text)[None]
        for block in self.blocks:
            x = block(x, six, angle, frames, text, tokens)
        return self.head(x, e)

    def example(self, frames: int, tokens: int) -> dict[str, Tensor]:
        """A window whose prompt changes halfway, and beside it the same under the last token."""
        frame, last = torch.arange(frames), tokens - 1
        ends = torch.where(frame < frames - 30, frame + 1, frames)
        prompts = torch.tensor([[0, last // 2], [last // 2, last], [last, tokens]])
        return {
            "x": torch.randn(frames, 138).repeat(2, 1, 1),
            "tau": ((frames - 1 - frame) / 30).clamp(0, 1).repeat(2, 1),
            "frame_spans": torch.stack([0 * ends, ends], -1).repeat(2, 1, 1),
            "text": torch.randn(tokens, self.text_embedding[0].in_features),
            "text_spans": prompts[torch.stack([(frame >= frames // 2).long(), 0 * frame + 2])],
        }
