"""`graph` models: what is fused, every target's limits, pins, and sharing of kernels."""

import json
import shutil
from collections import Counter

import pytest
from support import graphs
from support.models import BERT, FLOOD, GENERATION

QWEN3 = BERT | {
    "model_type": "qwen3",
    "hidden_size": 256,
    "head_dim": 128,
    "num_key_value_heads": 1,
}
TEXT = {"batch": [2], "seq": [48], "dtype": ["fp16"], "arch": ["sm_90a"]}
SHARED_KB = {
    "sm_80": 99,
    "sm_86": 99,
    "sm_89": 99,
    "sm_90": 227,
    "sm_90a": 227,
    "sm_100": 227,
    "sm_120": 99,
}


def plans(project):
    paths = [project.out / entry["path"] for entry in project.index()["artifacts"]]
    return [json.loads(project.run("inspect", path, "--json").stdout)["plan"] for path in paths]


def kernels_in_store(project):
    return sum("registers" in path.read_text() for path in project.cache.glob("records/*/*"))


@pytest.mark.parametrize(
    "graph, config, launches",
    [
        (
            "bert",
            BERT | {"hidden_size": 256, "num_attention_heads": 4},
            {"gemm": 8, "attention": 2, "rows": 5},
        ),
        ("qwen3", QWEN3, {"gemm": 9, "attention": 2, "rows": 6}),
        ("llama", QWEN3 | {"model_type": "llama"}, {"gemm": 9, "attention": 2, "rows": 6}),
        ("sensenova", GENERATION | {"hidden_size": 256}, {"gemm": 4, "attention": 1, "rows": 2}),
    ],
)
def test_a_layer_is_four_gemms_an_attention_and_two_norms(project, graph, config, launches):
    project.manifest({"m": {"graph": graph, "config": config}}, matrix=TEXT | {"prefix": [8]})
    project.run()
    (plan,) = plans(project)
    assert Counter(launch["class"] for launch in plan["functions"][0]["launches"]) == launches
    assert len(plan["kernels"]) <= 8 and len(plan["functions"][0]["slots"]) <= 6


def test_every_target_compiles_within_its_shared_memory(project):
    config = QWEN3 | {"num_hidden_layers": 1, "intermediate_size": 2048}
    matrix = {"batch": [16], "seq": [512], "dtype": ["bf16"], "arch": [*SHARED_KB]}
    project.manifest(
        {"m": {"graph": "qwen3", "config": config, "outputs": "last_hidden_state"}}, matrix=matrix
    )
    project.run(timeout=400)
    for limit, plan in zip(SHARED_KB.values(), plans(project), strict=True):
        assert 32 << 10 < max(kernel["shared"] for kernel in plan["kernels"]) <= limit << 10


def test_unusual_graphs_compile(project):
    project.write("square.cu", graphs.OWN_KERNEL_SOURCE)
    made = {"own": graphs.OWN_KERNEL, "state": graphs.COUNTER} | {
        f"t{i}": graphs.tangle(i) for i in range(3)
    }
    for name, graph in made.items():
        project.write(f"{name}.json", graph)
    models = {name: {"graph": f"{name}.json"} for name in made} | {
        "flood": {"graph": "flood", "config": FLOOD}
    }
    project.manifest(models, matrix=TEXT | {"rows": [9], "tokens": [32]})
    assert set(project.actions(timeout=400).values()) == {"compiled"}
    project.write("square.cu", graphs.OWN_KERNEL_SOURCE.replace("x[i] * x[i]", "x[i] * oops"))
    assert "the file square.cu changed" in project.run("explain").stdout
    assert '"oops" is undefined' in project.run(code=1).stderr


def test_a_new_bucket_or_version_compiles_no_kernel_and_bytes_do_not_depend_on_the_machine(
    project, new_project
):
    project.manifest({"m": {"graph": "bert", "config": BERT}}, matrix=TEXT)
    project.run()
    kernels, other = kernels_in_store(project), new_project()
    shutil.copy(project.dir / "sn-build.json", other.dir)
    other.run()
    assert other.index() == project.index()
    project.manifest(
        {"m": {"graph": "bert", "config": BERT}}, matrix=TEXT | {"seq": [48, 47]}, version="2"
    )
    assert set(project.actions().values()) == {"compiled"} and kernels_in_store(project) == kernels


def test_only_the_config_values_that_the_graph_reads_are_in_the_key(project):
    project.write("config.json", BERT)
    project.manifest({"m": {"graph": "bert", "config": "config.json"}}, matrix=TEXT)
    project.run()
    project.write("config.json", BERT | {"_name_or_path": "/somewhere"})
    assert project.run("explain").stdout.startswith("keep")
    project.write("config.json", BERT | {"num_hidden_layers": 3})
    assert "num_hidden_layers changed from 2 to 3" in project.run("explain").stdout


@pytest.mark.parametrize(
    "change, words",
    [
        ({"rope_scaling": {"rope_type": "yarn", "factor": 4}}, "yarn"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"hidden_act": "relu2"}, "relu2"),
        ({"architectures": ["Qwen3ForSequenceClassification"]}, "ForSequenceClassification"),
        ({"head_dim": 256}, "heads of up to 128, not 256"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(project, change, words):
    project.manifest({"m": {"graph": "qwen3", "config": QWEN3 | change}}, matrix=TEXT)
    done = project.run(code=None)
    assert done.returncode and words in done.stderr and not project.out.exists()


def test_a_decoder_with_no_head_gives_no_logits(project):
    config = QWEN3 | {"architectures": ["Qwen3Model"]}
    project.manifest(
        {"m": {"graph": "qwen3", "config": config}}, matrix=TEXT | {"seq": 8, "arch": "sm_80"}
    )
    project.run("--splat")
    said = project.run("inspect", "--json", *project.out.glob("*.snp")).stdout
    assert "last_hidden_state" in said and "logits" not in said and "lm_head" not in said
    assert "dry" in project.run("run", "-n", "--splat", code=2).stderr


def test_pins_are_held_to_and_a_tuned_choice_that_no_longer_fits_is_left_out(project):
    site, stem = "encoder.layer.*.intermediate.dense", "t_m_bs2_48_fp16_sm_90a"

    def pin(tiles):
        project.manifest(
            {"m": {"graph": "bert", "config": BERT, "tiles": {"sm_90a": tiles}}}, matrix=TEXT
        )

    def tune(tile):
        project.write(
            "sn-build.tune",
            {"format": 1, "targets": {"sm_90a": {"artifacts": {stem: {site: tile}}}}},
        )

    def labels():
        project.run()
        return [kernel["label"] for kernel in plans(project)[0]["kernels"]]

    pin({site: "128x129 s4"})
    assert "cannot take the tile" in project.run(code=None).stderr
    pin({site + "s": "128x128 s4"})
    assert f"no site called {site}s" in project.run(code=None).stderr
    tune("64x96 s4")
    pin({site: "128x128 s4"})
    assert "gemm 128x64, 128x128 s4" in labels()
    project.manifest({"m": {"graph": "bert", "config": BERT, "tiles": {"sm_86": {}}}}, matrix=TEXT)
    assert project.run().stderr.count("m pins tiles for sm_86, which its matrix lacks") == 1
    pin({})
    assert "gemm 128x64, 64x96 s4" in labels()
    tune("no such tile")
    assert f"the tuning of {site} changed" in project.run("explain").stdout
    assert "gemm 128x64, 64x96 s4" not in labels()


def test_no_nvrtc_is_needed_to_plan_and_its_lack_is_named(project):
    project.manifest({"m": {"graph": "bert", "config": BERT}}, matrix=TEXT)
    without = {"SN_NVRTC": "/nowhere/libnvrtc.so"}
    assert "compiling needs NVRTC" in project.run(env=without, code=1).stderr
    project.run()
    assert set(project.actions(env=without).values()) == {"kept"}


def test_cublaslt_is_taken_only_where_it_is_allowed_and_the_package_says_so(project):
    nodes = [graphs.linear("y", "x", 64, 64)]
    project.write("g.json", graphs.graph([], {"x": [8, 64]}, nodes, ["y"]))
    matrix = {"dtype": ["fp16"], "arch": ["sm_80"]}
    project.manifest({"m": {"graph": "g.json"}}, matrix=matrix)
    (sweep,) = json.loads(project.run("tune", "-n", "--json").stdout)["shapes"][0]["sweeps"]
    pinned = {"graph": "g.json", "tiles": {"sm_80": {sweep["site"]: "cublaslt"}}}

    def needs(model):
        project.manifest({"m": model}, matrix=matrix)
        project.run()
        described = project.run("inspect", "--json", "sn-out/t_m_fp16_sm_80.snp").stdout
        return json.loads(described).get("libraries")

    assert needs({"graph": "g.json", "cublaslt": True}) is None
    assert needs(pinned | {"cublaslt": True}) == ["cublasLt"]
    project.manifest({"m": pinned}, matrix=matrix)
    assert 'cannot take the tile "cublaslt"' in project.run(code=None).stderr


@pytest.mark.parametrize(
    "entry, words",
    [
        ({"matrix": {"seq": []}}, 'needs the axis "seq"'),
        ({"matrix": {"seq": [99999]}}, "seq is 99999"),
        ({"tiles": {"sm_90x": {}}}, "sm_90x"),
        ({"tiles": {"sm_90a": {"nowhere": "32x2"}}}, "no site called nowhere"),
    ],
)
def test_a_mistake_in_a_graphs_entry_is_found_before_anything_is_built(project, entry, words):
    project.manifest({"m": {"graph": "bert", "config": BERT} | entry}, matrix=TEXT)
    said = project.run("explain", code=2).stderr
    assert words in said and "sn-build.json:" in said and "models.m" in said
