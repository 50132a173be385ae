"""Tables, plots and a page of outputs side by side.

    python report.py neon.jsonl original.jsonl -o report
    python report.py runs/cpu/*/*/*.seed*.jsonl --main gpt2 --sizes gpt2 gpt2-large -o report

Files named MODEL/TASK/SYSTEM.seedN.jsonl, as `make reproduce` names them, fill the paper's tables and figures.
Files that fill none make a table of their own. Writes tables.{md,tex,json}, the plots and index.html.
"""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neon import cli, metrics, runs
from neon.files import whole_file, write_json, write_text
from neon.reporting import paper
from neon.reporting.results import Results, System, read_runs, system_of
from neon.rows import Row
from neon.words import marked

if TYPE_CHECKING:
    from neon.reporting.tables import Table

NOTE = (
    "Scores are from 0 to 100, with 95% bootstrap intervals over rows. The controls only repeat the statement. "
    "The paper's figures are OPT-175B's on whole test sets, in the order of our columns."
)
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "−": "$-$", "…": r"\dots{}"}
LATEX |= {"<": "$<$", ">": "$>$", "[": "{[}"} | {character: f"\\{character}" for character in "&%$#_{}"}


def markdown(table: "Table", plot: str | None) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(re.sub(r"([\\|*_<`])", r"\\\1", cell) for cell in cells) + " |\n"

    grid = "".join(map(line, [table.header, ["---"] * len(table.header), *table.cells])) if table.cells else ""
    return f"## {table.title}\n\n{grid}" + (f"\n![Plot of {table.title}]({plot})\n" if plot else "")


def latex(table: "Table") -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(str.maketrans(LATEX)) for cell in cells)

    columns = "llp{0.5\\linewidth}" if table.name == "claims" else "l" + "r" * (len(table.header) - 1)
    body = "".join(f"{line(cells)} \\\\\n" for cells in table.cells)
    return (
        f"\\begin{{table*}}\n\\centering\\small\n\\caption{{{line([table.title])}}}\n\\begin{{tabular}}{{{columns}}}\n"
        f"\\hline\n{line(table.header)} \\\\\n\\hline\n{body}\\hline\n\\end{{tabular}}\n\\end{{table*}}\n"
    )


def compared(results: Results) -> list[System]:
    """Table 3's methods, and files from outside the grid: they get the judge, and stand side by side on the page."""
    grid = [System(results.main, task, name) for task in paper.TASKS for name in paper.TABLE3["comve"]]
    return [system for system in results.runs if not system.task] + [
        system for system in grid if system in results.runs
    ]


def cases(results: Results) -> Iterator[tuple[Row, list[tuple[str, list[str], str]]]]:
    """For each statement: a row that holds its conflict, and each method's hints and explanation."""
    for task in ("", *paper.TASKS):
        systems = [system for system in compared(results) if system.task == task]
        for rows in zip(*(results.runs[system][0] for system in systems), strict=True):
            labels = [paper.LABELS.get(system.name, system.name) for system in systems]
            outputs = [
                (label, row["instantiations"], row["explanation"]) for label, row in zip(labels, rows, strict=True)
            ]
            yield next((row for row in reversed(rows) if row.get("conflict")), rows[0]), outputs


def page(**content: Any) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("neon.reporting", "."), autoescape=True, trim_blocks=True
    )
    return templates.get_template("page.html").render(note=NOTE, marked=marked, **content)


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="rows with `explanation` and `references`")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    parser.add_argument(
        "--main", metavar="MODEL", help="the folder name of the model for the tables (default: the last)"
    )
    parser.add_argument(
        "--scored", nargs="*", type=Path, default=[], metavar="FILE", help="the classifier's `score` files"
    )
    parser.add_argument("--sizes", nargs="*", default=[], metavar="MODEL", help="for Figures 2 and 4, smallest first")
    parser.add_argument("--no-judge", action="store_true", help="leave out the slowest metric")
    parser.add_argument("--scores", type=Path, metavar="NAME", help="keep computed scores beside this, not the output")
    args = parser.parse_args(argv)
    if not args.files and not args.scored:
        parser.error("no input: give one or more files")
    if any(
        system_of(path).task not in paper.QUALITY or "classifier" not in runs.read_meta(path) for path in args.scored
    ):
        parser.error("--scored takes the classifier's outputs, named MODEL/TASK/NAME.seedN.jsonl")
    results, scored = Results(args.files, args.main, args.sizes), read_runs(args.scored, ["correctness"])

    from neon.reporting import plots, tables

    names = [name for name in metrics.TITLES if args.files and not (name == "judge" and args.no_judge)]
    with runs.journal_for(args.scores or args.output) as journal:
        for metric in names:
            results.score(metric, compared(results) if metric == "judge" else list(results.runs), journal)
    built = [claims] if (claims := tables.claims_table(results)).cells else []
    built += tables.all_tables(results)
    if scored:
        built.append(tables.quality_table(scored, {system_of(path).task: path for path in args.scored}))

    files, images, signature = {}, {}, metrics.signature(names)
    for table_name, file_name, image in plots.all_plots(built):
        files[table_name], images[table_name] = file_name, base64.b64encode(image).decode()
        with whole_file(args.output / file_name, binary=True) as file:
            file.write(image)
    sections = [
        f"# Results\n\n{NOTE}\n",
        *(markdown(table, files.get(table.name)) for table in built),
        f"`{signature}`\n",
    ]
    write_text(args.output / "tables.md", "\n".join(sections))
    write_text(args.output / "tables.tex", "\n".join(latex(table) for table in built if table.cells))
    data = {table.name: {"title": table.title, "rows": table.data} for table in built}
    write_json(args.output / "tables.json", {"signature": signature, "tables": data})
    write_text(args.output / "index.html", page(tables=built, images=images, cases=cases(results), signature=signature))
    cli.say(f"wrote {args.output / 'index.html'} (tables: {len(built)}, plots: {len(images)})")


if __name__ == "__main__":
    main()
