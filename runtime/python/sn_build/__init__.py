"""Runs the packages that sn-build makes, on torch, CuPy and NumPy arrays."""

from ._native import version as __version__
from .bank import Bank
from .context import Context
from .errors import Error, Status
from .model import Model
from .swap import Swap, swap_layers
from .weights import Weights

__all__ = [
    "Bank",
    "Context",
    "Error",
    "Model",
    "Status",
    "Swap",
    "Weights",
    "__version__",
    "swap_layers",
]
