"""Text files in, whole files out."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from neon import UserError

MAX_LINE = 1_000_000  # characters
NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # what UTF-16 and undecodable bytes look like once read
LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # JSON allows these raw, but str.splitlines and editors break there


def name_of(path: Path | None) -> str:
    return str(path or "standard input")


def read_lines(path: Path | None) -> Iterator[str]:
    """The lines of a UTF-8 file, or of standard input, each with its line end as "\\n"."""
    with open(path or sys.stdin.fileno(), encoding="utf-8-sig", errors="surrogateescape", closefd=bool(path)) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise UserError(f"{name_of(path)}, line {number}: longer than the limit of {MAX_LINE:,} characters")
            if NOT_TEXT.search(line):
                raise UserError(f"{name_of(path)}, line {number}: not UTF-8 text; save the file as UTF-8")
            yield line.removeprefix("\ufeff")  # `cat a b` leaves b's byte-order mark in the middle


def json_line(value: Any) -> str:
    return LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False)) + "\n"


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_replaceable(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise UserError(f"{path}: not a regular file, so it cannot be an output")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file in a failure to write it. torch reports a full disk as an error of its own."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError) or not cause.errno:
            raise
        raise OSError(cause.errno, cause.strerror, str(path)) from None


@contextlib.contextmanager
def whole_file(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """Write a file that takes its name only once it is complete and on disk."""
    check_replaceable(path)
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        with writing(path), draft.open("wb") if binary else draft.open("w", encoding="utf-8", newline="") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as file:
        file.write(text)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
