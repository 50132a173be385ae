"""Whether hints raise the paper's metrics only where the answer copies one of them."""

import difflib
from collections.abc import Iterator

from neon.data.rows import Row, tidy
from neon.data.words import words
from neon.reporting import paper
from neon.reporting.claims import MEASURES, mean_of
from neon.reporting.grid import TASKS, System
from neon.reporting.results import Results
from neon.reporting.tables import Table, signed_cell
from neon.scoring.bootstrap import FEWEST_ROWS

COPIED = 0.8  # the share of a hint's words that an answer must repeat in one run


def repeats(answer: list[str], hint: list[str]) -> bool:
    longest = difflib.SequenceMatcher(None, answer, hint, autojunk=False).find_longest_match().size
    return bool(hint) and longest >= COPIED * len(hint)


def copies_a_hint(row: Row) -> bool:
    answer = words(tidy(row.get("explanation")))
    return any(repeats(answer, words(hint)) for hint in row["instantiations"])


def hinted_systems(results: Results) -> Iterator[System]:
    for task in TASKS:
        for name in ("top1", "neon"):
            if results.has(task, (name, "original")):
                yield System(results.main, task, name)


def gain(results: Results, system: System, metrics: tuple[str, ...], keep: list[int]) -> str:
    """Over the answers without hints, on the same rows. Few rows get no interval."""
    original = system._replace(name="original")
    if not results.has_scores((system, original), metrics):
        return ""
    if not (rows := results.count(system.task, metrics[0], keep)):
        return ""
    difference = mean_of(results, system, metrics, keep) - mean_of(results, original, metrics, keep)
    return signed_cell(difference.value, difference.interval) if rows >= FEWEST_ROWS else f"{difference.value:+.2f}"


def copying_tables(results: Results) -> list[Table]:
    measures = {"Gain on the paper's four": paper.METRICS, "Gain on the judge": MEASURES["Judge"]}
    title = f"Gains over Original, by whether the answer copies a hint ({results.main}, the first seed)"
    table = Table("copying", title, ["Method", "Answers", "Rows", *measures], [], [])
    for system in hinted_systems(results):
        copied = list(map(copies_a_hint, results.runs[system][0]))
        for answers, wanted in (("copy a hint", True), ("copy none", False)):
            keep = [i for i, each in enumerate(copied) if each == wanted]
            gains = [gain(results, system, metrics, keep) for metrics in measures.values()]
            table.cells.append([f"{TASKS[system.task]}, {system.label}", answers, str(len(keep)), *gains])
            table.data.append({"task": system.task, "system": system.name, "copies": wanted, "rows": len(keep)})
    return [table] if table.cells else []
