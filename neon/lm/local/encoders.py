"""BERT-like models: load them, and give them texts in groups of similar length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from neon import UserError
from neon.lm import hub
from neon.lm.local import memory, pretrained, swapping
from neon.lm.local.memory import device
from neon.lm.local.swapping import Swapped

CLASSIFIER = "AutoModelForSequenceClassification"
ENCODER_TOKENS = 1024  # in one pass on a CPU: enough to fill the matrix kernels, and little to pad


def for_inference(model: Any, name: str, quantize: str = "none") -> Swapped:
    """An encoder on this process's device: in float32, or on a CPU in 8 bits if that is asked for."""
    if memory.gpus():
        return Swapped(model.float().to(device()), "float32 on cuda")
    return swapping.with_kernels(model, name, quantize, None)


def keep_distances_in_reach(attention: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """DeBERTa scores each token against all 512 distances of its table, though a text of 40 tokens has only 80."""
    table, length = (
        kwargs["rel_embeddings"],
        args[0].shape[1],
    )  # [distances, width], from most negative to most positive
    middle = len(table) // 2
    attention.pos_ebd_size = reach = min(length, middle)
    kwargs["rel_embeddings"] = table[middle - reach : middle + reach]


@hub.kept()
def encoder(name: str, kind: str, quantize: str = "none") -> Swapped:
    """A BERT-like model, loaded as the transformers class `kind`."""
    model = pretrained.model(name, kind)
    if model.config.model_type == "deberta-v2" and getattr(model.config, "relative_attention", False):
        for layer in model.base_model.encoder.layer:
            layer.attention.self.register_forward_pre_hook(keep_distances_in_reach, with_kwargs=True)
    return for_inference(model, name, quantize)


def by_length(lengths: Sequence[int], padded: bool) -> Iterator[list[int]]:
    """Indices in groups of similar length, each as large as one pass should be."""
    budget = ENCODER_TOKENS * (16 if memory.gpus() else 1)
    group: list[int] = []
    for i in sorted(range(len(lengths)), key=lengths.__getitem__):
        is_full = (len(group) + 1) * lengths[i] > budget
        if group and (is_full or (not padded and lengths[i] > lengths[group[0]])):
            yield group
            group = []
        group.append(i)
    if group:
        yield group


def in_passes(lengths: Sequence[int], run: Callable[[list[int]], Iterable[Any]], rounds: bool = False) -> list[Any]:
    """What run(indices) gives for each text. A pass that runs out of memory is halved and tried again.

    For a model that `rounds` its inputs, nothing is padded: padding changes a last bit, which rounding makes grow, so a
    text's result would depend on its neighbours.
    """
    results: dict[int, Any] = {}
    waiting = list(by_length(lengths, padded=not rounds))
    while waiting:
        group = waiting.pop()
        try:
            results.update(zip(group, run(group), strict=True))
        except torch.OutOfMemoryError:
            if len(group) == 1:
                raise UserError("the GPU runs out of memory on a single text; free it, or hide it from Neon") from None
            waiting += [group[::2], group[1::2]]
    return [results[i] for i in range(len(lengths))]


@torch.inference_mode()
def classify(name: str, inputs: Sequence[Sequence[str]], max_length: int, quantize: str = "none") -> torch.Tensor:
    """Logits [inputs, labels] for inputs of one sentence or two."""
    (model, _, rounds), encode = encoder(name, CLASSIFIER, quantize), pretrained.tokenizer(name)
    encoded = [encode(*sentences, truncation=True, max_length=max_length) for sentences in inputs]

    def logits(group: list[int]) -> torch.Tensor:
        return model(**encode.pad([encoded[i] for i in group], return_tensors="pt").to(device())).logits.cpu()

    rows = in_passes([len(item["input_ids"]) for item in encoded], logits, rounds)
    return torch.stack(rows) if rows else torch.empty(0, model.config.num_labels)


def classifier_precision(name: str, quantize: str) -> str:
    return encoder(name, CLASSIFIER, quantize).precision
