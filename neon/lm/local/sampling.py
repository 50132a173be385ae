"""Choose each sample's next token, and know when the sample has ended."""

import functools
import random
import statistics
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from neon import UserError
from neon.lm.completion import Completion, Request, first_line

MAX_BLANKS = 3  # tokens of white space that may come before an answer
ROWS_AT_ONCE = 64  # of logits that are normalised: a whole pass's copy would take a quarter of a gigabyte


class Vocabulary:
    def __init__(self, tokenizer: Any, size: int, end_tokens: list[int]) -> None:
        self.tokenizer, self.size = tokenizer, size
        special = [token for token, added in tokenizer.get_added_tokens_decoder().items() if added.special]
        self.ends = sorted(token for token in {*special, *end_tokens} if token < size)
        self.thoughts = [token for token in [tokenizer.token_to_id("<think>")] if token is not None and token < size]

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    @functools.cached_property
    def texts(self) -> list[str]:
        return list(self.tokenizer.decode_batch([[token] for token in range(self.size)]))

    @functools.cached_property
    def blanks(self) -> list[int]:
        return [token for token, text in enumerate(self.texts) if not text.strip()]

    @functools.cached_property
    def line_breaks(self) -> list[int]:
        return [token for token in self.blanks if "\n" in self.texts[token]]


class Sample:
    def __init__(self, request: Request, seed: int | None, vocabulary: Vocabulary) -> None:
        self.request, self.vocabulary = request, vocabulary
        self.rng = None if seed is None or request.temperature == 0 else random.Random(seed)
        self.tokens: list[int] = []
        self.logprobs: list[float] = []
        self.text, self.ended = "", False

    @property
    def done(self) -> bool:
        return self.ended or len(self.tokens) == self.request.max_tokens

    def banned(self) -> list[int]:
        """An answer may not be empty, or reasoning. After a label, a line break would begin the next example."""
        if self.text:
            return []
        never_first = self.vocabulary.ends + self.vocabulary.thoughts
        if len(self.tokens) >= min(MAX_BLANKS, self.request.max_tokens - 1):
            return never_first + self.vocabulary.blanks
        return never_first + (self.vocabulary.line_breaks if self.request.stops else [])

    def take(self, token: int, logprob: float) -> None:
        self.tokens.append(token)
        self.logprobs.append(logprob)
        if token in self.vocabulary.ends:
            self.ended = True
        else:
            self.text, self.ended = first_line(self.vocabulary.decode(self.tokens), self.request.stops)

    def completion(self) -> Completion:
        return Completion(self.text, statistics.fmean(self.logprobs), cut=not self.ended)


class Draft:
    """Guesses at a sample's next tokens, from a text that it probably repeats. One pass checks them all."""

    AHEAD, TOKENS = 8, 24  # in one step, and in all

    def __init__(self, tokens: Sequence[int]) -> None:
        self.tokens, self.left = list(tokens), self.TOKENS

    def after(self, written: Sequence[int]) -> list[int]:
        """What follows the last token written, where the text has it. Of several places, the one as far along."""
        starts = [i + 1 for i, token in enumerate(self.tokens) if token == written[-1]] if written else [0]
        start = min(starts, key=lambda i: abs(i - len(written)), default=len(self.tokens))
        guess = self.tokens[start : start + min(self.AHEAD, self.left)]
        self.left -= len(guess)
        return guess


def normalizers(logits: Tensor) -> Tensor:
    """The log of each row's softmax denominator. `logsumexp` would sum one row in another order than many."""
    totals = torch.cat([rows.amax(-1) - rows.log_softmax(-1).amax(-1) for rows in logits.split(ROWS_AT_ONCE)])
    if not totals.isfinite().all():
        raise UserError(
            "the model's logits are not finite; if it runs in half precision, use --dtype bfloat16 or float32"
        )
    return totals


def nucleus(probs: Tensor, rows: list[int], top_p: list[float], rngs: list[random.Random]) -> list[int]:
    """One token for each entry of `rows`, from that row of probs [rows, vocabulary], cut to its top-p nucleus.

    Exact, with no sorting: draw from the whole distribution, and draw again while the tokens that are likelier than
    the one drawn already fill the nucleus.
    """
    cumulative = probs.cumsum(-1)
    tokens, waiting = [0] * len(rows), list(range(len(rows)))
    while waiting:
        columns: dict[int, list[float]] = {rows[i]: [] for i in waiting}
        place = []
        for i in waiting:
            place.append(len(columns[rows[i]]))
            columns[rows[i]].append(1 - rngs[i].random())  # in (0, 1], so never a token of probability 0
        width = max(place) + 1
        draws = probs.new_tensor([(columns.get(row, []) + [1.0] * width)[:width] for row in range(len(probs))])
        row = torch.tensor([rows[i] for i in waiting], device=probs.device)
        drawn = torch.searchsorted(cumulative, draws * cumulative[:, -1:])[row, place]
        own, limit = probs[row, drawn], probs.new_tensor([top_p[i] for i in waiting])
        outside = own <= 1 - limit  # only so rare a token can be outside the nucleus
        doubtful = probs[row[outside]]
        outside[outside.clone()] = doubtful.where(doubtful > own[outside, None], 0).sum(-1) >= limit[outside]
        for i, token in zip(waiting, drawn.tolist(), strict=True):
            tokens[i] = token
        waiting = [i for i, again in zip(waiting, outside.tolist(), strict=True) if again]
    return tokens


def advance(groups: Sequence[Sequence[Sample]], logits: Tensor) -> None:
    """Give each sample its next token. Samples in groups[i] agree so far, and share logits[i], which is overwritten."""
    totals = normalizers(logits)
    for row, group in enumerate(groups):
        if banned := group[0].banned():
            logits[row, banned] = -torch.inf
    samples = [*group for group in groups]
    rows = [row for row, group in enumerate(groups) for _ in group]
    rngs = {i: sample.rng for i, sample in enumerate(samples) if sample.rng}
    tokens = logits.argmax(-1)[rows] if len(rngs) < len(samples) else torch.zeros(len(rows), dtype=torch.long)
    tokens = tokens.to(logits.device)
    if rngs:
        temperature = logits.new_tensor([max(group[0].request.temperature, 1e-6) for group in groups])
        probs = (logits / temperature[:, None]).softmax(-1)
        drawn = nucleus(probs, [rows[i] for i in rngs], [samples[i].request.top_p for i in rngs], list(rngs.values()))
        tokens[list(rngs)] = tokens.new_tensor(drawn)
    logprobs = logits[rows, tokens] - totals[rows]
    for sample, token, logprob in zip(samples, tokens.tolist(), logprobs.tolist(), strict=True):
        sample.take(token, logprob)
