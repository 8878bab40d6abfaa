"""The demo, the C example, and libsn as it is shipped."""

import shutil
import subprocess

from safetensors.numpy import load_file


def test_the_demo_and_the_c_example(project, repo_root, build_dir):
    shutil.copytree(
        repo_root / "examples/demo",
        project.dir,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("sn-out"),
    )
    project.run("--axis", "seq=16")
    assert "agrees" in project.run("run", "encoder", "--expect", "expected.safetensors").stderr
    expected = load_file(project.dir / "expected.safetensors")
    command = [build_dir / "example_encode", project.out, *map(str, expected["input_ids"][0])]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert abs(float(said.split()[-1]) - expected["last_hidden_state"][0, 0, 0]) < 0.02


def test_libsn_is_small_and_needs_little(build_dir, tmp_path):
    listing = subprocess.check_output(["readelf", "-d", build_dir / "libsn.so"], text=True)
    needed = {line.split("[")[1].split(".")[0] for line in listing.splitlines() if "NEEDED" in line}
    assert needed <= {
        "libc",
        "libm",
        "libcjson",
        "libxxhash",
        "ld-linux-x86-64",
        "libasan",
        "libubsan",
    }
    subprocess.run(["strip", "-o", tmp_path / "libsn", build_dir / "libsn.so"], check=True)
    assert "libasan" in needed or (tmp_path / "libsn").stat().st_size < 1e6
