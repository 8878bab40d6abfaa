"""Writes the demo's random weights, and its inputs with what transformers makes of them."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import BertConfig, BertModel

folder = Path(__file__).parent
torch.manual_seed(0)
model = BertModel(BertConfig.from_pretrained(folder), add_pooling_layer=False).eval()
weights = {name: (x + 0.1 * torch.randn_like(x)).half() for name, x in model.state_dict().items()}
model.load_state_dict(weights)
inputs = {
    "input_ids": torch.tensor([[*b"make for models."], [*b"on any card.\0\0\0\0"]]),
    "attention_mask": (torch.arange(16) < torch.tensor([[16], [12]])).long(),
}
with torch.no_grad():
    expected = {"last_hidden_state": model(**inputs).last_hidden_state}
save_file(weights, folder / "model.safetensors")
save_file(inputs | expected, folder / "expected.safetensors")
