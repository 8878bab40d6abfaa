"""Fixtures that run the real binary in a scratch folder. SN_BUILD_DIR names the build folder."""

import ctypes
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD_DIR = Path(os.environ.get("SN_BUILD_DIR", ROOT / "build")).resolve()
sys.path.insert(0, str(BUILD_DIR / "python"))


class Project:
    """A folder to build in. `dir` holds the manifest, `out` the results and `cache` the store."""

    def __init__(self, base):
        self.dir = base / "project"
        self.out = self.dir / "sn-out"
        self.cache = base / "cache"
        self.binary = BUILD_DIR / "sn-build"
        self.env = {**os.environ, "SN_CACHE": str(self.cache), "SN_RETRIES": "2"}
        self.dir.mkdir(parents=True)

    def write(self, name, content, executable=False):
        """Writes text, bytes, or anything else as JSON, and returns the path."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if executable:
            path.chmod(0o755)
        return path

    def manifest(self, models, **top):
        """Writes sn-build.json, named "t" unless `top` says otherwise."""
        return self.write("sn-build.json", {"name": "t", **top, "models": models})

    def start(self, *args, env=None, **options):
        """Starts sn-build. A None in `env` removes that variable."""
        merged = {k: str(v) for k, v in {**self.env, **(env or {})}.items() if v is not None}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        options = {"cwd": self.dir, **pipes, **options}
        return subprocess.Popen([self.binary, *map(str, args)], env=merged, **options)

    def run(self, *args, code=0, timeout=120, **options):
        """Runs sn-build, and asserts its exit code unless `code` is None."""
        with self.start(*args, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert "Sanitizer" not in (stderr or "") and "runtime error:" not in (stderr or ""), stderr
        assert code is None or process.returncode == code, f"exit {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def actions(self, *args, **options):
        """Runs a verb (build by default) with --json, and returns each stem's action."""
        result = json.loads(self.run(*args, "--json", **options).stdout)
        return {artifact["stem"]: artifact["action"] for artifact in result["artifacts"]}

    def with_cards(self, capabilities):
        """From now on the driver is the stand-in, with cards such as "80,90"."""
        self.env |= {"LD_LIBRARY_PATH": str(BUILD_DIR / "tests/standin")}
        self.env |= {"STANDIN_CARDS": capabilities}

    def emulated(self):
        """From now on kernels are compiled for this host, and run as on a very small Hopper."""
        self.with_cards("90")
        self.env["STANDIN_SMS"] = "2"
        self.env["SN_NVRTC"] = str(BUILD_DIR / "tests/libsn_emulator.so")

    def index(self):
        return json.loads((self.out / "index.json").read_text())


@pytest.fixture(scope="session")
def build_dir():
    return BUILD_DIR


@pytest.fixture(scope="session")
def repo_root():
    return ROOT


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    """Makes a project with its own store: another machine, or one for a whole module to share."""
    return lambda: Project(tmp_path_factory.mktemp("sn"))


@pytest.fixture
def project(new_project):
    return new_project()


@functools.cache
def has_card():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(count)) and count.value


def pytest_runtest_setup(item):
    if item.get_closest_marker("cardless") and has_card():
        pytest.skip("it is about a host with no card")
    if item.get_closest_marker("gpu") and not has_card():
        pytest.skip("no NVIDIA card")
