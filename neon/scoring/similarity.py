"""Metrics that compare vectors. Each distinct text is embedded once, however many systems are scored together."""

from collections.abc import Sequence

from neon.lm import hub
from neon.scoring.items import Item, distinct_texts, zero_if_empty
lazy from neon.lm.local.embeddings import bert_f1, sentence_vectors, token_vectors

BERT, BERT_LAYER = "google-bert/bert-base-uncased", 9
SBERT = "sentence-transformers/all-MiniLM-L6-v2"


@zero_if_empty
def bertscore(items: Sequence[Item]) -> list[float]:
    texts = distinct_texts(items)
    vectors = dict(zip(texts, token_vectors(BERT, BERT_LAYER, texts), strict=True))
    return [max(bert_f1(vectors[each.explanation], vectors[text]) for text in each.references) for each in items]


@zero_if_empty
def sbert(items: Sequence[Item]) -> list[float]:
    texts = distinct_texts(items)
    vectors = dict(zip(texts, sentence_vectors(SBERT, texts).numpy(), strict=True))
    return [max(float(vectors[each.explanation] @ vectors[text]) for text in each.references) for each in items]


def at_revision(model: str) -> str:
    return f"{model}@{hub.revision(model)[:7]}"
