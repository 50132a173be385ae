"""How a language model is asked to run, and what was loaded for that."""

from typing import Any, NamedTuple

import torch

from neon import UserError
from neon.lm.local import kernels, memory
from neon.lm.local.outline import outline
from neon.lm.local.tree import Network


class Build(NamedTuple):
    name: str
    quantize: str = "none"
    dtype: str | None = None
    device: str | None = None
    device_map: Any = None  # accelerate's, in place of Neon's own choice

    @property
    def device_type(self) -> str:
        if self.device == "cuda" and not memory.gpus():
            raise UserError(f"--device cuda: {memory.why_no_gpu() or 'torch finds no CUDA GPU'}")
        if self.device == "mps" and not torch.backends.mps.is_available():
            raise UserError("--device mps: torch finds no Apple GPU")
        return self.device or memory.device().type

    @property
    def gpus(self) -> list[int]:
        return memory.gpus() if self.device_type == "cuda" else []

    @property
    def own_kernels(self) -> bool:
        return self.device_type == "cpu" and self.quantize != "4bit" and not self.device_map

    @property
    def arithmetic(self) -> str:
        """Of all but the linear layers, where those are Neon's own."""
        if self.device_type == "cpu" and (self.own_kernels or not self.dtype):
            return "float32"
        checkpoints = outline(self.name).saved_as == "bfloat16" and (self.device_type == "mps" or memory.has_bfloat16())
        return self.dtype or ("bfloat16" if checkpoints else "float16")

    @property
    def held_as(self) -> str:
        """The precision of the weights in memory."""
        if not self.own_kernels:
            return self.arithmetic if self.quantize == "none" else self.quantize
        if self.quantize == "8bit" and kernels.available():
            return "8bit"
        if self.dtype in ("bfloat16", "float16"):
            return self.dtype
        saved_as = outline(self.name).saved_as
        return saved_as if saved_as in memory.BYTES else "float32"


class Loaded(NamedTuple):
    network: Network | None  # None for a model that cannot take a token tree
    model: Any  # transformers', unless Neon's decoder stands for it
    precision: str  # what runs, in words

    @property
    def gpus(self) -> set[int]:
        weights = self.model.parameters() if self.model else ()
        return {weight.device.index for weight in weights if weight.device.type == "cuda"}
