"""The paper's tables and claims: which systems each compares, and the paper's own figures (OPT-175B)."""

import statistics
from typing import NamedTuple

METRICS = ("bleu", "rouge_l", "bertscore", "sbert")
type Figures = dict[str, tuple[float, ...]]  # by system, in the order of METRICS

TABLE3: dict[str, Figures] = {
    "comve": {
        "random": (1.47, 17.81, 46.21, 42.54),
        "bm25": (1.51, 17.23, 45.18, 38.68),
        "sbert": (1.69, 18.55, 46.64, 45.47),
        "original": (1.88, 20.21, 48.68, 51.82),
        "ground-truth": (2.48, 21.25, 49.66, 55.21),
        "top1": (2.42, 21.42, 49.86, 55.03),
        "cgmh": (3.37, 20.10, 48.92, 49.50),
        "neon": (3.39, 22.50, 51.50, 54.52),
    },
    "esnli": {
        "random": (4.94, 24.23, 50.73, 43.05),
        "bm25": (4.29, 23.31, 49.80, 42.09),
        "sbert": (4.64, 24.45, 51.16, 48.22),
        "original": (4.71, 25.38, 50.92, 46.39),
        "ground-truth": (5.57, 25.62, 51.96, 49.19),
        "top1": (6.03, 25.87, 51.97, 48.51),
        "cgmh": (4.67, 26.04, 51.04, 48.42),
        "neon": (6.20, 27.28, 53.87, 51.69),
    },
}
TABLE6: dict[int, Figures] = {  # by the number of correct instantiations that a row must have
    1: {"n1": (2.47, 20.77, 49.13, 54.25), "top1-filtered": (2.20, 21.39, 49.63, 54.98)},
    5: {"n5": (3.39, 21.65, 49.09, 53.11), "neon-filtered": (3.51, 22.32, 49.54, 54.53)},
}
TABLE7: Figures = {
    "n1": (2.42, 21.03, 49.22, 52.70),
    "n2": (2.61, 21.14, 49.22, 52.56),
    "n3": (3.32, 21.32, 49.46, 51.79),
    "n4": (3.29, 22.26, 50.97, 54.74),
    "n5": (3.39, 22.50, 51.50, 54.52),
    "n6": (3.01, 21.49, 49.11, 49.06),
    "n7": (3.48, 21.57, 49.45, 49.66),
    "n8": (3.28, 21.27, 49.66, 49.94),
    "n9": (3.16, 21.70, 49.91, 48.73),
    "n10": (3.39, 21.21, 49.94, 49.47),
}
TABLE8: Figures = {
    "original": (8.11, 29.73, 52.66, 53.18),
    "top1": (9.22, 28.64, 52.64, 50.81),
    "neon": (11.18, 31.69, 55.30, 56.33),
}
TABLE14: dict[str, Figures] = {
    "comve": {
        **{name: TABLE3["comve"][name] for name in ("original", "neon")},
        "b": (3.12, 20.97, 48.97, 52.71),
        "c": (2.93, 21.50, 49.60, 52.84),
        "instruction": (1.98, 19.26, 47.97, 47.35),
    },
    "esnli": {
        **{name: TABLE3["esnli"][name] for name in ("original", "neon")},
        "b": (5.33, 26.29, 53.21, 50.96),
        "c": (6.16, 27.43, 54.01, 52.08),
        "instruction": (5.08, 26.58, 51.45, 50.92),
    },
}


class Comparison(NamedTuple):
    """One of the paper's tables, for one task."""

    name: str
    title: str
    task: str
    figures: Figures
    keeping: int = 0  # only the rows that keep this many instantiations after filtering, and so only one seed

    @property
    def target(self) -> str:
        """Make's."""
        return self.name.partition("-")[0]


FILTERING = "Table 6: before and after (*) filtering, on rows that keep at least"
TABLES = (
    *(Comparison(f"table3-{task}", "Table 3: methods", task, figures) for task, figures in TABLE3.items()),
    *(Comparison(f"table6-{n}", f"{FILTERING} {n}", "comve", figures, n) for n, figures in TABLE6.items()),
    Comparison("table7", "Table 7: the number of instantiations", "comve", TABLE7),
    Comparison("table8", "Table 8: explaining correct statements", "entailment", TABLE8),
    *(Comparison(f"table14-{task}", "Table 14: templates", task, figures) for task, figures in TABLE14.items()),
)
QUALITY = {"comve": (88.97, 70.28, 89.60), "esnli": (84.25, 92.30, 97.84)}  # classifier, generated, people's
SIZE_SYSTEMS = ("original", "ground-truth", "top1", "neon")
SIZE_FIGURES = {"comve": 2, "esnli": 4}

BOTH = ("comve", "esnli")
ALL_FIGURES = {  # by task and system
    "comve": TABLE3["comve"] | TABLE14["comve"] | TABLE6[5],
    "esnli": TABLE3["esnli"] | TABLE14["esnli"],
    "entailment": TABLE8,
}
CLAIMS = {  # claim: (task, the better system, the worse)
    "Hints beat none": [(task, "neon", "original") for task in BOTH],
    "Five beat one": [(task, "neon", "top1") for task in BOTH],
    "Generated beat retrieved": [(task, "neon", other) for task in BOTH for other in ("bm25", "sbert")],
    "Filtering helps": [("comve", "neon-filtered", "n5")],
    "It is robust to templates": [(task, name, "original") for task in BOTH for name in ("b", "c", "instruction")],
    "It extends to true statements": [("entailment", "neon", "original")],
}
SIZE_CLAIM = "The gain grows with size"
SIZE_CLAIM_SYSTEMS = ("neon", "original")


def gap(task: str, better: str, worse: str) -> float:
    """In the mean of its four metrics."""
    return statistics.fmean(ALL_FIGURES[task][better]) - statistics.fmean(ALL_FIGURES[task][worse])
