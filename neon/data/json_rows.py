"""JSONL, and the shapes in which a JSON file holds a table."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from neon import UserError
from neon.data.files import NOT_TEXT, name_of, read_lines
from neon.data.formats import Layout, Record, format_of, same_name

HINT = "JSONL has one object a line; plain sentences go in a .txt file"


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a field is given twice")
    return value


DECODER = json.JSONDecoder(object_pairs_hook=without_repeats, parse_constant=lambda _: None)  # pandas' NaN is nothing


def holds_half_characters(value: Any) -> bool:
    return bool(NOT_TEXT.search(json.dumps(value, ensure_ascii=False, default=str)))


def decoded(source: str, text: str, first_line: int) -> Any:
    try:
        value = DECODER.decode(text.strip())
        if "\\u" in text and holds_half_characters(value):
            raise ValueError("a \\u escape is half of a character")
    except json.JSONDecodeError as error:
        raise UserError(f"{source}, line {first_line + error.lineno - 1}: broken JSON: {error.msg} ({HINT})") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{source}, line {first_line}: {error}") from None
    return value


def transposed(columns: dict[str, Any]) -> list[Any]:
    """Each column is a list, or pandas' mapping from row numbers."""
    indexed = {name: own if isinstance(own, dict) else dict(enumerate(own)) for name, own in columns.items()}
    numbers = dict.fromkeys(*own for own in indexed.values())
    return [{name: own.get(number) for name, own in indexed.items()} for number in numbers]


def rows_in(value: Any, column: str) -> list[Any]:
    """A list of rows, under a name or not; one row; or a table by columns or by row numbers."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [dict(zip(value["columns"], cells, strict=False)) for cells in value["data"] if isinstance(cells, list)]
    nested = all(isinstance(each, list | dict) for each in value.values())
    if any(same_name(name, column) for name in value):
        return transposed(value) if nested else [value]
    lists = [each for each in value.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
    if len(lists) == 1:
        return lists[0]
    by_number = nested and all(name.isdecimal() for name in value)
    return list(value.values()) if by_number else transposed(value) if nested else [value]


def as_records(source: str, values: Iterable[tuple[str, Any]]) -> Iterator[Record]:
    for place, value in values:
        if not isinstance(value, dict):
            raise UserError(f'{source}, {place}: each row must be one JSON object, such as {{"statement": "..."}}')
        yield place, value


def is_jsonl(first_lines: list[str], kind: str) -> bool:
    """Many a .json file is JSONL, and an array is known by its bracket under any name."""
    if kind == "json":
        return len(first_lines) > 1 and first_lines[0].startswith("{") and first_lines[0].endswith("}")
    return not first_lines[0].startswith("[")


def read(path: Path | None, layout: Layout) -> Iterator[Record]:
    source, kind = name_of(path), format_of(path)
    numbered = enumerate(read_lines(path, layout.encoding, layout.flags, long_lines=kind == "json"), 1)
    top = list(itertools.islice(((number, line) for number, line in numbered if line.strip()), 2))
    lines = itertools.chain(top, numbered)
    if not top or is_jsonl([line.strip() for _, line in top], kind):
        return as_records(source, ((f"line {i}", decoded(source, line, i)) for i, line in lines if line.strip()))
    whole = decoded(source, "".join(line for _, line in lines), first_line=top[0][0])
    rows = [{"statement": row} if isinstance(row, str) else row for row in rows_in(whole, layout.key_column)]
    return as_records(source, ((f"row {i}", row) for i, row in enumerate(rows, 1)))
