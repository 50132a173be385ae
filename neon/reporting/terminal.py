"""A short comparison of two runs, word by word, on a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from neon.data.rows import Row, tidy
from neon.process import printable
from neon.reporting.comparison import Output, against, differs, flips
from neon.running.display import with_marks

SHOWN = 10  # rows


def edits(first: Row, last: Row, console: Console) -> Iterator[Text]:
    old, new = Output.of(first), Output.of(last)
    if old.verdict != new.verdict:
        yield Text(f"  verdict: {old.verdict} -> {new.verdict}".lower(), "yellow")
    pairs = [(old.correction, new.correction), (old.explanation, new.explanation)]
    if not (old.explanation or new.explanation):
        pairs.append((" / ".join(old.instantiations), " / ".join(new.instantiations)))
    for before, after in pairs:
        for sign, colour, text, other in (("-", "red", before, after), ("+", "green", after, before)):
            if text and text != other:
                yield Text(f"  {sign} ", colour) + with_marks(against(text, other), colour, console)


def print_changes(first: Sequence[Row], last: Sequence[Row]) -> None:
    """The flipped verdicts come first."""
    console = Console(highlight=False, soft_wrap=True)
    changes = sorted(filter(differs, zip(first, last, strict=True)), key=flips, reverse=True)
    for old, new in changes[:SHOWN]:
        console.print(
            Text(printable(f"{old['id']}: {tidy(old['statement'])}"), "bold"), *edits(old, new, console), sep="\n"
        )
    more = f" The page has the other {len(changes) - SHOWN:,}." if len(changes) > SHOWN else ""
    flipped = sum(map(flips, changes))
    console.print(
        Text(f"{len(changes):,} of {len(first):,} rows changed, and {flipped:,} flipped their verdict.{more}")
    )
