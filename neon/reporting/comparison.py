"""How runs over the same rows differ: row by row, and in what made them."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from neon.data.rows import Row, correct_of, label_of, references_of, text_of, tidy
from neon.data.words import changed, conflict_places, in_pieces

type Pieces = list[str]  # a text, in parts that are plain and marked in turn
UNTOLD = ("sha256", "rows", "json_columns", "wording", "earlier", "degraded")  # of a provenance: not causes


class Output(NamedTuple):
    """What one run says of one statement."""

    verdict: bool | None
    p_true: float | None
    correction: str
    explanation: str
    instantiations: list[str]

    @classmethod
    def of(cls, row: Row) -> Output:
        verdict, p_true = row.get("seems_true"), row.get("p_true")
        texts = (tidy(str(row.get(name) or "")) for name in ("correction", "explanation"))
        numbers = verdict if isinstance(verdict, bool) else None, p_true if isinstance(p_true, int | float) else None
        return cls(*numbers, next(texts), next(texts), list(map(tidy, row.get("instantiations") or [])))

    @property
    def gist(self) -> object:
        """What a reader would call its answer. Before phase II, that is its instantiations."""
        return (self.verdict, self.correction, self.explanation or self.verdict is not None or self.instantiations)


def differs(rows: Sequence[Row]) -> bool:
    first, *others = (Output.of(row).gist for row in rows)
    return any(other != first for other in others)


def flips(rows: Sequence[Row]) -> bool:
    return len({Output.of(row).verdict for row in rows}) > 1


def against(text: str, other: str) -> Pieces:
    """With the words marked that the other text lacks, if there is one."""
    return in_pieces(text, changed(text, other) if other and text != other else [])


def doubt(rows: Sequence[Row], scores: Sequence[float | None]) -> float:
    """From 0 to 1. A wrong verdict, none, or no reason is the most doubtful; then an even chance or a low score."""
    label, doubts = label_of(rows[0]), []
    for row, score in zip(rows, scores, strict=True):
        output = Output.of(row)
        wrong = label is not None and "seems_true" in row and output.verdict is not None and output.verdict != label
        even_chance = 0 if output.p_true is None else 1 - abs(2 * output.p_true - 1)
        weak_reason = 0 if score is None else max(0, 1 - score / 50)
        doubts.append(
            1 if wrong or ("explanation" in row and not output.explanation) else max(even_chance, weak_reason)
        )
    return round(max(doubts), 3)


def gain(rows: Sequence[Row], scores: Sequence[float | None]) -> float:
    """Of the last run over the first. A verdict that became right or wrong outweighs any score."""
    label, first, last = label_of(rows[0]), scores[0], scores[-1]
    if label is not None and (righter := (rows[-1].get("seems_true") == label) - (rows[0].get("seems_true") == label)):
        return 100.0 * righter
    return 0.0 if first is None or last is None or not differs(rows) else round(last - first, 2)


def shown_output(row: Row, other: Row, score: float | None, beginnings: dict[str, int]) -> dict[str, Any]:
    """Alone, a correction is marked against its statement. Prompts begin alike, so each beginning is stored once."""
    own, others = Output.of(row), Output.of(other)
    beginning, parting, end = str(row.get("prompt") or "").rpartition("\n\n")
    return {
        "verdict": own.verdict if "seems_true" in row else "absent",
        "p": own.p_true,
        "correction": against(own.correction, tidy(row["statement"]) if row is other else others.correction),
        "reason": against(own.explanation, others.explanation),
        "hints": own.instantiations,
        "score": score if score is None else round(score, 1),
        "prompt": [beginnings.setdefault(beginning + parting, len(beginnings)), end],
    }


def case(rows: Sequence[Row], scores: Sequence[float | None], beginnings: dict[str, int]) -> dict[str, Any]:
    """One statement on the page. The first run is marked against the last, and each other against the first."""
    premise, statement = text_of(rows[0])
    conflict = next(filter(None, map(conflict_places, reversed(rows))), [])
    others = [rows[-1], *[rows[0]] * (len(rows) - 1)]
    return {
        "id": str(rows[0]["id"]),
        "premise": premise,
        "statement": in_pieces(statement, conflict),
        "label": label_of(rows[0]),
        "gold": [*filter(None, [correct_of(rows[0])]), *references_of(rows[0])],
        "outputs": [shown_output(*each, beginnings) for each in zip(rows, others, scores, strict=True)],
        "changed": differs(rows),
        "flipped": flips(rows),
        "gain": gain(rows, scores),
        "doubt": doubt(rows, scores),
    }


def flattened(record: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if isinstance(value, dict) and name not in UNTOLD:
            yield from flattened(value, f"{within}{name}: ")
        elif name not in UNTOLD:
            yield f"{within}{name}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def records_in(meta: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {**meta.get("earlier", {}), **({meta["script"]: meta} if "script" in meta else {})}


def setting_differences(metas: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """A line for each setting that differs: its name, and its value in each run."""
    runs = [dict(flattened(records_in(meta))) for meta in metas]
    scripts = tuple(set.intersection(*(set(records_in(meta)) for meta in metas)))  # a pipe keeps only the last's record
    names = dict.fromkeys(name for run in runs for name in run if name.startswith(scripts))
    lines = [[name, *(run.get(name, "") for run in runs)] for name in names]
    return [line for line in lines if len(set(line[1:])) > 1]


def wording_differences(first: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, list[str]]:
    """By prompt file, the lines that were taken out and put in, each after its sign."""
    old, new = (
        {name: text for record in records_in(meta).values() for name, text in record.get("wording", {}).items()}
        for meta in (first, other)
    )
    edits = {name: difflib.ndiff(old[name].splitlines(), new[name].splitlines()) for name in old if name in new}
    lines = {name: [line for line in edit if line.startswith(("-", "+"))] for name, edit in edits.items()}
    return {name: own for name, own in lines.items() if own}
