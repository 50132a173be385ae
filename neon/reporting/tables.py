"""Build the paper's tables, and test its claims."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neon import metrics, runs
from neon.bootstrap import Estimate, estimate
from neon.reporting import paper
from neon.reporting.results import Results, System
from neon.rows import Row


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: list[str]
    cells: list[list[str]]
    data: list[dict[str, Any]]  # the same rows, as numbers


def score(results: Results, system: System, metric: str, keep: Sequence[int] | None = None) -> Estimate:
    """The mean over seeds. Rows that the first seed's filter kept are scored for that seed alone."""
    tables = results.statistics[system, metric]
    return estimate(tables if keep is None else [[tables[0][i] for i in keep]])


def cell(value: Estimate) -> str:
    return "{:.2f} [{:.1f}, {:.1f}]".format(value.value, *value.interval)


def scores_table(
    results: Results, name: str, title: str, systems: dict[System, tuple[float, ...]], keep: Sequence[int] | None = None
) -> Table:
    """Systems of one task, each with the paper's figures for it, if any; then the controls."""
    task = next(iter(systems)).task
    names = [metric for metric in metrics.TITLES if all((system, metric) in results.statistics for system in systems)]
    sized = len({system.model for system in systems}) > 1
    labels = {system: f"{system.model}: " * sized + paper.LABELS.get(system.name, system.name) for system in systems}
    labels |= {System("", task, control): label for control, (label, _) in metrics.CONTROLS.items()}
    cells, data = [], []
    for system, label in labels.items():
        values, figures = {metric: score(results, system, metric, keep) for metric in names}, systems.get(system, ())
        beside = [" / ".join(f"{figure:.2f}" for figure in figures)] if any(systems.values()) else []
        cells.append([label, *map(cell, values.values()), *beside])
        data.append(
            {"model": system.model, "system": system.name, "label": label}
            | {metric: round(value.value, 2) for metric, value in values.items()}
            | {"intervals": {metric: value.interval for metric, value in values.items()}}
            | {"paper": dict(zip(paper.METRICS, figures, strict=False))}
        )
    header = ["Method", *(metrics.TITLES[metric] for metric in names)] + ["The paper's four"] * any(systems.values())
    seeds = 1 if keep is not None else max(len(results.runs[system]) for system in systems)
    model = "" if sized else next(iter(systems)).model
    facts = [paper.TASKS.get(task), model, f"{len(keep or results.rows(task)):,} rows", f"{seeds} seeds" * (seeds > 1)]
    return Table(name, f"{title} ({', '.join(filter(None, facts))})", header, cells, data)


def sizes(results: Results, task: str) -> list[str]:
    models = [model for model in results.sizes if results.has(task, paper.SIZE_SYSTEMS, model)]
    return models if len(models) > 1 else []


def all_tables(results: Results) -> Iterator[Table]:
    """Each of the paper's tables whose systems are all there, and then the systems that none of those holds."""
    shown: set[System] = set()

    def table(name: str, title: str, task: str, figures: paper.Figures, count: int = 0) -> list[Table]:
        if not results.has(task, figures) or (count and not results.has(task, ["neon-filtered"])):
            return []
        keep = results.with_enough(count) if count else None
        systems = {System(results.main, task, system): values for system, values in figures.items()}
        shown.update(systems)
        if keep == []:
            return [Table(name, f"{title}: there is no such row", [], [], [])]
        return [scores_table(results, name, title, systems, keep)]

    for task, figures in paper.TABLE3.items():
        yield from table(f"table3-{task}", "Table 3: methods", task, figures)
    for count, figures in paper.TABLE6.items():
        title = f"Table 6: before and after (*) filtering, on rows that keep at least {count}"
        yield from table(f"table6-{count}", title, "comve", figures, count)
    yield from table("table7", "Table 7: the number of instantiations", "comve", paper.TABLE7)
    yield from table("table8", "Table 8: explaining correct statements", "entailment", paper.TABLE8)
    for task, figures in paper.TABLE14.items():
        yield from table(f"table14-{task}", "Table 14: templates", task, figures)
    for task, number in paper.SIZE_FIGURES.items():
        if systems := [System(model, task, name) for model in sizes(results, task) for name in paper.SIZE_SYSTEMS]:
            yield scores_table(results, f"figure{number}", f"Figure {number}: model size", dict.fromkeys(systems, ()))
            shown.update(systems)
    for task in ("", *paper.TASKS):
        if others := [system for system in results.runs if system.task == task and system not in shown]:
            yield scores_table(results, f"scores-{task}".rstrip("-"), "Scores", dict.fromkeys(others, ()))


def quality_table(scored: dict[System, list[list[Row]]], paths: dict[str, Path]) -> Table:
    """Section 4.1: the share of instantiations that the classifier judges correct."""
    cells, data = [], []
    for system, seeds in scored.items():
        shares = [[[statistics.fmean(p >= 0.5 for p in row["correctness"] or [0])] for row in rows] for rows in seeds]
        generated, people = estimate(shares), estimate([[[row.get("gold_correctness", 0) >= 0.5] for row in seeds[0]]])
        classifier = runs.read_meta(paths[system.task])["classifier"]
        name, accuracy = classifier["model"]["name"].split("/")[-1], classifier.get("dev_accuracy")
        figures = paper.QUALITY[system.task]
        beside = " / ".join(f"{figure:.2f}" for figure in figures)
        cells.append([paper.TASKS[system.task], name, str(accuracy or ""), cell(generated), cell(people), beside])
        shown = {"dev_accuracy": accuracy, "generated": round(generated.value, 2), "people": round(people.value, 2)}
        intervals = {"generated": generated.interval, "people": people.interval}
        data.append(
            {"task": system.task, **shown, "intervals": intervals, "paper": dict(zip(shown, figures, strict=True))}
        )
    header = ["Task", "Classifier", "Its dev accuracy", "Generated", "People's", "The paper's three"]
    return Table("quality", "Section 4.1: instantiations judged correct (%)", header, cells, data)


def claims_table(results: Results) -> Table:
    """Each comparison is one paired test, on the mean of the paper's four metrics."""

    def gain(task: str, better: str, worse: str, model: str = results.main) -> Estimate:
        keep = results.with_enough(5) if better == "neon-filtered" else None
        first, second = (
            [score(results, System(model, task, n), m, keep) for m in paper.METRICS] for n in (better, worse)
        )
        gains = [one - other for one, other in zip(first, second, strict=True)]
        return Estimate(statistics.fmean(g.value for g in gains), np.mean([g.resampled for g in gains], 0))

    claims = {
        claim: {
            f"{paper.TASKS[task]}, {paper.LABELS[better]} − {paper.LABELS[worse]}": gain(task, better, worse)
            for task, better, worse in comparisons
            if results.has(task, (better, worse)) and (better != "neon-filtered" or len(results.with_enough(5)) > 1)
        }
        for claim, comparisons in paper.CLAIMS.items()
    }
    claims["The gain grows with size"] = {
        f"{paper.TASKS[task]}, Neon's gain with {models[-1]} − with {models[0]}": gain(
            task, "neon", "original", models[-1]
        )
        - gain(task, "neon", "original", models[0])
        for task in paper.BOTH
        if (models := sizes(results, task))
    }
    cells, data = [], []
    for claim, tests in claims.items():
        if tests:
            held, reversed_ = (sum(t.p < 0.05 and t.value * sign > 0 for t in tests.values()) for sign in (1, -1))
            counts = {"held": held, "reversed": reversed_, "not shown": len(tests) - held - reversed_}
            verdict = ", ".join(what if n == len(tests) else f"{what} in {n}" for what, n in counts.items() if n)
            cells.append(
                [claim, verdict, "; ".join(f"{what}: {t.value:+.2f} (p={t.p:.3f})" for what, t in tests.items())]
            )
            data.append({"claim": claim, "verdict": verdict, "tests": {what: t.as_test() for what, t in tests.items()}})
    header = ["Claim", "At p < 0.05", "Paired differences in the mean of the paper's four metrics"]
    return Table("claims", f"The paper's claims ({results.main})", header, cells, data)
