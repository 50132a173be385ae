"""Phase I (Section 2.2): write correct instantiations of each statement, by in-context learning.

    python phase1_generate.py --text "He drinks apple."
    python phase1_generate.py data/comve/test.jsonl -o hints.jsonl --preset paper --demos data/comve/train.jsonl

Adds `instantiations`, best first. The paper's method keeps all -n samples, likeliest first. The default drops those
that copy the statement, repeat another or are still plainly false, so a row may get fewer, and puts the truest first.
"""

from dataclasses import dataclass

from neon.data.rows import Result, Row
from neon.data.words import words
from neon.lm.backend import Backend, open_backend
from neon.lm.completion import Completion, Request, Seeds, best_first, seeds_for
from neon.prompting import truth
from neon.prompting.prompter import Prompter, prompt_key
from neon.prompting.tasks import task_of
from neon.prompting.templates import ROW_SLOTS, row_values
from neon.running import cli, flags
from neon.running.inputs import input_rows
from neon.running.phases import Phase, PhaseSettings, degraded, run_phases
from neon.settings import setting

STILL_FALSE = -0.5  # log-odds of being true, below which an instantiation is dropped


@dataclass(frozen=True, kw_only=True)
class Settings(PhaseSettings):
    n: int = setting(5, "How many instantiations to sample for a row.", within=(1, 100))
    fresh_demos: bool = setting(False, "Draw the demonstrations anew for each row, which is slow.")


def max_tokens(row: Row, settings: Settings) -> int:
    """By default, a long statement leaves room for an instantiation as long as itself."""
    papers = task_of(row).max_tokens
    as_long = min(len(row["statement"]) // 3 + 5, 200)
    return settings.max_tokens or (papers if settings.preset else max(papers, as_long))


def requests(row: Row, settings: Settings, prompter: Prompter) -> list[Request]:
    seeds: Seeds = seeds_for(row, settings.seed, settings.n)
    if not settings.preset:
        seeds = (None, *seeds[:-1])  # the greedy one is most often true
    demos = prompter.for_row(row, "phase1", settings.template)
    return [prompter.request(row, row_values(row), demos, max_tokens(row, settings), seeds)]


def useful(statement: str, completions: list[Completion]) -> list[Completion]:
    """Without copies of the statement, repeats, and unfinished sentences where there are finished ones."""
    distinct: dict[tuple[str, ...], Completion] = {}
    for completion in completions:
        if words(completion.text) not in ([], words(statement)):
            distinct.setdefault(tuple(words(completion.text)), completion)
    return [completion for completion in distinct.values() if not completion.cut] or list(distinct.values())


def truest_first(completions: list[Completion], odds: list[float]) -> list[Completion]:
    """The best one stays even if it seems false: it still shows where the model would edit."""
    order = sorted(range(len(completions)), key=lambda i: -odds[i])
    return [completions[i] for i in order if i == order[0] or odds[i] >= STILL_FALSE]


def checked(rows: list[Row], samples: list[list[Completion]], prompter: Prompter) -> list[list[Completion]]:
    """Each row's useful samples, as the model itself ranks their truth."""
    candidates = [useful(row["statement"], own) for row, own in zip(rows, samples, strict=True)]
    odds = truth.log_odds(prompter, rows, [[sample.text for sample in own] for own in candidates])
    return list(map(truest_first, candidates, odds))


def instantiate(rows: list[Row], settings: Settings, prompter: Prompter) -> list[Result]:
    sent = [request for row in rows for request in requests(row, settings, prompter)]
    samples = [best_first(own) for own in prompter.backend.complete(sent)]
    kept = samples if settings.preset else checked(rows, samples, prompter)
    precision = prompter.backend.precision
    return [
        Result(row, {"instantiations": [sample.text for sample in own]}, degraded(request, own), precision)
        for row, request, own in zip(rows, sent, kept, strict=True)
    ]


def key(row: Row, settings: Settings, prompter: Prompter) -> object:
    used = [prompter.for_row(row, "phase1", settings.template)]
    if not settings.preset:
        used.append(truth.check_prompt(prompter, row))
    return max_tokens(row, settings), prompt_key(row, used)


def phase(settings: Settings, backend: Backend) -> Phase:
    prompter = Prompter(settings, backend, ROW_SLOTS, settings.fresh_demos)
    return Phase(__file__, settings, prompter, instantiate, requests, key)


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    rows, backend = input_rows(settings), open_backend(settings)
    backend.expect(len(rows))
    run_phases([phase(settings, backend)], rows, settings)


if __name__ == "__main__":
    main()
