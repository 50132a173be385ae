"""Finished work, filed under digests of all that decides it, in a hidden folder beside the output.

A batch is one line of the journal, with a checksum, so it is there whole and undamaged or not at all.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

lazy import filelock
lazy from tqdm import tqdm

from neon import UserError
from neon.data.files import digest, writing
from neon.process import say
from neon.running.provenance import Record, what_changed


def work_folder(output: Path) -> Path:
    output = output.resolve()
    return output.with_name(f".{output.name}.work")


@contextlib.contextmanager
def claimed(output: Path, rank: int = 0, wait: bool = False) -> Iterator[Path]:
    """The output's work folder, held against a second run on the same output."""
    folder = work_folder(output)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / f"{rank}.lock", timeout=-1 if wait else 0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"{output}: another run is writing it") from None
    try:
        yield folder
    finally:
        lock.release()


def line_checksum(payload: bytes) -> bytes:
    return b"%08x" % zlib.crc32(payload)


class Journal(dict[str, Any]):
    """Without a folder it lives in memory only."""

    def __init__(self, folder: Path | None, rank: int = 0) -> None:
        self.folder, self.rank = folder, rank
        self.unreadable = False
        self.begun: set[str] = set()  # the names of the work that this run has announced
        self.load()

    def load(self) -> None:
        for path in sorted(self.folder.glob("*.journal")) if self.folder else ():
            with path.open("rb") as file:
                for line in filter(bytes.strip, file):
                    checksum, _, payload = line.rstrip().partition(b" ")
                    if checksum == line_checksum(payload):
                        self.update(json.loads(payload))
                    else:
                        self.unreadable = True

    def add(self, batch: Mapping[str, Any]) -> None:
        if self.folder:
            path, payload = self.folder / f"{self.rank}.journal", json.dumps(batch).encode()
            with writing(path), path.open("ab") as file:
                file.write(b"\n" + line_checksum(payload) + b" " + payload)  # the break first closes a line cut short
                file.flush()
                os.fsync(file.fileno())
        self.update(batch)

    def remember(self, name: str, record: Record) -> None:
        """Keep what decided this run's work, for the next run to compare with."""
        as_stored = json.loads(json.dumps(record))
        if self.rank == 0 and self.get(f"record of {name}") != as_stored:
            self.add({f"record of {name}": as_stored})

    def announce(self, name: str, record: Record) -> None:
        """As work begins where an earlier run has been, say in one line why there is any."""
        if self.rank == 0 and (earlier := self.get(f"record of {name}")):
            cause = what_changed(earlier, record) or "some rows are new, edited or unfinished"
            say(f"{name} runs again: {cause}")
        elif self.rank == 0 and self.unreadable and not self:
            say(f"{name} runs again: its journal is damaged, or from another version of Neon")
        self.begun.add(name)
        self.remember(name, record)

    def values_of[Item](
        self, name: str, record: Record, items: Sequence[Item], compute: Callable[[list[Item]], list[Any]], chunk: int
    ) -> list[Any]:
        """What `compute` gives for distinct items, saved `chunk` at a time. `record` is all else that decides it."""
        base = digest(name, record)
        keys = [digest(base, item) for item in items]
        if name not in self.begun and any(key not in self for key in keys):
            self.announce(name, record)
        with tqdm(desc=name, total=len(items), unit="row", delay=3, leave=False) as progress:
            for start in range(0, len(items), chunk):
                batch = dict(zip(keys[start : start + chunk], items[start : start + chunk], strict=True))
                if missing := [key for key in batch if key not in self]:
                    self.add(dict(zip(missing, compute([batch[key] for key in missing]), strict=True)))
                progress.update(len(batch))
        self.remember(name, record)
        return [self[key] for key in keys]


@contextlib.contextmanager
def journal_for(output: Path | None, rank: int = 0) -> Iterator[Journal]:
    with claimed(output, rank) if output else contextlib.nullcontext() as folder:
        yield Journal(folder, rank)
