"""Linear layers with 8-bit weights and inputs, on oneDNN's kernels, which use AMX, VNNI or AVX2 as the CPU has them.

A few of a layer's inputs are a hundred times the others, and one scale for them all would leave the others no bits. So
inputs and weights are both turned, in blocks, by one orthogonal Hadamard matrix. That leaves their product as it is,
and spreads each outlier over its block (QuaRot, Ashkboos et al. 2024). It needs no calibration text.

Each token has a scale of its own and the sums are of whole numbers, so no token's result depends on another's.
"""

import ctypes
import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from neon.lm.local.kernels import Linear, has, onednn_linear, onednn_packed

BLOCK = 64  # at 128 a layer's error is at most 7% less, and turning costs more
ZERO = 128  # inputs are unsigned, as the instructions want them


def instructions() -> str:
    return "AMX" if has("amx_int8") else "VNNI" if has("avx512_vnni") else "AVX-512" if has("avx512_bw") else "AVX2"


@functools.cache
def hadamard(size: int) -> Tensor:
    """With fixed random signs, or inputs that are all alike would meet in one outlier."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    signs = torch.randint(2, (size,), generator=torch.Generator().manual_seed(0)) * 2 - 1
    return onednn_packed(matrix * signs / math.sqrt(size))


def quantize(rows: Tensor, largest: int = 127) -> tuple[Tensor, Tensor]:
    """Float32 rows, turned, as whole numbers up to `largest` in size, and each row's scale [rows, 1]."""
    size = math.gcd(BLOCK, rows.shape[1])
    turned = onednn_linear(rows.reshape(-1, size), hadamard(size), None).view(rows.shape)
    scales = turned.abs().amax(1, keepdim=True).clamp_min_(1e-30).div_(largest)
    return turned.div_(scales).round_().to(torch.int8), scales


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


def pack(weight: Tensor) -> Packed:
    integers, scales = zip(*(quantize(piece.float(), largest_weight()) for piece in weight.split(256)), strict=True)
    opaque = torch.ops.onednn.qlinear_prepack(torch.cat(integers), None)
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
        self.packed = packed  # it owns the memory
        self.weights = as_opaque(packed), packed.scales, torch.zeros(self.outputs, dtype=torch.long)

    def product(self, rows: Tensor) -> Tensor:
        integers, scales = quantize(rows)
        return multiply(integers.view(torch.uint8).bitwise_xor_(ZERO), *self.weights).mul_(scales)
