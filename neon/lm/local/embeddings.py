"""Texts as vectors: S-BERT's one a sentence, and BERTScore's one a token."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from neon.lm.local import encoders, memory, pretrained


@torch.inference_mode()
def unit_vectors(name: str, texts: Sequence[str], max_length: int, pool: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """For each text, lower-cased, what `pool` makes of its last states [tokens, width], scaled to a length of 1."""
    model, tokenizer = encoders.encoder(name, "AutoModel").model, pretrained.tokenizer(name)
    tokens = tokenizer([text.lower() for text in texts], truncation=True, max_length=max_length)["input_ids"]

    def vectors(group: list[int]) -> list[Tensor]:
        inputs = tokenizer.pad({"input_ids": [tokens[i] for i in group]}, return_tensors="pt").to(memory.device())
        states = model(**inputs).last_hidden_state.cpu()
        return [normalize(pool(state[: len(tokens[i])]), dim=-1) for i, state in zip(group, states, strict=True)]

    return encoders.in_passes(list(map(len, tokens)), vectors)


def sentence_vectors(name: str, texts: Sequence[str]) -> Tensor:
    """[texts, width]: the mean over the first 256 tokens, as sentence-transformers has it for all-MiniLM-L6-v2."""
    return torch.stack(unit_vectors(name, texts, 256, lambda states: states.mean(0)))


def token_vectors(name: str, layer: int, texts: Sequence[str]) -> list[Tensor]:
    """For each text, [tokens, width] from one layer of BERT, with [CLS] and [SEP]."""
    del encoders.encoder(name, "AutoModel").model.encoder.layer[layer:]
    return unit_vectors(name, texts, 512, lambda states: states)


def bert_f1(candidate: Tensor, reference: Tensor) -> float:
    """BERTScore without idf: each token takes its best match. [CLS] and [SEP] can be matched but are not scored."""
    if min(len(candidate), len(reference)) <= 2:
        return 0.0
    similarity = candidate.numpy() @ reference.numpy().T
    precision, recall = similarity[1:-1].max(1).mean(), similarity[:, 1:-1].max(0).mean()
    return float(2 * precision * recall / (precision + recall))
