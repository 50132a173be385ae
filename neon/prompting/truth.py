"""Ask the language model itself whether sentences are true. It is a better judge of that than a writer of it."""

from collections.abc import Sequence
from typing import NamedTuple

from neon.data.rows import Row
from neon.lm.backend import Scores
from neon.lm.completion import GREEDY, Request
from neon.prompting.prompter import Prompter
from neon.prompting.templates import row_values

ANSWERS = {"check": (" yes", " no", " neither"), "kind": (" claim", " opinion", " other")}  # by prompt


class Belief(NamedTuple):
    odds: float  # the log-odds of true against false. They are infinite where a back end gives only the word
    doubtful: bool  # "neither" was the likeliest answer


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
    return Belief(0.0 if yes == no else round(yes - no, 3), neither >= max(yes, no))


def beliefs(prompter: Prompter, rows: Sequence[Row], sentences: Sequence[Sequence[str]]) -> list[list[Belief]]:
    """Of each of each row's sentences, given the row's premise if it has one."""
    return [[belief(*scores) for scores in own] for own in ask(prompter, "check", rows, sentences)]


def are_claims(prompter: Prompter, rows: Sequence[Row]) -> list[bool]:
    """Whether each statement is of a kind that can be true or false."""
    scores = ask(prompter, "kind", rows, [[row["statement"]] for row in rows])
    return [claim > max(opinion, other) for [(claim, opinion, other)] in scores]
