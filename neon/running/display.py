"""Rows for a person to read."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from neon.data.rows import Row, tidy
from neon.data.words import marked
from neon.prompting.tasks import CONTEXT_FIELDS


def printable(text: str) -> str:
    """Text that cannot steer the terminal."""
    return "".join(character if character.isprintable() else "\ufffd" for character in tidy(text))


def show(rows: list[Row]) -> None:
    console = Console(highlight=False)
    for row in rows:
        statement = Text(style="bold")
        for piece, in_conflict in marked(printable(row["statement"]), row.get("conflict") or []):
            if not in_conflict:
                statement.append(piece)
            else:
                statement.append(piece if console.is_terminal else f"[{piece}]", "red underline")
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim", width=11)
        table.add_column(overflow="fold")
        for name in filter(row.get, CONTEXT_FIELDS):
            table.add_row(name, Text(printable(str(row[name]))))
        table.add_row("statement", statement)
        for number, instantiation in enumerate(row.get("instantiations") or [], 1):
            table.add_row("instead" if number == 1 else "", Text(f"{number}. {printable(instantiation)}"))
        if row.get("explanation") is not None:
            table.add_row(
                "explanation", Text(printable(row["explanation"]), "yellow" if row.get("seems_true") else "green")
            )
        console.print(table, "")
