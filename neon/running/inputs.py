"""The flags of every script that turns rows into rows, and the rows that they name."""

import argparse
import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from neon import UserError
from neon.data.reading import read_rows, rows_from
from neon.data.rows import Row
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


@dataclass(frozen=True, kw_only=True)
class RowSettings(BaseSettings):
    input: Path | None = option(None, "A .jsonl, .csv or .txt file, else JSONL on standard input.", positional=True)
    text: tuple[str, ...] = option((), "A statement, in place of a file. Repeat it for more.", repeated=True)
    premise: tuple[str, ...] = option((), "The context of every --text. Repeat it to give each its own.", repeated=True)
    output: Path | None = option(None, "Write here, resumably, not to standard output.", short="-o", metavar="FILE")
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
    return read_rows(None if settings.reads_standard_input else settings.input, settings.limit, need)
