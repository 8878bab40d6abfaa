"""From a PyTorch module to a package, on the CPU reference and on the emulated kernels."""

import collections
import json

import pytest
from support.models import error

torch = pytest.importorskip("torch")
sn_build = pytest.importorskip("sn_build")
pytestmark = pytest.mark.peers

import transformers  # noqa: E402
from foreign import BATCH, FOREIGN, SEQ  # noqa: E402
from safetensors.torch import save_file  # noqa: E402
from torch import nn  # noqa: E402
from torch.export import Dim  # noqa: E402

SMALL = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 3}
TEXT = SMALL | {"num_attention_heads": 2, "vocab_size": 100, "use_cache": False}
DECODER = TEXT | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
TEXT_SHAPES = dict.fromkeys(["input_ids", "attention_mask"], {0: BATCH, 1: SEQ})


def small(kind, attention="sdpa", **config):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **config)
    return transformers.AutoModel.from_config(config, attn_implementation=attention).eval()


def padded(batch, seq):
    lengths = torch.linspace(seq, 1, batch).long()[:, None]
    return {
        "input_ids": torch.randint(2, 100, (batch, seq)),
        "attention_mask": (torch.arange(seq) < lengths).long(),
    }


def on_cpu(project):
    """Builds only the widest package."""
    widest = project.run("list", "--arch=sm_80").stdout.split()[-1]
    project.run(widest.removesuffix(".snp"), timeout=600)
    return sn_build.Model(project.out, device="cpu")


def graph_of(project):
    return json.loads((project.dir / "graph.json").read_text())


@pytest.mark.parametrize("name", FOREIGN)
def test_real_models_agree_at_another_shape(project, name):
    foreign = FOREIGN[name]
    module = foreign.module(real=True)
    sn_build.export(module, foreign.inputs(2), project.dir, dynamic_shapes=foreign.dynamic_shapes())
    inputs = {key: x[:, :37] if x.ndim == 2 else x for key, x in foreign.inputs(3).items()}
    (got,) = on_cpu(project)(**inputs).values()
    assert error(got, module(**inputs)[0]) < 1e-4
    assert "agrees" in project.run("run", "model", "--expect", "example.safetensors").stderr


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_what_was_spelled_out_is_recognised_and_layers_become_one_block(project, attention):
    sn_build.export(
        small("qwen3", attention, **DECODER), padded(2, 9), project.dir, dynamic_shapes=TEXT_SHAPES
    )
    graph = graph_of(project)
    (block,) = graph["blocks"].values()
    counts = collections.Counter(node["op"] for node in block["nodes"])
    assert [counts[op] for op in ("rms_norm", "rope", "attention", "transpose", "matmul")] == [
        4,
        2,
        1,
        0,
        0,
    ]
    (attend,) = (node for node in block["nodes"] if node["op"] == "attention")
    assert attend["causal"] and len(attend["in"]) == 4
    assert [node["repeat"] for node in graph["nodes"] if "repeat" in node] == [3]


@pytest.mark.parametrize(
    "kind, config",
    [
        ("mistral", DECODER | {"sliding_window": 40}),
        ("roberta", TEXT | {"max_position_embeddings": 520}),
        ("phi", TEXT),
    ],
)
def test_masks_and_positions_hold_far_from_the_example(project, kind, config):
    module, inputs = small(kind, **config), padded(3, 150)
    sn_build.export(module, padded(2, 9), project.dir, dynamic_shapes=TEXT_SHAPES)
    seen = inputs["attention_mask"].bool()
    with torch.no_grad():
        assert (
            error(on_cpu(project)(**inputs)["last_hidden_state"][seen], module(**inputs)[0][seen])
            < 1e-4
        )


def mixture():
    torch.manual_seed(0)
    layers = [nn.ConvTranspose2d(3, 8, 4, 2, 1), nn.BatchNorm2d(8), nn.PReLU()]
    layers += [nn.AvgPool2d(3, 2, 1, count_include_pad=False), nn.MaxPool2d(3, 2, ceil_mode=True)]
    layers += [nn.InstanceNorm2d(8), nn.PixelShuffle(2), nn.ReflectionPad2d(1), nn.Hardswish()]
    layers += [nn.Upsample(scale_factor=2, mode="bilinear"), nn.AdaptiveAvgPool2d(3), nn.Flatten()]
    return nn.Sequential(*layers, nn.LogSoftmax(-1)), torch.randn(2, 3, 10, 10)


@pytest.mark.parametrize(
    "make",
    [
        mixture,
        lambda: (
            small("gpt2", n_layer=2, n_embd=64, n_head=2, vocab_size=100, use_cache=False),
            padded(2, 9),
        ),
    ],
)
def test_the_kernels_agree_with_pytorch(project, make):
    sn_build.export(*make(), project.dir, dtype="fp16")
    project.emulated()
    project.run("--arch=sm_90a", timeout=600)
    said = project.run("run", "model", "--expect", "example.safetensors").stderr
    assert "agrees" in said and "CPU" not in said


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(32, 32)
        self.register_buffer("gain", torch.rand(32), persistent=False)

    def forward(self, x, tables, power=1):
        y = self.dense(x * tables[0] + tables[1]) * self.gain.exp() + torch.tensor([0.5, 2]).repeat(
            16
        )
        return y**power, None


def test_a_recorded_layer_drops_into_the_swap(project, caplog):
    layers = [Block() for _ in range(3)]

    @torch.no_grad()
    def pipeline(x, power=2):
        for layer in layers:
            x, nothing = layer(x, (x[:1].tanh(), x[:1].sigmoid()), power=power)
            assert nothing is None
        return x

    with sn_build.record(layers[0]) as call:
        pipeline(torch.randn(4, 32))
    sn_build.export(layers[0], call, project.dir, dynamic_shapes={"x": {0: 2 * Dim("pairs")}})
    assert [*graph_of(project)["inputs"]] == ["x", "tables_0", "tables_1"]
    on_cpu(project)
    caplog.clear()
    x = torch.randn(10, 32)
    wanted = [pipeline(x), pipeline(x, 1)]
    swap = sn_build.swap_layers(layers, project.out, cpu=True)
    assert error(pipeline(x), wanted[0]) < 1e-4 and (swap.swapped, caplog.messages) == (3, [])
    assert torch.equal(pipeline(x, 1), wanted[1]) and "power" in caplog.text


class Odd(nn.Module):
    def forward(self, x):
        y = x.sort()[0] + 1
        return torch.lgamma(y)


def test_every_op_that_cannot_be_translated_is_named_and_nothing_is_written(tmp_path):
    with pytest.raises(
        sn_build.Error, match=r"sort, at .*test_export.py:\d+: y = .*\n *lgamma, at"
    ):
        sn_build.export(Odd(), torch.rand(2, 3), tmp_path / "odd")
    assert not [*tmp_path.iterdir()]


class Fickle(nn.Module):
    def forward(self, x):
        return x + 1 if torch.compiler.is_exporting() else x


def test_a_graph_that_differs_from_its_module_is_refused(tmp_path):
    with pytest.raises(sn_build.Error, match="output_0 differs"):
        sn_build.export(Fickle(), torch.rand(2, 3), tmp_path / "fickle")
    assert not [*tmp_path.iterdir()]


def test_a_second_export_keeps_what_was_added_and_no_other_folder_is_written_in(project, tmp_path):
    module, x = nn.Linear(8, 8), torch.rand(2, 8)
    sn_build.export(module, x, project.dir)
    project.write(
        "sn-build.json",
        json.loads((project.dir / "sn-build.json").read_text()) | {"remotes": ["there"]},
    )
    sn_build.export(module, x, project.dir)
    assert "there" in (project.dir / "sn-build.json").read_text()
    (tmp_path / "model.safetensors").write_text("precious")
    with pytest.raises(sn_build.Error, match="another folder"):
        sn_build.export(module, x, tmp_path)


class Dropping(nn.Module):
    def __init__(self, layer_idx):
        super().__init__()
        self.layer_idx, self.inner = layer_idx, nn.Linear(8, 8)
        self.act, self.norm, self.drop = nn.SiLU(), nn.LayerNorm(8), nn.Dropout(0.5)

    def forward(self, x):
        return x + self.drop(self.act(self.norm(self.inner(x))))


def test_a_layer_that_is_not_what_was_exported_runs_its_own_code(project):
    layers, x = [Dropping(i).eval().requires_grad_(False) for i in range(6)], torch.randn(4, 8)
    sn_build.export(layers[0], x, project.dir)
    on_cpu(project)
    layers[1].act = nn.GELU()
    layers[2].norm.eps = 0.5
    layers[3].inner.adapter = nn.Linear(8, 1).requires_grad_(False)
    layers[4].inner.register_forward_hook(lambda *call: 2 * call[2])
    wanted = [layer(x) for layer in layers]
    swap = sn_build.swap_layers(layers, project.out, cpu=True)
    assert all(error(layer(x), y) < 1e-4 for layer, y in zip(layers, wanted, strict=True))
    layers[5].train()(x)
    assert swap.swapped == 2
    words = ["act is GELU, not SiLU", "eps of norm", "inner.adapter", "has a hook", "training"]
    assert all(word in reason for word, reason in zip(words, swap.fallbacks, strict=True))


def leaky(slope):
    return lambda x: nn.functional.leaky_relu(x, slope)


class Varied(nn.Module):
    def __init__(self, dilation=1, act=None, limit=None, order=(0, 1, 2, 3)):
        super().__init__()
        self.conv = nn.Conv1d(4, 4, 3, padding=dilation, dilation=dilation)
        self.act, self.limit = act or leaky(0.1), limit
        self.register_buffer("order_index", torch.tensor(order))

    def forward(self, x):
        x = self.act(self.conv(x[:, self.order_index]))
        return x if self.limit is None else x.clamp(max=self.limit)


def test_the_swap_sees_tuples_functions_and_folded_tensors(project):
    odd = {"dilation": 2, "act": leaky(0.9), "limit": 0.1, "order": (3, 2, 1, 0)}
    layers = nn.Sequential(Varied(), Varied(), *(Varied(**{k: x}) for k, x in odd.items()))
    layers, x = layers.eval().requires_grad_(False), torch.randn(1, 4, 9)
    sn_build.export(layers[0], x, project.dir)
    on_cpu(project)
    wanted, swap = (
        [layer(x) for layer in layers],
        sn_build.swap_layers(layers, project.out, cpu=True),
    )
    assert all(error(layer(x), own) < 1e-4 for layer, own in zip(layers, wanted, strict=True))
    assert swap.swapped == 2 and len(swap.fallbacks) == 4


def test_a_layers_own_hook_runs_once(project):
    layer, x = nn.Linear(8, 8).requires_grad_(False), torch.randn(2, 8)
    layer.register_forward_hook(lambda *call: 2 * call[2])
    sn_build.export(layer, x, project.dir)
    on_cpu(project)
    wanted, swap = layer(x), sn_build.swap_layers([layer], project.out, cpu=True)
    assert error(layer(x), wanted) < 1e-4 and "with a hook" in str(swap.fallbacks)


class Calling(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleDict(parts)

    def forward(self, x):
        return self.function(x, **self.parts)


@pytest.mark.parametrize(
    "taken",
    [
        lambda b, s: s % 4 == 0,
        lambda b, s: s == 300,
        lambda b, s: s > 50 * b,
        lambda b, s: s * b > 100_000,
    ],
    ids=["multiple", "one size", "a ratio", "a product"],
)
def test_a_branch_on_a_size_within_the_range_is_refused(tmp_path, taken):
    module = Calling(lambda x: x * 2 if taken(*x.shape) else x * 3)
    shapes = {"x": {0: Dim.AUTO, 1: Dim.AUTO}}
    with pytest.raises(sn_build.Error, match="differs from the module's, with"):
        sn_build.export(module, torch.rand(3, 9), tmp_path, dynamic_shapes=shapes)


@pytest.mark.parametrize(
    "keep, inputs",
    [(lambda x: (x != 0) & (x != 99), 6), (lambda x: x == 1, 4)],
    ids=["a bias", "a key mask"],
)
def test_a_mask_that_names_other_values_keeps_them(project, keep, inputs):
    def attend(ids, table):
        x = table(ids)[:, None]
        return nn.functional.scaled_dot_product_attention(x, x / 9, x, keep(ids)[:, None, None])

    module = Calling(attend, table=nn.Embedding(100, 32)).requires_grad_(False)
    sn_build.export(module, torch.tensor([[1, 1, 1, 1, 0]]), project.dir)
    ids = torch.tensor([[1, 99, 2, 1, 0]])
    assert error(on_cpu(project)(x=ids)["output_0"], module(ids)) < 1e-4
    (node,) = (node for node in graph_of(project)["nodes"] if node["op"] == "attention")
    assert len(node["in"]) == inputs
    save_file({"x": ids, "output_0": module(ids)}, project.dir / "other.safetensors")
    project.emulated()
    project.run("--arch=sm_90a", timeout=600)
    said = project.run("run", "model", "--expect", "other.safetensors").stderr
    assert "agrees" in said and "CPU" not in said


@pytest.mark.parametrize(
    "function, large",
    [
        (lambda x: x % 1000, 123_456_789),
        (lambda x: (x * 100_003) % 977, 1001),
        (lambda x: x * x, 4097),
        (lambda x: (x == x.abs()).float(), 2**24 + 1),
        (lambda x: torch.cat([(x * x).int(), x.int()]).long(), 4097),
        (lambda x: torch.sub(x * 0 + 16_777_215, x.abs(), alpha=3), 5_592_407),
        (lambda x: x.argmax(0, True), 2**24 + 1),
    ],
    ids=["an input", "a step", "a result", "a comparison", "a cast", "alpha", "the largest"],
)
def test_an_integer_that_f32_would_round_fails_the_call(project, function, large):
    sn_build.export(Calling(function), torch.tensor([1, 2, 3]), project.dir)
    model, x = on_cpu(project), torch.tensor([-90, 0, 160])
    assert torch.equal(model(x=x)["output_0"], function(x))
    with pytest.raises(sn_build.Error, match=r"exact only below 2\^24"):
        model(x=torch.tensor([5, 6, large]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x != 0) * (x * 2**40).float(),
        lambda x: torch.where(x > 0, x, 2**63 - 1).argmin(0, True),
        lambda x: x.masked_fill(x == 0, 2**31 - 1).min(0, True)[0],
        lambda x: (torch.where(x > 9, x, 10**9) <= x).float(),
        lambda x: torch.where(x < 8, x, 8 + (x.abs() / 8).log().long()),
        lambda x: (x.to(torch.uint8) * 7 + 1).long() + (x.to(torch.int8) - 100).long(),
    ],
    ids=["as floats", "argmin", "min", "one side", "a discarded log of 0", "8 bits"],
)
def test_large_integers_that_decide_nothing_pass_and_narrow_ones_wrap(project, function):
    sn_build.export(Calling(function), torch.tensor([1, 2, 3, 4]), project.dir)
    x = torch.tensor([0, 200, 7, -300])
    assert torch.equal(on_cpu(project)(x=x)["output_0"], function(x))


def test_attention_with_no_heads_takes_a_range_of_batches(project):
    module = Calling(lambda x, a: a(x, x, x)[0], a=nn.MultiheadAttention(32, 2, batch_first=True))
    shapes = {"x": {0: Dim("batch", max=8)}}
    sn_build.export(module.eval(), torch.rand(2, 5, 32), project.dir, dynamic_shapes=shapes)
    x = torch.randn(7, 5, 32)
    assert error(on_cpu(project)(x=x)["output_0"], module(x).detach()) < 1e-4


def test_a_cast_to_16_bits_by_name(project):
    module = Calling(lambda x, a: a(x.to(torch.bfloat16)), a=nn.Linear(8, 8)).bfloat16()
    sn_build.export(module, x := torch.rand(2, 8), project.dir, dtype=torch.float16)
    assert error(on_cpu(project)(x=x)["output_0"], module(x).detach().float()) < 1e-2


def test_a_second_export_keeps_the_sizes_that_were_set(tmp_path):
    def export(most):
        shapes = {"input": {0: Dim("batch", max=most), 1: Dim("dims")}}
        sn_build.export(nn.Linear(8, 8), torch.rand(2, 3, 8), tmp_path, dynamic_shapes=shapes)
        return json.loads(path.read_text())

    path = tmp_path / "sn-build.json"
    manifest = export(16)
    own = {"dims_size": [4, 9], "dtype": ["fp16", "fp8"], "arch": ["sm_90a"]}
    manifest["models"]["model"]["matrix"] |= own | {"batch": [4, {"min": 1, "max": 16}]}
    path.write_text(json.dumps(manifest))
    assert export(32)["models"]["model"]["matrix"] == own | {"batch": [4, {"min": 1, "max": 32}]}
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1
    path.write_text('{"name": "x",}')
    with pytest.raises(sn_build.Error, match="sn-build.json: .* line 1"):
        export(32)
