"""libsn on a card: the ladder, graphs, weights, state, streams, banks and the layer swap."""

import json
import threading

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import graphs
from support.models import BERT, FLOOD, GENERATION, check_bank, error, flood_step, random_weights

torch = pytest.importorskip("torch")
sn_build = pytest.importorskip("sn_build")
pytestmark = pytest.mark.gpu

BUCKETS = {"batch": [1, 2, 3, 4, 5], "seq": [8 * i for i in range(1, 11)]}
ATTENDING = graphs.graph(
    [],
    {
        "x": ["batch", "seq", 64],
        "mask": graphs.integers("batch", "seq") | {"default": 1, "padding": 0},
    },
    [
        graphs.linear("y", "x", 64, 64),
        graphs.node("reshape", "y", "y", shape=["batch", "seq", 2, 32]),
        graphs.node("attention", "y", "y", "y", "y", "mask"),
        graphs.linear("z", "y", 32, 32),
    ],
    ["z"],
) | {"axes": {"batch": {"pad": True}, "seq": {"pad": True}}}


@pytest.fixture(scope="module")
def built(new_project, best_arch):
    project = new_project()
    project.write("attending.json", ATTENDING)
    project.write("counter.json", graphs.COUNTER)
    text = {"batch": [1, 4], "seq": [16, 64, {"min": 1, "max": 200}]}
    tokens = [32, 64, {"min": 65, "max": 500}]
    models = {
        "bert": {"graph": "bert", "config": BERT, "matrix": text},
        "many": {"graph": "bert", "config": BERT, "matrix": BUCKETS},
        "attending": {"graph": "attending.json", "matrix": {"batch": [4], "seq": [64]}},
        "counter": {"graph": "counter.json", "matrix": {"rows": [4, 16]}},
        "flood": {"graph": "flood", "config": FLOOD, "matrix": {"frames": [24], "tokens": tokens}},
        "layer": {
            "graph": "sensenova",
            "config": GENERATION,
            "matrix": {"seq": [{"min": 16, "max": 300}], "prefix": [{"min": 8, "max": 64}]},
        },
    }
    project.manifest(models, matrix={"dtype": ["fp16"], "arch": [best_arch]})
    project.run(timeout=600)
    return project


def pair(built, name, **options):
    return [
        sn_build.Model(built.out, name, device=d, splat=True, **options) for d in ("cuda", "cpu")
    ]


def ids(batch, seq):
    return torch.randint(100, (batch, seq))


def only(results):
    (result,) = results.values()
    return result.cpu() if torch.is_tensor(result) else result


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_each_step_of_the_ladder_gives_the_unpadded_result(built, place):
    model, reference = pair(built, "bert")
    for size in [
        (1, 16),
        (4, 64),
        (1, 15),
        (4, 61),
        (3, 64),
        (1, 30),
        (2, 200),
        (1, 15),
        (1, 14),
    ] * 3:
        x = ids(*size)
        assert error(only(model(input_ids=x.to(place))), only(reference(input_ids=x))) < 3e-3
    status = model.current.status()
    assert (status["exact"], status["padded"], status["ranged"]) == (6, 18, 3)
    assert status["replays"] > 12 and status["plain"]["failed"] == 0


def test_a_bucket_of_nans_does_not_reach_a_later_short_request(built):
    model, reference = pair(built, "attending")
    for _ in range(3):
        assert model(x=torch.full((4, 64, 64), torch.nan).half().cuda())["z"].isnan().all()
        x = torch.randn(2, 9, 64).half()
        assert error(only(model(x=x.cuda())), only(reference(x=x))) < 3e-3


def test_awkward_inputs_are_handled_or_refused(built):
    model, reference = pair(built, "attending")
    x = torch.randn(4, 64, 64).half()
    wanted = only(reference(x=x))
    misaligned = torch.cat([x.new_zeros(1), x.flatten()]).cuda()[1:].view_as(x)
    transposed = x.transpose(1, 2).contiguous().cuda().transpose(1, 2)
    for given in (misaligned, transposed, x.double(), x.numpy()):
        assert error(only(model(x=given)), wanted) < 3e-3
    assert model(x=x.cuda(), mask=np.ones((4, 64), np.int64))["z"].is_cuda
    in_place = x.cuda()
    model.current.run({"x": in_place}, out={"z": in_place.view(4, 64, 2, 32)})
    assert error(in_place.view_as(wanted).cpu(), wanted) < 3e-3
    with pytest.raises(sn_build.Error, match="x is fp32 .* on the card, but must be fp16"):
        model(x=x.float().cuda())
    with pytest.raises(sn_build.Error, match=r"mask is i64 \[4, 63\]"):
        model(x=x.cuda(), mask=torch.ones(4, 63, dtype=torch.bool).cuda())


def test_a_bad_token_is_refused_and_poisons_what_was_not_waited_for(built):
    model, _ = pair(built, "bert")
    x = ids(1, 16)
    x[0, 3] = 100
    with pytest.raises(
        sn_build.Error, match="input_ids holds 100, outside the table's rows 0 to 99"
    ):
        model(input_ids=x)
    assert only(model(input_ids=x.cuda())).isnan().all()
    with pytest.raises(sn_build.Error, match="holds 100"):
        model.current.wait()
    assert only(model(input_ids=ids(1, 16).cuda())).isfinite().all()


def test_weights_change_under_a_captured_graph(built, tmp_path):
    unbound = sn_build.Model(built.out, "bert", bind=False)
    a, b = random_weights(unbound, 1, np.float16), random_weights(unbound, 2)
    save_file({f"old.{name}": x for name, x in b.items()}, tmp_path / "b.safetensors")
    model = sn_build.Model(built.out, "bert", weights=a)
    x = ids(4, 64).cuda()
    model.current.prewarm()
    model.current.freeze()
    first, captures = only(model(input_ids=x)), model.current.status()["captures"]
    model.replace_weights(tmp_path / "b.safetensors", aliases={"*": "old.*"})
    wanted = sn_build.Model(built.out, "bert", device="cpu", weights=b)(input_ids=x.cpu())
    assert error(only(model(input_ids=x)), only(wanted)) < 3e-3
    model.replace_weights({name: torch.from_numpy(w).cuda() for name, w in a.items()})
    assert torch.equal(only(model(input_ids=x)), first)
    status = model.current.status()
    assert (status["captures"], status["replays"], status["memory"]["weights"]) == (captures, 3, 0)


def test_fifty_buckets_level_off_at_the_predicted_memory(built):
    predicted = sn_build.Model(built.out, "many", bind=False).predict()
    model, _ = pair(built, "many", budget=sum(predicted.values()))
    for _ in range(3):
        for batch in BUCKETS["batch"]:
            for seq in BUCKETS["seq"]:
                model(input_ids=ids(batch, seq).numpy())
    status = model.current.status()
    assert (status["memory"], status["graphs"]) == (predicted, 50)
    with pytest.raises(sn_build.Error, match="budget"):
        model.context().prewarm()


def test_after_freeze_an_unseen_shape_runs_as_plain_launches(built):
    model, reference = pair(built, "bert")
    model.current.prewarm()
    model.current.freeze()
    x = ids(1, 100)
    for _ in range(3):
        assert error(only(model(input_ids=x.cuda())), only(reference(input_ids=x))) < 3e-3
    status = model.current.status()
    assert (status["mode"], status["captures"], status["plain"]["frozen"]) == ("frozen", 4, 3)


def test_functions_share_state_across_buckets(built):
    context, other = (model := pair(built, "counter")[0]).context(), model.context()
    for step in (1, 2, 3):
        context.run({"x": torch.full((8,), step).half().cuda()}, function="add")
    for rows in (3, 16):
        assert (only(context.run({"x": np.full((rows, 8), 2)}, function="scale")) == 15).all()
    assert (torch.from_dlpack(context.state("total")) == 6).all()
    assert (torch.from_dlpack(other.state("total")) == 0).all()


def test_threads_share_a_model_while_its_weights_are_replaced(built):
    model, _ = pair(built, "bert")
    cases = [(x, only(model(input_ids=x))) for x in (ids(4, 64), ids(1, 16), ids(2, 99), ids(1, 9))]
    agreed = []

    def serve(x, wanted):
        with torch.cuda.stream(torch.cuda.Stream()):
            results = [model(input_ids=x.cuda()) for _ in range(300)]
            agreed.append(all(torch.equal(only(result), wanted) for result in results))

    threads = [threading.Thread(target=serve, args=case) for case in cases]
    for thread in threads:
        thread.start()
    for _ in range(5):
        model.replace_weights(splat=True)
    for thread in threads:
        thread.join()
    assert agreed == [True] * 4


def test_a_call_can_be_captured_in_the_callers_graph(built):
    model, _ = pair(built, "bert")
    x, later = ids(4, 64).cuda(), ids(4, 64).cuda()
    wanted = only(model(input_ids=later))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = model(input_ids=x)
    x.copy_(later)
    graph.replay()
    assert torch.equal(only(out), wanted)
    assert torch.equal(only(model(input_ids=later)), wanted)


def test_cupy_arrays(built):
    cupy = pytest.importorskip("cupy")
    model, reference = pair(built, "bert")
    x = ids(4, 16).numpy()
    with cupy.cuda.Stream(non_blocking=True):
        got = only(model(input_ids=cupy.asarray(x, "int32")))
        assert isinstance(got, cupy.ndarray)
        assert error(got.get(), only(reference(input_ids=x))) < 3e-3


def test_a_stream_with_changing_prompts_stays_on_its_graphs(built):
    model, reference = pair(built, "flood")
    dice, context = np.random.default_rng(0), model.context()
    bank, texts = context.bank("text", [32, 64]), {}
    context.prewarm()
    context.freeze()
    before = context.status()
    for step in range(150):
        if step == 120:
            assert context.status()["allocations"] == before["allocations"]
            assert context.status()["replays"] == 120
        if step % 9 == 0:
            texts[step // 9] = dice.normal(size=(90 if step == 126 else dice.integers(1, 16), 40))
            bank.set(step // 9, texts[step // 9])
        prompts = np.tile(np.arange(max(0, step - 23), step + 1) // 9, (2, 1))
        got = only(context(**flood_step(prompts.shape[1], *bank.place(prompts))))
        used = np.unique(prompts)
        ends = np.cumsum([0] + [len(texts[p]) for p in used])
        spans = np.stack([ends[prompts - used[0]], ends[prompts - used[0] + 1]], -1)
        joined = np.concatenate([texts[p] for p in used])
        assert error(got, only(reference(**flood_step(prompts.shape[1], joined, spans)))) < 4e-3
    status = bank.status()
    assert status["uploads"] == len(texts) and status["compactions"] and status["overflows"]
    assert context.status()["captures"] == before["captures"]


def test_a_bank_that_runs_ahead_of_the_card_overwrites_no_prompt(built):
    context = pair(built, "flood")[0].context()
    bank = context.bank("text", [64, 128])
    inputs = flood_step(3, np.ones((4, 40)), np.tile([0, 4], (2, 3, 1)))
    context(**inputs | {"x": torch.tensor(inputs["x"]).half().cuda()})  # takes torch's stream
    torch.cuda._sleep(10**9)
    check_bank(bank, 0, torch.from_dlpack)


def test_swapped_layers_borrow_their_weights(built, caplog):
    from statements import GenerationLayer
    from workloads import cast_inputs

    layers = [GenerationLayer(**GENERATION).half().cuda().requires_grad_(False) for _ in range(3)]

    def forward(inputs):
        for layer in layers:
            inputs = inputs | {"x": layer(**inputs)}
        return inputs["x"].cpu()

    cases = [cast_inputs(layers[0].example(s, 9), torch.float16, "cuda") for s in (100, 100, 301)]
    wanted = [forward(case) for case in cases]
    swap = sn_build.swap_layers(layers, built.out, "layer", config=GENERATION)
    for case, expected in zip(cases, wanted, strict=True):
        assert error(forward(case), expected) < 4e-3
    assert (swap.swapped, [*swap.fallbacks.values()]) == (6, [3])
    assert ["seq is 301" in line for line in caplog.messages] == [True]


def test_run_checks_against_the_reference_and_bench_profiles(built):
    np.save(built.dir / "ids.npy", ids(3, 50).numpy())
    args = ["run", "bert", "--splat", "--input", "input_ids=ids.npy"]
    assert "1 tensor agrees" in built.run(*args, "--check", "--output", "o.safetensors").stderr
    assert load_file(built.dir / "o.safetensors")["last_hidden_state"].shape == (3, 50, 64)
    shape = ["--axis", "batch=4", "--axis", "seq=64"]
    report = json.loads(
        built.run("bench", "bert", "--splat", *shape, "--trace", "t.json", "--json").stdout
    )
    (result,) = report["results"]
    assert {name: c["launches"] for name, c in result["classes"].items()} == {
        "rows": 1,
        "gemm": 8,
        "attention": 2,
    }
    assert len(json.loads((built.dir / "t.json").read_text())["traceEvents"]) == 11


def test_tuning_carries_to_another_machine_and_is_not_repeated(new_project, best_arch):
    here, there = new_project(), new_project()
    matrix = {
        "batch": [2],
        "seq": [64, {"min": 30, "max": 400}],
        "dtype": ["fp16"],
        "arch": [best_arch],
    }
    for project in (here, there):
        project.manifest({"m": {"graph": "bert", "config": BERT, "matrix": matrix}})
    here.run()
    untuned = here.index()

    def timed(breadth):
        shapes = json.loads(here.run("tune", "--candidates", breadth, "--json").stdout)["shapes"]
        sweeps = [sweep for shape in shapes for sweep in shape["sweeps"]]
        assert not any(sweep["unusable"] for sweep in sweeps)
        return [sum(not c["cached"] for c in sweep["candidates"]) for sweep in sweeps]

    assert max(timed(3)) == 4  # q, k and v are also tried apart
    assert max(timed(3)) == 0
    assert max(timed(4)) == 1
    there.write("sn-build.tune", (here.dir / "sn-build.tune").read_text())
    assert set(here.actions().values()) == {"compiled"}
    there.run(env={"CUDA_VISIBLE_DEVICES": ""})
    assert here.index() == there.index() != untuned
