"""Sentence embeddings from text, and how alike each sentence is to the first.

sn-build init hf://sentence-transformers/all-MiniLM-L6-v2 && sn-build
python embed.py "A cat sleeps." "A kitten is napping." "Interest rates rose."
"""

import sys

import numpy as np
import sn_build
from numpy.typing import NDArray
from tokenizers import Tokenizer


def embed(model: sn_build.Model, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float32]:
    """The mean of each text's tokens, at length 1."""
    encoded = tokenizer.encode_batch(texts)
    mask = np.array([text.attention_mask for text in encoded])
    results = model(input_ids=[text.ids for text in encoded], attention_mask=mask)
    sums = (results["last_hidden_state"] * mask[..., None].astype(np.float32)).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main(texts: list[str]) -> None:
    tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.no_truncation()
    tokenizer.enable_padding()
    vectors = embed(sn_build.Model("sn-out", "encoder", cpu_fallback=True), tokenizer, texts)
    for text, likeness in zip(texts, vectors @ vectors[0], strict=True):
        print(f"{likeness:6.3f}  {text}")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
