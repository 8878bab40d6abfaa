"""Running the layers of a live PyTorch model through one package."""

import functools
import inspect
import logging
import os
import pathlib
import re
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .calls import Call, Exported, by_name, flattened
from .errors import Error, Status
from .makeup import differences, extras, side_effects
from .model import Model
from .weights import Aliases, Path, Weights

_log = logging.getLogger("sn_build")
_Opened = tuple[Model, Exported | None]


class Swap:
    """What `swap_layers` did. `swapped` and `fallbacks` count the layers' calls."""

    def __init__(self, open_model: Callable[[Any], _Opened]) -> None:
        self.swapped = 0
        self.fallbacks: dict[str, int] = {}
        self.layers: list[_Layer] = []
        self._firsts: dict[str, str] = {}  # reasons that differ only in sizes count as one
        self._open_model = open_model
        self._models: dict[Any, _Opened | Exception] = {}
        self._lock = threading.Lock()

    def restore(self) -> None:
        """Gives every layer its own code back."""
        while self.layers:
            self.layers.pop().restore()

    def model_on(self, device: Any) -> _Opened:
        with self._lock:
            if device not in self._models:
                try:
                    self._models[device] = self._open_model(device)
                except Exception as error:
                    self._models[device] = error
        model = self._models[device]
        if isinstance(model, Exception):
            raise model
        return model

    def fall_back(self, reason: str) -> None:
        reason = " ".join(reason.split())
        first = self._firsts.setdefault(re.sub(r"\d+", "", reason), reason)
        if first not in self.fallbacks:
            _log.warning("sn-build: running the original code, because %s", first)
        self.fallbacks[first] = self.fallbacks.get(first, 0) + 1


class _Unfit(Exception):
    """This call does not suit the package, though a later one may."""


def _tensors_of(parts: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    tensor = _torch().Tensor
    return {
        f"{path}.{name}".removeprefix("."): x
        for path, part in parts
        for name, x in (vars(part) | part._buffers | part._parameters).items()
        if isinstance(x, tensor)
    }


class _Layer:
    def __init__(
        self,
        swap: Swap,
        module: Any,
        aliases: Aliases,
        inputs: Callable[..., Mapping[str, Any]] | None,
        outputs: Callable[..., Any] | None,
    ) -> None:
        self.swap, self.module, self.aliases = swap, module, aliases
        self.inputs, self.outputs = inputs, outputs
        self.original = module.forward
        self.patched = "forward" in vars(module)
        self.signature = inspect.signature(self.original)
        self.failure: str | None = None
        self.bound: Weights | str = ""  # or why the package does not suit this layer
        self.bound_to: object = None
        module.forward = functools.update_wrapper(self, self.original, updated=())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle of the module has other weights, so it gets its own code back."""
        return functools.partial, (self.original,)

    def restore(self) -> None:
        if self.patched:
            self.module.forward = self.original
        else:
            del self.module.forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        reason = self.failure
        if reason is None:
            try:
                result = self.run(args, kwargs)
            except _Unfit as unfit:
                reason = str(unfit)
            except Exception as error:
                reason = self.failure = str(error) or repr(error)
            else:
                self.swap.swapped += 1
                return result
        self.swap.fall_back(reason)
        return self.original(*args, **kwargs)

    def named_inputs(self, call: Call, exported: Exported | None) -> dict[str, Any]:
        """Any other argument must be its default, or what it was when the layer was exported."""
        given = flattened(by_name(self.signature, call))
        inputs = {name: x for name, x in given.items() if _torch().is_tensor(x)}
        usual = {
            name: p.default
            for name, p in self.signature.parameters.items()
            if p.default is not p.empty
        }
        wanted = {name: repr(x) for name, x in flattened(usual).items()} | (
            exported.fixed if exported else {}
        )
        found = {
            name: repr(x)
            for name, x in flattened(usual | by_name(self.signature, call)).items()
            if name not in inputs
        }
        if odd := sorted(
            name for name in (wanted | found).keys() - inputs if wanted.get(name) != found.get(name)
        ):
            raise _Unfit(f"the package was not made for this call's {', '.join(odd)}")
        return inputs

    def bind(self, model: Model, tensors: dict[str, Any], exported: Exported | None) -> Weights:
        """Again if they move or change, as the package may have made others from them."""
        key = [(x.data_ptr(), x.is_inference() or x._version) for x in tensors.values()]
        if key != self.bound_to:
            self.bound = self.objection(model, exported) or self.weights(model, tensors, exported)
            self.bound_to = key
        if isinstance(self.bound, str):
            raise _Unfit(self.bound)
        return self.bound

    def objection(self, model: Model, exported: Exported | None) -> str | None:
        if exported and exported.makeup:
            return next(differences(self.module, exported.makeup), None)
        names = {name for weight in model.description["weights"] for name in weight["names"]}
        return next(extras(self.module, names), None)

    def weights(self, model: Model, tensors: dict[str, Any], exported: Exported | None) -> Weights:
        wide = {w["names"][0] for w in model.description["weights"] if w["dtype"] == "fp32"}
        source = {
            name: x.detach().float() if name in wide else x.detach()
            for name, x in tensors.items()
            if x.is_floating_point()
        }
        return model.weights([source, exported.path] if exported else source, aliases=self.aliases)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        torch, call = _torch(), Call(args, kwargs)
        given = self.inputs(*args, **kwargs) if self.inputs else by_name(self.signature, call)
        arrays = [x for x in flattened(given).values() if torch.is_tensor(x)]
        parts = [*self.module.named_modules(remove_duplicate=False)]
        tensors = _tensors_of(parts)
        if not arrays:
            raise _Unfit("the call has no tensor")
        if torch.is_grad_enabled() and any(x.requires_grad for x in (*arrays, *tensors.values())):
            raise _Unfit("gradients are on; call it under torch.no_grad()")
        if effect := next(side_effects(parts), None):
            raise _Unfit(effect)
        model, exported = self.swap.model_on(arrays[0].device)
        inputs = given if self.inputs else self.named_inputs(call, exported)
        weights = self.bind(model, tensors, exported)
        try:
            results = model.current.run(inputs, weights=weights)
        except Error as error:
            if error.status in (Status.NOT_FOUND, Status.INVALID, Status.MEMORY):
                raise _Unfit(str(error)) from error
            raise
        if model.device < 0 and (floats := [x for x in arrays if x.is_floating_point()]):
            results = {
                k: x.to(floats[0].dtype) if x.is_floating_point() else x for k, x in results.items()
            }
        if self.outputs:
            return self.outputs(results, *args, **kwargs)
        if exported:
            return exported.returned(results)
        return next(iter(results.values())) if len(results) == 1 else tuple(results.values())


def _torch() -> Any:
    return sys.modules["torch"]


def swap_layers(
    layers: Iterable[Any],
    path: Path = "sn-out",
    name: str | None = None,
    *,
    inputs: Callable[..., Mapping[str, Any]] | None = None,
    outputs: Callable[..., Any] | None = None,
    aliases: Aliases = None,
    config: Mapping[str, Any] | None = None,
    filters: Mapping[str, object] | None = None,
    cpu: bool = False,
) -> Swap:
    """Has each layer run the package with its own weights, which are bound at its first call.

    This never raises for a package's sake. Whatever cannot run goes to the layer's own code, with
    one line in the log "sn_build" for each reason. SN_SWAP=0 turns it off.

    `inputs(*args, **kwargs)` gives the package's inputs, which otherwise are `forward`'s arguments
    by name. `outputs(results, *args, **kwargs)` gives what the layer returns. Layers on the CPU are
    left alone, unless `cpu` asks for the slow reference.
    """

    def open_model(device: Any) -> _Opened:
        if device.type != "cuda" and not cpu:
            raise _Unfit(f"the layer is on {device}, not on a card")
        model = Model(path, name, device=device, config=config, filters=filters, bind=False)
        return model, Exported.find(pathlib.Path(path), model.description["packages"][0]["stem"])

    swap = Swap(open_model)
    if os.environ.get("SN_SWAP", "").lower() in ("0", "off", "no", "false"):
        swap.fall_back("SN_SWAP turns the swap off")
    else:
        swap.layers = [_Layer(swap, layer, aliases, inputs, outputs) for layer in layers]
    return swap
