"""Tables, plots and a page of every row, for any runs: one to review, or several to compare.

    python report.py before.jsonl after.jsonl -o compared --diff
    python report.py runs/cpu/*/*/*.seed*.jsonl --main gpt2 --sizes gpt2 gpt2-large -o report

Files named MODEL/TASK/SYSTEM.seedN.jsonl, as `make reproduce` names them, fill the paper's tables and figures. Any
others get the scores that their rows allow. Writes index.html, tables.{md,tex,json} and the plots.
"""

import base64
from dataclasses import dataclass
from pathlib import Path

from neon import UserError
from neon.data.files import read_meta, whole_file, write_json, write_text
from neon.process import say
from neon.reporting import formats, page, paper
from neon.reporting.claims import claims_tables, comparisons
from neon.reporting.copying import copying_tables
from neon.reporting.grid import System
from neon.reporting.results import Results, by_system, read_files
from neon.reporting.tables import Table, all_tables, quality_table
from neon.running import cli, flags
from neon.running.inputs import POSITIVE, ReadSettings
from neon.running.journal import journal_for
from neon.running.output import refuse_to_replace
from neon.scoring.metrics import METRICS, metric_list, signature
from neon.settings import option
lazy from neon.reporting.plots import all_plots
lazy from neon.reporting.terminal import print_changes

SLOW = ("judge", "sound")
WRITTEN = ("index.html", "tables.md", "tables.tex", "tables.json")


@dataclass(frozen=True, kw_only=True)
class Settings(ReadSettings):
    files: tuple[Path, ...] = option((), "The outputs of runs over the same rows.", positional=True)
    output: Path = option(None, "Write the report here.", short="-o", metavar="FOLDER", required=True)
    diff: bool = option(False, "Also print how the last file's rows differ from the first's.")
    metrics: tuple[str, ...] = option((), "Compute only these. The default is all that apply.", parse=metric_list)
    no_judge: bool = option(False, "Leave out the slow metrics, the judge and `sound`.")
    slow_rows: int | None = option(None, "Give the slow metrics only the first N rows.", within=POSITIVE)
    main: str | None = option(None, "The folder of the model for the tables. The default is the last.", metavar="MODEL")
    scored: tuple[Path, ...] = option((), "The outputs of the classifier's `score`.", metavar="FILE")
    sizes: tuple[str, ...] = option((), "The models of Figures 2 and 4, smallest first.", metavar="MODEL")
    scores: Path | None = option(None, "Keep computed scores beside this, not beside the output.", metavar="NAME")


def systems_by_metric(results: Results, settings: Settings) -> dict[str, list[System]]:
    """Only the runs on the page or in a claim get the slow metrics, and the grid's get `sound` only if it is named."""
    allowed = {task: results.allowed(task) for task in {system.task for system in results.runs}}
    groups = [*page.groups(results), *(each.systems for each in comparisons(results))]
    prominent, chosen = list(dict.fromkeys(*group for group in groups)), {}
    for name in settings.metrics or [name for name in METRICS if not (name in SLOW and settings.no_judge)]:
        systems = [system for system in (prominent if name in SLOW else results.runs) if name in allowed[system.task]]
        if settings.metrics and results.runs and not systems:
            raise UserError(f"--metrics {name}: every row needs `{'` and `'.join(METRICS[name].needs)}`")
        chosen[name] = [system for system in systems if not (name == "sound" and system.task and not settings.metrics)]
    return {name: systems for name, systems in chosen.items() if systems}


def print_diff(results: Results) -> None:
    systems = next(iter(page.groups(results)), [])
    if len(systems) < 2:
        raise UserError("--diff needs two different files")
    order = results.input_order(systems[0])
    print_changes(*([results.runs[system][0][i] for i in order] for system in (systems[0], systems[-1])))


def check(settings: Settings) -> None:
    if not settings.files and not settings.scored:
        raise UserError("no input: give one or more files (see --help)")
    for name in WRITTEN:
        refuse_to_replace(settings.output / name, settings.files)
    for path in settings.scored:
        if System.stored_at(path).task not in paper.QUALITY or "classifier" not in read_meta(path):
            raise UserError("--scored takes the classifier's outputs, named MODEL/TASK/NAME.seedN.jsonl")


def build_tables(results: Results, settings: Settings) -> list[Table]:
    scored = by_system(read_files(settings.scored, ["correctness"]))
    with journal_for(settings.scores or settings.output) as journal:
        for metric, systems in systems_by_metric(results, settings).items():
            results.score(metric, systems, journal, settings.slow_rows if metric in SLOW else None)
    tables = [*claims_tables(results), *copying_tables(results)] if results.has_papers_metrics else []
    tables += all_tables(results) if results.statistics else []
    if scored:
        tables.append(quality_table(scored, {System.stored_at(path).task: path for path in settings.scored}))
    return tables


def write_report(tables: list[Table], results: Results, settings: Settings) -> None:
    computed = {metric for _, metric in results.statistics}
    folder, signed = settings.output, signature(metric for name, metric in METRICS.items() if name in computed)
    files, images = {}, {}
    for table_name, file_name, image in all_plots(tables) if results.has_papers_metrics else ():
        files[table_name], images[table_name] = file_name, base64.b64encode(image).decode()
        with whole_file(folder / file_name, binary=True) as file:
            file.write(image)
    sections = [formats.markdown(table, files.get(table.name)) for table in tables]
    write_text(folder / "tables.md", "\n".join([f"# Results\n\n{formats.note(results)}\n", *sections, f"`{signed}`\n"]))
    write_text(folder / "tables.tex", "\n".join(formats.latex(table) for table in tables if table.cells))
    data = {table.name: {"title": table.title, "rows": table.data} for table in tables}
    write_json(folder / "tables.json", {"signature": signed, "tables": data})
    write_text(folder / "index.html", page.render(results, tables, images, signed))
    say(f"wrote {folder / 'index.html'} (tables: {len(tables)}, plots: {len(images)})")


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    check(settings)
    results = Results(settings.files, settings.main, settings.sizes, settings.layout)
    if settings.diff:
        print_diff(results)
    write_report(build_tables(results, settings), results, settings)


if __name__ == "__main__":
    main()
