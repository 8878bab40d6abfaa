"""The scheduler, the store and the output folder, through `command` models."""

import hashlib
import json
import os
import resource
import shutil
import signal
import subprocess

import pytest
from support.commands import flip_a_byte, named, runs, shell, snapshot, wait_until

THREE = {"seq": [1, 2, 3]}
COPY = shell('cat in.txt >"$1"', inputs=["in.txt"])


def test_a_build_is_kept_and_restored(project):
    project.manifest({"m": named(matrix=THREE)})
    first, *_ = json.loads(project.run("--json").stdout)["artifacts"]
    assert first == {
        "stem": "t_m_1",
        "path": "sn-out/t_m_1.txt",
        "action": "compiled",
        "size": 6,
        "sha256": hashlib.sha256(b"t_m_1\n").hexdigest(),
    }
    before = snapshot(project.out)
    assert "nothing to do" in project.run().stderr
    shutil.rmtree(project.out)
    assert set(project.actions().values()) == {"kept"}
    assert snapshot(project.out) == before and len(runs(project)) == 3


def test_sixteen_builds_at_once_make_each_artifact_once(project):
    project.manifest({"m": shell('sleep 0.2; echo "$2" >"$1"', matrix=THREE)})
    builds = [project.start() for _ in range(16)]
    said = [build.communicate()[1] for build in builds]
    assert [build.returncode for build in builds] == [0] * 16, said
    assert runs(project) == ["t_m_1", "t_m_2", "t_m_3"] and len(project.index()["artifacts"]) == 3
    assert any("waiting for another build, which is making t_m_" in text for text in said)


@pytest.mark.parametrize(
    "script, words",
    [
        ("echo the real cause >&2; exit 3", "exited with 3:\nthe real cause"),
        ("true", "wrote nothing"),
        ('echo half >"$1"; kill -9 $$', "killed by signal 9"),
        ("seq 100000; exit 1", "100000"),
    ],
)
def test_a_failure_shows_its_cause_each_time_and_the_old_artifacts_stay(project, script, words):
    project.manifest({"a": named(), "m": named()})
    project.run()
    before = snapshot(project.out)
    project.manifest({"a": shell('echo new >"$1"'), "m": shell(script)})
    for _ in range(2):
        assert words in project.run(code=1).stderr
    assert snapshot(project.out) == before
    assert project.actions("-k", code=1)["t_m"] == "failed"
    assert (project.out / "t_a.txt").read_text() == "new\n"
    assert (project.out / "t_m.txt").read_text() == "t_m\n" and len(
        project.index()["artifacts"]
    ) == 2


def test_a_full_disk_stamps_nothing_and_the_old_artifact_stays(project):
    project.write("small.bin", "old")
    project.manifest({"m": {"url": "small.bin"}})
    project.run()
    before = snapshot(project.out)
    project.write("big.bin", bytes(300_000))
    project.manifest({"m": {"url": "big.bin"}})

    def cap_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    for _ in range(2):
        assert "File too large" in project.run(code=1, preexec_fn=cap_files).stderr
        assert snapshot(project.out) == before
    assert project.actions() == {"t_m": "fetched"}
    assert (project.out / "t_m").stat().st_size == 300_000


def test_contents_count_and_times_do_not(project):
    source = project.write("in.txt", "one")
    project.manifest({"m": COPY})
    project.run()
    before = source.stat()
    source.touch()
    assert project.actions() == {"t_m": "kept"}
    source.write_text("two")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.run("explain").stdout == "compile t_m: the file in.txt changed\n"
    assert project.actions() == {"t_m": "compiled"}
    source.write_text("one")
    assert project.actions() == {"t_m": "kept"} and (project.out / "t_m.txt").read_text() == "one"


def test_a_source_that_changes_during_its_compile_is_compiled_again(project):
    project.write("in.txt", "one")
    meddling = '[ -e done ] || printf two >in.txt; cat in.txt >"$1"; printf one >in.txt; touch done'
    later = shell('cp "$3" "$1"', args=["{artifact:m}"])
    project.manifest({"m": shell(meddling, inputs=["in.txt"]), "later": later})
    assert "in.txt changed while it was made" in project.run().stderr
    assert set(project.actions().values()) == {"compiled"}
    assert (project.out / "t_later.txt").read_text() == "one"


@pytest.mark.parametrize(
    "change, named_by",
    [
        ({"env": {"A": "2"}}, "env"),
        ({"toolchain": "2.0"}, "toolchain changed from 1.0 to 2.0"),
        ({"inputs": ["in.txt"]}, "in.txt was added"),
        ({"args": ["more"]}, "command"),
        ({"prebuilt": "elsewhere/{stem}"}, "prebuilt"),
    ],
)
def test_explain_names_the_field_that_changed(project, change, named_by):
    project.write("in.txt", "one")
    base = {"env": {"A": "1"}, "toolchain": "1.0"}
    project.manifest({"m": named(**base)})
    project.run()
    project.manifest({"m": named(**base | {"jobs": 1, "group": "g", "description": "words"})})
    assert project.run("explain").stdout == "keep t_m: it is current\n"
    project.manifest({"m": named(**base | change)})
    assert named_by in project.run("explain").stdout
    assert len(runs(project)) == 1 and project.actions() == {"t_m": "compiled"}


def test_only_new_work_is_done(project):
    project.manifest({"m": named(matrix={"seq": [1, 2]})}, version="1")
    project.run()
    project.manifest({"m": named(matrix={"seq": [2, 3]})}, version="1")
    assert project.actions() == {"t_m_2": "kept", "t_m_3": "compiled"}
    assert sorted(snapshot(project.out)) == ["index.json", "t_m_2.txt", "t_m_3.txt"]
    project.manifest({"m": named(matrix={"seq": [2, 3]})}, version="2")
    assert project.actions("--axis", "seq=2") == {"t_m_2": "compiled"}
    assert len(project.index()["artifacts"]) == 2
    assert project.actions() == {"t_m_2": "kept", "t_m_3": "compiled"}


@pytest.mark.parametrize("damage", ["gone", "garbage", "a folder"])
def test_the_database_is_only_an_index(project, damage):
    source = project.write("source", "can be fetched only once")
    project.manifest({"m": named(matrix=THREE), "u": {"url": "source"}})
    project.run()
    source.unlink()
    database = project.cache / "stamps.db"
    database.unlink()
    if damage == "garbage":
        database.write_bytes(b"not a database" * 999)
    elif damage == "a folder":
        database.mkdir()
    for _ in range(2):
        assert set(project.actions().values()) == {"kept"}


def test_a_moved_project_and_store_compile_nothing(project, new_project):
    project.write("in.txt", "one")
    project.manifest({"m": COPY})
    project.run()
    other = new_project()
    shutil.copytree(project.dir, other.dir / "é b", ignore=shutil.ignore_patterns("sn-out"))
    shutil.copytree(project.cache, other.cache)
    assert other.actions("-C", "é b") == {"t_m": "kept"}


def test_nor_does_another_user_on_another_host(project):
    become = 'hostname elsewhere && exec unshare --user --map-user=4242 "$@"'
    elsewhere = ["unshare", "--user", "--map-root-user", "--uts", "sh", "-c", become, "sh"]
    if subprocess.run([*elsewhere, "true"], capture_output=True).returncode:
        pytest.skip("no user namespaces")
    project.write("in.txt", "one")
    project.manifest({"m": COPY})
    project.run()
    shutil.rmtree(project.out)
    env = project.env | {"USER": "other", "LOGNAME": "other", "HOME": "/nowhere"}
    subprocess.run([*elsewhere, project.binary], cwd=project.dir, env=env, check=True)
    assert (project.out / "t_m.txt").read_text() == "one" and len(runs(project)) == 1


def test_a_flipped_byte_is_caught_with_both_hashes_and_repaired(project):
    project.manifest({"m": named()})
    for verb in ("build", "verify"):
        project.run()
        flip_a_byte(path := project.out / "t_m.txt")
        hashes = [hashlib.sha256(data).hexdigest() for data in (path.read_bytes(), b"t_m\n")]
        assert all(digest in project.run("verify", "-n", code=1).stderr for digest in hashes)
        said = project.run(verb).stderr
        assert all(digest in said for digest in hashes) and path.read_text() == "t_m\n"
    assert "all are sound" in project.run("verify").stderr


def as_in_a_terminal():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for each in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(each, signal.SIG_DFL)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGKILL])
def test_a_stopped_build_leaves_the_next_to_finish_unaided(project, stop):
    project.manifest(
        {"m": shell('[ -e pid ] || { sleep 60 & echo $! >pid; wait; }; echo ok >"$1"')}
    )
    build = project.start(preexec_fn=as_in_a_terminal)
    wait_until(lambda: (project.dir / "pid").exists() and (project.dir / "pid").read_text())
    child = int((project.dir / "pid").read_text())
    build.send_signal(stop)
    build.communicate()
    assert build.returncode == -stop and not project.out.exists()
    if stop == signal.SIGKILL:
        wait_until(lambda: not os.path.exists(f"/proc/{child}/cwd"), 10)
    else:
        assert not os.path.exists(f"/proc/{child}/cwd") and not os.listdir(
            project.cache / "scratch"
        )
    assert project.actions() == {"t_m": "compiled"}
    assert not os.listdir(project.cache / "scratch")


def test_a_killed_build_stops_every_one_of_many_commands(project):
    def few_files():
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )

    script = "echo >pid.$$; exec sleep 60"
    project.manifest({"m": shell(script, matrix={"seq": [*range(1, 41)]})})
    build = project.start("-j", 40, preexec_fn=few_files)
    wait_until(lambda: len([*project.dir.glob("pid.*")]) == 40)
    build.kill()
    build.communicate()
    children = [f"/proc/{path.suffix[1:]}/cwd" for path in project.dir.glob("pid.*")]
    wait_until(lambda: not any(map(os.path.exists, children)), 10)


def test_what_a_finished_command_left_running_goes_on(project):
    project.manifest({"m": shell('(sleep 0.5; echo >later) >/dev/null 2>&1 & echo >"$1"')})
    project.run()
    wait_until((project.dir / "later").exists)


def test_a_command_that_outlives_a_killed_build_cannot_harm_the_store(project):
    script = """
        [ ! -e first ] || exec echo ok >"$1"
        trap "" TERM PIPE; echo >first
        until [ -e go ]; do sleep 0.05; done
        mkdir -p "$(dirname "$1")"; echo late >"$1"; echo >done
    """
    project.manifest({"m": shell(script)})
    build = project.start()
    wait_until((project.dir / "first").exists)
    build.kill()
    build.communicate()
    try:
        assert project.actions() == {"t_m": "compiled"}
    finally:
        project.write("go", "")
    wait_until((project.dir / "done").exists)
    assert "all are sound" in project.run("verify").stderr
    project.run("gc")
    assert (project.out / "t_m.txt").read_text() == "ok\n"
    assert not os.listdir(project.cache / "scratch")


def test_a_command_sees_only_its_own_environment_and_gets_text_as_text(project):
    words = "a b; $(touch x) '\"{{seq}}"
    project.manifest(
        {
            "m": shell(
                '{ env; echo "$3"; } >"$1"', args=[words], env={"SEQ": "{seq}"}, matrix={"seq": [7]}
            )
        }
    )
    project.run(env={"HF_TOKEN": "secret"})
    seen = (project.out / "t_m_7.txt").read_text()
    assert (
        "SEQ=7\n" in seen and "secret" not in seen and seen.endswith("a b; $(touch x) '\"{seq}\n")
    )


def test_a_script_in_the_project_is_a_source(project):
    project.manifest({"m": {"command": ["./make it", "{output}"]}})
    for word in ("one", "two"):
        project.write("make it", f'#!/bin/sh\necho {word} >"$1"\n', executable=True)
        assert project.actions() == {"t_m": "compiled"}


def test_needs_are_matched_on_shared_axes_and_may_be_folders(project):
    folder = 'mkdir -p "$1/sub" "$1/empty"; echo "$2" >"$1/sub/name"; cp /bin/true "$1/tool"'
    user = shell(
        '"$3/tool" && cp "$3/sub/name" "$1"',
        args=["{artifact:parts}"],
        matrix=THREE | {"batch": [1, 2]},
    )
    project.manifest({"user": user, "parts": shell(folder, matrix=THREE)})
    assert set(project.actions("--model", "user", "--axis", "seq=2")) == {
        "t_user_bs1_2",
        "t_user_bs2_2",
        "t_parts_2",
    }
    assert (project.out / "t_user_bs2_2.txt").read_text() == "t_parts_2\n"
    (project.out / "t_parts_2.txt/sub/name").unlink()
    assert project.actions("t_parts_2") == {"t_parts_2": "kept"}
    assert (project.out / "t_parts_2.txt/sub/name").exists() and (
        project.out / "t_parts_2.txt/empty"
    ).is_dir()
    project.manifest({"user": user, "parts": shell("exit 1", matrix=THREE)})
    assert "it needs t_parts_1, which failed" in project.run("-k", code=1).stderr


def test_jobs_run_side_by_side_within_a_models_cap(project):
    alone = shell('mkdir busy && sleep 0.1 && rmdir busy && : >"$1"', jobs=1, matrix=THREE)
    meet = shell(
        'touch "at$2"; until [ -e att_meet_1 -a -e att_meet_2 ]; do sleep 0.02; done; : >"$1"',
        matrix={"seq": [1, 2]},
    )
    project.manifest({"alone": alone, "meet": meet})
    assert len(project.actions("-j", 4, timeout=30)) == 5


@pytest.mark.parametrize("cap", ["echo 100000 100000 >cpu.max", "echo 1000000000 >memory.max"])
def test_jobs_stay_within_a_cgroups_caps_by_default(project, cap):
    """The caps are plain files, which only the build's own mount namespace has."""
    enter = f'mount -t tmpfs none /sys/fs/cgroup && (cd /sys/fs/cgroup && {cap}) && exec "$@"'
    capped = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", enter, "sh"]
    if subprocess.run(
        [*capped, "grep", "^0::", "/proc/self/cgroup"], capture_output=True
    ).returncode:
        pytest.skip("no user namespaces, or no second version of cgroups")
    project.manifest({"m": shell('mkdir busy && sleep 0.2 && rmdir busy && : >"$1"', matrix=THREE)})
    subprocess.run([*capped, project.binary], cwd=project.dir, env=project.env, check=True)
    assert runs(project) == ["t_m_1", "t_m_2", "t_m_3"]


def test_a_probe_checks_the_toolchain_only_when_compiling(project):
    project.write("version", "tool 13.1.0")
    toolchain = {"version": "3.1", "probe": ["cat", "version"]}
    project.manifest({"m": named(toolchain=toolchain)})
    assert "must be version 3.1, but cat says:\ntool 13.1.0" in project.run(code=1).stderr
    project.write("version", "tool 3.1.4")
    project.run()
    (project.dir / "version").unlink()
    assert project.actions() == {"t_m": "kept"}


def test_a_gpu_command_gets_a_card_of_its_target(project):
    project.manifest(
        {
            "m": shell(
                'echo $CUDA_VISIBLE_DEVICES >"$1"', gpu=True, matrix={"arch": ["sm_90a", "sm_120"]}
            )
        }
    )
    project.with_cards("80,90")
    assert (
        "needs a card of sm_120, and this host has only sm_80, sm_90"
        in project.run("-k", code=1).stderr
    )
    assert (project.out / "t_m_sm_90a.txt").read_text() == "1\n"


def test_gc_bounds_the_store_and_spares_outputs_and_running_builds(project):
    big = 'head -c 100000 /dev/urandom >"$1"'
    for version in "123":
        project.manifest({"m": shell(big)}, version=version)
        project.run()
    assert json.loads(project.run("gc", "--json").stdout)["removed_objects"] == 0
    assert json.loads(project.run("gc", "--max-size", "250k", "--json").stdout)["kept_objects"] == 2
    project.manifest({"m": shell(big)}, version="2")
    assert project.actions() == {"t_m": "kept"}
    assert json.loads(project.run("gc", "--max-age", "0s", "--json").stdout)["kept_objects"] == 1
    project.run("gc", "--max-size", "0")
    assert project.actions() == {"t_m": "kept"}

    waiting = shell(
        'touch here; until [ -e go ]; do sleep 0.02; done; : >"$1"', args=["{artifact:m}"]
    )
    project.manifest({"m": shell(big), "slow": waiting}, version="4")
    build = project.start()
    wait_until((project.dir / "here").exists)
    project.run("gc", "--max-size", "0")
    project.write("go", "")
    assert build.communicate() and build.returncode == 0
    assert (project.out / "t_m.txt").stat().st_size == 100000


def test_a_dependent_follows_the_bytes_of_what_it_needs(project):
    copy = shell('cp "$3" "$1"', args=["{artifact:a}"])
    project.manifest({"b": copy, "a": shell('cat state >"$1"')})
    project.write("state", "bad")
    project.run()
    assert project.actions("compile", "--force", "t_a") == {"t_a": "compiled"}
    assert project.actions() == {"t_a": "kept", "t_b": "kept"}
    project.write("state", "good")
    project.run("compile", "--force", "t_a")
    assert "compile t_b: an artifact that it needs" in project.run("explain").stdout
    assert project.actions() == {"t_a": "kept", "t_b": "compiled"}
    assert (project.out / "t_b.txt").read_text() == "good"


def test_an_interpreters_script_is_a_source(project):
    project.manifest({"m": {"command": ["bash", "-euo", "pipefail", "gen.sh", "{output}"]}})
    for word in ("one", "two"):
        project.write("gen.sh", f'echo {word} >"$1"')
        project.run()
        assert (project.out / "t_m").read_text().strip() == word


@pytest.mark.parametrize("own", ["sn-out/unet", "sn-out/unet/precious", "sn-out/index.json"])
def test_what_is_not_ours_is_not_replaced(project, own):
    project.manifest({"m": named(file="unet")})
    path = project.write(own, {"mine": 1})
    assert "another --out" in project.run(code=1).stderr
    assert "mine" in path.read_text()


def test_inputs_that_hold_the_output_folder_are_refused(project):
    project.manifest({"m": named(inputs=["."])})
    assert "every build changes" in project.run(code=2).stderr


def test_a_command_that_writes_to_what_it_needs_fails_and_spoils_nothing(project):
    spoil = [
        "sh",
        "-c",
        'chmod u+w "$1"; echo spoilt >"$1"; echo v >"$0"',
        "{output}",
        "{artifact:u}",
    ]
    project.manifest({"u": named(), "v": {"command": spoil}})
    for _ in range(2):
        assert "{artifact:u} changed while the command ran" in project.run(code=1).stderr
        project.run("--model", "u")
        assert (project.out / "t_u.txt").read_text() == "t_u\n"


def test_a_files_name_may_become_a_folders_and_back(project):
    plain, folder = 'echo x >"$1"', 'mkdir "$1"; echo x >"$1/x"'

    def build(file, script=plain, code=0):
        project.manifest({"m": shell(script, file=file)})
        return project.run(code=code).stderr

    build("sub")
    shutil.rmtree(project.out)
    project.write("sn-out/sub", "mine")
    assert "the file that blocks" in build("sub/x", code=1) and "did not put" in build(
        "sub", code=1
    )
    shutil.rmtree(project.out)
    for file, script in [("sub", plain), ("sub/x", plain), ("sub", folder), ("sub/x", plain)]:
        build(file, script)
        assert (project.out / ("sub/x" if script == folder else file)).read_text() == "x\n"
    (project.out / "sub/notes.txt").write_text("mine")
    assert "did not put all of" in build("sub", code=1)
    (project.out / "sub/notes.txt").unlink()
    build("sub")
    assert (project.out / "sub").read_text() == "x\n"


def test_a_models_name_chooses_it_and_a_misspelt_verb_is_named(project):
    project.manifest({"m": named(), "other": named()})
    assert project.actions("other") == {"t_other": "compiled"}
    assert 'did you mean "build"' in project.run("biuld", code=2).stderr
    for words in (["m", "biuld"], ["list", "biuld"], ["biuld", "--model=biuld"]):
        assert "verb" not in project.run(*words, code=2).stderr


def test_a_bundle_takes_only_its_own_kind_of_name(project):
    project.manifest({"m": named()})
    assert "cannot be sn-build.json" in project.run("bundle", "sn-build.json", code=2).stderr
    said = json.loads(project.run("bundle", "a.tar.zst", "--json").stdout)
    assert said == {"path": "a.tar.zst", "count": 1}


def test_a_bundle_replaces_only_a_bundle(project):
    project.manifest({"m": COPY})
    project.write("in.txt", "one")
    project.write("text.zst", "precious")
    subprocess.run(["tar", "--zstd", "-cf", "data.tar.zst", "in.txt"], cwd=project.dir, check=True)
    for name in ("text.zst", "data.tar.zst"):
        before = (project.dir / name).read_bytes()
        assert f"{name} exists and is not a bundle" in project.run("bundle", name, code=2).stderr
        assert (project.dir / name).read_bytes() == before
    bundle = project.write("empty.zst", "")
    project.run("bundle", bundle)
    first = bundle.read_bytes()
    project.write("in.txt", "two")
    project.run("bundle", bundle)
    assert first and bundle.read_bytes() != first
