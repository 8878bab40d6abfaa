"""Each numbered folder holds what a release wrote, and every later one must open it.

Never write such a folder again. When a format changes, add the next number beside it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import snapshot

STORED = sorted(Path(__file__).parent.glob("[0-9]*"))
COMMANDS = ["--model", "file", "--model", "folder"]
RUN = ["run", "dense", "--out", "out", "--input", "x=x.npy"]
X = np.arange(3 * 64, dtype=np.float16).reshape(3, 64) % 3


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def old(request, project):
    shutil.copytree(request.param, project.dir, dirs_exist_ok=True)
    np.save(project.dir / "x.npy", X)
    return project


def test_a_package_and_its_index(old):
    old.run(*RUN, "--device", "cpu", "--output", "y.safetensors")
    weight = load_file(old.dir / "dense.safetensors")["weight"]
    np.testing.assert_array_equal(load_file(old.dir / "y.safetensors")["y"], X @ weight.T)
    old.with_cards("90")
    assert old.run(*RUN, "--device", "cuda").stdout == "y [3, 8]\n"


def test_a_store(old):
    shutil.rmtree(old.dir / "remote")
    (old.dir / "sn-build.lock").unlink()
    assert set(old.actions(*COMMANDS, "--cache", "store").values()) == {"kept"}
    assert (old.out / "old_folder/member").read_text() == "member\n"


def test_a_remote(old):
    (old.dir / "sn-build.lock").unlink()
    assert set(old.actions("fetch", *COMMANDS).values()) == {"fetched"}
    assert (old.out / "old_folder/member").read_text() == "member\n"


def test_a_lock_file(old):
    for name in ("sn-build.json", "dense.json", "dense.safetensors"):
        (old.dir / name).unlink()
    old.run("fetch", "--locked")
    got, wanted = snapshot(old.out), snapshot(old.dir / "out")
    assert got.pop("index.json") and wanted.pop("index.json") and got == wanted


def test_a_tuning_file(old):
    (tiles,) = json.loads((old.dir / "sn-build.tune").read_text())["targets"]["sm_90a"][
        "artifacts"
    ].values()
    old.run("compile", "--model", "dense")
    assert tiles["y"] in old.run("inspect", *old.out.glob("*.snp")).stdout


@pytest.mark.parametrize(
    "files, args",
    [
        ("out/*.snp", RUN),
        ("out/index.json", RUN),
        ("out/index.json", [*COMMANDS, "--out", "out"]),
        ("store/store.json", [*COMMANDS, "--cache", "store"]),
        ("store/store.json", ["gc", "--max-size", "0", "--cache", "store"]),
        ("remote/records/*/*", ["fetch", *COMMANDS]),
        ("remote/records/*/*", ["publish", *COMMANDS]),
        ("sn-build.lock", ["fetch", "--locked"]),
        ("sn-build.lock", COMMANDS),
        ("sn-build.lock", ["lock", *COMMANDS]),
        ("sn-build.lock", ["lock"]),
        ("sn-build.tune", ["compile"]),
        ("dense.json", ["compile"]),
    ],
    ids=str,
)
def test_a_newer_format_is_refused_by_name_and_left_as_it_is(old, files, args):
    if files != "sn-build.lock":
        (old.dir / "sn-build.lock").unlink()
    for path in old.dir.glob(files):
        if path.suffix == ".snp":
            data = path.read_bytes()
            at = data.index(b'"sn.format":"') + len('"sn.format":"')
            path.write_bytes(data[:at] + b"9" + data[at + 1 :])
        else:
            path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 9}))
    before = snapshot(old.dir)
    result = old.run(*args, code=None)
    assert result.returncode in (1, 2) and "format 9" in result.stderr, result.stderr
    assert "upgrade" in result.stderr or "newer release" in result.stderr
    assert snapshot(old.dir) == before
