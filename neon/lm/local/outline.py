"""A language model's tokenizer and measures. They are kept on disk, from where they load without transformers."""

import contextlib
import json
from collections.abc import Callable
from typing import NamedTuple

import torch
from tokenizers import Tokenizer
lazy import transformers

from neon.data.cache import cache_folder, evict, remembered_text
from neon.data.code import fingerprint
from neon.data.files import digest
from neon.lm import hub
lazy from neon.lm.local import pretrained

LIMIT = 10**8  # bytes


class Outline(NamedTuple):
    context: int  # the most tokens that it reads at once
    vocabulary: int
    ends: list[int]  # the tokens that end a text
    parameters: int
    saved_as: str  # the checkpoint's precision
    held_per_token: int  # numbers, in its keys and values


def remembered(name: str, what: str, compute: Callable[[str], str]) -> str:
    path = cache_folder() / "tokenizers" / f"{digest(hub.revision(name), what, fingerprint(__file__))}.json"
    text = remembered_text(path, lambda: compute(name))
    with contextlib.suppress(OSError):
        evict(path.parent, "*.json", LIMIT)
    return text


def measure(name: str) -> str:
    """On the meta device, so that no weight is downloaded or allocated."""
    config = pretrained.config(name)
    with pretrained.loading(name), torch.device("meta"):
        parameters = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    text = config.get_text_config()
    heads = getattr(text, "num_attention_heads", 1)
    width = getattr(text, "head_dim", None) or text.hidden_size // heads
    held = 2 * text.num_hidden_layers * (getattr(text, "num_key_value_heads", None) or heads) * width
    ends, saved_as = getattr(text, "eos_token_id", None), str(config.dtype).removeprefix("torch.")
    ends = [ends] if isinstance(ends, int) else ends or []
    return json.dumps(Outline(pretrained.context(name), text.vocab_size, ends, parameters, saved_as, held))


def core_of_tokenizer(name: str) -> str:
    return str(pretrained.tokenizer(name).backend_tokenizer.to_str())


@hub.kept()
def outline(name: str) -> Outline:
    return Outline(*json.loads(remembered(name, "outline", measure)))


@hub.kept()
def bare_tokenizer(name: str) -> Tokenizer:
    bare = Tokenizer.from_str(remembered(name, "tokenizer", core_of_tokenizer))
    bare.encode_special_tokens = True
    bare.no_truncation()
    bare.no_padding()
    return bare
