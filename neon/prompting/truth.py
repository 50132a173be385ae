"""Ask the language model itself whether sentences are true. It is a better judge of that than a writer of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from neon.data.rows import Row
from neon.lm.backend import Scores
from neon.lm.completion import GREEDY, Request
from neon.prompting.calibration import Signals
from neon.prompting.prompter import Prompter
from neon.prompting.templates import row_values

ANSWERS = {"check": (" yes", " no", " neither"), "kind": (" claim", " opinion", " other")}  # by prompt
STRONGEST_SENSE = 10.0  # it is a sum over tokens, and would outweigh the other signals in a long statement


class Belief(NamedTuple):
    odds: float  # the log-odds of true against false. They are infinite where a back end gives only the word
    doubt: float  # those of "neither" against the likelier of the two


def question(prompter: Prompter, purpose: str, row: Row, sentence: str) -> Request:
    return prompter.request(row, row_values(row | {"statement": sentence}), prompter.for_row(row, purpose), 1, GREEDY)


def ask(
    prompter: Prompter, purpose: str, rows: Sequence[Row], sentences: Sequence[Sequence[str]]
) -> list[list[Scores]]:
    groups = [
        [question(prompter, purpose, row, text) for text in own] for row, own in zip(rows, sentences, strict=True)
    ]
    return prompter.backend.score(groups, ANSWERS[purpose])


def belief(yes: float, no: float, neither: float) -> Belief:
    return Belief(0.0 if yes == no else round(yes - no, 3), neither - max(yes, no))


def beliefs(prompter: Prompter, rows: Sequence[Row], sentences: Sequence[Sequence[str]]) -> list[list[Belief]]:
    """Of each of each row's sentences, given the row's premise if it has one."""
    return [[belief(*scores) for scores in own] for own in ask(prompter, "check", rows, sentences)]


def sense(prompter: Prompter, rows: Sequence[Row]) -> list[float]:
    """How much likelier each statement is in a list of sensible sentences than in one of absurd ones."""
    sent = [[question(prompter, purpose, row, row["statement"]) for purpose in prompter.contrast(row)] for row in rows]
    requests = [*pair for pair in sent]
    logprobs = iter(prompter.backend.likelihood(requests) if requests else ())
    pairs = [[next(logprobs) for _ in pair] or [0.0, 0.0] for pair in sent]
    return [round(max(-STRONGEST_SENSE, min(sensible - absurd, STRONGEST_SENSE)), 3) for sensible, absurd in pairs]


class Evidence(NamedTuple):
    signals: Signals
    doubt: float
    variants: list[Belief]


def evidence(prompter: Prompter, rows: Sequence[Row], variants: Sequence[Sequence[str]]) -> list[Evidence]:
    """A false statement is far less believable than its own near variants, and a true one is not."""
    asked = [[*own, row["statement"]] for row, own in zip(rows, variants, strict=True)]
    found = []
    for (*others, own), sensible in zip(beliefs(prompter, rows, asked), sense(prompter, rows), strict=True):
        best = max(each.odds for each in (own, *others))
        gap = best - own.odds if math.isfinite(best - own.odds) else 0.0
        found.append(Evidence(Signals(own.odds, sensible, gap), own.doubt, others))
    return found


def claim_odds(prompter: Prompter, rows: Sequence[Row]) -> list[float]:
    """The log-odds that each statement is of a kind that can be true or false."""
    scores = ask(prompter, "kind", rows, [[row["statement"]] for row in rows])
    return [claim - max(opinion, other) for [(claim, opinion, other)] in scores]
