"""A corpus of sentences: OMCS as it is published, a text file of one sentence a line, or rows."""

import io
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from neon import UserError
from neon.data import delimited, grid
from neon.data.files import opened, read_lines
from neon.data.formats import format_of
from neon.data.reading import read_rows
from neon.data.rows import Row, correct_of, label_of, mark_of, tidy
from neon.data.words import words

OMCS_HEADER = b"id\ttext\tcreator_id\t"


def omcs(path: Path) -> Iterator[str]:
    """The English sentences. The file is not CSV-quoted, and has broken lines and a footer."""
    with io.TextIOWrapper(opened(path), "utf-8", "replace", "\n") as file:
        for line in file:
            cells = line.replace("\0", "").split("\t")
            if len(cells) == 7 and cells[4] == "en":
                yield cells[1]


def layout(path: Path) -> str:
    with opened(path) as file:
        if OMCS_HEADER in file.read(32):
            return "omcs"
    if (kind := format_of(path)) == "text":
        top = list(itertools.islice(read_lines(path), grid.TOP))
        return "rows" if delimited.find_header(top, kind, "statement") or delimited.looks_like_table(top) else "lines"
    return "rows" if kind != "jsonl" or {".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes)) else "lines"


def of_rows(path: Path) -> Iterator[str]:
    """Each row's correct statement, or else its statement, unless the row says that this is false."""
    for row in read_rows(path):
        if correct := correct_of(row):
            yield correct
        elif False not in (label_of(row), mark_of(row)):
            yield row["statement"]


def sentences(path: Path) -> list[str]:
    """The distinct sentences, in order."""
    texts = {"omcs": omcs, "rows": of_rows, "lines": read_lines}[layout(path)](path)
    if distinct := list(dict.fromkeys(filter(None, map(tidy, texts)))):
        return distinct
    raise UserError(f"{path}: no sentences")


class Gold:
    """The correct statements that a corpus of rows holds, by their false statement. No row may be handed its own."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.corrections: dict[str, set[str]] = defaultdict(set)
        for row in rows:
            if correct := correct_of(row):
                self.corrections[spelling(row["statement"])].add(correct)

    def of(self, row: Row) -> set[str]:
        return self.corrections.get(spelling(row["statement"]), set())


def spelling(text: str) -> str:
    return " ".join(words(text))
