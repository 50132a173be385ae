"""Indexes that rank a corpus's sentences by their nearness to a statement. Each is built once, in its folder."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

lazy import bm25s
lazy import numpy as np
lazy import torch
lazy from tqdm import tqdm

from neon import UserError
from neon.data.cache import intact, seal, sealed_file
from neon.scoring.similarity import SBERT
lazy from neon.lm.local.embeddings import sentence_vectors

BLOCK = 16_384  # sentences embedded, saved and searched together
type Search = Callable[[list[str], int], list[list[int]]]  # statements, n -> the numbers of the nearest sentences


def bm25(sentences: list[str], folder: Path) -> Search:
    def tokenize(texts: list[str], **options: bool) -> Any:
        return bm25s.tokenize(texts, stopwords="en", show_progress=False, **options)

    if not intact(folder):
        tokens = tokenize(sentences)
        if not tokens.vocab:
            raise UserError("the corpus has no word to search by")
        index = bm25s.BM25()
        index.index(tokens, show_progress=False)
        shutil.rmtree(folder, ignore_errors=True)
        index.save(folder, show_progress=False)
        seal(folder)
    index = bm25s.BM25.load(folder, mmap=True, show_progress=False)

    def nearest(query: list[str], count: int) -> list[int]:
        """Only sentences that share a word with the statement; of equals, the earliest."""
        scores = index.get_scores(query) if query else np.zeros(1)
        matches = np.flatnonzero(scores)
        return matches[np.argsort(-scores[matches], kind="stable")[:count]].tolist()

    return lambda statements, count: [nearest(query, count) for query in tokenize(statements, return_ids=False)]


def sbert(sentences: list[str], folder: Path) -> Search:
    blocks = {start: folder / f"{start}.npy" for start in range(0, len(sentences), BLOCK)}
    for start in tqdm([start for start in blocks if not intact(blocks[start])], "embedding the corpus", delay=1):
        vectors = sentence_vectors(SBERT, sentences[start : start + BLOCK]).numpy()
        with sealed_file(blocks[start]) as file:
            np.save(file, vectors)

    def search(statements: list[str], count: int) -> list[list[int]]:
        queries, scores, numbers = sentence_vectors(SBERT, statements), [], []
        for start, path in blocks.items():
            block = torch.from_numpy(np.load(path))
            best = (queries @ block.T).topk(min(count, len(block)))
            scores.append(best.values)
            numbers.append(best.indices + start)
        order = torch.cat(scores, 1).argsort(dim=1, descending=True, stable=True)[:, :count]
        return torch.cat(numbers, 1).gather(1, order).tolist()

    return search


INDEXES: dict[str, Callable[[list[str], Path], Search]] = {"bm25": bm25, "sbert": sbert}
