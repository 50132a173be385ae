"""Which model a name stands for, found without importing torch, so that finished work returns at once."""

import functools
import os
import shutil
from importlib.metadata import version
from pathlib import Path

from neon import UserError
from neon.files import digest


def revision(name: str) -> str:
    """A Hub model's commit (the cached one, if any), or a digest of a folder's files."""
    if not Path(name).is_dir():
        return hub_commit(name)
    if not Path(name, "config.json").exists():
        raise UserError(f"{name}: not a model folder; it has no config.json")
    stats = {path.name: path.stat() for path in Path(name).iterdir() if path.is_file()}
    return digest({file: (stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()})


@functools.cache
def hub_commit(name: str) -> str:
    import huggingface_hub

    try:
        config = huggingface_hub.try_to_load_from_cache(name, "config.json")
        return Path(
            config if isinstance(config, str) else huggingface_hub.hf_hub_download(name, "config.json")
        ).parent.name
    except Exception as error:  # the Hub's client raises its own errors and those of its HTTP library
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"model {name} is not a folder, and could not be fetched from Hugging Face: {cause}") from None


@functools.cache
def reachable(name: str) -> bool:
    """Where the Hub is not, transformers spends 20 s on each optional file that a model lacks."""
    import huggingface_hub

    try:
        answer = huggingface_hub.get_session().head(huggingface_hub.hf_hub_url(name, "config.json"), timeout=5)
    except Exception:  # as above
        return False
    return bool(answer.status_code < 500)


def pinned(name: str) -> dict[str, object]:
    """Arguments for `from_pretrained` that load the very revision which results are keyed on."""
    return {} if Path(name).is_dir() else {"revision": hub_commit(name), "local_files_only": not reachable(name)}


def may_have_gpu() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and "+cpu" not in version("torch") and shutil.which("nvidia-smi") is not None


def identity(name: str) -> dict[str, str]:
    """What decides a local model's outputs."""
    return {"name": name, "revision": revision(name), "hardware": "gpu" if may_have_gpu() else "cpu"}
