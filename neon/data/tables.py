"""CSV and TSV, as spreadsheets save them."""

import csv
import itertools
from collections.abc import Collection, Iterator
from pathlib import Path

from neon import UserError
from neon.data.files import MAX_LINE, read_lines


def field_name(name: str, known: Collection[str]) -> str:
    """The case of a known field's name makes no difference."""
    folded = name.strip().lower()
    return folded if folded in known else name


def read_header(path: Path, number: int, line: str, column: str, known: Collection[str]) -> tuple[list[str], str]:
    """The columns' names, and the delimiter under which `column` is one of them."""
    for delimiter in "\t,;" if path.suffix.lower() == ".tsv" else ",;\t":
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        header = [field_name(cell.strip(), {column, *known}) for cell in cells]
        if column in header:
            if repeated := [name for name in header if name and header.count(name) > 1]:
                raise UserError(f"{path}, line {number}: the header has `{repeated[0]}` twice")
            return header, delimiter
    raise UserError(f"{path}, line {number}: the first row must be a header with the column `{column}`")


def read_table(path: Path, column: str, known: Collection[str] = ()) -> Iterator[tuple[int, dict[str, str]]]:
    """(line, cells by header) for each row of a table whose header must name `column`."""
    lines = list(read_lines(path))
    filled = (number for number, line in enumerate(lines, 1) if line.strip(" \t\n,;") and not line.startswith("sep="))
    if not (top := next(filled, 0)):
        return
    csv.field_size_limit(MAX_LINE)
    header, delimiter = read_header(path, top, lines[top - 1], column, known)

    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = top + 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise csv.Error(f"more cells than the header has; put text that holds {delimiter!r} in double quotes")
            repeats_header = [cell.lower() for cell in cells] == [name.lower() for name in header]
            if any(cells) and not repeats_header:
                yield line, {name: cell for name, cell in itertools.zip_longest(header, cells, fillvalue="") if name}
            line = top + 1 + reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: broken CSV: {error}") from None
