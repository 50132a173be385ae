"""Attention over a part of the keys, with the log of its softmax's denominator, so that parts can be merged.

The steady way gives a token the same bits in any batch on a CPU. It is slower, and matters only where layers round
their inputs: a difference in the last bit then flips a rounding now and then, and grows until it changes a word.
"""

import torch
from torch import Tensor

TILE = 32  # queries
Part = tuple[Tensor, Tensor]  # values [batch, kv_heads, queries, d], and log masses [batch, kv_heads, queries]


def attend_plainly(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor | None = None) -> Part:
    """`hidden` is 0 or -inf for each query and key. Scores are never in less than float32."""
    scores = query.float() @ key.float().mT
    if hidden is not None:
        scores += hidden
    weights = scores.softmax(-1)
    return weights.to(value.dtype) @ value, scores.amax(-1) - weights.amax(-1).log()


def attend(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor | None = None) -> Part:
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, attn_mask=hidden, scale=1)


def within_trees(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor, steady: bool) -> Part:
    """Trees are padded to the batch's largest, which changes the order of sums. In float64 that does not show."""
    if steady:
        return attend(query.double(), key.double(), value.double(), hidden)
    return attend_plainly(query, key, value, hidden)


def to_trunk(query: Tensor, key: Tensor, value: Tensor, steady: bool) -> Part:
    """query [kv_heads, queries, d]. In tiles of one size, every query meets the same kernel."""
    heads, count, width = query.shape
    if not steady:
        return attend_plainly(query, key[0], value[0])
    tiles = torch.nn.functional.pad(query, (0, 0, 0, -count % TILE)).view(heads, -1, TILE, width)
    shape = (heads, tiles.shape[1], *key.shape[2:])
    values, masses = attend(tiles, key[0, :, None].expand(shape), value[0, :, None].expand(shape))
    return values.flatten(1, 2)[:, :count], masses.flatten(1, 2)[:, :count]
