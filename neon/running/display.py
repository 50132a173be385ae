"""Rows for a person to read."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from neon.data.rows import Row, tidy
from neon.data.words import WORD, changed
from neon.prompting.tasks import CONTEXT_FIELDS


def printable(text: str) -> str:
    """Text that cannot steer the terminal."""
    return "".join(character if character.isprintable() else "\ufffd" for character in tidy(text))


def with_marks(text: str, places: list[int], style: str, console: Console) -> Text:
    """The words at these places stand out: in a style on a terminal, and in brackets anywhere else."""
    shown, end = Text(), 0
    for place, word in enumerate(WORD.finditer(text)):
        if place in places:
            shown.append(text[end : word.start()])
            shown.append(word[0] if console.is_terminal else f"[{word[0]}]", style)
            end = word.end()
    return shown.append(text[end:])


def verdict(row: Row) -> Text | None:
    if row.get("seems_true") is None:
        unjudged = "seems_true" in row and not (row.get("explanation") or row.get("correction") or row.get("conflict"))
        return Text("none", "yellow") if unjudged else None
    word, style = ("true", "green") if row["seems_true"] else ("false", "red")
    chance = f" (p_true {row['p_true']:.2f})" if isinstance(row.get("p_true"), float) else ""
    return Text.assemble((word, style), (chance, "dim"))


def lines(row: Row, console: Console) -> Iterator[tuple[str, Text]]:
    for name in filter(row.get, CONTEXT_FIELDS):
        yield name, Text(printable(str(row[name])))
    statement = printable(row["statement"])
    in_conflict = [place for place, word in enumerate(WORD.findall(statement)) if word in (row.get("conflict") or [])]
    yield "statement", with_marks(statement, in_conflict, "red underline", console)
    if judged := verdict(row):
        yield "verdict", judged
    if row.get("correction"):
        correction = printable(str(row["correction"]))
        yield "correction", with_marks(correction, changed(correction, statement), "green underline", console)
    elif "seems_true" not in row:
        for number, instantiation in enumerate(row.get("instantiations") or [], 1):
            yield "instead" if number == 1 else "", Text(f"{number}. {printable(instantiation)}")
    if row.get("explanation") is not None:
        yield "explanation", Text(printable(row["explanation"]), "bold")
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
        console.print(table, "")


@contextlib.contextmanager
def as_it_is_written() -> Iterator[Callable[[str], None]]:
    """A line on the terminal that shows the text last given to it, and is gone at the end."""
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda text: live.update(Text(printable(text), "dim"), refresh=True)
