"""SenseNova's layer and FloodDiffusion against PyTorch at a small size, and the layer swap."""

import copy
import pickle

import pytest
from support.models import FLOOD, GENERATION, error

pytestmark = pytest.mark.peers
sn_build = pytest.importorskip("sn_build")
torch = pytest.importorskip("torch")

from statements import Flood, GenerationLayer, RMSNorm  # noqa: E402


@pytest.fixture(scope="module")
def out(new_project):
    project = new_project()
    whole = GENERATION | {"whole_model": True, "num_hidden_layers": 2}
    models = {
        "layer": {"graph": "sensenova", "config": GENERATION},
        "whole": {"graph": "sensenova", "config": whole},
        "flood": {"graph": "flood", "config": FLOOD, "matrix": {"frames": [40], "tokens": [32]}},
    }
    project.manifest(
        models, matrix={"seq": [70], "prefix": [9], "dtype": ["bf16"], "arch": ["sm_80"]}
    )
    project.run(timeout=300)
    return project.out


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("frames", [40, 3])
def test_the_streaming_denoiser(out, frames):
    module = Flood(**FLOOD)
    inputs = module.example(frames, 21)
    model = sn_build.Model(out, "flood", device="cpu", weights=module.state_dict())
    assert error(model(**inputs)["velocity"], module(**inputs)) < 1e-4


def test_the_generation_path_under_its_checkpoints_names(out):
    layers, norm = [GenerationLayer(**GENERATION) for _ in range(2)], RMSNorm(128)
    weights = {"language_model.model.norm_mot_gen.weight": norm.weight.detach()}
    inputs = {name: x for name, x in layers[0].example(70, 9).items() if "prefix" not in name}
    x = inputs["x"]
    for i, layer in enumerate(layers):
        weights |= layer.state_dict(prefix=f"language_model.model.layers.{i}.")
        prefix = torch.randn(2, 9, 2, 64)
        inputs |= {f"prefix_k.{i}": prefix[0], f"prefix_v.{i}": prefix[1]}
        x = layer(x, inputs["indexes"], *prefix)
    model = sn_build.Model(out, "whole", device="cpu", weights=weights)
    assert error(model(**inputs)["hidden_states"], norm(x)) < 1e-4


def test_one_package_serves_each_layer_with_its_own_weights(out, caplog):
    layers = [GenerationLayer(**GENERATION) for _ in range(3)]
    inputs = layers[0].example(70, 9)
    wanted = [layer(**inputs) for layer in layers]
    swap = sn_build.swap_layers(layers, out, "layer", config=GENERATION, cpu=True)
    for layer, expected in zip(layers, wanted, strict=True):
        assert 0 < error(layer(*inputs.values()), expected) < 1e-4
    layers[0].load_state_dict(layers[1].state_dict())
    assert error(layers[0](**inputs), wanted[1]) < 1e-4
    assert (swap.swapped, caplog.messages) == (4, [])
    for twin in (copy.deepcopy(layers[2]), pickle.loads(pickle.dumps(layers[2]))):
        twin.load_state_dict(layers[1].state_dict())
        assert torch.equal(twin(**inputs), wanted[1])
    swap.restore()
    assert torch.equal(layers[2](**inputs), wanted[2])


def test_a_bias_that_the_package_lacks_keeps_the_layer_on_its_own_code(out):
    layer = GenerationLayer(**GENERATION)
    layer.self_attn.o_proj_mot_gen.bias = torch.nn.Parameter(torch.ones(GENERATION["hidden_size"]))
    inputs = layer.example(70, 9)
    wanted, swap = layer(**inputs), sn_build.swap_layers([layer], out, "layer", cpu=True)
    assert torch.equal(layer(**inputs), wanted)
    assert [*swap.fallbacks] == ["the package does not use self_attn.o_proj_mot_gen.bias"]


@pytest.mark.parametrize(
    "trouble", ["no package", "config", "shape", "weights", "gradients", "switch", "cpu"]
)
def test_whatever_cannot_run_goes_back_to_the_original_code_with_one_line(
    out, caplog, monkeypatch, trouble
):
    layer = GenerationLayer(
        **GENERATION | ({"intermediate_size": 64} if trouble == "weights" else {})
    )
    inputs = layer.example(71 if trouble == "shape" else 70, 9)
    wanted = layer(**inputs)
    monkeypatch.setenv("SN_SWAP", "0" if trouble == "switch" else "1")
    config = {"llm_config": {"rope_theta": 1e4}} if trouble == "config" else None
    swap = sn_build.swap_layers(
        [layer],
        out / "absent" if trouble == "no package" else out,
        "layer",
        config=config,
        cpu=trouble != "cpu",
    )
    with torch.set_grad_enabled(trouble == "gradients"):
        for _ in range(2):
            torch.testing.assert_close(layer(**inputs), wanted)
    words = {
        "no package": "index.json",
        "config": "rope_theta",
        "shape": "seq is 71",
        "weights": "the weight",
        "switch": "SN_SWAP",
    }
    assert swap.swapped == 0 and [
        words.get(trouble, trouble) in line for line in caplog.messages
    ] == [True]
