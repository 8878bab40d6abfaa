"""The three encodings of safetensors, read with NumPy from their description, and a GGUF writer."""

import struct

import numpy as np


def decode(blob, encoding, rows, columns):
    def halves(start, count):
        return blob[start : start + 2 * count].copy().view("<f2").astype(np.float32)

    size = rows * columns
    if encoding != "q4tp":
        plain = blob[:size].view(np.int8).reshape(rows, columns) * halves(size, rows)[:, None]
        return plain * halves(size + 2 * rows, columns) if encoding == "q8_2f" else plain
    nibbles = np.stack([blob[: size // 2] & 15, blob[: size // 2] >> 4], -1).reshape(rows, -1, 32)
    low, step = halves(size // 2, 2 * rows).reshape(rows, 2, 1).swapaxes(0, 1)
    bits = np.unpackbits(blob[size // 2 + 4 * rows :].reshape(rows, -1), 1, bitorder="little")
    codes = bits[:, : 5 * columns // 32].reshape(rows, -1, 5) @ (1 << np.arange(5))
    return ((nibbles - 8.0) * np.exp2(low + codes * step)[..., None]).reshape(rows, columns)


def gguf(tensors):
    """Each is a name, ggml's number for its type, its shape and its bytes."""

    def text(word):
        return struct.pack("<Q", len(word)) + word.encode()

    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), 2)
    head += text("tokens") + struct.pack("<IIQ", 9, 8, 2) + text("a") + text("bc")
    head, data = head + text("general.alignment") + struct.pack("<II", 4, 64), b""
    for name, kind, shape, blob in tensors:
        data += bytes(-len(data) % 64)
        head += text(name) + struct.pack(
            f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, len(data)
        )
        data += blob
    return head + bytes(-len(head) % 64) + data
