"""What a metric sees of a row, and the controls that stand in for a system."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from neon.data.rows import Row, label_of, references_of, text_of, tidy
from neon.data.words import lower_first

type Statistics = list[list[float]]  # for each row, the numbers whose mean over rows gives the score


class Item(NamedTuple):
    references: tuple[str, ...]  # first, so that sorted items share their references
    premise: str
    statement: str
    explanation: str
    for_truth: bool = False  # whether it is to show that the statement is true


class Control(NamedTuple):
    """An explanation that explains nothing."""

    title: str
    explain: Callable[[str], str]


CONTROLS = {
    "copy": Control("Control: the statement, copied", lambda statement: statement),
    "denial": Control('Control: "It is not true that…"', lambda text: f"It is not true that {lower_first(text)}"),
}


def explains_truth(row: Row) -> bool:
    """By the gold label, so that a reason for a wrong verdict scores low; without one, by the verdict."""
    label = label_of(row)
    return row.get("seems_true") is True if label is None else label


def item(row: Row, control: str | None = None) -> Item:
    premise, statement = text_of(row)
    explanation = CONTROLS[control].explain(statement) if control else tidy(row.get("explanation"))
    return Item(references_of(row), premise, statement, explanation, explains_truth(row))


def distinct_texts(items: Iterable[Item]) -> list[str]:
    return sorted({text for each in items for text in (each.explanation, *each.references)})


def zero_if_empty(score: Callable[[Sequence[Item]], Iterable[float]]) -> Callable[[Sequence[Item]], Statistics]:
    """From a score for each written explanation to statistics in which an empty one is 0, and stays in the mean."""

    @functools.wraps(score)
    def statistics(items: Sequence[Item]) -> Statistics:
        written = [each for each in items if each.explanation]
        scores = dict(zip(written, score(written), strict=True)) if written else {}
        return [[float(scores.get(each, 0))] for each in items]

    return statistics
