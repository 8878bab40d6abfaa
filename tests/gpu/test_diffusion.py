"""The diffusion models at full width, and fp8, against PyTorch's own error, both against f32."""

import copy
import os

import numpy as np
import pytest
from support import emulated, encodings, graphs
from support.models import load_example

torch = pytest.importorskip("torch")
sn_build = pytest.importorskip("sn_build")
diffusers = pytest.importorskip("diffusers")
pytestmark = pytest.mark.gpu

import diffusion  # noqa: E402
from card import DEVICE, relative_error  # noqa: E402
from contest import our_step  # noqa: E402
from row_scaled import in_fp8  # noqa: E402
from safetensors.torch import save_file  # noqa: E402
from suite_precision import TOWERS, s2v  # noqa: E402
from workloads import cast_inputs, cast_weights, generation, minilm, qwen3, weights_of  # noqa: E402

DIMS = [(1024, 1024), (768, 1344)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def check(project, store, best_arch):
    def check(entry, module, call, cases, dtype, function=None, allowed=None):
        project.manifest({"m": entry}, matrix={"dtype": dtype, "arch": best_arch})
        project.run("--cache", store, timeout=600)
        kind = torch.float16 if dtype == "fp16" else torch.bfloat16
        narrow = cast_weights(module.to(DEVICE).requires_grad_(False), kind)
        exact = cast_weights(copy.deepcopy(narrow), torch.float32)
        peer, usual = (in_fp8(narrow), 1.25) if dtype == "fp8" else (narrow, 2)
        for case in cases:
            inputs = cast_inputs(case, kind, DEVICE)
            wanted = call(exact, **cast_inputs(inputs, torch.float32, DEVICE))
            got = our_step(project.out, "m", inputs, function, weights=weights_of(narrow))()
            ours, theirs = (relative_error(x, wanted) for x in (got, call(peer, **inputs)))
            print(f"{entry['graph']} {dtype} {[*got.shape]}: {ours:.2e}, PyTorch {theirs:.2e}")
            assert ours <= (allowed or usual) * theirs

    return check


def forward(module, **inputs):
    return module(**inputs)


def sdxl(name, graph, **matrix):
    with torch.device(DEVICE):
        module = diffusion.part(name)
    return {"graph": graph, "config": diffusion.config_of(module), "matrix": matrix}, module


@pytest.mark.parametrize("dtype", ["fp16", "fp8"])
def test_the_unet(check, dtype):
    entry, unet = sdxl("unet", "unet", batch=2, dims=DIMS)
    cases = [diffusion.unet_inputs(unet, 2, *dims) for dims in DIMS]
    check(entry, unet, diffusion.run_unet, cases, dtype, "step")


def test_the_unet_with_8_bit_weights(project, store, best_arch):
    entry, unet = sdxl("unet", "unet", batch=2, dims=DIMS)
    weights, path = weights_of(unet.half().requires_grad_(False)), project.dir / "q.safetensors"
    save_file(weights, project.dir / "w")
    project.run("quantize", "w", path, timeout=600)
    (project.dir / "w").unlink()
    models = {"whole": entry, "encoded": entry | {"quantized": True}}
    project.manifest(models, matrix={"dtype": "fp16", "arch": best_arch})
    project.run("--cache", store, timeout=600)
    for dims in DIMS:
        inputs = cast_inputs(diffusion.unet_inputs(unet, 2, *dims), torch.float16, DEVICE)
        whole, got = (our_step(project.out, m, inputs, "step", weights=path)() for m in models)
        error = relative_error(got, diffusion.run_unet(unet, **inputs))
        print(f"unet with 8-bit weights at {dims}: {error:.2e} from the unquantized")
        assert relative_error(got, whole) < 3e-3 and error < 0.03
    held = sn_build.Model(project.out, "encoded", device=DEVICE, weights=path).current.status()
    assert held["memory"]["weights"] < 0.7 * sum(x.nbytes for x in weights.values())


def test_the_vae(check):
    cases = [{"latents": torch.randn(1, 4, h // 8, w // 8) / 8} for h, w in DIMS]
    check(*sdxl("vae", "vae", batch=1, dims=DIMS), diffusion.run_vae, cases, "fp16")


@pytest.mark.parametrize(
    "name, output", [("text_encoder", "pooler_output"), ("text_encoder_2", "text_embeds")]
)
def test_the_text_encoders(check, name, output):
    entry, module = sdxl(name, "clip", batch=2)
    cases = [{"input_ids": torch.randint(49408, (2, 77))}]
    check(entry | {"outputs": output}, module, lambda m, **x: m(**x)[output], cases, "fp16")


def test_four_steps_from_prompt_to_picture(project, store, best_arch, repo_root):
    with torch.device(DEVICE):
        made = {name: diffusion.part(name).half() for name in diffusion.SDXL if name != "scheduler"}
    pipeline = diffusion.save_pipeline(
        project.dir, made | {"scheduler": diffusion.part("scheduler")}
    )
    sizes = ",".join(f"{height}x{width}" for height, width in DIMS)
    project.run("init", ".", f"--axis=dims={sizes}", "--arch", best_arch)
    project.run("--cache", store, timeout=900)
    example = load_example(repo_root / "examples/sdxl/sdxl.py")
    parts = example.open_parts(project.out, device=DEVICE)
    prompt = example.encode(
        parts, [np.random.default_rng(0).integers(49408, size=(2, 77))] * 2, True
    )

    def theirs(noise, dtype):
        return diffusion.run_pipeline(pipeline.to(dtype), prompt, noise, 4)

    for height, width in DIMS:
        noise = torch.randn(1, 4, height // 8, width // 8).half().float()
        got, wanted = example.draw(parts, prompt, noise.numpy(), 4, 5), theirs(noise, torch.float32)
        ours, peer = (
            relative_error(x, wanted) for x in (torch.tensor(got), theirs(noise, torch.float16))
        )
        print(f"4 steps at {height}x{width}: {ours:.2e}, PyTorch {peer:.2e}")
        assert ours <= 2 * peer


@pytest.mark.parametrize("dtype, loud", [("bf16", 1), ("fp16", 1), ("fp8", 1), ("fp16", 6)])
def test_s2v(check, dtype, loud):
    """When it is loud, attention's scores pass 100, and one channel is an outlier."""
    workload = s2v(**TOWERS | {"num_visual_blocks": 2}).at(height=256, width=256, seq=77)
    module = workload.module(torch.float32)
    for name, weight in module.named_parameters():
        if name.endswith(("query_norm.weight", "key_norm.weight")):
            weight *= loud
    module.mask_embeddings.weight[:, 7] *= loud**4
    check(workload.entry(), module, forward, [module.example(**workload.axes)], dtype, "step")


def test_s2v_with_fp8_attention(check):
    """PyTorch's attention stays in bf16, so twice its error is allowed."""
    workload = s2v(**TOWERS | {"num_visual_blocks": 2}).at(height=256, width=256, seq=77)
    module, entry = workload.module(torch.float32), workload.entry() | {"fp8_attention": True}
    check(entry, module, forward, [module.example(**workload.axes)], "fp8", "step", 2)


def test_the_real_minilm_in_fp8(check):
    workload = minilm.at(batch=4, seq=99)
    source = os.environ.get("SN_TEST_MINILM", "sentence-transformers/all-MiniLM-L6-v2")
    module = workload.module(torch.float32)
    module.inner = module.inner.from_pretrained(source, add_pooling_layer=False, use_cache=False)
    check(workload.entry(), module, forward, [module.example(**workload.axes)], "fp8")


@pytest.mark.parametrize("dtype", ["bf16", "fp8"])
def test_wan(check, dtype):
    wan = diffusers.WanTransformer3DModel(**diffusion.WAN | {"num_layers": 2})
    entry = {
        "graph": "wan",
        "config": diffusion.config_of(wan),
        "matrix": {"frames": 3, "dims": "480x832"},
    }
    case = {
        "hidden_states": torch.randn(1, 16, 3, 60, 104),
        "timestep": torch.tensor([700.0]),
        "encoder_hidden_states": torch.randn(1, 512, 4096),
    }
    check(entry, wan, lambda m, **x: m(**x).sample, [case], dtype, "step")


@pytest.mark.parametrize(
    "workload",
    [minilm.at(batch=4, seq=99), qwen3.at(batch=1, seq=300), generation.at(seq=999, prefix=77)],
    ids=lambda w: w.graph,
)
def test_transformers_in_fp8(check, workload):
    module = workload.module(torch.float32)
    check(workload.entry(), module, forward, [module.example(**workload.axes)], "fp8")


@pytest.mark.parametrize("encoding", ["q8row", "q8_2f", "q4tp"])
def test_encoded_weights_give_what_they_do_when_expanded_at_load(project, best_arch, encoding):
    workload = generation.at(seq=300, prefix=9)
    module = workload.module(torch.bfloat16)
    save_file(weights_of(module), project.dir / "w")
    project.run("quantize", "w", "q.safetensors", "--encoding", encoding)
    entry = workload.entry(dtype="bf16", arch=best_arch) | {"weights": "q.safetensors"}
    project.manifest({"whole": entry, "encoded": entry | {"quantized": True}})
    project.run(timeout=300)
    inputs = workload.inputs(module, torch.bfloat16)
    whole, encoded = (
        sn_build.Model(project.out, name, device=DEVICE) for name in ("whole", "encoded")
    )
    assert relative_error(*(m(**inputs)["hidden_states"] for m in (whole, encoded))) < 2e-3
    assert encoded.predict()["weights"] < 0.51 * whole.predict()["weights"]


def test_each_gguf_encoding_is_expanded_on_the_card(project, best_arch):
    # ggml's number, a block's elements and bytes, and where its fp16 scales lie
    kinds = [(8, 32, 34, [0]), (2, 32, 18, [0]), (3, 32, 20, [0, 2]), (6, 32, 22, [0])]
    kinds += [
        (7, 32, 24, [0, 2]),
        (12, 256, 144, [0, 2]),
        (13, 256, 176, [0, 2]),
        (14, 256, 210, [208]),
    ]
    tensors = []
    for kind, elements, size, scales in kinds:
        blocks = np.random.default_rng(kind).integers(
            256, size=(96 * 512 // elements, size), dtype=np.uint8
        )
        blocks[:, np.add(scales, 1)] = 0x10
        tensors.append((f"y{kind}.weight", kind, (96, 512), blocks.tobytes()))
    project.write("w.gguf", encodings.gguf(tensors))
    names = [f"y{kind[0]}" for kind in kinds]
    nodes = [graphs.linear(name, "x", 96, 512, False) for name in names]
    graph = graphs.graph(["rows"], {"x": ["rows", 512]}, nodes, names)
    plan = emulated.check(project, graph, "fp16", best_arch, {"weights": "w.gguf"}, rows=70)
    assert all("encoded" in weight for weight in plan["weights"])
