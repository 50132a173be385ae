"""The paper's grid as one table, which the plan and the report both read."""

import re
from pathlib import Path
from typing import NamedTuple

TASKS = {"comve": "ComVE", "esnli": "e-SNLI", "entailment": "e-SNLI entailments"}


class Method(NamedTuple):
    """A row of the paper's tables."""

    label: str
    hints: str | None  # their source, which names their file; plan_grid.py says how each is made
    n: int  # how many of them phase II uses
    template: str | None = None  # where it is not the usual one
    seeded: bool = True


METHODS = {
    "original": Method("Original", None, 0, seeded=False),
    "random": Method("Random", "random", 1),
    "bm25": Method("Retrieval-BM25", "bm25", 5, seeded=False),
    "sbert": Method("Retrieval-SBERT", "sbert", 5, seeded=False),
    "ground-truth": Method("Ground-truth", "ground-truth", 1, seeded=False),
    "top1": Method("Top-1", "five", 1),
    "cgmh": Method("Neon w/ CGMH", "cgmh", 5),
    "neon": Method("Neon", "five", 5),
    "b": Method("Template B", "five", 5, "b"),
    "c": Method("Template C", "five", 5, "c"),
    "instruction": Method("Instruction style", "five", 5, "instruction"),
    "top1-filtered": Method("Top-1*", "filtered", 1),
    "neon-filtered": Method("Neon*", "filtered", 5),
    **{f"n{n}": Method(f"Best {n} of 10", "ten", n) for n in range(1, 11)},
}


def short_name(model: str) -> str:
    return Path(model).name


class System(NamedTuple):
    """A cell of the grid: a method, or a source of hints, with a model on a task. Without a seed, all of its runs."""

    model: str
    task: str
    name: str
    seed: int | None = None

    @property
    def label(self) -> str:
        return METHODS[self.name].label if self.name in METHODS else self.name

    @property
    def path(self) -> Path:
        return Path(short_name(self.model), self.task, f"{self.name}.seed{self.seed}.jsonl")

    @classmethod
    def stored_at(cls, path: Path) -> System:
        """The system that has a run at this `path`. Any other file is a system of its own, outside the grid."""
        *_, model, task, _ = ("", "", *path.absolute().parts)
        if task in TASKS and (match := re.fullmatch(r"(.+)\.seed\d+", path.stem)):
            return cls(model, task, match[1])
        return cls("", "", str(path))
