"""This process: where its messages go, what it runs on and with, and which worker it is."""

import os
import re
import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

lazy from tqdm import tqdm

from neon import __version__

PACKAGE = Path(__file__).parent
CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
ENVIRONMENT = {
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # else OPT's .bin weights may be downloaded a second time
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages: torch fills a new large tensor ten times as fast on Linux
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",  # a kernel is made for each size of pass, and 1,024 take gigabytes
    "LRU_CACHE_CAPACITY": "64",  # torch's own store of the same kernels
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # bm25s starts JAX if it is installed, which would take most of a GPU
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
}


class Worker(NamedTuple):
    rank: int
    of: int


def worker() -> Worker:
    """This process's place among those that torchrun or accelerate launched."""
    if "LOCAL_RANK" not in os.environ:
        return Worker(0, 1)
    return Worker(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))


def printable(text: str) -> str:
    """Text that cannot steer a terminal: its control characters are spelled out."""
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    """On a line of its own, above any progress bar."""
    tqdm.write(printable(message), sys.stderr, nolock=True)  # making its lock starts another process


def configure_libraries() -> None:
    """They read these variables as they are imported. The user's own values stay."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def shipped_folder() -> Path:
    """The folder of the scripts and of prompts/: the top of a clone, or neon/scripts in an installed package."""
    installed = PACKAGE / "scripts"
    return installed if (installed / "explain.py").exists() else PACKAGE.parent


def may_have_gpu() -> bool:
    """A guess that needs no import of torch."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and "+cpu" not in version("torch") and shutil.which("nvidia-smi") is not None


def versions() -> dict[str, str]:
    return {"neon": __version__, **{name: version(name) for name in ("torch", "transformers")}}
