"""Calibrate `p_true`: fit the weights of its signals for each task, from rows that are known to be true or false.

    python phase1_generate.py data/comve/train_sentences.jsonl --limit 400 -o comve.jsonl
    python fit_verdict.py comve.jsonl -o neon/calibration.json

Every row has a `label`. Where they have `instantiations` too, there is a fit with those and one without. The output
keeps its fits for other models and prompts.
"""

import json
import math
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from sklearn.linear_model import LogisticRegression

from neon import UserError
from neon.data.files import read_lines, write_json
from neon.data.reading import read_rows
from neon.data.rows import Row, label_of, tidy
from neon.lm.backend import ModelSettings, open_backend
from neon.prompting import truth
from neon.prompting.calibration import Signals, fit_name
from neon.prompting.prompter import Prompter, PromptSettings
from neon.prompting.tasks import task_of
from neon.prompting.templates import ROW_SLOTS
from neon.running import cli, flags
from neon.running.inputs import POSITIVE, ReadSettings
from neon.running.output import refuse_to_replace
from neon.settings import option

type Fit = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Settings(ModelSettings, ReadSettings):
    files: tuple[Path, ...] = option((), "Training rows.", positional=True, required=True)
    output: Path = option(None, "Write the fits here.", short="-o", metavar="FILE", required=True)
    limit: int | None = option(None, "Take only the first N rows of each file.", within=POSITIVE)
    prompts: Path | None = option(None, "A folder whose files replace the recipe's prompts.", metavar="FOLDER")


def labelled(path: Path, settings: Settings) -> list[Row]:
    rows = read_rows(path, settings.limit, layout=settings.layout)
    if unlabelled := [row["id"] for row in rows if label_of(row) is None]:
        raise UserError(f"{path}: row {unlabelled[0]} has no `label` of true or false")
    return rows


def regression(signals: list[Signals], labels: list[bool | None]) -> Fit:
    found = LogisticRegression(alpha=0.01).fit(signals, labels)
    weights = Signals(*(round(float(weight), 3) for weight in found.coef_[0]))
    return {"intercept": round(float(found.intercept_[0]), 3), "weights": weights._asdict()}


def fits_of(rows: list[Row], prompter: Prompter) -> Iterator[Fit]:
    """For the rows of one task."""
    if len(set(labels := list(map(label_of, rows)))) < 2:
        raise UserError("both true and false rows are needed")
    variants = [list(filter(None, map(tidy, row.get("instantiations") or []))) for row in rows]
    signals = [each.signals for each in truth.evidence(prompter, rows, variants)]
    if not all(math.isfinite(each.answer) for each in signals):
        raise UserError("the model gives no log-probabilities, so there is nothing to calibrate")
    model, task = fit_name(prompter.backend.identity()), task_of(rows[0]).name
    common = {"model": model, "task": task, "prompts": prompter.verdict_prompts(rows[0]), "sentences": len(rows)}
    yield common | {"instantiations": False} | regression([each._replace(gap=0) for each in signals], labels)
    if all("instantiations" in row for row in rows):
        yield common | {"instantiations": True} | regression(signals, labels)


def use_of(fit: Fit) -> tuple[str, str, bool]:
    return fit["model"], fit["prompts"], fit["instantiations"]


def earlier_fits(path: Path) -> list[Fit]:
    try:
        return list(json.loads("".join(read_lines(path)))["fits"]) if path.exists() else []
    except ValueError, KeyError, TypeError:
        raise UserError(f"{path}: not a file of fits, and it would be lost; give the output another name") from None


def refit(settings: Settings, command: str) -> None:
    by_task = defaultdict(list)
    for path in settings.files:
        for row in labelled(path, settings):
            by_task[task_of(row)].append(row)
    fits = {use_of(each): each for each in earlier_fits(settings.output)}
    prompter = Prompter(PromptSettings(prompts=settings.prompts), open_backend(settings), ROW_SLOTS)
    for rows in by_task.values():
        fits |= {use_of(fit): fit | {"command": command} for fit in fits_of(rows, prompter)}
    write_json(settings.output, {"fits": list(fits.values())})


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    refuse_to_replace(settings.output, settings.files)
    refit(settings, shlex.join(["python", "fit_verdict.py", *(sys.argv[1:] if argv is None else argv)]))


if __name__ == "__main__":
    main()
