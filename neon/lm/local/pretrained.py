"""Every model and tokenizer that Neon uses is loaded here. What would run wrongly is refused, with the remedy."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from neon import UserError
from neon.lm import hub

WRAPPERS = {r"^(?:_orig_mod\.|module\.)+": ""}  # what torch.compile and data parallelism put before each weight's name
NAMED = 3  # missing weights, in one line


@contextlib.contextmanager
def loading(name: str) -> Iterator[dict[str, Any]]:
    """Gives the arguments for `from_pretrained`."""
    transformers.utils.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"delay": 5}))
    try:
        yield hub.pinned(name)
    except UserError, torch.OutOfMemoryError:
        raise
    except Exception as error:  # for a file cut short, each format's library has an error of its own
        raise hub.failure(name, error) from None


@hub.kept()
def tokenizer(name: str) -> Any:
    """A tokenizer for which "</s>" in a user's text is text."""
    lacking = f"model {name} has no tokenizer; copy its base model's tokenizer.json and tokenizer_config.json into it"
    if hub.lacks_tokenizer(name):
        raise UserError(lacking)
    with loading(name) as pinned:
        loaded = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens=True, **pinned)
    if not set(loaded.encode("a word", add_special_tokens=False)) - set(loaded.all_special_ids):
        raise UserError(lacking)
    if not hasattr(loaded, "backend_tokenizer"):
        raise UserError(f"model {name} has a kind of tokenizer that Neon cannot use; serve it, and use --server")
    loaded.backend_tokenizer.no_truncation()  # a fine-tuned checkpoint may have saved those of its training
    loaded.backend_tokenizer.no_padding()
    if loaded.pad_token is None:
        loaded.pad_token = loaded.eos_token
    return loaded


@hub.kept()
def config(name: str) -> Any:
    with loading(name) as pinned:
        return transformers.AutoConfig.from_pretrained(name, **pinned)


def context(name: str) -> int:
    """The most tokens that the model reads at once. One with ALiBi states no limit."""
    return getattr(config(name).get_text_config(), "max_position_embeddings", None) or 2048


def refuse_missing(name: str, missing: list[str], unused: list[str]) -> None:
    if missing:
        more = f" and {len(missing) - NAMED:,} more" if len(missing) > NAMED else ""
        instead = f" It has {min(unused)}, which is not used." if unused else ""
        raise UserError(
            f"model {name} lacks the weights {', '.join(missing[:NAMED])}{more}, which would be random.{instead} "
            "Give a whole model that was trained for this, as `save_pretrained` writes it"
        )


def model(name: str, kind: str, new_head: bool = False, **options: Any) -> Any:
    """As the transformers class `kind`. Only a `new_head`, which is about to be trained, may start at random."""
    options["use_kernels"] = False  # on a GPU, transformers would download code from the Hub and run it
    with loading(name) as pinned:
        loaded, report = getattr(transformers, kind).from_pretrained(
            name, output_loading_info=True, ignore_mismatched_sizes=True, key_mapping=WRAPPERS, **options, **pinned
        )
    random = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if new_head:
        random = {key for key in random if key.startswith(f"{loaded.base_model_prefix}.") and "pooler" not in key}
    elif kind == "AutoModel":  # its pooler is never read
        random = {key for key in random if "pooler" not in key}
    refuse_missing(name, sorted(random), list(report["unexpected_keys"]))
    return loaded
