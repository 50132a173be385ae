"""A stock transformers model on the token tree. It may run there only if it gives what its own forward pass gives."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface

from neon.data.cache import cache_folder, remembered_text
from neon.data.code import fingerprint
from neon.data.files import digest
from neon.lm import hub
from neon.lm.local import tree

ATTENTION = "neon_tree"
TRUNK, BRANCHES = (11, 12, 13), ((14, 15, 16), (14, 17), (18, 19))  # tokens
TOLERANCE = {4: 1e-3, 2: 0.1}  # in the logits, over their spread, by the bytes of a number


def tree_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _: None, *, scaling: float, step: tree.Pass, **more: Any
) -> tuple[Tensor, None]:
    if any(more.get(name) is not None for name in ("sliding_window", "softcap", "s_aux")):
        raise NotImplementedError("the tree has plain softmax attention only")
    by_token = (part[0].transpose(0, 1) for part in (query * scaling, key, value))
    return step.attention(module.layer_idx, *by_token)[None], None


AttentionInterface.register(ATTENTION, tree_attention)


def input_device(model: Any) -> torch.device:
    device = model.get_input_embeddings().weight.device
    return torch.device("cpu") if device.type == "meta" else device  # offloaded weights


class Planted(NamedTuple):
    """A model whose attention is the tree's."""

    model: Any
    steady: bool = False

    def __call__(self, step: tree.Pass, kept: list[int]) -> Tensor:
        device = input_device(self.model)
        return self.model(
            input_ids=step.tokens[None].to(device),
            position_ids=step.positions[None].to(device),
            logits_to_keep=kept or [0],  # not a tensor, which accelerate would move to the first device
            use_cache=False,
            step=step,
        ).logits[0]


def differs_when_long(config: Any) -> bool:
    """Layers that look back only so far, or whose positions stretch with the pass. No short text would show them."""
    config = config.get_text_config()
    stretching = any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope"))
    return stretching or any(getattr(config, window, None) for window in ("sliding_window", "attention_chunk_size"))


@torch.inference_mode()
def own_logits(model: Any) -> Tensor:
    sequences = [torch.tensor([[*TRUNK, *branch]], device=input_device(model)) for branch in BRANCHES]
    return torch.stack([model(sequence).logits[0, -1] for sequence in sequences]).float()


def tree_logits(network: tree.Network) -> Tensor:
    """Branches that share a trunk, a node and a pass. A layer that mixes tokens outside attention gets them wrong."""
    trunk = tree.grow_trunk(network, TRUNK, 64)
    trees = [tree.Tree(trunk, 8), tree.Tree(trunk, 8)]
    ends = [(trees[number // 2], trees[number // 2].path(branch)[-1]) for number, branch in enumerate(BRANCHES)]
    [(_, logits)] = tree.Forest(network, trees, 64, spare={}).grow(ends)
    return logits


@torch.inference_mode()
def gives(network: tree.Network, expected: Tensor, tolerance: float) -> bool:
    try:
        found = tree_logits(network)
    except torch.OutOfMemoryError:
        raise
    except Exception:  # a model that does not fit fails in a way of its own
        return False
    return bool(((found - expected).std(-1) / expected.std(-1)).max() <= tolerance)


def agrees(model: Any) -> bool:
    own, expected = model.config._attn_implementation, own_logits(model)
    rounded = 2 if getattr(model, "is_quantized", False) else model.dtype.itemsize
    model.set_attn_implementation(ATTENTION)
    try:
        return gives(Planted(model), expected, TOLERANCE[rounded])
    finally:
        model.set_attn_implementation(own)


def plant(model: Any, name: str) -> bool:
    """Give the model the tree's attention if it can take it. The outcome is kept, so it costs time only once."""
    if differs_when_long(model.config):
        return False
    loaded_as = model.dtype, model.device.type, getattr(model.config, "quantization_config", None)
    note = cache_folder() / "checks" / digest(hub.revision(name), loaded_as, fingerprint(__file__))
    if fits := remembered_text(note, lambda: str(agrees(model))) == "True":
        model.set_attn_implementation(ATTENTION)
    return fits
