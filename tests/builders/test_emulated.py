"""The compiler's own kernels, run on the host by tests/emulator, against the CPU reference."""

import re

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import graphs
from support.emulated import LOOPS, build, check, draw_inputs, labels
from support.manual import examples


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.emulated()
    return project


@pytest.mark.parametrize("arch", LOOPS)
def test_gemms_and_their_epilogues(project, arch):
    check(project, graphs.GEMMS, arch=arch, rows=37)


@pytest.mark.parametrize("arch", LOOPS)
def test_attention(project, arch):
    check(project, graphs.attentions(32), "bf16", arch, batch=2, seq=70, prefix=11)


@pytest.mark.parametrize("tile", ["192x128", "128x80"])
def test_a_block_of_attention_goes_on_to_further_tiles(project, tile):
    shapes = {"q": ["batch", 200, 1, 32], "k": ["batch", 130, 1, 32]}
    graph = graphs.graph(["batch"], shapes, [graphs.node("attention", "a", "q", "k", "k")], ["a"])
    check(project, graph, "fp16", "sm_90a", {"tiles": {"sm_90a": {"a": tile}}}, batch=7)


@pytest.mark.parametrize("tile", ["128x160 s4 pair", "64x96 s4"])
def test_a_last_tile_is_moved_back_to_where_its_weight_ends(project, tile):
    nodes = [graphs.linear("head", "x", 301, 64), graphs.linear("classes", "x", 200, 64)]
    graph = graphs.graph(["rows"], {"x": ["rows", 64]}, nodes, ["head", "classes"])
    check(project, graph, "fp16", "sm_90a", {"tiles": {"sm_90a": {"head": tile}}}, rows=11)


@pytest.mark.parametrize("width", [128, 256])
def test_a_pair_may_straddle_two_columns_or_end_past_the_last_tile(project, width):
    nodes = [graphs.linear("k", "x", 256, 192), graphs.linear("v", "x", width, 192)]
    graph = graphs.graph(["rows"], {"x": ["rows", 192]}, nodes, ["k", "v"])
    pins = {"tiles": {"sm_90a": {"k": "64x128 s4 pair"}}}
    check(project, graph, "fp16", "sm_90a", pins, rows=150)


def test_warpgroups_take_turns_over_several_tiles(project):
    graph = graphs.graph(["rows"], {"x": ["rows", 192]}, [graphs.linear("y", "x", 480, 192)], ["y"])
    pins = {"tiles": {"sm_90a": {"y": "128x160 s4 turns"}}}
    check(project, graph, "fp16", "sm_90a", pins, rows=150)


@pytest.mark.parametrize("rows, launches", [(5, 2), (37, 1)])
def test_products_may_be_parted_for_some_of_a_range(project, rows, launches):
    nodes = [graphs.linear(out, "x", width, 64) for out, width in (("k", 64), ("v", 96))]
    graph = graphs.graph(["rows"], {"x": ["rows", 64]}, nodes, ["k", "v"])
    entry = {"tiles": {"sm_90a": {"k": {"8": "apart", "64": "64x32 s4"}}}}
    entry["matrix"] = {"rows": "1-64", "dtype": "fp16", "arch": "sm_90a"}
    listed = check(project, graph, "fp16", "sm_90a", entry, rows=rows)["functions"][0]["launches"]
    assert sum(eval(x["when"].replace("&&", " and "), {"rows": rows}) for x in listed) == launches


def test_exact_refuses_only_the_large_numbers_that_are_there(project):
    check(project, graphs.GUARDED, rows=3)
    save_file({"x": np.full((3, 5), 2.0**-14, np.float16)}, project.dir / "in.safetensors")
    said = project.run("run", "--input", "in.safetensors", "--splat", code=1).stderr
    assert "y reached 16777216, and integer arithmetic is exact only below 2^24" in said


def test_norms(project):
    check(project, graphs.NORMS, rows=5)


def test_convolutions_and_pools(project):
    plan = check(project, graphs.IMAGES, batch=2, height=9, width=6)
    passing = {weight["names"][0] for weight in plan["weights"] if weight.get("passing")}
    assert {"stem.weight", "plain.weight", "variance"} <= passing
    assert not {"point.weight", "stem.bias"} & passing


@pytest.mark.parametrize(
    "arch, tiles",
    [
        ("sm_90a", {"same": "64x32 s9", "down": "128x160 s3 pair", "lopsided": "64x32 s4 split2"}),
        ("sm_90", {"same": "128x128 w64x64 s2"}),
    ],
)
def test_convolutions_read_their_images_in_place(project, arch, tiles):
    pins = {"tiles": {arch: tiles}}
    plan = check(project, graphs.CONVS, "fp16", arch, pins, batch=2, height=21, width=13)
    assert sum(label.startswith("conv") for label in labels(plan)) == 4
    assert [label for label in labels(plan) if label.startswith("rows")] == [
        "rows 128",  # `raised`
        "rows 192",  # the two pieces' moments
        "rows 192",  # the norm
    ]


@pytest.mark.parametrize(
    "arch, tiles",
    [
        ("sm_90a", {"gate": "128x256 s4 pair", "k": "64x32 s2 split2"}),
        ("sm_90a", {"k": "64x224 s4 pair"}),
        ("sm_90", {"k": "128x128 w64x64 s2"}),
    ],
)
def test_fp8_is_narrowed_by_the_kernel_that_makes_it(project, arch, tiles):
    plan = check(project, graphs.BLOCK, "fp8", arch, {"tiles": {arch: tiles}}, rows=150)
    assert labels(plan) == [
        "norm 256",
        "fp8 gemm 2x384x256",
        "fp8 gemm 256x384",
        "fp8 gemm 64+96x256",
    ]


@pytest.mark.parametrize("arch", LOOPS)
def test_attention_narrows_its_own_result(project, arch):
    pins = {"tiles": {"sm_90a": {"y64": "64x32 s2 split2"}}}
    plan = check(project, graphs.ATTENDED, "fp8", arch, pins, rows=70)
    assert labels(plan)[1:] == [
        label for w in (32, 64, 128) for label in (f"attention {256 // w}x{w}", "fp8 gemm 96x256")
    ]


@pytest.mark.parametrize("tile", ["32x5", "128x2"])
def test_a_norm_narrows_rows_that_end_within_a_tile(project, tile):
    pins = {"tiles": {"sm_90a": {"short_norm": tile}}}
    assert len(labels(check(project, graphs.NARROWED, "fp8", "sm_90a", pins, rows=9))) == 4


@pytest.mark.parametrize("arch", LOOPS)
def test_scales_have_room_where_an_axis_gives_the_width(project, arch):
    nodes = [graphs.node("rms_norm", "u", "x", eps=1e-6), graphs.linear("u", "u", 256, 256)]
    nodes += [graphs.node("gelu", "u", "u"), graphs.linear("y", "u", 32, 256)]
    graph = graphs.graph(["rows", "width"], {"x": ["rows", "width"]}, nodes, ["y"])
    check(project, graph, "fp8", arch, rows=130, width=256)


def test_a_norm_that_is_also_a_residual_is_narrowed_in_its_own_launch(project):
    nodes = [graphs.node("layer_norm", "u", "x", {"gain": [128]}, {"bias": [128]}, eps=1e-5)]
    nodes += [graphs.linear("y", "u", 128, 128), graphs.node("add", "y", "y", "u")]
    plan = check(project, graphs.graph(["rows"], {"x": ["rows", 128]}, nodes, ["y"]), "fp8", rows=9)
    assert len(labels(plan)) == 2


@pytest.mark.parametrize("outputs, narrowings", [(["y", "z"], 0), (["y", "z", "a"], 1)])
def test_an_attention_with_several_users_runs_once(project, outputs, narrowings):
    nodes = [graphs.node("attention", "a", *({name: [1, 9, 2, 64]} for name in "qkv"))]
    for out, shape in (("y", [9, 128]), ("z", [1, 9, 128])):
        nodes += [graphs.node("reshape", out, "a", shape=shape), graphs.linear(out, out, 32, 128)]
    graph = graphs.graph(["rows"], {"x": [32]}, nodes, outputs)
    made = labels(check(project, graph, "fp8", rows=1))
    assert made.count("attention 2x64") <= 1 and made.count("rows 128") == narrowings


@pytest.mark.parametrize("width", [64, 128])
@pytest.mark.parametrize("arch", LOOPS)
def test_long_attention_takes_its_operands_in_fp8(project, arch, width):
    matrix = {"batch": 2, "seq": 70, "prefix": "290-4096", "dtype": "fp8", "arch": arch}
    entry = {"fp8_attention": True, "matrix": matrix}
    plan = check(
        project, graphs.long_attention(width), "fp8", arch, entry, batch=2, seq=70, prefix=301
    )
    wanted = {f"fp8 attention 4x{width}", f"fp8 attention 2x{width}", f"attention 4x{width}"}
    assert {label for label in labels(plan) if "attention" in label} == wanted


def test_a_target_with_no_fp8_is_refused(project):
    project.manifest({"m": {"graph": "bert"}}, matrix={"dtype": ["fp8"], "arch": ["sm_86"]})
    assert "sm_86 has no fp8" in project.run(code=2).stderr


def test_an_overflow_of_fp16_is_named_and_a_scale_mends_it(project):
    nodes = [
        graphs.linear("wide", "x", 64, 64),
        graphs.node("mul", "wide", "wide", 1000),
        graphs.linear("back", "wide", 64, 64),
        graphs.node("add", "y", "back", "wide"),
        graphs.node("layer_norm", "y", "y", eps=1e-5),
    ]
    graph, axes = graphs.graph(["rows"], {"x": ["rows", 64]}, nodes, ["y"]), {"rows": 9}
    run = ["run", "--splat", "--input", "in.safetensors", "--check"]
    draw_inputs(project, build(project, graph, axes=axes), axes, scale=100)
    said = project.run(*run, code=1).stderr
    (printed,) = examples("precision", "text")
    advice = re.fullmatch(r"\S+ reached \d+(.*)\n", printed)[1]
    assert re.search(rf"wide reached \d+{re.escape(advice)}", said), said
    build(project, graph, axes=axes, scales={"wide": 64})
    assert "agree" in project.run(*run).stderr
    project.manifest(
        {"m": {"graph": "g.json", "scales": {"wied": 64}}},
        matrix=axes | {"dtype": "fp16", "arch": "sm_90"},
    )
    assert 'did you mean "wide"' in project.run(code=2).stderr


def test_general_ops(project):
    check(project, graphs.GENERAL, batch=2, seq=67)


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs(project, seed):
    check(project, graphs.tangle(seed), batch=3, seq=7)
