"""A PyTorch module's call, as the named tensors that a package takes."""

import contextlib
import inspect
import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

CONSTANTS = "constants.safetensors"


@dataclass
class Call:
    """The arguments of one call, which `export` takes as its example."""

    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)


@contextlib.contextmanager
def record(module: Any) -> Iterator[Call]:
    """Keeps a copy of the arguments of the first call of `module` inside the block."""
    torch, call = sys.modules["torch"], Call()

    def keep(_: Any, *given: Any) -> None:
        hook.remove()
        call.args, call.kwargs = torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda x: x.detach().clone(), given
        )

    hook = module.register_forward_pre_hook(keep, with_kwargs=True)
    with hook:
        yield call
    if not call.args and not call.kwargs:
        raise RuntimeError(f"the {type(module).__name__} was not called while it was recorded")


def by_name(signature: inspect.Signature, call: Call) -> dict[str, Any]:
    return signature.bind_partial(*call.args).arguments | call.kwargs


def flattened(value: Any, name: str = "") -> dict[str, Any]:
    """Every leaf but None, under its path: position_embeddings_0."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value) and not isinstance(value, Mapping):
        value = vars(value)
    if isinstance(value, Mapping | tuple | list):
        parts = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {
            path: leaf
            for key, part in parts
            for path, leaf in flattened(part, f"{name}_{key}" if name else str(key)).items()
        }
    return {} if value is None else {name: value}


class Exported:
    """What an export left beside its packages: constants, and the form of the module's call."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        form = json.loads(header["__metadata__"]["call"])
        self.fixed: dict[str, str] = form["fixed"]
        self.makeup: dict[str, str] = form.get("makeup", {})
        self._results, self._trees = form["results"], sys.modules["torch"].utils._pytree
        self._tree = form["tree"] and self._trees.treespec_loads(form["tree"])

    @staticmethod
    def find(folder: Path, stem: str) -> "Exported | None":
        entries = (
            json.loads((folder / "index.json").read_bytes())["artifacts"] if folder.is_dir() else []
        )
        files = [
            folder / file["path"]
            for e in entries
            if e["stem"] == stem
            for file in e.get("weights", [])
        ]
        return next((Exported(path) for path in files if path.name == CONSTANTS), None)

    def returned(self, outputs: Mapping[str, Any]) -> Any:
        """The outputs as the module gave them."""
        if not self._tree:
            raise TypeError("the layer returns a class that PyTorch cannot name, so give outputs=")
        leaves = [
            outputs[leaf["output"]] if "output" in leaf else leaf["value"] for leaf in self._results
        ]
        return self._trees.tree_unflatten(leaves, self._tree)
