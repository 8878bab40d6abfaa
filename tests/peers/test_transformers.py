"""The CPU reference against transformers in f32, with real checkpoints from the Hub."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.models import BERT, error

pytestmark = pytest.mark.peers
SENTENCES = [
    "Make is a tool that builds what is out of date.",
    "Short.",
    "Padding must never reach a result, whichever side it is on.",
]
SMALL = ["--arch", "sm_80", "--axis", "batch=4", "--axis", "seq=32"]


def assert_agrees(project, model, inputs, names):
    import torch
    from safetensors.torch import save_file

    with torch.no_grad():
        wanted = model(**inputs, output_hidden_states=True)
    for name, x in inputs.items():
        np.save(project.dir / f"{name}.npy", x.numpy())
    args = ["run", "--device", "cpu", *(f"--input={name}={name}.npy" for name in inputs)]
    project.run(*args, "--output", "out.safetensors")
    got, seen = load_file(project.dir / "out.safetensors"), inputs["attention_mask"].bool().numpy()
    assert error(got["last_hidden_state"][seen], wanted.hidden_states[-1].numpy()[seen]) < 1e-4
    if "logits" in wanted:
        assert error(got["logits"][seen], wanted.logits.numpy()[seen]) < 1e-4
    if names:
        save_file(
            {names.format(i): x for i, x in enumerate(wanted.hidden_states[1:-1])},
            project.dir / "e.safetensors",
        )
        project.run(*args, "--expect", "e.safetensors", "--tolerance", "1e-4")


@pytest.mark.parametrize(
    "repo, kind, names",
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", "encoder.layer.{}"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", "model.layers.{}"),
    ],
)
def test_a_real_checkpoint(project, repo, kind, names):
    import transformers

    model = getattr(transformers, kind).from_pretrained(repo, dtype="float32").eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(repo)
    project.run("init", f"hf://{repo}", *SMALL)
    project.run("--offline", timeout=400)
    for side in ("right", "left"):
        inputs = tokenizer(SENTENCES, padding=True, padding_side=side, return_tensors="pt")
        assert_agrees(project, model, dict(inputs), names if side == "right" else None)


def test_the_hub_is_pinned_and_downloaded_from(project, tmp_path):
    project.env["HF_HOME"] = str(tmp_path)
    project.run("init", "hf://sentence-transformers/all-MiniLM-L6-v2", *SMALL)
    weights = json.loads((project.dir / "sn-build.json").read_text())["models"]["encoder"][
        "weights"
    ]
    assert len(weights.partition("@")[2].partition("/")[0]) == 40
    project.run(timeout=400)
    assert project.index()["artifacts"][0]["weights"][0]["size"] > 80e6
    assert set(project.actions("--offline").values()) == {"kept"}


@pytest.mark.parametrize(
    "config",
    [
        {
            "model_type": "qwen3",
            "head_dim": 64,
            "num_key_value_heads": 1,
            "tie_word_embeddings": True,
        },
        {"model_type": "llama", "attention_bias": True, "mlp_bias": True, "rope_theta": 5e5},
    ],
    ids=lambda config: config["model_type"],
)
def test_a_sharded_checkpoint_as_transformers_saves_it(project, config):
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(**BERT | config)
    ).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(project.dir / "m", max_shard_size="100KB")
    project.run("init", "m", *SMALL)
    project.run()
    mask = (torch.arange(20) < torch.tensor([[20], [7]])).long()
    assert_agrees(
        project,
        model,
        {"input_ids": torch.randint(100, (2, 20)), "attention_mask": mask},
        "model.layers.{}",
    )
