"""A Hugging Face model in this process."""

import functools
import importlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from neon.lm import hub
from neon.lm.backend import DEFAULT_MODEL, Backend, ModelSettings, Scores
from neon.lm.chat import answer_in
from neon.lm.completion import Completion, Prompt, Request
from neon.process import may_have_gpu
lazy from neon.lm.local import placement, pretrained
lazy from neon.lm.local.chat_template import ChatTemplate
lazy from neon.lm.local.model import LocalModel, local_model

REMEMBERED = 2_000  # scores; phase II asks again about a batch's instantiations


class Local(Backend):
    fallback = reads_text = True

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.name, self.chat = settings.model or DEFAULT_MODEL, bool(settings.chat)
        self.on_cpu = settings.device == "cpu" if settings.device else not may_have_gpu()
        fast = self.on_cpu and not (settings.exact or settings.dtype)
        self.quantize = settings.quantize or ("8bit" if fast else "none")
        self.batch_size = 128 if self.on_cpu else 256
        self.single_row = False
        self.scores: dict[tuple[str, ...], Scores] = {}  # by prompt and answers

    @classmethod
    def serves(cls, settings: ModelSettings) -> bool:
        return True

    @functools.cached_property
    def model(self) -> LocalModel:
        model = local_model(self.name, self.quantize, self.settings.dtype, self.settings.device)
        model.brief = self.single_row
        return model

    @functools.cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.name)

    @property
    def precision(self) -> str:
        return self.model.precision

    def identity(self) -> hub.Identity:
        dtype = self.settings.dtype or ("float32" if self.on_cpu else None)
        hardware = "cpu" if self.on_cpu else "mps" if self.settings.device == "mps" else "gpu"
        how = {"hardware": hardware, "quantize": self.quantize, "dtype": dtype, "chat": self.chat}
        return hub.identity(self.name) | how

    def as_sent(self, prompt: Prompt) -> Prompt:
        return self.template.wrap(prompt) if self.chat else prompt

    def complete(self, requests: Sequence[Request]) -> list[list[Completion]]:
        sent = [replace(request, prompt=self.as_sent(request.prompt)) for request in requests]
        written = self.model.complete(sent, self.watcher) if sent else []
        if not self.chat:
            return written
        return [[tidied(each, request) for each in own] for request, own in zip(requests, written, strict=True)]

    def score(self, groups: Sequence[Sequence[Request]], answers: Sequence[str]) -> list[list[Scores]]:
        if len(self.scores) > REMEMBERED:
            self.scores.clear()
        new = [[each.prompt for each in group if (each.prompt.text, *answers) not in self.scores] for group in groups]
        if new := [group for group in new if group]:
            words = [answer.strip() for answer in answers] if self.chat else answers
            found = self.model.score_answers([list(map(self.as_sent, group)) for group in new], words)
            for group, scores in zip(new, found, strict=True):
                self.scores.update(zip(((prompt.text, *answers) for prompt in group), scores, strict=True))
        return [[self.scores[each.prompt.text, *answers] for each in group] for group in groups]

    def likelihood(self, requests: Sequence[Request]) -> list[float]:
        new = [request.prompt for request in requests if (request.prompt.text,) not in self.scores]
        queries = [(Prompt(each.shared or "\n", each.shared), [each.text.removeprefix(each.shared)]) for each in new]
        for prompt, [logprobs] in zip(new, self.model.score(queries) if new else [], strict=True):
            self.scores[prompt.text,] = [sum(logprobs)]
        return [self.scores[request.prompt.text,][0] for request in requests]

    def overrun(self, prompt: Prompt, max_tokens: int) -> str | None:
        sent = self.as_sent(prompt)
        length, limit = len(self.model.encode(sent.text, sent.marked)), self.model.outline.context
        if length + max_tokens <= limit:
            return None
        return f"{length:,} tokens and {max_tokens:,} more for the answer pass the limit of {limit:,} of {self.name}"

    def files(self) -> list[Path]:
        return hub.files(self.name)

    def workers(self) -> int:
        if self.on_cpu or not may_have_gpu():
            return 1
        precision = (self.settings.dtype or "float16") if self.quantize == "none" else self.quantize
        return placement.copies_that_fit(self.name, pretrained.config(self.name), precision)

    def warm_up(self) -> None:
        importlib.import_module("neon.lm.local.model")

    def expect(self, rows: int) -> None:
        self.single_row = rows == 1


def tidied(completion: Completion, request: Request) -> Completion:
    return replace(
        completion, text=answer_in(completion.text, request.stops, request.prompt.label)[0] or completion.text
    )
