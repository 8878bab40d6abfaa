"""fp8 and quantised weights: one block of S2V Pro at 512 x 512, `gen-4096`, and a whole Pro step.

Words: `block`, `gen` or `whole` for only those, and those of contest.variants_for.
"""

import functools
from pathlib import Path

import torch
from card import DEVICE
from contest import Step, contest, our_step
from harness import Project, note, seconds
from kandinsky import PRO, S2V
from row_scaled import in_fp8
from safetensors.torch import save_file
from workloads import WORKLOADS, Workload, weights_of

SIZES = {"height": 512, "width": 512, "seq": 256}
TOWERS = {"num_text_blocks": 1, "num_audio_blocks": 1, "num_visual_blocks": 1}
ENCODINGS = {"8-bit": "q8_2f", "4-bit": "q4tp"}


def s2v(**changes: object) -> Workload:
    return Workload("s2v", lambda: S2V(**PRO | changes), SIZES, PRO | changes)


def one_block() -> Workload:
    """It hears no speech, as 42 of the 60 do not."""
    return s2v(**TOWERS, audio_inject_layers=[1])


def block_entry(folder: Path, narrow: bool) -> tuple[Step, dict[str, Step]]:
    module = one_block().module(torch.bfloat16)
    inputs = one_block().inputs(module, torch.bfloat16)
    run = functools.partial(our_step, folder / "sn-out", inputs=inputs, function="step")
    ours = {"fp8": run("block", weights=weights_of(module), filters={"dtype": "fp8"})}
    ours["fp8 attention"] = run("narrowest", weights=weights_of(module))
    if not narrow:
        ours = {"bf16": run("block", weights=weights_of(module), filters={"dtype": "bf16"})} | ours
        ours |= {bits: run("encoded", weights=folder / name) for bits, name in ENCODINGS.items()}
    peer, ahead = in_fp8(module) if narrow else module, module.ahead(inputs)
    return lambda: peer.step(inputs["hidden_states"], *ahead), ours


def gen_entry(folder: Path, narrow: bool) -> tuple[Step, dict[str, Step]]:
    module = WORKLOADS["gen-4096"].module(torch.bfloat16)
    inputs = WORKLOADS["gen-4096"].inputs(module, torch.bfloat16)
    peer = in_fp8(module) if narrow else module
    ours = our_step(folder / "sn-out", "gen", inputs, weights=weights_of(module))
    return lambda: peer(**inputs), {"fp8": ours}


def quantize(project: Project, workload: Workload, files: dict[str, str]) -> None:
    save_file(weights_of(workload.module(torch.bfloat16)), project.folder / "plain")
    for file, encoding in files.items():
        project.run("quantize", "plain", file, "--encoding", encoding)


def whole_step(project: Project) -> None:
    """Every block is given the first one's weights, and holds its own copy of them."""
    import sn_build

    quantize(project, s2v(**TOWERS), {"first": "q4tp"})
    blocks = "visual_transformer_blocks"
    aliases = {f"{blocks}.{i}.*": f"{blocks}.0.*" for i in range(1, PRO["num_visual_blocks"])}
    model = sn_build.Model(
        project.out, "whole", device=DEVICE, weights=project.folder / "first", aliases=aliases
    )
    with torch.device("meta"):
        shapes = {name: x.shape for name, x in S2V(**PRO | TOWERS).example(**SIZES).items()}
    clean = SIZES["height"] * SIZES["width"] // 4096 * 62
    known = {"hidden_states": shapes["hidden_states"], "clean": (1, clean, PRO["model_dim"])}
    known |= {"text": (1, SIZES["seq"], PRO["model_dim"]), "audio": (1, 125, PRO["model_dim"])}
    inputs = {
        port["name"]: torch.randn(known.get(port["name"]) or [*map(int, port["shape"])]) / 4
        for port in model.description["functions"][0]["inputs"]
    }
    model(**inputs)
    spent, held = seconds(lambda: model(**inputs)), sum(model.current.status()["memory"].values())
    note("a whole Pro step, 4-bit", f"{spent:.3g} s, and {held / 1e9:.3g} GB of the card")


def main(folder: Path, args: list[str]) -> None:
    wanted = {"block", "gen", "whole"} & {*args} or {"block", "gen", "whole"}
    stages = {"functions": ["time", "chunk", "step"]}
    models = {
        "block": one_block().entry(dtype=["bf16", "fp8"]) | stages,
        "narrowest": one_block().entry(dtype=["fp8"]) | stages | {"fp8_attention": True},
        "encoded": one_block().entry() | stages | {"quantized": True},
        "gen": WORKLOADS["gen-4096"].entry(dtype=["fp8"]),
        "whole": s2v().entry() | {"functions": ["step"], "quantized": True},
    }
    project = Project(folder, models, matrix={"dtype": ["bf16"], "arch": ["sm_90a"]})
    project.run()
    if "block" in wanted:
        quantize(project, one_block(), {name: name for name in ENCODINGS.values()})
    makers = {"block": ("s2v-36736", block_entry), "gen": ("gen-4096", gen_entry)}
    contest(
        {
            f"{name} against {'fp8' if narrow else 'bf16'}": functools.partial(make, folder, narrow)
            for word, (name, make) in makers.items()
            for narrow in (False, True)
            if word in wanted
        },
        args,
    )
    if "whole" in wanted:
        whole_step(project)
