"""Keep a model's 8-bit weights on disk, packed, and map them. Converting takes half a minute, and mapping no time."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import torch
from tqdm import tqdm

from neon.data.cache import cache_folder, evict, intact, note_use, sealed_file
from neon.data.code import fingerprint
from neon.data.files import digest
from neon.lm import hub
from neon.lm.local import int8, kernels
from neon.process import say

LIMIT = 10 * 10**9  # bytes; the default model takes 3.1 GB
PAGE = mmap.PAGESIZE
MADV_PAGEOUT = 21  # Linux's
Layers = dict[str, int8.Packed]


def page_out(weight: torch.Tensor) -> None:
    """Let go of the pages that a checkpoint's weights were read into. They come back if they are read again."""
    if sys.platform == "linux":
        start = weight.data_ptr() // PAGE * PAGE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(weight.nbytes), MADV_PAGEOUT)


def convert(name: str, weights: kernels.Linears) -> Iterator[tuple[str, int8.Packed]]:
    total = sum(weight.numel() for weight, _ in weights.values())
    with tqdm(desc=f"converting {name} to 8 bits, once", total=total, unit="B", unit_scale=True, delay=2) as progress:
        for layer, (weight, _) in weights.items():
            yield layer, int8.pack(weight)
            page_out(weight)
            progress.update(weight.numel())


def store(path: Path, layers: Iterator[tuple[str, int8.Packed]]) -> None:
    """The bytes go to disk layer by layer. The index beside them has all else, and where each layer's bytes are."""
    index = {}
    with sealed_file(path) as file:
        for layer, (data, *rest) in layers:
            index[layer] = (file.tell(), len(data), rest)
            file.write(data.numpy())
            file.write(bytes(-len(data) % PAGE))
    with sealed_file(path.with_suffix(".index")) as file:
        torch.save(index, file)


def mapped(path: Path) -> Layers:
    data = torch.from_file(str(path), shared=False, size=path.stat().st_size, dtype=torch.uint8)
    index = torch.load(path.with_suffix(".index"))
    return {layer: int8.Packed(data[start : start + size], *rest) for layer, (start, size, rest) in index.items()}


def remembered(name: str, weights: kernels.Linears) -> Layers:
    features = {key: value for key, value in torch.cpu.get_capabilities().items() if value is True}
    machine = features, os.environ.get("ONEDNN_MAX_CPU_ISA")  # they decide the layout
    code = fingerprint(__file__)
    path = cache_folder() / "weights" / f"{digest(hub.revision(name), list(weights), machine, code)}.int8"
    path.parent.mkdir(0o700, parents=True, exist_ok=True)  # a model may be private
    with filelock.FileLock(path.with_name("lock")):  # workers convert once between them
        if not (intact(path, huge=True) and intact(path.with_suffix(".index"))):
            for draft in path.parent.glob(".*.draft"):  # what a kill left
                draft.unlink()
            store(path, convert(name, weights))
            evict(path.parent, "*.int8", LIMIT)
        note_use(path)
        return mapped(path)


def in_8_bits(model: Any, name: str) -> Any:
    weights = kernels.linears(model)
    try:
        layers = remembered(name, weights)
    except OSError as error:  # a full or read-only disk costs only time
        say(f"note: the 8-bit weights cannot be kept in {cache_folder()}: {error.strerror}")
        layers = dict(convert(name, weights))
    return kernels.with_layers(model, {key: int8.Int8Linear(layers[key], bias) for key, (_, bias) in weights.items()})
