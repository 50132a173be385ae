"""CGMH is a Metropolis-Hastings sampler: its exact transition matrix on a toy model, built from the production step."""

import itertools
import math
import random

import numpy as np
import pytest
from conftest import EXAMPLES
from scipy.sparse.csgraph import connected_components

import cgmh
from benchmarks.editing import Literal
from neon.data.words import words
from neon.lm.local.edit_scores import EditScorer

WORDS = "abc"
STATES = [state for length in (2, 3, 4) for state in itertools.product(WORDS, repeat=length)]
SOURCE, BETA = cgmh.Source("", ("a", "b", "c"), ".", shortest=2, longest=4), 1.3


def distribution(key, size):
    rng = random.Random(str(key))
    weights = [rng.uniform(0.1, 1) for _ in range(size)]
    return [weight / sum(weights) for weight in weights]


class ToyProposal:
    def __init__(self, sides):
        self.probs = distribution(sides, len(WORDS))

    def draw(self, rng):
        return rng.choices(WORDS, self.probs)[0]

    def logprob(self, word):
        return math.log(self.probs[WORDS.index(word)])


class Toy(Literal):
    def __init__(self):
        pass

    def positions(self, source, state):
        return distribution(state, len(state) + 1)

    def proposal(self, source, sides):
        return ToyProposal(sides)

    def fluency(self, source, state):
        return random.Random("".join(state)).uniform(-4, 0)


class Scripted:
    """Stands in for the random generator: makes the given choices, and notes their probability and their siblings."""

    def __init__(self, script, pending):
        self.script, self.pending, self.made, self.probability = script, pending, [], 1.0

    def choices(self, options, weights):
        if len(self.made) == len(self.script):
            self.pending += [[*self.made, i] for i in range(1, len(options))]
            self.script.append(0)
        self.made.append(choice := self.script[len(self.made)])
        self.probability *= weights[choice] / sum(weights)
        return [options[choice]]


def transition_matrix():
    matrix = np.zeros((len(STATES), len(STATES)))
    for row, state in enumerate(STATES):
        pending = [[]]
        while pending:
            rng = Scripted(pending.pop(), pending)
            column = STATES.index(Toy().step(SOURCE, state, BETA, rng))
            matrix[row, column] += rng.probability
    return matrix


def imbalance(matrix):
    target = np.exp([BETA * (Toy().fluency(SOURCE, s) - cgmh.EDIT_COST * SOURCE.distance(s)) for s in STATES])
    flow = target[:, None] / target.sum() * matrix
    return np.abs(flow - flow.T).max()


def test_detailed_balance_and_irreducibility():
    matrix = transition_matrix()
    assert len(STATES) == 117
    assert matrix.sum(1) == pytest.approx(1)
    assert imbalance(matrix) < 1e-15
    assert connected_components(matrix > 0, connection="strong")[0] == 1


@pytest.mark.parametrize("term", ["target", "action", "word", "position"])
def test_every_term_is_needed(monkeypatch, term):
    accept = cgmh.accept
    monkeypatch.setattr(cgmh, "accept", lambda rng, **terms: accept(rng, **terms | {term: 0.0}))
    assert imbalance(transition_matrix()) > 1e-6


@pytest.mark.parametrize("premise", ["", "A horse grazes."])
def test_batched_scores_are_the_literal_ones(tiny, premise):
    source = cgmh.Source.of({"premise": premise, "statement": "The zebra is not a cow"})
    long = cgmh.Source.of({"statement": "The man plays the violin " * 12})
    states = [source.words, ("The", "horse", "is", "a", "cow")]
    asked = [(source, state) for state in states]
    scorer, literal = EditScorer(tiny("roberta"), tiny("gpt2")), Literal(tiny("roberta"), tiny("gpt2"))
    assert scorer.fluency([*asked, (long, long.words)])[:2] == pytest.approx(
        [literal.fluency(*each) for each in asked], abs=1e-3
    )
    for found, each in zip(scorer.positions(asked), asked, strict=True):
        assert found == pytest.approx(literal.positions(*each), abs=1e-5)
    sides = (source.words[:1], source.words[2:])
    [proposal] = scorer.proposal([(source, sides)])
    assert proposal.probs == pytest.approx(literal.proposal(source, sides).probs, abs=1e-5)
    assert sum(math.exp(proposal.logprob(word)) for word in {*scorer.words, *source.words}) == pytest.approx(1)


def test_outputs_are_distinct_sentences_whatever_the_batch(tiny, cli):
    argv = ["cgmh", EXAMPLES / "demo.jsonl", "--mlm", tiny("roberta"), "--lm", tiny("gpt2"), "--steps", 10]
    rows = cli.rows(*argv)
    assert rows == cli.rows(*argv, "--batch-size", 1)
    assert max(len(row["instantiations"]) for row in rows) > 1  # under a random model, some chains never move
    for row in rows:
        assert (
            len({tuple(words(text)) for text in (row["statement"], *row["instantiations"])})
            == len(row["instantiations"]) + 1
        )
    assert "limit for CGMH is 100" in cli.error("cgmh", "--text", "word " * 101)


def test_a_model_that_states_no_context_length_scores_fluency(cli, tiny):
    flags = ["--mlm", tiny("roberta"), "--lm", tiny("alibi"), "--steps", 1, "--chains", 1]
    assert "instantiations" in cli.rows("cgmh", "--text", "The horse plays drums.", *flags)[0]
