"""The models that are measured: each as a manifest's entry, and in PyTorch with random weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from card import DEVICE
from statements import Flood, GenerationLayer
from torch import Tensor, nn

ALWAYS_F32 = {"tau", "timestep", "time_ids", "latents"}
MINILM = {
    "model_type": "bert",
    "vocab_size": 30522,
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_hidden_layers": 6,
    "num_attention_heads": 12,
}
QWEN3 = {
    "model_type": "qwen3",
    "vocab_size": 151936,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40960,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
}
SMOLLM2 = {
    "model_type": "llama",
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e5,
    "tie_word_embeddings": True,
}


class HiddenStates(nn.Module):
    """A transformers model, with no pooler, cache or head."""

    def __init__(self, config: dict[str, Any]) -> None:
        import transformers

        super().__init__()
        built = transformers.AutoConfig.for_model(**config, use_cache=False)
        options = {"add_pooling_layer": False} if config["model_type"] == "bert" else {}
        self.inner = transformers.AutoModel.from_config(built, **options)

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        return self.inner(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    def example(self, batch: int, seq: int) -> dict[str, Tensor]:
        return {"input_ids": torch.randint(self.inner.config.vocab_size, (batch, seq))}


@dataclass(frozen=True)
class Workload:
    graph: str
    make: Callable[[], nn.Module]
    axes: dict[str, int]
    config: dict[str, Any] = field(default_factory=dict)

    def at(self, **axes: int) -> "Workload":
        return Workload(self.graph, self.make, axes, self.config)

    def entry(self, **matrix: Any) -> dict[str, Any]:
        own = {axis: [size] for axis, size in self.axes.items()}
        entry = {"graph": self.graph, "config": self.config, "matrix": own | matrix}
        return entry | ({"outputs": ["last_hidden_state"]} if "model_type" in self.config else {})

    def module(self, dtype: torch.dtype, device: str = DEVICE) -> nn.Module:
        torch.manual_seed(0)
        with torch.device(device):
            module = self.make().eval().requires_grad_(False)
        return cast_weights(module, dtype)

    def inputs(
        self, module: nn.Module, dtype: torch.dtype, device: str = DEVICE
    ) -> dict[str, Tensor]:
        return cast_inputs(module.example(**self.axes), dtype, device)


def cast_weights(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    """Buffers, such as rotary frequencies, stay in f32, as from_pretrained leaves them."""
    for parameter in module.parameters():
        parameter.data = parameter.data.to(dtype)
    return module


def cast_inputs(inputs: dict[str, Tensor], dtype: torch.dtype, device: str) -> dict[str, Tensor]:
    return {
        name: x.to(device, dtype if x.is_floating_point() and name not in ALWAYS_F32 else x.dtype)
        for name, x in inputs.items()
    }


def fit(inputs: dict[str, Tensor], model: Any) -> dict[str, Tensor]:
    """The inputs in the dtypes that an sn_build.Model takes on the card."""
    dtypes = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
    ports = [port for each in model.description["functions"] for port in each["inputs"]]
    wanted = {port["name"]: dtypes.get(port["dtype"], torch.int64) for port in ports}
    return {name: x.to(wanted[name]) for name, x in inputs.items() if name in wanted}


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    return dict(getattr(module, "inner", module).state_dict())


def language_model(config: dict[str, Any]) -> Workload:
    return Workload(config["model_type"], lambda: HiddenStates(config), {}, config)


minilm, qwen3, smollm2 = map(language_model, (MINILM, QWEN3, SMOLLM2))
generation = Workload("sensenova", GenerationLayer, {})
flood = Workload("flood", Flood, {})

WORKLOADS = {
    "minilm-1x128": minilm.at(batch=1, seq=128),
    "minilm-32x128": minilm.at(batch=32, seq=128),
    "qwen3-0.6b-1x128": qwen3.at(batch=1, seq=128),
    "stream-120": flood.at(frames=120, tokens=128),
    "gen-256": generation.at(seq=256, prefix=256),
    "gen-4096": generation.at(seq=4096, prefix=256),
}
