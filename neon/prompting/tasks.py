"""The kinds of row. A task's prompts are the files named TASK_*.txt."""

from dataclasses import dataclass

from neon.data.rows import Row, tidy, unquoted


@dataclass(frozen=True)
class Task:
    name: str
    context: tuple[str, ...]  # the fields that its rows have beside `statement`; each is a slot in its prompts
    max_tokens: int  # in an instantiation (Section 3.1)
    believed: float = 1.0  # the log-odds of being true that a correction must pass


TASKS = (  # a row belongs to the first whose context it has
    Task("esnli", context=("premise",), max_tokens=40),
    Task("comve", context=(), max_tokens=25, believed=2.0),  # with nothing to go by, the model leans to yes
)
CONTEXT_FIELDS: tuple[str, ...] = tuple(dict.fromkeys(*task.context for task in TASKS))


def visible(row: Row) -> dict[str, str]:
    """All that a model may be shown of a row. No gold field is among it."""
    return {name: unquoted(tidy(str(row.get(name) or ""))) for name in ("statement", *CONTEXT_FIELDS)}


def task_of(row: Row) -> Task:
    fields = visible(row)
    return next(task for task in TASKS if all(fields[name] for name in task.context))
