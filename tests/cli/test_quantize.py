"""`quantize`, and weights that stay encoded on the card."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import encodings, graphs
from support.emulated import check, labels
from support.models import error

SHAPES = {"gate": (384, 256), "up": (384, 256), "down": (256, 384), "both": (160, 256)}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def weights(project, store):
    dice = np.random.default_rng(0)
    made = {f"{name}.weight": dice.normal(size=shape) / 16 for name, shape in SHAPES.items()}
    made["up.weight"][:, 5] *= 30
    made["down.weight"][3], made["down.weight"][4, :64] = 0, 0
    made |= {"gain": np.ones(256), "down.bias": np.ones(256), "both.bias": np.ones(160)}
    made = {name: x.astype(np.float16) for name, x in made.items()}
    save_file(made, project.dir / "w.safetensors", {"format": "pt"})
    project.env["SN_CACHE"] = str(store)
    return made


def quantize(project, *options):
    said = project.run("quantize", "w.safetensors", "q.safetensors", "--json", *options).stdout
    return {tensor["name"]: tensor for tensor in json.loads(said)["tensors"]}


@pytest.mark.parametrize("encoding, most", [("q8row", 0.04), ("q8_2f", 0.008), ("q4tp", 0.15)])
def test_each_encoding_reads_back_with_the_error_that_it_reports(project, weights, encoding, most):
    report = quantize(project, "--encoding", encoding.upper())
    with safe_open(project.dir / "q.safetensors", "np") as file:
        assert file.metadata()["format"] == "pt"
        assert (file.get_tensor("gain") == weights["gain"]).all()
        for name, shape in SHAPES.items():
            name += ".weight"
            assert file.metadata()[f"sn.encoding.{name}"] == "{} {} {}".format(encoding, *shape)
            lost = error(encodings.decode(file.get_tensor(name), encoding, *shape), weights[name])
            assert lost < most and report[name]["error"] == pytest.approx(lost, 1e-3)


def test_weights_stay_encoded_and_are_expanded_for_their_launch(project, weights):
    report = quantize(project, "--encoding=q4tp", "--keep=up.*", "--skip=down.*")
    assert [report[f"{name}.weight"]["encoding"] for name in SHAPES] == [
        "q4tp",
        "q8_2f",
        "fp16",
        "q4tp",
    ]
    project.emulated()
    entry = {"weights": "q.safetensors", "quantized": True}
    plan = check(project, graphs.BLOCK, entry=entry, rows=5)
    assert {w["names"][0] for w in plan["weights"] if "encoded" in w} == {
        f"{n}.weight" for n in SHAPES
    }
    assert [x for x in labels(plan) if "gemm" in x] == [
        "gemm 2x384x256",
        "gemm 256x384",
        "gemm 64+96x256",
    ]
    plan = check(project, graphs.BLOCK, entry={"weights": "q.safetensors"}, rows=5)
    assert not [w for w in plan["weights"] if "encoded" in w]


@pytest.mark.parametrize(
    "args, words",
    [
        (["w.safetensors", "w.safetensors"], "w.safetensors exists"),
        (["w.safetensors", "q.gguf"], "writes safetensors"),
        (["w.safetensors", "q", "--encoding=q4_k"], "takes q8row, q8_2f or q4tp"),
        (["w.safetensors", "q", "--keep=gate"], "no tensor's whole name matches gate"),
        (["nan.safetensors", "q"], "up.weight: it holds a NaN"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(project, weights, args, words):
    weights["up.weight"][9, 9] = np.nan
    save_file(weights, project.dir / "nan.safetensors")
    before = sorted(project.dir.iterdir())
    done = project.run("quantize", *args, code=None)
    assert done.returncode and words in done.stderr and sorted(project.dir.iterdir()) == before


def test_an_unknown_encoding_or_a_short_file_is_refused_by_name(project, weights):
    def refusal(name, content=None):
        if content:
            project.write(name, content)
        project.manifest(
            {"m": {"graph": "g.json", "weights": name}},
            matrix={"rows": 1, "dtype": "fp16", "arch": "sm_80"},
        )
        return project.run(code=1).stderr

    project.write("g.json", graphs.graph([], {"x": [8]}, [], ["x"]))
    quantize(project)
    blobs = load_file(project.dir / "q.safetensors")
    for said, words in (
        ("q3x 384 256", "the encoding q3x"),
        ("q8row 384 256", "its encoding needs"),
    ):
        save_file(blobs, project.dir / "bad.safetensors", {"sn.encoding.up.weight": said})
        assert words in refusal("bad.safetensors")
    whole = encodings.gguf([("a", 8, (2, 32), bytes(68))])
    assert "cut short: a lies past its end" in refusal("a.gguf", whole[:-1])
    assert "cut short" in refusal("a.gguf", whole[:40])
    assert "b has the encoding Q3_K" in refusal(
        "b.gguf", encodings.gguf([("b", 11, (1, 256), bytes(110))])
    )
