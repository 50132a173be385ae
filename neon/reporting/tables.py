"""Build the paper's tables."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neon.data.files import read_meta
from neon.reporting import paper
from neon.reporting.grid import TASKS, System
from neon.reporting.results import Results, Runs
from neon.scoring.bootstrap import Estimate, estimate
from neon.scoring.items import CONTROLS
from neon.scoring.metrics import METRICS

type Compared = dict[System, tuple[float, ...]]  # systems of one task, each with the paper's figures for it, if any


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: list[str]
    cells: list[list[str]]
    data: list[dict[str, Any]]  # the same rows, as numbers


def cell(value: Estimate) -> str:
    return "{:.2f} [{:.1f}, {:.1f}]".format(value.value, *value.interval)


def signed_cell(difference: float, interval: Sequence[float]) -> str:
    return "{:+.2f} [{:+.1f}, {:+.1f}]".format(difference, *interval)


def papers_cell(figures: Sequence[float]) -> str:
    return " / ".join(f"{figure:.2f}" for figure in figures)


def facts(results: Results, systems: Compared, keep: Sequence[int] | None) -> str:
    """What a table's systems have in common, for its title."""
    task, models = next(iter(systems)).task, {system.model for system in systems}
    seeds = 1 if keep is not None else max(len(results.runs[system]) for system in systems)
    listed = [TASKS.get(task), models.pop() if len(models) == 1 else "", f"{len(keep or results.rows(task)):,} rows"]
    return ", ".join(filter(None, [*listed, f"{seeds} seeds" if seeds > 1 else ""]))


def labels(systems: Compared) -> dict[System, str]:
    """Of the systems, and then of their task's controls."""
    task, several = next(iter(systems)).task, len({system.model for system in systems}) > 1
    own = {system: f"{system.model}: {system.label}" if several else system.label for system in systems}
    return own | {System("", task, name): control.title for name, control in CONTROLS.items()}


def column_title(results: Results, task: str, metric: str, keep: Sequence[int] | None) -> str:
    fewer = "" if results.on_all_rows(task, metric) else f" ({results.count(task, metric, keep):,} rows)"
    return METRICS[metric].title + fewer


def scores_table(
    results: Results, name: str, title: str, systems: Compared, keep: Sequence[int] | None = None
) -> Table:
    in_paper, cells, data = any(systems.values()), [], list[dict[str, Any]]()
    first = next(iter(systems))
    metrics = [
        name for name in METRICS if results.has_scores(systems, [name]) and results.count(first.task, name, keep)
    ]
    for system, label in labels(systems).items():
        values = {
            name: results.estimate(system, name, keep) for name in metrics if (system, name) in results.statistics
        }
        if not values:
            continue
        figures, own = systems.get(system, ()), [cell(values[name]) if name in values else "" for name in metrics]
        cells.append([label, *own, *([papers_cell(figures)] if in_paper else [])])
        data.append(
            {"model": system.model, "system": system.name, "label": label}
            | {metric: round(value.value, 2) for metric, value in values.items()}
            | {"intervals": {metric: value.interval for metric, value in values.items()}}
            | {"paper": dict(zip(paper.METRICS, figures, strict=False))}
        )
        if system in systems and system != first and not system.task:
            tests = {name: results.paired_test(system, first, name) for name in values}
            cells.append(
                ["… minus the first", *("{difference:+.2f}, p={p:.3f}".format(**each) for each in tests.values())]
            )
            data[-1]["paired"] = {"against": first.name, **tests}
    titles = [column_title(results, first.task, metric, keep) for metric in metrics]
    header = ["Method", *titles, *(["The paper's four"] if in_paper else [])]
    return Table(name, f"{title} ({facts(results, systems, keep)})", header, cells, data)


def all_tables(results: Results) -> Iterator[Table]:
    """Each of the paper's tables whose systems are all there, and then the systems that none of those holds."""
    shown: set[System] = set()
    for name, title, task, figures, keeping in paper.TABLES:
        if results.has(task, [*figures, "neon-filtered"] if keeping else figures):
            systems = {System(results.main, task, method): values for method, values in figures.items()}
            shown.update(systems)
            if (keep := results.with_enough(keeping) if keeping else None) == []:
                yield Table(name, f"{title}: there is no such row", [], [], [])
            else:
                yield scores_table(results, name, title, systems, keep)
    for task, number in paper.SIZE_FIGURES.items():
        models = results.models_by_size(task, paper.SIZE_SYSTEMS)
        if sized := [System(model, task, method) for model in models for method in paper.SIZE_SYSTEMS]:
            yield scores_table(results, f"figure{number}", f"Figure {number}: model size", dict.fromkeys(sized, ()))
            shown.update(sized)
    for task in ("", *TASKS):
        if others := [system for system in results.runs if system.task == task and system not in shown]:
            yield scores_table(results, f"scores-{task}".rstrip("-"), "Scores", dict.fromkeys(others, ()))


def share_correct(probabilities: Sequence[float]) -> list[float]:
    return [statistics.fmean(probability >= 0.5 for probability in probabilities or [0])]


def quality_table(scored: Runs, paths: dict[str, Path]) -> Table:
    """Section 4.1: the share of instantiations that the classifier judges correct."""
    cells, data = [], []
    for system, seeds in scored.items():
        generated = estimate([[share_correct(row["correctness"]) for row in rows] for rows in seeds])
        people = estimate([[share_correct([row.get("gold_correctness", 0)]) for row in seeds[0]]])
        classifier, figures = read_meta(paths[system.task])["classifier"], paper.QUALITY[system.task]
        name, accuracy = classifier["model"]["name"].split("/")[-1], classifier.get("dev_accuracy")
        cells.append(
            [TASKS[system.task], name, str(accuracy or ""), cell(generated), cell(people), papers_cell(figures)]
        )
        ours = {"dev_accuracy": accuracy, "generated": round(generated.value, 2), "people": round(people.value, 2)}
        intervals = {"generated": generated.interval, "people": people.interval}
        data.append(
            {"task": system.task, **ours, "intervals": intervals, "paper": dict(zip(ours, figures, strict=True))}
        )
    header = ["Task", "Classifier", "Its dev accuracy", "Generated", "People's", "The paper's three"]
    return Table("quality", "Section 4.1: instantiations judged correct (%)", header, cells, data)
