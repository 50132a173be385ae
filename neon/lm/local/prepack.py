"""Linear layers with their weights laid out once for an x86 CPU's matrix kernels.

`F.linear` rearranges its weights on every call, which costs more than the arithmetic for the few dozen tokens of a
decoding step. All layers here compute in float32. The packing kernels are private to torch, and used in this file only.
"""

import platform
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D


def onednn_linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class PackedLinear(nn.Module):
    """Weights that were saved in 16 bits stay in 16 bits, for FBGEMM: the same values and half the memory traffic.

    float16 holds every bfloat16 value from 2**-17 to 65,504 exactly, and smaller ones to within 2**-25.
    """

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self.shape = weight.shape
        self.bias = None if bias is None else bias.detach().float()
        full = weight.detach().float().contiguous()
        self.narrow = weight.element_size() == 2 and max(map(abs, full.aminmax())) <= torch.finfo(torch.float16).max
        if self.narrow:
            self.packed = torch.ops.quantized.linear_prepack_fp16(full, self.bias)
        else:
            self.packed = torch.ops.mkldnn._reorder_linear_weight(full, 256)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return x.new_empty((*x.shape[:-1], self.shape[0]))
        if self.narrow:
            return torch.ops.quantized.linear_dynamic_fp16(x, self.packed)
        return onednn_linear(x, self.packed, self.bias)


class WideningLinear(nn.Module):
    """Not packed: 16-bit weights stay where the checkpoint maps them, and are widened piece by piece for each product.

    A decoding step takes three times as long, but packing costs as much as 60 steps.
    """

    ROOM = torch.empty(2**20)  # shared by all layers, so that it stays in the CPU's cache

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        pieces = weight.detach().split(len(self.ROOM) // weight.shape[1])
        self.pieces = [(piece, self.ROOM[: piece.numel()].view(piece.shape)) for piece in pieces]
        self.bias = 0 if bias is None else bias.detach().float()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.flatten(0, -2)  # in the weights' place: oneDNN rearranges those, and `rows` is the smaller
        product = torch.cat([onednn_linear(room.copy_(piece), rows, None) for piece, room in self.pieces])
        return (product.T.contiguous() + self.bias).unflatten(0, x.shape[:-1])


def available() -> bool:
    return platform.machine() in ("x86_64", "AMD64") and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def prepack(model: Any, kind: type = PackedLinear) -> Any:
    """Make a model on the CPU compute in float32, with packed linear layers where the CPU has the kernels."""

    def pack(name: str) -> None:
        layer = model.get_submodule(name)
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        model.set_submodule(name, kind(weight, layer.bias))

    if available():
        names = [name for name, layer in model.named_modules() if type(layer) in (nn.Linear, Conv1D)]
        threads = torch.get_num_threads()  # FBGEMM packs on one thread, so each takes layers of its own
        with ThreadPoolExecutor(min(threads, 8), initializer=torch.set_num_threads, initargs=(1,)) as pool:
            list(pool.map(pack, reversed(names)))  # the output layer is the largest
        torch.set_num_threads(threads)
    return model.float()
