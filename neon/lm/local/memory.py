"""The devices that torch can use, and the room on them."""

import functools
import warnings

import psutil
import torch

from neon import UserError
from neon.process import say, worker

BYTES = {"float32": 4.0, "bfloat16": 2.0, "float16": 2.0, "8bit": 1.1, "4bit": 0.6}  # a weight, with its scales
FLAGS = {"bfloat16": "--dtype bfloat16", "8bit": "--quantize 8bit", "4bit": "--quantize 4bit"}
WEIGHTS_SHARE = 0.85  # of a device's memory; the rest is for keys, values and activations
DRIVER = 10**9  # bytes that a process's CUDA context takes on a card, at most


@functools.cache
def why_no_gpu() -> str:
    """Why torch cannot use the cards that it counts. It is empty if it can, or if there are none."""
    if not torch.cuda.device_count():
        return ""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        available = torch.cuda.is_available()
    if not available:
        cause = str(caught[0].message).splitlines()[0] if caught else "the NVIDIA driver does not answer"
        return f"torch, built for CUDA {torch.version.cuda}, cannot use the GPU: {cause}"
    built_for = [int(arch[3:].rstrip("af")) for arch in torch.cuda.get_arch_list() if arch.startswith("sm_")]
    for gpu in range(torch.cuda.device_count()):
        major, minor = torch.cuda.get_device_capability(gpu)
        if 10 * major + minor < min(built_for, default=0):
            card = f"{torch.cuda.get_device_name(gpu)} (sm_{major}{minor})"
            return f"this build of torch has no kernels for the {card}; install one for an older CUDA"
    return ""


@functools.cache
def warn_once(message: str) -> None:
    say(f"note: {message}")


def gpus() -> list[int]:
    """The GPUs that this process may use: its own under torchrun, else all that are visible."""
    if cause := why_no_gpu():
        warn_once(f"running on the CPU, as {cause}")
        return []
    count = torch.cuda.device_count()
    rank, workers = worker()
    return [rank % count] if count and workers > 1 else list(range(count))


def device() -> torch.device:
    return torch.device("cuda", found[0]) if (found := gpus()) else torch.device("cpu")


def has_bfloat16() -> bool:
    return bool(gpus()) and torch.cuda.is_bf16_supported(including_emulation=False)


def free_bytes(gpu: int) -> int:
    return torch.cuda.mem_get_info(gpu)[0] + torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)


def card_sizes() -> dict[int, float]:
    """What a new process will find free on each idle card. Asking this takes no memory there."""
    return {gpu: torch.cuda.get_device_properties(gpu).total_memory - DRIVER for gpu in gpus()}


def cpu_room() -> float:
    return WEIGHTS_SHARE * psutil.virtual_memory().total / worker().of


def advice(remedies: list[str]) -> str:
    fewer_workers = ["one process in place of one a device"] if worker().of > 1 else []
    return f"Use {', '.join([*remedies, *fewer_workers, 'a smaller model'])} or --server URL"


def refuse_unless_fits(name: str, count: int, precision: str, quantizes: bool = True) -> None:
    """In the CPU's memory."""
    sizes, room = {key: count * size / 1e9 for key, size in BYTES.items()}, cpu_room() / 1e9
    if sizes[precision] > room:
        fitting = [key for key in FLAGS if sizes[key] <= room and (quantizes or key != "8bit")]
        remedies = [f"{FLAGS[key]} ({sizes[key]:.1f} GB)" for key in fitting]
        raise UserError(
            f"{name} needs {sizes[precision]:.1f} GB in {precision}, and there is room for {room:.1f} GB. "
            + advice(remedies)
        )
