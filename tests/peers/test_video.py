"""Kandinsky S2V and Wan at a small size, against PyTorch and diffusers."""

import json

import numpy as np
import pytest
from support.models import error, load_example, shake

pytestmark = pytest.mark.peers
sn_build = pytest.importorskip("sn_build")
torch = pytest.importorskip("torch")
diffusers = pytest.importorskip("diffusers")

import diffusion  # noqa: E402
from kandinsky import S2V  # noqa: E402
from safetensors.torch import save_file  # noqa: E402

SMALL = {
    "model_dim": 128,
    "ff_dim": 256,
    "time_dim": 32,
    "axes_dims": [16, 24, 24],
    "num_visual_blocks": 3,
    "num_text_blocks": 1,
    "num_audio_blocks": 1,
    "audio_inject_layers": [0, 2],
    "in_text_dim": 40,
    "in_text_dim2": 24,
    "in_audio_dim": 48,
}
SIZES = {"seq": 7, "frames": 4, "speech": 11}


@pytest.fixture(scope="module")
def s2v():
    torch.manual_seed(0)
    return shake(S2V(**SMALL).requires_grad_(False))


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.emulated()
    return project


def expect(project, entry, dtype, weights, tensors):
    """The CPU reference and then the kernels must give the `sample` of the tensors."""
    project.manifest(
        {"m": entry | {"weights": "w.safetensors"}}, matrix={"dtype": dtype, "arch": "sm_90a"}
    )
    save_file(weights, project.dir / "w.safetensors")
    save_file({name: x.contiguous() for name, x in tensors.items()}, project.dir / "e.safetensors")
    project.run(timeout=600)
    for device, tolerance in (("cpu", 1e-4), ("cuda", 0.06 if dtype == "fp8" else 3e-3)):
        project.run(
            "run", "--device", device, "--expect", "e.safetensors", "--tolerance", tolerance
        )


@pytest.mark.parametrize("dtype", ["fp16", "fp8"])
def test_s2v(project, s2v, dtype):
    inputs = s2v.example(64, 128, **SIZES)
    entry = {
        "graph": "s2v",
        "config": SMALL,
        "functions": "main",
        "matrix": SIZES | {"dims": "64x128"},
    }
    expect(project, entry, dtype, s2v.state_dict(prefix="dit."), inputs | {"sample": s2v(**inputs)})


def test_the_statement_of_s2v_is_what_diffusers_has(s2v):
    theirs = diffusers.KandinskyS2VTransformer3DModel(**SMALL, out_visual_dim=80)
    theirs.load_state_dict(s2v.state_dict())
    inputs = s2v.example(64, 128, **SIZES)

    def grid(first, frames, coarse=1):
        return [torch.arange(a, b, coarse) for a, b in ((first, first + frames), (0, 4), (0, 8))]

    with torch.no_grad():
        wanted = theirs(
            **inputs
            | {"memory_hidden_states": inputs["memory_hidden_states"].split([24, 4, 2], 1)},
            visual_rope_pos=grid(0, 4),
            reference_rope_pos=grid(40, 1),
            memory_rope_pos=(grid(-30, 24, 4), grid(-6, 4, 2), grid(-2, 2)),
            text_rope_pos=torch.arange(7),
            audio_rope_pos=torch.arange(11),
            scale_factor=(1, 2, 2),
        ).sample
    assert error(s2v(**inputs), wanted) < 1e-4


def test_the_example_samples_as_diffusers_does_and_keeps_no_modulation(new_project, s2v, repo_root):
    project, example = new_project(), load_example(repo_root / "examples/s2v/piflow.py")
    manifest = json.loads((repo_root / "examples/s2v/sn-build.json").read_text())
    manifest["matrix"] |= SIZES | {"dims": "64x64", "arch": "sm_80"}
    project.write("sn-build.json", manifest)
    project.write("config.json", SMALL)
    save_file(s2v.state_dict(), project.dir / "model.safetensors")
    project.run(timeout=600)
    given, speech = s2v.example(64, 64, **SIZES), torch.randn(2, 11, 48)
    features = {
        "text": given["encoder_hidden_states"],
        "pooled": given["pooled_projections"],
        "reference": given["reference_hidden_states"],
        "speech": speech,
    }
    got = example.sample(
        project.out, {k: x.numpy() for k, x in features.items()}, 4, 4, device="cpu"
    )

    video, dice = torch.zeros(1, 30, 8, 8, 16), np.random.default_rng(0)
    for chunk in speech:
        scheduler = diffusers.PiflowScheduler(shift=10, n_grid=5)
        scheduler.set_timesteps(4)
        x = torch.tensor(dice.standard_normal((1, 4, 8, 8, 16), np.float32))
        given |= {"audio_hidden_states": chunk[None], "memory_hidden_states": video[:, -30:]}
        for t in scheduler.timesteps:
            x = scheduler.step(
                s2v(**given | {"hidden_states": x, "timestep": t[None]}), t, x
            ).prev_sample
        video = torch.cat([video, x], 1)
    assert error(got, video[:, 30:]) < 1e-4
    held = sn_build.Model(project.out, "denoiser", device="cpu").description["weights"]
    assert not [w for w in held if "modulation" in w["names"][0] or "text_" in w["names"][0]]


def test_wan_under_either_set_of_names(project):
    torch.manual_seed(0)
    wan = diffusers.WanTransformer3DModel(
        num_attention_heads=2, attention_head_dim=64, text_dim=40, ffn_dim=192, num_layers=2
    )
    shake(wan.requires_grad_(False))
    inputs = {
        "hidden_states": torch.randn(2, 16, 3, 4, 6),
        "timestep": torch.tensor([900.0, 37]),
        "encoder_hidden_states": torch.randn(2, 9, 40),
    }
    matrix = {"batch": 2, "frames": 3, "dims": "32x48", "seq": 9}
    entry = {"graph": "wan", "config": diffusion.config_of(wan), "matrix": matrix}
    wanted = wan(**inputs).sample
    expect(project, entry, "fp16", wan.state_dict(), inputs | {"sample": wanted})

    from diffusers.loaders.single_file_utils import convert_wan_transformer_to_diffusers

    model = sn_build.Model(project.out, device="cpu")
    own = {
        w["names"][:2][-1]: wan.state_dict()[w["names"][0]] for w in model.description["weights"]
    }
    assert "blocks.0.self_attn.o.weight" in own
    for name, x in convert_wan_transformer_to_diffusers(dict(own)).items():
        assert torch.equal(x, wan.state_dict()[name])
    context = sn_build.Model(project.out, device="cpu", weights=own).context()
    prompt = context.run(
        {"encoder_hidden_states": inputs.pop("encoder_hidden_states")}, function="prompt"
    )
    assert error(context.run(inputs | prompt, function="step")["sample"], wanted) < 1e-4
