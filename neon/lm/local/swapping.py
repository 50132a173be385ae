"""Put Neon's kernels in place of a transformers model's linear layers, on a CPU."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.activations import SiLUActivation
from transformers.pytorch_utils import Conv1D

from neon.lm.local import kernels
from neon.lm.local.kernels import Linear, Linears
lazy from neon.lm.local import converted, int8


class SteadySiLU(nn.Module):
    """torch's own gives the last few elements of each thread's share another rounding, and shares follow the batch."""

    def forward(self, x: Tensor) -> Tensor:
        denominator = x.neg().exp_().add_(1)
        return torch.div(x, denominator, out=denominator)


class WideningEmbedding(nn.Embedding):
    """Its table stays in the checkpoint's file, where only the rows that are looked up are ever read."""

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens).float()


def linears(model: nn.Module) -> Linears:
    found = {name: layer for name, layer in model.named_modules() if type(layer) in (nn.Linear, Conv1D)}
    return {
        name: (layer.weight.detach().T if type(layer) is Conv1D else layer.weight.detach(), layer.bias)
        for name, layer in found.items()
    }


def with_layers(model: Any, layers: Mapping[str, Linear]) -> Any:
    """The model with these linear layers, computing all else in float32."""
    for name, layer in layers.items():
        model.set_submodule(name, layer)
    tokens = model.get_input_embeddings() if isinstance(model, PreTrainedModel) else None
    for module in model.modules():
        if type(module) in (nn.SiLU, SiLUActivation):
            module.__class__ = SteadySiLU
        elif module is tokens and type(module) is nn.Embedding:
            module.__class__ = WideningEmbedding
        else:
            module._apply(lambda part: part.float() if part.is_floating_point() else part, recurse=False)
    return model


def prepack(model: Any, kind: Callable[[Tensor, Tensor | None], Linear]) -> Any:
    weights = linears(model)
    names = sorted(weights, key=lambda name: -weights[name][0].numel())

    def pack(name: str) -> None:
        model.set_submodule(name, kind(*weights.pop(name)))

    threads = torch.get_num_threads()  # FBGEMM packs on one thread, so each takes layers of its own
    with ThreadPoolExecutor(min(threads, 8), initializer=torch.set_num_threads, initargs=(1,)) as pool:
        list(pool.map(pack, names))
    torch.set_num_threads(threads)
    return with_layers(model, {})


class Swapped(NamedTuple):
    model: Any
    precision: str = "float32 on cpu"
    rounds: bool = False  # whether its linear layers round their inputs


def with_kernels(model: Any, name: str, quantize: str, dtype: str | None, brief: bool = False) -> Swapped:
    """The model on the fastest kernels for the precision asked. `brief` work is not worth packing."""
    narrow = next(model.parameters()).element_size() == 2
    if not kernels.available():
        return Swapped(prepack(model, kernels.WideningLinear) if narrow else model)
    if quantize == "8bit":
        return Swapped(with_layers(model, converted.layers(name, linears(model))), int8.precision(), rounds=True)
    if dtype == "bfloat16" and kernels.has("avx512_bf16", "amx_bf16"):
        return Swapped(prepack(model, kernels.Bfloat16Linear), "bfloat16 on cpu", rounds=True)
    return Swapped(prepack(model, kernels.WideningLinear if brief and narrow else kernels.PackedLinear))
