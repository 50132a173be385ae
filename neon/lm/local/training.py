"""Fine-tune a two-label classifier, resumably, on one device or on all that accelerate was launched with."""

import contextlib
import itertools
import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn.functional import softplus
from tqdm import tqdm

from neon import UserError
from neon.data.cache import intact, sealed_file
from neon.lm.local import kernels, memory, pretrained

MAX_LENGTH = 128
LABELS = {0: "incorrect", 1: "correct"}
type Pair = tuple[str, str, str]  # premise (or ""), incorrect statement, correct statement


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int  # sentences a step, over all devices
    learning_rate: float
    frozen: float  # the share of layers, from the bottom, that keep their weights
    pair_loss: float  # the weight of a pair's order, beside that of its sentences' labels
    seed: int


def batches(lengths: list[int], schedule: Schedule) -> Iterator[tuple[int, ...]]:
    """Shuffled batches of pairs of similar length, so that little is padding."""
    size = max(1, schedule.batch_size // 2)
    for epoch in range(schedule.epochs):
        rng = random.Random(f"{schedule.seed} {epoch}")
        order = sorted(rng.sample(range(len(lengths)), len(lengths)), key=lengths.__getitem__)
        groups = list(itertools.batched(order, size, strict=False))
        yield from rng.sample(groups, len(groups))


def freeze(model: Any, share: float) -> None:
    """Frozen lower layers need no backward pass, which is two thirds of a layer's cost."""
    if share:
        stacks = (module for module in model.base_model.modules() if isinstance(module, torch.nn.ModuleList))
        layers: Any = max(stacks, key=len, default=[])
        tables = [module for module in model.base_model.children() if isinstance(module, torch.nn.Embedding)]
        embeddings = [model.base_model.embeddings] if hasattr(model.base_model, "embeddings") else tables
        for module in (*embeddings, *layers[: int(share * len(layers))]):
            module.requires_grad_(False)


def in_bfloat16() -> bool:
    """Whether the products are. The weights and their updates stay in float32."""
    return memory.has_bfloat16() if memory.gpus() else kernels.has("avx512_bf16", "amx_bf16")


def loss_of(logits: Tensor, pair_loss: float) -> Tensor:
    """The sum over pairs, from logits [2 * pairs, 2] in which each correct sentence follows its incorrect one."""
    incorrect, correct = logits.float().diff().view(-1, 2).T  # the log-odds of being correct
    of_labels = (softplus(incorrect) + softplus(-correct)) / 2
    return (of_labels + pair_loss * softplus(incorrect - correct)).sum()


@dataclass
class Gradients:
    model: Any
    tokenizer: Any
    accelerator: Accelerator
    pair_loss: float
    pairs_at_once: int  # halved whenever memory runs out

    def of_part(self, pairs: tuple[Any, ...], weight: float) -> float:
        inputs = self.tokenizer.pad([*pair for pair in pairs], return_tensors="pt")
        loss = loss_of(self.model(**inputs.to(self.accelerator.device)).logits, self.pair_loss)
        self.accelerator.backward(loss * weight)
        return float(loss.detach())

    def add(self, pairs: list[Any], weight: float) -> float:
        """Those of `weight` times each pair's loss. Gives the mean loss. An idle device joins the sum with weight 0."""
        while True:
            *early, last = itertools.batched(pairs, self.pairs_at_once, strict=False)
            with contextlib.suppress(torch.OutOfMemoryError):
                with self.accelerator.no_sync(self.model):
                    total = sum(self.of_part(part, weight) for part in early)
                return (total + self.of_part(last, weight)) / len(pairs)
            self.model.zero_grad()
            self.pairs_at_once = min(self.pairs_at_once, len(pairs)) // 2
            if not self.pairs_at_once:
                raise UserError("the GPU runs out of memory on a single pair; use a smaller --model or more --frozen")


def train(name: str, pairs: list[Pair], schedule: Schedule, checkpoint: Path, save_every: float) -> tuple[Any, Any]:
    """The trained model and its tokenizer. Dropout is seeded by the step, so a resumed run ends on the same weights."""
    accelerator = Accelerator(mixed_precision="bf16" if in_bfloat16() else "no")
    kernels.keep_freed_memory(2**31 - 1)  # each step frees its gradients, and the next one needs as much
    torch.manual_seed(schedule.seed)
    tokenizer = pretrained.tokenizer(name)
    labels = {"id2label": LABELS, "label2id": {label: number for number, label in LABELS.items()}}
    model = pretrained.model(name, "AutoModelForSequenceClassification", new_head=True, dtype=torch.float32, **labels)
    model.config.pad_token_id, model.config.problem_type = tokenizer.pad_token_id, None
    freeze(model, schedule.frozen)

    def encode(premise: str, statement: str) -> Any:
        return tokenizer(*filter(None, (premise, statement)), truncation=True, max_length=MAX_LENGTH)

    encoded = [(encode(premise, false), encode(premise, true)) for premise, false, true in pairs]
    steps = list(batches([max(len(side["input_ids"]) for side in pair) for pair in encoded], schedule))
    trained = {key: value for key, value in model.to(accelerator.device).named_parameters() if value.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), schedule.learning_rate, betas=(0.9, 0.98), eps=1e-6, fused=True)
    start = 0
    if intact(checkpoint):
        state = torch.load(checkpoint, map_location="cpu")
        model.load_state_dict(state.pop("weights"), strict=False)
        optimizer.load_state_dict(state.pop("optimizer"))
        start = state["step"]
    wrapped, optimizer = accelerator.prepare(model.train(), optimizer)

    gradients = Gradients(wrapped, tokenizer, accelerator, schedule.pair_loss, schedule.batch_size)
    rank, devices = accelerator.process_index, accelerator.num_processes
    warmup, saved_at = math.ceil(0.06 * len(steps)), time.monotonic()
    progress = tqdm(range(start, len(steps)), "training", len(steps), initial=start, unit="step", disable=rank > 0)
    for step in progress:
        torch.manual_seed(random.Random(f"{schedule.seed} {step} {rank}").getrandbits(63))
        rate = min((step + 1) / warmup, (len(steps) - step) / max(1, len(steps) - warmup))
        optimizer.param_groups[0]["lr"] = schedule.learning_rate * rate
        pairs_here = [encoded[i] for i in steps[step][rank::devices]]
        loss = gradients.add(pairs_here or encoded[:1], devices / len(steps[step]) * bool(pairs_here))
        accelerator.clip_grad_norm_(trained.values(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
        if rank == 0 and time.monotonic() - saved_at >= save_every:
            with sealed_file(checkpoint) as file:
                torch.save({"weights": trained, "optimizer": optimizer.state_dict(), "step": step + 1}, file)
            saved_at = time.monotonic()
    accelerator.wait_for_everyone()
    return model, tokenizer


def save(parts: tuple[Any, Any], folder: Path) -> None:
    try:
        model, tokenizer = parts
        model.save_pretrained(folder, save_original_format=False)  # not with the names that a wrapper gave its base
        tokenizer.save_pretrained(folder)
    except Exception as error:  # safetensors and tokenizers each report a full disk as an error of their own
        raise UserError(f"{folder}: the classifier cannot be saved: {error}") from None
