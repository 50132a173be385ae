"""Files in, compressed or not, and whole files out."""

import base64
import bz2
import contextlib
import gzip
import hashlib
import io
import json
import lzma
import os
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from pathlib import Path
from typing import IO, Any

from neon import UserError

MAX_LINE = 1_000_000  # characters
PACKERS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd, ".zip": zipfile}
SMALL, SWELLING, MAX_BYTES = 64 * 10**6, 100, 10**9  # a file may unpack to SMALL bytes, or to SWELLING times its size
MAX_ROWS, MAX_CELLS = 1_100_000, 10_000_000  # in a compressed file, a workbook or Parquet
NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # what UTF-16 and undecodable bytes look like once read
LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # JSON allows these raw, but str.splitlines and editors break there


def name_of(path: Path | None) -> str:
    return str(path or "standard input")


def refuse_swollen(path: Path, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise UserError(f"{path}: it unpacks to more than the limit of {limit:,} {unit}; save it as plain CSV or JSONL")


def refuse_swollen_bytes(path: Path, count: int) -> None:
    if count > SMALL:
        refuse_swollen(path, count, max(SMALL, min(MAX_BYTES, SWELLING * path.stat().st_size)), "bytes")


def only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise UserError(f"{path}: it holds {len(names)} files, not one; unpack it")
        return archive.open(names[0])


def opened(path: Path) -> IO[bytes]:
    """A compressed file is first read through, to refuse one that is broken or swells, before any of it is held."""
    if not (packer := PACKERS.get(path.suffix.lower())):
        return path.open("rb")
    unpack, size, lines = only_member if packer is zipfile else packer.open, 0, 0
    path.stat()
    try:
        with unpack(path) as file:
            while block := file.read(2**20):
                refuse_swollen_bytes(path, size := size + len(block))
                refuse_swollen(path, lines := lines + max(block.count(b"\n"), block.count(b"\r")), MAX_ROWS, "lines")
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile) as error:
        raise UserError(f"{path}: not a whole {path.suffix} file: {error}") from None
    return unpack(path)


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        return file.read()


def read_lines(
    path: Path | None, encoding: str | None = None, has_flag: bool = False, long_lines: bool = False
) -> Iterator[str]:
    """The lines of a file, or of standard input, each with its line end as "\\n"."""
    source = opened(path) if path else open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    longest, number = MAX_BYTES if long_lines else MAX_LINE, 0
    with io.TextIOWrapper(source, encoding or "utf-8", "surrogateescape") as file:
        try:
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
                if len(line) > longest:
                    raise UserError(f"{name_of(path)}, line {number}: longer than the limit of {longest:,} characters")
                if NOT_TEXT.search(line):
                    raise UnicodeError
                yield line.removeprefix("\ufeff")  # `cat a b` leaves b's byte-order mark in the middle too
        except UnicodeError:
            remedy = (
                "save it as UTF-8" + has_flag * ", or name its encoding, as in --encoding cp1252 or --encoding utf-16"
            )
            raise UserError(f"{name_of(path)}, line {number or 1}: not {encoding or 'UTF-8'} text; {remedy}") from None


def as_json(value: Any) -> Any:
    """For what a workbook, Parquet or a data frame holds and JSON has no type for."""
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def json_line(value: Any) -> str:
    """JSON has no NaN, so that is null."""
    text = json.dumps(value, ensure_ascii=False, default=as_json)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
    return LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def meta_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.meta.json")


def read_meta(output: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(meta_path(output).read_bytes()))
    except OSError, ValueError, TypeError:
        return {}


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


@contextlib.contextmanager
def packed_file(path: Path) -> Iterator[IO[bytes]]:
    """A whole file, compressed as its ending says. It holds no time, so the same content gives the same bytes."""
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(whole_file(path, binary=True))
        packer = PACKERS.get(path.suffix.lower())
        if packer is zipfile:
            member = zipfile.ZipInfo(path.stem)
            member.compress_type = zipfile.ZIP_DEFLATED
            file = stack.enter_context(stack.enter_context(zipfile.ZipFile(file, "w")).open(member, "w"))
        elif packer:
            file = stack.enter_context(
                gzip.GzipFile("", "wb", 6, file, 0) if packer is gzip else packer.open(file, "wb")
            )
        yield file


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as file:
        file.write(text)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
