"""What a PyTorch module computes with besides its weights, which a package knows nothing of."""

import enum
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

# Attributes that differ among layers that do the same thing.
_INCIDENTAL = re.compile(r"^_|^(training|forward)$|(^|_)(idx|index|id|number|name)$")
_DROPS = re.compile(r"^p$|drop")
_CONTENT, _HOOKED = "the content of ", "hooked"


def _parts(module: Any) -> Iterator[tuple[str, Any]]:
    for path, part in module.named_modules():
        yield path or "the layer", part


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _setting(x: Any) -> str | None:
    """Words for a plain value, a function or a collection of those; None for anything else."""
    if x is None or isinstance(x, int | float | str | enum.Enum):
        return repr(x)
    if isinstance(x, functools.partial):
        return _setting((x.func, x.args, x.keywords))
    if isinstance(x, tuple | list | dict):
        parts = [*map(_setting, x.items() if isinstance(x, dict) else x)]
        return None if None in parts else f"({', '.join(map(str, parts))})"
    if inspect.isfunction(x) and "<" in x.__qualname__:  # a lambda or a closure
        code, cells = x.__code__, inspect.getclosurevars(x).nonlocals.values()
        given = (*code.co_consts, *(x.__defaults__ or ()), *cells)
        plain = [each for each in given if isinstance(each, int | float | str)]
        return f"{x.__name__} {_digest(code.co_code + repr((code.co_names, plain)).encode())}"
    return x.__name__ if inspect.isroutine(x) else None


def _content(module: Any, name: str) -> str:
    """Floats count as bf16 has them, since a model is often cast after its export."""
    x = functools.reduce(lambda owner, word: getattr(owner, word, None), name.split("."), module)
    if not sys.modules["torch"].is_tensor(x):
        return ""
    x = x.bfloat16() if x.is_floating_point() else x
    return _digest(x.detach().cpu().double().numpy().tobytes())


def makeup_of(module: Any, folded: Iterable[str]) -> dict[str, str]:
    """Each submodule's class, the names of its parameters, and its plain settings.

    `folded` names the tensors whose values went into the graph.
    """
    made = {_CONTENT + name: _content(module, name) for name in folded}
    hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    # PyTorch's own, such as weight_norm's, only work out a weight.
    if any(not type(hook).__module__.startswith("torch.nn.utils") for hook in hooks):
        made[_HOOKED] = "yes"
    for path, part in _parts(module):
        made[f"the class of {path}"] = type(part).__name__
        made[f"the parameters of {path}"] = " ".join(
            sorted(dict(part.named_parameters(recurse=False)))
        )
        for name, x in vars(part).items():
            if not _INCIDENTAL.search(name) and (words := _setting(x)):
                made[f"{name} of {path}"] = words
    return made


def differences(module: Any, exported: Mapping[str, str]) -> Iterator[str]:
    """From the makeup of the module that a package was exported from."""
    if _HOOKED in exported:
        yield "the layer was exported with a hook, which the package would run again"
    own = makeup_of(module, [k.removeprefix(_CONTENT) for k in exported if k.startswith(_CONTENT)])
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
