"""From a row to a request: the template for its task, with its demonstrations, cut to fit the model."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from neon import UserError
from neon.data.files import digest
from neon.data.rows import Row
from neon.lm.backend import Backend
from neon.lm.completion import Request, Seeds
from neon.process import say, shipped_folder
from neon.prompting.calibration import UNFITTED, Calibration, fit_name, fitted
from neon.prompting.demonstrations import Demonstrations, drawn, suitable
from neon.prompting.tasks import Task, task_of, visible
from neon.prompting.templates import Template, Values
from neon.settings import BaseSettings, setting

PROMPTS = shipped_folder() / "prompts"
DEMOS = "demos.jsonl"
CONTRAST = ("sense", "nonsense")


@dataclass(frozen=True, kw_only=True)
class PromptSettings(BaseSettings):
    """The three paths are keyed by the text that they give a row, so an edit reruns only the rows that it touches."""

    preset: Literal["paper"] | None = setting(None, "Follow the paper's method, in place of Neon's default.")
    prompts: Path | None = setting(
        None, "A folder whose files replace the recipe's prompts of the same names.", metavar="FOLDER", keyed=False
    )
    template: Path | None = setting(None, "One prompt for all rows; see prompts/.", metavar="FILE", keyed=False)
    demos: Path | None = setting(None, "Rows to draw demonstrations from.", metavar="FILE", keyed=False)
    shots: int = setting(16, "How many demonstrations to show.")
    seed: int = setting(0, "Decides every random draw.")
    temperature: float = setting(1.0, "0 is greedy.", metavar="T")
    top_p: float = setting(0.9, "The size of the nucleus.", metavar="P", within=(1e-6, 1))
    max_tokens: int | None = setting(None, "The longest completion.", within=(1, math.inf), keyed=False)


def recipe_files(settings: PromptSettings) -> dict[str, Path]:
    """By name, the recipe's own prompt files, or those that replace them."""
    bundled = {path.name: path for path in (PROMPTS / (settings.preset or "default")).glob("*.txt")}
    bundled[DEMOS] = PROMPTS / DEMOS
    if not settings.prompts:
        return bundled
    offered = {path.name: path for path in settings.prompts.iterdir() if not path.name.startswith(".")}
    if not (own := {name: path for name, path in offered.items() if name in bundled}):
        raise UserError(f"{settings.prompts}: no file has the name of a prompt, which are {', '.join(sorted(bundled))}")
    if unused := sorted(offered.keys() - own.keys()):
        say(f"note: no prompt has the name of {', '.join(unused)} in {settings.prompts}, so that is not used")
    return bundled | own


class Prompter:
    """The prompts of one run. Each file is read once, so that an edit in mid-run mixes nothing."""

    def __init__(self, settings: PromptSettings, backend: Backend, slots: Sequence[str], fresh: bool = False) -> None:
        self.settings, self.backend, self.slots, self.fresh = settings, backend, slots, fresh
        self.files = recipe_files(settings)
        self.templates: dict[Path, Template] = {}
        self.demos: dict[tuple[Path, Task], Demonstrations] = {}

    @property
    def reads(self) -> list[Path]:
        return [*self.files.values(), *filter(None, (self.settings.template, self.settings.demos))]

    def template(self, path: Path) -> Template:
        if path not in self.templates:
            self.templates[path] = Template.load(path, self.slots)
        return self.templates[path]

    def for_row(self, row: Row, purpose: str, instead: Path | None = None) -> Demonstrations:
        """The template TASK_PURPOSE.txt, or the one given instead, with the demonstrations that suit the row."""
        task = task_of(row)
        name = f"{task.name}_{purpose}.txt"
        if not (path := instead or self.files.get(name)):
            raise UserError(f"row {row['id']} needs the prompt {name}, which this recipe lacks")
        self.template(path).check(row)
        if (path, task) not in self.demos:
            self.demos[path, task] = self.demonstrations(self.template(path), task)
        return self.demos[path, task]

    def demonstrations(self, template: Template, task: Task) -> Demonstrations:
        """The first in the recipe's file, or a seeded draw from the user's."""
        settings = self.settings
        for name in task.context:
            if not template.shows(name):
                raise UserError(f"{template.path} has no {{{name}}} slot, so the model would not see the rows' {name}s")
        pool = []
        if template.demo and settings.shots:
            pool = suitable(settings.demos or self.files[DEMOS], template, task)
        if settings.demos:
            pool = drawn(pool, settings.shots, settings.seed)
        return Demonstrations(template, pool, settings.shots, settings.seed if self.fresh else None)

    def request(self, row: Row, values: Values, demos: Demonstrations, max_tokens: int, seeds: Seeds) -> Request:
        """The row's request, without as many of its last demonstrations as would overrun the context."""
        shown, template = demos.for_row(row), demos.template
        for dropped in range(len(shown) + 1):
            prompt = template.prompt(values, shown, dropped)
            if not (overrun := self.backend.overrun(prompt, max_tokens)):
                prompt = replace(prompt, shared="") if demos.fresh else prompt
                sampling = self.settings.temperature, self.settings.top_p
                draft = f" {values['statement']}"
                return Request(prompt, max_tokens, seeds, *sampling, template.labels, dropped, draft, str(row["id"]))
        raise UserError(f"row {row['id']}: its prompt of {overrun}")

    @functools.cached_property
    def calibrations(self) -> dict[tuple[str, bool], Calibration]:
        return fitted(fit_name(self.backend.identity()))

    def contrast(self, row: Row) -> tuple[str, ...]:
        """The prompts of the signal `sense`, if the row's task has them and the back end can read them."""
        return CONTRAST if self.backend.reads_text and f"{task_of(row).name}_sense.txt" in self.files else ()

    def verdict_prompts(self, row: Row) -> str:
        """A digest of those that a calibration holds for."""
        return digest([self.for_row(row, purpose).template.digest for purpose in ("check", *self.contrast(row))])

    def calibration(self, row: Row, has_instantiations: bool) -> Calibration:
        prompts, fits = self.verdict_prompts(row), self.calibrations
        return fits.get((prompts, has_instantiations)) or fits.get((prompts, False)) or UNFITTED

    def provenance(self) -> dict[str, dict[str, str]]:
        """The templates that have been used, with their digests and those of the demonstrations shown with each."""
        shown = {
            f"the {task.name} demonstrations of {path.name}": digest(demos.usual)
            for (path, task), demos in self.demos.items()
            if demos.usual
        }
        templates = {path.name: template.digest for path, template in self.templates.items()}
        wording = {path.name: template.source for path, template in self.templates.items()}
        parts = {"templates": templates, "demonstrations": shown, "wording": wording}
        return {name: dict(sorted(part.items())) for name, part in parts.items()}


def prompt_key(row: Row, used: Iterable[Demonstrations]) -> object:
    """What decides a row's prompts."""
    return visible(row), [(demos.template.digest, demos.for_row(row)) for demos in used]
