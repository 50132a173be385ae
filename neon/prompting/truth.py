"""Ask the language model itself whether sentences are true. It is a better judge of that than a writer of it."""

from collections.abc import Sequence

from neon.data.rows import Row
from neon.lm.completion import GREEDY, Request
from neon.prompting.demonstrations import Demonstrations
from neon.prompting.prompter import Prompter
from neon.prompting.templates import row_values

ANSWERS = (" yes", " no")


def check_prompt(prompter: Prompter, row: Row) -> Demonstrations:
    return prompter.for_row(row, "check")


def question(prompter: Prompter, row: Row, sentence: str) -> Request:
    return prompter.request(row, row_values(row | {"statement": sentence}), check_prompt(prompter, row), 1, GREEDY)


def log_odds(prompter: Prompter, rows: Sequence[Row], sentences: Sequence[Sequence[str]]) -> list[list[float]]:
    """The log-odds that each of each row's sentences is true, given the row's premise if it has one."""
    groups = [[question(prompter, row, text) for text in texts] for row, texts in zip(rows, sentences, strict=True)]
    return [[round(yes - no, 3) for yes, no in group] for group in prompter.backend.score(groups, ANSWERS)]
