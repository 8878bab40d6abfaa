"""Each way to install, used from outside the checkout on the real MiniLM."""

import os
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.manual import examples, quoted

pytestmark = pytest.mark.peers

IDS = [101, 7592, 2088, 102]
USER = """cmake_minimum_required(VERSION 3.22)
project(user C)
add_executable(server encode.c)
%s
"""
PRINTED = {
    "man/man1/sn-build.1": ["man"],
    "bash-completion/completions/sn-build": ["completion", "bash"],
    "zsh/vendor-completions/_sn-build": ["completion", "zsh"],
    "fish/vendor_completions.d/sn-build.fish": ["completion", "fish"],
}


def say(*command, **options):
    return subprocess.check_output([*map(str, command)], text=True, **options)


@pytest.fixture(scope="module")
def minilm(new_project):
    """The model as the tool in the build folder makes and runs it."""
    project = new_project()
    model = "hf://sentence-transformers/all-MiniLM-L6-v2"
    project.run("init", model, "--axis=batch=1", "--axis=seq=4", "--arch=sm_80", "--arch=sm_90a")
    project.run(timeout=400)
    np.save(project.dir / "ids.npy", [IDS])
    project.run("run", "--input", "input_ids=ids.npy", "--output", "wanted.safetensors")
    project.first = load_file(project.dir / "wanted.safetensors")["last_hidden_state"][0, 0, 0]
    return project


@pytest.fixture(scope="module")
def home(build_dir, tmp_path_factory):
    """A home folder in which the manual's commands have installed, and have left their packages."""
    home = tmp_path_factory.mktemp("home")
    (home / "build").symlink_to(build_dir)
    (script,) = examples("install", "sh")
    install, pack = (line.partition("#")[0] for line in script.splitlines())
    for line in (install, f'{pack} -B "$HOME"'):
        say("sh", "-c", line, cwd=home, env=os.environ | {"HOME": str(home)})
    return home


@pytest.fixture(scope="module", params=["cmake --install", "TGZ", "DEB"])
def prefix(request, home, tmp_path_factory):
    """An installation that has since been moved."""
    base = tmp_path_factory.mktemp("prefix")
    first = home / ".local" if request.param == "cmake --install" else base / "first"
    if request.param == "TGZ":
        first.mkdir()
        say("tar", "-xf", *home.glob("*.tar.gz"), "-C", first, "--strip-components=1")
    if request.param == "DEB":
        (deb,) = home.glob("*.deb")
        assert "libsqlite3" in say("dpkg-deb", "--field", deb, "Depends")
        say("apt-get", "install", "--simulate", deb)
        say("dpkg-deb", "--extract", deb, first)
        first /= "usr"
    return first.rename(base / "moved")


def build_user(folder, repo_root, linking, *options):
    folder.mkdir()
    shutil.copy(repo_root / "examples/encode.c", folder)
    (folder / "CMakeLists.txt").write_text(USER % linking)
    say("cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *options)
    say("cmake", "--build", folder / "build")
    return folder / "build/server"


def check_encoder(program, out, minilm, **options):
    assert abs(float(say(program, out, *IDS, **options).split()[-1]) - minilm.first) < 0.01


def test_an_installation_has_every_part(prefix, repo_root):
    for name, words in PRINTED.items():
        printed = say(prefix / "bin/sn-build", *words)
        assert "publish" in printed and (prefix / "share" / name).read_text() == printed
    for name, source in {
        "include/sn.h": "runtime/include/sn.h",
        "share/sn-build/schemas/manifest.json": "schemas/manifest.json",
        "share/sn-build/schemas/graph.json": "schemas/graph.json",
        "share/doc/sn-build/README.md": "README.md",
        "share/doc/sn-build/docs/install.md": "docs/install.md",
    }.items():
        assert (prefix / name).read_bytes() == (repo_root / source).read_bytes()
    (library,) = prefix.rglob("libsn.so")
    for name in (library.name, "cmake/sn/snConfig.cmake", "pkgconfig/sn.pc"):
        assert (library.parent / name).stat().st_size


def test_an_installation_builds_and_runs_a_model(prefix, minilm, project, repo_root, tmp_path):
    project.binary = prefix / "bin/sn-build"
    for name in ("sn-build.json", "ids.npy", "wanted.safetensors"):
        shutil.copy(minilm.dir / name, project.dir)
    assert set(project.actions(timeout=400).values()) == {"compiled"}
    project.run("run", "--input", "input_ids=ids.npy", "--expect", "wanted.safetensors")

    (linking,) = examples("install", "cmake")
    user = build_user(tmp_path / "user", repo_root, linking, f"-DCMAKE_PREFIX_PATH={prefix}")
    check_encoder(user, project.out, minilm)

    (found,) = prefix.rglob("pkgconfig")
    env = os.environ | {"PKG_CONFIG_PATH": str(found), "LD_LIBRARY_PATH": str(found.parent)}
    (asking,) = (code for code in quoted("install") if code.startswith("pkg-config"))
    flags = say(*shlex.split(asking), env=env).split()
    say("cc", tmp_path / "user/encode.c", "-o", tmp_path / "encode", *flags)
    check_encoder(tmp_path / "encode", project.out, minilm, env=env)


def test_fetch_content_builds_libsn_alone(minilm, repo_root, tmp_path):
    """git serves the last commit, and not the files as they are now."""
    commit = say("git", "rev-parse", "HEAD", cwd=repo_root).strip()
    linking = (
        "include(FetchContent)\n"
        f"FetchContent_Declare(sn GIT_REPOSITORY {repo_root.as_uri()} GIT_TAG {commit})\n"
        "FetchContent_MakeAvailable(sn)\n"
        "target_link_libraries(server sn::sn)"
    )
    user = build_user(tmp_path / "user", repo_root, linking)
    check_encoder(user, minilm.out, minilm)
    cache = (user.parent / "CMakeCache.txt").read_text()
    assert "libcjson" in cache and "sqlite" not in cache and "CMAKE_BUILD_TYPE:STRING=\n" in cache
