"""Prompts in, completions out. A stage talks to a `Backend`, and never asks which one it has."""

import abc
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from neon import UserError
from neon.lm import backends
from neon.lm.completion import Completion, Prompt, Request
from neon.lm.hub import Identity
from neon.lm.remote import replies
from neon.settings import BaseSettings, option

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
NAMED = 20  # rows, in one line
type Scores = list[float]  # the log-probability of each answer to one question


@dataclass(frozen=True, kw_only=True)
class ModelSettings(BaseSettings):
    """These are keyed and recorded as the back end's identity, in which their defaults are spelled out."""

    model: str | None = option(
        None, f"A Hugging Face name or a folder. The default is {DEFAULT_MODEL}, or the server's."
    )
    server: str | None = option(None, "An OpenAI-compatible server.", metavar="URL")
    key_from: str | None = option(None, "The environment variable that holds the server's key.", metavar="VARIABLE")
    concurrency: int = option(32, "The most requests that a server is sent at once.", within=(1, 1024))
    chat: bool | None = option(None, "Send prompts as a chat. The default does so only where a server needs it.")
    quantize: Literal["none", "8bit", "4bit"] | None = option(
        None,
        "The default is 8bit on a CPU, and none, the checkpoint's precision, on a GPU or with a preset or --dtype.",
    )
    dtype: Literal["float32", "bfloat16", "float16"] | None = option(
        None, "Of the arithmetic. The default is float32 on a CPU, and 16 bits on a GPU."
    )
    device: Literal["cpu", "cuda", "mps"] | None = option(None, "The default is cuda where there is one, and else cpu.")

    @property
    def exact(self) -> bool:
        """Whether the checkpoint's own precision is wanted, unless the user says otherwise."""
        return False


class Refused(UserError):
    """The model gives no answer for some rows. It can be asked about the others."""

    def __init__(self, causes: dict[str, str]) -> None:
        first, *others = causes
        more = f" Also without an answer: {', '.join(others[:NAMED])}{'…' * (len(others) > NAMED)}." if others else ""
        super().__init__(f"row {first}: {causes[first].rstrip('.')}.{more}")
        self.causes = causes  # by the row's id


class Backend(abc.ABC):
    """A way to reach a model. Making one loads nothing and calls no one: that waits until it is needed."""

    batch_size = 64  # rows
    reads_text = False  # whether it has `likelihood`
    fallback = False  # whether it stands back for any other that serves the settings

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.watcher: Callable[[str], None] | None = None  # sees an answer as it is written, where that is possible

    @classmethod
    @abc.abstractmethod
    def serves(cls, settings: ModelSettings) -> bool:
        """Whether the flags ask for this back end."""

    @abc.abstractmethod
    def identity(self) -> Identity: ...

    @abc.abstractmethod
    def complete(self, requests: Sequence[Request]) -> list[list[Completion]]:
        """For each request, a completion for each of its seeds."""

    def score(self, groups: Sequence[Sequence[Request]], answers: Sequence[str]) -> list[list[Scores]]:
        """How likely each answer is to each question. The questions of a group begin alike.

        For a back end that can only write, the word that it writes is certain.
        """
        written = self.complete([*group for group in groups])
        scores = (replies.scores([], completion.text, answers) for [completion] in written)
        return [[next(scores) for _ in group] for group in groups]

    def likelihood(self, requests: Sequence[Request]) -> list[float]:
        """The log-probability of each prompt's own part, after its shared one."""
        raise NotImplementedError

    def overrun(self, prompt: Prompt, max_tokens: int) -> str | None:
        """If the prompt and its answer are known not to fit the model's context, a phrase that says by how much."""
        return None

    def files(self) -> list[Path]:
        """Those of the user's files that it reads."""
        return []

    def workers(self) -> int:
        """How many processes should share its rows."""
        return 1

    def warm_up(self) -> None:  # noqa: B027
        """Use an idle moment to get ready."""

    def expect(self, rows: int) -> None:  # noqa: B027
        """Hear how many rows will come in all, in case few are better served in another way."""

    def close(self) -> None:  # noqa: B027
        """Say what the run has cost."""

    @property
    def precision(self) -> str:
        """What ran, for the provenance."""
        return ""

    @property
    def code(self) -> str:
        return inspect.getfile(type(self))


def open_backend(settings: ModelSettings) -> Backend:
    for module in pkgutil.iter_modules(backends.__path__):
        importlib.import_module(f"{backends.__name__}.{module.name}")
    serving = [kind for kind in Backend.__subclasses__() if kind.serves(settings)]
    return min(serving, key=lambda kind: kind.fallback)(settings)
