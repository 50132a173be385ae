"""Say whether statements are true, correct them, and explain why: both phases, with one load of the model.

    python explain.py --text "He ate the piano." --text "The sun rises in the west."
    python explain.py statements.csv -o explained.jsonl
    python explain.py                      # on a terminal: type statements, one a line

It gives the rows of `phase1_generate.py | phase2_explain.py`. A flag goes to each phase that has it, except that -n is
phase I's and --template is phase II's.
"""

import contextlib
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from neon import UserError
from neon.lm.backend import Backend, open_backend
from neon.process import say
from neon.running import cli, flags
from neon.running.inputs import POSITIVE, input_rows, text_rows
from neon.running.output import print_rows
from neon.running.phases import Phase, run_phases
from neon.scripts import phase1_generate, phase2_explain
from neon.settings import Given, setting
lazy from neon.running.display import as_it_is_written


@dataclass(frozen=True, kw_only=True)
class Settings(phase1_generate.Settings, phase2_explain.Settings):
    """The flags of both phases. Each phase makes its own settings from those that were given."""

    template: Path | None = setting(None, "One prompt for all explanations; see prompts/.", metavar="FILE")
    temperature: float = setting(None, "0 is greedy. By default each phase has its own.", metavar="T")
    max_tokens: int = setting(None, "The longest completion. By default each phase has its own.", within=POSITIVE)

    @classmethod
    def defaults(cls, given: Given) -> Settings:
        return cls()


def without(given: Given, name: str) -> Given:
    return {flag: value for flag, value in given.items() if flag != name}


def both_phases(given: Given, backend: Backend) -> list[Phase]:
    first = phase1_generate.Settings.of(without(given, "template"))
    second = phase2_explain.Settings.of(without(given, "n"))
    return [phase1_generate.phase(first, backend), phase2_explain.phase(second, backend)]


def answer(text: str, given: Given, settings: Settings, backend: Backend) -> None:
    rows = text_rows(replace(settings, text=(text,)))
    with as_it_is_written() as backend.watcher:
        rows = run_phases(both_phases(given, backend), rows, settings, printing=False)
    print_rows(rows, settings.readable)


def converse(given: Given, settings: Settings, backend: Backend) -> None:
    """Explain each line that is typed. The model stays loaded, and the prompt files are read anew for each."""
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (it gives `input` its editing keys and history)

    say("Type a statement, or Ctrl-D to leave.")
    backend.warm_up()
    while True:
        try:
            text = input("> " if sys.stdout.isatty() else "")
        except EOFError:
            say("")
            return
        try:
            if text.strip():
                answer(text, given, settings, backend)
        except UserError as error:
            cli.report(error)
        except KeyboardInterrupt:
            say("interrupted")


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(given := flags.parse(Settings, __doc__, argv))
    backend = open_backend(settings)
    phases = both_phases(given, backend)
    if not (settings.input or settings.text or settings.output) and sys.stdin.isatty():
        converse(given, settings, backend)
    else:
        rows = input_rows(settings)
        backend.expect(len(rows))
        run_phases(phases, rows, settings)


if __name__ == "__main__":
    main()
