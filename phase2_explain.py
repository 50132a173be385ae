"""Phase II (Section 2.3): explain each statement by its difference from its instantiations.

    python phase1_generate.py --text "He ate the piano." | python phase2_explain.py
    python phase2_explain.py hints.jsonl -o neon.jsonl --preset paper

Adds `conflict` (the words where the statement goes wrong), `explanation` and the `prompt` that gave it. With --preset
paper, every statement is taken to be false, and gets one prompt with five hints and one greedy answer.

The default first reaches a verdict (`p_true`, `seems_true`), and a `correction` for a false statement. It then explains
that verdict. A reason that fails its check is written again, and the explanation is null if none passes.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from neon import UserError
from neon.data.rows import Result, Row, text_of, tidy
from neon.data.words import (
    FUNCTION_WORDS,
    WORD,
    changed,
    content,
    gives_back,
    joins_sentences,
    new_words,
    quick_stemmer,
    words,
)
from neon.lm.backend import Backend, open_backend
from neon.lm.completion import GREEDY, Completion, Request, Seeds, seeds_for
from neon.prompting import truth
from neon.prompting.calibration import UNFITTED, Calibration
from neon.prompting.demonstrations import Demonstrations
from neon.prompting.prompter import Prompter, prompt_key
from neon.prompting.tasks import task_of, visible
from neon.prompting.templates import HINT_SLOTS, ROW_SLOTS, row_values
from neon.running import cli, flags
from neon.running.inputs import POSITIVE, input_rows
from neon.running.phases import Phase, PhaseSettings, degraded, run_phases, warm_up_while_waiting
from neon.settings import Given, setting

# The log-odds of being true that a reason must pass, by its verdict. One that names an absurdity has low odds.
CREDIBLE = {True: 1.0, False: -1.0}
NO_CLAIM = 2.0  # the log-odds, of two questions together, from which a text gets no verdict
CONFLICT_SHARE = 0.45  # of a statement's words, at most
FAINT_VOTE = 0.1  # of the top vote: below it, a word only went along in one long rewrite
FUNCTION_WORD_VOTE = 0.3  # "a" often changes only because the next word does


@dataclass(frozen=True, kw_only=True)
class Settings(PhaseSettings):
    n: int = setting(1, "How many instantiations to use as hints: 0 is the paper's Original, and 1 its Top-1.")
    assume_false: bool = setting(False, "Explain every statement as false, and reach no verdict.")
    samples: int = setting(3, "How many reasons to sample for a row whose first one fails.", within=(0, 100))
    temperature: float = setting(0.8, "0 is greedy.", metavar="T")
    max_tokens: int = setting(40, "The longest answer.", within=POSITIVE)

    @classmethod
    def defaults(cls, given: Given) -> Settings:
        if "preset" in given:
            return PAPER
        return replace(PAPER, preset=None, assume_false=False) if "template" in given else cls()

    @property
    def checked(self) -> bool:
        """Whether reasons are checked. A row that gets one prompt keeps its one answer."""
        return not (self.preset or self.template)


PAPER = Settings(preset="paper", n=5, assume_false=True, temperature=0.0, max_tokens=30)


class Verdict(NamedTuple):
    p_true: float | None = None
    seems_true: bool | None = None
    variants: Sequence[truth.Belief] = ()  # in the instantiations of a statement that is taken to be false


class Answer(NamedTuple):
    request: Request
    completion: Completion


class Outcome(NamedTuple):
    answer: Answer | None
    written: list[Completion]  # on the way to it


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


def correction(row: Row, beliefs: dict[str, truth.Belief], reason: str | None) -> str | None:
    """The nearest variant that the model believes. Leaning to it is enough where the reason has its new words too."""
    statement, stem = row["statement"], quick_stemmer()

    def is_believed(variant: str) -> bool:
        new = new_words(variant, statement, stem)
        borne_out = bool(new) and new <= content(reason or "", stem)
        return beliefs[variant].odds > (0 if borne_out else task_of(row).believed)

    def distance(variant: str) -> int:
        return len(changed(statement, variant)) + len(changed(variant, statement))

    different = [variant for variant in beliefs if not gives_back(variant, statement)]
    return min(filter(is_believed, different), key=distance, default=None)


def calibration(row: Row, settings: Settings, prompter: Prompter) -> Calibration:
    return prompter.calibration(row, has_instantiations=bool(settings.n) and "instantiations" in row)


def verdict(row: Row, evidence: truth.Evidence, settings: Settings, prompter: Prompter) -> Verdict:
    p_true = round(calibration(row, settings, prompter).probability(evidence.signals), 3)
    has_odds, is_true = math.isfinite(evidence.signals.answer), p_true > 0.5
    return Verdict(p_true if has_odds else None, is_true, () if is_true else evidence.variants)


def is_no_claim(evidence: truth.Evidence, claim_odds: float) -> bool:
    """The model is a little doubtful of any absurd claim, so both of its answers must speak against one."""
    return claim_odds <= 0 and max(evidence.doubt, 0) - claim_odds > NO_CLAIM


def verdicts(rows: list[Row], settings: Settings, prompter: Prompter) -> list[Verdict]:
    """An opinion, a question or noise gets none. Only a statement that may be one of those is asked about twice."""
    variants = [instantiations(row, settings) for row in rows]
    if settings.assume_false:
        return [Verdict(variants=beliefs) for beliefs in truth.beliefs(prompter, rows, variants)]
    evidence = truth.evidence(prompter, rows, variants)
    found = [verdict(row, own, settings, prompter) for row, own in zip(rows, evidence, strict=True)]
    is_question = [visible(row)["statement"].endswith("?") for row in rows]
    doubtful = [i for i, own in enumerate(evidence) if own.doubt >= 0 or is_question[i]]
    for i, odds in zip(doubtful, truth.claim_odds(prompter, [rows[i] for i in doubtful]), strict=True):
        if is_no_claim(evidence[i], odds) or evidence[i].signals.answer == 0:
            found[i] = Verdict()
    return found


def request(
    row: Row, demos: Demonstrations, hints: list[str], seeds: Seeds, settings: Settings, prompter: Prompter
) -> Request:
    conflicting = conflict(tidy(row["statement"]), instantiations(row, settings))
    return prompter.request(row, row_values(row, hints, conflicting), demos, settings.max_tokens, seeds)


def only_prompt(row: Row, settings: Settings, prompter: Prompter) -> Demonstrations:
    return prompter.for_row(row, "neon" if instantiations(row, settings) else "original", settings.template)


def first_try(row: Row, is_true: bool, settings: Settings, prompter: Prompter) -> list[Request]:
    """The greedy reason, with no hint: given one, a model often explains the hint."""
    return [request(row, prompter.for_row(row, "true" if is_true else "original"), [], GREEDY, settings, prompter)]


def second_try(row: Row, is_true: bool, settings: Settings, prompter: Prompter) -> list[Request]:
    """A reason for each hint, and samples of the first try."""
    hints = [] if is_true else instantiations(row, settings)[: settings.n]
    hinted = [request(row, prompter.for_row(row, "neon"), [hint], GREEDY, settings, prompter) for hint in hints]
    seeds = seeds_for(row, settings.seed, settings.samples)
    return hinted + [replace(each, seeds=seeds) for each in first_try(row, is_true, settings, prompter) if seeds]


TRIES = (first_try, second_try)


def requests(row: Row, settings: Settings, prompter: Prompter) -> list[Request]:
    """Every prompt that may be asked for the row's explanation."""
    if not settings.checked:
        hints, seeds = instantiations(row, settings)[: settings.n], seeds_for(row, settings.seed, 1)
        return [request(row, only_prompt(row, settings, prompter), hints, seeds, settings, prompter)]
    possible = (False,) if settings.assume_false else (False, True)
    sent = [each for true in possible for attempt in TRIES for each in attempt(row, true, settings, prompter)]
    return list({each.prompt: each for each in sent}.values())


def is_reason(completion: Completion, row: Row) -> bool:
    """A whole sentence that speaks of what the row does, and adds more to the statement than a denial."""
    (premise, statement), stem = text_of(row), quick_stemmer()
    subject = content(f"{premise} {statement}", stem)
    on_the_subject = not subject or bool(subject & content(completion.text, stem))
    says_more = bool(new_words(completion.text, statement, stem)) or joins_sentences(completion.text, statement, stem)
    return not completion.cut and on_the_subject and says_more and not gives_back(completion.text, statement)


def without_context(row: Row) -> Row:
    """A reason is checked on its own. Beside the premise, one that names the false statement seems false itself."""
    return {"id": row["id"], "statement": row["statement"]}


def passing(rows: list[Row], sent: list[list[Request]], floors: list[float], prompter: Prompter) -> list[Outcome]:
    """For each row, the answer to its requests that is a reason and is believed most, if that is above its floor."""
    completions = iter(prompter.backend.complete([*own for own in sent]))
    answers = [[Answer(request, each) for request in own for each in next(completions)] for own in sent]
    reasons = [
        [each for each in own if is_reason(each.completion, row)] for row, own in zip(rows, answers, strict=True)
    ]
    texts = [[each.completion.text for each in own] for own in reasons]
    beliefs = truth.beliefs(prompter, list(map(without_context, rows)), texts)
    outcomes = []
    for written, own, believed, floor in zip(answers, reasons, beliefs, floors, strict=True):
        odds = [belief.odds for belief in believed]
        best = own[odds.index(max(odds))] if odds and max(odds) > floor else None
        outcomes.append(Outcome(best, [each.completion for each in written]))
    return outcomes


def reasons(rows: list[Row], found: list[Verdict], settings: Settings, prompter: Prompter) -> list[Outcome]:
    """A checked reason for each verdict. Only the rows whose first one fails cost more."""
    judged = [i for i, each in enumerate(found) if each.seems_true is not None or settings.assume_false]
    outcomes, is_true = [Outcome(None, []) for _ in rows], [bool(each.seems_true) for each in found]
    for attempt in TRIES:
        waiting = [i for i in judged if not outcomes[i].answer]
        sent = [attempt(rows[i], is_true[i], settings, prompter) for i in waiting]
        passed = passing([rows[i] for i in waiting], sent, [CREDIBLE[is_true[i]] for i in waiting], prompter)
        for i, (answer, written) in zip(waiting, passed, strict=True):
            outcomes[i] = Outcome(answer, outcomes[i].written + written)
    return outcomes


def only_answers(rows: list[Row], settings: Settings, prompter: Prompter) -> list[Outcome]:
    sent = [*requests(row, settings, prompter) for row in rows]
    written = prompter.backend.complete(sent)
    return [Outcome(Answer(request, own[0]), own) for request, own in zip(sent, written, strict=True)]


def result(row: Row, found: Verdict, outcome: Outcome, settings: Settings, prompter: Prompter) -> Result:
    variants, answer = instantiations(row, settings), outcome.answer
    is_false = settings.assume_false or found.seems_true is False
    reason = answer.completion.text if answer else None
    fix = correction(row, dict(zip(variants, found.variants, strict=False)), reason)
    judged = {"p_true": found.p_true, "seems_true": found.seems_true, "correction": fix}
    added = {
        "conflict": conflict(tidy(row["statement"]), variants) if is_false else [],
        **({} if settings.preset else judged),
        "explanation": reason,
        "prompt": answer.request.prompt.text if answer else None,
    }
    has_verdict = is_false or bool(found.seems_true)
    troubles = {
        "rows with no instantiation": is_false and settings.n > 0 and not variants,
        "rows with no verdict": not has_verdict,
        "verdicts for which no reason passed the check": has_verdict and not answer,
        "values of p_true that are not calibrated for this model and prompt": (
            found.p_true is not None and calibration(row, settings, prompter) is UNFITTED
        ),
    }
    usual = degraded(answer.request.dropped if answer else 0, outcome.written)
    return Result(row, added, usual | troubles, prompter.backend.precision)


def explain(rows: list[Row], settings: Settings, prompter: Prompter) -> list[Result]:
    found = [Verdict()] * len(rows) if settings.preset else verdicts(rows, settings, prompter)
    answers = reasons(rows, found, settings, prompter) if settings.checked else only_answers(rows, settings, prompter)
    return [result(*each, settings, prompter) for each in zip(rows, found, answers, strict=True)]


def key(row: Row, settings: Settings, prompter: Prompter) -> object:
    variants = instantiations(row, settings)
    purposes = (
        [] if settings.preset else ["check"] if settings.assume_false else ["check", "kind", *prompter.contrast(row)]
    )
    if settings.checked:
        purposes += ["original", *["neon"] * bool(variants), *["true"] * (not settings.assume_false)]
    used = [prompter.for_row(row, purpose) for purpose in purposes]
    used.append(
        prompter.for_row(without_context(row), "check") if settings.checked else only_prompt(row, settings, prompter)
    )
    weights = None if settings.assume_false else calibration(row, settings, prompter)
    return variants, settings.checked, weights, prompt_key(row, used)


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
