"""The tuner's bookkeeping and its survival, against the stand-in driver."""

import json
import shutil

import numpy as np
import pytest
from support import graphs

ONE_GEMM = graphs.graph(["rows"], {"x": ["rows", 256]}, [graphs.linear("y", "x", 64, 256)], ["y"])


@pytest.fixture
def tuning(project):
    project.write("g.json", ONE_GEMM)
    project.manifest(
        {"m": {"graph": "g.json"}},
        matrix={"rows": [64], "dtype": ["fp16"], "arch": ["sm_90a", "sm_80"]},
    )
    project.with_cards("90")
    return project


def sweep_of(project, breadth, **env):
    (shape,) = json.loads(project.run("tune", "--json", "--candidates", breadth, env=env).stdout)[
        "shapes"
    ]
    return shape["sweeps"][0]


def test_winners_are_saved_with_their_card_and_a_wider_sweep_times_only_what_is_new(tuning):
    tuning.run()
    assert [c["cached"] for c in sweep_of(tuning, 2)["candidates"]] == [False, False]
    sweep = sweep_of(tuning, 3)
    assert [c["cached"] for c in sweep["candidates"]] == [True, True, False]
    assert all(c["registers"] > 0 for c in sweep["candidates"])
    assert json.loads((tuning.dir / "sn-build.tune").read_text())["targets"] == {
        "sm_90a": {
            "card": "Stand-in 0",
            "artifacts": {"t_m_rows64_fp16_sm_90a": {"y": sweep["winner"]}},
        }
    }
    assert [*tuning.actions(env={"STANDIN_CARDS": ""}).values()] == ["compiled", "kept"]


@pytest.mark.parametrize(
    "rogue, words", [("hang", "hung"), ("fault", "the stand-in refuses"), ("wrong", "is wrong")]
)
def test_a_rogue_candidate_never_wins_and_the_sweep_goes_on(tuning, rogue, words):
    listed = json.loads(tuning.run("tune", "-n", "--json").stdout)["shapes"][0]["sweeps"][0]
    tile = listed["candidates"][1]["tile"]
    sides, stages = tile.split()[:2]
    shared = int(stages[1:]) * (sum(map(int, sides.split("x"))) * 128 + 16) + 8
    sweep = sweep_of(tuning, 4, STANDIN_ROGUE=f"{rogue}:{shared}", SN_TUNE_PATIENCE=5)
    faults = {c["tile"]: c["fault"] for c in sweep["candidates"] if "fault" in c}
    assert words in faults[tile] and sweep["winner"] not in faults and len(faults) < 3
    again = {c["tile"]: c for c in sweep_of(tuning, 4)["candidates"]}
    assert ("fault" in again[tile]) == (rogue == "wrong")


def test_a_tuned_model_rebuilt_elsewhere_has_the_same_tile_hash_and_output(tuning, new_project):
    other = new_project()
    tuning.manifest(
        {"m": {"graph": "g.json"}}, matrix={"rows": 64, "dtype": "fp16", "arch": "sm_90a"}
    )
    np.save(tuning.dir / "x.npy", np.random.default_rng(0).normal(size=(64, 256)))
    winner = sweep_of(tuning, 2)["winner"]
    shutil.copytree(tuning.dir, other.dir, dirs_exist_ok=True, ignore=lambda *_: ["sn-out"])
    for host in (tuning, other):
        host.emulated()
        host.run("--splat", env={"STANDIN_CARDS": ""})
        assert winner in host.run("inspect", *host.out.glob("*.snp")).stdout
        said = host.run("run", "--splat", "--input=x=x.npy", "--check", "--output=y").stderr
        assert "agrees" in said
    assert tuning.index() == other.index()
    assert (tuning.dir / "y").read_bytes() == (other.dir / "y").read_bytes()


def test_tuning_needs_a_card(tuning):
    assert "tuning needs a card" in tuning.run("tune", env={"STANDIN_CARDS": ""}, code=1).stderr


def test_sites_that_do_the_same_work_share_a_sweep_and_slight_ones_have_none(tuning):
    nodes = [graphs.linear(out, x, 4096, 4096) for x, out in ("xa", "ab")]
    nodes.append(graphs.linear("slight", "small", 32, 64))
    inputs = {"x": [8192, 4096], "small": ["rows", 64]}
    tuning.write("g.json", graphs.graph(["rows"], inputs, nodes, ["b", "slight"]))
    (shape,) = json.loads(tuning.run("tune", "--json", "--candidates", 2).stdout)["shapes"]
    (sweep,) = shape["sweeps"]
    saved = json.loads((tuning.dir / "sn-build.tune").read_text())["targets"]["sm_90a"]
    (tiles,) = saved["artifacts"].values()
    assert tiles["a"] == tiles["b"] == sweep["winner"] and "slight" in tiles


def test_a_model_that_cannot_be_timed_leaves_the_tuning_file_alone(tuning):
    sweep_of(tuning, 2)
    before, broken = (
        (tuning.dir / "sn-build.tune").read_text(),
        {"STANDIN_FAIL": "cuEventElapsedTime"},
    )
    assert "does not run untuned" in tuning.run("tune", "--force", env=broken, code=1).stderr
    assert (tuning.dir / "sn-build.tune").read_text() == before
    tuning.manifest(
        {name: {"graph": "g.json"} for name in "mn"},
        matrix={"rows": 8, "dtype": "fp16", "arch": "sm_90a"},
    )
    assert (
        "2 of 2 artifacts" in tuning.run("tune", "-k", "--candidates", 1, env=broken, code=1).stderr
    )


def test_force_times_afresh(tuning):
    sweep_of(tuning, 2)
    (shape,) = json.loads(tuning.run("tune", "--json", "--force", "--candidates", 2).stdout)[
        "shapes"
    ]
    assert not any(c["cached"] for c in shape["sweeps"][0]["candidates"])


@pytest.mark.parametrize(
    "artifacts, words",
    [
        ({"t_m_rows64_fp16_sm_90a": {"y": "64x64 s44"}}, "choice for y does not fit"),
        ({"t_m_rows64_fp16_sm_90a": {"yy": "64x64 s4"}}, "choice for yy does not fit"),
        ({"t_m_rows32_fp16_sm_90a": {"y": "64x64 s4"}}, "lacks t_m_rows64_fp16_sm_90a"),
    ],
)
def test_a_build_says_what_the_tuning_file_does_not_cover(tuning, artifacts, words):
    tuning.write("sn-build.tune", {"format": 1, "targets": {"sm_90a": {"artifacts": artifacts}}})
    said = tuning.run().stderr
    assert words in said and said.count("tuning file") == 1


def test_a_pins_rows_are_plain_numbers(tuning):
    model = {"graph": "g.json", "tiles": {"sm_90a": {"y": {"1k": "64x64 s4", "4k": "128x64 s4"}}}}
    tuning.manifest({"m": model}, matrix={"rows": "1-4096", "dtype": "fp16", "arch": "sm_90a"})
    assert "must be rising numbers" in tuning.run(code=2).stderr


def test_parting_a_shared_launch_is_always_a_candidate(tuning):
    nodes = [graphs.linear(out, "x", 64, 256) for out in "kv"]
    tuning.write("g.json", graphs.graph(["rows"], {"x": ["rows", 256]}, nodes, ["k", "v"]))
    (_, apart) = sweep_of(tuning, 1)["candidates"]
    assert apart["tile"] == "apart" and "fault" not in apart
