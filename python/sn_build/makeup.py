"""What a PyTorch module computes with besides its weights, which a package knows nothing of."""

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

# Attributes that differ among layers that do the same thing.
_INCIDENTAL = re.compile(r"^_|^training$|(^|_)(idx|index|id|number|name)$")
_DROPS = re.compile(r"^p$|drop")


def _parts(module: Any) -> Iterator[tuple[str, Any]]:
    for path, part in module.named_modules():
        yield path or "the layer", part


def makeup_of(module: Any) -> dict[str, str]:
    """Each submodule's class, the names of its parameters, and its plain settings."""
    made = {}
    for path, part in _parts(module):
        made[f"the class of {path}"] = type(part).__name__
        made[f"the parameters of {path}"] = " ".join(
            sorted(dict(part.named_parameters(recurse=False)))
        )
        for name, x in vars(part).items():
            if isinstance(x, int | float | str) and not _INCIDENTAL.search(name):
                made[f"{name} of {path}"] = repr(x)
    return made


def differences(module: Any, exported: Mapping[str, str]) -> Iterator[str]:
    """From the makeup of the module that a package was exported from."""
    own = makeup_of(module)
    for key in {**exported, **own}:
        if own.get(key) != exported.get(key) and (key in exported or key.startswith("the class")):
            now, then = (each.get(key) or "absent" for each in (own, exported))
            yield f"{key} is {now}, not {then} as exported"


def extras(module: Any, weights: Collection[str]) -> Iterator[str]:
    """A bias or an adapter, in a linear layer of which a package takes only the rest."""
    for path, part in _parts(module):
        if isinstance(part, sys.modules["torch"].nn.Linear) and f"{path}.weight" in weights:
            for name, _ in part.named_parameters(path):
                if name not in weights:
                    yield f"the package does not use {name}"


def side_effects(parts: Iterable[tuple[str, Any]]) -> Iterator[str]:
    """What would be skipped if the code of these `named_modules` did not run now."""
    for path, part in parts:
        own = vars(part)
        if path and (part._forward_hooks or part._forward_pre_hooks or "forward" in own):
            yield f"{path} has a hook"
        if part.training and (
            own.get("track_running_stats")
            or any(
                isinstance(x, float) and x > 0 and _DROPS.search(name) for name, x in own.items()
            )
        ):
            yield f"{path or 'the layer'} is in training mode; call eval()"
