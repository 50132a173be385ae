"""The models' answers to CGMH's three questions: where to edit, what to write there, and how fluent the result is."""

import functools
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from neon import UserError
from neon.lm import hub
from neon.lm.local import encoders, memory, pretrained
from neon.lm.local.model import local_model

REACH = 8  # words; masking one further away is taken not to change a word's loss, which keeps long sentences affordable
KEEP = 0.02  # the share of proposals that are the source's own words, so that a word of several tokens can come back
type State = tuple[str, ...]
type Tokens = tuple[int, ...]
type Source = Any  # cgmh.Source


@hub.kept()
def whole_words(name: str) -> dict[str, int]:
    """The words that are one token of the masked model."""
    tokenizer = pretrained.tokenizer(name).backend_tokenizer
    texts = [tokenizer.decode([token]).strip() for token in range(tokenizer.get_vocab_size())]
    texts = sorted({text for text in texts if text.isalnum() and (len(text) > 1 or text in "aAI0123456789")})
    encoded = tokenizer.encode_batch([f" {text}" for text in texts], add_special_tokens=False)
    return {text: each.ids[0] for text, each in zip(texts, encoded, strict=True) if len(each.ids) == 1}


def check_length(row_id: object, source: Source, mlm: str, lm: str) -> None:
    text = " ".join((source.premise, *source.words))
    for name in (mlm, lm):
        limit = pretrained.context(name)
        if (length := len(pretrained.tokenizer(name)(text)["input_ids"])) * 1.25 + 8 > limit:
            raise UserError(
                f"row {row_id}: its {length} tokens leave no room for edits in the limit of {limit} of {name}"
            )


class Proposal:
    """The masked model's full softmax over whole words, mixed with the source's own words."""

    def __init__(self, scorer: EditScorer, probs: Tensor, source: State) -> None:
        self.scorer, self.probs, self.source = scorer, probs.numpy(), source

    def draw(self, rng: random.Random) -> str:
        if rng.random() < KEEP:
            return rng.choice(self.source)
        cumulative = self.probs.cumsum(dtype=float)
        return self.scorer.words[cumulative.searchsorted((1 - rng.random()) * cumulative[-1])]

    def logprob(self, word: str) -> float:
        predicted = float(self.probs[self.scorer.index[word]]) if word in self.scorer.index else 0.0
        return math.log((1 - KEEP) * predicted + KEEP * self.source.count(word) / len(self.source))


class EditScorer:
    """For one batch of rows. It keeps the state at each mask of every masked sentence, which edits largely share."""

    def __init__(self, mlm: str, lm: str, quantize: str = "none") -> None:
        self.tokenizer, self.lm = pretrained.tokenizer(mlm), local_model(lm, quantize, None, None)
        self.model, _, self.rounds = encoders.encoder(mlm, "AutoModelForMaskedLM", quantize)
        heads = [module for module in self.model.children() if module is not self.model.base_model]
        if len(heads) != 1:
            raise UserError(f"--mlm {mlm}: only models of the BERT and RoBERTa families can propose edits")
        self.head, self.mask = heads[0], self.tokenizer.mask_token_id
        self.words, self.word_tokens = list(whole_words(mlm)), torch.tensor(list(whole_words(mlm).values()))
        self.index = {word: i for i, word in enumerate(self.words)}
        self.encode = functools.cache(lambda text: tuple(self.tokenizer.encode(text, add_special_tokens=False)))
        self.first, self.last = self.tokenizer.encode("")
        self.states: dict[Tokens, dict[int, Tensor]] = {}
        self.losses: dict[tuple[Tokens, int, int], float] = {}  # by masked sentence, place and hidden token

    def opening(self, source: Source) -> Tokens:
        """Without a premise, a full stop: the first word is then spelled like any other, with a space before it."""
        return (self.first, *self.encode(source.premise or "."))

    def framed(self, source: Source, pieces: Iterable[Tokens]) -> Tokens:
        return (
            *self.opening(source),
            *itertools.chain(*pieces),
            *self.encode(source.end),
            self.last,
        )

    def pieces(self, state: State) -> list[Tokens]:
        return [self.encode(f" {word}") for word in state]

    @torch.inference_mode()
    def logits(self, masks: Sequence[tuple[Tokens, int]]) -> Tensor:
        """[masks, vocabulary]. The output layer runs at the masks only."""
        new = [sentence for sentence in dict.fromkeys(sentence for sentence, _ in masks) if sentence not in self.states]

        def at_masks(group: list[int]) -> Iterator[dict[int, Tensor]]:
            inputs = self.tokenizer.pad({"input_ids": [list(new[i]) for i in group]}, return_tensors="pt")
            for i, hidden in zip(group, self.model.base_model(**inputs.to(memory.device()))[0], strict=True):
                places = [place for place, token in enumerate(new[i]) if token == self.mask]
                yield dict(zip(places, hidden[places], strict=True))

        self.states.update(zip(new, encoders.in_passes(list(map(len, new)), at_masks, self.rounds), strict=True))
        return self.head(torch.stack([self.states[sentence][place] for sentence, place in masks]))

    def proposal(self, asked: Sequence[tuple[Source, tuple[State, State]]]) -> list[Proposal]:
        sentences = [
            self.framed(s, [*self.pieces(left), (self.mask,), *self.pieces(right)]) for s, (left, right) in asked
        ]
        logits = self.logits([(sentence, sentence.index(self.mask)) for sentence in sentences])
        probs = logits[:, self.word_tokens].softmax(-1).cpu()
        return [Proposal(self, row, source.words) for row, (source, _) in zip(probs, asked, strict=True)]

    def masked(self, source: Source, state: State) -> dict[tuple[int, int], list[tuple[Tokens, int, int]]]:
        """[i, j]: what to look up for word j's loss when word i is masked too. [i, j] and [j, i] are one sentence."""
        pieces, table = self.pieces(state), {}
        for j, piece in enumerate(pieces):
            start = len(self.opening(source)) + sum(map(len, pieces[:j]))
            for i in range(max(0, j - REACH), min(len(state), j + REACH + 1)):
                sentence = self.framed(
                    source, [(self.mask,) * len(p) if k in (i, j) else p for k, p in enumerate(pieces)]
                )
                table[i, j] = [(sentence, place, token) for place, token in enumerate(piece, start)]
        return table

    def positions(self, asked: Sequence[tuple[Source, State]]) -> list[list[float]]:
        """Eq. 1, normalised: the sentence's pseudo-perplexity over that of its other words with word i masked."""
        tables = [self.masked(source, state) for source, state in asked]
        new = sorted({key for table in tables for keys in table.values() for key in keys} - self.losses.keys())
        for keys in itertools.batched(new, 1024, strict=False):
            logprobs = self.logits([(sentence, place) for sentence, place, _ in keys]).log_softmax(-1)
            losses = -logprobs[range(len(keys)), [token for _, _, token in keys]]
            self.losses.update(zip(keys, losses.tolist(), strict=True))
        results = []
        for (_, state), table in zip(asked, tables, strict=True):
            n = len(state)
            loss = {pair: sum(self.losses[key] for key in keys) for pair, keys in table.items()}
            whole = sum(loss[j, j] for j in range(n)) / n
            without = [sum(loss.get((i, j), loss[j, j]) for j in range(n) if j != i) / max(1, n - 1) for i in range(n)]
            ratios = [whole - each for each in without] + [0.0]  # the end of the sentence counts as an average word
            results.append(torch.tensor(ratios, dtype=torch.float64).clamp(-50, 50).softmax(0).tolist())
        return results

    def fluency(self, asked: Sequence[tuple[Source, State]]) -> list[float]:
        """Eq. 2, with end-of-text on both sides. A row's sentences share one tree."""
        states = defaultdict(list)
        for source, state in asked:
            states[source].append(state)
        encode, end, queries = self.lm.encode_continuation, pretrained.tokenizer(self.lm.name).eos_token_id, []
        for source, each in states.items():
            texts = [" " * bool(source.premise) + " ".join(state) + source.end for state in each]
            queries.append(((), [end, *encode(source.premise)], [[*encode(text), end] for text in texts]))
        totals = {
            (source, state): sum(logprobs)
            for (source, each), scores in zip(states.items(), self.lm.score_tokens(queries), strict=True)
            for state, logprobs in zip(each, scores, strict=True)
        }
        return [totals[question] for question in asked]
