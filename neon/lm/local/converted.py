"""A model's weights in 8 bits, packed for this CPU. Converting takes half a minute, so they are kept on disk."""

import ctypes
import functools
import mmap
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from neon.data.code import fingerprint
from neon.lm import hub
from neon.lm.local import decoder, int8, stored
from neon.lm.local.kernels import Linears, WideningLinear
lazy from neon.lm.local import probe, swapping

MADV_PAGEOUT = 21  # Linux's
type Groups = dict[str, list[str]]  # the layers that share an input, and become one
type Converted = dict[str, tuple[tuple[Any, ...], Tensor | None]]  # by name: the fields of int8.Packed, and the bias


def page_out(weight: Tensor) -> None:
    """Let go of the pages that a checkpoint's weights were read into. They come back if they are read again."""
    if sys.platform == "linux":
        start = weight.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(weight.nbytes), MADV_PAGEOUT)


def convert(name: str, linears: Linears, groups: Groups) -> Converted:
    converted, total = {}, sum(weight.numel() for weight, _ in linears.values())
    for weight, _ in linears.values():
        page_out(weight)
    with tqdm(desc=f"converting {name} to 8 bits, once", total=total, unit="B", unit_scale=True, delay=2) as progress:
        for group, members in groups.items():
            weights, biases = zip(*(linears[member] for member in members), strict=True)
            converted[group] = tuple(int8.pack(*weights)), None if biases[0] is None else torch.cat(biases).detach()
            for weight in weights:
                page_out(weight)
                progress.update(weight.numel())
    return converted


def key(name: str) -> object:
    return hub.revision(name), int8.precision(), fingerprint(__file__)


def as_layers(converted: Converted) -> dict[str, int8.Int8Linear]:
    return {name: int8.Int8Linear(int8.Packed(*packed), bias) for name, (packed, bias) in converted.items()}


def layers(name: str, linears: Linears) -> dict[str, int8.Int8Linear]:
    """For any model: one in place of each of its linear layers."""
    groups = {layer: [layer] for layer in linears}
    return as_layers(stored.WEIGHTS.remembered((key(name), list(linears)), lambda: convert(name, linears, groups)))


def side_by_side(members: Sequence[WideningLinear], rows: Tensor) -> Tensor:
    return torch.cat([member(rows) for member in members], -1)


def convert_decoder(name: str, model: Any) -> dict[str, Any]:
    """Nothing, unless Neon's decoder gives in float32 what the model's own layers give."""
    linears = swapping.linears(model)
    try:
        parts = decoder.parts_of(model)
        groups = decoder.products_of(len(parts["rotates"]))
        exact = {layer: WideningLinear(*linears[layer]) for members in groups.values() for layer in members}
    except AttributeError, KeyError:
        return {}
    joined = {group: functools.partial(side_by_side, [exact[layer] for layer in own]) for group, own in groups.items()}
    if exact.keys() != linears.keys() or probe.differs_when_long(model.config):
        return {}
    expected = probe.own_logits(swapping.with_layers(model, exact))
    if not probe.gives(decoder.Decoder(parts, joined), expected, probe.TOLERANCE[4]):
        return {}
    return {"parts": parts, "products": convert(name, linears, groups)}


def as_decoder(name: str, load: Callable[[], Any]) -> decoder.Decoder | None:
    """`load` gives transformers' model, and is called only the first time."""
    found = stored.WEIGHTS.remembered(key(name), lambda: convert_decoder(name, load()))
    return decoder.Decoder(found["parts"], as_layers(found["products"])) if found else None
