"""Keep trunks on disk between runs. A CPU takes 10 s to read a prompt's demonstrations, and no time to load them."""

import contextlib
from collections.abc import Callable

import torch

from neon.data.cache import cache_folder, evict, intact, note_use, sealed_file
from neon.data.files import digest
from neon.lm.local.tree import Trunk

WORTH_KEEPING = 10**11  # tokens times parameters: a second of two cores
LIMIT = 2 * 10**9  # bytes; the default recipe with the default model takes 0.3 GB for each task


def remembered(model: object, tokens: tuple[int, ...], grow: Callable[[], Trunk]) -> Trunk:
    """What `grow` gives, bit for bit. `model` is all that decides it, beside the tokens and this machine's kernels."""
    kernels = torch.backends.cpu.get_cpu_capability(), torch.get_num_threads()
    path = cache_folder() / "trunks" / f"{digest(model, tokens, kernels)}.pt"
    with contextlib.suppress(OSError):  # another run may have just evicted it
        if intact(path):
            note_use(path)
            return Trunk(len(tokens), torch.load(path, mmap=True))
    trunk = grow()
    if sum(part.nbytes for layer in trunk.layers.values() for part in layer) <= LIMIT / 2:
        with contextlib.suppress(OSError):  # a full or read-only disk costs only time
            path.parent.mkdir(0o700, parents=True, exist_ok=True)  # demonstrations may be private
            with sealed_file(path) as file:
                torch.save(trunk.layers, file)
            evict(path.parent, "*.pt", LIMIT)
    return trunk
