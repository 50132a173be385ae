"""Does an explanation give a true, relevant reason? A logistic model of people's ratings, over four signals.

The score is the rating that people are expected to give, from 0 (no) to 1 (yes). `fit_judge.py` fits judge.json.
"""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from neon.data.files import file_digest
from neon.data.words import stemmer, words
from neon.process import PACKAGE
from neon.scoring.items import Item, Statistics, distinct_texts, zero_if_empty
from neon.scoring.similarity import SBERT, at_revision
lazy from neon.lm.local import encoders, pretrained
lazy from neon.lm.local.embeddings import sentence_vectors

NLI = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"
COEFFICIENTS = PACKAGE / "judge.json"
SIGNALS = ("support", "near_references", "near_statement", "adds_only_denial")
DENIAL = """a an the it its it's this that that's is are was were be do does did not no never don't doesn't didn't isn't
aren't wasn't weren't true untrue false wrong right correct incorrect statement sentence claim case make sense nonsense
because so just simply"""


def adds_only_denial(explanation: str, statement: str) -> bool:
    """ "Cannot" counts as more than denial: people often accept it as a reason."""
    stem = stemmer()
    return set(map(stem, words(explanation))) <= set(map(stem, words(f"{statement} {DENIAL}")))


def gives_no_reason(item: Item) -> bool:
    """Whether it is the statement word for word, a denial, or both. People rate such an explanation 0.01."""
    said, statement = (" ".join(words(text)) for text in (item.explanation, item.statement))
    return adds_only_denial(said.replace(statement, " "), "possibly if")  # the hedge in rows from 0.1.0 is no reason


def as_sentence(text: str) -> str:
    """Capitals and final stops vary between writers, and should not move the score."""
    return text.capitalize() + ("" if text.endswith((".", "!", "?")) else ".")


def signals(items: Sequence[Item]) -> list[list[float]]:
    """Support is the log-odds that the references entail rather than contradict it; nearness is S-BERT's cosine."""
    pairs = [(" ".join(sorted(map(as_sentence, each.references))), as_sentence(each.explanation)) for each in items]
    logits, label = encoders.classify(NLI, pairs, 256), pretrained.config(NLI).label2id
    support = (logits[:, label["entailment"]] - logits[:, label["contradiction"]]).tolist()
    texts = sorted({*distinct_texts(items), *(each.statement for each in items)})
    vectors = dict(zip(texts, sentence_vectors(SBERT, texts).numpy(), strict=True))
    rows = []
    for each, odds in zip(items, support, strict=True):
        own = vectors[each.explanation]
        near_references = max(float(own @ vectors[reference]) for reference in each.references)
        near_statement = float(own @ vectors[each.statement])
        rows.append([odds, near_references, near_statement, adds_only_denial(each.explanation, each.statement)])
    return rows


def logistic_scores(
    items: Sequence[Item], signals: Callable[[list[Item]], Statistics], names: Sequence[str], coefficients: Path
) -> list[float]:
    weights = json.loads(coefficients.read_bytes())
    reasoned = [each for each in items if not gives_no_reason(each)]
    scores = {}
    for each, values in zip(reasoned, signals(reasoned) if reasoned else [], strict=True):
        odds = weights["intercept"] + sum(weights[name] * value for name, value in zip(names, values, strict=True))
        scores[each] = 1 / (1 + math.exp(-odds))
    return [scores.get(each, 0.0) for each in items]


@zero_if_empty
def score(items: Sequence[Item]) -> list[float]:
    return logistic_scores(items, signals, SIGNALS, COEFFICIENTS)


def models_used() -> str:
    return ",".join(at_revision(name).split("/")[-1] for name in (NLI, SBERT))


def definition() -> str:
    return f"{models_used()},fit@{file_digest(COEFFICIENTS)[:7]}"
