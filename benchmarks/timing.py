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
from neon.lm.local import encoders, loading
from neon.lm.local.prepack import PackedLinear


@dataclass(frozen=True)
class Cost:
    seconds: float
    operations: float = 0  # floating-point, in the linear layers that torch ran

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.operations + other.operations)

    def __truediv__(self, count: float) -> "Cost":
        return Cost(self.seconds / count, self.operations / count)


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Cost, Any]:
    operations = 0

    def count(layer: nn.Module, inputs: Any, output: Any) -> None:
        nonlocal operations
        if isinstance(layer, nn.Linear | Conv1D | PackedLinear):  # a backward pass is two more products
            operations += 2 * inputs[0].shape[-1] * output.numel() * (3 if output.requires_grad else 1)

    with nn.modules.module.register_module_forward_hook(count):
        start = time.perf_counter()
        result = work(*arguments)
        return Cost(time.perf_counter() - start, operations), result


@functools.cache
@torch.inference_mode()
def matrix_peak() -> float:
    """Operations a second in the fastest of ten large float32 products, with the kernel that Neon uses."""
    layer = encoders.for_inference(nn.Sequential(nn.Linear(2048, 2048, dtype=torch.bfloat16)))
    rows = torch.randn(2048, 2048, device=loading.device())
    costs = [timed(lambda: layer(rows)[0, 0].item())[0] for _ in range(10)]
    return max(cost.operations / cost.seconds for cost in costs)


def versus(title: str, unit: str, costs: dict[str, Cost]) -> None:
    """The first entry is Neon's."""
    ours, peak = next(iter(costs.values())), matrix_peak()
    lines = [(name, cost.seconds, f"{cost.seconds / ours.seconds:.1f}×") for name, cost in costs.items()]
    table(title, ["", unit, "Neon is faster by"], lines)
    share = ours.operations / ours.seconds / peak
    print(f"\nNeon ran at {share:.0%} of the float32 matrix peak, which is {peak / 1e9:.0f} GFLOP/s.")
