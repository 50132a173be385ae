"""Run a model over token trees, so that each distinct token is computed and stored once.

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
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from neon.lm.local.attention import Part, fused, in_tiles, mask
lazy from neon.lm.local import loops

ROOT = -1
type Layers = dict[int, tuple[Tensor, Tensor]]  # keys and values by layer, each [trees, kv_heads, nodes, head_dim]
type Spare = dict[int, Tensor]  # memory for them by layer, which one forest leaves to the next


class Network(Protocol):
    """A model that calls `step.attention` in place of its own, and gives the logits of the tokens that are kept."""

    @property
    def steady(self) -> bool:
        """Whether a token must get the same bits in any batch. That matters where a CPU's layers round their inputs:
        a difference in the last bit then flips a rounding now and then, and grows until it changes a word."""

    def __call__(self, step: Pass, kept: list[int]) -> Tensor: ...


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

    def __init__(self, forest: Forest, nodes: list[tuple[int, int]]) -> None:
        self.forest = forest
        self.lane, self.node = np.array(nodes).T.copy()  # a tree's lane is its place in the forest
        width = self.node.max() + 1
        self.sees = np.stack([forest.trees[i].sees[j, :width] for i, j in nodes])  # [tokens, nodes]
        self.tokens = torch.tensor([forest.trees[i].tokens[j] for i, j in nodes])
        trunks = [forest.trees[i].trunk for i in self.lane]
        self.positions = torch.from_numpy(self.sees.sum(1) - 1 + [trunk.length for trunk in trunks])
        self.trunks = [(trunk, len(list(tokens))) for trunk, tokens in itertools.groupby(trunks)]
        self.on_device: dict[torch.device, list[Tensor]] = {}

    def attention(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """query [tokens, heads, d] and key, value [tokens, kv_heads, d] -> [tokens, heads, d]"""
        keys, values = self.forest.storage(layer, key)
        grouped = query.unflatten(1, (key.shape[1], -1)).contiguous()  # [tokens, kv_heads, group, d]
        add_own_trees = self.add_token_by_token if self.forest.network.steady else self.add_padded
        lane, node = self.tensors(grouped)[:2]
        keys[lane, :, node], values[lane, :, node] = key, value
        return add_own_trees(grouped, keys, values, *self.to_trunks(layer, grouped)).flatten(1, 2)

    def to_trunks(self, layer: int, query: Tensor) -> Part:
        attend = in_tiles if self.forest.network.steady else fused
        whole = torch.zeros_like(query), query.new_full(query.shape[:-1], -torch.inf, dtype=torch.float32)
        end = 0
        for trunk, count in self.trunks:
            span = slice(end, end := end + count)
            if trunk.length:
                parts = attend(query[span].transpose(0, 1).flatten(1, 2)[None], *trunk.layers[layer])
                for target, part in zip(whole, parts, strict=True):
                    target[span] = part[0].unflatten(1, (count, -1)).transpose(0, 1)
        return whole

    def add_token_by_token(self, query: Tensor, keys: Tensor, values: Tensor, shared: Tensor, mass: Tensor) -> Tensor:
        loops.use_threads(torch.get_num_threads())
        loops.attend(query.numpy(), keys.numpy(), values.numpy(), self.lane, self.sees, shared.numpy(), mass.numpy())
        return shared

    def add_padded(self, query: Tensor, keys: Tensor, values: Tensor, shared: Tensor, mass: Tensor) -> Tensor:
        """The queries are padded to [lanes, the most in one lane], so that one product serves all trees."""
        group, lanes, width = query.shape[2], slice(self.lane[0], self.lane[-1] + 1), self.sees.shape[1]
        *_, row, column, padded, hidden = self.tensors(query)
        in_lanes = query[padded].transpose(1, 2).flatten(2, 3)
        parts = fused(in_lanes, keys[lanes, :, :width], values[lanes, :, :width], hidden)
        own, own_mass = (part.unflatten(2, (-1, group))[row, :, column] for part in parts)
        return own.lerp_(shared, (mass - own_mass).sigmoid()[..., None].to(own.dtype))

    def tensors(self, query: Tensor) -> list[Tensor]:
        """Each token's place in the store and in the padding, the padding's tokens, and its mask for these queries."""
        device, group = query.device, query.shape[2]
        if device not in self.on_device:
            lane, order = self.lane, np.arange(len(self.lane))
            row, column = lane - lane[0], order - np.searchsorted(lane, lane)
            padded = np.zeros((row[-1] + 1, column.max() + 1), dtype=np.int64)
            padded[row, column] = order
            arrays = lane, self.node, row, column, padded, self.sees[padded].repeat(group, 1)[:, None]
            *places, sees = (torch.as_tensor(array, device=device) for array in arrays)
            self.on_device[device] = [*places, mask(sees, query.dtype)]
        return self.on_device[device]


class Forest:
    """The trees of one batch, those of one trunk side by side, with preallocated room for their keys and values."""

    def __init__(self, network: Network, trees: list[Tree], pass_tokens: int, spare: Spare) -> None:
        self.network, self.trees, self.pass_tokens, self.spare = network, trees, pass_tokens, spare
        self.layers: Layers = {}

    def storage(self, layer: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """Made on first use, so that each layer's is on that layer's device."""
        if layer not in self.layers:
            shape = (len(self.trees), like.shape[1], max(len(tree.sees) for tree in self.trees), like.shape[-1])
            if self.network.steady:
                keys, values = self.recycled(layer, 2 * math.prod(shape)).view(2, *shape)
            else:  # padded attention reads the unused places too
                keys, values = like.new_zeros(shape), like.new_zeros(shape)
            self.layers[layer] = keys, values
        return self.layers[layer]

    def recycled(self, layer: int, size: int) -> Tensor:
        """An earlier forest's memory where it is enough: new pages cost about as much as all attention over them."""
        if layer not in self.spare or len(self.spare[layer]) < size:
            self.spare[layer] = torch.empty(size)
        return self.spare[layer][:size]

    def prune(self) -> None:
        """Drop the trees that have stopped growing, once they are a third of all: padded attention still reads them."""
        growing = [lane for lane, tree in enumerate(self.trees) if tree.computed < len(tree.tokens)]
        if not self.network.steady and 0 < len(growing) <= len(self.trees) * 2 / 3:
            self.trees = [self.trees[lane] for lane in growing]
            for layer, (keys, values) in self.layers.items():
                self.layers[layer] = (keys[growing], values[growing])

    def grow(self, wanted: Any) -> Iterator[tuple[list[tuple[Tree, int]], Tensor]]:
        """Compute all new nodes. Yields those (tree, node) that are in `wanted`, with their logits, pass by pass."""
        new = [(lane, node) for lane, tree in enumerate(self.trees) for node in range(tree.computed, len(tree.tokens))]
        for tree in self.trees:
            tree.computed = len(tree.tokens)
        size = math.ceil(len(new) / math.ceil(len(new) / self.pass_tokens))
        for start in range(0, len(new), size):
            nodes = new[start : start + size]
            kept = {i: leaf for i, (lane, node) in enumerate(nodes) if (leaf := (self.trees[lane], node)) in wanted}
            logits = self.network(Pass(self, nodes), list(kept))
            if kept:
                yield list(kept.values()), logits.float()
            del logits  # before the next pass makes its own


def grow_trunk(network: Network, tokens: Sequence[int], pass_tokens: int) -> Trunk:
    if not tokens:
        return Trunk()
    tree = Tree(Trunk(), len(tokens))
    tree.path(tokens)
    forest = Forest(network, [tree], pass_tokens, spare={})
    list(forest.grow(()))
    return Trunk(len(tokens), forest.layers)
