"""Every tile of every kernel against the CPU reference, on fresh inputs with poisoned outputs."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from support import emulated, graphs

torch = pytest.importorskip("torch")
sn_build = pytest.importorskip("sn_build")
pytestmark = pytest.mark.gpu

GUARD = 256
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
TOLERANCE = {"fp16": 1.5e-3, "bf16": 1.2e-2, "fp8": 7e-2}
ROWS = {"rows": ["1-20000"]}
PICTURE = {"batch": 2, "height": 9, "width": 11}
SEQUENCES = {axis: ["1-2000"] for axis in ("batch", "seq", "prefix")}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def project(project, store):
    project.env["SN_CACHE"] = str(store)
    return project


def tiles_of(project):
    sweeps = json.loads(project.run("tune", "-n", "--json").stdout)["shapes"][0]["sweeps"]
    return {s["site"]: sorted(c["tile"] for c in s["candidates"]) for s in sweeps}


def build_each_tile(project, graph, matrix, arch, dtype):
    """Builds models m0, m1 and so on, which between them have every tile at every site."""
    project.write("g.json", graph)
    top = {"matrix": {**matrix, "dtype": [dtype], "arch": [arch]}}
    entry = {"graph": "g.json", "fp8_attention": True}
    largest = {axis: str(sizes[0]).rpartition("-")[2] for axis, sizes in matrix.items()}
    project.manifest({"m": entry}, matrix=top["matrix"] | {a: int(n) for a, n in largest.items()})
    tiles = tiles_of(project)
    pins = [
        {site: own[i % len(own)] for site, own in tiles.items()}
        for i in range(max(map(len, tiles.values())))
    ]
    models = {f"m{i}": entry | {"tiles": {arch: own}} for i, own in enumerate(pins)}
    project.manifest(models, **top)
    project.run(timeout=600)
    return pins


def draw(model, axes):
    inputs = {}
    for port in model.description["functions"][0]["inputs"]:
        shape = [axes.get(extent) or int(extent) for extent in port["shape"]]
        if port["name"] == "spans":
            inputs["spans"] = torch.randint(-2, axes["seq"] + axes["prefix"] + 3, shape).sort()[0]
        elif port["dtype"] == "i64":
            inputs[port["name"]] = (torch.rand(shape) < 0.8).long()
        else:
            inputs[port["name"]] = torch.randn(shape).to(DTYPES[port["dtype"]])
    return inputs


def faults_of(model, inputs, wanted, tolerance):
    """What is wrong with each output, judged a row at a time so that one bad tile shows."""
    ports = {p["name"]: p for p in model.description["functions"][0]["outputs"]}
    rooms = {
        name: torch.full([x.numel() + 2 * GUARD], -7, device="cuda").to(
            DTYPES.get(ports[name]["dtype"], torch.int64)
        )
        for name, x in wanted.items()
    }
    out = {name: rooms[name][GUARD:-GUARD].view(x.shape) for name, x in wanted.items()}
    for x in out.values():
        x.fill_(float("nan") if x.is_floating_point() else -1)
    model.current.run(inputs, out=out)
    model.current.wait()
    for name, x in wanted.items():
        rows = x.float().flatten(0, -2)
        errors = (out[name].float().flatten(0, -2) - rows).norm(dim=1)
        sizes = rows.norm(dim=1)
        if not (errors <= 4 * tolerance * (sizes + sizes.mean())).all():
            yield f"{name}: {errors.norm() / sizes.norm():.2g}, worst row {errors.argmax()}"
        elif not errors.norm() <= tolerance * sizes.norm():
            yield f"{name}: {errors.norm() / sizes.norm():.2g}"
        if (rooms[name][:GUARD] != -7).any() or (rooms[name][-GUARD:] != -7).any():
            yield f"{name}: written out of bounds"


def check(project, names, points, tolerance):
    reference = sn_build.Model(project.out, names[0], device="cpu", splat=True)
    cases = []
    for axes in points:
        inputs = draw(reference, axes)
        wanted = reference(**inputs)
        cases.append([axes, *({k: x.cuda() for k, x in d.items()} for d in (inputs, wanted))])
    faults = []
    for name in names:
        model = sn_build.Model(project.out, name, splat=True)
        for axes, inputs, wanted in cases:
            try:
                faults += [(name, axes, f) for f in faults_of(model, inputs, wanted, tolerance)]
            except sn_build.Error as error:
                return [*faults, (name, axes, str(error))]
        if (status := model.current.status())["plain"]["failed"]:
            faults.append((name, None, status["reason"]))
    return faults


def check_each_tile(project, graph, matrix, points, arch, dtype):
    pins = build_each_tile(project, graph, matrix, arch, dtype)
    faults = check(project, [f"m{i}" for i in range(len(pins))], points, TOLERANCE[dtype])
    assert not faults, "\n".join(
        f"{a} {f} {[*pins[int(m[1:])].values()]}" for m, a, f in faults[:12]
    )


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_every_gemm_tile(project, arch, dtype):
    points = [{"rows": rows} for rows in (1, 65, 200, 777, 19001)]
    check_each_tile(project, graphs.GEMMS, ROWS, points, arch, dtype)


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize("width", [32, 64, 128])
def test_every_attention_tile(project, arch, width, dtype):
    sizes = [(1, 1, 1), (2, 63, 8), (3, 129, 265), (1, 700, 128), (70, 130, 9)]
    points = [dict(zip(SEQUENCES, size, strict=True)) for size in sizes]
    check_each_tile(project, graphs.attentions(width), SEQUENCES, points, arch, dtype)


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_cublaslt_takes_every_epilogue_and_follows_the_tensors(project, best_arch, dtype):
    project.write("g.json", graphs.GEMMS)
    top = {"matrix": {**ROWS, "dtype": [dtype], "arch": [best_arch]}}
    project.manifest({"m": {"graph": "g.json", "cublaslt": True}}, **top)
    pins = {site: "cublaslt" for site, own in tiles_of(project).items() if "cublaslt" in own}
    assert pins
    model = {"graph": "g.json", "cublaslt": True, "tiles": {best_arch: pins}}
    project.manifest({"m": model}, **top)
    project.run()
    # A size's second call is captured, and its third moves that graph to other tensors.
    points = [{"rows": rows} for rows in (1, 777, 777, 777, 19001)]
    assert not check(project, ["m"], points, TOLERANCE[dtype])


def test_every_norm_tile(project, arch):
    points = [{"rows": rows} for rows in (1, 33, 1001)]
    check_each_tile(project, graphs.NORMS, ROWS, points, arch, "fp16")


def test_random_graphs_are_fused_rightly(project, arch):
    seeds = range(60)
    for seed in seeds:
        project.write(f"{seed}.json", graphs.tangle(seed))
    matrix = {"batch": [3], "seq": [{"min": 2, "max": 70}], "dtype": ["fp16"], "arch": [arch]}
    project.manifest({f"m{seed}": {"graph": f"{seed}.json"} for seed in seeds}, matrix=matrix)
    project.run(timeout=600)
    points = [{"batch": 3, "seq": seq} for seq in (2, 37)]
    assert not [fault for seed in seeds for fault in check(project, [f"m{seed}"], points, 5e-3)]


def test_convolutions_and_pools(project, arch):
    project.write("g.json", graphs.IMAGES)
    matrix = {"batch": ["1-8"], "height": ["8-300"], "width": ["8-300"]}
    project.manifest({"m": {"graph": "g.json"}}, matrix=matrix | {"dtype": "fp16", "arch": arch})
    project.run()
    points = [dict(zip(matrix, size, strict=True)) for size in ((1, 8, 9), (3, 61, 130))]
    assert not check(project, ["m"], points, TOLERANCE["fp16"])


def test_every_convolution_tile(project, arch):
    matrix = {"batch": ["1-8"], "height": ["8-300"], "width": ["8-300"]}
    points = [dict(zip(matrix, size, strict=True)) for size in ((1, 8, 9), (3, 61, 130))]
    check_each_tile(project, graphs.CONVS, matrix, points, arch, "fp16")


@pytest.mark.parametrize("name, most", [("BLOCK", 9001), ("ATTENDED", 1501), ("NARROWED", 1501)])
def test_every_fp8_tile(project, arch, name, most):
    if arch in ("sm_80", "sm_86"):
        pytest.skip("this card has no fp8")
    points = [{"rows": n} for n in (1, 200, most)]
    check_each_tile(project, getattr(graphs, name), {"rows": [f"1-{most}"]}, points, arch, "fp8")


@pytest.mark.parametrize("width", [64, 128])
def test_every_fp8_attention_tile(project, arch, width):
    if arch in ("sm_80", "sm_86"):
        pytest.skip("this card has no fp8")
    matrix = {"batch": ["1-8"], "seq": ["1-2000"], "prefix": ["1-5000"]}
    points = [
        dict(zip(matrix, size, strict=True)) for size in ((1, 1, 1), (3, 129, 265), (2, 700, 4100))
    ]
    check_each_tile(project, graphs.long_attention(width), matrix, points, arch, "fp8")


def test_general_ops(project, arch):
    project.write("g.json", graphs.GENERAL)
    matrix = {"batch": ["1-8"], "seq": ["1-1000"]}
    project.manifest({"m": {"graph": "g.json"}}, matrix=matrix | {"dtype": "fp16", "arch": arch})
    project.run()
    points = [dict(zip(matrix, size, strict=True)) for size in ((1, 1), (2, 67), (3, 520))]
    assert not check(project, ["m"], points, TOLERANCE["fp16"])


def test_exact_refuses_only_the_large_numbers_that_are_there(project, best_arch):
    emulated.build(project, graphs.GUARDED, arch=best_arch, axes={"rows": 3})
    model = sn_build.Model(project.out, splat=True)
    assert (model(x=np.full((3, 5), 2.0**-13))["y"] == 2**23).all()
    with pytest.raises(sn_build.Error, match="y reached 16777216, and integer arithmetic"):
        model(x=np.full((3, 5), 2.0**-14))


def test_a_users_own_kernel_runs_between_ours(project, arch):
    project.write("square.cu", graphs.OWN_KERNEL_SOURCE)
    check_each_tile(project, graphs.OWN_KERNEL, ROWS, [{"rows": 301}], arch, "fp16")


SANITIZED = """
import sys, numpy as np, sn_build
inputs = dict(np.load(sys.argv[2]))
for name in sys.argv[3:]:
    sn_build.Model(sys.argv[1], name, splat=True)(**inputs)
"""


TOKENS = {"batch": 2, "seq": 197, "prefix": 11}
SUBJECTS = {
    "gemm": (graphs.GEMMS, ROWS, {"rows": 131}, "fp16"),
    "attention32": (graphs.attentions(32), SEQUENCES, TOKENS, "fp16"),
    "attention128": (graphs.attentions(128), SEQUENCES, TOKENS, "fp16"),
    "norm": (graphs.NORMS, ROWS, {"rows": 5}, "fp16"),
    "conv": (graphs.CONVS, {a: [n] for a, n in PICTURE.items()}, PICTURE, "fp16"),
    "general": (graphs.GENERAL, {"batch": [2], "seq": [67]}, {"batch": 2, "seq": 67}, "fp16"),
    "fp8": (graphs.BLOCK, ROWS, {"rows": 131}, "fp8"),
    "fp8-attention": (
        graphs.long_attention(128),
        SEQUENCES | {"prefix": ["1-5000"]},
        TOKENS | {"prefix": 265},
        "fp8",
    ),
}


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="no compute-sanitizer")
@pytest.mark.parametrize("subject", SUBJECTS)
def test_kernels_are_clean_under_the_sanitizer(project, arch, subject, build_dir):
    graph, matrix, axes, dtype = SUBJECTS[subject]
    pins = build_each_tile(project, graph, matrix, arch, dtype)
    names = [f"m{i}" for i in range(len(pins))]
    inputs = draw(sn_build.Model(project.out, "m0", device="cpu", splat=True), axes)
    np.savez(project.dir / "in.npz", **{k: x.float().numpy() for k, x in inputs.items()})
    for tool in ("memcheck", "racecheck", "synccheck"):
        command = ["compute-sanitizer", "--tool", tool, "--error-exitcode=9", "--print-limit=3"]
        command += ["python3", "-c", SANITIZED, project.out, project.dir / "in.npz", *names]
        env = {**project.env, "PYTHONPATH": str(build_dir / "python")}
        done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=200)
        assert done.returncode == 0, done.stdout[:2500] + done.stderr[-500:]
