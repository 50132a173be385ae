"""index.html: the scores, what differs between the runs, and every row. It is one file, and fetches nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from neon.reporting import comparison, formats, paper
from neon.reporting.grid import TASKS, System
from neon.reporting.results import Results
from neon.reporting.tables import Table
from neon.scoring.metrics import METRICS

ROW_SCORES = ("judge", "sound", "sbert", "rouge_l")  # a row shows the first of these that all rows have


def groups(results: Results) -> list[list[System]]:
    """The runs that stand side by side: the files from outside the grid, and Table 3's methods for each task."""
    outside = [system for system in results.runs if not system.task]
    table3 = [[System(results.main, task, name) for name in paper.TABLE3["comve"]] for task in TASKS]
    held = ([system for system in group if system in results.runs] for group in (outside, *table3))
    return list(filter(None, held))


def rows_of(results: Results, systems: list[System], beginnings: dict[str, int]) -> dict[str, Any]:
    computed = [name for name in ROW_SCORES if results.has_scores(systems, [name])]
    metric = next((name for name in computed if results.on_all_rows(systems[0].task, name)), None)
    runs = [results.runs[system][0] for system in systems]
    scores = [
        METRICS[metric].of_each_row(results.statistics[system, metric][0]) if metric else [None] * len(runs[0])
        for system in systems
    ]
    cases = [
        comparison.case([run[i] for run in runs], [own[i] for own in scores], beginnings)
        for i in results.input_order(systems[0])
    ]
    return {"runs": [system.label for system in systems], "metric": metric and METRICS[metric].title, "cases": cases}


def differences(results: Results) -> dict[str, Any] | None:
    """Of the user's own runs. The grid's differ as their names say."""
    systems = [system for system in results.runs if not system.task]
    if len(systems) < 2:
        return None
    first, *others = metas = [results.provenance[system] for system in systems]
    wordings = [comparison.wording_differences(first, other) for other in others]
    return {
        "runs": [system.label for system in systems],
        "unknown": [system.label for system, meta in zip(systems, metas, strict=True) if not meta],
        "settings": comparison.setting_differences(metas),
        "wordings": dict(zip((system.label for system in systems[1:]), wordings, strict=True)),
    }


def render(results: Results, tables: Sequence[Table], images: Mapping[str, str], signature: str) -> str:
    beginnings: dict[str, int] = {}
    data = {"groups": [rows_of(results, systems, beginnings) for systems in groups(results)]}
    loader = jinja2.PackageLoader("neon.reporting", ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("page.html").render(
        note=formats.note(results),
        tables=tables,
        images=images,
        differences=differences(results),
        data=data | {"beginnings": list(beginnings)},
        signature=signature,
    )
