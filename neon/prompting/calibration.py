"""From a model's log-odds to a probability. fit_verdict.py fits two numbers for a model, a task and its prompt."""

import json
import math
from typing import NamedTuple

from neon.process import PACKAGE

FITTED = PACKAGE / "calibration.json"


class Calibration(NamedTuple):
    slope: float
    intercept: float

    def probability(self, odds: float) -> float:
        return (1 + math.tanh((self.slope * odds + self.intercept) / 2)) / 2  # the logistic function


UNFITTED = Calibration(0.6, 0.0)  # a model is surer of itself than it should be


def fitted(model: str) -> dict[str, Calibration]:
    """A model's calibrations, by the digest of the prompt that each holds for."""
    fits = json.loads(FITTED.read_bytes())["fits"]
    return {fit["prompt"]: Calibration(fit["slope"], fit["intercept"]) for fit in fits if fit["model"] == model}
