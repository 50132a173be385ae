"""Whether a model may run on the token tree. It must give there what its own forward pass gives."""

from typing import Any

import torch

from neon.data.cache import cache_folder, remembered_text
from neon.data.code import fingerprint
from neon.data.files import digest
from neon.lm import hub
from neon.lm.local import tree

TRUNK, BRANCHES = (11, 12, 13), ((14, 15, 16), (14, 17), (18, 19))  # tokens
TOLERANCE = {4: 1e-3, 2: 0.1}  # in the logits, over their spread, by the bytes of a number


def differs_when_long(config: Any) -> bool:
    """Layers that look back only so far, or whose positions stretch with the pass. No short text would show them."""
    config = config.get_text_config()
    stretching = any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope"))
    return stretching or any(getattr(config, window, None) for window in ("sliding_window", "attention_chunk_size"))


def tree_logits(model: Any) -> torch.Tensor:
    """Branches that share a trunk, a node and a pass. A layer that mixes tokens outside attention gets them wrong."""
    trunk = tree.grow_trunk(model, TRUNK, 64)
    trees = [tree.Tree(trunk, 8), tree.Tree(trunk, 8)]
    ends = [(trees[number // 2], trees[number // 2].path(branch)[-1]) for number, branch in enumerate(BRANCHES)]
    [(_, logits)] = tree.Forest(model, trees, 64).grow(ends)
    return logits


@torch.inference_mode()
def agrees(model: Any) -> bool:
    own = model.config._attn_implementation
    sequences = [torch.tensor([[*TRUNK, *branch]], device=tree.input_device(model)) for branch in BRANCHES]
    expected = torch.stack([model(sequence).logits[0, -1] for sequence in sequences]).float()
    try:
        model.set_attn_implementation(tree.ATTENTION)
        found = tree_logits(model)
    except torch.OutOfMemoryError:
        raise
    except Exception:  # a model that does not fit fails in a way of its own
        return False
    finally:
        model.set_attn_implementation(own)
    error = (found - expected).std(-1) / expected.std(-1)
    rounded = 2 if getattr(model, "is_quantized", False) else model.dtype.itemsize
    return bool(error.max() <= TOLERANCE[rounded])


def plant(model: Any, name: str) -> None:
    """Give the model the tree's attention if it can take it. The outcome is kept, so it costs time only once."""
    if differs_when_long(model.config):
        return
    loaded_as = model.dtype, model.device.type, getattr(model.config, "quantization_config", None)
    note = cache_folder() / "checks" / digest(hub.revision(name), loaded_as, fingerprint(__file__))
    if remembered_text(note, lambda: str(agrees(model))) == "True":
        model.set_attn_implementation(tree.ATTENTION)
