"""Ask the language model itself whether sentences are true. It is a better judge of that than a writer of it."""

import math
import os
from collections.abc import Sequence

from neon.cli import say
from neon.completion import Completion
from neon.engine import Engine
from neon.phases import Prompts, task
from neon.rows import Row
from neon.templates import PROMPTS, Demonstrations, Prompt, row_values

ANSWERS = (" yes", " no")


def question(prompts: Prompts, row: Row) -> Demonstrations:
    return prompts.for_row(row, PROMPTS / "default" / f"{task(row)}_check.txt")


def from_answer(answer: Completion) -> float:
    """Log-odds from a one-token answer. Without a log-probability, or with another word, it says nothing."""
    sign = {"yes": 1, "no": -1}.get(answer.text.lower(), 0)
    if answer.logprob is None or not sign:
        return 0.0
    return sign * max(0.0, answer.logprob - math.log(max(1e-6, -math.expm1(answer.logprob))))


def odds(
    engine: Engine, prompts: Prompts, rows: Sequence[Row], sentences: Sequence[Sequence[str]]
) -> list[list[float]]:
    """The log-odds that each of each row's sentences is true, given the row's premise if it has one."""
    asked = [
        [engine.request(row, row_values(row | {"statement": text}), question(prompts, row), 1) for text in texts]
        for row, texts in zip(rows, sentences, strict=True)
    ]
    if engine.server:  # the protocol has no portable way to score given text
        answers = [answer for [answer] in engine.complete([request for each in asked for request in each])]
        if any(answer.logprob is None for answer in answers):
            say("note: the server gives no log-probabilities, so nothing is dropped as false or flagged as true")
        found = map(from_answer, answers)
        return [[next(found) for _ in each] for each in asked]

    queries = []
    for each in filter(None, asked):  # a row's questions are one tree, which branches where its sentences part
        common = os.path.commonprefix([request.prompt.text for request in each])
        stem = common if len(each) == 1 else common[: max(1, common.rfind(" "))]
        endings = [request.prompt.text[len(stem) :] + answer for request in each for answer in ANSWERS]
        queries.append((Prompt(stem, each[0].prompt.shared), endings))
    totals = iter(sum(logprobs) for query in engine.local.score(queries) for logprobs in query)
    return [[round(next(totals) - next(totals), 3) for _ in each] for each in asked]
