"""SDXL at a small size against diffusers: each part, the pipeline, the kernels and the examples."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from support.manual import commands, examples
from support.models import error, load_example, shake

pytestmark = pytest.mark.peers
sn_build = pytest.importorskip("sn_build")
torch = pytest.importorskip("torch")
diffusers = pytest.importorskip("diffusers")

import diffusion  # noqa: E402
from safetensors.torch import save_file  # noqa: E402

TEXT = {"vocab_size": 99, "intermediate_size": 64, "num_attention_heads": 1, "num_hidden_layers": 2}
SMALL = {
    "text_encoder": TEXT | {"hidden_size": 32},
    "text_encoder_2": TEXT | {"hidden_size": 64, "projection_dim": 48},
    "unet": {
        "block_out_channels": [64, 64, 128],
        "transformer_layers_per_block": [1, 1, 2],
        "attention_head_dim": [1, 2, 2],
        "layers_per_block": 1,
        "cross_attention_dim": 96,
        "addition_time_embed_dim": 8,
        "projection_class_embeddings_input_dim": 96,
    },
    "vae": {"block_out_channels": [32, 32, 64, 160], "layers_per_block": 1},
    "scheduler": {},
}
IDS = torch.tensor([[97, 5, 98] + [98] * 74, [97, 8, 41, 7, 98] + [0] * 72])


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.parts = {name: shake(diffusion.part(name, **own)) for name, own in SMALL.items()}
    project.pipeline = diffusion.save_pipeline(project.dir / "tiny xl", project.parts)
    project.run("init", "tiny xl", "--axis", "dims=64x96,32-256", "--arch", "sm_90a")
    project.emulated()
    project.run(timeout=900)
    return project


def load(project, name):
    return sn_build.Model(project.out, name, device="cpu")


def test_init_writes_each_part_with_its_own_batches(project):
    def draft(*options):
        return json.loads(project.run("init", "-n", "tiny xl", *options).stdout)

    whole = draft("--axis", "batch=1,4", "--axis", "dtype=fp8", "--arch", "sm_90a")
    assert len(whole["matrix"]["dims"]) == 5
    assert {name: model["matrix"]["batch"] for name, model in whole["models"].items()} == {
        "text_encoder": [2, 8],
        "text_encoder_2": [2, 8],
        "unet": [2, 8],
        "scheduler": [1, 4],
        "vae": [1, 4],
    }
    assert whole["models"]["vae"]["matrix"]["dtype"] == ["bf16"]
    assert [*draft("--model", "vae")["models"]] == ["vae"]
    assert (
        'did you mean "unet"'
        in project.run("init", "-n", "tiny xl", "--model", "unt", code=2).stderr
    )
    said = project.run("init", "-n", "tiny xl", "--axis", "dims=1020x1024", code=2).stderr
    assert "height is 1020" in said and "multiples of 8" in said


def test_the_text_encoders(project):
    for name in ("text_encoder", "text_encoder_2"):
        wanted = project.parts[name](IDS, output_hidden_states=True)
        got = load(project, name)(input_ids=IDS)
        assert error(got["penultimate_hidden_state"], wanted.hidden_states[-2]) < 1e-4
    assert error(got["text_embeds"], wanted.text_embeds) < 1e-4


@pytest.mark.parametrize("dims", [(64, 96), (72, 40)], ids=["exact", "ranged and odd"])
def test_the_unet_and_the_vae(project, dims):
    unet, model = project.parts["unet"], load(project, "unet")
    inputs = diffusion.unet_inputs(unet, 2, *dims)
    assert error(model(**inputs)["noise_pred"], diffusion.run_unet(unet, **inputs)) < 1e-4
    assert model.current.status()["exact"] == (dims == (64, 96))
    latents = inputs["sample"][:1]
    wanted = diffusion.run_vae(project.parts["vae"], latents)
    assert error(load(project, "vae")(latents=latents)["image"], wanted) < 1e-4


def test_a_size_outside_the_matrix_is_refused_with_those_that_exist(project):
    with pytest.raises(sn_build.Error, match="height is 512.*there is height 64, 32-256"):
        load(project, "vae")(latents=torch.zeros(1, 4, 64, 8))
    assert "32-256" in project.run("select", "vae", "--axis", "dims=40x48").stdout


@pytest.mark.parametrize("spacing, steps", [("linspace", 7), ("trailing", 16), ("leading", 1)])
def test_each_spacing_of_the_scheduler(new_project, spacing, steps):
    project, scheduler = new_project(), diffusion.part("scheduler", timestep_spacing=spacing)
    matrix = {"batch": 1, "dims": "16x16", "dtype": "fp16", "arch": "sm_80"}
    project.manifest(
        {"m": {"graph": "euler", "config": diffusion.config_of(scheduler)}}, matrix=matrix
    )
    project.run()
    context, noise = load(project, "m").context(), torch.randn(1, 4, 2, 2)
    scheduler.set_timesteps(steps)
    x, state = noise * scheduler.init_noise_sigma, context.run({"noise": noise, "steps": [steps]})
    for t in scheduler.timesteps:
        assert abs(state.pop("timestep") - t) < 1e-3
        assert error(state.pop("sample")[1:], scheduler.scale_model_input(x, t)) < 1e-4
        a, b = predicted = torch.randn(2, 4, 2, 2)
        x = scheduler.step((a + 3 * (b - a))[None], t, x).prev_sample
        given = {"noise_pred": predicted, "steps": [steps], "guidance": [3]}
        state = context.run(state | given, function="step")
    assert error(state["latents"], x) < 1e-4


def test_the_example_draws_what_the_pipeline_does(project, repo_root):
    example, noise = load_example(repo_root / "examples/sdxl/sdxl.py"), torch.randn(1, 4, 8, 12)
    parts = example.open_parts(project.out, device="cpu")
    prompt = example.encode(parts, [IDS.numpy()] * 2, True)
    got = example.draw(parts, prompt, noise.numpy(), 4, 5)
    assert error(got, diffusion.run_pipeline(project.pipeline, prompt, noise, 4)) < 1e-4
    unguided = [example.draw(parts, prompt, noise.numpy(), 1, guidance) for guidance in (0, 1)]
    assert np.array_equal(*unguided) and example.wants_zeros(project.dir / "tiny xl")


def test_the_manuals_commands_draw_a_picture(project, new_project, repo_root, build_dir):
    """With the small pipeline in place of the Hub's, and tokenizers that know only letters."""
    from PIL import Image
    from transformers import CLIPTokenizer

    own, source, (script,) = new_project(), project.dir / "tiny xl", examples("diffusion", "sh")
    words = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz," for end in ("", "</w>")]
    vocab = {word: i for i, word in enumerate(words)} | {"<|startoftext|>": 97, "<|endoftext|>": 98}
    for name in ("tokenizer", "tokenizer_2"):
        CLIPTokenizer(vocab, [], model_max_length=77).save_pretrained(source / name)
    (init, _, *options), build = commands(script)
    own.run(init, source, *options, "--axis=dims=32x48")
    own.run(*build, timeout=600)
    _, example, prompt = shlex.split(script.splitlines()[-1])

    def draw(prompt):
        small = ["--tokenizers", source, "--dims=32x48", "--steps=2", "--seed=0"]
        env = own.env | {"PYTHONPATH": str(build_dir / "python")}
        command = [sys.executable, repo_root / example, prompt, *small]
        subprocess.run(command, cwd=own.dir, env=env, check=True)
        return np.array(Image.open(own.dir / "picture.png"))

    picture = draw(prompt)
    assert picture.shape == (32, 48, 3) and picture.std() > 10
    assert (picture != draw("a cat")).any()


def test_the_c_example_draws_the_same_on_the_kernels(project, build_dir):
    from PIL import Image

    pictures = []
    for cards in ("90", ""):
        command = [
            build_dir / "example_sdxl",
            project.out,
            *["32", "32", "2", "a.png", "97", "8", "41", "98"],
        ]
        subprocess.run(
            command, cwd=project.dir, env=project.env | {"STANDIN_CARDS": cards}, check=True
        )
        pictures.append(np.array(Image.open(project.dir / "a.png"), float))
    assert pictures[0].shape == (32, 32, 3) and pictures[0].std() > 10
    assert 0 < abs(pictures[0] - pictures[1]).max() < 8


def test_the_vae_holds_activations_past_the_range_of_fp16(project):
    vae = shake(diffusion.part("vae", **SMALL["vae"]))
    vae.decoder.up_blocks[0].resnets[0].conv2.weight *= 2e5
    seen, latents = [], torch.randn(1, 4, 4, 4) / 8
    vae.decoder.up_blocks[0].register_forward_hook(lambda *call: seen.append(call[2].abs().max()))
    save_file({"latents": latents, "image": diffusion.run_vae(vae, latents)}, project.dir / "e.st")
    save_file(vae.state_dict(), project.dir / "loud.safetensors")
    assert seen[0] > 65504
    said = project.run("run", "vae", "--weights", "loud.safetensors", "--expect", "e.st").stderr
    assert "agrees" in said and "CPU" not in said


def test_the_unet_keeps_8_bit_weights_encoded_on_the_kernels(project, new_project):
    own, unet = new_project(), project.parts["unet"]
    save_file(unet.state_dict(), own.dir / "w")
    own.run("quantize", "w", "q.safetensors")
    inputs = diffusion.unet_inputs(unet, 2, 32, 32)
    save_file(inputs | {"noise_pred": diffusion.run_unet(unet, **inputs)}, own.dir / "e.st")
    entry = {"graph": "unet", "config": diffusion.config_of(unet), "weights": "q.safetensors"}
    matrix = {"batch": 2, "dims": "32x32", "dtype": "fp16", "arch": "sm_90a"}
    own.manifest({"m": entry | {"quantized": True}}, matrix=matrix)
    own.emulated()
    own.run(timeout=900)
    said = own.run("run", "m", "--expect", "e.st", "--tolerance", "0.03", timeout=600).stderr
    assert "agrees" in said and "CPU" not in said
    plan = json.loads(own.run("inspect", "--json", *own.out.glob("*.snp")).stdout)["plan"]
    assert {w.get("encoded") for w in plan["weights"] if ".to_q." in w["names"][0]} == {True}
