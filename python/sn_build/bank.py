"""Prompt banks."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from . import _native
from .arrays import NUMPY, View, library_of
from .errors import Error


class Bank:
    """The tokens of a stream's prompts, packed in one buffer. `Context.bank` makes one."""

    def __init__(self, handle: object, lock: AbstractContextManager[bool], device: int) -> None:
        self._handle = handle
        self._lock = lock
        self._device = device

    def set(self, prompt: int, tokens: Any) -> None:
        """Gives a prompt its tokens, [count, width] on the host. Equal prompts share a span."""
        with self._lock:
            _native.bank_set(self._handle, prompt, library_of(type(tokens)).lend(tokens))

    def place(self, prompts: Any) -> tuple[View, Any]:
        """Lays out one step, in which each row attends to the prompt that `prompts` has for it.

        Gives the tokens, as the input of this step's call, and each row's span of them.
        """
        ids = np.asarray(prompts)
        if ids.size and ids.dtype.kind not in "iu":
            raise Error("prompts are known by whole numbers")
        spans = np.empty((*ids.shape, 2), np.int64)
        with self._lock:
            capsule = _native.bank_place(
                self._handle,
                NUMPY.share(ids.astype(np.int64).ravel()),
                NUMPY.share(spans),
                self._device,
            )
        return View(lambda: capsule, self._device), spans

    def reset(self) -> None:
        """Ends the stream: forgets every prompt, and keeps the buffer for the next."""
        with self._lock:
            _native.bank_reset(self._handle)

    def status(self) -> dict[str, int]:
        with self._lock:
            return _native.bank_status(self._handle)
