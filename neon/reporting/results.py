"""The outputs of a grid of runs, and their scores."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from neon import UserError
from neon.data.reading import read_rows
from neon.data.rows import Row, same_rows
from neon.reporting.grid import System
from neon.running.journal import Journal
from neon.running.provenance import read_meta, record_of
from neon.scoring.bootstrap import Estimate, estimate
from neon.scoring.items import CONTROLS, Statistics, item
from neon.scoring.metrics import METRICS, statistics

Runs = dict[System, list[list[Row]]]  # each system's rows, for each seed


def with_hints_used(rows: list[Row], path: Path) -> list[Row]:
    """Phase II passes on the instantiations that it did not use."""
    meta = read_meta(path)
    used = (record_of(meta, "phase2_explain.py") or meta).get("n")
    return [row | {"instantiations": (row.get("instantiations") or [])[:used]} for row in rows]


def read_runs(paths: Sequence[Path], need: Sequence[str]) -> Runs:
    """All files of one task must hold the same rows, and get them in one order."""
    by_task: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for path in paths:
        by_task[System.stored_at(path).task][str(path)] = with_hints_used(read_rows(path, need=need), path)
    runs = defaultdict(list)
    for files in by_task.values():
        for name, rows in same_rows(files).items():
            runs[System.stored_at(Path(name))].append(rows)
    return dict(runs)


class Results:
    def __init__(self, paths: Sequence[Path], model: str | None, sizes: Sequence[str]) -> None:
        self.runs = read_runs(paths, ["explanation", "references"])
        models = list(dict.fromkeys(system.model for system in self.runs if system.model))
        if model and models and model not in models:
            raise UserError(f"--main {model}: the files are of {', '.join(models)}")
        self.main, self.sizes = model or (models[-1] if models else ""), sizes
        self.statistics: dict[tuple[System, str], list[Statistics]] = {}

    def has(self, task: str, names: Iterable[str], model: str | None = None) -> bool:
        return all(System(self.main if model is None else model, task, name) in self.runs for name in names)

    def rows(self, task: str) -> list[Row]:
        return next(runs[0] for system, runs in self.runs.items() if system.task == task)

    def score(self, metric: str, systems: Sequence[System], journal: Journal) -> None:
        """All at once, with the controls of their tasks, so that references are embedded once."""
        items = {system: [list(map(item, rows)) for rows in self.runs[system]] for system in systems}
        for task in {system.task for system in systems}:
            for control in CONTROLS:
                items[System("", task, control)] = [[item(row, control) for row in self.rows(task)]]
        tables = iter(statistics(METRICS[metric], [run for runs in items.values() for run in runs], journal))
        for system, runs in items.items():
            self.statistics[system, metric] = [next(tables) for _ in runs]

    def estimate(self, system: System, metric: str, keep: Sequence[int] | None = None) -> Estimate:
        """The mean over seeds. Rows that the first seed's filter kept are scored for that seed alone."""
        tables = self.statistics[system, metric]
        return estimate(tables if keep is None else [[tables[0][i] for i in keep]], METRICS[metric])

    def with_enough(self, count: int) -> list[int]:
        """Table 6's rows: those that keep `count` instantiations after filtering."""
        rows = self.runs[System(self.main, "comve", "neon-filtered")][0]
        return [i for i, row in enumerate(rows) if len(row["instantiations"]) >= count]

    def models_by_size(self, task: str, names: Iterable[str]) -> list[str]:
        """Those that have all these systems, if there are enough to compare."""
        models = [model for model in self.sizes if self.has(task, names, model)]
        return models if len(models) > 1 else []
