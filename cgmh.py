"""Phase I with no demonstrations (Section 2.2, Appendix B): edit the statement by Metropolis-Hastings sampling.

    python cgmh.py data/comve/test.jsonl -o hints.jsonl

A chain replaces, inserts and deletes words. A masked language model picks where (Eq. 1) and proposes what; the target
is fluency under a causal one (Eq. 2), less a cost for each word edited. Adds `instantiations`: the best sentences that
the chains visit.
"""

import functools
import math
import random
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

lazy from nltk import edit_distance

from neon import UserError
from neon.data.rows import Result, Row, text_of
from neon.data.words import content, words
from neon.lm import hub
from neon.lm.completion import seeds_for
from neon.process import may_have_gpu
from neon.running import cli, flags
from neon.running.inputs import RowSettings, input_rows
from neon.running.stages import Stage, run
from neon.settings import Given, option, setting
lazy from neon.lm.local import edit_scores

ACTIONS = {"replace": 0.7, "insert": 0.2, "delete": 0.1}  # Appendix B
EDIT_COST = 2.0  # nats for each word edited; without it a chain forgets its source and drifts to short, bland text
MAX_WORDS = 100

type State = tuple[str, ...]
# A chain is a generator. It yields (question, subject) and is sent the answer, so that the questions of all chains of
# all rows can be answered in one batch:
#   ("positions", state)      Eq. 1's probability for each word, and last for the end of the sentence
#   ("fluency", state)        the log of Eq. 2
#   ("proposal", (left, right))  a distribution over the word between them: .draw(rng) and .logprob(word)
type Question = tuple[str, Any]


@dataclass(frozen=True, kw_only=True)
class Settings(RowSettings):
    """The two models are keyed and recorded with their revisions, and the preset through the steps that it sets."""

    mlm: str = option("FacebookAI/roberta-large", "The masked model that proposes edits.")
    lm: str = option("openai-community/gpt2-large", "The causal model that scores fluency.")
    preset: Literal["paper"] | None = option(None, "Take as many steps as the paper.")
    n: int = setting(5, "How many instantiations to keep for a row.", within=(1, 100))
    chains: int = setting(5, "How many chains to run for a row.", within=(1, 100))
    steps: int = setting(25, "How many steps a chain takes.", within=(1, 5000))
    seed: int = setting(0, "Decides every random draw.")
    quantize: Literal["none", "8bit"] = setting("8bit", "The precision of both models. A GPU and the preset take none.")

    @classmethod
    def defaults(cls, given: Given) -> Settings:
        if "preset" in given:
            return cls(steps=50, quantize="none")
        return cls(quantize="none") if may_have_gpu() else cls()


@dataclass(frozen=True)
class Source:
    premise: str  # frozen, before the sentence
    words: State
    end: str  # frozen, after it
    shortest: int
    longest: int

    @classmethod
    def of(cls, row: Row) -> Source:
        premise, statement = text_of(row)
        body = statement.rstrip(" .!?") or statement
        state = tuple((body.capitalize() if body.isupper() else body[0].upper() + body[1:]).split())
        if len(state) > MAX_WORDS:
            raise UserError(f"row {row['id']}: {len(state)} words; the limit for CGMH is {MAX_WORDS}")
        end = statement[-1] if statement[-1] in "!?" else "."
        return cls(premise, state, end, max(min(3, len(state)), len(state) - 2), len(state) + 3)

    def distance(self, state: State) -> int:
        return int(edit_distance(self.words, state))


def actions(source: Source, state: State, i: int) -> dict[str, float]:
    """Each action's probability at position i, after the boundary rules. At the end, only an insertion is possible."""
    possible = {
        "replace": i < len(state),
        "insert": len(state) < source.longest,
        "delete": i < len(state) and len(state) > source.shortest,
    }
    total = sum(weight for action, weight in ACTIONS.items() if possible[action])
    return {action: weight / total for action, weight in ACTIONS.items() if possible[action]}


def accept(rng: random.Random, **log_ratios: float) -> bool:
    chance = math.exp(min(0.0, sum(log_ratios.values())))
    return rng.choices([True, False], [chance, 1 - chance])[0]


def step(source: Source, state: State, beta: float, rng: random.Random) -> Generator[Question, Any, State]:
    """One transition, whose stationary distribution is the target to the power beta."""
    positions = yield "positions", state
    [i] = rng.choices(range(len(positions)), positions)
    if not (forward := actions(source, state, i)):
        return state
    [action] = rng.choices(list(forward), list(forward.values()))

    # An edit and its reverse leave the same words on either side, so one masked pass gives both proposals.
    left, right = state[:i], state[i + (action != "insert") :]
    proposal = yield "proposal", (left, right)
    old, new = state[i : len(state) - len(right)], () if action == "delete" else (proposal.draw(rng),)
    if (edited := left + new + right) == state:
        return state
    reverse = {"replace": "replace", "insert": "delete", "delete": "insert"}[action]

    # Two tests in a row keep detailed balance, and the costly positions of the edited sentence wait for the second.
    gain = (yield "fluency", edited) - (yield "fluency", state)
    if not accept(
        rng,
        target=beta * (gain - EDIT_COST * (source.distance(edited) - source.distance(state))),
        action=math.log(actions(source, edited, i)[reverse] / forward[action]),
        word=sum(map(proposal.logprob, old)) - sum(map(proposal.logprob, new)),
    ):
        return state
    return edited if accept(rng, position=math.log((yield "positions", edited)[i] / positions[i])) else state


def chain(source: Source, steps: int, seed: int) -> Generator[Question, Any, dict[State, float]]:
    """The states that one chain visits, with their fluency. The target sharpens as in the authors' runs."""
    rng, state = random.Random(seed), source.words
    visited = {state: (yield "fluency", state)}
    for t in range(steps):
        state = yield from step(source, state, 0.95 ** -(t // 5), rng)
        visited[state] = yield "fluency", state
    return visited


def run_together(chains: Sequence[tuple[Source, Generator[Question, Any, Any]]], scorer: Any) -> list[Any]:
    """Advance all chains, always answering the kind of question that most of them wait on. None is asked twice."""
    known: dict[tuple[str, Source, Any], Any] = {}
    waiting = {i: next(each) for i, (_, each) in enumerate(chains)}
    results = {}
    while waiting:
        kinds = [kind for kind, _ in waiting.values()]
        kind = max(kinds, key=kinds.count)
        asked = list(dict.fromkeys((chains[i][0], subject) for i, (its, subject) in waiting.items() if its == kind))
        answers = getattr(scorer, kind)(asked)
        known.update(zip(((kind, *each) for each in asked), answers, strict=True))
        for i in list(waiting):
            source, each = chains[i]
            try:
                while (key := (waiting[i][0], source, waiting[i][1])) in known:
                    waiting[i] = each.send(known[key])
            except StopIteration as finished:
                results[i] = finished.value
                del waiting[i]
    return [results[i] for i in range(len(chains))]


def best(source: Source, visited: dict[State, float], count: int) -> list[str]:
    """Distinct sentences that are new and, if there are any such, no less fluent than the source."""
    original = " ".join(source.words)
    # Scaled to the source's length, the stop and the end of text included: plain totals favour short sentences.
    fluency = {state: total / (len(state) + 2) * (len(source.words) + 2) for state, total in visited.items()}

    def rank(state: State) -> tuple[bool, float]:
        mends_nothing = content(original) <= content(" ".join(state))
        return mends_nothing, -round(fluency[state] - EDIT_COST * source.distance(state), 3)

    found: dict[tuple[str, ...], State] = {}
    for state in sorted(visited, key=rank):
        if (spelling := words(" ".join(state))) != words(original):
            found.setdefault(tuple(spelling), state)
    kept = [state for state in found.values() if fluency[state] >= fluency[source.words]] or list(found.values())[:1]
    return [(text[0].upper() + text[1:]).rstrip(",;:") + source.end for text in map(" ".join, kept[:count])]


def instantiate(rows: list[Row], settings: Settings) -> list[Result]:
    scorer = edit_scores.EditScorer(settings.mlm, settings.lm, settings.quantize)
    sources = [Source.of(row) for row in rows]
    chains = [
        (source, chain(source, settings.steps, seed))
        for row, source in zip(rows, sources, strict=True)
        for seed in seeds_for(row, settings.seed, settings.chains)
    ]
    visits, results = iter(run_together(chains, scorer)), []
    for row, source in zip(rows, sources, strict=True):
        visited = {state: fluency for _ in range(settings.chains) for state, fluency in next(visits).items()}
        found = best(source, visited, settings.n)
        degraded = {"rows with fewer instantiations than asked for": len(found) < settings.n}
        results.append(Result(row, {"instantiations": found}, degraded, scorer.lm.precision))
    return results


def check_length(row: Row, settings: Settings) -> None:
    edit_scores.check_length(row["id"], Source.of(row), settings.mlm, settings.lm)


def stage(settings: Settings) -> Stage:
    return Stage(
        script=__file__,
        settings=settings,
        compute=functools.partial(instantiate, settings=settings),
        key=text_of,
        check=functools.partial(check_length, settings=settings),
        batch_size=64 if may_have_gpu() else 10,
        models={"mlm": hub.identity(settings.mlm), "lm": hub.identity(settings.lm)},
        reads=hub.files(settings.mlm) + hub.files(settings.lm),
    )


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    rows = input_rows(settings)
    for row in rows:
        Source.of(row)  # one that is too long is refused before any model is sought
    run([stage(settings)], rows, settings)


if __name__ == "__main__":
    main()
