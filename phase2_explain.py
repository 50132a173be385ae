"""Phase II (Section 2.3): explain each statement by its difference from its instantiations.

    python phase1_generate.py --text "He drinks apple." | python phase2_explain.py
    python phase2_explain.py hints.jsonl -o neon.jsonl --preset paper

Adds `conflict` (the words where the statement goes wrong), `explanation` and the `prompt` that gave it. With --preset
paper or --template, a row gets one prompt with five hints, and one greedy answer. The default pools answers written
without hints and one for each hint, and picks the best. Without the preset, `seems_true` flags a statement that the
model believes, and its explanation is hedged.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from neon import UserError
from neon.data.rows import Result, Row, tidy
from neon.data.words import FUNCTION_WORDS, WORD, changed, content, new_words, words
from neon.lm.backend import Backend, open_backend
from neon.lm.completion import GREEDY, Completion, Request, Seeds, seeds_for
from neon.prompting import truth
from neon.prompting.demonstrations import Demonstrations
from neon.prompting.prompter import Prompter, prompt_key
from neon.prompting.tasks import task_of
from neon.prompting.templates import HINT_SLOTS, ROW_SLOTS, row_values
from neon.running import cli, flags
from neon.running.inputs import POSITIVE, input_rows
from neon.running.phases import Phase, PhaseSettings, degraded, run_phases, warm_up_while_waiting
from neon.settings import Given, setting

HEDGE = "Possibly true. If not: "
CONFLICT_SHARE = 0.45  # of a statement's words, at most
FAINT_VOTE = 0.1  # of the top vote: below it, a word only went along in one long rewrite
FUNCTION_WORD_VOTE = 0.3  # "a" often changes only because the next word does


@dataclass(frozen=True, kw_only=True)
class Settings(PhaseSettings):
    n: int = setting(1, "How many instantiations to use as hints: 0 is the paper's Original, and 1 its Top-1.")
    samples: int = setting(3, "How many sampled answers join the pool.", within=(0, 100))
    temperature: float = setting(0.8, "0 is greedy.", metavar="T")
    max_tokens: int = setting(30, "The longest answer.", within=POSITIVE)

    @classmethod
    def defaults(cls, given: Given) -> "Settings":
        if "preset" in given:
            return PAPER
        return replace(PAPER, preset=None) if "template" in given else cls()

    @property
    def pooled(self) -> bool:
        return not (self.preset or self.template)


PAPER = Settings(preset="paper", n=5, temperature=0.0)


class Draft(NamedTuple):
    """One prompt of a row, and the answers to draw from it."""

    demos: Demonstrations
    hints: list[str]
    seeds: Seeds


def instantiations(row: Row, settings: Settings) -> list[str]:
    return list(filter(None, map(tidy, row.get("instantiations") or []))) if settings.n else []


def conflict(statement: str, variants: Sequence[str]) -> list[str]:
    """Where a statement goes wrong, in its words as typed. Each variant shares one vote among those that it changes."""
    typed, plain = WORD.findall(statement), words(statement)
    votes: dict[int, float] = defaultdict(float)
    for variant in variants:
        positions = changed(statement, variant)
        for i in positions:
            votes[i] += (FUNCTION_WORD_VOTE if plain[i] in FUNCTION_WORDS else 1) / len(positions)
    floor = FAINT_VOTE * max(votes.values(), default=0)
    ranked = sorted((i for i in votes if votes[i] >= floor), key=lambda i: (-votes[i], i))
    most = max(1, round(CONFLICT_SHARE * len(typed)))
    return [typed[i] for i in sorted(ranked[:most])]


def drafts(row: Row, settings: Settings, prompter: Prompter) -> list[Draft]:
    hints = instantiations(row, settings)[: settings.n]
    if not settings.pooled:
        demos = prompter.for_row(row, "neon" if hints else "original", settings.template)
        return [Draft(demos, hints, seeds_for(row, settings.seed, 1))]
    unhinted = Draft(prompter.for_row(row, "original"), [], (None, *seeds_for(row, settings.seed, settings.samples)))
    return [unhinted, *(Draft(prompter.for_row(row, "neon"), [hint], GREEDY) for hint in hints)]


def requests(row: Row, settings: Settings, prompter: Prompter) -> list[Request]:
    conflicting = conflict(tidy(row["statement"]), instantiations(row, settings))
    return [
        prompter.request(row, row_values(row, hints, conflicting), demos, settings.max_tokens, seeds)
        for demos, hints, seeds in drafts(row, settings, prompter)
    ]


def merit(
    answer: Completion, others: Sequence[Completion], statement: str, conflicting: list[str]
) -> tuple[bool, float]:
    """First, a whole sentence. Then one that others agree with, gives a reason, names the conflict, and is likely."""
    from neon.scoring.overlap import rouge_l

    named, added = content(" ".join(conflicting)), new_words(answer.text, statement)
    agreement = rouge_l(answer.text, [other.text for other in others])
    reason = 0.4 * bool(added) - 0.03 * len(added)  # each further word is one more chance to be false
    mention = len(named & content(answer.text)) / max(1, len(named))
    score = agreement + reason + 0.3 * mention + 0.2 * (answer.logprob or 0.0)
    return bool(answer.text) and not answer.cut, round(score, 4)


def best(answers: list[Completion], statement: str, conflicting: list[str]) -> int:
    if len(answers) == 1:
        return 0
    merits = [merit(answer, answers[:i] + answers[i + 1 :], statement, conflicting) for i, answer in enumerate(answers)]
    return merits.index(max(merits))


def pools(rows: list[Row], settings: Settings, prompter: Prompter) -> list[list[tuple[Request, Completion]]]:
    """All of each row's answers, each with the request that it came from."""
    sent = [requests(row, settings, prompter) for row in rows]
    answers = iter(prompter.backend.complete([request for own in sent for request in own]))
    return [[(request, answer) for request in own for answer in next(answers)] for own in sent]


def verdicts(rows: list[Row], settings: Settings, prompter: Prompter) -> list[Row]:
    """Each row's `seems_true`. The paper's method takes every statement to be false, and has no such field."""
    if settings.preset:
        return [{} for _ in rows]
    odds = truth.log_odds(prompter, rows, [[row["statement"]] for row in rows])
    return [{"seems_true": own > task_of(row).believed_above} for row, [own] in zip(rows, odds, strict=True)]


def explain(rows: list[Row], settings: Settings, prompter: Prompter) -> list[Result]:
    results = []
    for row, pool, verdict in zip(
        rows, pools(rows, settings, prompter), verdicts(rows, settings, prompter), strict=True
    ):
        statement, variants = tidy(row["statement"]), instantiations(row, settings)
        conflicting = conflict(statement, variants)
        request, answer = pool[best([answer for _, answer in pool], statement, conflicting)]
        explanation = HEDGE + answer.text if verdict.get("seems_true") else answer.text
        added = {"conflict": conflicting, **verdict, "explanation": explanation, "prompt": request.prompt.text}
        troubles = degraded(request, [answer]) | {"rows with no instantiation": settings.n > 0 and not variants}
        results.append(Result(row, added, troubles, prompter.backend.precision))
    return results


def key(row: Row, settings: Settings, prompter: Prompter) -> object:
    used = [draft.demos for draft in drafts(row, settings, prompter)]
    if not settings.preset:
        used.append(truth.check_prompt(prompter, row))
    return instantiations(row, settings), settings.pooled, prompt_key(row, used)


def phase(settings: Settings, backend: Backend) -> Phase:
    prompter = Prompter(settings, backend, ROW_SLOTS + HINT_SLOTS)
    if settings.n == 0 and has_slot_for_hints(settings, prompter):
        raise UserError(f"{settings.template} has a slot for hints, and -n 0 gives none")
    return Phase(__file__, settings, prompter, explain, requests, key)


def has_slot_for_hints(settings: Settings, prompter: Prompter) -> bool:
    return settings.template is not None and prompter.template(settings.template).uses(*HINT_SLOTS)


def needed_fields(given: Given, settings: Settings, prompter: Prompter) -> list[str]:
    """The default recipe does without instantiations, unless -n asks for some."""
    papers_hints = settings.preset and not settings.template and settings.n
    return ["instantiations"] if given.get("n") or papers_hints or has_slot_for_hints(settings, prompter) else []


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(given := flags.parse(Settings, __doc__, argv))
    backend = open_backend(settings)
    second = phase(settings, backend)
    warm_up_while_waiting(settings, backend)
    rows = input_rows(settings, needed_fields(given, settings, second.prompter))
    backend.expect(len(rows))
    run_phases([second], rows, settings)


if __name__ == "__main__":
    main()
