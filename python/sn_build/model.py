"""One built model on one device."""

import json
import os
import re
import threading
from collections.abc import Mapping
from typing import Any

from . import _native
from .context import Context
from .errors import Error
from .weights import Aliases, Path, Source, Weights, describe_source


def _ordinal(device: object) -> int:
    match = re.fullmatch(r"(cpu)|(?:cuda:)?(\d+)|cuda", str(device))
    if not match:
        raise Error(f'the device "{device}" is not cpu, cuda or cuda:N')
    return -1 if match[1] else int(match[2] or 0)


class Model:
    """Threads may share a model. Calling it uses a context of the calling thread's own."""

    def __init__(
        self,
        path: Path = "sn-out",
        name: str | None = None,
        *,
        device: object = "cuda",
        cpu_fallback: bool = False,
        filters: Mapping[str, object] | None = None,
        config: Mapping[str, Any] | None = None,
        weights: Source = None,
        aliases: Aliases = None,
        prefix: str | None = None,
        splat: bool = False,
        bind: bool = True,
        budget: float = 0,
        graphs: bool = True,
    ) -> None:
        """Opens the model `name` of an output folder, or one package. See docs/python.md."""
        if budget < 0:
            raise Error("the budget is a number of bytes")
        if not isinstance(config, Mapping | None):
            raise Error("config is the model's settings as a mapping, such as config.to_dict()")
        source = describe_source(weights, aliases, prefix, splat)
        self._engine, self.device, description = _native.engine_open(
            os.fsencode(path),
            name,
            _ordinal(device),
            cpu_fallback,
            [f"{axis}={value}".encode() for axis, value in (filters or {}).items()],
            None if config is None else json.dumps(dict(config), default=str),
            source,
            not bind,
            int(budget),
            not graphs,
        )
        self.description: dict[str, Any] = json.loads(description)
        self._own = Weights(self._engine, source)
        self.replace_weights = self._own.replace
        self._local = threading.local()

    def __call__(self, **inputs: Any) -> dict[str, Any]:
        return self.current.run(inputs)

    @property
    def current(self) -> Context:
        """The calling thread's context."""
        try:
            return self._local.context
        except AttributeError:
            self._local.context = self.context()
            return self._local.context

    def context(self) -> Context:
        """A new context, with a state of its own."""
        return Context(self._engine, self.device, self._own)

    def weights(
        self,
        source: Source = None,
        *,
        aliases: Aliases = None,
        prefix: str | None = None,
        splat: bool = False,
    ) -> Weights:
        """Another set of weights for the same packages."""
        described = describe_source(source, aliases, prefix, splat)
        return Weights(_native.weights_create(self._engine, described), described)

    def predict(self, **axes: int) -> dict[str, int]:
        """The bytes of weights, state and arena that calls of these sizes take at most."""
        return _native.engine_predict(self._engine, axes)
