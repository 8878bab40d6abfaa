"""The man page and the completions, in the programs that read them."""

import os
import pty
import re
import subprocess

import pytest
from support.commands import wait_until
from support.servers import program

CASES = [
    ("pub", "publish"),
    ("--keep", "--keep-going"),
    ("gc --max-s", "--max-size"),
    ("-n run --exp", "--expect"),
    ("--slu", "--slurm"),
]


def test_the_man_page_has_all_that_the_help_has(project, build_dir):
    page = subprocess.run(
        [program("man"), "--warnings", "--nh", "--nj", build_dir / "share/man/man1/sn-build.1"],
        env=os.environ | {"LC_ALL": "C", "MANWIDTH": "400"},
        capture_output=True,
        text=True,
    )
    assert (page.returncode, page.stderr) == (0, "") and "worker" not in page.stdout
    verbs = re.findall(r"^  (\w+) +(.*)", project.run("--help").stdout, re.M)
    assert len(verbs) > 10
    for verb, summary in verbs:
        assert summary in page.stdout
        for option in re.findall(r" (--[\w-]+)", project.run(verb, "--help").stdout):
            assert option in page.stdout


@pytest.mark.parametrize("typed, word", CASES)
def test_bash(build_dir, typed, word):
    script = (
        '. "$0"; COMP_WORDS=(sn-build "$@"); COMP_CWORD=$#; '
        '_sn_build sn-build "${!#}"; echo "${COMPREPLY[@]}"'
    )
    path = build_dir / "share/bash-completion/completions/sn-build"
    said = subprocess.check_output(["bash", "-c", script, path, *typed.split()], text=True)
    assert said.split() == [word]


@pytest.mark.peers
@pytest.mark.parametrize("typed, word", CASES)
def test_fish(build_dir, tmp_path, typed, word):
    path = build_dir / "share/fish/vendor_completions.d/sn-build.fish"
    command = [program("fish"), "-Nc", f"source '{path}'; complete -C 'sn-build {typed}'"]
    said = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert [line.split("\t")[0] for line in said.splitlines()] == [word]


@pytest.mark.peers
@pytest.mark.parametrize("typed, word", CASES)
def test_zsh(build_dir, tmp_path, typed, word):
    """It completes only on a terminal, so the line is typed, and then run as a function."""
    (tmp_path / ".zshrc").write_text(
        f"fpath+='{build_dir}/share/zsh/vendor-completions'; autoload compinit; compinit -uD\n"
        "sn-build() { echo - $@ >ran; exit }; zle-line-init() { : >ready }; zle -N zle-line-init\n"
    )
    ours, theirs = pty.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = os.environ | {"ZDOTDIR": str(tmp_path), "TERM": "xterm"}
    with subprocess.Popen(
        [program("zsh"), "-di"], cwd=tmp_path, env=env, start_new_session=True, **ends
    ) as shell:
        try:
            wait_until((tmp_path / "ready").exists)
            os.write(ours, f"sn-build {typed}\t\n".encode())
            shell.wait(60)
        finally:
            shell.kill()
            os.close(ours)
            os.close(theirs)
    assert (tmp_path / "ran").read_text().split() == [*typed.split()[:-1], word]
