"""BERT-like models: load them, and give them texts in groups of similar length."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

from neon import UserError
from neon.lm import hub
from neon.lm.local import memory
from neon.lm.local.loading import Loaded, device, loading, tokenizer, with_kernels

CLASSIFIER = "AutoModelForSequenceClassification"
ENCODER_TOKENS = 1024  # in one pass on a CPU: enough to fill the matrix kernels, and little to pad


def for_inference(model: Any, name: str, quantize: str | None = None) -> Loaded:
    """An encoder on this process's device: in float32, or on a CPU in 8 bits if that is asked for."""
    if memory.gpus():
        return Loaded(model.float().to(device()), "float32 on cuda")
    return with_kernels(model, name, quantize, None)


@hub.kept()
def encoder(name: str, kind: str, quantize: str | None = None) -> Loaded:
    """A BERT-like model, loaded as the transformers class `kind`."""
    with loading(name) as pinned:
        model, report = getattr(transformers, kind).from_pretrained(name, output_loading_info=True, **pinned)
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        raise UserError(f"model {name} has not been trained for this: it lacks {min(missing)}")
    return for_inference(model, name, quantize)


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
def classify(name: str, inputs: Sequence[Sequence[str]], max_length: int, quantize: str | None = None) -> torch.Tensor:
    """Logits [inputs, labels] for inputs of one sentence or two."""
    model, encode = encoder(name, CLASSIFIER, quantize).model, tokenizer(name)
    encoded = [encode(*sentences, truncation=True, max_length=max_length) for sentences in inputs]
    logits = torch.empty(len(inputs), model.config.num_labels)
    for group in by_length([len(item["input_ids"]) for item in encoded]):
        padded = encode.pad([encoded[i] for i in group], return_tensors="pt").to(device())
        logits[group] = model(**padded).logits.cpu()
    return logits


def classifier_precision(name: str, quantize: str | None) -> str:
    return encoder(name, CLASSIFIER, quantize).precision
