"""Rows and their fields: what a row may hold, and what follows from what."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from neon import UserError

type Row = dict[str, Any]
MAX_STATEMENT = 2_000  # characters, in a statement, premise or correct statement
SENTENCES = ("statement", "premise", "correct")
TEXTS = (*SENTENCES, "explanation")
LISTS = ("references", "instantiations", "conflict")
KNOWN = frozenset(("id", *TEXTS, *LISTS))
MAY_BE_NULL = ("explanation", "seems_true", "p_true")  # where no reason was found, or no verdict reached
EXPLAINED = ("conflict", "p_true", "seems_true", "correction", "explanation", "prompt")  # what phase II writes
MADE_FROM = {
    "instantiations": ("correctness", *EXPLAINED, "scores"),
    "explanation": ("p_true", "seems_true", "correction", "scores"),
}
MARKS = dict.fromkeys(("true", "yes", "y", "1", "1.0"), True) | dict.fromkeys(("false", "no", "n", "0", "0.0"), False)
READ = KNOWN | {*EXPLAINED, "label", "correctness", "gold_correctness", "scores"}  # all others only pass through
QUOTED = re.compile(r'["“]([^"“”]+)["”](\.?)')


def tidy(text: str | None) -> str:
    """Text as models and seeds see it: one line, single spaces. Rows keep theirs as it was typed."""
    return " ".join((text or "").split())


def unquoted(text: str) -> str:
    """Without quotation marks around the whole of it, with which a model takes a claim for a piece of speech."""
    quoted = QUOTED.fullmatch(text)
    return "".join(quoted.groups()).strip() if quoted else text


def text_of(row: Row) -> tuple[str, str]:
    """A row's premise (or "") and its statement."""
    return tidy(row.get("premise")), tidy(row["statement"])


def label_of(row: Row) -> bool | None:
    """The gold verdict. A `label` of any other kind is the user's own, and only passes through."""
    label = next((row[name] for name in ("label", "Label", "LABEL") if name in row), None)
    return {"true": True, "false": False}.get(str(label).strip().lower())


def mark_of(row: Row) -> bool | None:
    """What `correct` says of the statement where it is a mark, as in a checklist. It is then the user's own column."""
    return MARKS.get(str(row.get("correct")).strip().lower())


def is_marked(row: Row) -> bool:
    return mark_of(row) is not None


def texts_in(row: Row) -> tuple[str, ...]:
    """The fields that must be text where the row has them."""
    return tuple(name for name in TEXTS if name != "correct") if is_marked(row) else TEXTS


def correct_of(row: Row) -> str:
    """The gold correct statement, which is empty if the row has none."""
    return "" if is_marked(row) else tidy(row.get("correct"))


def references_of(row: Row) -> tuple[str, ...]:
    return tuple(filter(None, map(tidy, row.get("references") or ())))


def explained_by_neon(row: Row) -> bool:
    """Phase II always writes these three. A row with only some has columns of the user's own, of the same names."""
    return "conflict" in row and "explanation" in row and "prompt" in row


def conflict_of(row: Row) -> list[str]:
    return row["conflict"] if isinstance(row.get("conflict"), list) else []


def system_of(row: Row) -> str | None:
    """Where evaluate.py has put the rows of several runs in one file."""
    return str(row["system"]) if "system" in row and isinstance(row.get("scores"), dict) else None


def is_neons(row: Row, name: str) -> bool:
    """Whether an earlier stage wrote this field, so that a later one may replace it."""
    if name in EXPLAINED:
        return explained_by_neon(row)
    if name in ("correctness", "gold_correctness"):
        return isinstance(row.get("correctness"), list)
    return isinstance(row.get("scores"), dict) if name in ("scores", "system") else True


def set_aside(row: Row, names: Collection[str]) -> Row:
    """The row with these of its fields as input_NAME, in their places."""

    def free_name(name: str) -> str:
        return free_name(f"input_{name}") if name in row else name

    return {free_name(name) if name in names else name: value for name, value in row.items()}


def check(row: Row, need: Iterable[str]) -> None:
    if is_marked(row) and "correct" in need:
        raise ValueError(f"`correct` must be a true version of the statement, and not {row['correct']!r}")
    for name in texts_in(row):
        if not isinstance(row.get(name), str | None):
            raise ValueError(f"`{name}` must be text")
        if name in SENTENCES and len(row.get(name) or "") > MAX_STATEMENT:
            raise ValueError(f"`{name}` is longer than the limit of {MAX_STATEMENT:,} characters")
    for name in LISTS:
        items = conflict_of(row) if name == "conflict" else row.get(name)
        if items is not None and not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
            raise ValueError(f"`{name}` must be a list of texts")
    for name in ("statement", *need):
        if name != "label" and row.get(name) is None and not (name in MAY_BE_NULL and name in row):
            raise ValueError(f"`{name}` is missing")
        if name in (*SENTENCES, "references") and not "".join(row[name]).strip():
            raise ValueError(f"`{name}` is blank")
    if type(row["id"]) not in (str, int):
        raise ValueError("`id` must be text or a whole number")


def updated(row: Row, fields: Mapping[str, Any]) -> Row:
    """The row with new fields, and without those that earlier stages made from what has now changed.

    Nothing of the user's is lost: a column of theirs that has a new field's name is set aside.
    """
    changed = [name for name in MADE_FROM if name in row and name in fields and row[name] != fields[name]]
    stale = {name for source in changed for name in MADE_FROM[source] if is_neons(row, name)} - fields.keys()
    kept = {name: value for name, value in row.items() if name not in stale}
    return set_aside(kept, [name for name in fields if name in row and not is_neons(row, name)]) | dict(fields)


class Result(dict[str, Any]):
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


def refuse_other_gold(files: dict[str, list[Row]], fields: Collection[str]) -> None:
    """Of files in one order. Where their gold differs, a paired test would measure that, and not the systems."""
    readers: dict[str, Callable[[Row], object]] = {
        "references": lambda row: sorted(references_of(row)),
        "label": label_of,
    }
    first, *others = files
    for name, field in itertools.product(others, sorted(readers.keys() & set(fields))):
        for one, other in zip(files[first], files[name], strict=True):
            if readers[field](one) != readers[field](other):
                raise UserError(f"{first} and {name} cannot be paired: row {one['id']} has other `{field}` in each")
