"""Test the paper's claims. Each comparison is one paired test, on the mean of the paper's four metrics."""

import statistics

import numpy as np

from neon.reporting import paper
from neon.reporting.grid import METHODS, TASKS, System
from neon.reporting.results import Results
from neon.reporting.tables import Table
from neon.scoring.bootstrap import Estimate

Tests = dict[str, Estimate]  # by what is compared


def gain(results: Results, model: str, task: str, better: str, worse: str) -> Estimate:
    keep = results.with_enough(5) if better == "neon-filtered" else None
    first, second = System(model, task, better), System(model, task, worse)
    gains = [results.estimate(first, name, keep) - results.estimate(second, name, keep) for name in paper.METRICS]
    return Estimate(statistics.fmean(each.value for each in gains), np.mean([each.resampled for each in gains], 0))


def between_methods(results: Results, comparisons: list[tuple[str, str, str]]) -> Tests:
    tests = {}
    for task, better, worse in comparisons:
        if results.has(task, (better, worse)) and (better != "neon-filtered" or len(results.with_enough(5)) > 1):
            what = f"{TASKS[task]}, {METHODS[better].label} − {METHODS[worse].label}"
            tests[what] = gain(results, results.main, task, better, worse)
    return tests


def between_sizes(results: Results) -> Tests:
    tests = {}
    for task in paper.BOTH:
        if models := results.models_by_size(task, paper.SIZE_SYSTEMS):
            largest, smallest = (gain(results, model, task, "neon", "original") for model in (models[-1], models[0]))
            tests[f"{TASKS[task]}, Neon's gain with {models[-1]} − with {models[0]}"] = largest - smallest
    return tests


def verdict(tests: Tests) -> str:
    shown = [test.value for test in tests.values() if test.p < 0.05]
    held, reversed_ = sum(value > 0 for value in shown), sum(value < 0 for value in shown)
    counts = {"held": held, "reversed": reversed_, "not shown": len(tests) - held - reversed_}
    return ", ".join(what if n == len(tests) else f"{what} in {n}" for what, n in counts.items() if n)


def claims_table(results: Results) -> Table:
    claims = {claim: between_methods(results, comparisons) for claim, comparisons in paper.CLAIMS.items()}
    claims["The gain grows with size"] = between_sizes(results)
    cells, data = [], []
    for claim, tests in claims.items():
        if tests:
            listed = "; ".join(f"{what}: {test.value:+.2f} (p={test.p:.3f})" for what, test in tests.items())
            cells.append([claim, verdict(tests), listed])
            numbers = {what: test.as_test() for what, test in tests.items()}
            data.append({"claim": claim, "verdict": verdict(tests), "tests": numbers})
    header = ["Claim", "At p < 0.05", "Paired differences in the mean of the paper's four metrics"]
    return Table("claims", f"The paper's claims ({results.main})", header, cells, data)
