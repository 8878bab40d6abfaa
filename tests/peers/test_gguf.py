"""GGUF files that the `gguf` package writes, decoded on the host and in the kernels."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import graphs
from support.models import error

pytestmark = pytest.mark.peers
gguf = pytest.importorskip("gguf")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

Type = gguf.GGMLQuantizationType
# Where each block has its f16 scales, which must be finite; its other bytes may be anything.
SCALES = {"Q8_0": [0], "Q4_0": [0], "Q5_0": [0], "Q4_1": [0, 2], "Q5_1": [0, 2]}
SCALES |= {"Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}
ROWS, COLUMNS = 32, 512


def write(path, architecture, tensors):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_token_list(["a", "b"])
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(dice, name):
    if name not in SCALES:
        return gguf.quantize(dice.normal(size=(ROWS, COLUMNS)).astype(np.float32), Type[name])
    count, size = gguf.GGML_QUANT_SIZES[Type[name]]
    blocks = dice.integers(256, size=(ROWS * COLUMNS // count, size), dtype=np.uint8)
    for at in SCALES[name]:
        blocks[:, at : at + 2] = dice.normal(0, 1e-3, (len(blocks), 1)).astype("<f2").view(np.uint8)
    return blocks.reshape(ROWS, -1)


def test_each_type_decodes_as_the_package_has_it(project):
    dice, names = np.random.default_rng(0), [*SCALES, "F16", "BF16", "F32"]
    tensors = {f"{name}.weight": (random_blocks(dice, name), Type[name]) for name in names}
    write(project.dir / "w.gguf", "test", tensors)
    nodes = [graphs.linear(name, "x", ROWS, COLUMNS, False) for name in names]
    project.write("g.json", graphs.graph([], {"x": [COLUMNS, COLUMNS]}, nodes, names))
    save_file({"x": np.eye(COLUMNS, dtype=np.float16)}, project.dir / "x.safetensors")
    project.emulated()
    for entry, device in (({}, "cpu"), ({}, "cuda"), ({"quantized": False}, "cuda")):
        model = {"graph": "g.json", "weights": "w.gguf", **entry}
        project.manifest({"m": model}, matrix={"dtype": "fp16", "arch": "sm_90a"})
        project.run(timeout=300)
        project.run("run", "--device", device, "--input", "x.safetensors", "--output", "y")
        for name, got in load_file(project.dir / "y").items():
            wanted = gguf.dequantize(*tensors[f"{name}.weight"])
            assert ((wanted if device == "cpu" else wanted.astype(np.float16)) == got.T).all(), name


def test_a_llama_in_gguf_gives_what_transformers_does_with_that_file(project):
    config = transformers.LlamaConfig(
        vocab_size=96,
        hidden_size=128,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).requires_grad_(False)
    names, tensors = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2), {}
    for name, x in model.state_dict().items():
        kind = Type.Q8_0 if x.ndim == 2 else Type.F32
        blocks = gguf.quantize(x.numpy(), kind)
        x.copy_(torch.tensor(gguf.dequantize(blocks, kind)))
        if "q_proj" in name or "k_proj" in name:  # llama.cpp interleaves each head's halves
            blocks = blocks.reshape(-1, 2, 16, blocks.shape[1]).swapaxes(1, 2).reshape(blocks.shape)
        tensors[names.get_name(name, [".weight"])] = blocks, kind
    write(project.dir / "model.Q8_0.gguf", "llama", tensors)
    project.write("config.json", config.to_json_string())
    project.run("init", ".", "--axis=batch=1", "--axis=seq=9", "--arch=sm_80")
    project.run(timeout=300)
    ids = torch.arange(9)[None] * 7
    np.save(project.dir / "ids.npy", ids.numpy())
    project.run("run", "--device=cpu", "--input", "input_ids=ids.npy", "--output", "y")
    assert error(load_file(project.dir / "y")["logits"], model(ids).logits) < 1e-4
    model.save_pretrained(project.dir / "plain")
    run = ["run", "--device=cpu", "--input", "input_ids=ids.npy", "--weights", "plain"]
    assert "blk.0.attn_q.weight" in project.run(*run, code=1).stderr
