"""Linear layers with 8-bit weights and inputs. onednn.py or avx2.py makes the products, as the CPU allows.

A few of a layer's inputs are a hundred times the others, and one scale for them all would leave the others no bits. So
inputs and weights are both turned, in groups, by one orthogonal Hadamard matrix. That leaves their product as it is,
and spreads each outlier over its group (QuaRot, Ashkboos et al. 2024). It needs no calibration text.

Each token has a scale of its own and the sums are of whole numbers, so no token's result depends on another's.
"""

import functools
import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon.lm.local import loops, onednn
from neon.lm.local.kernels import Linear, has
lazy from neon.lm.local import avx2

BLOCK = 64  # at 128 a layer's error is at most 7% less, and turning costs more


def kernel() -> ModuleType:
    return onednn if onednn.is_exact() else avx2


def precision() -> str:
    rung = "AVX2" if not onednn.is_exact() else "AMX" if has("amx_int8") else "VNNI"
    return f"int8 on cpu ({rung})"


@functools.cache
def signs(width: int) -> np.ndarray:
    """Fixed random ones, or inputs that are all alike would meet in one outlier. Their size keeps a row's length."""
    drawn = torch.randint(2, (width,), generator=torch.Generator().manual_seed(0)) * 2 - 1
    return (drawn / math.sqrt(math.gcd(BLOCK, width))).numpy()


def quantize(rows: Tensor, largest: int = 127, zero: int = 0) -> tuple[Tensor, Tensor]:
    """Float32 rows, turned, as bytes from zero ± largest, and each row's scale [rows, 1]."""
    width, rounded, scales = rows.shape[1], torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows))
    turn = signs(width), math.gcd(BLOCK, width)
    loops.turn_and_round(rows.detach().contiguous().numpy(), *turn, largest, zero, rounded.numpy(), scales.numpy())
    return rounded, scales[:, None]


def quantize_weights(weights: Tensor) -> tuple[Tensor, Tensor]:
    """As finely as the kernel's sums allow. With AVX2, a few outputs in a hundred need a little more room."""
    if onednn.is_exact():
        return quantize(weights)
    largest = avx2.LARGEST
    integers, scales = quantize(weights, largest)
    crowded = avx2.may_overflow(integers).nonzero()[:, 0]
    while len(crowded):
        largest -= 1
        integers[crowded], scales[crowded] = quantize(weights[crowded], largest)
        crowded = crowded[avx2.may_overflow(integers[crowded])]
    return integers, scales


class Packed(NamedTuple):
    weights: Any  # in the layout of this CPU's kernel
    scales: Tensor  # [outputs]


def pack(*weights: Tensor) -> Packed:
    """Several layers' weights become one layer, with their outputs side by side."""
    pieces = (piece.float() for weight in weights for piece in weight.split(256))
    integers, scales = zip(*map(quantize_weights, pieces), strict=True)
    return Packed(kernel().pack(torch.cat(integers)), torch.cat(scales)[:, 0])


class Int8Linear(Linear):
    def __init__(self, packed: Packed, bias: Tensor | None) -> None:
        super().__init__(len(packed.scales), bias)
        loops.use_threads(torch.get_num_threads())
        self.multiply, self.zero = kernel().Product(*packed), kernel().ZERO

    def product(self, rows: Tensor) -> Tensor:
        return self.multiply(*quantize(rows, zero=self.zero))
