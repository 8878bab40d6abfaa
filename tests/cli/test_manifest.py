"""The matrix, its stems and filters, and what a bad manifest gets."""

import json

import pytest
from support.commands import named, runs, shell

MATRIX = {"dtype": ["float16"], "arch": ["sm_80", "SM_90a"]}
MODELS = {
    "encoder": named(matrix={"seq": [128, {"min": 1, "max": 512}], "batch": 1}, group="text"),
    "unet": named(
        matrix={"batch": [2], "dims": [[768, 1344], "64x64"], "steps": [4]},
        exclude=[{"dims": [[64, 64]], "arch": "sm_80"}],
    ),
    "vae": named(matrix={"arch": []}, file="parts/{model}.{dtype}"),
}


@pytest.fixture
def demo(project):
    project.manifest(MODELS, name="demo", matrix=MATRIX)
    return project


def test_stems_follow_the_rule_in_matrix_order(demo):
    assert demo.run("list").stdout.split() == [
        "demo_encoder_bs1_128_fp16_sm_80.txt",
        "demo_encoder_bs1_128_fp16_sm_90a.txt",
        "demo_encoder_bs1_1-512_fp16_sm_80.txt",
        "demo_encoder_bs1_1-512_fp16_sm_90a.txt",
        "demo_unet_bs2_768x1344_steps4_fp16_sm_80.txt",
        "demo_unet_bs2_768x1344_steps4_fp16_sm_90a.txt",
        "demo_unet_bs2_64x64_steps4_fp16_sm_90a.txt",
        "parts/vae.fp16",
    ]
    assert not demo.cache.exists() and not demo.out.exists()


@pytest.mark.parametrize(
    "args, count",
    [
        (["--model", "text"], 4),
        (["--arch", "sm_80"], 4),
        (["--axis", "dims=64x64", "--model", "unet"], 1),
        (["*unet*sm_90a"], 2),
    ],
)
def test_filters(demo, args, count):
    assert len(demo.run("list", *args).stdout.split()) == count


@pytest.mark.parametrize(
    "args",
    [
        ["--model", "une"],
        ["--arch", "sm_70"],
        ["--axis", "size=1"],
        ["x*"],
        ["--shard", "0/2"],
        ["--jobs", "x"],
    ],
)
def test_a_filter_that_matches_nothing_is_refused(demo, args):
    assert demo.run(*args, code=2).stderr
    assert not runs(demo)


def test_native_takes_each_models_best_target(demo):
    demo.with_cards("86")
    assert {name[-9:] for name in demo.run("list", "--arch", "native").stdout.split()} == {
        "sm_80.txt",
        "/vae.fp16",
    }
    demo.with_cards("120")
    assert (
        "no target that runs on this sm_120 card"
        in demo.run("list", "--arch", "native", code=2).stderr
    )


def test_shards_cover_the_matrix_once(demo):
    parts = [demo.run("list", "--shard", f"{i}/3").stdout.split() for i in (1, 2, 3)]
    assert all(parts) and sorted(sum(parts, [])) == sorted(demo.run("list").stdout.split())


@pytest.mark.parametrize(
    "model, words",
    [
        (named(extention="x"), ["extention", "extension"]),
        (named(matrix={"seq": [8, 8]}), ["listed twice"]),
        (named(matrix={"seq": [{"min": 9, "max": 2}]}), ["seq"]),
        (named(matrix={"seq": [1, 2]}, file="same"), ["collide"]),
        (named(file="../up"), ["../up"]),
        (shell("", args=["{sek}"], matrix={"seq": [1]}), ["{sek}", "seq"]),
        (shell("", args=["{artifact:m}"]), ["m"]),
        (named(inputs=["absent.onnx"]), ["inputs", "absent.onnx"]),
        ({"command": "make all"}, ["command", "list"]),
        ({"graph": "bertt", "matrix": MATRIX}, ["bertt", "bert"]),
        ({"graph": "bert", "matrix": MATRIX | {"arch": ["sm_70"]}}, ["sm_70", "sm_120"]),
        ({"graph": "bert", "matrix": MATRIX | {"dtype": ["fp32"]}}, ["fp32", "bf16"]),
        ({"url": "ftp://example.invalid/x"}, ["ftp", "https"]),
    ],
)
def test_a_bad_manifest_gets_file_line_and_key_and_changes_nothing(project, model, words):
    project.manifest({"good": named(), "m": model})
    message = project.run(code=2).stderr
    assert all(word in message for word in ["sn-build.json:", "models.m", *words]), message
    assert int(message.split("sn-build.json:")[1].split(":")[0]) > 10
    assert not runs(project) and not project.out.exists()


def test_two_models_with_one_stem_are_refused(project):
    project.manifest({"m": named(matrix={"seq": 8}), "m_8": named(extension="other")})
    assert "collides with the model m on the stem t_m_8" in project.run(code=2).stderr
    assert not project.out.exists()


def test_manifests_as_editors_save_them(project):
    text = json.dumps({"name": "t", "models": {"m": named()}}, indent=1)
    project.write("sn-build.json", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert project.actions() == {"t_m": "compiled"}
    project.write("sn-build.json", text.encode("utf-16"))
    assert "UTF-8" in project.run(code=2).stderr
    project.write("sn-build.json", text.replace('"name": "t"', '"name": "t", "name": "u"'))
    assert "sn-build.json:2" in project.run(code=2).stderr
