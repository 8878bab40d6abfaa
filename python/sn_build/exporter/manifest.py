"""An export's manifest, which keeps what its user has changed since the last export."""

import json
import re
from pathlib import Path
from typing import Any

from safetensors import safe_open

from ..calls import CONSTANTS
from ..errors import Error
from .sizes import Axes


def matrix_of(axes: Axes, dtype: str) -> dict[str, Any]:
    sizes = {a.name: [a.example, {"min": a.least, "max": a.most}] for a in axes.values()}
    return sizes | {"dtype": [dtype], "arch": ["sm_80", "sm_90a"]}


def _written(folder: Path) -> dict[str, Any]:
    """The matrix that the last export chose."""
    if not (folder / CONSTANTS).exists():
        return {}
    with safe_open(folder / CONSTANTS, "pt") as file:
        return dict(json.loads(file.metadata().get("matrix", "{}")))


def _merged(found: Any, written: list[Any], fresh: list[Any]) -> Any:
    """The user's values, among which the last export's range gives way to this one's."""
    if found is None or found == written:
        return fresh
    if not isinstance(found, list):
        return found
    return [fresh[-1] if isinstance(x, dict) and x in written else x for x in found]


def manifest_of(folder: Path, matrix: dict[str, Any], dtype: str | None) -> dict[str, Any]:
    """A `dtype` that the call names wins over the user's."""
    path = folder / "sn-build.json"
    name = re.sub(r"[^\w+.-]|^[.-]", "_", folder.resolve().name, flags=re.ASCII)
    manifest: dict[str, Any] = {"name": name, "version": "1"}
    try:
        manifest = json.loads(path.read_text("utf-8-sig")) if path.exists() else manifest
    except ValueError as error:
        raise Error(f"{path}: {error}") from None
    entry = manifest.setdefault("models", {}).setdefault("model", {})
    found, written = entry.get("matrix", {}), _written(folder)
    merged = {
        axis: _merged(found.get(axis), written.get(axis, []), fresh)
        for axis, fresh in matrix.items()
    }
    entry.update(
        graph="graph.json",
        weights="model.safetensors.index.json",
        matrix=merged | ({"dtype": [dtype]} if dtype else {}),
    )
    return manifest
