"""Sixteen processes build, fetch, publish and gc on one store, and are killed at random.

SN_SOAK_KILLS and SN_SOAK_SEED choose a longer or another run.
"""

import collections
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from support import estate

WORKERS = 16
KILLS = int(os.environ.get("SN_SOAK_KILLS", 96))
SEED = int(os.environ.get("SN_SOAK_SEED", 1))
HUNG = 300
VERBS = [["build"]] * 3 + [["fetch"], ["compile"], ["publish"], ["publish"], ["verify"]]
VERBS += [["gc", "--max-size", "0"], ["gc", "--max-size", "1M"], ["gc", "--max-age", "0s"]]


def run_or_kill(project, verb, patience):
    with project.start(*verb) as process:
        try:
            said = process.communicate(timeout=patience)[1]
        except subprocess.TimeoutExpired:
            assert patience < HUNG, f"{verb} hangs"
            process.kill()  # it may have just ended by itself, with something to say
            said = process.communicate(timeout=HUNG)[1]
        finally:
            process.kill()
    return process.returncode, said


def work(project, remote, number):
    """Versions move on as the kills mount, so that there is always something new to race for."""
    dice, tally, seconds = random.Random(f"{SEED} {number}"), collections.Counter(), {}
    versions = set()
    while tally["killed"] * WORKERS < KILLS:
        versions.add(version := tally["killed"] + dice.randrange(3))
        wanted, verb = estate.lay_out(project, version, remote), dice.choice(VERBS)
        doomed, start = verb[0] in seconds and dice.random() < 0.7, time.monotonic()
        code, said = run_or_kill(
            project, verb, dice.random() * seconds[verb[0]] if doomed else HUNG
        )
        if code == -9:
            tally["killed"] += 1
        elif verb[0] == "fetch" and code == 1 and "cannot be fetched: not found in" in said:
            tally["not yet published"] += 1
        else:
            assert code == 0, f"{verb}: {said}"
            assert verb[0] in ("gc", "publish", "verify") or estate.served(project) == wanted
            assert "damaged" not in said, said
            tally[verb[0]] += 1
            seconds[verb[0]] = time.monotonic() - start
        estate.check_whole(project, versions)
    project.run(timeout=HUNG)
    assert estate.served(project) == wanted
    return tally


def test_nothing_wrong_or_partial_is_served_and_nothing_hangs(new_project, tmp_path):
    projects, store, remote = (
        [new_project() for _ in range(WORKERS)],
        tmp_path / "s",
        tmp_path / "r",
    )
    for project in projects:
        project.env["SN_CACHE"] = str(store)
    with ThreadPoolExecutor(WORKERS) as pool:
        tallies = pool.map(lambda n: work(projects[n], remote, n), range(WORKERS))
        total = sum(tallies, collections.Counter())
    print(dict(total))
    assert total["killed"] >= KILLS and total["build"] and total["publish"] and total["gc"]
    estate.check_objects(store, complete=False)
    estate.check_objects(remote, complete=True)
    projects[0].run("gc", "--max-size", "0")
    assert not [*store.glob("objects/*/*"), *store.glob("scratch/*"), *store.glob("partial/*")]
