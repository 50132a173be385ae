"""Linear layers for a CPU's matrix kernels. Whatever their weights, they take and give float32.

`F.linear` rearranges its weights on every call, which costs more than the arithmetic for the few dozen tokens of a
decoding step, so these are laid out once. The kernels are private to torch, and used only here and in onednn.py.
"""

import ctypes
import functools
import platform

import torch
from torch import Tensor, nn

type Linears = dict[str, tuple[Tensor, Tensor | None]]  # by name: the weights [outputs, inputs] and the bias
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's


def available() -> bool:
    return platform.machine() in ("x86_64", "AMD64") and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def has(*features: str) -> bool:
    """Whether the CPU has any of these instruction sets, and torch is not held to AVX2."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and any(map(torch.cpu.get_capabilities().get, features))


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def onednn_packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)


class Linear(nn.Module):
    def __init__(self, outputs: int, bias: Tensor | None) -> None:
        super().__init__()
        keep_freed_memory()
        self.outputs, self.bias = outputs, None if bias is None else bias.detach().float()

    def product(self, rows: Tensor) -> Tensor:
        """[tokens, inputs] -> [tokens, outputs]"""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        shape = (*x.shape[:-1], self.outputs)
        if not x.numel():
            return x.new_empty(shape)
        product = self.product(x.reshape(-1, x.shape[-1]))
        return (product if self.bias is None else product.add_(self.bias)).view(shape)


class PackedLinear(Linear):
    """Float32 arithmetic. Weights that were saved in 16 bits stay so, for FBGEMM: half the memory traffic.

    float16 holds every bfloat16 value from 2**-17 to 65,504 exactly, and smaller ones to within 2**-25.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__(len(weight), bias)
        full = weight.float().contiguous()
        self.narrow = weight.element_size() == 2 and max(map(abs, full.aminmax())) <= torch.finfo(torch.float16).max
        self.packed = torch.ops.quantized.linear_prepack_fp16(full, None) if self.narrow else onednn_packed(full)

    def product(self, rows: Tensor) -> Tensor:
        if self.narrow:
            return torch.ops.quantized.linear_dynamic_fp16(rows, self.packed)
        return onednn_linear(rows, self.packed, None)


class WideningLinear(Linear):
    """Float32 arithmetic on any CPU. 16-bit weights stay where the checkpoint maps them, and are widened in pieces.

    A decoding step takes three times as long as with packed weights, but packing costs as much as 60 steps.
    """

    ROOM = torch.empty(2**20)  # shared by all layers, so that it stays in the CPU's cache

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__(len(weight), bias)
        pieces = weight.split(len(self.ROOM) // weight.shape[1])
        self.pieces = [(piece, self.ROOM[: piece.numel()].view(piece.shape)) for piece in pieces]
        self.linear = onednn_linear if available() else nn.functional.linear

    def product(self, rows: Tensor) -> Tensor:
        """The rows take the weights' place, since the kernel rearranges those, and the rows are the smaller."""
        return torch.cat([self.linear(room.copy_(piece), rows, None) for piece, room in self.pieces]).T.contiguous()


class Bfloat16Linear(Linear):
    """For a CPU with bfloat16 instructions. On any other it would be several times slower than float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__(len(weight), bias)
        self.packed = onednn_packed(weight.bfloat16())

    def product(self, rows: Tensor) -> Tensor:
        return onednn_linear(rows.bfloat16(), self.packed, None).float()


@functools.cache
def keep_freed_memory(most: int = 2**28) -> None:
    """Else glibc hands each large tensor back to the system, and its pages cost more to get again than to fill."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, most)


def release_freed_memory() -> None:
    """What is freed in the midst of glibc's heap stays with the process, even if nothing later fits into it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
