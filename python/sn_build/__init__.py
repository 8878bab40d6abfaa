"""Runs the packages that sn-build makes, on torch, CuPy and NumPy arrays."""

import os
from pathlib import Path
from typing import Any

from ._native import version as __version__
from .bank import Bank
from .calls import Call, record
from .context import Context
from .errors import Error, Status
from .model import Model
from .swap import Swap, swap_layers
from .weights import Weights

__all__ = [
    "Bank",
    "Call",
    "Context",
    "Error",
    "Model",
    "Status",
    "Swap",
    "Weights",
    "__version__",
    "export",
    "record",
    "swap_layers",
]


def export(
    module: Any,
    example_inputs: Any,
    folder: str | os.PathLike[str],
    *,
    dynamic_shapes: Any = None,
    dtype: str | None = None,
) -> None:
    """Writes a PyTorch module as a folder that sn-build builds, and checks it on the CPU.

    `example_inputs` is a tensor, a tuple of arguments, a dict of keywords, or a recorded `Call`.
    `dynamic_shapes` is as torch.export takes it. See docs/export.md.
    """
    from . import exporter  # it imports torch

    exporter.export(module, example_inputs, Path(folder), dynamic_shapes, dtype)
