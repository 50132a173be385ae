"""Tables, plots and a page of outputs side by side.

    python report.py neon.jsonl original.jsonl -o report
    python report.py runs/cpu/*/*/*.seed*.jsonl --main gpt2 --sizes gpt2 gpt2-large -o report

Files named MODEL/TASK/SYSTEM.seedN.jsonl, as `make reproduce` names them, fill the paper's tables and figures.
Files that fill none make a table of their own. Writes tables.{md,tex,json}, the plots and index.html.
"""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from neon import UserError
from neon.data.files import whole_file, write_json, write_text
from neon.data.rows import Row
from neon.process import say
from neon.reporting import formats, paper
from neon.reporting.claims import claims_table
from neon.reporting.grid import TASKS, System
from neon.reporting.results import Results, read_runs
from neon.reporting.tables import Table, all_tables, quality_table
from neon.running import cli, flags
from neon.running.journal import journal_for
from neon.running.provenance import read_meta
from neon.scoring.metrics import METRICS, OF_EXPLANATIONS, signature
from neon.settings import BaseSettings, option


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    files: tuple[Path, ...] = option((), "Rows with `explanation` and `references`.", positional=True)
    output: Path = option(None, "Write the report here.", short="-o", metavar="FOLDER", required=True)
    main: str | None = option(None, "The folder of the model for the tables. The default is the last.", metavar="MODEL")
    scored: tuple[Path, ...] = option((), "The outputs of the classifier's `score`.", metavar="FILE")
    sizes: tuple[str, ...] = option((), "The models of Figures 2 and 4, smallest first.", metavar="MODEL")
    no_judge: bool = option(False, "Leave out the slowest metric.")
    scores: Path | None = option(None, "Keep computed scores beside this, not beside the output.", metavar="NAME")

    @property
    def metrics(self) -> list[str]:
        return [name for name in OF_EXPLANATIONS if self.files and not (name == "judge" and self.no_judge)]


def compared(results: Results) -> list[System]:
    """Table 3's methods, and files from outside the grid: they get the judge, and stand side by side on the page."""
    outside = [system for system in results.runs if not system.task]
    table3 = [System(results.main, task, name) for task in TASKS for name in paper.TABLE3["comve"]]
    return outside + [system for system in table3 if system in results.runs]


def cases(results: Results) -> Iterator[tuple[Row, list[tuple[str, list[str], str]]]]:
    """For each statement: a row that holds its conflict, and each method's hints and explanation."""
    for task in ("", *TASKS):
        systems = [system for system in compared(results) if system.task == task]
        for rows in zip(*(results.runs[system][0] for system in systems), strict=True):
            paired = zip(systems, rows, strict=True)
            outputs = [(system.label, row["instantiations"], row["explanation"]) for system, row in paired]
            yield next((row for row in reversed(rows) if row.get("conflict")), rows[0]), outputs


def check(settings: Settings) -> None:
    if not settings.files and not settings.scored:
        raise UserError("no input: give one or more files (see --help)")
    for path in settings.scored:
        if System.stored_at(path).task not in paper.QUALITY or "classifier" not in read_meta(path):
            raise UserError("--scored takes the classifier's outputs, named MODEL/TASK/NAME.seedN.jsonl")


def build_tables(results: Results, settings: Settings) -> list[Table]:
    scored = read_runs(settings.scored, ["correctness"])
    with journal_for(settings.scores or settings.output) as journal:
        for metric in settings.metrics:
            results.score(metric, compared(results) if metric == "judge" else list(results.runs), journal)
    tables = [claims] if (claims := claims_table(results)).cells else []
    tables += all_tables(results)
    if scored:
        tables.append(quality_table(scored, {System.stored_at(path).task: path for path in settings.scored}))
    return tables


def write_report(tables: list[Table], results: Results, settings: Settings) -> None:
    from neon.reporting.plots import all_plots

    folder, signed = settings.output, signature(METRICS[name] for name in settings.metrics)
    files, images = {}, {}
    for table_name, file_name, image in all_plots(tables):
        files[table_name], images[table_name] = file_name, base64.b64encode(image).decode()
        with whole_file(folder / file_name, binary=True) as file:
            file.write(image)
    sections = [formats.markdown(table, files.get(table.name)) for table in tables]
    write_text(folder / "tables.md", "\n".join([f"# Results\n\n{formats.NOTE}\n", *sections, f"`{signed}`\n"]))
    write_text(folder / "tables.tex", "\n".join(formats.latex(table) for table in tables if table.cells))
    data = {table.name: {"title": table.title, "rows": table.data} for table in tables}
    write_json(folder / "tables.json", {"signature": signed, "tables": data})
    write_text(
        folder / "index.html", formats.page(tables=tables, images=images, cases=cases(results), signature=signed)
    )
    say(f"wrote {folder / 'index.html'} (tables: {len(tables)}, plots: {len(images)})")


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    check(settings)
    results = Results(settings.files, settings.main, settings.sizes)
    write_report(build_tables(results, settings), results, settings)


if __name__ == "__main__":
    main()
