"""The flags of every script that turns rows into rows, and the rows that they name."""

import argparse
import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from neon import UserError
from neon.data.cells import NUMBERED_REFERENCE
from neon.data.formats import Layout, same_name
from neon.data.reading import read_rows, rows_from
from neon.data.rows import LISTS, READ, Row
from neon.process import say
from neon.settings import BaseSettings, option

POSITIVE = (1, math.inf)


class Shard(NamedTuple):
    number: int
    of: int


def parse_shard(text: str) -> Shard:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and int(number) < int(count)):
        raise argparse.ArgumentTypeError(f"must be I/N with I from 0 to N-1, not {text}")
    return Shard(int(number), int(count))


def parse_column(text: str) -> tuple[str, str]:
    field, _, name = text.partition("=")
    if field.lower() not in READ or not name.strip():
        raise argparse.ArgumentTypeError(f"must be FIELD=NAME, where FIELD is one of {', '.join(sorted(READ))}")
    return field.lower(), name


def parse_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name} is no encoding; common ones are cp1252 and utf-16") from None
    return name


def parse_output(text: str) -> Path | None:
    return None if text == "-" else Path(text)


@dataclass(frozen=True, kw_only=True)
class ReadSettings(BaseSettings):
    """How to read the files that a command is about. Demonstrations and corpora are read as they are."""

    column: tuple[tuple[str, str], ...] = option(
        (), "Read a field from a column of another name.", parse=parse_column, repeated=True, metavar="FIELD=NAME"
    )
    encoding: str | None = option(None, "The input's encoding, if it is not UTF-8.", parse=parse_encoding)
    sheet: str | None = option(None, "The sheet to read, if a workbook has several tables.", metavar="NAME")

    @property
    def layout(self) -> Layout:
        fields = [field for field, _ in self.column if field not in LISTS]
        if repeated := [field for field in fields if fields.count(field) > 1]:
            raise UserError(f"--column gives `{repeated[0]}` twice; only a list can be read from several columns")
        return Layout(self.column, self.encoding, self.sheet, flags=True)


@dataclass(frozen=True, kw_only=True)
class RowSettings(ReadSettings):
    input: Path | None = option(None, "A table or a text file, else JSONL on standard input.", positional=True)
    text: tuple[str, ...] = option((), "A statement, in place of a file. Repeat it for more.", repeated=True)
    premise: tuple[str, ...] = option((), "The context of every --text. Repeat it to give each its own.", repeated=True)
    output: Path | None = option(
        None,
        "Write here, resumably, in the format that its ending names.",
        short="-o",
        metavar="FILE",
        parse=parse_output,
    )
    readable: bool = option(False, "Show rows as on a terminal, even into a pipe.")
    limit: int | None = option(None, "Take only the first N rows.", within=POSITIVE)
    batch_size: int | None = option(None, "How many rows are computed and saved together.", within=POSITIVE)
    shard: Shard | None = option(
        None, "Take part I of N, from 0; see merge_shards.py.", parse=parse_shard, metavar="I/N"
    )

    @property
    def reads_standard_input(self) -> bool:
        return not self.text and self.input in (None, Path("-"))


def text_rows(settings: RowSettings, need: Iterable[str] = ()) -> list[Row]:
    texts, premises = settings.text, settings.premise or ("",)
    if len(premises) == 1:
        premises *= len(texts)
    if len(premises) != len(texts):
        raise UserError(f"give --premise once, or once for each --text, not {len(premises)} times for {len(texts)}")
    values = [
        {"premise": premise, "statement": text} if premise else text
        for premise, text in zip(premises, texts, strict=True)
    ]
    return rows_from("--text", values, settings.limit, need)


def input_rows(settings: RowSettings, need: Iterable[str] = ()) -> list[Row]:
    """The rows that a command was given: a file, standard input or --text."""
    if settings.text:
        if settings.input:
            raise UserError("give a file or --text, not both")
        return text_rows(settings, need)
    if settings.premise:
        raise UserError("--premise goes with --text; in a file, give each row a `premise`")
    if settings.input is None and sys.stdin.isatty():
        raise UserError("no input: give a file, --text or JSONL on standard input (see --help)")
    rows = read_rows(None if settings.reads_standard_input else settings.input, settings.limit, need, settings.layout)
    if not settings.reads_standard_input and (unused := passed_through(rows, settings.layout)):
        say(
            f"note: these columns are only passed through: {', '.join(unused[:20])}. --column FIELD=NAME would read one"
        )
    return rows


def passed_through(rows: list[Row], layout: Layout) -> list[str]:
    used = [*READ, *(column for _, column in layout.columns)]
    names = dict.fromkeys(*row for row in rows)
    return [
        name
        for name in names
        if not (any(same_name(name, each) for each in used) or NUMBERED_REFERENCE.fullmatch(name))
    ]
