"""A Hugging Face model in this process."""

import functools
import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from neon.lm import hub
from neon.lm.backend import DEFAULT_MODEL, Backend, ModelSettings, Scores
from neon.lm.completion import Completion, Request
from neon.process import may_have_gpu

if TYPE_CHECKING:
    from neon.lm.local.model import LocalModel


class Local(Backend):
    fallback = True

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.name = settings.model or DEFAULT_MODEL
        self.on_cpu = settings.device == "cpu" if settings.device else not may_have_gpu()
        fast = self.on_cpu and not (settings.exact or settings.dtype)
        self.quantize = None if settings.quantize == "none" else settings.quantize or ("8bit" if fast else None)
        self.batch_size = 128 if self.on_cpu else 256
        self.single_row = False

    @classmethod
    def serves(cls, settings: ModelSettings) -> bool:
        return True

    @functools.cached_property
    def model(self) -> "LocalModel":
        from neon.lm.local.model import local_model

        model = local_model(self.name, self.quantize, self.settings.dtype, self.settings.device)
        model.brief = self.single_row
        return model

    @property
    def precision(self) -> str:
        return self.model.precision

    def identity(self) -> hub.Identity:
        dtype = self.settings.dtype or ("float32" if self.on_cpu else None)
        hardware = "cpu" if self.on_cpu else "mps" if self.settings.device == "mps" else "gpu"
        return {**hub.identity(self.name), "hardware": hardware, "quantize": self.quantize, "dtype": dtype}

    def complete(self, requests: Sequence[Request]) -> list[list[Completion]]:
        return self.model.complete(requests, self.watcher) if requests else []

    def score(self, groups: Sequence[Sequence[Request]], answers: Sequence[str]) -> list[list[Scores]]:
        asked = [[request.prompt for request in group] for group in groups if group]
        scores = iter(self.model.score_answers(asked, answers) if asked else [])
        return [next(scores) if group else [] for group in groups]

    def overrun(self, prompt: str, max_tokens: int) -> str | None:
        length, limit = len(self.model.encode(prompt)), self.model.context
        if length + max_tokens <= limit:
            return None
        return f"{length:,} tokens and {max_tokens:,} more for the answer pass the limit of {limit:,} of {self.name}"

    def files(self) -> list[Path]:
        return hub.files(self.name)

    def workers(self) -> int:
        if self.on_cpu or not may_have_gpu():
            return 1
        from neon.lm.local import loading, memory

        precision = self.quantize or self.settings.dtype or "float16"
        return memory.copies_that_fit(self.name, loading.parameters(self.name), precision)

    def warm_up(self) -> None:
        importlib.import_module("neon.lm.local.model")

    def expect(self, rows: int) -> None:
        self.single_row = rows == 1
