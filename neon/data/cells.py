"""Neon's own fields, from the ways in which a table or a data frame spells them."""

import ast
import contextlib
import json
import math
import re
from typing import Any

from neon.data.rows import Row, explained_by_neon, texts_in

MISSING = frozenset(("NA", "NaN", "nan", "<NA>", "NULL", "\\N", "#N/A"))
NOTHING = MISSING | {"", "N/A", "n/a", "None", "null"}  # a statement may be one of these further words
SHEET_ERRORS = frozenset(("#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"))
OPTIONAL = ("id", "premise", "correct", "references")
ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
LISTED = re.compile(rf"(?:\[|c?\()(?:[\s,]|{ITEM}|nan|NaN|None|null|NA)*+[\])]", re.DOTALL)  # JSON, Python, numpy, R
NUMBERED_REFERENCE = re.compile(r"references?[ _.-]?(\d+)", re.IGNORECASE)


def is_nothing(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip() in NOTHING
    return value is None or (isinstance(value, float) and math.isnan(value)) or str(value) in ("<NA>", "NaT")


def items_in(cell: str) -> list[str]:
    """A list as a program prints it, or else one item a line."""
    cell = cell.strip()
    if LISTED.fullmatch(cell):
        with contextlib.suppress(ValueError):
            return [item for item in json.loads(cell) if isinstance(item, str)]
        with contextlib.suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in re.findall(ITEM, cell, re.DOTALL)]
    if re.match(r"""\[\s*["']""", cell):
        raise ValueError(f"the list {cell[:40]}… is broken")
    return (
        [] if cell in NOTHING or cell == "character(0)" else [item.strip() for item in cell.split("\n") if item.strip()]
    )


def as_cell(items: list[str]) -> str:
    """One item a line, unless that would be read as other items."""
    with contextlib.suppress(ValueError):
        if items_in(lines := "\n".join(items)) == items and "\r" not in lines:
            return lines
    return json.dumps(items, ensure_ascii=False)


def as_list(value: Any) -> Any:
    if isinstance(value, str):
        return items_in(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [item for item in value if isinstance(item, str) or not is_nothing(item)]
    return None if is_nothing(value) else value


def as_id(value: Any) -> Any:
    """A column of whole numbers with a gap in it becomes one of floats."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.removesuffix(".0") if isinstance(value, str) and re.fullmatch(r"\d+\.0", value) else value


def from_json_cell(cell: Any) -> Any:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        return None if cell in MISSING or not cell else json.loads(cell)
    return cell


def with_typed_results(row: Row) -> None:
    """In a table, a null is an empty cell, and all of a CSV file is text."""
    nullable = ("p_true", "seems_true", "explanation", *(("correction", "prompt") if explained_by_neon(row) else ()))
    row.update({name: None for name in nullable if name in row and is_nothing(row[name])})
    if isinstance(verdict := row.get("seems_true"), str):
        row["seems_true"] = {"true": True, "false": False}.get(verdict.strip().lower(), verdict)
    if isinstance(chance := row.get("p_true"), str) and re.fullmatch(r"[01]([.,]\d+)?", chance.strip()):
        row["p_true"] = float(chance.replace(",", "."))
    for name, opening in (("correctness", "["), ("scores", "{")):
        if isinstance(row.get(name), str) and row[name].startswith(opening):
            row[name] = from_json_cell(row[name])


def from_table(row: Row) -> None:
    """A table has every column in every row, and a spreadsheet makes a number of "42"."""
    for name in (*texts_in(row), "references"):
        if isinstance(row.get(name), str):
            row[name] = row[name].strip()
            if row[name] in SHEET_ERRORS:
                raise ValueError(f"`{name}` is the spreadsheet's error {row[name]}")
        elif type(row.get(name)) in (int, float) and not is_nothing(row[name]):
            row[name] = str(row[name])
    if isinstance(row.get("id"), str):
        row["id"] = row["id"].strip()
    for name in OPTIONAL:
        if name in row and is_nothing(row[name]):
            del row[name]
    if row.get("statement") in MISSING:
        row["statement"] = None
    with_typed_results(row)


def numbered_references(names: tuple[str, ...]) -> list[str]:
    numbers = {name: match[1] for name in names if (match := NUMBERED_REFERENCE.fullmatch(name.strip()))}
    return [] if "references" in names else sorted(numbers, key=lambda name: int(numbers[name]))


def with_known_types(row: Row) -> None:
    """For a row from any source. Only in a field that may be left out is a word such as "NA" nothing."""
    for name in ("premise", "correct"):
        if name in row and is_nothing(row[name]) and str(row[name]):
            row[name] = None
    for name in ("id", "statement", "explanation"):
        if not isinstance(row.get(name, ""), str) and is_nothing(row[name]):
            row[name] = None
    if "id" in row:
        row["id"] = as_id(row["id"])
    lists = ["references", "instantiations"]
    if "conflict" in row and (explained_by_neon(row) or LISTED.fullmatch(str(row["conflict"]))):
        lists.append("conflict")
    row.update({name: as_list(row[name]) for name in lists if name in row})
