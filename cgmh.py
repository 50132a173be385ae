"""Phase I with no demonstrations (Section 2.2, Appendix B): edit the statement by Metropolis-Hastings sampling.

    python cgmh.py data/comve/test.jsonl -o hints.jsonl

A chain replaces, inserts and deletes words. A masked language model picks where (Eq. 1) and proposes what; the target
is fluency under a causal one (Eq. 2), less a cost for each word edited. Adds `instantiations`: the best sentences that
the chains visit.
"""

import argparse
import functools
import math
import random
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from neon import UserError, cli, hub, runs
from neon.completion import seeds_for
from neon.rows import Row, input_rows, text_of
from neon.words import content, words

ACTIONS = {"replace": 0.7, "insert": 0.2, "delete": 0.1}  # Appendix B
EDIT_COST = 2.0  # nats for each word edited; without it a chain forgets its source and drifts to short, bland text
MAX_WORDS = 100

State = tuple[str, ...]
# A chain is a generator. It yields (question, subject) and is sent the answer, so that the questions of all chains of
# all rows can be answered in one batch:
#   ("positions", state)      Eq. 1's probability for each word, and last for the end of the sentence
#   ("fluency", state)        the log of Eq. 2
#   ("proposal", (left, right))  a distribution over the word between them: .draw(rng) and .logprob(word)
Question = tuple[str, Any]


@dataclass(frozen=True)
class Source:
    premise: str  # frozen, before the sentence
    words: State
    end: str  # frozen, after it
    shortest: int
    longest: int

    @classmethod
    def of(cls, row: Row) -> "Source":
        premise, statement = text_of(row)
        body = statement.rstrip(" .!?") or statement
        state = tuple((body.capitalize() if body.isupper() else body[0].upper() + body[1:]).split())
        if len(state) > MAX_WORDS:
            raise UserError(f"row {row['id']}: {len(state)} words; the limit for CGMH is {MAX_WORDS}")
        end = statement[-1] if statement[-1] in "!?" else "."
        return cls(premise, state, end, max(min(3, len(state)), len(state) - 2), len(state) + 3)

    def distance(self, state: State) -> int:
        from nltk import edit_distance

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


def run_together(chains: Sequence[tuple[Source, Generator[Question, Any, Any]]], answer: Any) -> list[Any]:
    """Advance all chains, always answering the kind of question that most of them wait on. None is asked twice."""
    known: dict[tuple[str, Source, Any], Any] = {}
    waiting = {i: next(each) for i, (_, each) in enumerate(chains)}
    results = {}
    while waiting:
        kinds = [kind for kind, _ in waiting.values()]
        kind = max(kinds, key=kinds.count)
        asked = list(dict.fromkeys((chains[i][0], subject) for i, (its, subject) in waiting.items() if its == kind))
        known.update(zip(((kind, *each) for each in asked), answer(kind, asked), strict=True))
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


def instantiate(args: argparse.Namespace, batch: list[Row]) -> list[runs.Result]:
    from neon.edit_scores import EditScorer

    scorer, sources = EditScorer(args.mlm, args.lm), [Source.of(row) for row in batch]
    chains = [
        (source, chain(source, args.steps, seed))
        for row, source in zip(batch, sources, strict=True)
        for seed in seeds_for(row, args.seed, args.chains)
    ]
    visits = run_together(chains, lambda kind, asked: getattr(scorer, kind)(asked))
    results = []
    for i, source in enumerate(sources):
        visited = {
            state: fluency for each in visits[i * args.chains :][: args.chains] for state, fluency in each.items()
        }
        found = best(source, visited, args.n)
        degraded = {"rows with fewer instantiations than asked for": int(len(found) < args.n)}
        results.append(runs.Result({"instantiations": found}, degraded, scorer.lm.precision))
    return results


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__, (*cli.ROW_FLAGS, "--seed", "--preset"))
    parser.add_argument("--mlm", default="FacebookAI/roberta-large", help="proposes edits (default: %(default)s)")
    parser.add_argument("--lm", default="openai-community/gpt2-large", help="scores fluency (default: %(default)s)")
    parser.add_argument("-n", type=cli.number(int, 1, 100), default=5, help="instantiations a row (default: 5)")
    parser.add_argument("--chains", type=cli.number(int, 1, 100), default=5, help="chains a row (default: 5)")
    parser.add_argument("--steps", type=cli.number(int, 1, 5000), help="steps a chain (default: 25; paper: 50)")
    args = parser.parse_args(argv)
    args.steps = args.steps or (50 if args.preset else 25)
    rows = input_rows(args)
    for row in rows:
        Source.of(row)

    def check(row: Row) -> None:
        from neon.edit_scores import check_length

        check_length(row["id"], Source.of(row), args.mlm, args.lm)

    settings = {name: getattr(args, name) for name in ("n", "chains", "steps", "seed")}
    settings |= {"mlm": hub.identity(args.mlm), "lm": hub.identity(args.lm)}
    batch_size = 64 if hub.may_have_gpu() else 10
    runs.run(
        runs.Stage(__file__, settings, text_of, functools.partial(instantiate, args), batch_size, check), rows, args
    )


if __name__ == "__main__":
    main()
