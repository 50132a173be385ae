"""Clocks, and counts of the arithmetic done."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from benchmarks.tables import table
from neon.lm.local import encoders, int8, kernels, memory


@dataclass(frozen=True)
class Cost:
    seconds: float
    operations: float = 0  # in the linear layers that torch ran

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.seconds + other.seconds, self.operations + other.operations)

    def __truediv__(self, count: float) -> Cost:
        return Cost(self.seconds / count, self.operations / count)


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Cost, Any]:
    operations = 0

    def count(layer: nn.Module, inputs: Any, output: Any) -> None:
        nonlocal operations
        if isinstance(layer, nn.Linear | Conv1D | kernels.Linear):  # a backward pass is two more products
            operations += 2 * inputs[0].shape[-1] * output.numel() * (3 if output.requires_grad else 1)

    with nn.modules.module.register_module_forward_hook(count):
        start = time.perf_counter()
        result = work(*arguments)
        return Cost(time.perf_counter() - start, operations), result


@functools.cache
@torch.inference_mode()
def matrix_peak(quantized: bool) -> float:
    """Operations a second in the fastest of twenty large products, with the kernel that Neon uses and nothing else."""
    weights, rows = nn.Linear(2048, 4096), torch.randn(1024, 2048, device=memory.device())
    if quantized:
        packed = int8.Int8Linear(int8.pack(weights.weight), None)
        rows, scales = int8.quantize(rows, zero=packed.zero)
        layer = functools.partial(packed.multiply, scales=scales)
    else:
        layer = encoders.for_inference(nn.Sequential(weights), "").model
    seconds = min(timed(lambda: layer(rows)[0, 0].item())[0].seconds for _ in range(20))
    return 2 * len(rows) * weights.weight.numel() / seconds


def versus(title: str, unit: str, costs: dict[str, Cost], quantized: bool = False) -> None:
    """The first entry is Neon's."""
    quantized = quantized and kernels.available()
    ours, peak = next(iter(costs.values())), matrix_peak(quantized)
    lines = [(name, cost.seconds, f"{cost.seconds / ours.seconds:.1f}×") for name, cost in costs.items()]
    table(title, ["", unit, "Neon is faster by"], lines)
    share, kernel = ours.operations / ours.seconds / peak, "int8" if quantized else "float32"
    print(f"\nNeon ran at {share:.0%} of the {kernel} kernel's peak of {peak / 1e9:.0f} billion operations a second.")
