"""The manual's examples that need the Hub or PyTorch."""

import functools
import json
import re

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.manual import commands, examples
from support.models import error

pytestmark = pytest.mark.peers
sn_build = pytest.importorskip("sn_build")
torch = pytest.importorskip("torch")


def test_the_readme_says_what_its_commands_print(project):
    (session,) = examples("README", "console")
    np.save(project.dir / "ids.npy", [[101, 7592, 2088, 102]])
    runs = [project.run(*words, timeout=400) for words in commands(session)]
    said = "".join(run.stdout + run.stderr for run in runs)
    for line in session.splitlines():
        assert line[0] in "$." or re.sub(r"^\[.*?] | in [\d.]+ s", "", line) in said
    assert load_file(project.dir / "out.safetensors")["last_hidden_state"].shape == (1, 4, 384)


class Pictures(torch.nn.Conv2d):
    def forward(self, pixel_values):
        return super().forward(pixel_values).relu()


class Layer(torch.nn.Linear):
    def forward(self, hidden_states):
        return hidden_states + super().forward(hidden_states)


def test_exporting(project, monkeypatch):
    monkeypatch.chdir(project.dir)
    model, x = torch.nn.Module(), torch.randn(1, 5, 16)
    model.layers = torch.nn.Sequential(Layer(16, 16), Layer(16, 16)).requires_grad_(False)
    wanted = model.layers(x)
    names = {"module": Pictures(3, 8, 3), "x": torch.randn(2, 3, 8, 8), "model": model}
    names["pipeline"] = lambda prompt: model.layers(x)
    whole, layer = examples("export", "python")
    exec(whole, names)
    build, run = commands(examples("export", "sh")[0])
    project.run(*build, timeout=300)
    assert "agrees" in project.run(*run).stderr

    export, swap = layer.split("# after `sn-build -C layer`:\n")
    exec(export, names)
    project.run("-C", "layer", timeout=300)
    monkeypatch.setattr(sn_build, "swap_layers", functools.partial(sn_build.swap_layers, cpu=True))
    swap = eval(swap, names)
    assert error(model.layers(x), wanted) < 1e-4 and swap.swapped == 2


def test_swapping(project, monkeypatch):
    monkeypatch.chdir(project.dir)
    model, x = torch.nn.Module(), torch.randn(1, 5, 16)
    model.layers = torch.nn.Sequential(Layer(16, 16), Layer(16, 16)).requires_grad_(False)
    wanted = model.layers(x)
    sn_build.export(model.layers[0], {"hidden_states": x}, project.dir)
    manifest = json.loads((project.dir / "sn-build.json").read_text())
    (entry,) = manifest["models"].values()
    project.write("sn-build.json", manifest | {"models": {"layer": entry}})
    project.run(timeout=300)

    monkeypatch.setattr(sn_build, "swap_layers", functools.partial(sn_build.swap_layers, cpu=True))
    names = {"sn_build": sn_build, "model": model}
    exec(examples("python", "python")[2], names)
    swap = names["swap"]
    assert error(model.layers(x), wanted) < 1e-4 and (swap.swapped, swap.fallbacks) == (2, {})
    swap.restore()
    assert torch.equal(model.layers(x), wanted) and swap.swapped == 2
