"""Phase II (Section 2.3): explain each statement by its difference from its instantiations.

    python phase1_generate.py --text "He drinks apple." | python phase2_explain.py
    python phase2_explain.py hints.jsonl -o neon.jsonl --preset paper

Adds `explanation`, the `prompt` as sent, and `conflict`: the words of the statement where it goes wrong.
"""

from pathlib import Path

from neon import UserError, cli, phases, runs
from neon.completion import Request, seeds_for
from neon.conflict import conflict
from neon.engine import Engine
from neon.rows import Row, input_rows, text_of, tidy
from neon.templates import HINT_SLOTS, ROW_SLOTS, row_values


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__, cli.ROW_FLAGS + cli.PROMPT_FLAGS + cli.MODEL_FLAGS)
    parser.add_argument(
        "-n", type=cli.number(int, 0), help="instantiations to use: 0 is Original, 1 is Top-1 (default: 5)"
    )
    parser.set_defaults(temperature=0.0, max_tokens=30, shots=16)
    args = parser.parse_args(argv)
    rows = input_rows(args, need=["instantiations"] if args.n or (args.preset and args.n is None) else [])
    args.n = 5 if args.n is None else args.n
    prompts = phases.Prompts(args, ROW_SLOTS + HINT_SLOTS, args.shots)
    if args.template and not args.n and prompts.template(args.template).uses(*HINT_SLOTS):
        raise UserError(f"{args.template} has a slot for hints, and -n 0 gives none")
    engine = Engine(args)

    def hints(row: Row) -> list[str]:
        return list(filter(None, map(tidy, row.get("instantiations") or [])))[: args.n]

    def template(row: Row) -> Path:
        return args.template or phases.bundled(args, row, "neon" if hints(row) else "original")

    def request(row: Row) -> tuple[Request, int]:
        demos = prompts.for_row(row, template(row))
        values = row_values(row, hints(row), conflict(text_of(row)[1], hints(row)))
        prompt, dropped = engine.prompt(row, values, demos, args.max_tokens)
        seeds = seeds_for(row, args.seed, 1)
        return Request(prompt, args.max_tokens, seeds, args.temperature, args.top_p, demos.template.labels), dropped

    def compute(batch: list[Row]) -> list[runs.Result]:
        requests, dropped = zip(*map(request, batch), strict=True)
        results = []
        for row, sent, [answer], lost in zip(batch, requests, engine.complete(list(requests)), dropped, strict=True):
            fields = {
                "conflict": conflict(text_of(row)[1], hints(row)),
                "explanation": answer.text,
                "prompt": sent.prompt.text,
            }
            degraded = phases.degraded([answer], lost) | {"rows with no instantiation": int(args.n and not hints(row))}
            results.append(runs.Result(fields, degraded, engine.precision))
        return results

    def key(row: Row) -> object:
        return text_of(row), hints(row), prompts.key(row, template(row))

    phases.run(__file__, args, rows, engine, prompts, key, lambda row: request(row)[0].prompt.text, compute)


if __name__ == "__main__":
    main()
