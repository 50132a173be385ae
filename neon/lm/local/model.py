"""Complete and score text with a language model in this process."""

import functools
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from neon import UserError
from neon.data.code import fingerprint
from neon.lm import hub
from neon.lm.completion import Completion, Prompt, Request
from neon.lm.local import kernels, loading, memory, stored, tree
from neon.lm.local.build import Build, Loaded
from neon.lm.local.jobs import Job, Node, Tokens, answering, continuing, on_trunk, steps, trees_to_plant
from neon.lm.local.outline import bare_tokenizer, outline
from neon.lm.local.sampling import Draft, Sample, Vocabulary, advance, normalizers
from neon.lm.local.tree import ROOT, Forest, Tree
from neon.process import say

TRUNKS = 16  # kept between batches: the recipe has eight prompts, and a file may mix two tasks
WORTH_KEEPING = 10**11  # a trunk's tokens times the model's parameters: a second of two cores
CPU_ROOM = 3 * 2**28, 2**31  # bytes of keys and values, at least and at most
FULL_STEP = 5000  # tokens: the room for about 48 rows, with which a step is no longer bound by reading the weights
FEW_LEAVES = 2  # up to here a step is bound by reading the weights, and a few more tokens in it cost little
type Watcher = Callable[[str], None]


def follow(waiting: dict[Node, list[Sample]], nodes: list[Node], logits: Tensor) -> None:
    """Move the samples that wait at these nodes on by a token, and further wherever that token had been guessed."""
    while rows := [row for row, node in enumerate(nodes) if node in waiting]:
        groups = [waiting.pop(nodes[row]) for row in rows]
        advance(groups, logits if len(rows) == len(nodes) else logits[rows])
        for row, group in zip(rows, groups, strict=True):
            each, node = nodes[row]
            for sample in group:
                if not sample.done:
                    waiting[each, each.add(node, sample.tokens[-1])].append(sample)


def progress_bar(prompts: int) -> tqdm:
    """A batch of rows can take minutes, in which the run's own bar stands still. This one shows only on a terminal."""
    is_watched = prompts > FEW_LEAVES and sys.stderr.isatty()
    return tqdm(desc="asking", total=prompts, unit="prompt", delay=5, leave=False, disable=not is_watched)


class LocalModel:
    def __init__(self, build: Build) -> None:
        self.build, self.name = build, build.name
        self.tokenizer, self.outline = bare_tokenizer(self.name), outline(self.name)
        self.vocabulary = Vocabulary(self.tokenizer, self.outline.vocabulary, self.outline.ends)
        self.pass_tokens = 512 if build.device_type == "cpu" else 4096
        self.brief = False  # set for work that would be over before the weights were packed
        self.spare: tree.Spare = {}
        self.trunk = functools.lru_cache(TRUNKS)(self.read_trunk)
        self.encoded = functools.lru_cache(1024)(self.tokens_of)

    def encode(self, text: str, marked: bool = False) -> tuple[int, ...]:
        """Only a `marked` text spells out special tokens. In any other they are text, and the model's own are added."""
        return self.encoded(text, marked)

    def tokens_of(self, text: str, marked: bool) -> tuple[int, ...]:
        self.tokenizer.encode_special_tokens = not marked
        tokens = self.tokenizer.encode(text, add_special_tokens=not marked).ids
        self.tokenizer.encode_special_tokens = True
        return tuple(tokens)

    @functools.cached_property
    def packed(self) -> Loaded:
        return loading.causal_lm(self.build)

    @functools.cached_property
    def unpacked(self) -> Loaded:
        slow_to_pack = self.build.own_kernels and self.build.held_as in ("bfloat16", "float16")
        return loading.causal_lm(self.build, brief=True) if slow_to_pack and not self.build.dtype else self.packed

    @property
    def loaded(self) -> Loaded:
        return self.unpacked if self.brief else self.packed

    @property
    def model(self) -> Any:
        return self.loaded.model

    @property
    def network(self) -> Any:
        return self.loaded.network

    @property
    def precision(self) -> str:
        return self.loaded.precision

    @functools.cached_property
    def room(self) -> int:
        """How many tokens' keys and values to hold at once. On a CPU it is fixed, so that reruns are identical."""
        per_token = self.outline.held_per_token * memory.BYTES[self.build.arithmetic]
        if gpus := self.loaded.gpus:
            space = 2 ** int(math.log2(min(map(memory.free_bytes, gpus)) * len(gpus) / 2))
        else:
            least, most = CPU_ROOM
            space = min(max(least, FULL_STEP * per_token), most)
        return int(space // per_token)

    def read_trunk(self, tokens: tuple[int, ...]) -> tree.Trunk:
        """A trunk for the disk always comes from packed weights, so that it is the same whichever run made it."""
        slow = len(tokens) * self.outline.parameters >= WORTH_KEEPING
        small = 4 * len(tokens) * self.outline.held_per_token <= stored.TRUNKS.limit / 2
        if not (self.build.own_kernels and slow and small):
            return tree.grow_trunk(self.network, tokens, self.pass_tokens)
        arithmetic = self.build[1:], self.precision, self.pass_tokens, torch.get_num_threads(), fingerprint(__file__)
        key = hub.revision(self.name), arithmetic, tokens
        return tree.Trunk(len(tokens), stored.TRUNKS.remembered(key, lambda: self.packed_trunk(tokens).layers))

    def packed_trunk(self, tokens: tuple[int, ...]) -> tree.Trunk:
        network: Any = self.packed.network
        return tree.grow_trunk(network, tokens, self.pass_tokens)

    def job(self, prompt: Prompt, growth: int, task: Any) -> Job:
        return on_trunk(
            self.encode(prompt.shared, prompt.marked), self.encode(prompt.text, prompt.marked), growth, task
        )

    @torch.inference_mode()
    def in_forests(self, jobs: list[Job], work: Callable[[Forest, list[Job], list[int]], list[Any]]) -> list[Any]:
        """Plant the jobs' prompts in as few forests as memory allows, and call work(forest, jobs, prompts' ends)."""
        sizes = [len(job.rest) + job.growth for job in jobs]
        waiting = sorted(range(len(jobs)), key=lambda i: -sizes[i])
        results: dict[int, Any] = {}
        spare, self.spare = self.spare, {}  # a call from another thread must not share it
        with progress_bar(len(jobs)) as progress:
            while waiting:
                size = sizes[waiting[0]]
                count = trees_to_plant([sizes[i] for i in waiting], self.room)
                batch = sorted(waiting[:count], key=lambda i: jobs[i].stem)
                try:
                    trees = [Tree(self.trunk(jobs[i].stem), size) for i in batch]
                    ends = [[ROOT, *each.path(jobs[i].rest)][-1] for each, i in zip(trees, batch, strict=True)]
                    done = work(Forest(self.network, trees, self.pass_tokens, spare), [jobs[i] for i in batch], ends)
                except torch.OutOfMemoryError:
                    trees = []  # they hold the trunks
                    self.halve(len(batch) * size, alone=len(batch) == 1)
                else:
                    results.update(zip(batch, done, strict=True))
                    waiting = waiting[len(batch) :]
                    progress.update(len(batch))
                    if len(batch) * size > self.room / 4:
                        kernels.release_freed_memory()
        self.spare = spare
        return [results[i] for i in range(len(jobs))]

    def halve(self, tokens: int, alone: bool) -> None:
        if alone and self.pass_tokens <= 64:
            raise UserError(f"{self.name} runs out of memory on a single row; use --quantize, more GPUs or --server")
        self.room, self.pass_tokens = tokens // 2, max(64, self.pass_tokens // 2)
        self.trunk.cache_clear()
        say("out of memory: halving the batch")

    def complete(self, requests: Sequence[Request], watcher: Watcher | None = None) -> list[list[Completion]]:
        if len(requests) > FEW_LEAVES:
            requests = [replace(request, draft="") for request in requests]  # it would only take up room
        parts = [self.parts(request) for request in requests]
        jobs = [self.job(part.prompt, self.growth(part), part) for each in parts for part in each]
        decode = functools.partial(self.decode, watcher=watcher)
        decoded = self.in_forests(jobs, decode) if self.network else map(self.generate, jobs)
        completions = (sample.completion() for samples in decoded for sample in samples)
        return [[next(completions) for _ in request.seeds] for request in requests]

    def growth(self, request: Request) -> int:
        return len(request.seeds) * (request.max_tokens - 1) + (Draft.TOKENS if request.draft else 0)

    def parts(self, request: Request) -> list[Request]:
        """A request whose samples could outgrow half of the room is cut into several."""
        count = max(1, self.room // 2 // request.max_tokens) if self.network else len(request.seeds)
        return [replace(request, seeds=seeds) for seeds in itertools.batched(request.seeds, count, strict=False)]

    def samples(self, job: Job) -> list[Sample]:
        return [Sample(job.task, seed, self.vocabulary) for seed in job.task.seeds]

    def decode(
        self, forest: Forest, jobs: list[Job], ends: list[int], watcher: Watcher | None = None
    ) -> list[list[Sample]]:
        samples = [self.samples(job) for job in jobs]
        waiting = defaultdict(list, zip(zip(forest.trees, ends, strict=True), samples, strict=True))
        drafts = {
            each: Draft(self.encode_continuation(job.task.draft)) for each, job in zip(forest.trees, jobs, strict=True)
        }
        while waiting:
            wanted = set(waiting)
            if len(waiting) <= FEW_LEAVES:
                for (each, node), group in waiting.items():
                    wanted.update((each, guess) for guess in each.path(drafts[each].after(group[0].tokens), node))
            for nodes, logits in forest.grow(wanted):
                follow(waiting, nodes, logits)
            forest.prune()
            if watcher:
                watcher(samples[0][0].text)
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
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def score_tokens(
        self, queries: Sequence[tuple[tuple[int, ...], Tokens, Sequence[Tokens]]]
    ) -> list[list[list[float]]]:
        """As `score`, for (shared tokens, prompt, continuations)."""
        return self.score_jobs([continuing(*query) for query in queries])

    def score_answers(self, groups: Sequence[Sequence[Prompt]], answers: Sequence[str]) -> list[list[list[float]]]:
        """The log-probability of each answer to each prompt. The prompts of a group begin alike, and share a tree."""
        endings, jobs = list(map(self.encode_continuation, answers)), []
        for group in groups:
            prompts = [self.encode(prompt.text, prompt.marked) for prompt in group]
            jobs.append(answering(self.encode(group[0].shared, group[0].marked), prompts, endings))
        totals = (sum(logprobs) for options in self.score_jobs(jobs) for logprobs in options)
        return [[[next(totals) for _ in answers] for _ in group] for group in groups]

    def score_jobs(self, jobs: list[Job]) -> list[list[list[float]]]:
        if self.network:
            return self.in_forests(jobs, self.read)
        return [[self.read_plainly([*job.prompt, *given], scored) for given, scored in job.task] for job in jobs]

    def read(self, forest: Forest, jobs: list[Job], ends: list[int]) -> list[list[list[float]]]:
        paths = [
            [steps(each, end, option) for option in job.task]
            for each, job, end in zip(forest.trees, jobs, ends, strict=True)
        ]
        asked = defaultdict(list)
        for node, token in (step for options in paths for path in options for step in path):
            asked[node].append(token)
        logprob: dict[tuple[Node, int], float] = {}
        for nodes, logits in forest.grow(asked):
            wanted = [(node, token) for node in nodes for token in asked[node]]
            rows = [row for row, node in enumerate(nodes) for _ in asked[node]]
            values = logits[rows, [token for _, token in wanted]] - normalizers(logits)[rows]
            logprob.update(zip(wanted, values.tolist(), strict=True))
            del logits
        return [[[logprob[step] for step in path] for path in options] for options in paths]

    @torch.inference_mode()
    def read_plainly(self, prompt: Tokens, tokens: Tokens) -> list[float]:
        sequence = torch.tensor([[*prompt, *tokens[:-1]]], device=self.model.device)
        logits = self.model(sequence).logits[0, -len(tokens) :].float()
        return (logits[range(len(tokens)), list(tokens)] - normalizers(logits)).tolist()


@hub.kept(1)
def local_model(name: str, quantize: str, dtype: str | None, device: str | None) -> LocalModel:
    """Calls and jobs that follow each other in one process share the loaded model."""
    return LocalModel(Build(name, quantize, dtype, device))
