"""Phase I (Section 2.2): write correct instantiations of each statement, by in-context learning.

    python phase1_generate.py --text "He drinks apple."
    python phase1_generate.py data/comve/test.jsonl -o hints.jsonl --preset paper --demos data/comve/train.jsonl

Adds `instantiations`, best first. The paper's method keeps all -n samples, likeliest first. The default drops those
that copy the statement, repeat another or are still plainly false, so a row may get fewer, and puts the truest first.
"""

import argparse

from neon import cli, phases, plausibility, runs
from neon.completion import Completion, Request, best_first, seeds_for
from neon.engine import Engine
from neon.rows import Row, input_rows
from neon.templates import ROW_SLOTS, Demonstrations, row_values
from neon.words import words

MAX_TOKENS = {"comve": 25, "esnli": 40}  # Section 3.1
STILL_FALSE = -0.5  # log-odds of being true, below which an instantiation is dropped


def max_tokens(args: argparse.Namespace, row: Row) -> int:
    """By default, a long statement leaves room for an instantiation as long as itself."""
    paper = MAX_TOKENS[phases.task(row)]
    return int(args.max_tokens or (paper if args.preset else max(paper, min(len(row["statement"]) // 3 + 5, 200))))


def useful(statement: str, completions: list[Completion]) -> list[Completion]:
    """Without copies of the statement, repeats, and unfinished sentences where there are finished ones."""
    distinct: dict[tuple[str, ...], Completion] = {}
    for completion in completions:
        if words(completion.text) not in ([], words(statement)):
            distinct.setdefault(tuple(words(completion.text)), completion)
    return [completion for completion in distinct.values() if not completion.cut] or list(distinct.values())


def truest_first(completions: list[Completion], odds: list[float]) -> list[Completion]:
    """The best one stays even if it seems false: it still shows where the model would edit."""
    order = sorted(range(len(completions)), key=lambda i: -odds[i])
    return [completions[i] for i in order if i == order[0] or odds[i] >= STILL_FALSE]


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__, cli.ROW_FLAGS + cli.PROMPT_FLAGS + cli.MODEL_FLAGS)
    parser.add_argument("-n", type=cli.number(int, 1, 100), default=5, help="samples a row (default: 5)")
    parser.add_argument("--fresh-demos", action="store_true", help="draw demonstrations anew for each row (slow)")
    parser.set_defaults(temperature=1.0)
    args = parser.parse_args(argv)
    rows = input_rows(args)
    prompts, engine = phases.Prompts(args, ROW_SLOTS), Engine(args)

    def demos(row: Row) -> Demonstrations:
        return prompts.for_row(row, args.template or phases.bundled(args, row, "phase1"))

    def request(row: Row) -> Request:
        seeds: tuple[int | None, ...] = seeds_for(row, args.seed, args.n)
        if not args.preset:
            seeds = (None, *seeds[:-1])  # the greedy one is most often true
        return engine.request(row, row_values(row), demos(row), max_tokens(args, row), seeds)

    def compute(batch: list[Row]) -> list[runs.Result]:
        requests = [request(row) for row in batch]
        kept = [best_first(samples) for samples in engine.complete(requests)]
        if not args.preset:
            kept = [useful(row["statement"], samples) for row, samples in zip(batch, kept, strict=True)]
            odds = plausibility.odds(engine, prompts, batch, [[sample.text for sample in each] for each in kept])
            kept = list(map(truest_first, kept, odds))
        return [
            runs.Result(
                {"instantiations": [sample.text for sample in each]}, phases.degraded(sent, each), engine.precision
            )
            for sent, each in zip(requests, kept, strict=True)
        ]

    def key(row: Row) -> object:
        return phases.prompt_key(row, [demos(row)] + ([] if args.preset else [plausibility.question(prompts, row)]))

    phases.run(__file__, args, rows, engine, prompts, key, lambda row: [request(row)], compute)


if __name__ == "__main__":
    main()
