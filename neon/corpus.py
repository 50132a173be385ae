"""A corpus of sentences: OMCS as it is published, a text file of one sentence a line, or rows."""

from collections.abc import Iterator
from pathlib import Path

from neon import UserError
from neon.files import read_lines
from neon.rows import read_rows, tidy

OMCS_HEADER = b"id\ttext\tcreator_id\t"


def omcs(path: Path) -> Iterator[str]:
    """The English sentences. The file is not CSV-quoted, and has broken lines and a footer."""
    with path.open(encoding="utf-8", errors="replace", newline="\n") as file:
        for line in file:
            cells = line.replace("\0", "").split("\t")
            if len(cells) == 7 and cells[4] == "en":
                yield cells[1]


def sentences(path: Path) -> list[str]:
    """The distinct sentences, in order. A row gives its `correct` statement if it has one."""
    with path.open("rb") as file:
        is_omcs = OMCS_HEADER in file.read(32)
    texts: Iterator[str]
    if path.suffix.lower() in (".jsonl", ".csv"):
        texts = (row.get("correct") or row["statement"] for row in read_rows(path))
    else:
        texts = omcs(path) if is_omcs else read_lines(path)
    if distinct := list(dict.fromkeys(filter(None, map(tidy, texts)))):
        return distinct
    raise UserError(f"{path}: no sentences")
