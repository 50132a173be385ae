"""Eight systems scored with the paper's four metrics, beside calling the libraries once for each system."""

from typing import Any

import bert_score
import numpy as np
from nltk.translate.bleu_score import corpus_bleu
from rouge_score.rouge_scorer import RougeScorer
from sentence_transformers import SentenceTransformer

from benchmarks.settings import Settings
from benchmarks.timing import timed, versus
from neon.data.reading import read_rows
from neon.reporting import paper
from neon.running.journal import Journal
from neon.scoring.items import Item, item
from neon.scoring.metrics import METRICS, statistics
from neon.scoring.similarity import BERT, BERT_LAYER, SBERT


class Libraries:
    """The tests use it as their oracle. nltk's BLEU has another brevity penalty, so it is timed but not compared."""

    def __init__(self) -> None:
        self.bert = bert_score.BERTScorer(model_type=BERT, num_layers=BERT_LAYER, use_fast_tokenizer=True)
        self.sbert, self.rouge = SentenceTransformer(SBERT), RougeScorer(["rougeL"], use_stemmer=True)

    def score(self, items: list[Item]) -> dict[str, float]:
        texts, references = [each.explanation for each in items], [list(each.references) for each in items]
        corpus_bleu([[text.split() for text in each] for each in references], [text.split() for text in texts])
        vectors = iter(self.sbert.encode([*each for each in references], normalize_embeddings=True))
        pairs = zip(self.sbert.encode(texts, normalize_embeddings=True), references, strict=True)
        scores: dict[str, Any] = {
            "rouge_l": [
                np.mean([self.rouge.score(r, i.explanation)["rougeL"].fmeasure for r in i.references]) for i in items
            ],
            "bertscore": self.bert.score(texts, references)[2].numpy(),
            "sbert": [max(vector @ next(vectors) for _ in each) for vector, each in pairs],
        }
        return {name: 100 * float(np.mean(values)) for name, values in scores.items()}


def ours(systems: list[list[Item]]) -> dict[str, list[float]]:
    tables = {name: statistics(METRICS[name], systems, Journal(None)) for name in paper.METRICS}
    return {name: [100 * float(METRICS[name].pool(np.mean(table, 0))) for table in tables[name]] for name in tables}


def run(settings: Settings) -> None:
    rows = read_rows(settings.data / "comve/test.jsonl", settings.rows(1000))
    texts = iter(row["references"][0] for row in read_rows(settings.data / "comve/train.jsonl"))  # no two systems agree
    systems = [[item(row | {"explanation": next(texts)}) for row in rows] for _ in range(8)]
    libraries = Libraries()
    ours([systems[0][:1]])  # loads the models
    cost, scores = timed(ours, systems)
    theirs, expected = timed(lambda: [libraries.score(system) for system in systems[:2]])  # each call costs the same
    gap = max(abs(scores[name][i] - value) for i, each in enumerate(expected) for name, value in each.items())
    title = f"Scoring 8 systems on {len(rows):,} ComVE rows; the largest difference in a score is {gap:.4f}"
    versus(title, "Seconds a system", {"Neon (all 8)": cost / 8, "the libraries, once a system (2)": theirs / 2})
