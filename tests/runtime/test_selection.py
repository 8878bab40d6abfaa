"""Targets, drivers and the ladder, against the stand-in driver."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from support import graphs
from support.commands import flip_a_byte, named

DENSE = graphs.graph([], {"x": ["rows", 64]}, [graphs.linear("y", "x", 32, 64)], ["y"])
PADDED = DENSE | {"axes": {"rows": {"pad": True}}}


@pytest.fixture(scope="module")
def built(new_project):
    project = new_project()
    project.write("padded.json", PADDED)
    project.write("rigid.json", DENSE | {"axes": {"rows": {}}})
    models = {
        "m": {
            "graph": "padded.json",
            "matrix": {"rows": [4, 16], "arch": ["sm_80", "sm_90", "sm_90a"]},
        },
        "mixed": {"graph": "padded.json", "matrix": {"rows": [16, 64, {"min": 8, "max": 40}]}},
        "rigid": {"graph": "rigid.json", "matrix": {"rows": [4, {"min": 8, "max": 12}]}},
        "foreign": named(
            matrix={"batch": [1, 4], "dims": [[8, 8], [4, 16]], "arch": ["sm_80", "sm_120a"]}
        ),
    }
    project.manifest(models, matrix={"dtype": ["fp16"], "arch": ["sm_80"]})
    project.run("--splat")
    project.with_cards("86")
    return project


def run(project, model, rows, *args, **options):
    np.save(project.dir / "x.npy", np.ones((rows, 64), np.float16))
    return project.run("run", model, "--splat", "--input", "x=x.npy", "--json", *args, **options)


@pytest.mark.parametrize(
    "model, rows, chosen, fit",
    [
        ("m", 1, "4", "padded"),
        ("m", 4, "4", "exact"),
        ("m", 5, "16", "padded"),
        ("mixed", 7, "8-40", "padded"),
        ("mixed", 9, "8-40", "ranged"),
        ("mixed", 15, "16", "padded"),
        ("mixed", 16, "16", "exact"),
        ("mixed", 40, "8-40", "ranged"),
        ("mixed", 41, "64", "padded"),
        ("rigid", 8, "8-12", "ranged"),
        ("rigid", 12, "8-12", "ranged"),
    ],
)
def test_the_ladder_and_select_agree(built, model, rows, chosen, fit):
    result = json.loads(run(built, model, rows).stdout)
    stem = f"t_{model}_rows{chosen}_fp16_sm_80"
    assert (result["package"], result["fit"], result["outputs"]) == (stem, fit, {"y": [rows, 32]})
    assert built.run("select", model, "--axis", f"rows={rows}").stdout == f"sn-out/{stem}.snp\n"


@pytest.mark.parametrize(
    "model, rows, existing",
    [
        ("m", 0, "4, 16"),
        ("m", 17, "4, 16"),
        ("mixed", 65, "16, 64, 8-40"),
        ("rigid", 7, "4, 8-12"),
        ("rigid", 13, "4, 8-12"),
    ],
)
def test_a_refusal_names_the_axis_the_value_and_what_exists(built, model, rows, existing):
    said = run(built, model, rows, code=1).stderr
    assert f"rows is {rows}," in said and f"there is rows {existing}" in said


def test_another_tools_artifacts_are_selected_alike(built):
    def select(*axes, **options):
        return built.run("select", "foreign", *(f"--axis={axis}" for axis in axes), **options)

    assert select("batch=2", "dims=4x16").stdout == "sn-out/t_foreign_bs4_4x16_fp16_sm_80.txt\n"
    assert "sm_120a" in select("batch=1", env={"STANDIN_CARDS": "120"}).stdout
    assert (
        "sm_121, and the model was built only for sm_80, sm_120a"
        in select(env={"STANDIN_CARDS": "121"}, code=1).stderr
    )
    assert "no artifact has dims=8x9" in select("dims=8x9", code=1).stderr
    assert "batch is 5" in select("batch=5", code=1).stderr


def test_another_target_or_an_older_driver_is_refused_before_anything_loads(built, tmp_path):
    log = {"STANDIN_LOG": tmp_path / "log"}
    said = run(built, "m", 4, env=log | {"STANDIN_CARDS": "120"}, code=1).stderr
    assert "is sm_120" in said and "sm_80, sm_90, sm_90a" in said
    said = run(built, "m", 4, env=log | {"STANDIN_DRIVER": "12020"}, code=1).stderr
    assert "needs a driver for CUDA" in said and "this one is for 12.2" in said
    assert not (tmp_path / "log").exists()


def test_the_second_card_is_selected_for_and_the_first_is_left_alone(built, tmp_path):
    env = {"STANDIN_CARDS": "80,90", "STANDIN_LOG": tmp_path / "log"}
    assert json.loads(run(built, "m", 4, "--device", "cuda:1", env=env).stdout)["package"].endswith(
        "sm_90a"
    )
    assert {line.split()[1] for line in (tmp_path / "log").read_text().splitlines()} == {"1"}
    assert "no card 2" in run(built, "m", 4, "--device", "cuda:2", env=env, code=1).stderr


def test_a_damaged_or_swapped_package_is_refused(built, tmp_path):
    folder = shutil.copytree(built.out, tmp_path / "out")
    path = folder / "t_m_rows4_fp16_sm_80.snp"
    flip_a_byte(path)
    assert "checksum" in run(built, "m", 4, "--out", folder, code=1).stderr
    shutil.copy(built.out / "t_m_rows16_fp16_sm_80.snp", path)
    assert "not the file that the index lists" in run(built, "m", 4, "--out", folder, code=1).stderr
    path.chmod(0o644)
    path.write_bytes(
        (built.out / path.name).read_bytes().replace(b'"sn.format":"1"', b'"sn.format":"9"')
    )
    assert "package format 9" in run(built, "m", 4, "--out", folder, code=1).stderr


def test_the_c_interface(built, build_dir, tmp_path):
    built.run("--splat", "--model", "m", "--out", tmp_path)
    env = built.env | {"STANDIN_CARDS": "80,90"}
    done = subprocess.run(
        [build_dir / "tests/api_user", tmp_path], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
