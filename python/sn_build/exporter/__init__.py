"""From a PyTorch module to a folder that sn-build builds. See docs/export.md."""

import contextlib
import copy
import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch.utils import _pytree as pytree

from ..calls import CONSTANTS, Call
from ..errors import Error
from ..makeup import makeup_of
from .check import check, storable
from .listing import Listing, readable
from .manifest import manifest_of, matrix_of
from .patterns import Recogniser, tidy
from .probe import Prober
from .trace import Trace
from .translate import Translator

_ABOUT = "Exported from PyTorch: "
_TAGS = {torch.float16: "fp16", torch.bfloat16: "bf16"}


def _as_call(example: Any) -> Call:
    if isinstance(example, Call):
        return example
    if isinstance(example, Mapping):
        return Call((), dict(example))
    return Call(tuple(example) if isinstance(example, tuple | list) else (example,))


def _in_f32(x: torch.Tensor) -> torch.Tensor:
    return x.detach().to("cpu", torch.float32 if x.is_floating_point() else x.dtype, copy=True)


def _stand_in(module: torch.nn.Module) -> torch.nn.Module:
    """A copy on the CPU in f32, for inference. It shares the tensors that are so already."""
    memo: dict[int, Any] = {}
    attributes = [x for part in module.modules() for x in vars(part).values() if torch.is_tensor(x)]
    for x in [*module.parameters(), *module.buffers(), *attributes]:
        plain = x.detach().to("cpu", torch.float32 if x.is_floating_point() else x.dtype)
        memo[id(x)] = (
            torch.nn.Parameter(plain, False) if isinstance(x, torch.nn.Parameter) else plain
        )
    return copy.deepcopy(module, memo).eval()


def _graph(module: torch.nn.Module, trace: Trace, translator: Translator) -> dict[str, Any]:
    draft = translator.draft
    listing = Listing(draft, translator.inputs, translator.run())
    bound = {value.attributes["name"] for value in listing.values if value.op == "weight"}
    for tensors in (translator.tensors, translator.constants):
        for name in tensors.keys() - bound:
            del tensors[name]
    names: dict[int, list[str]] = {}
    for name, x in module.named_parameters(remove_duplicate=False):
        names.setdefault(id(x), []).append(name)
    aliases = [
        {"name": a, "also": b}
        for own in names.values()
        for a in own
        for b in own
        if a != b and a in bound
    ]
    return {
        "format": 1,
        "about": _ABOUT + type(module).__name__,
        "axes": {axis.name: {"min": axis.least, "max": axis.most} for axis in trace.axes.values()},
        "aliases": aliases,
        "inputs": {
            name: {"dtype": x.dtype, "shape": draft.texts(x.shape)}
            for name, x in translator.inputs.items()
        },
    } | listing.write()


def _write_weights(
    folder: Path, module: torch.nn.Module, translator: Translator, matrix: dict[str, Any]
) -> None:
    """The constants' file also tells the layer swap how to call, and a later export the matrix."""
    trace = translator.trace
    dtypes = {name: x.dtype for name, x in module.state_dict().items() if torch.is_tensor(x)}
    files = {
        "model.safetensors": translator.tensors,
        CONSTANTS: translator.constants or {"constants.none": torch.zeros(1)},
    }
    results = trace.graph.output_node().args[0]
    form: dict[str, Any] = {
        "fixed": {name: repr(x) for name, x in trace.fixed.items()},
        "results": [
            {"output": name} if name else {"value": x}
            for name, x in zip(trace.output_names, results, strict=True)
        ],
        "tree": None,
        "makeup": makeup_of(module, sorted(translator.prober.read)),
    }
    with contextlib.suppress(NotImplementedError):  # a class that was registered with no name
        form["tree"] = pytree.treespec_dumps(trace.program.call_spec.out_spec)
    for file, tensors in files.items():
        save_file(
            storable(tensors, dtypes),
            folder / file,
            {"call": json.dumps(form, default=str), "matrix": json.dumps(matrix)}
            if file == CONSTANTS
            else None,
        )
    index = {"weight_map": {name: file for file, tensors in files.items() for name in tensors}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")


def _check_folder(folder: Path) -> None:
    graph = folder / "graph.json"
    ours = graph.exists() and _ABOUT in graph.read_text(errors="replace")[:200]
    if folder.exists() and not ours and any(folder.iterdir()):
        raise Error(f"{folder} holds files that are not an earlier export's; name another folder")


def _deliver(draft: Path, folder: Path) -> None:
    """safetensors keeps its files from other users, so they take the mode that the graph got."""
    mode = (draft / "graph.json").stat().st_mode
    folder.mkdir(parents=True, exist_ok=True)
    for file in [*draft.iterdir()]:
        file.chmod(mode)
        shutil.move(file, folder / file.name)


def export(
    module: torch.nn.Module,
    example_inputs: Any,
    folder: Path,
    dynamic_shapes: Any,
    dtype: Any,
) -> None:
    _check_folder(folder)
    given = _as_call(example_inputs)
    call = Call(*pytree.tree_map_only(torch.Tensor, _in_f32, (given.args, given.kwargs)))
    half = next((_TAGS[x.dtype] for x in module.parameters() if x.dtype in _TAGS), None)
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        twin, draft = _stand_in(module), Path(scratch)
        trace = Trace(twin, call, dynamic_shapes)
        asked = _TAGS.get(dtype, dtype)
        matrix = matrix_of(trace.axes, asked or half or "bf16")
        manifest = manifest_of(folder, matrix, asked)
        tidy(trace.graph)
        prober = Prober(trace)
        Recogniser(prober).run()
        # Lone numbers, such as time steps, would lose too much in 16 bits.
        pairs = zip(*(pytree.tree_leaves((c.args, c.kwargs)) for c in (given, call)), strict=True)
        wide = {
            id(x)
            for was, x in pairs
            if torch.is_tensor(x) and was.dtype not in _TAGS and (half or x.ndim < 2)
        }
        translator = Translator(
            prober, twin, {name for name, x in trace.examples.items() if id(x) in wide}
        )
        (draft / "graph.json").write_text(readable(_graph(module, trace, translator)) + "\n")
        _write_weights(draft, module, translator, matrix)
        save_file(check(draft, twin, call, trace), draft / "example.safetensors")
        (draft / "sn-build.json").write_text(readable(manifest) + "\n")
        _deliver(draft, folder)
