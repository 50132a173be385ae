"""CGMH beside the literal algorithm: the same models and transition, one chain at a time, with nothing kept."""

import math
import random
from dataclasses import replace

import torch

import cgmh
from benchmarks.settings import Settings
from benchmarks.timing import timed, versus
from neon.data.reading import read_rows
from neon.lm.local import memory, pretrained
from neon.lm.local.edit_scores import EditScorer, Proposal

MLM, LM, CHAINS, STEPS = "FacebookAI/roberta-base", "openai-community/gpt2", 5, 25


class Literal:
    """Eq. 1 and Eq. 2 as printed, on stock models. The tests use it as their oracle."""

    def __init__(self, mlm: str, lm: str) -> None:
        self.text = EditScorer(mlm, lm)  # for its tokens and its vocabulary of words only
        self.mlm = pretrained.model(mlm, "AutoModelForMaskedLM").to(memory.device())
        self.lm = pretrained.model(lm, "AutoModelForCausalLM").to(memory.device())

    @torch.inference_mode()
    def log_perplexity(self, source: cgmh.Source, state: cgmh.State, without: int | None) -> float:
        pieces, mask, losses = self.text.pieces(state), self.text.mask, []
        scored = [j for j in range(len(state)) if j != without]
        sentences = [[(mask,) * len(p) if k in (j, without) else p for k, p in enumerate(pieces)] for j in scored]
        logits = self.mlm(
            torch.tensor([self.text.framed(source, each) for each in sentences], device=self.mlm.device)
        ).logits
        for j, row in zip(scored, logits, strict=True):
            start = len(self.text.opening(source)) + sum(map(len, pieces[:j]))
            losses.append(
                -sum(row[place].log_softmax(-1)[token].item() for place, token in enumerate(pieces[j], start))
            )
        return float(sum(losses) / len(losses))

    def positions(self, source: cgmh.Source, state: cgmh.State) -> list[float]:
        whole = self.log_perplexity(source, state, None)
        ratios = [math.exp(whole - self.log_perplexity(source, state, i)) for i in range(len(state))] + [1.0]
        return [ratio / sum(ratios) for ratio in ratios]

    @torch.inference_mode()
    def proposal(self, source: cgmh.Source, sides: tuple[cgmh.State, cgmh.State]) -> Proposal:
        tokens = self.text.framed(source, [*self.text.pieces(sides[0]), (self.text.mask,), *self.text.pieces(sides[1])])
        logits = self.mlm(torch.tensor([tokens], device=self.mlm.device)).logits[0, tokens.index(self.text.mask)]
        return Proposal(self.text, logits[self.text.word_tokens].softmax(-1).cpu(), source.words)

    @torch.inference_mode()
    def fluency(self, source: cgmh.Source, state: cgmh.State) -> float:
        tokenizer = pretrained.tokenizer(self.text.lm.name)
        text = " ".join(filter(None, (source.premise, *state))) + source.end
        tokens = [tokenizer.eos_token_id, *tokenizer.encode(text), tokenizer.eos_token_id]
        logprobs = self.lm(torch.tensor([tokens[:-1]], device=self.lm.device)).logits[0].log_softmax(-1)
        return float(logprobs[range(len(tokens) - 1), tokens[1:]][len(tokenizer.encode(source.premise)) :].sum())

    def step(self, source: cgmh.Source, state: cgmh.State, beta: float, rng: random.Random) -> cgmh.State:
        transition, answer = cgmh.step(source, state, beta, rng), None
        try:
            while True:
                kind, subject = transition.send(answer)
                answer = getattr(self, kind)(source, subject)
        except StopIteration as finished:
            return tuple(finished.value)


def run(settings: Settings) -> None:
    rows = read_rows(settings.data / "comve/test.jsonl", settings.rows(2))
    sampling = cgmh.Settings(mlm=MLM, lm=LM, chains=CHAINS, steps=STEPS, quantize="none")
    cgmh.instantiate(rows[:1], replace(sampling, steps=1))  # loads the models
    ours, _ = timed(cgmh.instantiate, rows, sampling)

    literal, steps = Literal(MLM, LM), 2

    def sample() -> None:
        """A few steps of one chain of each row: every literal step costs about the same."""
        for source in map(cgmh.Source.of, rows):
            state, rng = source.words, random.Random(0)
            for _ in range(steps):
                state = literal.step(source, state, 1.0, rng)

    costs = {"Neon": ours / (CHAINS * STEPS), f"literal ({steps} steps of each row)": timed(sample)[0] / steps}
    title = f"CGMH, {MLM} and {LM}: {len(rows)} ComVE rows, {CHAINS} chains of {STEPS} steps"
    versus(title, "Seconds a step", {name: each / len(rows) for name, each in costs.items()})
