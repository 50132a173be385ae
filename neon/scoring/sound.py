"""Is an explanation true, and does it bear on its statement? It needs no references: a language model reads it.

The score is a logistic function of the model's answers, fitted to people's ratings. `fit_sound.py` fits sound.json.
"""

import itertools
from collections.abc import Sequence

from neon.data.files import digest, file_digest
from neon.data.words import lower_first
from neon.lm.completion import Prompt
from neon.process import PACKAGE, may_have_gpu
from neon.prompting.prompter import PROMPTS
from neon.prompting.templates import fill
from neon.scoring.items import Item, zero_if_empty
from neon.scoring.judge import adds_only_denial, as_sentence, logistic_scores
from neon.scoring.similarity import at_revision
lazy from neon.lm.local.model import LocalModel, local_model

READER = "HuggingFaceTB/SmolLM3-3B"
COEFFICIENTS = PACKAGE / "sound.json"
QUESTIONS = ("true", "relevant")  # each is a file in prompts/sound, and so is "why"
SIGNALS = (*QUESTIONS, "expected", "tokens", "adds_only_denial")
LONGEST = 1000  # characters of an explanation that are read
USUAL_TOKENS = 20  # beyond these, neither its length nor its likelihood counts for more than at this length


def wording(name: str) -> str:
    return (PROMPTS / "sound" / f"{name}.txt").read_text(encoding="utf-8-sig").strip()


def refuted(item: Item) -> str:
    """What the explanation must show to be wrong. A reason why a statement is true refutes its denial."""
    statement = as_sentence(item.statement)
    claim = f"It is not true that {lower_first(statement)}" if item.for_truth else statement
    return f"{as_sentence(item.premise)} {claim}" if item.premise else claim


def prompt(text: str, item: Item) -> Prompt:
    values = {"statement": refuted(item), "explanation": as_sentence(item.explanation[:LONGEST])}
    return Prompt(fill(text, values), text.partition("{")[0].rstrip())


def answers(model: LocalModel, question: str, groups: list[list[Item]]) -> list[list[float]]:
    """For each item, the log-odds of yes."""
    text = wording(question)
    scores = model.score_answers([[prompt(text, item) for item in group] for group in groups], (" yes", " no"))
    return [[yes - no] for group in scores for yes, no in group]


def likelihoods(model: LocalModel, groups: list[list[Item]]) -> list[list[float]]:
    """For each item, the log-probability that the model would give this very reason, and its number of tokens."""
    text = wording("why")
    queries = [
        (prompt(text, own[0]), [f" {as_sentence(each.explanation[:LONGEST])}" for each in own]) for own in groups
    ]
    found = [*group for group in model.score(queries)]
    counted = [min(len(logprobs), USUAL_TOKENS) for logprobs in found]
    return [[sum(logprobs) / len(logprobs) * count, count] for logprobs, count in zip(found, counted, strict=True)]


def precision() -> str:
    return "none" if may_have_gpu() else "8bit"


def signals(items: Sequence[Item]) -> list[list[float]]:
    """Neighbours that explain one statement share its tokens."""
    model = local_model(READER, precision(), None, None)
    groups = [list(group) for _, group in itertools.groupby(items, refuted)]
    denials = [[float(adds_only_denial(each.explanation, each.statement))] for each in items]
    columns = [*(answers(model, question, groups) for question in QUESTIONS), likelihoods(model, groups), denials]
    return [[*part for part in parts] for parts in zip(*columns, strict=True)]


@zero_if_empty
def score(items: Sequence[Item]) -> list[float]:
    return logistic_scores(items, signals, SIGNALS, COEFFICIENTS)


def models_used() -> str:
    prompts = digest([wording(name) for name in (*QUESTIONS, "why")])[:7]
    return f"{at_revision(READER).split('/')[-1]},{precision()},prompts@{prompts}"


def definition() -> str:
    return f"{models_used()},fit@{file_digest(COEFFICIENTS)[:7]}"
