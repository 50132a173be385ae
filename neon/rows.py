"""Read and check rows from JSONL, CSV and plain text."""

import argparse
import csv
import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from neon import UserError
from neon.files import MAX_LINE, NOT_TEXT, name_of, read_lines

Row = dict[str, Any]
MAX_STATEMENT = 2_000  # characters, in a statement, premise or correct statement
SENTENCES = ("statement", "premise", "correct")
TEXTS = (*SENTENCES, "explanation")
LISTS = ("references", "instantiations", "conflict")
KNOWN = frozenset(("id", *TEXTS, *LISTS))


def tidy(text: str | None) -> str:
    """Text as models and seeds see it: one line, single spaces. Rows keep theirs as it was typed."""
    return " ".join((text or "").split())


def text_of(row: Row) -> tuple[str, str]:
    """All that generation may know of a row: its premise (or "") and its statement."""
    return tidy(row.get("premise")), tidy(row["statement"])


def field_name(name: str) -> str:
    folded = name.strip().lower()
    return folded if folded in KNOWN else name


def read_table(path: Path, column: str) -> Iterator[tuple[int, dict[str, str]]]:
    """(line, cells by header) for each row of a spreadsheet's CSV, whose header must name `column`."""
    lines = list(read_lines(path))
    start = next((i for i, line in enumerate(lines) if line.strip(" \t\n,;") and not line.startswith("sep=")), None)
    if start is None:
        return
    csv.field_size_limit(MAX_LINE)
    for delimiter in "\t,;" if path.suffix.lower() == ".tsv" else ",;\t":
        header = next(csv.reader([lines[start]], delimiter=delimiter, skipinitialspace=True))
        header = [column if name.strip().lower() == column else field_name(name.strip()) for name in header]
        if column in header:
            break
    else:
        raise UserError(f"{path}, line {start + 1}: the first row must be a header with the column `{column}`")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path}, line {start + 1}: the header has `{repeated[0]}` twice")

    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 2
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise csv.Error(f"more cells than the header has; put text that holds {delimiter!r} in double quotes")
            if any(cells) and [cell.lower() for cell in cells] != [name.lower() for name in header]:
                yield line, {name: cell for name, cell in itertools.zip_longest(header, cells, fillvalue="") if name}
            line = start + 2 + reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: broken CSV: {error}") from None


def from_cells(cells: dict[str, str]) -> Row:
    """A list in a cell is a JSON list, or else one item."""
    row: Row = {name: cell for name, cell in cells.items() if cell or name not in KNOWN or name == "explanation"}
    for name in LISTS:
        if name in row:
            row[name] = json.loads(row[name]) if row[name].startswith("[") else [row[name]]
    return row


def from_text(line: str) -> Row:
    if line.lstrip().startswith('{"') and '"statement"' in line:
        raise ValueError(
            "a .txt file holds plain sentences, and this is JSON; give the file a name that ends in .jsonl"
        )
    return {"statement": line.strip()}


def from_json(line: str) -> Row:
    def without_repeats(pairs: list[tuple[str, Any]]) -> Row:
        if len(value := dict(pairs)) < len(pairs):
            raise ValueError("a field is given twice")
        return value

    value = json.loads(line, object_pairs_hook=without_repeats)
    if not isinstance(value, dict):
        raise ValueError('each line must be one JSON object, such as {"statement": "..."}')
    if "\\u" in line and NOT_TEXT.search(json.dumps(value, ensure_ascii=False)):
        raise ValueError("a \\u escape is half of a character")
    return without_repeats([(field_name(name), item) for name, item in value.items()])


def check(row: Row, need: Iterable[str]) -> None:
    for name in TEXTS:
        if not isinstance(row.get(name), str | None):
            raise ValueError(f"`{name}` must be text")
    for name in LISTS:
        items = row.get(name)
        if items is not None and not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
            raise ValueError(f"`{name}` must be a list of texts")
    for name in SENTENCES:
        if len(row.get(name) or "") > MAX_STATEMENT:
            raise ValueError(f"`{name}` is longer than the limit of {MAX_STATEMENT:,} characters")
    for name in ("statement", *need):
        if row.get(name) is None:
            raise ValueError(f"`{name}` is missing")
        if name in (*SENTENCES, "references") and not "".join(row[name]).strip():
            raise ValueError(f"`{name}` is blank")
    if type(row["id"]) not in (str, int):
        raise ValueError("`id` must be text or a whole number")


def read_rows(path: Path | None, limit: int | None = None, need: Iterable[str] = ()) -> list[Row]:
    """The checked rows of a file, or of standard input. Each has `id`, `statement` and the fields in `need`."""
    suffix = path.suffix.lower() if path else ""
    records: Iterator[tuple[int, Any]]
    parse: Any
    if path and suffix in (".csv", ".tsv"):
        records, parse = read_table(path, "statement"), from_cells
    else:
        records = ((number, line) for number, line in enumerate(read_lines(path), 1) if line.strip())
        parse = from_text if suffix == ".txt" else from_json

    rows: list[Row] = []
    line_of_id: dict[str, int] = {}
    for line, record in itertools.islice(records, limit):
        try:
            row = parse(record)
            given = row.pop("id", None)
            row = {"id": len(rows) + 1 if given is None else given, **row}
            check(row, need)
            if (first := line_of_id.setdefault(str(row["id"]), line)) != line:
                raise ValueError(f"id {row['id']!r} is already used on line {first}")
        except json.JSONDecodeError as error:
            hint = "JSONL has one object a line; plain sentences go in a .txt file"
            raise UserError(f"{name_of(path)}, line {line}: broken JSON: {error.msg} ({hint})") from None
        except (ValueError, RecursionError) as error:
            raise UserError(f"{name_of(path)}, line {line}: {error}") from None
        rows.append(row)
    if not rows:
        raise UserError(f"{name_of(path)}: no rows")
    return rows


def input_rows(args: argparse.Namespace, need: Iterable[str] = ()) -> list[Row]:
    """The rows that a command was given: a file, standard input or --text."""
    if args.text is None:
        if args.premise is not None:
            raise UserError("--premise goes with --text; in a file, give each row a `premise`")
        if args.input is None and sys.stdin.isatty():
            raise UserError("no input: give a file, --text or JSONL on standard input (see --help)")
        return read_rows(None if args.input == Path("-") else args.input, args.limit, need)
    if args.input:
        raise UserError("give a file or --text, not both")
    row = {"id": 1, **({"premise": args.premise} if args.premise else {}), "statement": args.text}
    try:
        if NOT_TEXT.search(args.text + (args.premise or "")):
            raise ValueError("not UTF-8 text")
        check(row, need)
    except ValueError as error:
        raise UserError(f"--text: {error}") from None
    return [row]


def same_rows(files: dict[str, list[Row]]) -> dict[str, list[Row]]:
    """Each file's rows in one fixed order, for comparing them row by row. Files about different rows are refused."""
    ordered = {name: sorted(rows, key=lambda row: (text_of(row), str(row["id"]))) for name, rows in files.items()}
    keys = {name: {(str(row["id"]), text_of(row)) for row in rows} for name, rows in files.items()}
    first, *others = files
    for name in others:
        if odd := keys[first] ^ keys[name]:
            raise UserError(
                f"{first} and {name} cannot be paired: their ids or statements differ, first at id {min(odd)[0]}"
            )
    return ordered
