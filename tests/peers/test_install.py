"""The Python package as pip installs it, running the embeddings example on the real MiniLM."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.peers


def test_pip_installs_a_package_that_embeds_sentences(project, repo_root, tmp_path):
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            tmp_path,
            f"git+file://{repo_root}",
        ],
        check=True,
    )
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
