"""Section 3.1: instantiations from a baseline's source, for the same phase II as Neon's.

    python baselines.py data/comve/test.jsonl --method bm25 -o hints.jsonl

  random        the correct statement of one training row (--corpus; default: data/TASK/train.jsonl)
  bm25, sbert   the -n nearest sentences of --corpus (default: data/omcs.txt); the index is built once
  ground-truth  the row's own `correct`
  same-premise  the instantiations of the row in --corpus that has the same premise (Table 8)

Original and Top-1 are phase II's -n 0 and -n 1.
"""

import argparse
import functools
import random
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neon import UserError, cli, corpus, hub, runs
from neon.completion import seeds_for
from neon.files import cache_folder, digest, file_digest, whole_file
from neon.metrics import SBERT
from neon.phases import task
from neon.rows import Row, input_rows, read_rows, text_of, tidy
from neon.words import words

BLOCK = 16_384  # sentences embedded, saved and searched together
Search = Callable[[list[str], int], list[list[int]]]  # statements, n -> the numbers of the nearest sentences


def bm25(sentences: list[str], folder: Path) -> Search:
    import bm25s
    import numpy as np

    def tokenize(texts: list[str], **options: bool) -> Any:
        return bm25s.tokenize(texts, stopwords="en", show_progress=False, **options)

    if not folder.exists():
        tokens = tokenize(sentences)
        if not tokens.vocab:
            raise UserError("the corpus has no word to search by")
        index = bm25s.BM25()
        index.index(tokens, show_progress=False)
        index.save(draft := folder.with_suffix(".draft"), show_progress=False)
        shutil.move(draft, folder)
    index = bm25s.BM25.load(folder, mmap=True, show_progress=False)

    def nearest(query: list[str], count: int) -> list[int]:
        """Only sentences that share a word with the statement; of equals, the earliest."""
        scores = index.get_scores(query) if query else np.zeros(1)
        matches = np.flatnonzero(scores)
        return matches[np.argsort(-scores[matches], kind="stable")[:count]].tolist()

    return lambda statements, count: [nearest(query, count) for query in tokenize(statements, return_ids=False)]


def sbert(sentences: list[str], folder: Path) -> Search:
    import numpy as np
    import torch
    from tqdm import tqdm

    from neon.embeddings import sentence_vectors

    blocks = {start: folder / f"{start}.npy" for start in range(0, len(sentences), BLOCK)}
    for start in tqdm([start for start in blocks if not blocks[start].exists()], "embedding the corpus", delay=1):
        vectors = sentence_vectors(SBERT, sentences[start : start + BLOCK]).numpy()
        with whole_file(blocks[start], binary=True) as file:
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


def with_instantiations(instantiations: list[str]) -> runs.Result:
    return runs.Result({"instantiations": instantiations}, {"rows with no instantiation": int(not instantiations)})


def retrieval(args: argparse.Namespace) -> runs.Stage:
    path = args.corpus or Path("data/omcs.txt")
    settings = {"method": args.method, "corpus": file_digest(path)}
    if corpus.layout(path) == "rows":  # under another ending, the same bytes are other sentences
        settings["layout"] = "rows"
    if args.method == "sbert":
        settings["model"] = f"{SBERT}@{hub.revision(SBERT)}"

    @functools.cache
    def load() -> tuple[list[str], Search]:
        sentences, folder = corpus.sentences(path), args.index / f"{args.method}-{digest(settings, runs.versions())}"
        with runs.claimed(folder, wait=True):  # shards and workers build one index between them
            return sentences, (bm25 if args.method == "bm25" else sbert)(sentences, folder)

    def compute(batch: list[Row]) -> list[runs.Result]:
        sentences, search = load()
        found = search([text_of(row)[1] for row in batch], args.n)
        return [with_instantiations([sentences[i] for i in numbers]) for numbers in found]

    return runs.Stage(__file__, {**settings, "n": args.n}, text_of, compute, 512)


def lookup(args: argparse.Namespace) -> runs.Stage:
    """The baselines that need no model. A row's hints are their own key."""

    @functools.cache
    def training(path: Path) -> list[Row]:
        return read_rows(path, need=["correct"])

    @functools.cache
    def by_premise() -> dict[str, list[str]]:
        if not args.corpus:
            raise UserError("--method same-premise needs --corpus, a file of rows with instantiations")
        return {
            text_of(row)[0]: row["instantiations"] for row in read_rows(args.corpus, need=["premise", "instantiations"])
        }

    def hints(row: Row) -> list[str]:
        if args.method == "ground-truth":
            return [tidy(row["correct"])]
        if args.method == "same-premise":
            return by_premise().get(text_of(row)[0], [])[: args.n]
        others = training(args.corpus or Path("data", task(row), "train.jsonl"))
        drawn = random.Random(seeds_for(row, args.seed, 1)[0]).sample(others, min(len(others), args.n + 5))
        return [tidy(other["correct"]) for other in drawn if words(other["statement"]) != words(row["statement"])][
            : args.n
        ]

    settings = {"method": args.method, "n": args.n, "seed": args.seed}
    return runs.Stage(
        __file__, settings, hints, lambda batch: [with_instantiations(hints(row)) for row in batch], 10_000
    )


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__, (*cli.ROW_FLAGS, "--seed"))
    parser.add_argument("--method", required=True, choices=["random", "bm25", "sbert", "ground-truth", "same-premise"])
    parser.add_argument("--corpus", type=Path, metavar="FILE", help="OMCS, a text file of sentences, or rows")
    parser.add_argument("--index", type=Path, default=cache_folder(), metavar="FOLDER", help="default: ~/.cache/neon")
    parser.add_argument("-n", type=cli.number(int, 1, 100), help="instantiations a row (default: 5; random: 1)")
    args = parser.parse_args(argv)
    args.n = args.n or (1 if args.method == "random" else 5)
    rows = input_rows(args, need={"ground-truth": ["correct"], "same-premise": ["premise"]}.get(args.method, []))
    runs.run(retrieval(args) if args.method in ("bm25", "sbert") else lookup(args), rows, args)


if __name__ == "__main__":
    main()
