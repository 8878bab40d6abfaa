"""`init` on a shortfin SDXL config."""

import json

import pytest
from support.servers import Server

BASE = "stable_diffusion_xl_base_1_0"
CONFIG = {"max_seq_len": 64, "num_latents_channels": 4, "dims": [[1024, 1024]]} | {
    f"{part}_batch_sizes": [1] for part in ("clip", "unet", "vae", "scheduler")
}
FLAGS = """all\r
--iree-hal-target-backends=rocm
--iree-hip-target=gfx942
--iree-preprocessing-pass-pipeline='builtin.module(a, b{pad})'
unet
--iree-for-unet=vae-and-clip
vae
--iree-for-vae
"""


def listed(project, config, *args):
    project.write("sdxl.json", config)
    project.run("init", "sdxl.json", "--force", *args)
    return [name.removeprefix(BASE + "_") for name in project.run("list").stdout.split()]


def test_the_files_are_modules_then_weights_then_mlir(project):
    stems = [
        "clip_bs1_64_fp16",
        "punet_bs1_64_1024x1024_i8",
        "EulerDiscreteScheduler_bs1_1024x1024_fp16",
        "vae_bs1_1024x1024_fp32",
    ]
    config = CONFIG | {"use_i8_punet": True, "vae_dtype": "float32"}
    assert listed(project, config, "--arch", "amdgpu-gfx942") == [
        *(f"{stem}_amdgpu-gfx942.vmfb" for stem in stems),
        "clip_dataset_fp16.irpa",
        "vae_dataset_fp32.irpa",
        "punet_dataset_i8.irpa",
        *(f"{stem}.mlir" for stem in stems),
    ]


def test_batch_is_the_outer_loop_and_a_part_is_chosen_by_its_whole_name(project):
    listed(
        project,
        CONFIG | {"vae_batch_sizes": [1, 2], "dims": [[8, 8], [4, 16]]},
        "--arch",
        "sm_90",
        "--splat",
    )
    stems = [f"{BASE}_vae_bs{batch}_{dims}_fp16" for batch in (1, 2) for dims in ("8x8", "4x16")]
    files = [f"{stem}_sm_90.vmfb" for stem in stems] + ["vae_splat_fp16.irpa"]
    assert project.run("list", "--model", "vae").stdout.split() == files + [
        f"{stem}.mlir" for stem in stems
    ]
    project.run("list", "--model", "base", code=2)


def test_flags_go_to_their_own_part_and_must_agree_with_the_target(project):
    project.write("flags.txt", FLAGS)
    listed(project, CONFIG, "--flagfile", "flags.txt")
    models = json.loads((project.dir / "sn-build.json").read_text())["models"]
    pipeline = "--iree-preprocessing-pass-pipeline=builtin.module(a, b{{pad}})"
    assert models["unet"]["command"][4:-2] == [pipeline, "--iree-for-unet=vae-and-clip"]
    assert models["clip"]["command"][4:-2] == [pipeline]
    args = ["init", "sdxl.json", "--force", "--flagfile", "flags.txt", "--arch", "gfx90a"]
    assert "gfx942" in project.run(*args, code=2).stderr


@pytest.mark.parametrize(
    "change", [{"vae_dtipe": "float16"}, {"clip_dtype": "half-ish"}, {"dims": [[0.5]]}]
)
def test_a_bad_config_is_refused(project, change):
    project.write("sdxl.json", CONFIG | change)
    assert [*change][0] in project.run("init", "sdxl.json", code=2).stderr
    assert [path.name for path in project.dir.iterdir()] == ["sdxl.json"]


def test_fetch_takes_everything_from_the_bucket_once(project):
    with Server(lambda h: h.send_file(h.path.encode())) as server:
        listed(project, CONFIG, "--bucket", server.url + "/b/")
        assert set(project.actions("fetch").values()) == {"fetched"}
    assert set(project.actions("fetch").values()) == {"kept"}
    folders = {".vmfb": "11182024/vmfbs", ".irpa": "weights", ".mlir": "11182024/mlir"}
    for path in project.out.glob(BASE + "*"):
        assert path.read_text() == f"/b/sdxl/{folders[path.suffix]}/{path.name}"
