"""A plan: one of Neon's commands on each line, as in a shell, perhaps with the seconds that it should take."""

import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from neon import UserError
from neon.data.files import read_lines
from neon.process import shipped_folder

SECONDS = re.compile(r"\s# (\d+) s\s*$")
TRUSTED = 120  # seconds of real work that weigh as much as the forecast


class Job(NamedTuple):
    words: list[str]
    seconds: float = 0  # on two CPU cores; 0 if that is not known

    @property
    def script(self) -> str:
        return self.words[0]

    @property
    def arguments(self) -> list[str]:
        return self.words[1:]

    def value_of(self, flag: str) -> str | None:
        """As in the scripts, the last one counts."""
        return dict(zip(self.words, self.arguments, strict=False)).get(flag)

    @property
    def has_output(self) -> bool:
        output = self.value_of("-o")
        return output is not None and Path(output).exists()

    @property
    def line(self) -> str:
        expected = f"  # {math.ceil(self.seconds)} s" if self.seconds else ""
        return f"{shlex.join(self.words)}{expected}\n"


def read_plan(path: Path) -> list[Job]:
    jobs = []
    for number, line in enumerate(read_lines(path), 1):
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        if not words:
            continue
        if not (words[0].endswith(".py") and (shipped_folder() / words[0]).is_file()):
            raise UserError(f"{path}, line {number}: {words[0]} is not one of Neon's scripts")
        jobs.append(Job(words, int(stated[1]) if (stated := SECONDS.search(line)) else 0))
    return jobs


def time_left(done: Sequence[Job], ahead: Sequence[Job], elapsed: float) -> float:
    """The forecast for the jobs ahead, at the pace that this machine has shown so far."""
    pace = (elapsed + TRUSTED) / (sum(job.seconds for job in done) + TRUSTED)
    return pace * sum(job.seconds for job in ahead)


def duration(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
