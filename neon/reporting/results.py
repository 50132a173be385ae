"""The outputs of a grid of runs, and their scores."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from neon import UserError, metrics
from neon.reporting import paper
from neon.rows import Row, read_rows, same_rows
from neon.runs import Journal, read_meta


class System(NamedTuple):
    model: str
    task: str
    name: str


def system_of(path: Path) -> System:
    """From MODEL/TASK/NAME.SEED.jsonl, as `make reproduce` names files. Any other file is a system of its own."""
    folders = path.absolute().parts
    if (match := re.fullmatch(r"(.+)\.seed\d+", path.stem)) and folders[-2] in paper.TASKS:
        return System(folders[-3], folders[-2], match[1])
    return System("", "", str(path))


def read_runs(paths: Sequence[Path], need: Sequence[str]) -> dict[System, list[list[Row]]]:
    """Each system's rows for each seed. All files of one task must hold the same rows, and get them in one order."""
    runs = defaultdict(list)
    for task in dict.fromkeys(system_of(path).task for path in paths):
        files = same_rows({str(path): read_rows(path, need=need) for path in paths if system_of(path).task == task})
        for name, rows in files.items():
            meta = read_meta(Path(name))  # phase II passes on the instantiations that it did not use
            used = meta.get("earlier", {}).get("phase2_explain.py", meta).get("n")
            shown = [row | {"instantiations": (row.get("instantiations") or [])[:used]} for row in rows]
            runs[system_of(Path(name))].append(shown)
    return dict(runs)


class Results:
    def __init__(self, paths: Sequence[Path], model: str | None, sizes: Sequence[str]) -> None:
        self.runs = read_runs(paths, ["explanation", "references"])
        models = list(dict.fromkeys(system.model for system in self.runs if system.model))
        if model and models and model not in models:
            raise UserError(f"--main {model}: the files are of {', '.join(models)}")
        self.main, self.sizes = model or (models[-1] if models else ""), sizes
        self.statistics: dict[tuple[System, str], list[metrics.Statistics]] = {}

    def has(self, task: str, names: Iterable[str], model: str | None = None) -> bool:
        return all(System(self.main if model is None else model, task, name) in self.runs for name in names)

    def rows(self, task: str) -> list[Row]:
        return next(runs[0] for system, runs in self.runs.items() if system.task == task)

    def score(self, metric: str, systems: Sequence[System], journal: Journal) -> None:
        """All at once, with the controls of their tasks, so that references are embedded once."""
        items = {system: [[metrics.item(row) for row in rows] for rows in self.runs[system]] for system in systems}
        for task in {system.task for system in systems}:
            for control in metrics.CONTROLS:
                items[System("", task, control)] = [[metrics.item(row, control) for row in self.rows(task)]]
        tables = iter(metrics.statistics(metric, [run for runs in items.values() for run in runs], journal))
        for system, runs in items.items():
            self.statistics[system, metric] = [next(tables) for _ in runs]

    def with_enough(self, count: int) -> list[int]:
        """Table 6's rows: those that keep `count` instantiations after filtering."""
        rows = self.runs[System(self.main, "comve", "neon-filtered")][0]
        return [i for i, row in enumerate(rows) if len(row["instantiations"]) >= count]
