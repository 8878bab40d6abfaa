"""`init` and `run` on the CPU."""

import json
import os
import shutil
import subprocess
import tempfile

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.commands import snapshot
from support.models import BERT, Described, random_weights

IDS = np.array([[5, 9, 2, 77, 31]])
SMALL = ["--arch", "sm_80", "--axis", "batch=1-2", "--axis", "seq=1-16"]
RUN = ["run", "encoder", "--device", "cpu", "--input", "input_ids=ids.npy"]


@pytest.fixture(scope="module")
def built(new_project):
    project = new_project()
    project.write("my {model}/config.json", BERT)
    project.run("init", "my {model}", "--splat", *SMALL)
    project.run("--splat")
    project.weights = random_weights(Described(project), 0)
    save_file(
        {f"bert.{k}": x for k, x in project.weights.items()},
        project.dir / "my {model}/model.safetensors",
    )
    assert "--force" in project.run("init", "my {model}", code=2).stderr
    project.run("init", "./my {model}/", "--force", *SMALL)
    project.run()
    np.save(project.dir / "ids.npy", IDS)
    project.run(*RUN, "--output", "wanted.safetensors")
    project.wanted = load_file(project.dir / "wanted.safetensors")["last_hidden_state"]
    return project


def test_the_default_matrix_takes_any_length(project):
    project.write("m/config.json", BERT | {"model_type": "llama", "max_position_embeddings": 999})
    project.with_cards("89")
    project.run("init", "m")
    assert "m_decoder_bs1-256_1-999_bf16_sm_89.snp" in project.run("list").stdout


@pytest.mark.parametrize(
    "change, words",
    [
        ({"model_type": "t5"}, "t5"),
        ({"_class_name": "WanTransformer3DModel"}, "docs/diffusion.md"),
        ({"position_embedding_type": "alibi"}, "alibi"),
    ],
)
def test_init_refuses_what_is_not_implemented(project, change, words):
    project.write("m/config.json", BERT | change)
    assert words in project.run("init", "m", code=2).stderr and os.listdir(project.dir) == ["m"]


@pytest.mark.cardless
def test_with_no_card_run_says_so_and_check_checks_nothing(built):
    said = built.run("run", "--input", "input_ids=ids.npy", "--check").stderr.splitlines()
    assert len(said) == 2 and "CPU reference" in said[0] and "nothing was checked" in said[1]
    assert (
        "no NVIDIA driver"
        in built.run("run", "--input", "input_ids=ids.npy", "--device", "cuda", code=1).stderr
    )
    assert "needs a card" in built.run("bench", code=1).stderr


@pytest.mark.parametrize("dtype, order", [("<i4", "C"), (">i2", "F"), ("u1", "F"), ("<f8", "C")])
def test_arrays_as_numpy_saves_them(built, dtype, order):
    np.save(built.dir / "odd.npy", np.array([IDS[0], IDS[0, ::-1]], dtype, order=order))
    built.run(*RUN[:4], "--input", "input_ids=odd.npy", "--output", "o.safetensors")
    np.testing.assert_allclose(
        load_file(built.dir / "o.safetensors")["last_hidden_state"][:1], built.wanted, atol=1e-5
    )


@pytest.mark.parametrize(
    "array, words",
    [
        (IDS + 30, "input_ids holds 107, outside the table's rows 0 to 99"),
        (-IDS, "holds -5"),
        (IDS + 0.5, "5.5"),
        (IDS[0], "[batch, seq]"),
        (np.zeros((1, 17), int), "seq is 17"),
    ],
)
def test_a_bad_input_is_refused_and_nothing_is_written(built, array, words):
    np.save(built.dir / "bad.npy", array)
    assert (
        words
        in built.run(*RUN[:4], "--input", "input_ids=bad.npy", "--output", "none", code=1).stderr
    )
    assert not (built.dir / "none").exists()


def test_expect_names_the_first_tensor_that_differs(built):
    words = built.weights["embeddings.word_embeddings.weight"][IDS]

    def expect(code, **more):
        tensors = {"last_hidden_state": built.wanted, "embeddings.word_embeddings": words} | more
        save_file(tensors, built.dir / "e.safetensors")
        return built.run(*RUN, "--expect", "e.safetensors", code=code).stderr

    assert "2 tensors agree" in expect(0)
    assert "last_hidden_state differs" in expect(1, last_hidden_state=built.wanted * 1.01)
    assert "encoder.layer.0 differs" in expect(
        1, **{f"encoder.layer.{i}": 2 * built.wanted for i in (1, 0)}
    )
    assert "encoder.layer.7" in expect(1, **{"encoder.layer.7": built.wanted})


def test_every_weight_is_bound_by_name_shape_and_type(built):
    def refusal(weights):
        save_file(weights, built.dir / "w.safetensors")
        return built.run(*RUN, "--weights", "w.safetensors", code=1).stderr

    first, second = "embeddings.LayerNorm.bias", "encoder.layer.1.output.dense.weight"
    said = refusal({name: x for name, x in built.weights.items() if name not in (first, second)})
    assert first in said and second in said
    assert "[128, 64], but the package needs fp16 [64, 128]" in refusal(
        built.weights | {second: built.weights[second].T.copy()}
    )
    assert "is i8 [64]" in refusal(built.weights | {first: np.zeros(64, np.int8)})


def test_stand_in_weights_must_be_asked_for(built, tmp_path):
    built.run("--splat", "--out", tmp_path)
    assert "--splat" in built.run(*RUN, "--out", tmp_path, code=1).stderr
    assert built.run(*RUN, "--out", tmp_path, "--splat").stdout == "last_hidden_state [1, 5, 64]\n"


def test_any_user_with_no_home_runs_from_a_read_only_copy(built):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(built.out, f"{folder}/sn-out")
        for path in (built.dir / "ids.npy", built.binary):
            shutil.copy(path, folder)
        subprocess.run(["chmod", "-R", "a+rX,a-w", folder], check=True)
        before, user = snapshot(folder), {"user": 54321} if os.getuid() == 0 else {}
        subprocess.run(
            ["./sn-build", *RUN], cwd=folder, env={}, check=True, capture_output=True, **user
        )
        assert snapshot(folder) == before


def test_doctor_and_help(built):
    assert str(built.cache) in json.loads(built.run("doctor", "--json").stdout)["cache"]
    assert "publish" in built.run("--help").stdout and "worker" not in built.run("--help").stdout
    assert "--check" in built.run("run", "--help").stdout


def test_the_output_takes_no_misleading_name_and_spares_what_is_read(built):
    assert "writes safetensors" in built.run(*RUN, "--output", "ids.npy", code=2).stderr
    both = ["--expect", "wanted.safetensors", "--output", "./wanted.safetensors"]
    assert "would overwrite" in built.run(*RUN, *both, code=2).stderr
