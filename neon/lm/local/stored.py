"""Tensors that are slow to compute, kept on disk between runs and mapped from there."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import torch

from neon.data.cache import cache_folder, evict, intact, note_use, sealed_file
from neon.data.files import digest
from neon.process import say


class Shelf(NamedTuple):
    name: str
    limit: float  # bytes, of all its files
    huge: bool = False  # whether a file is too large to be checked at every use

    def remembered(self, key: object, compute: Callable[[], Any]) -> Any:
        """What `compute` gives, bit for bit. `key` is all that decides it, beside this machine's kernels."""
        path, value = cache_folder() / self.name / f"{digest(key, machine())}.pt", None
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)  # models and demonstrations may be private
            with filelock.FileLock(path.with_name("lock")):  # workers compute it once between them
                if not intact(path, self.huge):
                    self.put(path, value := compute())
                note_use(path)
                return torch.load(path, mmap=True)
        except OSError as error:  # a full or read-only disk costs only time
            say(f"note: {self.name} cannot be kept in {cache_folder()}: {error.strerror}")
            return compute() if value is None else value

    def put(self, path: Path, value: Any) -> None:
        for draft in path.parent.glob(".*.draft"):  # what a kill left
            draft.unlink()
        with sealed_file(path) as file:
            torch.save(value, file)
        with contextlib.suppress(OSError):
            evict(path.parent, "*.pt", self.limit)


TRUNKS = Shelf("trunks", 2e9)  # the default recipe with the default model takes 0.3 GB for each task
WEIGHTS = Shelf("weights", 10e9, huge=True)  # the default model takes 3.6 GB


def machine() -> object:
    features = [name for name, value in torch.cpu.get_capabilities().items() if value is True]
    return sorted(features), torch.backends.cpu.get_cpu_capability(), os.environ.get("ONEDNN_MAX_CPU_ISA")
