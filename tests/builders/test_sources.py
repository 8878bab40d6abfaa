"""`source` models, with NVRTC and with NVCC."""

import shutil

import pytest
from support.commands import snapshot

KERNEL = """#include <cuda_fp16.h>
#include "near/a.cuh"
extern "C" __global__ void scale(__half *x) { x[SEQ] *= __half(FACTOR); }
"""


@pytest.fixture(params=["nvrtc", "nvcc"])
def entry(request, project):
    if request.param == "nvcc" and "none" in project.run("doctor").stdout.split("nvcc")[1][:20]:
        pytest.skip("no nvcc")
    project.write("src/k.cu", KERNEL)
    project.write("src/near/a.cuh", "#include <b.h>\n")
    project.write("inc/b.h", "#define FACTOR 2\n")
    return {
        "source": "src/k.cu",
        "compiler": request.param,
        "include_dirs": ["inc"],
        "defines": {"SEQ": "{seq}"},
        "matrix": {"seq": [64], "arch": ["sm_80"]},
    }


def test_a_nested_header_and_a_flag_rebuild_and_an_unused_header_does_not(project, entry):
    project.manifest({"m": entry})
    project.run()
    first = (cubin := project.out / "t_m_64_sm_80.cubin").read_bytes()
    assert first[:4] == b"\x7fELF"
    project.write("inc/unused.h", "")
    assert project.run("explain").stdout.startswith("keep")
    project.write("inc/b.h", "#define FACTOR 3\n")
    assert "inc/b.h changed" in project.run("explain").stdout
    project.run()
    assert cubin.read_bytes() != first
    project.manifest({"m": entry | {"flags": ["--use_fast_math"]}})
    assert "flags was added" in project.run("explain").stdout
    assert project.actions() == {"t_m_64_sm_80": "compiled"}


def test_a_header_rebuilds_only_the_sources_that_include_it(project):
    for name in "ab":
        project.write(f"{name}.cu", f'#include "{name}.h"\n')
        project.write(f"{name}.h", "")
    project.manifest({name: {"source": f"{name}.cu"} for name in "ab"}, matrix={"arch": "sm_80"})
    project.run()
    project.write("a.h", "__global__ void added() {}\n")
    assert project.actions() == {"t_a_sm_80": "compiled", "t_b_sm_80": "kept"}


def test_a_file_outside_the_key_cannot_be_read(project, entry):
    project.write("other/c.h", "#define FACTOR 4\n")
    project.write("inc/b.h", '#include "../other/c.h"\n')
    project.manifest({"m": entry})
    assert 'listed in "inputs"' in project.run(code=1).stderr
    project.manifest({"m": entry | {"inputs": ["other/c.h"]}})
    project.run()


def test_a_failed_compile_shows_the_compilers_words_and_keeps_the_old_cubin(project, entry):
    project.manifest({"m": entry})
    project.run()
    before = snapshot(project.out)
    project.write("src/k.cu", KERNEL.replace("FACTOR", "FACTORY"))
    assert 'src/k.cu(3): error: identifier "FACTORY" is undefined' in project.run(code=1).stderr
    assert snapshot(project.out) == before


def test_a_header_named_by_a_macro_counts(project):
    project.write("k.cu", "#include WHICH\n")
    project.write("a.h", "")
    project.manifest(
        {"m": {"source": "k.cu", "defines": {"WHICH": '"a.h"'}}}, matrix={"arch": ["sm_80"]}
    )
    project.run()
    project.write("a.h", "\n")
    assert "a.h changed" in project.run("explain").stdout


FAKE_NVCC = """#!/bin/sh
[ "$1" = --version ] && exec echo "Cuda compilation tools, release 13.0, V13.0.%d"
echo run >>"%s/compiles"
echo "$*" | sed 's/-o [^ ]*//' >"$4"
"""


def test_a_new_compiler_rebuilds_what_was_compiled_here_and_not_what_was_fetched(
    project, new_project
):
    def with_nvcc(host, patch):
        host.write("bin/nvcc", FAKE_NVCC % (patch, host.dir), executable=True)
        host.env["PATH"] = f"{host.dir}/bin:{host.env['PATH']}"

    project.write("k.cu", "")
    matrix = {"dtype": ["fp16", "bf16"], "arch": ["sm_80"]}
    project.manifest({"m": {"source": "k.cu", "compiler": "nvcc"}}, matrix=matrix)
    with_nvcc(project, 48)
    project.run()
    assert (project.dir / "compiles").read_text() == "run\n"
    project.run("publish", project.dir / "remote")

    other = new_project()
    for name in ("k.cu", "sn-build.json"):
        shutil.copy(project.dir / name, other.dir)
    other.run("fetch", "--remote", project.dir / "remote")
    for host in (project, other):
        with_nvcc(host, 88)
    assert "V13.0.48 to nvcc release 13.0, V13.0.88" in project.run("explain").stdout
    assert set(project.actions().values()) == {"compiled"}
    assert set(other.actions().values()) == {"kept"}
    assert set(other.actions("compile").values()) == {"compiled"}


@pytest.mark.parametrize(
    "ending, words",
    [("exit 0", "wrote no cubin"), ('echo half >"$4"; kill -9 $$', "killed by signal 9")],
)
def test_a_compiler_that_writes_nothing_or_is_killed_has_failed(project, ending, words):
    script = FAKE_NVCC % (48, project.dir)
    project.write("bin/nvcc", script[: script.index('echo "$*"')] + ending, executable=True)
    project.env["PATH"] = f"{project.dir}/bin:{project.env['PATH']}"
    project.write("k.cu", "")
    project.manifest({"m": {"source": "k.cu", "compiler": "nvcc"}}, matrix={"arch": "sm_80"})
    for _ in range(2):
        assert words in project.run(code=1).stderr
    assert (project.dir / "compiles").read_text() == "run\n" * 2 and not project.out.exists()
