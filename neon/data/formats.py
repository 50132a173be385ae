"""A file's format, by its ending, and how the user says that its table is laid out."""

import shlex
from pathlib import Path
from typing import Any, NamedTuple

from neon import UserError
from neon.data.files import PACKERS

ENDINGS = {
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "text",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
FOREIGN = (".xls", ".xlsb", ".ods", ".numbers", ".tar", ".7z", ".feather", ".arrow", ".pkl", ".rds", ".docx")
type Record = tuple[str, dict[str, Any]]  # its place in its file, and its values by column


class Layout(NamedTuple):
    """From --column, --encoding and --sheet."""

    columns: tuple[tuple[str, str], ...] = ()  # a field, and the column that holds it
    encoding: str | None = None
    sheet: str | None = None
    flags: bool = False  # whether those flags reach this file, so that a message may advise them
    key: str = "statement"  # the field that every row has

    @property
    def key_column(self) -> str:
        """The one by which a header is known."""
        return dict(self.columns).get(self.key, self.key)


def format_of(path: Path | None) -> str:
    """Under any ending that is not listed, and on standard input, it is "jsonl"."""
    if not path:
        return "jsonl"
    ending = (path.with_suffix("") if path.suffix.lower() in PACKERS else path).suffix.lower()
    if ending in FOREIGN:
        raise UserError(f"{path}: Neon has no {ending} format; use .xlsx, .csv, .parquet or .jsonl")
    return ENDINGS.get(ending, "jsonl")


def same_name(name: object, other: str) -> bool:
    return str(name).strip().casefold() == other.strip().casefold()


def no_such_column(source: str, field: str, names: list[str], layout: Layout) -> UserError:
    """It lists the columns, and shows the flag for the likeliest."""
    wanted, listed = dict(layout.columns).get(field, field), ", ".join(name[:40] for name in names[:20])
    likely = [
        name for name in names if any(word in name.lower() for word in ("sent", "claim", "text", "hypo", "state"))
    ]
    flag = shlex.quote(f"{field}={likely[0] if likely and field == 'statement' else 'NAME'}")
    remedy = (
        f"Say which holds it, as in --column {flag}"
        if layout.flags and field != "item"
        else "Rename the one that holds it"
    )
    return UserError(f"{source}: there is no column `{wanted}`; the columns are {listed}. {remedy}")
