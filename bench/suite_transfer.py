"""Downloads from nginx on loopback, with hashes checked, against curl with sha256sum and aria2c.

Words: `limited` or `unlimited` for only that case. Each contender starts on a synced disk.
"""

import hashlib
import os
import shutil
import sys
from pathlib import Path

from harness import ROOT, Project, note, output_of, peak_memory, report, seconds

sys.path.insert(0, str(ROOT / "tests"))
SETS = {"500 files of 1 MB": [10**6] * 500, "one file of 2 GB": [2 * 10**9]}
CASES = {"limited": "limit_rate 25m;", "unlimited": ""}


def write_files(folder: Path, sizes: list[int]) -> dict[str, str]:
    hashes = {}
    folder.mkdir(parents=True, exist_ok=True)
    for i, size in enumerate(sizes):
        digest, name = hashlib.sha256(), f"{size}-{i}"
        with (folder / name).open("wb") as file:
            for _ in range(size // 10**6):
                file.write(block := os.urandom(10**6))
                digest.update(block)
        hashes[name] = digest.hexdigest()
    return hashes


def race(name: str, folder: Path, url: str, hashes: dict[str, str]) -> None:
    def fresh(contender: str) -> Path:
        shutil.rmtree(folder, ignore_errors=True)
        os.sync()
        (folder / contender).mkdir(parents=True)
        return folder / contender

    models = {
        f"m{file}": {"url": f"{url}/{file}", "sha256": digest} for file, digest in hashes.items()
    }
    project, peaks = Project(fresh("ours"), models), []
    ours = seconds(lambda: peaks.append(peak_memory(project.command("fetch"))))

    (place := fresh("curl")).joinpath("sums").write_text(
        "".join(f"{d}  {f}\n" for f, d in hashes.items())
    )
    script = f'for f; do curl -sSfO "{url}/$f"; done; sha256sum --quiet -c sums'
    report(
        name,
        ours,
        seconds(lambda: output_of(["sh", "-ec", script, "sh", *hashes], cwd=place)),
        "curl, sha256sum",
    )

    (place := fresh("aria")).joinpath("list").write_text(
        "".join(f"{url}/{f}\n checksum=sha-256={d}\n" for f, d in hashes.items())
    )
    command = ["aria2c", "-q", "-ilist", "-j16", "-x16", "-s16", "--file-allocation=none"]
    report(name, ours, seconds(lambda: output_of(command, cwd=place)), "aria2c")
    note(name, f"our peak memory is {peaks[0] / 1e6:.0f} MB")


def main(folder: Path, args: list[str]) -> None:
    from support.servers import nginx

    sets = {name: write_files(folder / "www", sizes) for name, sizes in SETS.items()}
    for case in args or CASES:
        with nginx(folder, CASES[case]) as (url, _):
            for name, hashes in sets.items():
                race(f"{name}, {case}", folder / "race", url, hashes)
