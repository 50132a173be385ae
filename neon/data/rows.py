"""Rows and their fields: what a row may hold, and what follows from what."""

from collections.abc import Iterable, Mapping
from typing import Any

from neon import UserError

Row = dict[str, Any]
MAX_STATEMENT = 2_000  # characters, in a statement, premise or correct statement
SENTENCES = ("statement", "premise", "correct")
TEXTS = (*SENTENCES, "explanation")
LISTS = ("references", "instantiations", "conflict")
KNOWN = frozenset(("id", *TEXTS, *LISTS))
MAY_BE_NULL = ("explanation", "seems_true", "p_true")  # where no reason was found, or no verdict reached
MADE_FROM = {
    "instantiations": (
        "correctness",
        "conflict",
        "p_true",
        "seems_true",
        "correction",
        "explanation",
        "prompt",
        "scores",
    ),
    "explanation": ("p_true", "seems_true", "correction", "scores"),
}


def tidy(text: str | None) -> str:
    """Text as models and seeds see it: one line, single spaces. Rows keep theirs as it was typed."""
    return " ".join((text or "").split())


def text_of(row: Row) -> tuple[str, str]:
    """A row's premise (or "") and its statement."""
    return tidy(row.get("premise")), tidy(row["statement"])


def label_of(row: Row) -> bool | None:
    """The gold verdict. A `label` of any other kind is the user's own, and only passes through."""
    return {"true": True, "false": False}.get(str(row.get("label")).strip().lower())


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
        if row.get(name) is None and not (name in MAY_BE_NULL and name in row):
            raise ValueError(f"`{name}` is missing")
        if name in (*SENTENCES, "references") and not "".join(row[name]).strip():
            raise ValueError(f"`{name}` is blank")
    if type(row["id"]) not in (str, int):
        raise ValueError("`id` must be text or a whole number")


def updated(row: Row, fields: Mapping[str, Any]) -> Row:
    """The row with new fields, and without those that earlier stages made from what has now changed."""
    changed = [name for name in MADE_FROM if name in row and name in fields and row[name] != fields[name]]
    stale = {name for source in changed for name in MADE_FROM[source]} - fields.keys()
    return {**{name: value for name, value in row.items() if name not in stale}, **fields}


class Result(Row):
    """A row that a stage has added fields to. It remembers which, and what went less than well, and how often."""

    def __init__(
        self, row: Row, added: Mapping[str, Any], degraded: Mapping[str, int] | None = None, precision: str = ""
    ) -> None:
        super().__init__(updated(row, added))
        self.added, self.precision = added, precision
        self.degraded = {what: int(count) for what, count in (degraded or {}).items() if count}


def in_fixed_order(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (text_of(row), str(row["id"])))


def same_rows(files: dict[str, list[Row]]) -> dict[str, list[Row]]:
    """Each file's rows in one fixed order, for comparing them row by row. Files about different rows are refused."""
    keys = {name: {(str(row["id"]), text_of(row)) for row in rows} for name, rows in files.items()}
    first, *others = files
    for name in others:
        if odd := keys[first] ^ keys[name]:
            raise UserError(
                f"{first} and {name} cannot be paired: their ids or statements differ, first at id {min(odd)[0]}"
            )
    return {name: in_fixed_order(rows) for name, rows in files.items()}
