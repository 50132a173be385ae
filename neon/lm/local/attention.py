"""Attention over a part of the keys, with the log of its softmax's denominator, so that parts can be merged."""

import torch
from torch import Tensor

TILE = 32  # queries
Part = tuple[Tensor, Tensor]  # values [..., kv_heads, queries, d], and log masses [..., kv_heads, queries]


def plainly(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor | None = None) -> Part:
    """`hidden` is 0 or -inf for each query and key. Scores are never in less than float32."""
    scores = query.float() @ key.float().mT
    if hidden is not None:
        scores += hidden
    weights = scores.softmax(-1)
    return weights.to(value.dtype) @ value, scores.amax(-1) - weights.amax(-1).log()


def in_tiles(query: Tensor, key: Tensor, value: Tensor) -> Part:
    """On a CPU. In tiles of one size, every query meets the same kernel, and gets the same bits in any batch."""
    heads, count, width = query.shape
    tiles = torch.nn.functional.pad(query, (0, 0, 0, -count % TILE)).view(heads, -1, TILE, width)
    shape = (heads, tiles.shape[1], *key.shape[1:])
    flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    values, masses = flash(tiles, key[:, None].expand(shape), value[:, None].expand(shape), scale=1)
    return values.flatten(1, 2)[:, :count], masses.flatten(1, 2)[:, :count]
