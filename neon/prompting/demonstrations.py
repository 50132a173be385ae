"""The solved examples that a prompt shows before the row (Section 2.2)."""

import random
from pathlib import Path

from neon import UserError
from neon.data.files import digest
from neon.data.reading import read_rows
from neon.data.rows import Row, correct_of, text_of
from neon.data.words import words
from neon.prompting.tasks import Task, task_of
from neon.prompting.templates import Template, slots_in

POOL = 200  # training rows that demonstrations are drawn from


def suitable(path: Path, template: Template, task: Task) -> list[Row]:
    """The file's rows of this task, less those whose correct statement corrects nothing."""
    rows = read_rows(path, need=sorted(slots_in(template.demo) & {"correct", "explanation"}))
    found = [row for row in rows if task_of(row) == task and words(row["statement"]) != words(correct_of(row))]
    if not found:
        kind = f"with a {' and a '.join(task.context)}" if task.context else "without a premise"
        raise UserError(f"{path}: no demonstration {kind}")
    return found


def drawn(rows: list[Row], count: int, seed: int) -> list[Row]:
    return random.Random(seed).sample(rows, min(max(POOL, count), len(rows)))


class Demonstrations:
    """A template with the first `count` of a pool, or with a fresh draw for each row if there is a seed for that."""

    def __init__(self, template: Template, pool: list[Row], count: int, fresh_seed: int | None = None) -> None:
        self.template, self.pool, self.count, self.fresh_seed = template, pool, count, fresh_seed
        self.sentences = [{tuple(words(text)) for text in (demo["statement"], correct_of(demo))} for demo in pool]
        self.usual = template.shown(pool[:count])

    @property
    def fresh(self) -> bool:
        return self.fresh_seed is not None and bool(self.pool)

    def for_row(self, row: Row) -> list[str]:
        """A row is never its own demonstration."""
        own = tuple(words(row["statement"]))
        if not self.fresh and not any(own in sentences for sentences in self.sentences[: self.count]):
            return self.usual
        others = [demo for demo, sentences in zip(self.pool, self.sentences, strict=True) if own not in sentences]
        if self.fresh:
            random.Random(digest(self.fresh_seed, text_of(row))).shuffle(others)
        return self.template.shown(others[: self.count])
