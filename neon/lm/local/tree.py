"""Run a stock transformers model over token trees, so that each distinct token is computed and stored once.

The tokens that a template's prompts all begin with are a trunk, whose keys and values are kept between batches. On it
stands one tree for each row: the rest of its prompt, branching where its samples part. A pass feeds the model the new
nodes of many trees as one sequence with no padding, and with each node's depth as its position. Attention is the only
part of the model that is replaced: a node attends to its trunk and to its own tree apart, and the two results are
merged by their softmax denominators, so no work goes into other rows' tokens.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from neon.lm.local import attention

ATTENTION = "neon_tree"
ROOT = -1
Layers = dict[int, tuple[Tensor, Tensor]]  # keys and values by layer, each [trees, kv_heads, nodes, head_dim]


def runs(model: Any) -> bool:
    """Whether the model has the tree's attention; probe.py decides that."""
    return bool(model.config._attn_implementation == ATTENTION)


def input_device(model: Any) -> torch.device:
    device = model.get_input_embeddings().weight.device
    return torch.device("cpu") if device.type == "meta" else device  # offloaded weights


def bytes_per_token(config: Any, dtype: torch.dtype) -> int:
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return int(2 * config.num_hidden_layers * heads * head_dim * dtype.itemsize)


@dataclass(frozen=True, eq=False)
class Trunk:
    length: int = 0
    layers: Layers = field(default_factory=dict)


class Tree:
    """One row's tokens as a trie. Nodes are numbered as they are added, so a parent comes before its children."""

    def __init__(self, trunk: Trunk, capacity: int) -> None:
        self.trunk = trunk
        self.children: dict[tuple[int, int], int] = {}
        self.tokens: list[int] = []
        self.sees = np.zeros((capacity, capacity), dtype=bool)  # sees[a, b]: b is a or one of its ancestors
        self.computed = 0  # nodes whose keys and values are stored

    def add(self, parent: int, token: int) -> int:
        node = self.children.setdefault((parent, token), len(self.tokens))
        if node == len(self.tokens):
            self.tokens.append(token)
            if parent != ROOT:
                self.sees[node] = self.sees[parent]
            self.sees[node, node] = True
        return node

    def path(self, tokens: Sequence[int], parent: int = ROOT) -> list[int]:
        return [parent := self.add(parent, token) for token in tokens]


class Pass:
    """One call of the model: where each of its tokens is stored, and what it sees."""

    def __init__(self, forest: "Forest", nodes: list[tuple[int, int]]) -> None:
        self.forest, self.steady = forest, getattr(forest.model, "rounds_inputs", False)
        lane, node = np.array(nodes).T  # a tree's lane is its place in the forest
        sees = np.stack([forest.trees[i].sees[j, : node.max() + 1] for i, j in nodes])  # [tokens, nodes]
        self.tokens = torch.tensor([[forest.trees[i].tokens[j] for i, j in nodes]])
        trunks = [forest.trees[i].trunk for i in lane]
        self.positions = torch.from_numpy(sees.sum(1) - 1 + [trunk.length for trunk in trunks])[None]
        self.trunks = [(trunk, len(list(tokens))) for trunk, tokens in itertools.groupby(trunks)]

        # For attention within trees, and only for that, queries are padded to [lanes, most in one lane].
        self.lanes, self.width = slice(lane[0], lane[-1] + 1), sees.shape[1]
        row, column = lane - lane[0], np.arange(len(lane)) - np.searchsorted(lane, lane)
        padded = np.zeros((row[-1] + 1, column.max() + 1), dtype=np.int64)
        padded[row, column] = np.arange(len(lane))
        self.arrays, self.seen = (lane, node, row, column, padded), torch.from_numpy(sees[padded])
        self.on_device: dict[torch.device, list[Tensor]] = {}

    def tensors(self, device: torch.device, group: int) -> list[Tensor]:
        """The arrays, and a mask [lanes, 1, queries, nodes] for the `group` heads that share each key."""
        if device not in self.on_device:
            hidden = torch.where(self.seen, 0.0, -torch.inf).repeat_interleave(group, 1)[:, None]
            arrays = [torch.as_tensor(array, device=device) for array in self.arrays]
            self.on_device[device] = [*arrays, hidden.to(device, torch.float64 if self.steady else torch.float32)]
        return self.on_device[device]

    def attention(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """query [heads, tokens, d] and key, value [kv_heads, tokens, d] -> [tokens, heads, d]"""
        group = len(query) // len(key)
        lane, node, row, column, padded, hidden = self.tensors(query.device, group)
        keys, values = self.forest.storage(layer, key)
        keys[lane, :, node], values[lane, :, node] = key.transpose(0, 1), value.transpose(0, 1)

        by_token = query.transpose(0, 1).unflatten(1, (-1, group))  # [tokens, kv_heads, group, d]
        in_lanes = by_token[padded].transpose(1, 2).flatten(2, 3)
        stored = keys[self.lanes, :, : self.width], values[self.lanes, :, : self.width]
        parts = attention.within_trees(in_lanes, *stored, hidden, self.steady)
        own, own_mass = (part.unflatten(2, (-1, group))[row, :, column] for part in parts)
        end = 0
        for trunk, count in self.trunks:
            span = slice(end, end := end + count)
            if trunk.length:
                queries = by_token[span].transpose(0, 1).flatten(1, 2)
                trunk_keys, trunk_values = trunk.layers[layer]
                parts = attention.to_trunk(queries, trunk_keys, trunk_values, self.steady)
                shared, shared_mass = (part.unflatten(1, (-1, group)).transpose(0, 1) for part in parts)
                share = (shared_mass - own_mass[span]).sigmoid()[..., None]
                own[span].lerp_(shared.to(own.dtype), share.to(own.dtype))
        return own.flatten(1, 2).to(query.dtype)


def tree_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, scaling: float, tree_pass: Pass, **more: Any
) -> tuple[Tensor, None]:
    if any(more.get(name) is not None for name in ("sliding_window", "softcap", "s_aux")):
        raise NotImplementedError("the tree has plain softmax attention only")
    return tree_pass.attention(module.layer_idx, query[0] * scaling, key[0], value[0])[None], None


AttentionInterface.register(ATTENTION, tree_attention)


class Forest:
    """The trees of one batch, those of one trunk side by side, with preallocated room for their keys and values."""

    def __init__(self, model: Any, trees: list[Tree], pass_tokens: int) -> None:
        self.model, self.trees, self.pass_tokens = model, trees, pass_tokens
        self.layers: Layers = {}

    def storage(self, layer: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """Made on first use, so that each layer's is on that layer's device."""
        if layer not in self.layers:
            shape = (len(self.trees), len(like), max(len(tree.sees) for tree in self.trees), like.shape[-1])
            self.layers[layer] = (like.new_zeros(shape), like.new_zeros(shape))
        return self.layers[layer]

    def prune(self) -> None:
        """Drop the trees that have stopped growing, once they are a third of all: attention still reads them."""
        growing = [lane for lane, tree in enumerate(self.trees) if tree.computed < len(tree.tokens)]
        if 0 < len(growing) <= len(self.trees) * 2 / 3:
            self.trees = [self.trees[lane] for lane in growing]
            for layer, (keys, values) in self.layers.items():
                self.layers[layer] = (keys[growing], values[growing])

    def grow(self, wanted: Any) -> Iterator[tuple[list[tuple[Tree, int]], Tensor]]:
        """Compute all new nodes. Yields those (tree, node) that are in `wanted`, with their logits, pass by pass."""
        new = [(lane, node) for lane, tree in enumerate(self.trees) for node in range(tree.computed, len(tree.tokens))]
        for tree in self.trees:
            tree.computed = len(tree.tokens)
        size = math.ceil(len(new) / math.ceil(len(new) / self.pass_tokens))
        device = input_device(self.model)
        for start in range(0, len(new), size):
            nodes = new[start : start + size]
            kept = {i: leaf for i, (lane, node) in enumerate(nodes) if (leaf := (self.trees[lane], node)) in wanted}
            step = Pass(self, nodes)
            logits = self.model(
                input_ids=step.tokens.to(device),
                position_ids=step.positions.to(device),
                logits_to_keep=list(kept) or [0],  # not a tensor, which accelerate would move to the first device
                use_cache=False,
                tree_pass=step,
            ).logits[0]
            if kept:
                yield list(kept.values()), logits.float()


def grow_trunk(model: Any, tokens: Sequence[int], pass_tokens: int) -> Trunk:
    if not tokens:
        return Trunk()
    tree = Tree(Trunk(), len(tokens))
    tree.path(tokens)
    forest = Forest(model, [tree], pass_tokens)
    list(forest.grow(()))
    return Trunk(len(tokens), forest.layers)
