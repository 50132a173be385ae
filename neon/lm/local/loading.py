"""Load models for inference, on whatever devices there are."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from neon import UserError
from neon.lm import hub
from neon.lm.local import memory, prepack, tree
from neon.process import say


@contextlib.contextmanager
def loading(name: str) -> Iterator[dict[str, Any]]:
    transformers.utils.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"delay": 5}))
    try:
        yield hub.pinned(name)
    except (UserError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # for a file cut short, each format's library has an error of its own
        cause = (str(error).strip() or "a file ends too soon").splitlines()[0]
        raise UserError(f"model {name} cannot be loaded: {cause}") from None


@hub.kept()
def tokenizer(name: str) -> Any:
    """A tokenizer for which "</s>" in a user's text is text."""
    with loading(name) as pinned:
        loaded = AutoTokenizer.from_pretrained(name, split_special_tokens=True, **pinned)
    loaded.backend_tokenizer.no_truncation()  # a fine-tuned checkpoint may have saved those of its training
    loaded.backend_tokenizer.no_padding()
    return loaded


@hub.kept()
def config(name: str) -> Any:
    with loading(name) as pinned:
        return AutoConfig.from_pretrained(name, **pinned)


def context(name: str) -> int:
    """The most tokens that the model reads at once. One with ALiBi states no limit."""
    return getattr(config(name), "max_position_embeddings", None) or 2048


@hub.kept()
def parameters(name: str) -> int:
    """Counted on the meta device, so no weight is downloaded or allocated."""
    with torch.device("meta"):
        return int(AutoModelForCausalLM.from_config(config(name)).num_parameters())


def device() -> torch.device:
    return torch.device("cuda", gpus[0]) if (gpus := memory.gpus()) else torch.device("cpu")


def has_bfloat16() -> bool:
    return bool(memory.gpus()) and torch.cuda.is_bf16_supported(including_emulation=False)


def default_dtype(settings: Any) -> str:
    if not memory.gpus():
        return "float32"
    return "bfloat16" if settings.dtype == torch.bfloat16 and has_bfloat16() else "float16"


def packs(name: str, quantize: str | None, dtype: str, device_map: Any) -> bool:
    return tree.supports(config(name)) and not (memory.gpus() or quantize or device_map) and dtype == "float32"


def causal_lm(
    name: str, quantize: str | None, dtype: str, device_map: Any = None, layer: type = prepack.PackedLinear
) -> Any:
    """A language model, on one device if it fits there and else spread over the visible GPUs."""
    say(f"loading {name}")
    gpus, room, packed = memory.gpus(), memory.room(), packs(name, quantize, dtype, device_map)
    with loading(name) as pinned:
        count = parameters(name)
        memory.refuse_unless_fits(name, count, quantize or dtype, sum(room))
        options: dict[str, Any] = {"dtype": "auto" if packed else getattr(torch, dtype), "device_map": device_map}
        if gpus and not device_map:
            if count * memory.BYTES[quantize or dtype] <= room[0]:
                options["device_map"] = {"": gpus[0]}
            else:
                options |= {"device_map": "auto", "max_memory": {g: int(r) for g, r in zip(gpus, room, strict=True)}}
        if quantize:
            options["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_8bit=quantize == "8bit",
                load_in_4bit=quantize == "4bit",
                bnb_4bit_quant_type="nf4",
                bnb_4bit_compute_dtype=getattr(torch, dtype),
            )
        if tree.supports(config(name)):
            options["attn_implementation"] = tree.ATTENTION
        model = AutoModelForCausalLM.from_pretrained(name, **options, **pinned)
    return prepack.prepack(model, layer) if packed else model
