"""Score explanations row by row. Each distinct text is embedded once, however many systems are scored together."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from neon import __version__, hub
from neon.files import digest
from neon.rows import Row, text_of, tidy
from neon.runs import Journal
from neon.words import lower_first, new_words

BERT, BERT_LAYER = "google-bert/bert-base-uncased", 9
SBERT = "sentence-transformers/all-MiniLM-L6-v2"
TITLES = {
    "bleu": "BLEU",
    "rouge_l": "ROUGE-L",
    "bertscore": "BERTScore",
    "sbert": "S-BERT",
    "restated": "Restated",
    "judge": "Judge",
}
CONTROLS: dict[str, tuple[str, Callable[[str], str]]] = {  # explanations that explain nothing
    "copy": ("Control: the statement, copied", lambda statement: statement),
    "denial": ('Control: "It is not true that…"', lambda statement: f"It is not true that {lower_first(statement)}"),
}
CHUNK = 512  # explanations scored and saved together
Statistics = list[list[float]]  # for each row, the numbers whose mean over rows gives the score


class Item(NamedTuple):
    references: tuple[str, ...]  # first, so that sorted items share their references
    premise: str
    statement: str
    explanation: str


def item(row: Row, control: str | None = None) -> Item:
    premise, statement = text_of(row)
    references = tuple(filter(None, map(tidy, row.get("references") or ())))
    return Item(
        references, premise, statement, CONTROLS[control][1](statement) if control else tidy(row["explanation"])
    )


def distinct_texts(items: Iterable[Item]) -> list[str]:
    return sorted({text for each in items for text in (each.explanation, *each.references)})


def bertscore(items: Sequence[Item]) -> list[float]:
    from neon.embeddings import bert_f1, token_vectors

    texts = distinct_texts(items)
    vectors = dict(zip(texts, token_vectors(BERT, BERT_LAYER, texts), strict=True))
    return [max(bert_f1(vectors[each.explanation], vectors[text]) for text in each.references) for each in items]


def sbert(items: Sequence[Item]) -> list[float]:
    from neon.embeddings import sentence_vectors

    texts = distinct_texts(items)
    vectors = dict(zip(texts, sentence_vectors(SBERT, texts).numpy(), strict=True))
    return [max(float(vectors[each.explanation] @ vectors[text]) for text in each.references) for each in items]


def compute(metric: str, items: Sequence[Item]) -> Statistics:
    from neon import judge, overlap

    if metric == "bleu":
        return [overlap.bleu_counts(each.explanation, each.references) for each in items]
    scorers: dict[str, Callable[[Sequence[Item]], Iterable[float]]] = {
        "rouge_l": lambda items: (overlap.rouge_l(each.explanation, each.references) for each in items),
        "pooled_rouge_l": lambda items: (overlap.pooled_rouge_l(each.explanation, each.references) for each in items),
        "restated": lambda items: (not new_words(each.explanation, each.statement) for each in items),
        "bertscore": bertscore,
        "sbert": sbert,
        "judge": judge.score,
    }
    written = [each for each in items if each.explanation]
    scores = dict(zip(written, scorers[metric](written), strict=True)) if written else {}
    return [[float(scores.get(each, 0))] for each in items]  # an empty explanation scores 0 and stays in the mean


def definition(metric: str) -> str:
    """What decides a metric's values, for the signature."""
    if metric == "judge":
        from neon import judge

        return judge.definition()
    if model := {"bertscore": BERT, "sbert": SBERT}.get(metric):
        layer = f",layer{BERT_LAYER}" if metric == "bertscore" else ""
        return f"{model}@{hub.revision(model)[:7]}{layer},best-ref"
    fixed = {
        "bleu": "comve,shortest-ref",
        "rouge_l": "stemmed,mean-ref",
        "pooled_rouge_l": "py-rouge",
        "restated": "porter",
    }
    return fixed[metric]


def signature(metrics: Iterable[str]) -> str:
    return "|".join([f"neon:{__version__}", *(f"{metric}:{definition(metric)}" for metric in metrics)])


def statistics(metric: str, systems: Sequence[Sequence[Item]], journal: Journal) -> list[Statistics]:
    """Each system's per-row statistics. Those that the journal holds are not computed again."""
    from tqdm import tqdm

    base = signature([metric])
    keys = {each: digest(base, each) for each in sorted({each for system in systems for each in system})}
    items = list(keys)
    with tqdm(desc=metric, total=len(items), unit="row", delay=3, leave=False) as progress:
        for start in range(0, len(items), CHUNK):
            chunk = items[start : start + CHUNK]
            if missing := [each for each in chunk if keys[each] not in journal]:
                journal.add(dict(zip(map(keys.__getitem__, missing), compute(metric, missing), strict=True)))
            progress.update(len(chunk))
    return [[journal[keys[each]] for each in system] for system in systems]
