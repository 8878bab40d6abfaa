"""The error of fp8 and of quantised weights, with the kernels in the emulator. `-s` prints it."""

import copy

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import graphs
from support.emulated import build
from support.models import error

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from row_scaled import in_fp8  # noqa: E402

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXT = "A build tool keeps what is current, fetches what was published, and compiles the rest. " * 3


def run(project, inputs, *options):
    save_file(inputs, project.dir / "x.safetensors")
    project.run("run", "--input=x.safetensors", "--output=y", *options, timeout=600)
    return load_file(project.dir / "y")


@pytest.fixture(scope="module")
def minilm(new_project):
    project = new_project()
    model = transformers.AutoModel.from_pretrained(MINILM, add_pooling_layer=False)
    model.requires_grad_(False).save_pretrained(project.dir)
    ids = transformers.AutoTokenizer.from_pretrained(MINILM)(TEXT, return_tensors="pt").input_ids
    axes = ["--axis=batch=1", f"--axis=seq={ids.numel()}", "--axis=dtype=fp8", "--arch=sm_90a"]
    project.run("init", ".", *axes)
    project.emulated()
    project.run(timeout=600)
    return project, model, ids, model(ids).last_hidden_state


def test_fp8_on_a_real_checkpoint_is_as_good_as_row_scaling(minilm):
    project, model, ids, wanted = minilm
    ours = error(run(project, {"input_ids": ids.numpy()})["last_hidden_state"], wanted)
    theirs = error(in_fp8(copy.deepcopy(model).bfloat16())(ids).last_hidden_state.float(), wanted)
    print(f"fp8: {ours:.3g}, PyTorch {theirs:.3g}")
    assert ours <= 1.25 * theirs


def rounded(model, bits):
    """A copy whose linears are rounded by the largest of each row, or at 4 bits of each 32."""
    model = copy.deepcopy(model)
    for linear in (x for x in model.modules() if isinstance(x, torch.nn.Linear)):
        blocks = linear.weight.view(-1, 32 if bits == 4 else linear.in_features)
        scales = blocks.abs().amax(1, True) / (2 ** (bits - 1) - 1)
        blocks.copy_((blocks / scales).round() * scales)
    return model


@pytest.mark.parametrize("encoding, bits", [("q8row", 8), ("q8_2f", 8), ("q4tp", 4)])
def test_quantised_weights_are_as_good_as_plain_rounding(minilm, encoding, bits):
    project, model, ids, wanted = minilm
    project.run("quantize", "model.safetensors", encoding, "--encoding", encoding, "--skip=embed*")
    got = run(project, {"input_ids": ids.numpy()}, "--device=cpu", "--weights", encoding)
    ours = error(got["last_hidden_state"], wanted)
    theirs = error(rounded(model, bits)(ids).last_hidden_state, wanted)
    print(f"{encoding}, {ids.numel()} tokens: {ours:.3g}, plain rounding {theirs:.3g}")
    assert ours <= 1.25 * theirs


def attend_in_fp8(project, inputs):
    """The kernels' result, and the reference's."""
    shapes = {name: [*x.shape] for name, x in inputs.items()}
    graph = graphs.graph([], shapes, [graphs.node("attention", "y", *shapes)], ["y"])
    project.emulated()
    build(project, graph, "fp8", "sm_90a", {}, fp8_attention=True)
    return [run(project, inputs, "--splat", f"--device={d}")["y"] for d in ("cuda", "cpu")]


@pytest.mark.parametrize(
    "spread, offset, most", [(1, 0, 0.06), (1, 30, 0.06), (4, 0, 0.15)], ids=str
)
def test_fp8_attention(project, spread, offset, most):
    """`spread` is the scores' deviation, and `offset` what the keys' channels share."""
    shapes = {"q": [1, 64, 1, 128], "k": [1, 4096, 1, 128], "v": [1, 4096, 1, 128]}
    dice = np.random.default_rng(0)
    q, k, v = (dice.normal(size=shape) for shape in shapes.values())
    drawn = zip(shapes, (spread * q, k + offset * dice.normal(size=128), v), strict=True)
    inputs = {name: torch.tensor(x).bfloat16().float().numpy() for name, x in drawn}
    got, wanted = attend_in_fp8(project, inputs)
    print(f"scores of {spread}, keys at {offset}: {error(got, wanted):.3g}")
    assert error(got, wanted) < most


def test_an_outlier_in_a_short_last_chunk_does_not_move_the_centre(project):
    shapes = {"q": [1, 8, 1, 128], "k": [1, 4097, 1, 128], "v": [1, 4097, 1, 128]}
    dice = np.random.default_rng(0)
    inputs = {name: dice.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    inputs["q"][..., 0], inputs["k"][0, -1, 0, 0] = 4, -40  # it gets no weight
    inputs["v"][0, -1] *= 300
    got, wanted = attend_in_fp8(project, inputs)
    assert error(got, wanted) < 0.07
