"""Clocks and tables."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
            flush=True,
        )


def versus(title: str, unit: str, seconds: dict[str, float]) -> None:
    """The first entry is Neon's."""
    ours = next(iter(seconds.values()))
    table(
        title, ["", unit, "Neon is faster by"], [(name, each, f"{each / ours:.1f}×") for name, each in seconds.items()]
    )
