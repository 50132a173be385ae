"""Files that can be computed again. Each has a checksum beside it, so that a damaged one is never read."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import xxhash

from neon.data.files import digest, whole_file, write_text

SLOW_TO_READ = 2**24  # bytes


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "neon"


def checksum(path: Path) -> str:
    """Of a file, or of a folder's files. XXH3 reads a gigabyte in a tenth of a second."""
    if path.is_dir():
        return digest({file.name: checksum(file) for file in path.iterdir()})
    total = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(2**18):
            total.update(block)
    return total.hexdigest()


def seal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.checksum")


def seal(path: Path) -> None:
    write_text(seal_of(path), checksum(path))


def intact(path: Path, huge: bool = False) -> bool:
    """Whether it is there, and as it was when it was sealed. A huge one is read only after any write to it."""
    try:
        return seal_of(path).read_bytes() == (remembered_checksum if huge else checksum)(path).encode()
    except OSError:
        return False


def note_use(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(seal_of(path))


def last_use(path: Path) -> int:
    return (seal_of(path) if seal_of(path).exists() else path).stat().st_mtime_ns


@contextlib.contextmanager
def sealed_file(path: Path) -> Iterator[IO[Any]]:
    with whole_file(path, binary=True) as file:
        yield file
    seal(path)


def remembered_text(path: Path, compute: Callable[[], str]) -> str:
    if intact(path):
        return path.read_text(encoding="utf-8")
    text = compute()
    with contextlib.suppress(OSError), sealed_file(path) as file:  # a full or read-only disk costs only time
        file.write(text.encode())
    return text


def evict(folder: Path, pattern: str, limit: float) -> None:
    """Delete the files that were used longest ago, down to `limit` bytes. The newest always stays."""
    total = 0
    for age, path in enumerate(sorted(folder.glob(pattern), key=last_use, reverse=True)):
        total += path.stat().st_size
        if age and total > limit:
            for part in folder.glob(f"{path.stem}.*"):  # with its checksum, and any index
                part.unlink(missing_ok=True)


def remembered_checksum(path: Path) -> str:
    """For a model's weights, which are too large to read on every run. They are read again once they are touched."""
    stat = path.stat()
    if stat.st_size < SLOW_TO_READ:
        return checksum(path)
    return checksum_as_of(path.resolve(), (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@functools.cache
def checksum_as_of(path: Path, state: tuple[int, ...]) -> str:
    return remembered_text(cache_folder() / "checksums" / digest(path, state), lambda: checksum(path))
