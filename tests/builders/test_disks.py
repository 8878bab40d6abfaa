"""File systems that misbehave, and builds that are stopped at each step that writes."""

import itertools
import os
import shutil
import signal
import sqlite3

import pytest
from support import estate
from support.commands import runs, shell, snapshot


@pytest.fixture
def run_on(project, build_dir):
    def run(disk, *args, **options):
        env = {"LD_PRELOAD": build_dir / "tests/libsn_disk.so", "STANDIN_DISK": disk}
        env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
        return project.run(
            *args,
            env=env,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **options,
        )

    return run


@pytest.mark.parametrize("disk", ["ENOENT", "ESTALE", "EBUSY", "repeated", "sticky", "lockless"])
def test_a_network_file_systems_hiccups_are_ridden_out(project, run_on, tmp_path, disk):
    for version in (1, 2):
        wanted = estate.lay_out(project, version, tmp_path)
        for verb in ("build", "publish", "lock"):
            run_on(disk, verb)
        assert estate.served(project) == wanted and project.index()["version"] == str(version)
        assert "nothing to do" in run_on(disk).stderr
    estate.check_objects(tmp_path, complete=True)
    assert len(list(tmp_path.glob("records/*/*.json"))) == 10


@pytest.mark.parametrize("verb", ["build", "fetch", "publish", "lock", "bundle a.tar.zst"])
@pytest.mark.parametrize("stop", ["kill", "interrupt", "full"])
def test_a_stop_at_any_step_leaves_all_whole_and_the_next_run_to_finish(
    project, run_on, tmp_path, stop, verb
):
    """Ctrl-C and a full disk also leave no debris."""
    base, remote = project.dir.parent, project.dir.parent / "remote"
    estate.lay_out(project, 1, remote)
    project.run()
    wanted = estate.lay_out(project, 2, remote)
    if verb in ("fetch", "lock"):
        project.run("publish", "--cache", tmp_path / "other")
    shutil.copytree(base, tmp_path / "start")
    for step in itertools.count(1):
        shutil.rmtree(base)
        shutil.copytree(tmp_path / "start", base)
        result = run_on(f"{stop}:{step}", *verb.split(), code=None)
        if result.returncode == 0:
            break
        assert result.returncode == {"kill": -9, "interrupt": -2, "full": 1}[stop], result.stderr
        assert stop != "full" or "No space left" in result.stderr
        estate.check_whole(project, (1, 2))
        estate.check_objects(project.cache, complete=False)
        estate.check_objects(remote, complete=True)
        left = [name for top in (project.dir, project.cache, remote) for name in snapshot(top)]
        assert stop == "kill" or not [*filter(estate.is_unfinished, left)], step
        project.run(*verb.split())
        project.run()
        project.run("gc")
        assert estate.served(project) == wanted and not os.listdir(project.cache / "scratch")
    assert step > (2 if verb == "lock" else 10)


def test_a_database_that_stays_locked_costs_no_work(project):
    project.write("source", "text")
    project.manifest({"m": shell(': >"$1"'), "u": {"url": "source"}})
    project.run()
    (project.dir / "source").unlink()
    holder = sqlite3.connect(project.cache / "stamps.db")
    holder.execute("BEGIN EXCLUSIVE")
    assert set(project.actions().values()) == {"kept"} and runs(project) == ["t_m"]
    holder.close()
