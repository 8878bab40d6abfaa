"""An SDXL manifest's `compile`, with the real iree-compile and IREE's runtime."""

import json

import numpy as np
import pytest
from support.manual import commands, examples
from support.servers import Server, program

pytestmark = pytest.mark.peers

MODULE = b"""
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.mulf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
CONFIG = {"max_seq_len": 64, "num_latents_channels": 4, "dims": [[64, 64]]} | {
    f"{part}_batch_sizes": [1] for part in ("clip", "unet", "vae", "scheduler")
}


@pytest.mark.parametrize("arch", ["cpu-host", "gfx942", "sm_80"])
def test_mlir_is_fetched_and_compiled(project, arch):
    program("iree-compile")
    project.write("sdxl.json", CONFIG)
    with Server(lambda h: h.send_file(MODULE)) as bucket:
        project.run("init", "sdxl.json", "--arch", arch, "--bucket", bucket.url)
        module, *rest = json.loads(project.run("compile", "--model", "vae", "--json").stdout)[
            "artifacts"
        ]
        assert not [path for _, path, _ in bucket.requests if "vmfb" in path]
    assert [each["action"] for each in (module, *rest)] == ["compiled", "fetched", "fetched"]
    assert set(project.actions("compile", "--model", "vae").values()) == {"kept"}
    if arch == "cpu-host":
        import iree.runtime

        loaded = iree.runtime.load_vm_flatbuffer(
            (project.dir / module["path"]).read_bytes(), driver="local-sync"
        )
        assert loaded.main(np.arange(4, dtype=np.float32)).to_host().tolist() == [0, 1, 4, 9]


def test_the_manuals_commands(project):
    program("iree-compile")
    (script,) = (each for each in examples("publishing", "sh") if "gfx942" in each)
    init, fetch, build = commands(script)
    project.write(init[1], CONFIG | {"use_i8_punet": True})
    with Server(lambda h: h.send_file(MODULE)) as bucket:
        project.run(*init, "--bucket", bucket.url)
        assert set(project.actions(*fetch).values()) == {"fetched"}
        assert [*project.actions(*build).values()].count("compiled") == 4
