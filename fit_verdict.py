"""Calibrate `p_true`: fit a slope and an intercept for each task, from rows that are known to be true or false.

    python fit_verdict.py data/comve/train.jsonl data/creak/train.jsonl --limit 200 -o neon/calibration.json

A row has a `label`, or else a false `statement` and a `correct` one. The output keeps its fits for other models and
prompts.
"""

import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neon import UserError
from neon.data.files import read_lines, write_json
from neon.data.reading import read_rows
from neon.data.rows import Row, label_of, tidy
from neon.lm.backend import ModelSettings, open_backend
from neon.prompting import truth
from neon.prompting.prompter import Prompter, PromptSettings
from neon.prompting.tasks import task_of
from neon.prompting.templates import ROW_SLOTS
from neon.running import cli, flags
from neon.running.inputs import POSITIVE
from neon.running.output import refuse_to_replace
from neon.settings import option

Fit = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Settings(ModelSettings):
    files: tuple[Path, ...] = option((), "Training rows.", positional=True, required=True)
    output: Path = option(None, "Write the fits here.", short="-o", metavar="FILE", required=True)
    limit: int | None = option(None, "Take only the first N rows of each file.", within=POSITIVE)
    prompts: Path | None = option(None, "A folder whose files replace the recipe's prompts.", metavar="FOLDER")


def labelled(path: Path, limit: int | None) -> Iterator[Row]:
    for row in read_rows(path, limit):
        if label_of(row) is not None:
            yield row
        elif tidy(row.get("correct")):
            yield row | {"label": False}
            yield row | {"label": True, "statement": row["correct"]}
        else:
            raise UserError(f"{path}: row {row['id']} has neither a `label` of true or false, nor `correct`")


def fit(rows: list[Row], prompter: Prompter) -> Fit:
    """A logistic regression of the labels of one task's rows on the model's log-odds."""
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    labels = [label_of(row) for row in rows]
    if len(set(labels)) < 2:
        raise UserError("both true and false rows are needed")
    odds = [[own.odds] for [own] in truth.beliefs(prompter, rows, [[row["statement"]] for row in rows])]
    if not np.isfinite(odds).all():
        raise UserError("the model gives no log-probabilities, so there is nothing to calibrate")
    found = LogisticRegression(C=100).fit(odds, labels)
    return {
        "model": prompter.backend.identity()["name"],
        "task": task_of(rows[0]).name,
        "prompt": prompter.for_row(rows[0], "check").template.digest,
        "sentences": len(rows),
        "slope": round(float(found.coef_[0, 0]), 3),
        "intercept": round(float(found.intercept_[0]), 3),
    }


def earlier_fits(path: Path) -> list[Fit]:
    try:
        return list(json.loads("".join(read_lines(path)))["fits"]) if path.exists() else []
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path}: not a file of fits, and it would be lost; give the output another name") from None


def refit(settings: Settings, command: str) -> None:
    by_task = defaultdict(list)
    for path in settings.files:
        for row in labelled(path, settings.limit):
            by_task[task_of(row)].append(row)
    fits = {(each["model"], each["prompt"]): each for each in earlier_fits(settings.output)}
    prompter = Prompter(PromptSettings(prompts=settings.prompts), open_backend(settings), ROW_SLOTS)
    for rows in by_task.values():
        new = fit(rows, prompter) | {"command": command}
        fits[new["model"], new["prompt"]] = new
    write_json(settings.output, {"fits": list(fits.values())})


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    refuse_to_replace(settings.output, settings.files)
    refit(settings, shlex.join(["python", "fit_verdict.py", *(sys.argv[1:] if argv is None else argv)]))


if __name__ == "__main__":
    main()
