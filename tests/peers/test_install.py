"""The Python package as pip installs it, running the embeddings example on the real MiniLM."""

import os
import subprocess
import sys

import pytest
from support.manual import commands, examples

pytestmark = pytest.mark.peers


def test_apt_has_the_packages_that_the_manual_names():
    ((program, *words),) = commands(examples("python", "sh")[0], "sudo")
    assert program == "apt-get"
    done = subprocess.run([program, "--simulate", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_pip_installs_a_package_that_embeds_sentences(project, repo_root, tmp_path):
    """It is built from the last commit, and not from the files as they are now."""
    clone = project.dir.parent / "clone"
    subprocess.run(["git", "clone", "-q", repo_root, clone], check=True)
    (words,) = commands(examples("python", "sh")[0], "pip")
    apart = ["-q", "--no-deps", "--target", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", *words, *apart], cwd=clone, check=True)
    project.run(
        "init", "hf://sentence-transformers/all-MiniLM-L6-v2", "--axis=batch=4", "--axis=seq=16"
    )
    project.run(timeout=400)
    texts = ["A cat sleeps.", "A kitten is napping.", "Interest rates rose."]
    command = [sys.executable, repo_root / "examples/embed.py", *texts]
    said = subprocess.check_output(
        command, cwd=project.dir, env=os.environ | {"PYTHONPATH": str(tmp_path)}, text=True
    )
    same, near, far = (float(line.split()[0]) for line in said.splitlines())
    assert same == 1 and near > 0.5 and far < 0.2
