"""Keep trunks on disk between runs. A CPU takes 10 s to read a prompt's demonstrations, and no time to load them."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import torch

from neon import prepack, runs, tree
from neon.files import cache_folder, digest, file_digest, whole_file
from neon.tree import Trunk

WORTH_KEEPING = 10**11  # tokens times parameters: a second of two cores
LIMIT = 2 * 10**9  # bytes; the default recipe with the default model takes up to 1 GB for each task


def evict(folder: Path) -> None:
    """Delete the files that were used longest ago, down to the limit."""
    total = 0
    for path in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime_ns):
        if (total := total + path.stat().st_size) > LIMIT:
            path.unlink()


def remembered(model: object, tokens: tuple[int, ...], grow: Callable[[], Trunk]) -> Trunk:
    """What `grow` gives, bit for bit. `model` is all that decides it, beside the tokens and this machine's kernels."""
    code = [file_digest(Path(module.__file__ or "")) for module in (prepack, tree)]
    kernels = torch.backends.cpu.get_cpu_capability(), torch.get_num_threads(), code
    path = cache_folder() / "trunks" / f"{digest(model, tokens, kernels, runs.versions())}.pt"
    with contextlib.suppress(OSError, RuntimeError):  # not there, or damaged
        layers = torch.load(path, mmap=True)
        path.touch()
        return Trunk(len(tokens), layers)
    trunk = grow()
    if sum(part.nbytes for layer in trunk.layers.values() for part in layer) <= LIMIT / 2:
        with contextlib.suppress(OSError, RuntimeError):  # a full or read-only disk costs only time
            path.parent.mkdir(0o700, parents=True, exist_ok=True)  # demonstrations may be private
            with whole_file(path, binary=True) as file:
                torch.save(trunk.layers, file)
            evict(path.parent)
    return trunk
