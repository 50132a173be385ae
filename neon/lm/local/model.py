"""Complete and score text with a language model in this process."""

import functools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from neon import UserError
from neon.data.code import fingerprint
from neon.lm import hub
from neon.lm.completion import Completion, Prompt, Request
from neon.lm.local import loading, memory, prepack, tree, trunks
from neon.lm.local.sampling import Sample, Vocabulary, advance, normalizers
from neon.lm.local.tree import Forest, Tree
from neon.process import say

TRUNKS = 8  # kept between batches: the recipe has four prompts, and a file may mix two tasks
SMALL_TREE = 256  # nodes; up to this size, the padding of smaller trees costs less than a forest of their own
Tokens = Sequence[int]


@dataclass(frozen=True)
class Job:
    shared: tuple[int, ...]  # the tokens that other prompts probably begin with too
    prompt: Tokens
    growth: int  # the most tokens that can be added to the prompt, over all its branches
    task: Any  # a Request, or the continuations to score


def steps(each: Tree, start: int, tokens: Tokens) -> list[tuple[tuple[Tree, int], int]]:
    """Add a continuation to a tree. Gives each of its tokens with the node that predicts it."""
    nodes = [start, *each.path(tokens[:-1], start)]
    return [((each, node), token) for node, token in zip(nodes, tokens, strict=True)]


def trees_to_plant(sizes: list[int], room: int) -> int:
    """How many of these trees, largest first, go into the next forest. All are padded to its largest."""
    largest = sizes[0]
    alike = sum(largest <= max(SMALL_TREE, 2 * size) for size in sizes)
    forests = math.ceil(alike / max(1, room // largest))
    return math.ceil(alike / forests)


class LocalModel:
    def __init__(
        self, name: str, quantize: str | None = None, dtype: str | None = None, device_map: Any = None
    ) -> None:
        self.name, self.quantize, self.device_map = name, quantize, device_map
        self.tokenizer, self.config = loading.tokenizer(name), loading.config(name)
        self.dtype = dtype or loading.default_dtype(self.config)
        self.precision = f"{quantize + ' weights, ' if quantize else ''}{self.dtype} on {loading.device().type}"
        self.context = loading.context(name)
        self.pass_tokens = 4096 if memory.gpus() else 512
        self.brief = False  # set for work that would be over before the weights were packed
        self.trunk = functools.lru_cache(TRUNKS)(self.read_trunk)
        self.encode = functools.lru_cache(1024)(lambda text: tuple(self.tokenizer.backend_tokenizer.encode(text).ids))

    @functools.cached_property
    def model(self) -> Any:
        return loading.causal_lm(self.name, self.quantize, self.dtype, self.device_map)

    @functools.cached_property
    def unpacked(self) -> Any:
        slow = self.config.dtype in (torch.float16, torch.bfloat16) and prepack.available()
        if slow and loading.packs(self.name, self.quantize, self.dtype, self.device_map):
            return loading.causal_lm(self.name, None, self.dtype, layer=prepack.WideningLinear)
        return self.model

    @property
    def running(self) -> Any:
        return self.unpacked if self.brief else self.model

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        size = self.running.config.get_text_config().vocab_size
        return Vocabulary(self.tokenizer, size, self.running.generation_config.eos_token_id)

    @functools.cached_property
    def room(self) -> int:
        """How many tokens' keys and values to hold at once. On a CPU it is fixed, so that reruns are identical."""
        devices = {parameter.device for parameter in self.running.parameters()}
        if gpus := [device.index for device in devices if device.type == "cuda"]:
            space = 2 ** int(math.log2(min(map(memory.free_bytes, gpus)) * len(gpus) / 2))
        else:
            space = min(max(2 * loading.parameters(self.name), 2**29), 2**32)
        return int(space // tree.bytes_per_token(self.config, getattr(torch, self.dtype)))

    def read_trunk(self, tokens: tuple[int, ...]) -> tree.Trunk:
        """A trunk for the disk always comes from packed weights, so that it is the same whichever run made it."""
        if memory.gpus() or len(tokens) * loading.parameters(self.name) < trunks.WORTH_KEEPING:
            return tree.grow_trunk(self.running, tokens, self.pass_tokens)
        model = (hub.revision(self.name), self.precision, self.pass_tokens, fingerprint(__file__))
        return trunks.remembered(model, tokens, lambda: tree.grow_trunk(self.model, tokens, self.pass_tokens))

    def job(self, prompt: Prompt, growth: int, task: Any) -> Job:
        return Job(self.encode(prompt.shared), self.encode(prompt.text), growth, task)

    @torch.inference_mode()
    def in_forests(self, jobs: list[Job], work: Callable[[Forest, list[Job], list[int]], list[Any]]) -> list[Any]:
        """Plant the jobs' prompts in as few forests as memory allows, and call work(forest, jobs, prompts' ends)."""
        stems: dict[tuple[int, ...], Any] = {job.shared: job.shared for job in jobs}  # each trunk's tokens
        for job in jobs:
            stems[job.shared] = os.path.commonprefix([stems[job.shared], tuple(job.prompt[:-1])])
        rests = [job.prompt[len(stems[job.shared]) :] for job in jobs]
        sizes = [len(rest) + job.growth for rest, job in zip(rests, jobs, strict=True)]
        waiting = sorted(range(len(jobs)), key=lambda i: -sizes[i])
        results: dict[int, Any] = {}
        while waiting:
            size = sizes[waiting[0]]
            count = trees_to_plant([sizes[i] for i in waiting], self.room)
            batch = sorted(waiting[:count], key=lambda i: jobs[i].shared)
            try:
                trees = [Tree(self.trunk(stems[jobs[i].shared]), size) for i in batch]
                ends = [each.path(rests[i])[-1] for each, i in zip(trees, batch, strict=True)]
                done = work(Forest(self.running, trees, self.pass_tokens), [jobs[i] for i in batch], ends)
            except torch.OutOfMemoryError:
                trees = []  # they hold the trunks
                self.halve(len(batch) * size, alone=len(batch) == 1)
            else:
                results.update(zip(batch, done, strict=True))
                waiting = waiting[len(batch) :]
        return [results[i] for i in range(len(jobs))]

    def halve(self, tokens: int, alone: bool) -> None:
        if alone and self.pass_tokens <= 64:
            raise UserError(f"{self.name} runs out of memory on a single row; use --quantize, more GPUs or --server")
        self.room, self.pass_tokens = tokens // 2, max(64, self.pass_tokens // 2)
        self.trunk.cache_clear()
        say("out of memory: halving the batch")

    def complete(self, requests: Sequence[Request]) -> list[list[Completion]]:
        parts = [self.parts(request) for request in requests]
        jobs = [self.job(part.prompt, len(part.seeds) * (part.max_tokens - 1), part) for each in parts for part in each]
        decoded = self.in_forests(jobs, self.decode) if tree.supports(self.config) else map(self.generate, jobs)
        completions = (sample.completion() for samples in decoded for sample in samples)
        return [[next(completions) for _ in request.seeds] for request in requests]

    def parts(self, request: Request) -> list[Request]:
        """A request whose samples could outgrow half of the room is cut into several."""
        count = max(1, self.room // 2 // request.max_tokens) if tree.supports(self.config) else len(request.seeds)
        return [replace(request, seeds=request.seeds[i : i + count]) for i in range(0, len(request.seeds), count)]

    def samples(self, job: Job) -> list[Sample]:
        return [Sample(job.task, seed, self.vocabulary) for seed in job.task.seeds]

    def decode(self, forest: Forest, jobs: list[Job], ends: list[int]) -> list[list[Sample]]:
        samples = [self.samples(job) for job in jobs]
        leaves = dict(zip(zip(forest.trees, ends, strict=True), samples, strict=True))
        while leaves:
            for nodes, logits in forest.grow(leaves):
                advance([leaves[node] for node in nodes], logits)
            parents, leaves = leaves, defaultdict(list)
            for (each, node), group in parents.items():
                for sample in group:
                    if not sample.done:
                        leaves[each, each.add(node, sample.tokens[-1])].append(sample)
            forest.prune()
        return samples

    @torch.inference_mode()
    def generate(self, job: Job) -> list[Sample]:
        """For models that cannot take a tree: `generate` runs the model, and the same sampler picks the tokens."""
        samples = self.samples(job)

        def choose(tokens: Tensor, logits: Tensor) -> Tensor:
            live = [i for i, sample in enumerate(samples) if not sample.done]
            advance([[samples[i]] for i in live], logits[live].float())
            chosen = tokens.new_tensor([[sample.tokens[-1]] for sample in samples])
            return torch.full_like(logits, -torch.inf).scatter(1, chosen, 0.0)

        prompts = torch.tensor([job.prompt] * len(samples), device=self.model.device)
        self.model.generation_config = type(self.model.generation_config)()  # without the checkpoint's penalties
        self.model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            max_new_tokens=job.task.max_tokens,
            do_sample=False,
            pad_token_id=0,
            logits_processor=[choose],
            stopping_criteria=[lambda tokens, *_, **__: tokens.new_tensor([s.done for s in samples], dtype=torch.bool)],
        )
        return samples

    def score(self, queries: Sequence[tuple[Prompt, Sequence[str]]]) -> list[list[list[float]]]:
        """The log-probability of each token of each continuation of each prompt."""
        tokenized = [
            (self.encode(prompt.shared), self.encode(prompt.text), list(map(self.encode_continuation, texts)))
            for prompt, texts in queries
        ]
        return self.score_tokens(tokenized)

    def encode_continuation(self, text: str) -> Tokens:
        return list(self.tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids)

    def score_tokens(
        self, queries: Sequence[tuple[tuple[int, ...], Tokens, Sequence[Tokens]]]
    ) -> list[list[list[float]]]:
        """As `score`, for (shared tokens, prompt, continuations)."""
        jobs = [Job(shared, prompt, sum(map(len, options)), options) for shared, prompt, options in queries]
        if tree.supports(self.config):
            return self.in_forests(jobs, self.read)
        return [[self.read_plainly(job.prompt, tokens) for tokens in job.task] for job in jobs]

    def read(self, forest: Forest, jobs: list[Job], ends: list[int]) -> list[list[list[float]]]:
        paths = [
            [steps(each, end, tokens) for tokens in job.task]
            for each, job, end in zip(forest.trees, jobs, ends, strict=True)
        ]
        asked = defaultdict(list)
        for node, token in (step for options in paths for path in options for step in path):
            asked[node].append(token)
        logprob: dict[tuple[tuple[Tree, int], int], float] = {}
        for nodes, logits in forest.grow(asked):
            wanted = [(node, token) for node in nodes for token in asked[node]]
            rows = [row for row, node in enumerate(nodes) for _ in asked[node]]
            values = logits[rows, [token for _, token in wanted]] - normalizers(logits)[rows]
            logprob.update(zip(wanted, values.tolist(), strict=True))
        return [[[logprob[step] for step in path] for path in options] for options in paths]

    @torch.inference_mode()
    def read_plainly(self, prompt: Tokens, tokens: Tokens) -> list[float]:
        sequence = torch.tensor([[*prompt, *tokens[:-1]]], device=self.model.device)
        logits = self.model(sequence).logits[0, -len(tokens) :].float()
        return (logits[range(len(tokens)), list(tokens)] - normalizers(logits)).tolist()


@hub.kept(1)
def local_model(name: str, quantize: str | None, dtype: str | None) -> LocalModel:
    """Calls and jobs that follow each other in one process share the loaded model."""
    return LocalModel(name, quantize, dtype)
