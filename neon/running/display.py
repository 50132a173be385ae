"""Rows for a person to read."""

import contextlib
import re
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from neon.data.rows import Row, tidy
from neon.data.words import changed, conflict_places, in_pieces
from neon.process import printable
from neon.prompting.tasks import CONTEXT_FIELDS


def shown(text: str) -> str:
    return printable(tidy(text))


def with_marks(pieces: list[str], style: str, console: Console) -> Text:
    """Every second piece stands out: in a style on a terminal, and in brackets anywhere else."""
    text = Text()
    for number, piece in enumerate(map(printable, pieces)):
        if number % 2:
            text.append(piece if console.is_terminal else f"[{piece}]", f"{style} underline")
        else:
            text.append(piece)
    return text


def verdict(row: Row) -> Text | None:
    if row.get("seems_true") is None:
        unjudged = "seems_true" in row and not (row.get("explanation") or row.get("correction") or row.get("conflict"))
        return Text("none", "yellow") if unjudged else None
    word, style = ("true", "green") if row["seems_true"] else ("false", "red")
    chance = f" (p_true {row['p_true']:.2f})" if isinstance(row.get("p_true"), float) else ""
    return Text.assemble((word, style), (chance, "dim"))


def lines(row: Row, console: Console) -> Iterator[tuple[str, Text]]:
    for name in filter(row.get, CONTEXT_FIELDS):
        yield name, Text(shown(str(row[name])))
    statement = tidy(row["statement"])
    yield "statement", with_marks(in_pieces(statement, conflict_places(row)), "red", console)
    if judged := verdict(row):
        yield "verdict", judged
    if row.get("correction"):
        correction = tidy(str(row["correction"]))
        yield "correction", with_marks(in_pieces(correction, changed(correction, statement)), "green", console)
    elif "seems_true" not in row:
        for number, instantiation in enumerate(row.get("instantiations") or [], 1):
            yield "instead" if number == 1 else "", Text(f"{number}. {shown(instantiation)}")
    if row.get("explanation") is not None:
        yield "explanation", Text(shown(row["explanation"]), "bold")
    elif row.get("seems_true") is not None:
        yield "explanation", Text("none was found that passed its check", "yellow")


def show(rows: list[Row]) -> None:
    console = Console(highlight=False)
    for row in rows:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim", width=11)
        table.add_column(overflow="fold")
        for line in lines(row, console):
            table.add_row(*line)
        with console.capture() as printed:
            console.print(table)
        print(re.sub(r" +$", "", printed.get(), flags=re.MULTILINE), flush=True)  # without the table's padding


@contextlib.contextmanager
def as_it_is_written() -> Iterator[Callable[[str], None]]:
    """A line on the terminal that shows the text last given to it, and is gone at the end."""
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda text: live.update(Text(shown(text), "dim"), refresh=True)
