"""Section 3.2: score explanations, with or without references, and verdicts against their labels.

    python evaluate.py neon.jsonl original.jsonl
    python evaluate.py neon.jsonl --metrics bleu,rouge_l --json --per-row scored.jsonl

Scores are from 0 to 100, with 95% bootstrap intervals. Two controls that only repeat the statement stand in every
table: a system must beat them to have shown anything. Later files are tested against the first, row by row.
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neon import UserError
from neon.data.files import json_line
from neon.data.reading import read_runs, rows_from
from neon.data.rows import Row, in_fixed_order, label_of, refuse_other_gold, same_rows, system_of, updated
from neon.running import cli, flags
from neon.running.inputs import POSITIVE, ReadSettings
from neon.running.journal import Journal, journal_for
from neon.running.output import STANDARD_INPUT, check_output, refuse_to_replace, write_rows
from neon.scoring.bootstrap import RESAMPLES, Estimate, estimate, p_value, paired_test
from neon.scoring.items import CONTROLS, Statistics, item
from neon.scoring.metrics import (
    METRICS,
    OF_EXPLANATIONS,
    PY_ROUGE,
    Metric,
    applicable,
    metric_list,
    signature,
    statistics,
)
from neon.settings import option, setting

type Files = dict[str, list[Row]]  # by name
type Summary = dict[str, Any]
type Tables = dict[str, Statistics]  # by metric


@dataclass(frozen=True, kw_only=True)
class Settings(ReadSettings):
    files: tuple[Path, ...] = option((), "Rows with `explanation`, else standard input.", positional=True)
    metrics: tuple[str, ...] = setting(
        (), f"Some of {','.join(METRICS)}. The default is all that apply.", parse=metric_list
    )
    json: bool = option(False, "Print one JSON object for each file.")
    per_row: Path | None = option(None, "Write the rows with their `scores`, resumably.", metavar="FILE")
    unpaired: bool = option(False, "Make no paired tests, so that files may hold different rows.")
    py_rouge: bool = setting(False, "Give the inflated ROUGE-L that the paper probably reports.")
    limit: int | None = option(None, "Take only the first N rows.", within=POSITIVE)
    seed: int = setting(0, "Decides the resamples.")

    @property
    def chosen(self) -> dict[str, Metric]:
        return {name: PY_ROUGE if name == "rouge_l" and self.py_rouge else METRICS[name] for name in self.metrics}

    @property
    def needed_fields(self) -> list[str]:
        return list(dict.fromkeys(*METRICS[name].needs for name in self.metrics)) or ["explanation"]

    @property
    def signature(self) -> str:
        return f"{signature(self.chosen.values())}|bootstrap:{RESAMPLES},seed{self.seed}"


def with_metrics(files: Files, settings: Settings) -> Settings:
    """Without a choice of metrics, those that apply. Every row must then have what they need."""
    settings = replace(settings, metrics=settings.metrics or applicable([*own for own in files.values()]))
    checked = {name: rows_from(name, rows, need=settings.needed_fields) for name, rows in files.items()}
    if "auc" in settings.metrics and any(len(set(map(label_of, rows))) < 2 for rows in checked.values()):
        raise UserError("auc needs rows of both labels, true and false")
    return settings


def aligned(files: Files, settings: Settings) -> Files:
    if settings.unpaired:
        return {name: in_fixed_order(rows) for name, rows in files.items()}
    try:
        refuse_other_gold(ordered := same_rows(files), settings.needed_fields)
    except UserError as error:
        raise UserError(f"{error}. To score them apart, use --unpaired") from None
    return ordered


def score(files: Files, settings: Settings, journal: Journal) -> dict[tuple[str, str | None], Tables]:
    """The per-row statistics of each (file, None), and of each (file, control)."""
    tables: dict[tuple[str, str | None], Tables] = {(file, each): {} for file in files for each in (None, *CONTROLS)}
    for name, metric in settings.chosen.items():
        systems = {
            (file, control): [item(row, control) if control else metric.sees(row) for row in files[file]]
            for file, control in tables
            if metric.of_explanations or not control
        }
        for system, table in zip(systems, statistics(metric, list(systems.values()), journal), strict=True):
            tables[system][name] = table
    return tables


def estimates(tables: Tables, settings: Settings) -> dict[str, Estimate]:
    return {name: estimate([table], settings.chosen[name], settings.seed) for name, table in tables.items()}


def figures(scores: dict[str, Estimate]) -> Summary:
    values = {name: round(each.value, 2) for name, each in scores.items()}
    return values | {"intervals": {name: each.interval for name, each in scores.items()}}


def summarize(files: Files, tables: dict[tuple[str, str | None], Tables], settings: Settings) -> list[Summary]:
    scores = {system: estimates(own, settings) for system, own in tables.items()}
    first, summaries = next(iter(files)), []
    for name, rows in files.items():
        summary = {"file": name, "n": len(rows), **figures(scores[name, None])}
        summary["empty"] = sum(not item(row).explanation for row in rows)
        summary["controls"] = {control: figures(scores[name, control]) for control in CONTROLS}
        if name != first and not settings.unpaired:
            summary["paired"] = {"against": first}
            for key, metric in settings.chosen.items():
                p = p_value(tables[name, None][key], tables[first, None][key], metric, settings.seed)
                summary["paired"][key] = paired_test(scores[name, None][key] - scores[first, None][key], p)
        summaries.append(summary | {"signature": settings.signature})
    return summaries


def scores_by_id(rows: list[Row], tables: Tables, settings: Settings) -> dict[object, dict[str, float]]:
    columns = {name: settings.chosen[name].of_each_row(table) for name, table in tables.items() if name != "auc"}
    return {row["id"]: {name: round(column[i], 2) for name, column in columns.items()} for i, row in enumerate(rows)}


def with_scores(files: Files, scores: dict[str, dict[object, dict[str, float]]]) -> list[Row]:
    """Rows of several files get `system`: the file's stem, or its whole name where stems repeat."""
    stems = [system_of(rows[0]) or Path(name).stem for name, rows in files.items()]
    systems = stems if len(set(stems)) == len(files) else list(files)
    scored = []
    for system, (name, rows) in zip(systems, files.items(), strict=True):
        origin = {"system": system} if len(files) > 1 else {}
        scored += [updated(row, {"scores": scores[name][row["id"]]} | origin) for row in rows]
    return scored


def evaluate(files: Files, settings: Settings) -> list[Summary]:
    """A summary of each file. With `per_row`, the rows are written there with their `scores`."""
    settings = with_metrics(files, settings)
    if settings.per_row:
        check_output(settings.per_row)
        if len(files) > 1 or settings.limit:
            refuse_to_replace(settings.per_row, settings.files or [STANDARD_INPUT])
    ordered = aligned(files, settings)
    with journal_for(settings.per_row) as journal:
        tables = score(ordered, settings, journal)
        if settings.per_row:
            scores = {name: scores_by_id(rows, tables[name, None], settings) for name, rows in ordered.items()}
            record = {"script": "evaluate.py", "signature": settings.signature}
            write_rows(with_scores(files, scores), settings.per_row, record, next(iter(settings.files), None))
    return summarize(ordered, tables, settings)


def cells(scores: Summary, names: tuple[str, ...]) -> list[str]:
    return [
        "{:.2f} [{:.1f}, {:.1f}]".format(scores[name], *scores["intervals"][name]) if name in scores else ""
        for name in names
    ]


def table(summaries: list[Summary]) -> str:
    names = tuple(summaries[0]["intervals"])
    lines = [["", "n", *(METRICS[name].title for name in names)]]
    for summary, following in zip(summaries, [*summaries[1:], {}], strict=True):
        empty = f" ({summary['empty']} empty)" if summary["empty"] else ""
        lines.append([summary["file"] + empty, str(summary["n"]), *cells(summary, names)])
        if paired := summary.get("paired"):
            tests = ["{difference:+.2f}, p={p:.3f}".format(**paired[name]) for name in names]
            lines.append(["  minus the first", "", *tests])
        if summary["controls"] != following.get("controls") and set(names) & set(OF_EXPLANATIONS):
            for control, scores in summary["controls"].items():
                lines.append([CONTROLS[control].title, str(summary["n"]), *cells(scores, names)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = [[name.ljust(widths[0]), *map(str.rjust, scores, widths[1:], strict=True)] for name, *scores in lines]
    return "\n".join(map("  ".join, aligned))


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    if not settings.files and sys.stdin.isatty():
        raise UserError("no input: give one or more files (see --help)")
    paths = [None if path == STANDARD_INPUT else path for path in settings.files] or [None]
    need = settings.needed_fields if settings.metrics else []
    summaries = evaluate(read_runs(paths, settings.limit, need, settings.layout), settings)
    if settings.json:
        sys.stdout.writelines(map(json_line, summaries))
    else:
        print(f"{table(summaries)}\n\n{summaries[0]['signature']}")


if __name__ == "__main__":
    main()
