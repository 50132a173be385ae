"""Section 3.2: score explanations against their rows' references.

    python evaluate.py neon.jsonl original.jsonl
    python evaluate.py neon.jsonl --metrics bleu,rouge_l --json --per-row scored.jsonl

Scores are from 0 to 100, with 95% bootstrap intervals. Two controls that only repeat the statement stand in every
table: a system must beat them to have shown anything. Later files are tested against the first, row by row.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from neon import UserError, cli, metrics, runs
from neon.files import json_line, name_of
from neon.rows import Row, read_rows, same_rows


def metric_list(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in metrics.TITLES]:
        raise argparse.ArgumentTypeError(f"unknown metric {unknown[0]!r}; choose from {', '.join(metrics.TITLES)}")
    return [name for name in metrics.TITLES if name in names]


def evaluate(files: dict[str, list[Row]], args: argparse.Namespace, journal: runs.Journal) -> list[dict[str, Any]]:
    """A summary of each file. Also sets `scores` on every row."""
    import numpy as np

    from neon.bootstrap import RESAMPLES, corpus_score, estimate

    variants = {name: "pooled_rouge_l" if name == "rouge_l" and args.py_rouge else name for name in args.metrics}
    signature = f"{metrics.signature(variants.values())}|bootstrap:{RESAMPLES},seed{args.seed}"
    systems = {
        (name, control): [metrics.item(row, control) for row in rows]
        for name, rows in files.items()
        for control in (None, *metrics.CONTROLS)
    }
    for rows in files.values():
        for row in rows:
            row["scores"] = {}
    estimates = {}
    for metric, variant in variants.items():
        tables = dict(zip(systems, metrics.statistics(variant, list(systems.values()), journal), strict=True))
        estimates[metric] = {system: estimate([table], args.seed) for system, table in tables.items()}
        for name, rows in files.items():
            for row, score in zip(rows, corpus_score(np.array(tables[name, None])).tolist(), strict=True):
                row["scores"][metric] = round(score, 2)

    def scores(system: tuple[str, str | None]) -> dict[str, Any]:
        values = {metric: round(each[system].value, 2) for metric, each in estimates.items()}
        return values | {"intervals": {metric: each[system].interval for metric, each in estimates.items()}}

    first, summaries = next(iter(files)), []
    for name, rows in files.items():
        summary = {"file": name, "n": len(rows), **scores((name, None))}
        summary["empty"] = sum(not each.explanation for each in systems[name, None])
        summary["controls"] = {control: scores((name, control)) for control in metrics.CONTROLS}
        if name != first and not args.unpaired:
            tests = {metric: (each[name, None] - each[first, None]).as_test() for metric, each in estimates.items()}
            summary["paired"] = {"against": first, **tests}
        summaries.append(summary | {"signature": signature})
    return summaries


def table(summaries: list[dict[str, Any]], names: list[str]) -> str:
    def cells(scores: dict[str, Any]) -> list[str]:
        return ["{:.2f} [{:.1f}, {:.1f}]".format(scores[name], *scores["intervals"][name]) for name in names]

    lines = [["", "n", *(metrics.TITLES[name] for name in names)]]
    for summary, following in zip(summaries, [*summaries[1:], {}], strict=True):
        empty = f" ({summary['empty']} empty)" if summary["empty"] else ""
        lines.append([summary["file"] + empty, str(summary["n"]), *cells(summary)])
        if paired := summary.get("paired"):
            lines.append(
                ["  minus the first", "", *("{difference:+.2f}, p={p:.3f}".format(**paired[name]) for name in names)]
            )
        if summary["controls"] != following.get("controls"):
            for control, scores in summary["controls"].items():
                lines.append([metrics.CONTROLS[control][0], str(summary["n"]), *cells(scores)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)


def write_per_row(files: dict[str, list[Row]], args: argparse.Namespace, signature: str) -> None:
    """Rows of several files get `system`: the file's stem, or its whole name where stems repeat."""
    stems = {name: Path(name).stem for name in files}
    systems = stems if len(set(stems.values())) == len(files) else {name: name for name in files}
    rows = [row | ({"system": systems[name]} if len(files) > 1 else {}) for name in files for row in files[name]]
    earlier = runs.earlier_stages(args.per_row, next(iter(args.files), None), "evaluate.py")
    runs.write_rows(rows, args.per_row, {"script": "evaluate.py", "signature": signature, **earlier})


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__, ("--limit", "--seed"))
    parser.add_argument("files", nargs="*", type=Path, help="rows with `explanation` and `references` (default: stdin)")
    parser.add_argument("--metrics", type=metric_list, default=list(metrics.TITLES), help=",".join(metrics.TITLES))
    parser.add_argument("--json", action="store_true", help="print one JSON object for each file")
    parser.add_argument("--per-row", type=Path, metavar="FILE", help="write the rows with their `scores`, resumably")
    parser.add_argument(
        "--unpaired", action="store_true", help="no paired tests, so that files may hold different rows"
    )
    parser.add_argument("--py-rouge", action="store_true", help="the inflated ROUGE-L that the paper probably reports")
    args = parser.parse_args(argv)
    if not args.files and sys.stdin.isatty():
        raise UserError("no input: give one or more files (see --help)")

    need = ["explanation"] + (["references"] if args.metrics != ["restated"] else [])
    files = {name_of(path): read_rows(path, args.limit, need) for path in args.files or [None]}
    if args.per_row:
        runs.check_output(args.per_row)
        if len(files) > 1 or args.limit:
            runs.refuse_to_replace(args.per_row, args.files or [None])
    try:
        ordered = (
            {name: same_rows({name: rows})[name] for name, rows in files.items()} if args.unpaired else same_rows(files)
        )
    except UserError as error:
        raise UserError(f"{error}. To score them apart, use --unpaired") from None

    with runs.journal_for(args.per_row) as journal:
        summaries = evaluate(ordered, args, journal)
        if args.per_row:
            write_per_row(files, args, summaries[0]["signature"])
    if args.json:
        sys.stdout.writelines(map(json_line, summaries))
    else:
        print(f"{table(summaries, args.metrics)}\n\n{summaries[0]['signature']}")


if __name__ == "__main__":
    main()
