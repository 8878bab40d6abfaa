"""Publishing, fetching, the lock file and bundles."""

import json
import os
import select
import shutil
import socket
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import graphs
from support.commands import flip_a_byte, named, runs, shell, snapshot
from support.hub import TOKEN, Hub
from support.servers import Server, free_port, nginx
from support.sharing import MODELS, check_round_trip, published

THREE = {"m": named(matrix={"seq": [1, 2, 3]})}


def test_a_folder(new_project, tmp_path):
    check_round_trip(new_project, (tmp_path / "a b").as_uri(), {})


def test_nginx(new_project, tmp_path):
    with nginx(tmp_path) as (_, secure):
        check_round_trip(
            new_project, secure + "/team/", {"SN_CA_BUNDLE": str(tmp_path / "ca.pem")}, 9 << 20
        )


@pytest.mark.parametrize("url", ["hf://org/name", "hf://datasets/org/name/sub"])
def test_the_hub(new_project, tmp_path, url):
    with Hub() as hub:
        env = {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HOME": str(tmp_path)}
        reader = check_round_trip(new_project, url, env, 2_500_000)
        (repo,) = hub.repos.values()
        assert repo.private and repo.commits <= 8
        assert not any("Authorization" in headers for _, _, headers in hub.storage.requests)
        assert TOKEN not in (reader.dir / "sn-build.lock").read_text()
        said = reader.run(
            "fetch",
            "--cache",
            tmp_path / "c",
            "--out",
            tmp_path / "o",
            env={"HF_TOKEN": None},
            code=1,
        ).stderr
        assert "HF_TOKEN is not set" in said


def test_the_official_client_works_against_the_mock_hub(tmp_path, monkeypatch):
    client = pytest.importorskip("huggingface_hub")
    files = {"text.json": b"{}", "small.bin": bytes(100), "large.bin": bytes(2_500_000)}
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", True)
    with Hub() as hub:
        api = client.HfApi(endpoint=hub.url, token=TOKEN)
        api.create_repo("org/name", private=True)
        api.create_commit(
            "org/name",
            [client.CommitOperationAdd(*file) for file in files.items()],
            commit_message="test",
        )
        assert hub.repos["model", "org/name"].files == files
        for name, data in files.items():
            with open(api.hf_hub_download("org/name", name, cache_dir=tmp_path), "rb") as file:
                assert file.read() == data


@pytest.mark.parametrize(
    "code, words, once",
    [
        (404, "not found", None),
        (403, "HTTP 403", "denying access"),
        (503, "HTTP 503", "out of reach"),
        (200, "not a record", "denying access"),
    ],
)
def test_a_miss_a_denial_and_an_outage_are_told_apart(project, code, words, once):
    with Server(lambda h: h.reply(code, b"<html>")) as server:
        project.manifest(THREE, remotes=[server.url + "/r?key=secret"])
        said = project.run("fetch", code=1).stderr
        assert words in said and "secret" not in said and not runs(project)
        said = project.run().stderr
    assert len(runs(project)) == 3 and (said.count(once) == 1 if once else "remote" not in said)


def test_remotes_are_tried_in_order_and_a_damaged_one_is_passed_over(
    project, new_project, tmp_path
):
    project.manifest(THREE)
    for name in "ab":
        project.run("publish", tmp_path / name)
    for path in (tmp_path / "a").glob("objects/*/*"):
        flip_a_byte(path)
    reader = new_project()
    reader.manifest(THREE, remotes=[f"http://127.0.0.1:{free_port()}", str(tmp_path / "a")])
    assert "its SHA-256 is" in reader.run("fetch", "--remote", tmp_path / "a", code=1).stderr
    reader.manifest(
        THREE, remotes=[f"http://127.0.0.1:{free_port()}", str(tmp_path / "a"), str(tmp_path / "b")]
    )
    assert set(reader.actions().values()) == {"fetched"}


def test_publish_builds_and_uploads_only_what_is_missing(project, new_project, tmp_path):
    project.manifest(THREE)
    assert published(project, tmp_path, "--axis", "seq=1") == (["t_m_1"], 1)
    other = new_project()
    other.manifest(THREE)
    assert published(other, tmp_path) == (["t_m_2", "t_m_3"], 2) and runs(other) == [
        "t_m_2",
        "t_m_3",
    ]
    next(tmp_path.glob("objects/*/*")).unlink()
    assert published(project, tmp_path)[1] == 1


def test_the_lock_pins_names_what_is_missing_and_knows_when_it_is_stale(project, new_project):
    project.manifest(MODELS, remotes=["remote"])
    project.run("publish", "--model", "folder")
    said = project.run("lock", code=1).stderr
    assert (
        "t_file_sm_80" in said
        and "t_file_sm_90a" in said
        and not (project.dir / "sn-build.lock").exists()
    )
    project.run("publish")
    project.run("lock")
    project.run("lock", "--check")
    project.run()

    other = new_project()
    other.manifest(MODELS, remotes=[str(project.dir / "remote")])
    other.run("compile")
    shutil.copy(project.dir / "sn-build.lock", other.dir)
    assert "the lock file pins other bytes" in other.run("explain").stdout
    (project.dir / "remote").rename(project.dir / "away")
    assert "the lock file pins it" in other.run(code=1).stderr and len(runs(other)) == 3
    (project.dir / "away").rename(project.dir / "remote")
    other.run()
    assert snapshot(other.out) == snapshot(project.out)

    project.manifest(MODELS | {"folder": named()}, remotes=["remote"])
    assert "t_folder" in project.run("lock", "--check", code=1).stderr
    assert "stale" in project.run("--locked", code=1).stderr
    said = project.run().stderr
    assert "stale" in said and "compiled t_folder" in said and "t_file" not in said


def test_a_pod_takes_its_cards_artifacts_keeps_one_copy_and_rolls_back(
    project, new_project, tmp_path
):
    locks = []
    for version in "12":
        project.manifest(MODELS, remotes=[str(tmp_path)], version=version)
        project.run("publish")
        project.run("lock")
        locks.append((project.dir / "sn-build.lock").read_text())
    pod, seen = new_project(), []
    pod.with_cards("90")
    for lock in (*locks, locks[0]):
        pod.write("sn-build.lock", lock)
        pod.run(
            "fetch",
            "--locked",
            "--arch",
            "native",
            env={"SN_CACHE": None, "HOME": None, "XDG_CACHE_HOME": None},
        )
        seen.append((pod.out / "t_file_sm_90a.txt").read_bytes())
    assert seen[0] == seen[2] != seen[1]
    assert (
        not (pod.out / "t_file_sm_80.txt").exists()
        and (pod.out / "t_file_sm_90a.txt").stat().st_nlink == 2
    )
    pod.write("sn-build.lock", locks[0].replace('"t_folder.txt"', '"../escaped"'))
    assert "../escaped" in pod.run("fetch", "--locked", code=2).stderr


@pytest.fixture
def weighted(project):
    project.write("g.json", graphs.graph([], {"x": [2, 8]}, [graphs.linear("y", "x", 8, 8)], ["y"]))
    save_file({"y.weight": 2 * np.eye(8, dtype=np.float32)}, project.dir / "one.safetensors")
    save_file({"y.bias": np.ones(8, np.float16)}, project.dir / "two.safetensors")
    project.write(
        "w.index.json", {"weight_map": {"y.weight": "one.safetensors", "y.bias": "two.safetensors"}}
    )

    def declare(weights, **top):
        project.manifest(
            {"m": {"graph": "g.json", "weights": weights}},
            matrix={"dtype": ["fp16"], "arch": ["sm_80"]},
            **top,
        )

    declare("w.index.json")
    project.declare = declare
    return project


def assert_runs(host):
    np.save(host.dir / "x.npy", np.ones((2, 8)))
    host.run("run", "--device", "cpu", "--input", "x=x.npy", "--output", "y.safetensors")
    assert (load_file(host.dir / "y.safetensors")["y"] == 3).all()


def test_weights_are_published_only_when_asked(weighted, new_project, tmp_path):
    assert published(weighted, tmp_path)[1] == 1
    weighted.run("lock", "--remote", tmp_path)
    pod = new_project()
    shutil.copy(weighted.dir / "sn-build.lock", pod.dir)
    assert "publish --weights" in pod.run("fetch", "--locked", code=1).stderr
    assert published(weighted, tmp_path, "--weights") == ([], 3)
    pod.run("fetch", "--locked", env={"SN_NVRTC": "/nowhere"})
    assert_runs(pod)


def test_a_new_version_refreshes_artifacts_once_and_leaves_unchanged_weights(weighted):
    with Server(lambda h: h.send_file((weighted.dir / h.path[1:]).read_bytes())) as server:
        for version in "12":
            weighted.declare(server.url + "/w.index.json", version=version)
            assert [*weighted.actions().values(), *weighted.actions().values()] == [
                "compiled",
                "kept",
            ]
        assert len(server.gets()) == 3
    assert_runs(weighted)
    assert len(os.listdir(weighted.out / "weights")) == 1


def test_once_all_is_fetched_build_verify_and_run_open_no_connection(weighted, new_project):
    def answer(h):
        path = weighted.dir / h.path[1:]
        h.send_file(path.read_bytes()) if path.is_file() else h.reply(404)

    host = new_project()
    with Server(answer) as server:
        weighted.declare(server.url + "/w.index.json", remotes=[server.url + "/remote"])
        weighted.run("publish", "remote")
        for name in ("sn-build.json", "g.json"):
            shutil.copy(weighted.dir / name, host.dir)
        assert [*host.actions().values()] == ["fetched"]
    with socket.create_server(server.server_address) as listener:
        assert [*host.actions().values()] == ["kept"]
        assert "all are sound" in host.run("verify").stderr
        assert_runs(host)
        assert select.select([listener], [], [], 0)[0] == []


def test_a_bundle_is_reproducible_and_runs_by_itself(weighted, new_project):
    weighted.run("bundle", "a.tar.zst")
    other, host = new_project(), new_project()
    shutil.copytree(weighted.dir, other.dir, dirs_exist_ok=True, copy_function=shutil.copyfile)
    other.run("bundle", "b.tar.zst", umask=0o077)
    assert (weighted.dir / "a.tar.zst").read_bytes() == (other.dir / "b.tar.zst").read_bytes()
    subprocess.run(["tar", "-xf", weighted.dir / "a.tar.zst"], cwd=host.dir, check=True)
    host.run("verify")
    assert_runs(host)


def test_prebuilt_stops_applying_once_the_command_is_edited(project):
    with Server(lambda h: h.send_file(b"theirs") if "t_m_1" in h.path else h.reply(404)) as server:
        prebuilt = {"url": server.url + "/{file}", "digest": "0" * 64}
        project.manifest({"m": named(prebuilt=prebuilt, matrix={"seq": [1, 2]})})
        prebuilt["digest"] = project.run("fetch", code=1).stderr.split(
            "the digest of this one is "
        )[1][:64]
        project.manifest({"m": named(prebuilt=prebuilt, matrix={"seq": [1, 2]})})
        assert (
            [*project.actions("-n").values()]
            == [*project.actions().values()]
            == ["fetched", "compiled"]
        )
        project.manifest({"m": shell('echo ours >"$1"', prebuilt=prebuilt, matrix={"seq": [1]})})
        assert project.actions() == {"t_m_1": "compiled"}


def test_newer_formats_are_refused(project):
    project.manifest(THREE, remotes=["remote"])
    project.run("publish")
    project.run("lock")
    lock = json.loads((project.dir / "sn-build.lock").read_text())
    project.write("sn-build.lock", lock | {"format": 2})
    assert "format 2" in project.run("fetch", "--locked", code=2).stderr


def test_replace_compiles_again_with_whatever_is_made_from_it(project, new_project):
    models = {"a": shell('cat state >"$1"'), "b": shell('cp "$3" "$1"', args=["{artifact:a}"])}
    pod, remotes = new_project(), [str(project.dir / "remote")]
    for each in (project, pod):
        each.manifest(models, remotes=remotes)
    project.write("state", "bad")
    project.run("publish")
    project.write("state", "good")
    assert "t_b is made from" in project.run("publish", "--replace", "--model=a", code=1).stderr
    project.run("publish", "--replace")
    pod.run("fetch")
    assert [(pod.out / f"t_{name}.txt").read_text() for name in "ab"] == ["good", "good"]


def test_a_filtered_lock_keeps_the_other_pins(project):
    project.manifest({"m": named(matrix={"batch": [1, 2, 3]})}, remotes=["remote"])
    project.run("publish")
    project.run("lock")
    whole = (project.dir / "sn-build.lock").read_text()
    project.run("lock", "--axis", "batch=2")
    assert (project.dir / "sn-build.lock").read_text() == whole


def test_locked_refuses_local_weights_that_differ_from_their_pin(project, repo_root):
    shutil.copytree(
        repo_root / "examples/demo", project.dir, dirs_exist_ok=True, ignore=lambda *_: ["sn-out"]
    )
    one = ["--arch=sm_80", "--axis=seq=16", "--remote=remote"]
    project.run("publish", *one)
    project.run("lock", *one)
    project.run("--locked", *one)
    flip_a_byte(project.dir / "model.safetensors")
    assert "the weights model.safetensors" in project.run("--locked", *one, code=1).stderr


@pytest.mark.parametrize("target", ["s3:/bucket/x", "t_*"])
def test_a_mistyped_remote_is_not_taken_for_a_folder(project, target):
    project.manifest({"m": named()})
    assert "a remote is" in project.run("publish", target, code=2).stderr
