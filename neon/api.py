"""Neon from Python. Keyword arguments are the scripts' flags, and a mistake raises `neon.UserError`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from neon import UserError
from neon.data.formats import Layout
from neon.data.reading import read_rows, rows_from
from neon.data.rows import Row
from neon.lm.backend import open_backend
from neon.process import configure_libraries
from neon.running import cli, flags
from neon.running.phases import run_phases
from neon.scripts import evaluate as evaluate_script
from neon.scripts import explain as explain_script


def as_rows(name: str, values: Any, limit: int | None, layout: Layout) -> list[Row]:
    if isinstance(values, os.PathLike):
        return read_rows(Path(values), limit, layout=layout)
    if hasattr(values, "columns"):  # a data frame: polars', or pandas'
        values = values.to_dicts() if hasattr(values, "to_dicts") else values.to_dict("records")
    elif isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        values = [values]
    return rows_from(name, values, limit, layout=layout)


def explain(statements: Any, **settings: Any) -> list[Row]:
    """The rows that explain.py gives. The model stays loaded for the next call.

    `statements` is a text, a list of texts or of dicts with `statement`, a DataFrame, or a `pathlib.Path`.
    `premise="..."` is the context of each statement that has none, and `output="FILE"` also writes the rows, resumably.
    """
    if "text" in settings:
        raise UserError("give the statements as the first argument, not as text=")
    configure_libraries()
    with cli.refusals_as_user_errors():
        given = flags.parse_keywords(explain_script.Settings, settings)
        source = {"input": Path(statements)} if isinstance(statements, os.PathLike) else {}
        chosen = explain_script.Settings.of({**given, **source})
        rows = as_rows("statements", statements, chosen.limit, chosen.layout)
        if chosen.premise:
            rows = rows_from("statements", [with_premise(row, chosen.premise[0]) for row in rows])
        return run_phases(explain_script.both_phases(given, open_backend(chosen)), rows, chosen, printing=False)


def with_premise(row: Row, premise: str) -> Row:
    return row if row.get("premise") else {"id": row["id"], "premise": premise} | row | {"premise": premise}


def evaluate(rows: Any, against: Any = None, **settings: Any) -> dict[str, Any]:
    """What `evaluate.py --json` prints for the rows: a list of dicts, a DataFrame, or a `pathlib.Path`.

    With the rows of another run as `against`, it also holds `paired`, the tests of the difference from that run.
    """
    configure_libraries()
    with cli.refusals_as_user_errors():
        runs = {"rows": rows} if against is None else {"against": against, "rows": rows}
        paths = tuple(Path(run) for run in runs.values() if isinstance(run, os.PathLike))
        chosen = evaluate_script.Settings.of(
            {**flags.parse_keywords(evaluate_script.Settings, settings), "files": paths}
        )
        files = {name: as_rows(name, run, chosen.limit, chosen.layout) for name, run in runs.items()}
        return evaluate_script.evaluate(files, chosen)[-1]
