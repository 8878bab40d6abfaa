"""Each way to install, used from outside the checkout on the real MiniLM."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

pytestmark = pytest.mark.peers

IDS = [101, 7592, 2088, 102]
USER = """cmake_minimum_required(VERSION 3.22)
project(user C)
%s
add_executable(encode encode.c)
target_link_libraries(encode sn::sn)
"""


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


@pytest.fixture(params=["cmake --install", "TGZ", "DEB"])
def prefix(request, build_dir, tmp_path):
    """An installation that has since been moved."""
    first = tmp_path / "first"
    if request.param == "cmake --install":
        say("cmake", "--install", build_dir, "--prefix", first)
    else:
        say("cpack", "-G", request.param, "-B", tmp_path, cwd=build_dir)
    if request.param == "TGZ":
        first.mkdir()
        say("tar", "-xf", *tmp_path.glob("*.tar.gz"), "-C", first, "--strip-components=1")
    if request.param == "DEB":
        (deb,) = tmp_path.glob("*.deb")
        assert "libsqlite3" in say("dpkg-deb", "--field", deb, "Depends")
        say("apt-get", "install", "--simulate", deb)
        say("dpkg-deb", "--extract", deb, first)
        first /= "usr"
    return first.rename(tmp_path / "moved")


def build_user(folder, repo_root, finding, *options):
    folder.mkdir()
    shutil.copy(repo_root / "examples/encode.c", folder)
    (folder / "CMakeLists.txt").write_text(USER % finding)
    say("cmake", "-G", "Ninja", "-S", folder, "-B", folder / "build", *options)
    say("cmake", "--build", folder / "build")
    return folder / "build/encode"


def check_encoder(program, out, minilm, **options):
    assert abs(float(say(program, out, *IDS, **options).split()[-1]) - minilm.first) < 0.01


def test_an_installation_builds_and_runs_a_model(prefix, minilm, project, repo_root, tmp_path):
    project.binary = prefix / "bin/sn-build"
    for name in ("sn-build.json", "ids.npy", "wanted.safetensors"):
        shutil.copy(minilm.dir / name, project.dir)
    assert set(project.actions(timeout=400).values()) == {"compiled"}
    project.run("run", "--input", "input_ids=ids.npy", "--expect", "wanted.safetensors")
    for name in ("man/man1/sn-build.1", "sn-build/schemas/graph.json", "doc/sn-build/README.md"):
        assert (prefix / "share" / name).stat().st_size

    finding = "find_package(sn 0.1 REQUIRED)"
    user = build_user(tmp_path / "user", repo_root, finding, f"-DCMAKE_PREFIX_PATH={prefix}")
    check_encoder(user, project.out, minilm)

    (found,) = prefix.rglob("pkgconfig")
    env = os.environ | {"PKG_CONFIG_PATH": str(found), "LD_LIBRARY_PATH": str(found.parent)}
    flags = say("pkg-config", "--cflags", "--libs", "sn", env=env).split()
    say("cc", tmp_path / "user/encode.c", "-o", tmp_path / "encode", *flags)
    check_encoder(tmp_path / "encode", project.out, minilm, env=env)


def test_fetch_content_builds_libsn_alone(minilm, repo_root, tmp_path):
    """git serves the last commit, and not the files as they are now."""
    commit = say("git", "rev-parse", "HEAD", cwd=repo_root).strip()
    finding = (
        "include(FetchContent)\n"
        f"FetchContent_Declare(sn GIT_REPOSITORY {repo_root.as_uri()} GIT_TAG {commit})\n"
        "FetchContent_MakeAvailable(sn)"
    )
    user = build_user(tmp_path / "user", repo_root, finding)
    check_encoder(user, minilm.out, minilm)
    cache = (user.parent / "CMakeCache.txt").read_text()
    assert "libcjson" in cache and "sqlite" not in cache and "CMAKE_BUILD_TYPE:STRING=\n" in cache
