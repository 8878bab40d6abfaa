"""Tiny configs of the bundled graphs, and weights for them."""

import importlib.util
import json

import numpy as np

BERT = {
    "model_type": "bert",
    "vocab_size": 100,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
FLOOD = {"dim": 64, "ffn_dim": 96, "num_heads": 2, "num_layers": 2, "text_dim": 40}
GENERATION = {
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
}


class Described:
    """Stands for an sn_build.Model of a project's first package."""

    def __init__(self, project):
        path = project.out / project.index()["artifacts"][0]["path"]
        self.description = json.loads(project.run("inspect", path, "--json").stdout)["plan"]


def random_weights(model, seed, dtype=np.float32):
    """For an sn_build.Model, under each weight's first name."""
    dice = np.random.default_rng(seed)
    return {
        port["names"][0]: (dice.normal(size=port["shape"]) / port["shape"][-1] ** 0.5).astype(dtype)
        for port in model.description["weights"]
    }


def error(got, wanted):
    got, wanted = (np.asarray(x, np.float64) for x in (got, wanted))
    assert got.shape == wanted.shape
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def flood_step(frames, text, text_spans, seed=0):
    ends = np.full((2, frames), frames)
    return {
        "x": np.random.default_rng(seed).normal(size=(2, frames, 138)).astype(np.float16),
        "tau": np.linspace(1, 0, 2 * frames, dtype=np.float32).reshape(2, frames),
        "frame_spans": np.stack([0 * ends, ends], -1),
        "text": text,
        "text_spans": text_spans,
    }


def shake(module):
    """Gives a PyTorch module's norms and biases values that a mistake would show in."""
    for parameter in getattr(module, "parameters", list)():
        if parameter.ndim == 1:
            parameter.data += 0.1 * parameter.new_empty(parameter.shape).normal_()
    return module


def load_example(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def check_bank(bank, seed, read):
    """`read` starts a copy of a step's tokens. None is looked at until all the steps are given."""
    dice, texts, window, steps = np.random.default_rng(seed), {}, [], []
    for step in range(300):
        if step % 100 == 99:
            bank.reset()
            window = []
        texts[step] = dice.integers(1, 999, (dice.integers(1, 9), 40)).astype(np.float32)
        bank.set(step, texts[step])
        window = [prompt for prompt in window if dice.random() < 0.8] + [step]
        tokens, spans = bank.place(window)
        steps.append((window, spans, read(tokens) + 0))
    for window, spans, held in steps:
        wanted = np.zeros(held.shape, np.float32)
        for prompt, (start, end) in zip(window, spans, strict=True):
            wanted[start:end] = texts[prompt]
        assert held.tolist() == wanted.tolist()
    assert bank.status()["compactions"] > 10
