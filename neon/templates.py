"""Prompt files: plain text with {slots}, and a {demos}...{/demos} part that is repeated for each demonstration."""

import functools
import os
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from neon import UserError
from neon.files import digest, read_lines
from neon.rows import Row, read_rows, text_of, tidy
from neon.words import difference, lower_first, words

PACKAGE = Path(__file__).parent
PROMPTS = PACKAGE / "prompts" if (PACKAGE / "prompts").is_dir() else PACKAGE.parent / "prompts"  # wheel or checkout
POOL = 200  # training rows that demonstrations are drawn from (Section 2.2)

SLOT = re.compile(r"\{\{|\}\}|\{ *(/?[^\W\d][\w -]*?) *\}(\.?)")
DEMOS = re.compile(r"\{demos\}\n?(.*?)\{/demos\}\n?", re.DOTALL)
ROW_SLOTS = ("statement", "premise", "lower_premise")
HINT_SLOTS = ("hints", "lower_hints", "replaced", "replacement", "conflict")
ANSWER_SLOTS = ("number", "correct", "explanation")  # only a demonstration may show its answer
Values = dict[str, str]


@dataclass(frozen=True)
class Prompt:
    text: str
    shared: str = ""  # how the prompts of other rows probably begin too; computed once for all of them


def numbered(hints: Sequence[str]) -> str:
    return ", ".join(f"{number}. {tidy(hint).rstrip(' .,;')}" for number, hint in enumerate(hints, 1))


def row_values(row: Row, hints: Sequence[str] = (), conflict: Sequence[str] = ()) -> Values:
    """The slots of a row to be explained. No gold field is among them."""
    premise, statement = text_of(row)
    replaced, replacement = difference(statement, tidy(hints[0])) if hints else ("", "")
    return {
        "statement": statement,
        "premise": premise,
        "lower_premise": lower_first(premise).rstrip(" ."),
        "hints": numbered(hints),
        "lower_hints": numbered([lower_first(tidy(hint)) for hint in hints]),
        "replaced": replaced,
        "replacement": replacement,
        "conflict": ", ".join(conflict),
    }


def demo_values(demo: Row, number: int) -> Values:
    hints = demo.get("instantiations") or ([demo["correct"]] if demo.get("correct") else [])
    shown = row_values(demo, hints, demo.get("conflict") or ())
    return shown | {"number": str(number)} | {name: tidy(demo.get(name)) for name in ("correct", "explanation")}


@functools.cache
def slots_in(text: str) -> set[str]:
    return {match[1] for match in SLOT.finditer(text) if match[1]}


def fill(text: str, values: Values) -> str:
    """One pass, so that braces in a value stay text. A full stop after a slot is left out where the value has one."""

    def replacement(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0][0]
        value = values[match[1]]
        return value if value.endswith((".", "!", "?")) else value + match[2]

    return SLOT.sub(replacement, text)


@dataclass(frozen=True)
class Template:
    path: Path
    head: str
    demo: str
    tail: str

    @classmethod
    def load(cls, path: Path, slots: Sequence[str]) -> "Template":
        text = "\n".join(line.rstrip().replace("\xa0", " ") for line in read_lines(path)).strip()
        head, demo, tail = DEMOS.split(text, maxsplit=1) if DEMOS.search(text) else ("", "", text)
        for part, known in ((head + tail, slots), (demo, (*slots, *ANSWER_SLOTS))):
            if unknown := slots_in(part) - set(known):
                raise UserError(
                    f"{path}: unknown slot {{{min(unknown)}}}; the slots are {', '.join(slots)}, "
                    f"and between {{demos}} and {{/demos}} also {', '.join(ANSWER_SLOTS)}"
                )
        if "statement" not in slots_in(head + tail):
            raise UserError(f"{path}: the template has no {{statement}} slot, so every row would get the same answer")
        return cls(path, head, demo, tail)

    def uses(self, *slots: str) -> bool:
        return not slots_in(self.head + self.tail).isdisjoint(slots)

    @functools.cached_property
    def digest(self) -> str:
        return digest(self.head, self.demo, self.tail)

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """Such as "Incorrect statement:". A completion that writes one has run on into another example."""
        text = "\n".join((self.head, self.demo, self.tail))
        return tuple(sorted(set(re.findall(r"(?m)^(?:[A-Z][a-z]+(?: [a-z]+)?:|/\*)", text))))

    def check(self, row: Row) -> None:
        if self.uses("premise", "lower_premise") and not text_of(row)[0]:
            raise UserError(f"row {row['id']} has no premise, which {self.path} asks for")

    def shown(self, demos: Sequence[Row]) -> list[str]:
        return [fill(self.demo, demo_values(demo, number)) for number, demo in enumerate(demos, 1)]

    def prompt(self, values: Values, demos: Sequence[str] = (), dropped: int = 0) -> Prompt:
        """The prompt for one row, with the demonstrations that `shown` wrote, less the last `dropped`."""

        def text(values: Values, demos: Sequence[str]) -> str:
            return fill(self.head, values) + "".join(demos) + fill(self.tail, values)

        shared = os.path.commonprefix([text(dict.fromkeys(values, mark), demos) for mark in "ab"])
        return Prompt(text(values, demos[: len(demos) - dropped]).rstrip(), shared.rstrip())


class Demonstrations:
    """The demonstrations for one template: the first in the bundled file, or a seeded draw from a user's."""

    def __init__(
        self, template: Template, path: Path | None, premise: bool, count: int, seed: int, fresh: bool = False
    ):
        self.template, self.count, self.seed, self.fresh = template, count if template.demo else 0, seed, fresh
        self.pool: list[Row] = []
        if self.count:
            source = path or PROMPTS / "demos.jsonl"
            need = sorted(slots_in(template.demo) & {"correct", "explanation"})
            self.pool = [
                row
                for row in read_rows(source, need=need)
                if bool(text_of(row)[0]) == premise and words(row["statement"]) != words(row.get("correct") or "")
            ]
            if not self.pool:
                raise UserError(f"{source}: no demonstration {'with' if premise else 'without'} a premise")
            if path:
                self.pool = random.Random(seed).sample(self.pool, min(max(POOL, count), len(self.pool)))
        self.sentences = [
            {tuple(words(demo.get(name) or "")) for name in ("statement", "correct")} for demo in self.pool
        ]
        self.usual = template.shown(self.pool[: self.count])

    def for_row(self, row: Row) -> list[str]:
        """A row is never its own demonstration."""
        own = tuple(words(row["statement"]))
        if not self.fresh and not any(own in sentences for sentences in self.sentences[: self.count]):
            return self.usual
        others = [demo for demo, sentences in zip(self.pool, self.sentences, strict=True) if own not in sentences]
        if self.fresh:
            random.Random(digest(self.seed, text_of(row))).shuffle(others)
        return self.template.shown(others[: self.count])
