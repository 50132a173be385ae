"""The outputs of a grid of runs, and their scores."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from neon import UserError
from neon.data.files import read_meta
from neon.data.formats import Layout
from neon.data.reading import PLAIN, read_runs
from neon.data.rows import Row, references_of, refuse_other_gold, same_rows
from neon.reporting import paper
from neon.reporting.grid import System
from neon.running.journal import Journal
from neon.running.provenance import Record, record_of
from neon.scoring.bootstrap import Estimate, estimate, p_value, paired_test
from neon.scoring.items import CONTROLS, Statistics, item
from neon.scoring.metrics import METRICS, applicable, statistics

type Runs = dict[System, list[list[Row]]]  # each system's rows, for each seed


class Run(NamedTuple):
    system: System
    rows: list[Row]
    provenance: Record


def with_hints_used(rows: list[Row], provenance: Record) -> list[Row]:
    """Phase II passes on the instantiations that it did not use."""
    used = record_of(provenance, "phase2_explain.py").get("n")
    return [row | {"instantiations": (row.get("instantiations") or [])[:used]} for row in rows]


def read_files(paths: Sequence[Path], need: Sequence[str], layout: Layout = PLAIN) -> dict[str, Run]:
    runs = {}
    for path in paths:
        own, provenance = read_runs([path], None, need, layout), read_meta(path)
        for name, rows in own.items():
            system = System.stored_at(path) if len(own) == 1 else System("", "", name)
            known = {"label": True} if system.task == "entailment" else {}  # `sound` must know which way to read them
            runs[name] = Run(system, [known | row for row in with_hints_used(rows, provenance)], provenance)
    return runs


def by_system(runs: dict[str, Run]) -> Runs:
    """All files of one task must hold the same rows, and get them in one order."""
    found = defaultdict(list)
    for task in dict.fromkeys(run.system.task for run in runs.values()):
        files = same_rows({name: run.rows for name, run in runs.items() if run.system.task == task})
        refuse_other_gold(files, ("references", "label"))
        for name, rows in files.items():
            found[runs[name].system].append(rows)
    return dict(found)


class Results:
    def __init__(self, paths: Sequence[Path], model: str | None, sizes: Sequence[str], layout: Layout = PLAIN) -> None:
        files = read_files(paths, [], layout)
        self.runs = by_system(files)
        self.provenance = {run.system: run.provenance for run in files.values()}
        self.ids = {run.system: [str(row["id"]) for row in run.rows] for run in files.values()}
        models = list(dict.fromkeys(system.model for system in self.runs if system.model))
        if model and models and model not in models:
            raise UserError(f"--main {model}: the files are of {', '.join(models)}")
        self.main, self.sizes = model or (models[-1] if models else ""), sizes
        self.statistics: dict[tuple[System, str], list[Statistics]] = {}
        self.scored: dict[tuple[str, str], list[int]] = {}  # by task and metric: the places of the rows that have it
        self.estimates: dict[tuple[System, str], Estimate] = {}  # on all those rows; several tables need each

    @property
    def has_papers_metrics(self) -> bool:
        """Whether the grid's runs have all four, which its claims and plots need."""
        grid = [system for system in self.runs if system.task]
        return bool(grid) and self.has_scores(grid, paper.METRICS)

    def input_order(self, system: System) -> list[int]:
        """The places of its rows, in the order of their file."""
        places = {str(row["id"]): place for place, row in enumerate(self.runs[system][0])}
        return [places[each] for each in self.ids[system]]

    def allowed(self, task: str) -> list[str]:
        """The metrics whose fields all of a task's rows have."""
        rows = [row for system, runs in self.runs.items() if system.task == task for run in runs for row in run]
        lacking = {"references"} if not all(map(references_of, rows)) else set()
        return [name for name in applicable(rows) if lacking.isdisjoint(METRICS[name].needs)]

    def has(self, task: str, names: Iterable[str], model: str | None = None) -> bool:
        return all(System(self.main if model is None else model, task, name) in self.runs for name in names)

    def rows(self, task: str) -> list[Row]:
        return next(runs[0] for system, runs in self.runs.items() if system.task == task)

    def score(self, metric: str, systems: Sequence[System], journal: Journal, limit: int | None = None) -> None:
        """All at once, with the controls of their tasks, so that references are embedded once."""
        items = {}
        for system in systems:
            places = self.scored.setdefault((system.task, metric), sorted(self.input_order(system)[:limit]))
            items[system] = [[METRICS[metric].sees(rows[i]) for i in places] for rows in self.runs[system]]
        for task in {system.task for system in systems if METRICS[metric].of_explanations}:
            rows = [self.rows(task)[i] for i in self.scored[task, metric]]
            items |= {System("", task, control): [[item(row, control) for row in rows]] for control in CONTROLS}
        tables = iter(statistics(METRICS[metric], [*runs for runs in items.values()], journal))
        for system, runs in items.items():
            self.statistics[system, metric] = [next(tables) for _ in runs]

    def has_scores(self, systems: Iterable[System], metrics: Sequence[str]) -> bool:
        return all((system, metric) in self.statistics for system in systems for metric in metrics)

    def count(self, task: str, metric: str, keep: Sequence[int] | None = None) -> int:
        """Of the rows that have this score."""
        places = self.scored[task, metric]
        return len(places if keep is None else set(places) & set(keep))

    def on_all_rows(self, task: str, metric: str) -> bool:
        return self.count(task, metric) == len(self.rows(task))

    def estimate(self, system: System, metric: str, keep: Sequence[int] | None = None) -> Estimate:
        """The mean over seeds. Rows that were kept for what the first seed gave are scored for that seed alone."""
        tables = self.statistics[system, metric]
        if keep is not None:
            by_place = dict(zip(self.scored[system.task, metric], tables[0], strict=True))
            return estimate([[by_place[i] for i in keep if i in by_place]], METRICS[metric])
        if (system, metric) not in self.estimates:
            self.estimates[system, metric] = estimate(tables, METRICS[metric])
        return self.estimates[system, metric]

    def paired_test(self, system: System, against: System, metric: str) -> dict[str, Any]:
        """Of two runs outside the grid, which have one seed each."""
        gain = self.estimate(system, metric) - self.estimate(against, metric)
        own, other = self.statistics[system, metric][0], self.statistics[against, metric][0]
        return paired_test(gain, p_value(own, other, METRICS[metric]))

    def with_enough(self, count: int) -> list[int]:
        """Table 6's rows: those that keep `count` instantiations after filtering."""
        rows = self.runs[System(self.main, "comve", "neon-filtered")][0]
        return [i for i, row in enumerate(rows) if len(row["instantiations"]) >= count]

    def models_by_size(self, task: str, names: Iterable[str]) -> list[str]:
        """Those that have all these systems, if there are enough to compare."""
        models = [model for model in self.sizes if self.has(task, names, model)]
        return models if len(models) > 1 else []
