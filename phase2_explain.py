"""Phase II (Section 2.3): explain each statement by its difference from its instantiations.

    python phase1_generate.py --text "He drinks apple." | python phase2_explain.py
    python phase2_explain.py hints.jsonl -o neon.jsonl --preset paper

Adds `conflict` (the words where the statement goes wrong), `explanation` and the `prompt` that gave it. With --preset
paper or --template, a row gets one prompt and one answer. The default pools answers written without hints and one for
each hint, and picks the best. Without the preset, `seems_true` flags a statement that the model believes, and its
explanation is hedged.
"""

from collections.abc import Sequence
from typing import NamedTuple

from neon import UserError, cli, phases, plausibility, runs
from neon.completion import Completion, Request, seeds_for
from neon.conflict import conflict
from neon.engine import Engine
from neon.rows import Row, input_rows, text_of, tidy
from neon.templates import HINT_SLOTS, ROW_SLOTS, Demonstrations, row_values
from neon.words import content, new_words

SEEMS_TRUE = {"comve": 1.0, "esnli": 0.0}  # log-odds; docs/results.md has what they catch and cost
HEDGE = "Possibly true. If not: "


class Draft(NamedTuple):
    """One prompt of a row, and the answers to draw from it. A seed of None is greedy."""

    demos: Demonstrations
    hints: list[str]
    seeds: tuple[int | None, ...]


def merit(
    answer: Completion, others: Sequence[Completion], statement: str, conflicting: list[str]
) -> tuple[bool, float]:
    """First, a whole sentence. Then one that others agree with, gives a reason, names the conflict, and is likely."""
    from neon.overlap import rouge_l

    named, added = content(" ".join(conflicting)), new_words(answer.text, statement)
    agreement = rouge_l(answer.text, [other.text for other in others])
    reason = 0.4 * bool(added) - 0.03 * len(added)  # each further word is one more chance to be false
    mention = len(named & content(answer.text)) / max(1, len(named))
    score = agreement + reason + 0.3 * mention + 0.2 * (answer.logprob or 0.0)
    return bool(answer.text) and not answer.cut, round(score, 4)


def best(answers: list[Completion], statement: str, conflicting: list[str]) -> int:
    if len(answers) == 1:
        return 0
    return max(
        range(len(answers)), key=lambda i: merit(answers[i], answers[:i] + answers[i + 1 :], statement, conflicting)
    )


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__, cli.ROW_FLAGS + cli.PROMPT_FLAGS + cli.MODEL_FLAGS)
    parser.add_argument("-n", type=cli.number(int, 0), help="hints used: 0 is Original, 1 is Top-1 (pool: 1; else 5)")
    parser.add_argument(
        "--samples", type=cli.number(int, 0, 100), default=3, help="sampled answers in the pool (default: 3)"
    )
    parser.set_defaults(max_tokens=30)
    args = parser.parse_args(argv)
    prompts, pooled = phases.Prompts(args, ROW_SLOTS + HINT_SLOTS), not (args.preset or args.template)
    needs_hints = prompts.template(args.template).uses(*HINT_SLOTS) if args.template else args.preset and args.n != 0
    if needs_hints and args.n == 0:
        raise UserError(f"{args.template} has a slot for hints, and -n 0 gives none")
    phases.import_while_waiting(args)
    rows = input_rows(args, need=["instantiations"] if needs_hints or args.n else [])
    args.n = (1 if pooled else 5) if args.n is None else args.n
    args.temperature = (0.8 if pooled else 0.0) if args.temperature is None else args.temperature
    engine = Engine(args)

    def instantiations(row: Row) -> list[str]:
        return list(filter(None, map(tidy, row.get("instantiations") or []))) if args.n else []

    def drafts(row: Row) -> list[Draft]:
        def demos(name: str) -> Demonstrations:
            return prompts.for_row(row, args.template or phases.bundled(args, row, name))

        hints = instantiations(row)[: args.n]
        if not pooled:
            return [Draft(demos("neon" if hints else "original"), hints, seeds_for(row, args.seed, 1))]
        unhinted = Draft(demos("original"), [], (None, *seeds_for(row, args.seed, args.samples)))
        return [unhinted, *(Draft(demos("neon"), [hint], (None,)) for hint in hints)]

    def requests(row: Row) -> list[Request]:
        conflicting = conflict(text_of(row)[1], instantiations(row))
        return [
            engine.request(row, row_values(row, hints, conflicting), demos, args.max_tokens, seeds)
            for demos, hints, seeds in drafts(row)
        ]

    def explain(row: Row, pool: list[tuple[Request, Completion]], odds: float | None) -> runs.Result:
        statement = text_of(row)[1]
        conflicting = conflict(statement, instantiations(row))
        sent, answer = pool[best([answer for _, answer in pool], statement, conflicting)]
        flag = {} if odds is None else {"seems_true": odds > SEEMS_TRUE[phases.task(row)]}
        text = HEDGE + answer.text if flag.get("seems_true") else answer.text
        fields = {"conflict": conflicting, **flag, "explanation": text, "prompt": sent.prompt.text}
        unhinted = {"rows with no instantiation": int(bool(args.n) and not instantiations(row))}
        return runs.Result(fields, phases.degraded(sent, [answer]) | unhinted, engine.precision)

    def compute(batch: list[Row]) -> list[runs.Result]:
        sent = [requests(row) for row in batch]
        answers = iter(engine.complete([request for each in sent for request in each]))
        pools = [[(request, answer) for request in each for answer in next(answers)] for each in sent]
        if args.preset:
            return [explain(row, pool, None) for row, pool in zip(batch, pools, strict=True)]
        odds = plausibility.odds(engine, prompts, batch, [[row["statement"]] for row in batch])
        return [explain(row, pool, own) for row, pool, [own] in zip(batch, pools, odds, strict=True)]

    def key(row: Row) -> object:
        used = [draft.demos for draft in drafts(row)] + ([] if args.preset else [plausibility.question(prompts, row)])
        return instantiations(row), pooled, phases.prompt_key(row, used)

    phases.run(__file__, args, rows, engine, prompts, key, requests, compute)


if __name__ == "__main__":
    main()
