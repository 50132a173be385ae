"""Load models for inference, on whatever devices there are."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from neon import UserError, hub, memory, prepack, tree
from neon.cli import say

ENCODER_TOKENS = 1024  # in one pass on a CPU: enough to fill the matrix kernels, and little to pad


@contextlib.contextmanager
def loading(name: str) -> Iterator[dict[str, Any]]:
    transformers.utils.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"delay": 5}))
    try:
        yield hub.pinned(name)
    except (OSError, ValueError) as error:
        raise UserError(f"model {name} cannot be loaded: {str(error).strip().splitlines()[0]}") from None


@functools.cache
def tokenizer(name: str) -> Any:
    """A tokenizer for which "</s>" in a user's text is text."""
    with loading(name) as pinned:
        loaded = AutoTokenizer.from_pretrained(name, split_special_tokens=True, **pinned)
    loaded.backend_tokenizer.no_truncation()  # a fine-tuned checkpoint may have saved those of its training
    loaded.backend_tokenizer.no_padding()
    return loaded


@functools.cache
def config(name: str) -> Any:
    with loading(name) as pinned:
        return AutoConfig.from_pretrained(name, **pinned)


def context(name: str) -> int:
    """The most tokens that the model reads at once. One with ALiBi states no limit."""
    return getattr(config(name), "max_position_embeddings", None) or 2048


@functools.cache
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


def for_inference(model: Any) -> Any:
    """An encoder in float32 on this process's device."""
    return model.float().to(device()) if memory.gpus() else prepack.prepack(model)


@functools.cache
def encoder(name: str, kind: str) -> Any:
    """A BERT-like model, loaded as the transformers class `kind`."""
    with loading(name) as pinned:
        model, report = getattr(transformers, kind).from_pretrained(name, output_loading_info=True, **pinned)
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        raise UserError(f"model {name} has not been trained for this: it lacks {min(missing)}")
    return for_inference(model)


def by_length(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Indices in groups of similar length, each as large as one pass should be."""
    budget = ENCODER_TOKENS * (16 if memory.gpus() else 1)
    group: list[int] = []
    for i in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[i] > budget:
            yield group
            group = []
        group.append(i)
    if group:
        yield group


@torch.inference_mode()
def classify(name: str, inputs: Sequence[Sequence[str]], max_length: int) -> torch.Tensor:
    """Logits [inputs, labels] for inputs of one sentence or two."""
    model, encode = encoder(name, "AutoModelForSequenceClassification"), tokenizer(name)
    encoded = [encode(*sentences, truncation=True, max_length=max_length) for sentences in inputs]
    logits = torch.empty(len(inputs), model.config.num_labels)
    for group in by_length([len(item["input_ids"]) for item in encoded]):
        logits[group] = model(**encode.pad([encoded[i] for i in group], return_tensors="pt").to(device())).logits.cpu()
    return logits
