"""Decide the paper's claims, by one rule for each of three measures. docs/reproduce.md gives the rule's reasons.

A claim is a few paired comparisons. Their intervals hold together with 95% confidence, over all comparisons of one
measure (Bonferroni). A comparison holds if its interval lies above 0. Otherwise it does not hold if the interval lies
below the paper's gap, and is undecided if that is inside it. A claim holds if all its comparisons do, and does not hold
if any does not.
"""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neon.reporting import paper
from neon.reporting.grid import METHODS, TASKS, System
from neon.reporting.results import Results
from neon.reporting.tables import Table, signed_cell
from neon.scoring.bootstrap import FEWEST_ROWS, Estimate

HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"
MEASURES = {"The paper's four": paper.METRICS, "Judge": ("judge",), "Sound": ("sound",)}


class Comparison(NamedTuple):
    claim: str
    what: str
    added: tuple[System, ...]
    subtracted: tuple[System, ...]
    gap: float  # the paper's. Where it gives none, or one of the wrong sign, only a reversal speaks against the claim
    keep: list[int] | None = None

    @property
    def systems(self) -> tuple[System, ...]:
        return (*self.added, *self.subtracted)


class Finding(NamedTuple):
    difference: float
    interval: tuple[float, float]
    rows: int
    outcome: str

    def __str__(self) -> str:
        return f"{signed_cell(self.difference, self.interval)}: {self.outcome}"


def between_methods(results: Results) -> Iterator[Comparison]:
    for claim, compared in paper.CLAIMS.items():
        for task, better, worse in compared:
            if results.has(task, (better, worse)):
                what = f"{TASKS[task]}, {METHODS[better].label} − {METHODS[worse].label}"
                added, subtracted = ((System(results.main, task, name),) for name in (better, worse))
                keep = results.with_enough(5) if better == "neon-filtered" else None
                yield Comparison(claim, what, added, subtracted, max(0, paper.gap(task, better, worse)), keep)


def between_sizes(results: Results) -> Iterator[Comparison]:
    for task in paper.BOTH:
        if models := results.models_by_size(task, paper.SIZE_CLAIM_SYSTEMS):
            smallest, largest = models[0], models[-1]
            added = System(largest, task, "neon"), System(smallest, task, "original")
            subtracted = System(largest, task, "original"), System(smallest, task, "neon")
            what = f"{TASKS[task]}, Neon's gain with {largest} − with {smallest}"
            yield Comparison(paper.SIZE_CLAIM, what, added, subtracted, gap=0)


def comparisons(results: Results) -> list[Comparison]:
    """Those for which the runs are there."""
    return [*between_methods(results), *between_sizes(results)]


def mean_of(results: Results, system: System, metrics: tuple[str, ...], keep: list[int] | None) -> Estimate:
    scores = [results.estimate(system, metric, keep) for metric in metrics]
    return Estimate(statistics.fmean(each.value for each in scores), np.mean([each.resampled for each in scores], 0))


def outcome(low: float, high: float, gap: float) -> str:
    return HOLDS if low > 0 else FAILS if high < gap else UNDECIDED


def finding(results: Results, comparison: Comparison, metrics: tuple[str, ...], tests: int) -> Finding | None:
    """The interval is a normal one, from the bootstrap's standard error: its own percentiles do not reach so far."""
    if not results.has_scores(comparison.systems, metrics):
        return None
    if not (rows := results.count(comparison.added[0].task, metrics[0], comparison.keep)):
        return None
    gains = [
        mean_of(results, better, metrics, comparison.keep) - mean_of(results, worse, metrics, comparison.keep)
        for better, worse in zip(comparison.added, comparison.subtracted, strict=True)
    ]
    difference, error = sum(gain.value for gain in gains), float(np.std(sum(gain.resampled for gain in gains)))
    margin = error * statistics.NormalDist().inv_cdf(1 - 0.025 / tests)
    low, high = difference - margin, difference + margin
    found = outcome(low, high, comparison.gap) if rows >= FEWEST_ROWS else UNDECIDED
    return Finding(round(difference, 2), (round(low, 2), round(high, 2)), rows, found)


def of_claim(tests: list[Finding | None], needed: int) -> str:
    """A claim cannot hold until all its comparisons have been made."""
    outcomes = [test.outcome for test in tests if test]
    if not outcomes:
        return ""
    return FAILS if FAILS in outcomes else HOLDS if outcomes.count(HOLDS) == needed else UNDECIDED


def claims_tables(results: Results) -> list[Table]:
    """The outcome of each claim, and the comparisons that it rests on."""
    if not (compared := comparisons(results)):
        return []
    tests = [
        {measure: finding(results, each, metrics, len(compared)) for measure, metrics in MEASURES.items()}
        for each in compared
    ]
    measures = [measure for measure in MEASURES if any(own[measure] for own in tests)]

    claims = Table("claims", f"The paper's claims ({results.main})", ["Claim", *measures], [], [])
    for claim in dict.fromkeys(each.claim for each in compared):
        its_tests = [own for each, own in zip(compared, tests, strict=True) if each.claim == claim]
        needed = len(paper.CLAIMS.get(claim, paper.BOTH))
        outcomes = {measure: of_claim([own[measure] for own in its_tests], needed) for measure in measures}
        claims.cells.append([claim, *outcomes.values()])
        claims.data.append({"claim": claim, "outcomes": outcomes})

    title = f"The claims' paired differences, with 95% intervals corrected for {len(compared)} tests"
    details = Table("comparisons", title, ["Claim", "Comparison", "The paper's gap", *measures], [], [])
    for each, own in zip(compared, tests, strict=True):
        gap = f"{each.gap:.2f}" if each.gap else "none"
        details.cells.append([each.claim, each.what, gap, *(str(own[measure] or "") for measure in measures)])
        numbers = {measure: test._asdict() for measure, test in own.items() if test}
        details.data.append({"claim": each.claim, "what": each.what, "gap": round(each.gap, 2), "tests": numbers})
    return [claims, details]
