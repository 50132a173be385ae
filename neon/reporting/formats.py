"""Tables as Markdown and as LaTeX."""

import re

from neon.reporting.results import Results
from neon.reporting.tables import Table

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "−": "$-$", "…": r"\dots{}"}
LATEX |= {"<": "$<$", ">": "$>$", "[": "{[}"} | {character: f"\\{character}" for character in "&%$#_{}"}


def note(results: Results) -> str:
    usual = "Scores are from 0 to 100, with 95% bootstrap intervals over rows. The controls only repeat the statement."
    papers = " The paper's figures are OPT-175B's on whole test sets, in the order of our columns."
    return usual + papers * any(system.task for system in results.runs)


def markdown(table: Table, plot: str | None) -> str:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(re.sub(r"([\\|*_<`])", r"\\\1", cell) for cell in cells) + " |\n"

    grid = "".join(map(line, [table.header, ["---"] * len(table.header), *table.cells])) if table.cells else ""
    return f"## {table.title}\n\n{grid}" + (f"\n![Plot of {table.title}]({plot})\n" if plot else "")


def latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(str.maketrans(LATEX)) for cell in cells)

    columns = "l" + ("l" if table.name in ("claims", "comparisons") else "r") * (len(table.header) - 1)
    body = "".join(f"{line(cells)} \\\\\n" for cells in table.cells)
    return (
        f"\\begin{{table*}}\n\\centering\\small\n\\caption{{{line([table.title])}}}\n\\begin{{tabular}}{{{columns}}}\n"
        f"\\hline\n{line(table.header)} \\\\\n\\hline\n{body}\\hline\n\\end{{tabular}}\n\\end{{table*}}\n"
    )
