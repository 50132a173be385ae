"""Load a language model, on whatever devices there are. transformers is imported only if it is needed."""

from typing import Any

import torch

from neon.lm.local import memory
from neon.lm.local.build import Build, Loaded
from neon.lm.local.outline import outline
from neon.process import say
lazy from neon.lm.local import converted, int8, placement, pretrained, probe, swapping


def placed(build: Build) -> dict[str, Any]:
    """The arguments of `from_pretrained` that say where the weights go, and in what precision."""
    count, held = outline(build.name).parameters, build.held_as
    if build.gpus and not build.device_map:
        room = {gpu: memory.free_bytes(gpu) for gpu in build.gpus}
        where = placement.plan_or_refuse(build.name, pretrained.config(build.name), held, room)
    else:
        if not build.gpus:
            memory.refuse_unless_fits(build.name, count, held)
        where = build.device_map or {"": build.device_type}
    if build.own_kernels:  # the weights are only mapped from the checkpoint
        return {"dtype": "auto" if held == "8bit" else getattr(torch, held)}
    dtype = getattr(torch, build.arithmetic)
    return {"dtype": dtype, "device_map": where, "quantization_config": placement.quantization(held, dtype)}


def stock(build: Build) -> Any:
    return pretrained.model(build.name, "AutoModelForCausalLM", **placed(build))


def with_stock_layers(build: Build, brief: bool) -> Loaded:
    model = stock(build)
    on_tree = probe.plant(model, build.name)
    if not build.own_kernels:
        weights = "" if build.quantize == "none" else f"{build.quantize} weights, "
        precision = f"{weights}{build.arithmetic} on {build.device_type}"
        return Loaded(probe.Planted(model) if on_tree else None, model, precision)
    if on_tree:
        model, precision, rounds = swapping.with_kernels(model, build.name, build.quantize, build.dtype, brief)
        return Loaded(probe.Planted(model, steady=rounds), model, precision)
    dtype = build.dtype or "float32"  # layers that Neon does not know may reach into their linear layers
    memory.refuse_unless_fits(build.name, outline(build.name).parameters, dtype, quantizes=False)
    return Loaded(None, model.to(getattr(torch, dtype)), f"{dtype} on cpu")


def causal_lm(build: Build, brief: bool = False) -> Loaded:
    say(f"loading {build.name}")
    own_8_bits = build.own_kernels and build.held_as == "8bit"
    if own_8_bits and (decoder := converted.as_decoder(build.name, lambda: stock(build))):
        return Loaded(decoder, None, int8.precision())
    return with_stock_layers(build, brief)
