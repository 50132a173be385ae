"""Prompt files: plain text with {slots}, and a {demos}...{/demos} part that is repeated for each demonstration."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from neon import UserError
from neon.data.files import digest, read_lines
from neon.data.rows import Row, conflict_of, correct_of, tidy
from neon.data.words import difference, lower_first
from neon.lm.completion import Prompt, common_start
from neon.prompting.tasks import CONTEXT_FIELDS, visible

SLOT = re.compile(r"\{\{|\}\}|\{ *(/?[^\W\d][\w -]*?) *\}(\.?)")
DEMOS = re.compile(r"\{demos\}\n?(.*?)\{/demos\}\n?", re.DOTALL)
CLOSING_QUOTES = "\"”'’"
ROW_SLOTS = ("statement", *CONTEXT_FIELDS, "lower_premise")
HINT_SLOTS = ("hints", "lower_hints", "replaced", "replacement", "conflict")
ANSWER_SLOTS = ("number", "correct", "explanation")  # only a demonstration may show its answer
type Values = dict[str, str]


def numbered(hints: Sequence[str]) -> str:
    return ", ".join(f"{number}. {tidy(hint).rstrip(' .,;')}" for number, hint in enumerate(hints, 1))


def row_values(row: Row, hints: Sequence[str] = (), conflict: Sequence[str] = ()) -> Values:
    """The slots of a row to be explained. No gold field is among them."""
    fields = visible(row)
    replaced, replacement = difference(fields["statement"], tidy(hints[0])) if hints else ("", "")
    return {
        **fields,
        "lower_premise": lower_first(fields["premise"]).rstrip(" ."),
        "hints": numbered(hints),
        "lower_hints": numbered([lower_first(tidy(hint)) for hint in hints]),
        "replaced": replaced,
        "replacement": replacement,
        "conflict": ", ".join(conflict),
    }


def demo_values(demo: Row, number: int) -> Values:
    correct = correct_of(demo)
    hints = demo.get("instantiations") or ([correct] if correct else [])
    shown = row_values(demo, hints, conflict_of(demo))
    return shown | {"number": str(number), "correct": correct, "explanation": tidy(demo.get("explanation"))}


@functools.cache
def slots_in(text: str) -> set[str]:
    return {match[1] for match in SLOT.finditer(text) if match[1]}


def fill(text: str, values: Values) -> str:
    """One pass, so that braces in a value stay text. A full stop after a slot is left out where the value has one."""

    def replacement(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0][0]
        value = values[match[1]]
        return value if value.rstrip(CLOSING_QUOTES).endswith((".", "!", "?")) else value + match[2]

    return SLOT.sub(replacement, text)


@dataclass(frozen=True)
class Template:
    path: Path
    head: str
    demo: str
    tail: str

    @classmethod
    def load(cls, path: Path, slots: Sequence[str]) -> Template:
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

    @property
    def source(self) -> str:
        return f"{self.head}{{demos}}\n{self.demo}{{/demos}}\n{self.tail}" if self.demo else self.head + self.tail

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

    def shows(self, field: str) -> bool:
        return self.uses(field, f"lower_{field}")

    def check(self, row: Row) -> None:
        for field, text in visible(row).items():
            if not text and self.shows(field):
                raise UserError(f"row {row['id']} has no {field}, which {self.path} asks for")

    def shown(self, demos: Sequence[Row]) -> list[str]:
        return [fill(self.demo, demo_values(demo, number)) for number, demo in enumerate(demos, 1)]

    def text(self, values: Values, demos: Sequence[str]) -> str:
        return fill(self.head, values) + "".join(demos) + fill(self.tail, values)

    def prompt(self, values: Values, demos: Sequence[str] = (), dropped: int = 0) -> Prompt:
        """The prompt for one row, with the demonstrations that `shown` wrote, less the last `dropped`."""
        unlike_rows = [self.text(dict.fromkeys(values, mark), demos) for mark in "ab"]
        shared = common_start(*unlike_rows)
        kept = demos[: len(demos) - dropped]
        text, blank = self.text(values, kept).rstrip(), self.text(dict.fromkeys(values, "\0"), kept)
        return Prompt(text, shared.rstrip(), self.turns(text, fixed=blank.index("\0")), self.label)

    @functools.cached_property
    def label(self) -> str:
        """Its last line, if that only names the answer."""
        last = self.tail.rpartition("\n")[2]
        return last if re.fullmatch(r"\w[\w ]*:", last) else ""

    def turns(self, text: str, fixed: int) -> tuple[str, ...]:
        """What follows the label in an example is the model's turn. From `fixed` on, the text may be a row's."""
        if not self.label:
            return (text,)
        *examples, last = re.split(rf"(?m)(?<=^{re.escape(self.label)}) (.+)\n", text[:fixed])
        return tuple(turn.strip() for turn in (*examples, last + text[fixed:]))
