"""Whole models at full size: within twice PyTorch's own error in the dtype, both against f32."""

import copy
import os

import pytest

torch = pytest.importorskip("torch")
sn_build = pytest.importorskip("sn_build")
pytestmark = pytest.mark.gpu

from card import relative_error  # noqa: E402
from workloads import (  # noqa: E402
    cast_inputs,
    cast_weights,
    flood,
    generation,
    minilm,
    qwen3,
    smollm2,
    weights_of,
)

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
ANY_TEXT = {"batch": [{"min": 1, "max": 32}], "seq": [128, {"min": 1, "max": 512}]}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


def assert_as_accurate(project, store, entry, module, cases, arch, dtype, name):
    project.manifest({"m": entry}, matrix={"dtype": [dtype], "arch": [arch]})
    project.run("--cache", store, timeout=600)
    narrow = cast_weights(copy.deepcopy(module), DTYPES[dtype])
    exact = cast_weights(copy.deepcopy(narrow), torch.float32)
    model = sn_build.Model(project.out, weights=weights_of(narrow))
    for case in cases:
        inputs = cast_inputs(case, DTYPES[dtype], "cuda")
        wanted = exact(**cast_inputs(inputs, torch.float32, "cuda"))
        seen = inputs["attention_mask"].bool() if "attention_mask" in inputs else ...
        (got,) = model(**inputs).values()
        ours = relative_error(got[seen], wanted[seen])
        theirs = relative_error(narrow(**inputs)[seen], wanted[seen])
        print(f"{name} {arch} {dtype} {[*got.shape]}: {ours:.2e}, PyTorch {theirs:.2e}")
        assert ours <= 2 * theirs


def texts(module):
    padded = module.example(5, 77)
    padded["attention_mask"] = (
        torch.arange(77) < torch.tensor([[77], [3], [40], [64], [65]])
    ).long()
    return [module.example(1, 128), padded, module.example(9, 501)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_real_minilm(project, store, arch, dtype):
    import transformers

    source = os.environ.get("SN_TEST_MINILM", "sentence-transformers/all-MiniLM-L6-v2")
    module = minilm.module(torch.float32)
    real = transformers.AutoModel.from_pretrained(source, add_pooling_layer=False)
    module.inner.load_state_dict(real.state_dict())
    entry = minilm.entry(**ANY_TEXT)
    assert_as_accurate(project, store, entry, module, texts(module), arch, dtype, "minilm")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("workload", [qwen3, smollm2], ids=lambda w: w.graph)
def test_decoders(project, store, arch, dtype, workload):
    module, entry = workload.module(torch.float32), workload.entry(**ANY_TEXT)
    assert_as_accurate(project, store, entry, module, texts(module), arch, dtype, workload.graph)


def test_generation_layer(project, store, arch):
    module = generation.module(torch.float32)
    entry = generation.entry(seq=[{"min": 256, "max": 16384}], prefix=[{"min": 8, "max": 32768}])
    cases = [module.example(*size) for size in ((256, 8), (4096, 265), (300, 32768), (16384, 8))]
    assert_as_accurate(project, store, entry, module, cases, arch, "bf16", "sensenova")


@pytest.mark.parametrize("dtype", DTYPES)
def test_streaming_denoiser(project, store, arch, dtype):
    module, entry = flood.module(torch.float32), flood.entry(tokens=[32, 1024])
    cases = [module.example(*size) for size in ((120, 32), (120, 1000), (7, 20))]
    assert_as_accurate(project, store, entry, module, cases, arch, dtype, "flood")
