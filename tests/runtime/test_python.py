"""The Python package, state and prompt banks, on the CPU reference."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from support import graphs
from support.models import BERT, FLOOD, check_bank, error, flood_step, random_weights

sn_build = pytest.importorskip("sn_build")
IDS = np.array([[5, 9, 2, 77]])


@pytest.fixture(scope="module")
def out(new_project):
    project = new_project()
    project.write("counter.json", graphs.COUNTER)
    models = {
        "bert": {"graph": "bert", "config": BERT, "matrix": {"batch": [2], "seq": [8]}},
        "counter": {"graph": "counter.json", "matrix": {"rows": [4]}},
        "flood": {
            "graph": "flood",
            "config": FLOOD | {"num_layers": 1},
            "matrix": {"frames": [8], "tokens": [32]},
        },
    }
    project.manifest(models, matrix={"dtype": ["fp16"], "arch": ["sm_80"]})
    project.run(timeout=300)
    return project.out


def load(out, name, **options):
    return sn_build.Model(out, name, device="cpu", **(options or {"splat": True}))


@pytest.mark.cardless
def test_the_cpu_is_taken_only_when_asked_for(out):
    with pytest.raises(sn_build.Error) as refusal:
        sn_build.Model(out, "bert", splat=True)
    assert refusal.value.status is sn_build.Status.NO_DEVICE
    assert (
        sn_build.Model(out, "bert", splat=True, cpu_fallback=True).current.status()["mode"] == "cpu"
    )


def test_a_filter_takes_a_dtype_as_it_is_commonly_spelled(out):
    assert load(out, "bert", splat=True, filters={"dtype": "torch.float16"}).description["packages"]
    with pytest.raises(sn_build.Error, match="no artifact has dtype=bfloat16"):
        load(out, "bert", splat=True, filters={"dtype": "bfloat16"})


def test_an_empty_input_is_refused_by_its_axis(out):
    with pytest.raises(sn_build.Error, match="batch"):
        load(out, "bert")(input_ids=np.zeros((0, 8), int))


def test_a_call_with_no_inputs_names_what_is_missing(out):
    with pytest.raises(sn_build.Error, match="input_ids"):
        load(out, "bert")()


def test_lists_views_and_read_only_arrays_are_taken(out):
    model = load(out, "bert")
    wanted = model(input_ids=IDS)["last_hidden_state"]
    frozen = np.broadcast_to(IDS, (1, 4))
    for given in (IDS.tolist(), np.repeat(IDS, 2, 1)[:, ::2], frozen, IDS.astype(">u2")):
        assert (model(input_ids=given, attention_mask=None)["last_hidden_state"] == wanted).all()
    with pytest.raises(sn_build.Error, match="seq is 9"):
        model(input_ids=np.zeros((1, 9), int))
    with pytest.raises(sn_build.Error, match='no output "logits"'):
        model.current.run({"input_ids": IDS}, out=["logits"])
    status = model.current.status()
    assert (status["padded"], status["refused"]) == (6, 1) and "batch=1, seq=4" in status["reason"]


def test_sets_of_weights_with_other_names(out):
    model = load(out, "bert", bind=False)
    with pytest.raises(sn_build.Error, match="must bring them"):
        model(input_ids=IDS)
    a, b = random_weights(model, 1), random_weights(model, 2)
    renamed = {"net." + name.replace("encoder.layer", "blocks"): x for name, x in a.items()}
    weights = model.weights(renamed, aliases={"encoder.layer.*": "blocks.*"}, prefix="net.")

    def result():
        return model.current.run({"input_ids": IDS}, weights=weights)["last_hidden_state"]

    first = result()
    assert (first == load(out, "bert", weights=a)(input_ids=IDS)["last_hidden_state"]).all()
    with pytest.raises(sn_build.Error, match="missing"):
        weights.replace(renamed)
    assert (result() == first).all()
    weights.replace(b)
    assert (result() != first).any()


def test_the_callers_config_is_matched(out):
    load(out, "bert", splat=True, config=BERT | {"hidden_act": "gelu", "transformers_version": "9"})
    for change in (
        {"layer_norm_eps": 1e-5},
        {"hidden_act": "relu"},
        {"num_attention_heads": 4},
        {"is_decoder": True},
    ):
        with pytest.raises(sn_build.Error, match=f"the config has {[*change][0]}"):
            load(out, "bert", splat=True, config=BERT | change)


def test_each_context_has_a_state_that_its_functions_share(out):
    model = load(out, "counter")
    context, other = model.context(), model.context()
    del model
    gc.collect()
    for step in (1, 2, 3):
        context.run({"x": np.full(8, step)}, function="add")
    assert (context.run({"x": np.full((3, 8), 2)}, function="scale")["y"] == 2 * 6 + 3).all()
    assert np.from_dlpack(other.state("total")).sum() == 0
    context.reset()
    assert np.from_dlpack(context.state("before")).sum() == 0


def test_a_bank_shares_drops_compacts_and_overflows(out):
    bank = load(out, "flood").context().bank("text", [8, 16])
    dice = np.random.default_rng(0)
    texts = {
        i: dice.normal(size=(n, 40)).astype(np.float32) for i, n in enumerate([3, 4, 5, 6, 20])
    }

    def place(*prompts):
        tokens, spans = bank.place(prompts)
        held = np.from_dlpack(tokens)
        for prompt, (start, end) in zip(prompts, spans, strict=True):
            assert (held[start:end] == texts[prompt]).all()
        assert held.any(1).sum() == bank.status()["active_tokens"]
        return len(held), bank.status()["uploads"], bank.status()["compactions"]

    texts[9] = texts[0].copy()
    for prompt, tokens in texts.items():
        bank.set(prompt, tokens)
    assert place(0, 9, 1) == (8, 2, 0)
    bank.set(1, texts[1])
    assert place(9, 1, 2) == (16, 3, 0)
    assert place(9, 2, 3) == (16, 4, 1)
    assert place(3) == (8, 4, 2)
    texts[3] = -texts[3]
    bank.set(3, texts[3])
    assert place(3) == (8, 5, 2)
    assert place(3, 4) == (26, 6, 2)
    assert {k: bank.status()[k] for k in ("overflows", "peak_tokens", "drops")} == {
        "overflows": 1,
        "peak_tokens": 26,
        "drops": 4,
    }
    with pytest.raises(sn_build.Error, match="no prompt 0"):
        place(0)
    bank.reset()
    bank.set(0, texts[0])
    assert place(0) == (8, 7, 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_bank_holds_each_prompt_through_random_comings_and_goings(out, seed):
    check_bank(load(out, "flood").context().bank("text", [8, 16, 32]), seed, np.from_dlpack)


def test_a_bank_takes_no_capacity_past_a_package_that_holds_its_tokens(out):
    context = load(out, "flood").context()
    bank, prompts = context.bank("text", [16, 64]), np.zeros((2, 3), int)
    bank.set(0, np.ones((20, 40)))
    assert np.isfinite(context(**flood_step(3, *bank.place(prompts)))["velocity"]).all()
    bank.set(0, np.ones((33, 40)))
    with pytest.raises(sn_build.Error, match=r"tokens\D*33"):
        context(**flood_step(3, *bank.place(prompts)))


def test_a_step_through_the_bank_equals_one_with_the_prompts_joined(out):
    context = load(out, "flood").context()
    bank, texts = context.bank("text"), np.random.default_rng(0).normal(size=(9, 40))
    bank.set(7, texts[:4])
    bank.set(8, texts[4:])
    prompts = np.array([[7, 7, 8], [8, 8, 8]])
    wanted = context(**flood_step(3, texts, np.array([[0, 4], [4, 9]])[prompts - 7]))
    assert (
        error(context(**flood_step(3, *bank.place(prompts)))["velocity"], wanted["velocity"]) < 1e-5
    )


OVER_BUDGET = """
import re, sys, sn_build
def call(budget):
    sn_build.Model(sys.argv[1], "bert", splat=True, budget=budget)(input_ids=[[1] * 8] * 2)
try:
    call(sn_build.Model(sys.argv[1], "bert", splat=True).predict()["weights"])
except sn_build.Error as error:
    call(float(re.search(r"up to (\\d+) in all", str(error))[1]))
    print("enough")
"""


def test_a_call_over_the_budget_says_how_much_is_enough(out, project, build_dir):
    project.with_cards("80")
    env = project.env | {"PYTHONPATH": str(build_dir / "python")}
    assert subprocess.check_output([sys.executable, "-c", OVER_BUDGET, out], env=env) == b"enough\n"


FAILED_COPY = """
import ctypes, os, sys, numpy as np, sn_build
def first_column(tokens):
    capsule, find = tokens.__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
    find.argtypes, find.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
    data = ctypes.c_void_p.from_address(find(capsule, b"dltensor"))
    return np.frombuffer(ctypes.string_at(data, 8 * 40 * 2), np.float16)[::40]
bank = sn_build.Model(sys.argv[1], "flood", splat=True).context().bank("text", [8])
for prompt, count in ((1, 3), (2, 4)):
    bank.set(prompt, np.full((count, 40), prompt))
bank.place([1])
bank.place([1, 2])
os.environ["STANDIN_FAIL"] = "cuMemcpyDtoDAsync_v2"
try:
    bank.place([2])
except sn_build.Error:
    del os.environ["STANDIN_FAIL"]
    print(*first_column(bank.place([2])[0]).astype(int))
"""


def test_a_bank_is_right_again_after_a_copy_fails(out, project, build_dir):
    project.with_cards("80")
    env = project.env | {"PYTHONPATH": str(build_dir / "python")}
    held = subprocess.check_output([sys.executable, "-c", FAILED_COPY, out], env=env)
    assert held == b"2 2 2 2 0 0 0 0\n"
