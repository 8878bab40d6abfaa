"""Models that have no bundled graph, to export: by their names on the Hub, with inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.export import Dim

BATCH, SEQ = Dim("batch", max=64), Dim("seq", max=512)


@dataclass(frozen=True)
class Foreign:
    hub: str
    kind: str  # a class of transformers
    inputs: Callable[[int], dict[str, Tensor]]  # for a batch
    config: dict[str, Any] = field(default_factory=dict)  # where the Hub's is not the default

    def module(self, real: bool = False) -> nn.Module:
        torch.manual_seed(0)
        kind = getattr(transformers, self.kind)
        whole = kind.from_pretrained(self.hub) if real else kind(kind.config_class(**self.config))
        whole.config.use_cache = False
        return (
            (whole.encoder if self.kind == "WhisperModel" else whole).eval().requires_grad_(False)
        )

    def dynamic_shapes(self) -> dict[str, Any]:
        return {
            name: {0: BATCH} | ({1: SEQ} if x.ndim == 2 else {})
            for name, x in self.inputs(1).items()
        }


def picture(batch: int) -> dict[str, Tensor]:
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


def text(batch: int, seq: int = 128) -> dict[str, Tensor]:
    return {"input_ids": torch.randint(30000, (batch, seq))}


def speech(batch: int) -> dict[str, Tensor]:
    return {"input_features": torch.randn(batch, 80, 3000)}


CLASSES = {"num_labels": 1000}
FOREIGN = {
    "vit": Foreign("google/vit-base-patch16-224", "ViTForImageClassification", picture, CLASSES),
    "gpt2": Foreign("openai-community/gpt2", "GPT2LMHeadModel", text),
    "t5": Foreign("google-t5/t5-small", "T5EncoderModel", text),
    "whisper": Foreign("openai/whisper-tiny", "WhisperModel", speech),
    "resnet": Foreign("microsoft/resnet-50", "ResNetForImageClassification", picture, CLASSES),
}
