"""Which model a name stands for, found without importing torch, so that finished work returns at once."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

lazy import huggingface_hub
lazy from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

from neon import UserError
from neon.data.cache import remembered_checksum
from neon.data.files import digest
from neon.process import may_have_gpu

type Identity = dict[str, Any]  # what decides a model's outputs, and its name
MODEL_FILES = (".json", ".safetensors", ".bin", ".txt", ".model", ".jinja", ".tiktoken")
POINTER = b"version https://git-lfs"


def files(name: str) -> list[Path]:
    """The files of a model that is a folder. Notes and provenance that are kept beside them are not among them."""
    found = Path(name).iterdir() if Path(name).is_dir() else ()
    return [path for path in found if path.suffix in MODEL_FILES and not path.name.endswith(".meta.json")]


def is_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(POINTER)) == POINTER


def lacks_tokenizer(name: str) -> bool:
    """For such a folder, transformers makes an empty tokenizer or fails in some way of the model's own."""
    sources = ("tokenizer.json", "vocab.json", "vocab.txt", ".model", ".tiktoken")
    return Path(name).is_dir() and not any(path.name.endswith(sources) for path in files(name))


def failure(name: str, error: BaseException) -> UserError:
    """Why a model could not be had. transformers hides the Hub's answer behind errors of its own."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, GatedRepoError):
            return UserError(f"model {name} is gated: accept its terms on its Hugging Face page, then `hf auth login`")
        if isinstance(cause, RepositoryNotFoundError | HFValidationError):
            return UserError(
                f"model {name} is not a folder, and Hugging Face has none of that name: check the spelling, "
                "or if it is private, `hf auth login`"
            )
        cause = cause.__cause__
    words = (str(error).strip() or "a file ends too soon").splitlines()[0]
    return UserError(f"model {name} cannot be loaded: {words}")


def revision(name: str) -> str:
    """A Hub model's commit (the cached one, if any), or a digest of what a folder's files hold."""
    if not Path(name).is_dir():
        return hub_commit(name)
    if not Path(name, "config.json").exists():
        raise UserError(f"{name}: not a model folder; it has no config.json")
    if pointers := sorted(path.name for path in files(name) if is_pointer(path)):
        raise UserError(f"{Path(name, pointers[0])} is a Git LFS pointer, not the file; run `git lfs pull` in {name}")
    return digest({path.name: remembered_checksum(path) for path in files(name)})


@functools.cache
def hub_commit(name: str) -> str:
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, "config.json")
        config = cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, "config.json")
    except Exception as error:  # the Hub's client raises its own errors and those of its HTTP library
        raise failure(name, error) from None
    return Path(config).parent.name


@functools.cache
def reachable(name: str) -> bool:
    """Where the Hub is not, transformers spends 20 s on each optional file that a model lacks."""
    try:
        answer = huggingface_hub.get_session().head(huggingface_hub.hf_hub_url(name, "config.json"), timeout=5)
    except Exception:  # as above
        return False
    return bool(answer.status_code < 500)


def pinned(name: str) -> dict[str, object]:
    """Arguments for `from_pretrained` that load the very revision which results are keyed on."""
    return {} if Path(name).is_dir() else {"revision": hub_commit(name), "local_files_only": not reachable(name)}


def identity(name: str) -> Identity:
    return {"name": name, "revision": revision(name), "hardware": "gpu" if may_have_gpu() else "cpu"}


def decisive(model: Identity) -> Identity:
    """A model that has a revision is the same under any name, as when its folder is moved."""
    return {key: value for key, value in model.items() if key != "name" or "revision" not in model}


def kept[Loaded](count: int | None = None) -> Callable[[Callable[..., Loaded]], Callable[..., Loaded]]:
    """Keep what the last `count` calls of load(name, ...) gave, for as long as the model's files stay as they are."""

    def decorate(load: Callable[..., Loaded]) -> Callable[..., Loaded]:
        @functools.lru_cache(count)
        def at_revision(_: str, *arguments: Any) -> Loaded:
            return load(*arguments)

        return functools.wraps(load)(lambda name, *arguments: at_revision(revision(name), name, *arguments))

    return decorate
