"""What the two phases share as commands: their flags, and how a prompted method becomes a stage."""

import contextlib
import functools
import os
import select
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from neon.data.rows import Result, Row
from neon.lm.backend import Backend, ModelSettings
from neon.lm.completion import Completion, Request
from neon.prompting.prompter import Prompter, PromptSettings
from neon.running.inputs import RowSettings
from neon.running.stages import Stage, run, take_shard
from neon.settings import option


@dataclass(frozen=True, kw_only=True)
class PhaseSettings(ModelSettings, PromptSettings, RowSettings):
    show_prompts: bool = option(False, "Print the prompts, and load no weights.")

    @property
    def exact(self) -> bool:
        return self.preset is not None


@dataclass(frozen=True)
class Phase:
    """A script's method. Each of its functions takes the settings and the prompter as its last two arguments."""

    script: str  # its __file__
    settings: PhaseSettings
    prompter: Prompter
    compute: Callable[[list[Row], Any, Prompter], list[Result]]
    requests: Callable[[Row, Any, Prompter], list[Request]]
    key: Callable[[Row, Any, Prompter], object]

    def bound(self, function: Callable[..., Any]) -> Callable[[Any], Any]:
        return functools.partial(function, settings=self.settings, prompter=self.prompter)

    def stage(self) -> Stage:
        backend = self.prompter.backend
        return Stage(
            script=self.script,
            settings=self.settings,
            compute=self.bound(self.compute),
            key=self.bound(self.key),
            check=self.bound(self.requests),
            batch_size=backend.batch_size,
            models={"model": backend.identity()},
            code=[backend.code],
            reads=[*self.prompter.reads, *backend.files()],
            notes=self.prompter.provenance,
        )


def degraded(dropped: int, completions: Sequence[Completion]) -> dict[str, int]:
    return {
        "demonstrations dropped to fit the context": dropped,
        "rows that lost demonstrations": dropped > 0,
        "completions cut at the token limit": sum(completion.cut for completion in completions),
        "empty completions": sum(not completion.text for completion in completions),
    }


def warm_up_while_waiting(settings: RowSettings, backend: Backend) -> None:
    """In `phase1 | phase2`, the wait for the first row can pay for the seconds that imports take."""
    piped = os.name == "posix" and settings.reads_standard_input and not sys.stdin.isatty()
    if piped and not select.select([sys.stdin], [], [], 1)[0]:
        backend.warm_up()


def check_prompts(phases: Sequence[Phase], rows: list[Row]) -> None:
    """Read the templates and demonstrations that the rows use, so that a fault in one shows before any model is sought.

    A row that an earlier phase has yet to see stands in for its own instantiation.
    """
    for number, phase in enumerate(phases):
        for row in rows:
            phase.bound(phase.key)(row | {"instantiations": [row["statement"]]} if number else row)


def show_prompts(phases: Sequence[Phase], rows: list[Row], settings: PhaseSettings) -> None:
    for row in take_shard(rows, settings)[0]:
        for phase in phases:
            for request in phase.bound(phase.requests)(row):
                print(f"--- row {row['id']} ---\n{request.prompt.text}\n")


def run_phases(phases: Sequence[Phase], rows: list[Row], settings: PhaseSettings, printing: bool = True) -> list[Row]:
    check_prompts(phases, rows)
    if settings.show_prompts:
        show_prompts(phases, rows, settings)
        return []
    with contextlib.closing(phases[0].prompter.backend):
        return run([phase.stage() for phase in phases], rows, settings, printing)
