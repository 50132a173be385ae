"""Metrics that count shared words."""

import functools
from collections import Counter
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
from nltk.util import ngrams
from rouge_score import rouge_scorer, tokenize

from neon.words import stemmer

ORDERS = range(1, 5)


@functools.lru_cache(4096)
def most_ngrams(texts: tuple[str, ...]) -> Counter[tuple[str, ...]]:
    """Each n-gram's highest count in any of the texts."""
    most: Counter[tuple[str, ...]] = Counter()
    for text in texts:
        most |= Counter(gram for order in ORDERS for gram in ngrams(text.split(), order))
    return most


def bleu_counts(explanation: str, references: tuple[str, ...]) -> list[float]:
    """Matched n-grams of each order, all n-grams of each order, and the length of the shortest reference."""
    matched = [0.0] * len(ORDERS)
    for gram, count in (most_ngrams((explanation,)) & most_ngrams(references)).items():
        matched[len(gram) - 1] += count
    length = len(explanation.split())
    return [*matched, *(max(0, length - order + 1) for order in ORDERS), min(len(each.split()) for each in references)]


def bleu(counts: np.ndarray) -> np.ndarray:
    """ComVE's official corpus BLEU-4, from `bleu_counts` summed or averaged over rows: [..., 9] -> [...]."""
    matched, possible, shortest = counts[..., :4], np.maximum(counts[..., 4:8], 1e-12), counts[..., 8]
    return (matched / possible).prod(-1) ** 0.25 * np.exp(np.minimum(0, 1 - shortest / possible[..., 0]))


@functools.lru_cache(4096)
def rouge_tokens(text: str) -> list[str]:
    return list(tokenize.tokenize(text, SimpleNamespace(stem=stemmer())))


ROUGE = rouge_scorer.RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=rouge_tokens))


def rouge_l(explanation: str, references: Sequence[str]) -> float:
    return float(
        sum(ROUGE.score(reference, explanation)["rougeL"].fmeasure for reference in references) / len(references)
    )


def pooled_rouge_l(explanation: str, references: Sequence[str]) -> float:
    """As py-rouge 1.1 has it: counts pooled over the references, precision and recall raised to the power 1/1.2."""
    shared = sum(ROUGE.score(each, explanation)["rougeL"].recall * len(rouge_tokens(each)) for each in references)
    if not shared:
        return 0.0
    precision = (shared / len(references) / len(rouge_tokens(explanation))) ** (1 / 1.2)
    recall = (shared / sum(len(rouge_tokens(each)) for each in references)) ** (1 / 1.2)
    return float(2 * precision * recall / (precision + recall))
