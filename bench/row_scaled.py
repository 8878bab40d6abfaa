"""PyTorch's own fp8: each row of x and of the weight has a scale, and `_scaled_mm` multiplies."""

import copy
import re

import torch
from torch import Tensor, nn


def narrow(x: Tensor) -> tuple[Tensor, Tensor]:
    scales = x.float().abs().amax(1, True).clamp(min=1e-20) / 448
    return (x / scales).to(torch.float8_e4m3fn), scales


class RowScaled(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.narrow, self.scales = narrow(linear.weight)

    def forward(self, x: Tensor) -> Tensor:
        rows, scales = narrow(x.flatten(0, -2))
        if x.is_cuda:
            y = torch._scaled_mm(rows, self.narrow.T, scales, self.scales.T, out_dtype=x.dtype)
        else:
            y = ((rows.float() * scales) @ (self.narrow.float() * self.scales).T).to(x.dtype)
        return (y if self.bias is None else y + self.bias).unflatten(0, x.shape[:-1])


def in_fp8(module: nn.Module) -> nn.Module:
    """A copy with the linears of its layers in fp8, where a package of dtype fp8 has them so."""
    module = copy.deepcopy(module)
    for name, child in [*module.named_modules()]:
        fits = isinstance(child, nn.Linear) and child.in_features % 128 == 0
        if (
            fits
            and child.out_features % 32 == 0
            and not re.search("modulation|time_|_embeddings|^out_layer", name)
        ):
            module.set_submodule(name, RowScaled(child))
    return module
