"""Each array library's way of lending its memory, making a result and naming its stream.

torch and CuPy are never imported here: they are used only once one of their arrays is given.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import Error

# By sn_dtype.
DTYPES = ["float32", "float16", "bfloat16", "float64", "int64"]
_HOST, _CARD = 1, 2  # DLPack's kinds of device


class View:
    """Memory that libsn owns, which `from_dlpack` of any library takes with no copy."""

    def __init__(self, capsule: Callable[[], object], device: int) -> None:
        self.capsule = capsule
        self.device = device

    def __dlpack__(self, **_: object) -> object:
        return self.capsule()

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_HOST, 0) if self.device < 0 else (_CARD, self.device)


class Kept(View):
    """A result that stayed where its model runs. Calls that touch one use CUDA's default stream."""


class Library:
    """NumPy, which also stands for lists and for any other array on the host."""

    def on_card(self, array: Any) -> bool:
        return False

    def lend(self, array: Any) -> object:
        """A DLPack capsule of the array, or of a dense copy if it is not dense."""
        array = np.asarray(array)
        flags, dtype = array.flags, array.dtype
        if not (flags.c_contiguous and flags.writeable and dtype.isnative):
            array = np.array(array, dtype.newbyteorder("="), order="C")
        return array.__dlpack__()

    def share(self, array: Any) -> object:
        """A capsule of the very array, to be written."""
        return array.__dlpack__()

    def make(self, like: Any, dtype: int, shape: tuple[int, ...], exact: bool) -> Any:
        """An empty result. With `exact` floats keep the reference's f32."""
        name = DTYPES[dtype]
        return np.empty(shape, "float32" if name == "bfloat16" or (exact and dtype < 3) else name)

    def stream(self, array: Any) -> tuple[int, object]:
        """The stream that work on a card's array goes to, and what keeps that stream alive."""
        raise NotImplementedError


class _Views(Library):
    def lend(self, array: Any) -> object:
        return array.capsule()


class _Torch(Library):
    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        self.dtypes = [getattr(torch, name) for name in DTYPES]
        self.to_dlpack = torch.utils.dlpack.to_dlpack
        self.kept = {*self.dtypes}

    def on_card(self, array: Any) -> bool:
        return array.is_cuda

    def lend(self, array: Any) -> object:
        if array.dtype not in self.kept and not array.is_floating_point():
            array = array.long()
        return self.to_dlpack(array.contiguous())

    def share(self, array: Any) -> object:
        return self.to_dlpack(array)

    def make(self, like: Any, dtype: int, shape: tuple[int, ...], exact: bool) -> Any:
        return like.new_empty(shape, dtype=self.dtypes[0 if exact and dtype < 3 else dtype])

    def stream(self, array: Any) -> tuple[int, object]:
        # torch.cuda.current_stream takes ten times as long. PyTorch never destroys a stream.
        return self.torch._C._cuda_getCurrentRawStream(array.get_device()), None


class _CuPy(Library):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def on_card(self, array: Any) -> bool:
        return True

    def lend(self, array: Any) -> object:
        dtype = "int64" if array.dtype.kind in "biu" else array.dtype
        return self.share(self.cupy.asarray(array, dtype, order="C"))

    def share(self, array: Any) -> object:
        return array.__dlpack__(stream=-1)

    def make(self, like: Any, dtype: int, shape: tuple[int, ...], exact: bool) -> Any:
        if DTYPES[dtype] == "bfloat16":
            raise Error("CuPy has no bfloat16; use an fp16 package, or torch tensors")
        with like.device:
            return self.cupy.empty(shape, DTYPES[dtype])

    def stream(self, array: Any) -> tuple[int, object]:
        stream = self.cupy.cuda.get_current_stream(array.device.id)
        return stream.ptr, stream


NUMPY = Library()


def _library_of(kind: type) -> Library:
    modules = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "torch" in modules:
        return _Torch()
    if "cupy" in modules:
        return _CuPy()
    return _Views() if issubclass(kind, View) else NUMPY


library_of: Callable[[type], Library] = functools.cache(_library_of)
