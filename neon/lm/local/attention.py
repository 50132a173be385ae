"""Attention over a part of the keys, with the log of its softmax's denominator, so that parts can be merged.

On a CPU, a token's result has the same bits in any batch. That matters once a layer rounds its inputs: a difference in
the last bit flips a rounding now and then, and by the last layer it has grown enough to change a word.
"""

import torch
from torch import Tensor

TILE = 32  # queries
Part = tuple[Tensor, Tensor]  # values [batch, kv_heads, queries, d], and log masses [batch, kv_heads, queries]


def attend(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor | None = None) -> Part:
    """`hidden` is 0 or -inf for each query and key. Scores are never in less than float32."""
    if query.is_cpu:
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, attn_mask=hidden, scale=1)
    return attend_plainly(query, key, value, hidden)


def attend_plainly(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor | None = None) -> Part:
    scores = query.float() @ key.float().mT
    if hidden is not None:
        scores += hidden
    return scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)


def widest(device: torch.device) -> torch.dtype:
    return torch.float64 if device.type == "cpu" else torch.float32


def within_trees(query: Tensor, key: Tensor, value: Tensor, hidden: Tensor) -> Part:
    """Trees are padded to the batch's largest, which changes the order of sums. In float64 that does not show."""
    if query.is_cpu:
        query, key, value = query.double(), key.double(), value.double()
    return attend(query, key, value, hidden)


def to_trunk(query: Tensor, key: Tensor, value: Tensor) -> Part:
    """query [kv_heads, queries, d]. They go in tiles of one size, so every query meets the same kernel."""
    heads, count, width = query.shape
    if not query.is_cpu:
        values, masses = attend(query[None], key, value)
        return values[0], masses[0]
    tiles = torch.nn.functional.pad(query, (0, 0, 0, -count % TILE)).view(heads, -1, TILE, width)
    shape = (heads, tiles.shape[1], *key.shape[2:])
    values, masses = attend(tiles, key[0, :, None].expand(shape), value[0, :, None].expand(shape))
    return values.flatten(1, 2)[:, :count], masses.flatten(1, 2)[:, :count]
