"""--slurm against a one-node cluster, and the GitHub workflow against actionlint."""

import getpass
import os
import pathlib
import subprocess
import tempfile

import pytest
from support.commands import runs, shell, wait_until
from support.servers import daemon, free_port, is_listening, program

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as name:
        folder, control, node = pathlib.Path(name), free_port(), free_port()
        (key := folder / "munge.key").write_bytes(os.urandom(128))
        key.chmod(0o600)
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost=localhost(127.0.0.1)
            SlurmctldPort={control}
            SlurmdPort={node}
            SlurmUser={getpass.getuser()}
            SlurmdUser={getpass.getuser()}
            AuthInfo=socket={folder}/munge
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/control.pid
            SlurmdPidFile={folder}/node.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SchedulerParameters=batch_sched_delay=0
            SlurmdParameters=config_overrides
            MpiDefault=none
            NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
            PartitionName=all Nodes=localhost Default=YES
        """)
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        quiet = {"env": env, "stderr": subprocess.DEVNULL}
        with (
            daemon(
                [program("munged"), "-F", "-f", f"--socket={folder}/munge", *files],
                (folder / "munge").exists,
                **quiet,
            ),
            daemon([program("slurmctld"), "-D"], lambda: is_listening(control), **quiet),
            daemon(
                [program("slurmd"), "-D", "-N", "localhost"], lambda: is_listening(node), **quiet
            ),
        ):
            wait_until(
                lambda: (
                    "idle"
                    in subprocess.run(["sinfo"], env=env, capture_output=True, text=True).stdout
                )
            )
            yield {"SLURM_CONF": env["SLURM_CONF"]}


def test_missing_work_meets_in_the_remote_and_failures_are_reported(project, cluster):
    project.env |= cluster
    picky = shell(
        'case $2 in *_3) echo no luck; exit 1;; esac; echo ok >"$1"', matrix={"seq": [1, 2, 3]}
    )
    project.manifest({"m": picky})
    assert "needs a remote" in project.run("--slurm", code=2).stderr
    project.manifest({"m": picky}, remotes=["the $remote's folder"])
    project.run("t_m_1")
    said = project.run("--slurm", code=1, timeout=200).stderr
    assert "2 Slurm tasks" in said and "task 2 failed, with t_m_3" in said and "no luck" in said
    assert len([*project.dir.glob("the*/records/*/*")]) == 1
    project.manifest(
        {"m": picky | {"matrix": {"seq": [1, 2, 4]}}}, remotes=["the $remote's folder"]
    )
    project.run("--slurm", timeout=200)
    assert (
        runs(project) == [f"t_m_{i}" for i in (1, 2, 3, 4)]
        and len(project.index()["artifacts"]) == 3
    )
    assert not [*project.out.glob(".sn-*")]


def test_the_workflow_is_sound(repo_root):
    subprocess.run([program("actionlint"), repo_root / "examples/github/sn-build.yml"], check=True)
