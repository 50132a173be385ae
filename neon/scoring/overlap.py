"""Metrics that count shared words."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
from rapidfuzz.distance import LCSseq
from rouge_score import tokenize

from neon.data.words import new_words, stemmer
from neon.scoring.items import Item, Statistics, zero_if_empty

ORDERS = range(1, 5)
IDEOGRAPHS, LATIN = r"\u3040-\u9fff", r"\0-\u036f\u1e00-\u1eff\u2000-\u2bff\ufb00-\ufb06"
NOT_LATIN = re.compile(rf"([{IDEOGRAPHS}]|[^\W{LATIN}{IDEOGRAPHS}]+)")


@functools.lru_cache(4096)
def ngrams(text: str) -> Counter[tuple[str, ...]]:
    tokens = tuple(text.split())
    return Counter([tokens[start : start + order] for order in ORDERS for start in range(len(tokens) - order + 1)])


def bleu_counts(explanation: str, references: tuple[str, ...]) -> list[float]:
    """Matched n-grams of each order, all n-grams of each order, and the length of the shortest reference."""
    matched, written, known = [0.0] * len(ORDERS), ngrams(explanation), list(map(ngrams, references))
    for gram in set().union(*(written.keys() & each.keys() for each in known)):
        matched[len(gram) - 1] += min(written[gram], max(each[gram] for each in known))
    length = len(explanation.split())
    return [*matched, *(max(0, length - order + 1) for order in ORDERS), min(len(each.split()) for each in references)]


def bleu(counts: np.ndarray) -> np.ndarray:
    """ComVE's official corpus BLEU-4, from `bleu_counts` summed or averaged over rows: [..., 9] -> [...]."""
    matched, possible, shortest = counts[..., :4], np.maximum(counts[..., 4:8], 1e-12), counts[..., 8]
    return (matched / possible).prod(-1) ** 0.25 * np.exp(np.minimum(0, 1 - shortest / possible[..., 0]))


@functools.lru_cache(4096)
def rouge_tokens(text: str) -> list[str]:
    """rouge-score's, with the words of other alphabets, which it would drop."""
    tokens: list[str] = []
    for number, piece in enumerate(NOT_LATIN.split(text)):
        tokens += [piece.casefold()] if number % 2 else tokenize.tokenize(piece, SimpleNamespace(stem=stemmer()))
    return tokens


def in_common(explanation: str, reference: str) -> int:
    """The longest common subsequence of rouge-score's tokens. Its own search for it is slow Python."""
    return LCSseq.similarity(rouge_tokens(explanation), rouge_tokens(reference))


def rouge_l(explanation: str, references: Sequence[str]) -> float:
    """F1, the mean over the references."""
    length = len(rouge_tokens(explanation))
    scores = [2 * in_common(explanation, each) / max(1, length + len(rouge_tokens(each))) for each in references]
    return sum(scores) / len(scores)


def pooled_rouge_l(explanation: str, references: Sequence[str]) -> float:
    """As py-rouge 1.1 has it: counts pooled over the references, precision and recall raised to the power 1/1.2."""
    shared = sum(in_common(explanation, each) for each in references)
    if not shared:
        return 0.0
    precision = (shared / len(references) / len(rouge_tokens(explanation))) ** (1 / 1.2)
    recall = (shared / sum(len(rouge_tokens(each)) for each in references)) ** (1 / 1.2)
    return float(2 * precision * recall / (precision + recall))


def bleu_of_rows(items: Sequence[Item]) -> Statistics:
    return [bleu_counts(each.explanation, each.references) for each in items]


@zero_if_empty
def rouge_l_of_rows(items: Sequence[Item]) -> list[float]:
    return [rouge_l(each.explanation, each.references) for each in items]


@zero_if_empty
def pooled_rouge_l_of_rows(items: Sequence[Item]) -> list[float]:
    return [pooled_rouge_l(each.explanation, each.references) for each in items]


def restated(items: Sequence[Item]) -> Statistics:
    """An empty explanation adds nothing either."""
    return [[float(not new_words(each.explanation, each.statement))] for each in items]
