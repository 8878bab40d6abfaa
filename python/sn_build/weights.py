"""Sets of weights."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from . import _native
from .arrays import library_of

Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Path | Mapping[str, Any] | Sequence[Path | Mapping[str, Any]] | None
Aliases: TypeAlias = Mapping[str, str] | None


def describe_source(
    source: Source, aliases: Aliases, prefix: str | None, splat: bool
) -> "_native._Source":
    """Keep the result for as long as the weights are used: it holds the borrowed arrays."""
    pairs = [text.encode() for pair in (aliases or {}).items() for text in pair]
    parts = [source] if isinstance(source, str | os.PathLike | Mapping) else source or []
    arrays = [pair for part in parts if isinstance(part, Mapping) for pair in part.items()]
    paths = [os.fsencode(part) for part in parts if not isinstance(part, Mapping)]
    return paths, {name: library_of(type(x)).lend(x) for name, x in arrays}, pairs, prefix, splat


class Weights:
    """One set, from `Model.weights`. A call takes it as `weights=`."""

    def __init__(self, handle: object, held: object) -> None:
        self.handle = handle
        self._held = held

    def replace(
        self,
        source: Source = None,
        *,
        aliases: Aliases = None,
        prefix: str | None = None,
        splat: bool = False,
    ) -> None:
        """Calls may be running, and every CUDA graph is kept. On failure the old weights stay."""
        described = describe_source(source, aliases, prefix, splat)
        _native.weights_replace(self.handle, described)
        self._held = described
