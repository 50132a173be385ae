"""Load models for inference, on whatever devices there are."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import transformers
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from neon import UserError
from neon.data.cache import cache_folder, evict, remembered_text
from neon.data.code import fingerprint
from neon.data.files import digest
from neon.lm import hub
from neon.lm.local import converted, int8, kernels, memory, probe, tree
from neon.process import say


@contextlib.contextmanager
def loading(name: str) -> Iterator[dict[str, Any]]:
    transformers.utils.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"delay": 5}))
    try:
        yield hub.pinned(name)
    except (UserError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # for a file cut short, each format's library has an error of its own
        cause = (str(error).strip() or "a file ends too soon").splitlines()[0]
        raise UserError(f"model {name} cannot be loaded: {cause}") from None


@hub.kept()
def tokenizer(name: str) -> Any:
    """A tokenizer for which "</s>" in a user's text is text."""
    with loading(name) as pinned:
        loaded = AutoTokenizer.from_pretrained(name, split_special_tokens=True, **pinned)
    loaded.backend_tokenizer.no_truncation()  # a fine-tuned checkpoint may have saved those of its training
    loaded.backend_tokenizer.no_padding()
    return loaded


@hub.kept()
def bare_tokenizer(name: str) -> Tokenizer:
    """The core of `tokenizer`. It is kept on disk, from where it loads in a quarter of the time."""
    path = cache_folder() / "tokenizers" / f"{digest(hub.revision(name), fingerprint(__file__))}.json"
    bare = Tokenizer.from_str(remembered_text(path, lambda: tokenizer(name).backend_tokenizer.to_str()))
    bare.encode_special_tokens = True
    with contextlib.suppress(OSError):
        evict(path.parent, "*.json", 10**8)
    return bare


@hub.kept()
def config(name: str) -> Any:
    with loading(name) as pinned:
        return AutoConfig.from_pretrained(name, **pinned)


def context(name: str) -> int:
    """The most tokens that the model reads at once. One with ALiBi states no limit."""
    return getattr(config(name), "max_position_embeddings", None) or 2048


@hub.kept()
def parameters(name: str) -> int:
    """Counted on the meta device, so no weight is downloaded or allocated."""
    with torch.device("meta"):
        return int(AutoModelForCausalLM.from_config(config(name)).num_parameters())


def device() -> torch.device:
    return torch.device("cuda", gpus[0]) if (gpus := memory.gpus()) else torch.device("cpu")


def has_bfloat16() -> bool:
    return bool(memory.gpus()) and torch.cuda.is_bf16_supported(including_emulation=False)


class Build(NamedTuple):
    """A language model, and how it is asked to run."""

    name: str
    quantize: str | None = None
    dtype: str | None = None
    device: str | None = None
    device_map: Any = None  # accelerate's, in place of Neon's own choice

    @property
    def device_type(self) -> str:
        if self.device == "cuda" and not memory.gpus():
            raise UserError("--device cuda: torch finds no CUDA GPU")
        if self.device == "mps" and not torch.backends.mps.is_available():
            raise UserError("--device mps: torch finds no Apple GPU")
        return self.device or device().type

    @property
    def gpus(self) -> list[int]:
        return memory.gpus() if self.device_type == "cuda" else []

    @property
    def own_kernels(self) -> bool:
        return self.device_type == "cpu" and self.quantize != "4bit" and not self.device_map

    @property
    def arithmetic(self) -> str:
        """Of all but the linear layers, where those are Neon's own."""
        if self.device_type == "cpu" and (self.own_kernels or not self.dtype):
            return "float32"
        checkpoints = config(self.name).dtype == torch.bfloat16 and (self.device_type == "mps" or has_bfloat16())
        return self.dtype or ("bfloat16" if checkpoints else "float16")


class Loaded(NamedTuple):
    model: Any
    precision: str  # what runs, in words


def placement(build: Build, size: float, room: list[float]) -> dict[str, Any]:
    """On one device if it fits there, and else spread over the visible GPUs."""
    if build.device_map or build.device_type == "cpu":
        return {"device_map": build.device_map or (None if build.own_kernels else {"": "cpu"})}
    if size <= room[0]:
        return {"device_map": {"": build.gpus[0] if build.gpus else build.device_type}}
    return {"device_map": "auto", "max_memory": {gpu: int(each) for gpu, each in zip(build.gpus, room, strict=True)}}


def held_as(build: Build) -> str:
    """The precision of the weights in memory."""
    if not build.own_kernels:
        return build.quantize or build.arithmetic
    if build.quantize and kernels.available():
        return "8bit"
    saved = str(config(build.name).dtype).removeprefix("torch.")
    return build.dtype if build.dtype in ("bfloat16", "float16") else saved if saved in memory.BYTES else "float32"


def stock(build: Build) -> Any:
    """transformers' own model. For Neon's kernels, its weights are still only mapped from the checkpoint."""
    count, held, room = parameters(build.name), held_as(build), memory.room(build.gpus)
    memory.refuse_unless_fits(build.name, count, held, sum(room))
    dtype = getattr(torch, build.arithmetic)
    options = placement(build, count * memory.BYTES[held], room)
    if build.own_kernels:
        dtype = "auto" if held == "8bit" else getattr(torch, held)
    elif build.quantize:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_8bit=build.quantize == "8bit",
            load_in_4bit=build.quantize == "4bit",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
        )
    with loading(build.name) as pinned:
        return AutoModelForCausalLM.from_pretrained(build.name, dtype=dtype, **options, **pinned)


def with_kernels(model: Any, name: str, quantize: str | None, dtype: str | None, brief: bool = False) -> Loaded:
    """A model on the CPU, with the fastest kernels for the precision asked. `brief` work is not worth any packing."""
    narrow = next(model.parameters()).element_size() == 2
    if not kernels.available():
        return Loaded(kernels.prepack(model, kernels.WideningLinear) if narrow else model, "float32 on cpu")
    in_bfloat16 = dtype == "bfloat16" and kernels.has("avx512_bf16", "amx_bf16")
    model.rounds_inputs = bool(quantize) or in_bfloat16  # the tree's attention is then the steady one
    if quantize:
        return Loaded(converted.in_8_bits(model, name), f"int8 on cpu ({int8.instructions()})")
    if in_bfloat16:
        return Loaded(kernels.prepack(model, kernels.Bfloat16Linear), "bfloat16 on cpu")
    layer = kernels.WideningLinear if brief and narrow else kernels.PackedLinear
    return Loaded(kernels.prepack(model, layer), "float32 on cpu")


def causal_lm(build: Build, brief: bool = False) -> Loaded:
    say(f"loading {build.name}")
    with loading(build.name):
        model = stock(build)
    probe.plant(model, build.name)
    if not build.own_kernels:
        weights = f"{build.quantize} weights, " if build.quantize else ""
        return Loaded(model, f"{weights}{build.arithmetic} on {build.device_type}")
    if tree.runs(model):
        return with_kernels(model, build.name, build.quantize, build.dtype, brief)
    dtype = build.dtype or "float32"  # layers that Neon does not know may reach into their linear layers
    memory.refuse_unless_fits(build.name, parameters(build.name), dtype, sum(memory.room([])), quantizes=False)
    return Loaded(model.to(getattr(torch, dtype)), f"{dtype} on cpu")
