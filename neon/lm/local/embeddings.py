"""Texts as vectors: S-BERT's one a sentence, and BERTScore's one a token."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from neon.lm import hub
from neon.lm.local import encoders, memory, pretrained


@hub.kept()
def sentence_model(name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    pretrained.model(name, "AutoModel")  # sentence-transformers would fill in missing weights at random
    with pretrained.loading(name) as pinned:
        return encoders.for_inference(SentenceTransformer(name, device=str(memory.device()), **pinned), name).model


def sentence_vectors(name: str, texts: Sequence[str]) -> Tensor:
    """Unit vectors [texts, width] of the lower-cased texts."""
    lowered = [text.lower() for text in texts]
    options = {"normalize_embeddings": True, "convert_to_tensor": True, "show_progress_bar": False}
    return sentence_model(name).encode(lowered, batch_size=64, **options).cpu()


@torch.inference_mode()
def token_vectors(name: str, layer: int, texts: Sequence[str]) -> list[Tensor]:
    """For each text, unit vectors [tokens, width] from one layer of BERT, with those of [CLS] and [SEP]."""
    model, tokenizer = encoders.encoder(name, "AutoModel").model, pretrained.tokenizer(name)
    del model.encoder.layer[layer:]
    tokens = tokenizer([text.lower() for text in texts], truncation=True, max_length=512)["input_ids"]

    def vectors(group: list[int]) -> list[Tensor]:
        inputs = tokenizer.pad({"input_ids": [tokens[i] for i in group]}, return_tensors="pt").to(memory.device())
        states = torch.nn.functional.normalize(model(**inputs).last_hidden_state, dim=-1).cpu()
        return [state[: len(tokens[i])] for i, state in zip(group, states, strict=True)]

    return encoders.in_passes(list(map(len, tokens)), vectors)


def bert_f1(candidate: Tensor, reference: Tensor) -> float:
    """BERTScore without idf: each token takes its best match. [CLS] and [SEP] can be matched but are not scored."""
    if min(len(candidate), len(reference)) <= 2:
        return 0.0
    similarity = candidate.numpy() @ reference.numpy().T
    precision, recall = similarity[1:-1].max(1).mean(), similarity[:, 1:-1].max(0).mean()
    return float(2 * precision * recall / (precision + recall))
