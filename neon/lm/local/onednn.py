"""8-bit products on oneDNN's kernels, for a CPU with VNNI or AMX."""

import ctypes
import functools

import torch
from torch import Tensor

ZERO = 128  # inputs are unsigned, as the instructions want them
type Packed = tuple[Tensor, Tensor, tuple[int, ...]]  # the weights' bytes, oneDNN's description of them, their shape


def multiply(unsigned: Tensor, weights: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    as_float: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""
    return torch.ops.onednn.qlinear_pointwise.default(unsigned, 1.0, ZERO, weights, scales, zeros, None, *as_float)


@functools.cache
def is_exact() -> bool:
    """Without VNNI, its kernels add pairs of products in 16 bits, which the largest bytes overflow."""
    size = 64
    weights = torch.ops.onednn.qlinear_prepack(torch.full((size, size), 127, dtype=torch.int8), None)
    inputs = torch.full((size, size), ZERO + 127, dtype=torch.uint8)
    product = multiply(inputs, weights, torch.ones(size), torch.zeros(size, dtype=torch.long))
    return bool((product == size * 127 * 127).all())


def pack(weights: Tensor) -> Packed:
    opaque = torch.ops.onednn.qlinear_prepack(weights.view(torch.int8), None)
    memory = (ctypes.c_ubyte * torch.ops.mkldnn._nbytes(opaque)).from_address(torch.ops.mkldnn.data_ptr(opaque))
    data = torch.frombuffer(memory, dtype=torch.uint8).clone()
    return data, torch.ops.mkldnn._get_mkldnn_serialized_md(opaque), tuple(opaque.shape)


@functools.cache
def torch_library() -> ctypes.CDLL:
    return ctypes.CDLL(torch._C.__file__)


def as_opaque(data: Tensor, description: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """oneDNN's tensor over the packed bytes, with no copy. Only torch's stable C interface can make one."""
    library, handle, pair = torch_library(), ctypes.c_void_p(), ctypes.c_int64 * 2
    shape = ctypes.c_int64(2), pair(*sizes), pair(0, 0), ctypes.c_int64(0)  # dimensions, sizes, strides, offset
    kind = library.aoti_torch_dtype_int8(), library.aoti_torch_device_type_cpu(), 0
    layout = library.aoti_torch_layout__mkldnn(), ctypes.c_void_p(description.data_ptr())
    start, layout_size = ctypes.c_void_p(data.data_ptr()), ctypes.c_int64(len(description))
    if library.aoti_torch_create_tensor_from_blob_v2(start, *shape, *kind, ctypes.byref(handle), *layout, layout_size):
        raise RuntimeError("oneDNN does not know the layout of its own weights")
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
    return torch._C._aoti.alloc_tensor_by_stealing_from_void_ptr(new_capsule(handle, None, None))


class Product:
    def __init__(self, packed: Packed, scales: Tensor) -> None:
        self.packed = packed  # it owns the memory
        self.weights = as_opaque(*packed), scales, torch.zeros(len(scales), dtype=torch.long)

    def __call__(self, integers: Tensor, scales: Tensor) -> Tensor:
        return multiply(integers, *self.weights).mul_(scales)
