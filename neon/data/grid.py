"""From the cells of a spreadsheet or a CSV file to records: find the header, and name each cell by it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from neon import UserError
from neon.data.formats import Record, same_name

TOP = 30  # lines, among which the header must be
type Cells = Sequence[Any]


def filled(cells: Cells) -> list[str]:
    return [text for cell in cells if cell is not None and (text := str(cell).strip())]


def header_among(top: Sequence[Cells], column: str) -> int | None:
    """Above it may stand a title and notes: lines that are narrower than the table, or are set off by an empty one."""
    for number, cells in enumerate(top):
        if any(same_name(cell, column) for cell in cells):
            adjoining = itertools.takewhile(bool, map(filled, reversed(top[:number])))
            return number if all(len(above) < max(2, len(filled(cells))) for above in adjoining) else None
    return None


def likely_header(top: Sequence[Cells]) -> list[str]:
    return max(map(filled, top), key=len, default=[])


def column_names(place: str, header: Cells) -> list[str]:
    names = ["" if cell is None else str(cell).strip() for cell in header]
    folded = [name.casefold() for name in names]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise UserError(f"{place}: the header has `{repeated[0]}` twice")
    if folded.count("statement") > 1:
        raise UserError(f"{place}: the header has `statement` twice")
    return names


def is_numbering(cells: Iterable[Any]) -> bool:
    return all(str(cell).strip().isdecimal() for cell in cells)


def records(names: list[str], lines: Iterable[tuple[str, Cells]], empty: object) -> Iterator[Record]:
    """A column with no name gets one, unless it is empty or is the row numbers that pandas and R put first."""
    header = [name.casefold() for name in names if name]
    kept = [(place, cells) for place, cells in lines if (own := filled(cells)) and not repeats(own, header)]
    width = max((len(cells) for _, cells in kept), default=0)
    columns = {}
    for i, name in enumerate(names + [""] * (width - len(names))):
        values = [] if name else filled([cells[i] for _, cells in kept if i < len(cells)])
        if name or (values and not (i == 0 and is_numbering(values))):
            columns[name or f"column {i + 1}"] = i
    for place, cells in kept:
        yield place, {name: cells[i] if i < len(cells) else empty for name, i in columns.items()}


def repeats(cells: list[str], header: list[str]) -> bool:
    """As where two files were joined."""
    return cells[0].casefold() == header[0] and [cell.casefold() for cell in cells] == header
