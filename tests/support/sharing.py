"""What every kind of remote must do."""

import json
import shutil

from .commands import runs, shell, snapshot

MODELS = {
    "file": shell(
        'head -c 1000 /dev/urandom >"$1"; head -c 9 /dev/zero >>"$1"',
        matrix={"arch": ["sm_80", "sm_90a"]},
    ),
    "folder": shell('mkdir -p "$1/sub" "$1/empty"; : >"$1/nothing"; echo "$2" >"$1/sub/é +.txt"'),
}


def published(project, *args, **options):
    result = json.loads(project.run("publish", "--json", *args, **options).stdout)
    return [a["stem"] for a in result["artifacts"] if a["action"] == "published"], result["files"]


def check_round_trip(new_project, url, env, large=0):
    """Three machines race to publish, a fourth fetches, and a pod fetches from the lock alone."""
    models = MODELS | {"large": shell(f'head -c {large} /dev/zero >"$1"; echo end >>"$1"')}
    *publishers, reader, pod = machines = [new_project() for _ in range(5)]
    for machine in machines:
        machine.env |= env
    for machine in (*publishers, reader):
        machine.manifest(models, remotes=[url])
    for machine in publishers:
        machine.run("compile", "--offline")
    for racer in [machine.start("publish") for machine in publishers]:
        said = racer.communicate()[1]
        assert racer.returncode == 0, said
    assert published(publishers[0]) == ([], 0)

    assert set(reader.actions().values()) == {"fetched"} and not runs(reader)
    assert (reader.out / "t_folder.txt/empty").is_dir()
    assert (reader.out / "t_large.txt").stat().st_size == large + 4
    for name, data in snapshot(reader.out).items():
        assert name == "index.json" or data in [(m.out / name).read_bytes() for m in publishers]

    assert published(publishers[1], url, "t_file_sm_80", "--replace") == (["t_file_sm_80"], 1)
    publishers[1].run()
    reader.run("lock")
    shutil.copy(reader.dir / "sn-build.lock", pod.dir)
    pod.run("fetch", "--locked")
    assert (pod.out / "t_file_sm_80.txt").read_bytes() == (
        publishers[1].out / "t_file_sm_80.txt"
    ).read_bytes()
    return reader
