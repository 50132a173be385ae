"""How much memory a model needs, and where it fits."""

import psutil
import torch

from neon import UserError
from neon.process import worker

BYTES = {"float32": 4.0, "bfloat16": 2.0, "float16": 2.0, "8bit": 1.1, "4bit": 0.6}  # a weight, with its scales
WEIGHTS_SHARE = 0.85  # of a device's memory; the rest is for keys, values and activations


def gpus() -> list[int]:
    """The GPUs that this process may use: its own under torchrun, else all that are visible."""
    count = torch.cuda.device_count()
    rank, workers = worker()
    return [rank % count] if count and workers > 1 else list(range(count))


def free_bytes(gpu: int) -> int:
    return torch.cuda.mem_get_info(gpu)[0] + torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)


def room(devices: list[int]) -> list[float]:
    """The bytes for weights on each of these GPUs, or else on the CPU."""
    sizes = [free_bytes(gpu) for gpu in devices] or [psutil.virtual_memory().total / worker().of]
    return [WEIGHTS_SHARE * size for size in sizes]


def refuse_unless_fits(name: str, count: int, precision: str, space: float, quantizes: bool = True) -> None:
    if count * BYTES[precision] <= space:
        return
    flags = {"bfloat16": "--dtype bfloat16", "8bit": "--quantize 8bit", "4bit": "--quantize 4bit"}
    if not quantizes:
        del flags["8bit"]
    options = [
        f"{flag} ({count * BYTES[key] / 1e9:.1f} GB)" for key, flag in flags.items() if count * BYTES[key] <= space
    ]
    if worker().of > 1:
        options.append("one process in place of one a device")
    raise UserError(
        f"{name} needs {count * BYTES[precision] / 1e9:.1f} GB in {precision}, and there is room for "
        f"{space / 1e9:.1f} GB. Use {', '.join([*options, 'a smaller model'])} or --server URL"
    )


def copies_that_fit(name: str, count: int, precision: str) -> int:
    """One for each GPU, or else one that is spread over all. A model that they cannot hold together is refused."""
    if not (totals := [torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus()]):
        return 1
    refuse_unless_fits(name, count, precision, WEIGHTS_SHARE * sum(totals))
    on_one = 0.9 * WEIGHTS_SHARE * min(totals)  # a worker finds less than the total free
    return len(totals) if count * BYTES[precision] <= on_one else 1
