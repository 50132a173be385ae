"""Attention over a part of the keys, with the log of its softmax's denominator, so that parts can be merged."""

import torch
from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_efficient_attention

TILE = 32  # queries
ALIGNMENT = 16  # the rows of a mask must start this many keys apart for CUDA's kernel
type Part = tuple[Tensor, Tensor]  # values [..., kv_heads, queries, d], and log masses [..., kv_heads, queries]


def mask(sees: Tensor, dtype: torch.dtype) -> Tensor:
    """0 where a query sees a key, and -inf elsewhere."""
    keys = sees.shape[-1]
    hidden = sees.new_zeros((*sees.shape[:-1], keys + -keys % ALIGNMENT), dtype=dtype)
    return hidden[..., :keys].masked_fill_(~sees, -torch.inf)


def plainly(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor | None = None) -> Part:
    """`hidden` is a `mask`. Scores are never in less than float32."""
    scores = query.float() @ key.float().mT
    if hidden is not None:
        scores += hidden
    weights = scores.softmax(-1)
    return weights.to(value.dtype) @ value, scores.amax(-1) - weights.amax(-1).log()


def fused(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor | None = None) -> Part:
    """As `plainly`, for [batch, kv_heads, tokens, d], in one kernel wherever CUDA has one for these heads."""
    if not (query.is_cuda and can_use_efficient_attention(SDPAParams(query, key, value, None, 0, False, False))):
        return plainly(query, key, value, hidden)
    bias = None if hidden is None else hidden.expand(*query.shape[:-1], -1)
    values, masses, *_ = torch.ops.aten._scaled_dot_product_efficient_attention(query, key, value, bias, True, scale=1)
    return values, masses[..., : query.shape[2]]


def in_tiles(query: Tensor, key: Tensor, value: Tensor) -> Part:
    """On a CPU, for a batch of 1. In tiles of one size, a query gets the same bits whatever queries are beside it."""
    _, heads, count, width = query.shape
    tiles = torch.nn.functional.pad(query, (0, 0, 0, -count % TILE)).reshape(heads, -1, TILE, width)
    key, value = (part.transpose(0, 1).expand(-1, tiles.shape[1], -1, -1) for part in (key, value))
    values, masses = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(tiles, key, value, scale=1)
    return values.flatten(1, 2)[None, :, :count], masses.flatten(1, 2)[None, :, :count]
