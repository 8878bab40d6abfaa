"""The manual's links, and those of its examples that need no peer. The card is the emulator."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import graphs
from support.manual import PAGES, commands, examples, objects
from support.models import BERT, FLOOD

TARGET = {"dtype": "fp16", "arch": "sm_90a"}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_json_is_json(page):
    for path, anchor in re.findall(r"\]\(([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
        assert not path.startswith("../") or path.startswith("../examples"), "it is not installed"
    assert all(objects(page.stem))


def test_ci_runs_the_readmes_first_commands(repo_root):
    """One of them runs this test, so it cannot be run from here."""
    (script,) = examples("README", "sh")
    verbs = commands(script, "./bootstrap")
    assert len(verbs) == len(script.splitlines())
    in_ci = re.findall(r"\./bootstrap (.*)", (repo_root / ".ci/run").read_text())
    assert {" ".join(words) for words in verbs} <= {*in_ci}


def test_the_manifests(project):
    project.write("sn-build.json", objects("manifest")[0])
    assert "demo_unet_bs2_768x1344_fp16_sm_90a.engine" in project.run("list").stdout
    project.manifest(objects("README")[0])
    assert len(project.run("list").stdout.split()) == 8


def test_the_graphs(project):
    layers, counter = objects("graphs")
    (square,), (declared,) = objects("ops"), examples("ops", "cuda")
    body = "{ int i = blockIdx.x * 256 + threadIdx.x; if (i < count) y[i] = x[i] * x[i]; }"
    block = {"inputs": ["x"], "nodes": [graphs.node("mul", "y", "x", "x")], "outputs": ["y"]}
    project.write("square.cu", declared.replace(";", body))
    project.write("layers.json", layers)
    project.write("counter.json", counter)
    project.write(
        "square.json",
        graphs.graph(["rows"], {"x": ["rows", 64]}, [square], ["y"])
        | {"blocks": {"square": block}},
    )
    models = {
        name: {"graph": f"{name}.json", "matrix": {"rows": 3}} for name in ("layers", "square")
    }
    project.manifest(models | {"counter": {"graph": "counter.json"}}, matrix=TARGET)
    project.run("--splat")

    def run(model, x, *options):
        save_file({"x": x}, project.dir / "x.safetensors")
        given = ["--device=cpu", "--splat", "--input=x.safetensors", "--output=y"]
        project.run("run", model, *given, *options)
        return load_file(project.dir / "y")

    x = np.arange(192, dtype=np.float32).reshape(3, 64) / 8
    assert run("layers", x)["hidden"].shape == x.shape
    assert (run("square", x)["y"] == x * x).all()
    assert (run("counter", x[0, :8], "--function=add")["sum"] == x[0, :8]).all()


def test_pins_tuning_and_profiling(project):
    config = BERT | {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 12}
    entry = {"graph": "bert", "config": config | {"num_hidden_layers": 1}, **objects("tuning")[0]}
    project.manifest({"encoder": entry}, matrix=TARGET | {"batch": 32, "seq": 128})
    project.run("--splat")
    assert "64x32 s12 split2" in project.run("inspect", *project.out.glob("*.snp")).stdout
    project.with_cards("90")
    sweep, profile = map(commands, examples("tuning", "sh"))
    project.run(*sweep[0], "--candidates=1")
    ((_, added),) = commands(examples("tuning", "sh")[0], "git")
    assert (project.dir / added).exists()
    project.run(*sweep[1], project.dir / "remote")
    project.run(*profile[0], "--splat")
    assert json.loads((project.dir / "trace.json").read_text())["traceEvents"]


def test_publishing(project, new_project, repo_root):
    shutil.copytree(repo_root / "examples/demo", project.dir, dirs_exist_ok=True)
    remote, pod = project.dir.parent / "bucket", new_project()
    manifest = json.loads((project.dir / "sn-build.json").read_text())
    manifest["models"]["encoder"]["matrix"] |= {"seq": 16, "arch": "sm_90a"}
    project.write("sn-build.json", manifest | {"remotes": [str(remote)]})
    script = examples("publishing", "sh")[0].replace("s3://bucket/models", str(remote))
    publish, lock, fetch = commands(script)
    project.run(*publish, "--weights")
    project.run(*lock)
    shutil.copy(project.dir / "sn-build.lock", pod.dir)
    pod.with_cards("90")
    assert [*pod.actions(*fetch).values()] == ["fetched"]


def test_quantizing(project):
    x = np.random.default_rng(0).normal(size=(32, 64)).astype(np.float32)
    save_file({"a.up_proj.weight": x, "a.down_proj.weight": x}, project.dir / "model.safetensors")
    said = project.run(*commands(examples("precision", "sh")[0])[0]).stdout
    assert re.search(r"q4tp.*up_proj", said) and re.search(r"q8_2f.*down_proj", said)


@pytest.fixture(scope="module")
def served(new_project, repo_root):
    """The demo's encoder and a streaming denoiser, with the inputs and results of the first."""
    project = new_project()
    shutil.copytree(repo_root / "examples/demo", project.dir, dirs_exist_ok=True)
    encoder = json.loads((project.dir / "sn-build.json").read_text())["models"]["encoder"]
    flood = {"graph": "flood", "config": FLOOD | {"num_layers": 1}}
    models = {
        "encoder": encoder | {"matrix": {"batch": 2, "seq": 16}},
        "flood": flood | {"matrix": {"frames": 8, "tokens": 32}},
    }
    project.manifest(models, matrix=TARGET)
    project.emulated()
    project.run(timeout=300)
    return project


PYTHON = """
import numpy as np
from safetensors.numpy import load_file
from support.models import error, flood_step

expected = load_file("expected.safetensors")
ids = expected["input_ids"][:1]
mask = np.ones_like(ids)
%s
assert error(hidden, expected["last_hidden_state"][:1]) < 0.01
context = sn_build.Model("sn-out", "flood", splat=True).context()
tokens, prompt_of_each_frame = np.ones((5, 40)), np.full((2, 3), 7)
inputs = flood_step(3, None, None)
%s
assert velocity.shape == inputs["x"].shape and np.isfinite(velocity).all()
"""


def test_python(served):
    pytest.importorskip("sn_build")
    call, bank, _needs_torch = examples("python", "python")
    program = PYTHON % (call, bank)
    env = served.env | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program], cwd=served.dir, env=env, check=True)


C = """
#include <sn.h>
#include <stdio.h>

int main(void)
{
    static float results[3 * 64], prompt[5 * 40];
    sn_tensor ids = {"input_ids", SN_I64, 2, {1, 3}, (int64_t[]){5, 6, 7}};
    sn_tensor hidden = {"last_hidden_state", SN_F32, 3, {1, 3, 64}, results};
    %s
    sn_options options = {SN_OPTIONS_VERSION, .weights.splat = true};
    sn_engine_open(&engine, "sn-out", "flood", &options, &err);
    sn_context_create(&context, engine, &err);
    sn_tensor tokens = {NULL, SN_F32, 2, {5, 40}, prompt}, text;
    {
        int64_t ids[] = {7, 7}, spans[4], rows = 2;
        sn_bank *bank;
        %s
        printf("%%d %%d", results[0] != 0, (int)(spans[3] - spans[2]));
    }
}
"""


def test_c(served, repo_root, build_dir):
    if "SN_SANITIZE:BOOL=ON" in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("the examples free nothing")
    source = served.write("user.c", C % tuple(examples("runtime", "c")))
    linking = [f"-L{build_dir}", f"-Wl,-rpath,{build_dir}", "-lsn", "-o", served.dir / "user"]
    subprocess.run(
        ["cc", "-Werror", f"-I{repo_root}/runtime/include", source, *linking], check=True
    )
    done = subprocess.run("./user", cwd=served.dir, env=served.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1 5", "")
