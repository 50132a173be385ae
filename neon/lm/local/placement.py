"""Which GPU each layer goes to. It is planned on the meta device by the code that will load it, so a plan holds."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
import transformers
from transformers.integrations.accelerate import _get_device_map
from transformers.quantizers import AutoHfQuantizer

from neon import UserError
from neon.lm.local import memory

type Sizes = Mapping[int, float]  # bytes, by GPU
type DeviceMap = dict[str, int]


def quantization(precision: str, dtype: torch.dtype = torch.float16) -> Any:
    if precision not in ("8bit", "4bit"):
        return None
    bits = {"load_in_8bit": precision == "8bit", "load_in_4bit": precision == "4bit"}
    return transformers.BitsAndBytesConfig(**bits, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)


def skeleton(config: Any, precision: str) -> tuple[Any, Any]:
    """The model without weights, and what will quantize it."""
    config, bits = copy.deepcopy(config), quantization(precision)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype="float16" if bits else precision)
        if quantizer := bits and AutoHfQuantizer.from_config(bits, pre_quantized=False):
            quantizer.preprocess_model(model=model, device_map="auto")
    return model, quantizer


def plan(config: Any, precision: str, sizes: Sizes) -> DeviceMap | None:
    """On the first GPU if it fits there, and else spread over all. None if a layer would be left over."""
    model, quantizer = skeleton(config, precision)
    for count in sorted({1, len(sizes)}):
        room = {gpu: int(memory.WEIGHTS_SHARE * sizes[gpu]) for gpu in list(sizes)[:count]}
        try:
            where = _get_device_map(model, "auto", room, quantizer)
        except ValueError:  # bitsandbytes' refusal to leave a layer on disk
            continue
        if set(where.values()) <= set(sizes):
            return dict(where)
    return None


def plan_or_refuse(name: str, config: Any, precision: str, sizes: Sizes) -> DeviceMap:
    if where := plan(config, precision, sizes):
        return where
    smaller = [other for other in memory.FLAGS if memory.BYTES[other] < memory.BYTES[precision]]
    remedies = [memory.FLAGS[other] for other in smaller if plan(config, other, sizes)]
    cards = " + ".join(f"{size / 2**30:.0f}" for size in sizes.values())
    raise UserError(f"{name} in {precision} does not fit in {cards} GiB of GPU memory. {memory.advice(remedies)}")


def copies_that_fit(name: str, config: Any, precision: str) -> int:
    """One for each GPU, or else one that is spread over all. A model that they cannot hold together is refused."""
    if not (sizes := memory.card_sizes()):
        return 1
    plan_or_refuse(name, config, precision, sizes)
    return len(sizes) if plan(config, precision, {0: min(sizes.values())}) else 1
