"""Phase I (Section 2.2): write correct instantiations of each statement, by in-context learning.

    python phase1_generate.py --text "He ate the piano."
    python phase1_generate.py data/comve/test.jsonl -o hints.jsonl --preset paper --demos data/comve/train.jsonl

Adds `instantiations`, best first. The paper's method keeps all -n samples, likeliest first. The default drops those
that copy the statement, repeat another or are still plainly false, and puts the truest first. It samples again for the
rows that are left with none that the model believes.
"""

from dataclasses import dataclass

from neon.data.rows import Result, Row
from neon.data.words import gives_back, words
from neon.lm.backend import Backend, open_backend
from neon.lm.completion import Completion, Request, Seeds, best_first, seeds_for
from neon.prompting import truth
from neon.prompting.prompter import Prompter, prompt_key
from neon.prompting.tasks import task_of, visible
from neon.prompting.templates import ROW_SLOTS, row_values
from neon.running import cli, flags
from neon.running.inputs import input_rows
from neon.running.phases import Phase, PhaseSettings, degraded, run_phases
from neon.settings import Given, setting

STILL_FALSE = 0.0  # log-odds of being true, below which an instantiation is dropped
PLAINLY_TRUE = 3.0  # those above which a statement that the model only copies needs no correction
type Ranked = list[tuple[Completion, float]]  # with their log-odds of being true


@dataclass(frozen=True, kw_only=True)
class Settings(PhaseSettings):
    n: int = setting(1, "How many instantiations to write for a row.", within=(1, 100))
    retries: int = setting(3, "How many more to sample for a row that has no true one.", within=(0, 100))
    fresh_demos: bool = setting(False, "Draw the demonstrations anew for each row, which is slow.")

    @classmethod
    def defaults(cls, given: Given) -> Settings:
        return cls(n=5) if "preset" in given else cls()


def max_tokens(row: Row, settings: Settings) -> int:
    """By default, a long statement leaves room for an instantiation as long as itself."""
    papers = task_of(row).max_tokens
    as_long = min(len(visible(row)["statement"]) // 3 + 5, 200)
    return settings.max_tokens or (papers if settings.preset else max(papers, as_long))


def request(row: Row, settings: Settings, prompter: Prompter, seeds: Seeds) -> Request:
    demos = prompter.for_row(row, "phase1", settings.template)
    return prompter.request(row, row_values(row), demos, max_tokens(row, settings), seeds)


def requests(row: Row, settings: Settings, prompter: Prompter) -> list[Request]:
    seeds: Seeds = seeds_for(row, settings.seed, settings.n)
    greedy_first = (None, *seeds[:-1])  # the greedy one is most often true
    return [request(row, settings, prompter, seeds if settings.preset else greedy_first)]


def retry(row: Row, settings: Settings, prompter: Prompter) -> Request:
    unused_seeds = seeds_for(row, settings.seed, settings.n + settings.retries)[settings.n :]
    return request(row, settings, prompter, unused_seeds)


def useful(statement: str, completions: list[Completion]) -> list[Completion]:
    """Without copies of the statement, repeats, and unfinished sentences where there are finished ones."""
    distinct: dict[tuple[str, ...], Completion] = {}
    for completion in completions:
        if words(completion.text) and not gives_back(completion.text, statement):
            distinct.setdefault(tuple(words(completion.text)), completion)
    return [completion for completion in distinct.values() if not completion.cut] or list(distinct.values())


def truest_first(ranked: Ranked) -> list[Completion]:
    """The best one stays even if it seems false: it still shows where the model would edit."""
    in_order = sorted(ranked, key=lambda pair: -pair[1])
    return [sample for place, (sample, odds) in enumerate(in_order) if place == 0 or odds >= STILL_FALSE]


def checked(rows: list[Row], samples: list[list[Completion]], prompter: Prompter) -> list[Ranked]:
    """Each row's useful samples, with the model's own belief in each."""
    candidates = [useful(row["statement"], best_first(own)) for row, own in zip(rows, samples, strict=True)]
    beliefs = truth.beliefs(prompter, rows, [[sample.text for sample in own] for own in candidates])
    odds = ([belief.odds for belief in own] for own in beliefs)
    return [list(zip(own, next(odds), strict=True)) for own in candidates]


def worth_retrying(rows: list[Row], ranked: list[Ranked], prompter: Prompter) -> list[int]:
    """The rows with no true instantiation, but not those that the model left as they are and is sure of."""
    failed = [i for i, own in enumerate(ranked) if all(odds < STILL_FALSE for _, odds in own)]
    copied = [[] if ranked[i] else [rows[i]["statement"]] for i in failed]
    beliefs = truth.beliefs(prompter, [rows[i] for i in failed], copied)
    return [i for i, own in zip(failed, beliefs, strict=True) if not (own and own[0].odds > PLAINLY_TRUE)]


def believed(rows: list[Row], sent: list[Request], settings: Settings, prompter: Prompter) -> list[list[Completion]]:
    ranked = checked(rows, prompter.backend.complete(sent), prompter)
    failed = worth_retrying(rows, ranked, prompter) if settings.retries else []
    samples = prompter.backend.complete([retry(rows[i], settings, prompter) for i in failed])
    for i, more in zip(failed, checked([rows[i] for i in failed], samples, prompter), strict=True):
        ranked[i] += more
    return [truest_first(own)[: settings.n] for own in ranked]


def instantiate(rows: list[Row], settings: Settings, prompter: Prompter) -> list[Result]:
    sent = [*requests(row, settings, prompter) for row in rows]
    if settings.preset:
        kept = list(map(best_first, prompter.backend.complete(sent)))
    else:
        kept = believed(rows, sent, settings, prompter)
    precision = prompter.backend.precision
    return [
        Result(row, {"instantiations": [sample.text for sample in own]}, degraded(request.dropped, own), precision)
        for row, request, own in zip(rows, sent, kept, strict=True)
    ]


def key(row: Row, settings: Settings, prompter: Prompter) -> object:
    used = [prompter.for_row(row, "phase1", settings.template)]
    if not settings.preset:
        used.append(prompter.for_row(row, "check"))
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
