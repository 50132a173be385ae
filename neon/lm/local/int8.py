"""Linear layers with 8-bit weights and inputs, on oneDNN's kernels, which use AMX, VNNI or AVX2 as the CPU has them.

A few of a layer's inputs are a hundred times the others, and one scale for them all would leave the others no bits. So
inputs and weights are both turned, in groups, by one orthogonal Hadamard matrix. That leaves their product as it is,
and spreads each outlier over its group (QuaRot, Ashkboos et al. 2024). It needs no calibration text.

Each token has a scale of its own and the sums are of whole numbers, so no token's result depends on another's.
"""

import ctypes
import functools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon.lm.local import loops
from neon.lm.local.kernels import Linear, has

BLOCK = 64  # at 128 a layer's error is at most 7% less, and turning costs more
ZERO = 128  # inputs are unsigned, as the instructions want them


def precision() -> str:
    rung = "AMX" if has("amx_int8") else "VNNI" if has("avx512_vnni") else "AVX-512" if has("avx512_bw") else "AVX2"
    return f"int8 on cpu ({rung})"


@functools.cache
def signs(width: int) -> np.ndarray:
    """Fixed random ones, or inputs that are all alike would meet in one outlier. Their size keeps a row's length."""
    drawn = torch.randint(2, (width,), generator=torch.Generator().manual_seed(0)) * 2 - 1
    return (drawn / math.sqrt(math.gcd(BLOCK, width))).numpy()


def quantize(rows: Tensor, largest: int = 127, zero: int = ZERO) -> tuple[Tensor, Tensor]:
    """Float32 rows, turned, as bytes from zero ± largest, and each row's scale [rows, 1]."""
    width, rounded, scales = rows.shape[1], torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows))
    turn = signs(width), math.gcd(BLOCK, width)
    loops.turn_and_round(rows.detach().contiguous().numpy(), *turn, largest, zero, rounded.numpy(), scales.numpy())
    return rounded, scales[:, None]


class Packed(NamedTuple):
    """One layer's weights, in the layout of this CPU's kernel."""

    data: Tensor  # bytes
    layout: Tensor  # oneDNN's description of them
    shape: tuple[int, ...]
    scales: Tensor  # [outputs]


def multiply(unsigned: Tensor, weights: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    as_float: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""
    return torch.ops.onednn.qlinear_pointwise.default(unsigned, 1.0, ZERO, weights, scales, zeros, None, *as_float)


@functools.cache
def largest_weight() -> int:
    """Without VNNI, the kernel adds pairs of products in 16 bits, which weights beyond 64 could overflow."""
    weights = torch.ops.onednn.qlinear_prepack(torch.full((BLOCK, BLOCK), 127, dtype=torch.int8), None)
    inputs = torch.full((BLOCK, BLOCK), ZERO + 127, dtype=torch.uint8)
    product = multiply(inputs, weights, torch.ones(BLOCK), torch.zeros(BLOCK, dtype=torch.long))
    return 127 if (product == BLOCK * 127 * 127).all() else 64


def pack(*weights: Tensor) -> Packed:
    """Several layers' weights become one layer, with their outputs side by side."""
    pieces = (piece.float() for weight in weights for piece in weight.split(256))
    integers, scales = zip(*(quantize(piece, largest_weight(), zero=0) for piece in pieces), strict=True)
    opaque = torch.ops.onednn.qlinear_prepack(torch.cat(integers).view(torch.int8), None)
    memory = (ctypes.c_ubyte * torch.ops.mkldnn._nbytes(opaque)).from_address(torch.ops.mkldnn.data_ptr(opaque))
    data = torch.frombuffer(memory, dtype=torch.uint8).clone()
    return Packed(
        data, torch.ops.mkldnn._get_mkldnn_serialized_md(opaque), tuple(opaque.shape), torch.cat(scales)[:, 0]
    )


@functools.cache
def torch_library() -> ctypes.CDLL:
    return ctypes.CDLL(torch._C.__file__)


def as_opaque(packed: Packed) -> Tensor:
    """oneDNN's tensor over the packed bytes, with no copy. Only torch's stable C interface can make one."""
    library, handle, pair = torch_library(), ctypes.c_void_p(), ctypes.c_int64 * 2
    shape = ctypes.c_int64(2), pair(*packed.shape), pair(0, 0), ctypes.c_int64(0)  # dimensions, sizes, strides, offset
    kind = library.aoti_torch_dtype_int8(), library.aoti_torch_device_type_cpu(), 0
    layout = library.aoti_torch_layout__mkldnn(), ctypes.c_void_p(packed.layout.data_ptr())
    data, layout_size = ctypes.c_void_p(packed.data.data_ptr()), ctypes.c_int64(len(packed.layout))
    if library.aoti_torch_create_tensor_from_blob_v2(data, *shape, *kind, ctypes.byref(handle), *layout, layout_size):
        raise RuntimeError("oneDNN does not know the layout of its own weights")
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
    return torch._C._aoti.alloc_tensor_by_stealing_from_void_ptr(new_capsule(handle, None, None))


class Int8Linear(Linear):
    def __init__(self, packed: Packed, bias: Tensor | None) -> None:
        super().__init__(len(packed.scales), bias)
        loops.use_threads(torch.get_num_threads())
        self.packed = packed  # it owns the memory
        self.weights = as_opaque(packed), packed.scales, torch.zeros(self.outputs, dtype=torch.long)

    def product(self, rows: Tensor) -> Tensor:
        integers, scales = quantize(rows)
        return multiply(integers, *self.weights).mul_(scales)
