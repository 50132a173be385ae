"""Phase I (Section 2.2): write correct instantiations of each statement, by in-context learning.

    python phase1_generate.py --text "He drinks apple."
    python phase1_generate.py data/comve/test.jsonl -o hints.jsonl --preset paper --demos data/comve/train.jsonl

Adds `instantiations`, best first. The paper's method keeps all -n samples. The default drops those that copy the
statement or repeat another, so a row may get fewer.
"""

import argparse

from neon import cli, phases, runs
from neon.completion import Completion, Request, best_first, seeds_for
from neon.engine import Engine
from neon.rows import Row, input_rows, text_of
from neon.templates import ROW_SLOTS, row_values
from neon.words import words

MAX_TOKENS = {"comve": 25, "esnli": 40}  # Section 3.1
SHOTS = 16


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


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__, cli.ROW_FLAGS + cli.PROMPT_FLAGS + cli.MODEL_FLAGS)
    parser.add_argument("-n", type=cli.number(int, 1, 100), default=5, help="instantiations a row (default: 5)")
    parser.add_argument("--fresh-demos", action="store_true", help="draw demonstrations anew for each row (slow)")
    parser.set_defaults(temperature=1.0, shots=SHOTS)
    args = parser.parse_args(argv)
    rows = input_rows(args)
    prompts, engine = phases.Prompts(args, ROW_SLOTS, args.shots), Engine(args)

    def request(row: Row) -> tuple[Request, int]:
        demos = prompts.for_row(row, args.template or phases.bundled(args, row, "phase1"))
        prompt, dropped = engine.prompt(row, row_values(row), demos, max_tokens(args, row))
        seeds = seeds_for(row, args.seed, args.n)
        return Request(
            prompt, max_tokens(args, row), seeds, args.temperature, args.top_p, demos.template.labels
        ), dropped

    def compute(batch: list[Row]) -> list[runs.Result]:
        requests, dropped = zip(*map(request, batch), strict=True)
        results = []
        for row, samples, lost in zip(batch, engine.complete(list(requests)), dropped, strict=True):
            kept = best_first(samples) if args.preset else useful(row["statement"], best_first(samples))
            fields = {"instantiations": [completion.text for completion in kept]}
            results.append(runs.Result(fields, phases.degraded(kept, lost), engine.precision))
        return results

    def key(row: Row) -> object:
        return text_of(row), prompts.key(row, args.template or phases.bundled(args, row, "phase1"))

    phases.run(__file__, args, rows, engine, prompts, key, lambda row: request(row)[0].prompt.text, compute)


if __name__ == "__main__":
    main()
