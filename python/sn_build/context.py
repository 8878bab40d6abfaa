"""Calls, for one thread at a time."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from .arrays import NUMPY, Kept, View, library_of
from .bank import Bank
from .errors import Error
from .weights import Weights


class Context:
    """An arena, the model's state and CUDA graphs. `Model.context` makes one."""

    def __init__(self, engine: object, device: int, own: Weights) -> None:
        self.handle = _native.context_create(engine)
        self.lock = threading.RLock()
        self.device = device
        self._engine = engine
        self._own = own  # whose borrowed arrays must outlast this
        self._stream: tuple[int, object] | None = None

    def __call__(self, **inputs: Any) -> dict[str, Any]:
        return self.run(inputs)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        function: str | None = None,
        out: Mapping[str, Any] | Sequence[str] | None = None,
        axes: Mapping[str, int] | None = None,
        weights: Weights | None = None,
        keep: bool = False,
    ) -> dict[str, Any]:
        """Gives the outputs by name, as arrays of the same library and device as the inputs.

        With an input on the card, the work goes to that library's current stream and the call does
        not wait. `out` names the outputs that are wanted, or gives the arrays to write them in.
        With `keep` the results stay on the card, for later calls, and need no array library.
        """
        out = [out] if isinstance(out, str) else out
        library, like, on_card, kept, capsules = NUMPY, None, False, keep, {}
        for name, array in inputs.items():
            if array is not None:
                own = library_of(type(array))
                capsules[name] = own.lend(array)
                if not on_card and (own.on_card(array) or library is NUMPY):
                    library, like, on_card = own, array, own.on_card(array)
                kept = kept or type(array) is Kept
        results: dict[str, Any] = {}

        def make(name: str, dtype: int, shape: tuple[int, ...]) -> object:
            if out is not None and name not in out:
                return None
            if isinstance(out, Mapping):
                array = results[name] = out[name]
                return library_of(type(array)).share(array)
            if keep:
                room = _native.room_create(self._engine, dtype, shape)
                results[name] = Kept(lambda: _native.room_lend(room), self.device)
                return results[name].capsule()
            array = results[name] = library.make(like, dtype, shape, self.device < 0)
            return library.share(array)

        with self.lock:
            stream = library.stream(like) if on_card else (0, None) if kept else None
            if stream and stream != self._stream:
                _native.context_set_stream(self.handle, stream[0])
                self._stream = stream
            handle = weights and weights.handle
            sizes = dict(axes) if axes else {}
            wait = not (on_card or keep)
            _native.context_run(self.handle, function, capsules, make, sizes, handle, wait)
        if out is not None and (unknown := [name for name in out if name not in results]):
            raise Error(f'there is no output "{unknown[0]}"')
        return results

    def wait(self) -> None:
        """Waits for the calls so far, and raises if a kernel met a bad value in one."""
        with self.lock:
            _native.context_wait(self.handle)

    def prewarm(self, **axes: int) -> None:
        """Makes the CUDA graphs for these sizes; an axis left out takes each size that is fixed."""
        with self.lock:
            _native.context_prewarm(self.handle, axes)

    def freeze(self) -> None:
        """From now on nothing is captured, and an unseen shape runs as plain launches."""
        with self.lock:
            _native.context_freeze(self.handle)

    def state(self, name: str) -> View:
        """One of the model's states, once the calls so far are done, for `from_dlpack`."""
        self.wait()
        _native.context_state(self.handle, name, self.device)
        return View(lambda: _native.context_state(self.handle, name, self.device), self.device)

    def reset(self) -> None:
        """Sets every state to zeros."""
        with self.lock:
            _native.context_reset(self.handle)

    def status(self) -> dict[str, Any]:
        """The mode, counts, memory and start-up seconds, as sn_report has them."""
        with self.lock:
            return _native.context_report(self.handle)

    def bank(self, name: str, capacities: Sequence[int] = ()) -> Bank:
        """A prompt bank for the input of this name."""
        with self.lock:
            handle = _native.bank_create(self.handle, name, list(capacities))
        return Bank(handle, self.lock, self.device)
