"""The layers of Llama and its relatives, the default model among them, written out for a CPU.

Beside transformers' own, this reads a layer's input once for all its products, and it starts without importing
transformers, which takes longer than explaining a statement. converted.py checks it against the model's own pass.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from neon.lm.local import loops
from neon.lm.local.tree import Pass

type Products = Mapping[str, Callable[[Tensor], Tensor]]  # the linear layers, by name
type Parts = dict[str, Any]  # all else, as tensors and numbers that can be saved
JOINED = {  # a layer's products, and the checkpoint's layers that each is made of
    "heads": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "attended": ("self_attn.o_proj",),
    "up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}


def products_of(layers: int) -> dict[str, list[str]]:
    inner = {
        f"{number}.{name}": [f"model.layers.{number}.{source}" for source in sources]
        for number in range(layers)
        for name, sources in JOINED.items()
    }
    return {"logits": ["lm_head"], **inner}


def parts_of(model: Any) -> Parts:
    """Raises AttributeError for a model that is laid out otherwise."""
    base = model.model
    norms = [norm for layer in base.layers for norm in (layer.input_layernorm, layer.post_attention_layernorm)]
    return {
        "table": base.embed_tokens.weight.detach(),
        "norms": torch.stack([norm.weight.detach().float() for norm in (*norms, base.norm)]),
        "epsilon": model.config.rms_norm_eps,
        "frequencies": base.rotary_emb.inv_freq.float(),
        "rotates": [bool(getattr(layer.self_attn, "use_rope", True)) for layer in base.layers],
        "heads": (model.config.num_attention_heads, model.config.num_key_value_heads),
    }


class Decoder:
    steady = True

    def __init__(self, parts: Parts, products: Products) -> None:
        self.parts, self.products = parts, products
        self.heads, self.kv_heads = parts["heads"]

    def normed(self, hidden: Tensor, number: int) -> Tensor:
        out = torch.empty_like(hidden)
        loops.rms_norm(hidden.numpy(), self.parts["norms"][number].numpy(), self.parts["epsilon"], out.numpy())
        return out

    def attention(self, layer: int, rows: Tensor, turns: tuple[Tensor, Tensor], step: Pass) -> Tensor:
        heads = self.products[f"{layer}.heads"](rows).view(len(rows), self.heads + 2 * self.kv_heads, -1)
        if self.parts["rotates"][layer]:
            loops.rotate(heads.numpy(), self.heads + self.kv_heads, turns[0].numpy(), turns[1].numpy())
        query, key, value = heads.split([self.heads, self.kv_heads, self.kv_heads], 1)
        return step.attention(layer, query * query.shape[-1] ** -0.5, key, value).flatten(1)

    def feed_forward(self, layer: int, rows: Tensor) -> Tensor:
        both = self.products[f"{layer}.up"](rows)
        gated = both.new_empty(len(both), both.shape[1] // 2)
        loops.gate(both.numpy(), gated.numpy())
        return self.products[f"{layer}.down"](gated)

    def __call__(self, step: Pass, kept: list[int]) -> Tensor:
        hidden, layers = self.parts["table"][step.tokens].float(), len(self.parts["rotates"])
        angles = step.positions[:, None] * self.parts["frequencies"]
        turns = angles.cos(), angles.sin()
        for layer in range(layers):
            attended = self.attention(layer, self.normed(hidden, 2 * layer), turns, step)
            if layer == layers - 1:  # of the other tokens, only the keys and values will be read
                hidden, attended = hidden[kept], attended[kept]
            hidden += self.products[f"{layer}.attended"](attended)
            hidden += self.feed_forward(layer, self.normed(hidden, 2 * layer + 1))
        return self.products["logits"](self.normed(hidden, -1))
