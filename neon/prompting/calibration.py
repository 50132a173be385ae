"""From the signals of a statement's truth to a probability. fit_verdict.py fits their weights for each model."""

import json
import math
from typing import NamedTuple

from neon.lm.hub import Identity
from neon.process import PACKAGE

FITTED = PACKAGE / "calibration.json"


class Signals(NamedTuple):
    """A signal that cannot be had is 0."""

    answer: float  # the log-odds of "yes" against "no", when the model is asked
    sense: float = 0.0  # the log-odds that it would write the statement among sensible ones, against absurd ones
    gap: float = 0.0  # by how much more it believes the best of the statement's instantiations


class Calibration(NamedTuple):
    intercept: float
    weights: Signals

    def probability(self, signals: Signals) -> float:
        if math.isinf(signals.answer):  # the back end gave only the word
            return float(signals.answer > 0)
        odds = self.intercept + sum(weight * signal for weight, signal in zip(self.weights, signals, strict=True))
        return (1 + math.tanh(odds / 2)) / 2  # the logistic function


UNFITTED = Calibration(0.0, Signals(answer=0.5, sense=0.25, gap=-0.1))  # a model is surer of itself than it should be


def fit_name(model: Identity) -> str:
    """A model is surer or less sure in a chat."""
    return f"{model['name']} --chat" if model.get("chat") else str(model["name"])


def fitted(model: str) -> dict[tuple[str, bool], Calibration]:
    """A model's calibrations, by the digest of their prompts and by whether they are for rows with instantiations."""
    fits = [fit for fit in json.loads(FITTED.read_bytes())["fits"] if fit["model"] == model]
    return {
        (fit["prompts"], fit["instantiations"]): Calibration(fit["intercept"], Signals(**fit["weights"]))
        for fit in fits
    }
