"""Sections 3.2 and 4.1: blind rating sheets for people to fill in, and the results of the filled sheets.

    python human_eval.py compare original.jsonl neon.jsonl -o study      # Table 4
    python human_eval.py instantiations hints.jsonl -o study2            # Table 5
    python human_eval.py results study

Give each rater one rater-N.csv and instructions.txt. Keep key.json from them: it says which system wrote what.
"""

import json
import random
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from statsmodels.stats.inter_rater import fleiss_kappa

from neon import UserError
from neon.data import delimited
from neon.data.files import digest, read_lines, whole_file, write_json, write_text
from neon.data.formats import ENDINGS, Layout
from neon.data.reading import read_rows, records_of
from neon.data.rows import Row, same_rows, text_of, tidy
from neon.process import say
from neon.running import cli, flags
from neon.running.inputs import POSITIVE, ReadSettings, parse_encoding
from neon.settings import BaseSettings, option

CHOICE, SCALE = ("a", "b", "tie"), ("1", "2", "3")
QUESTIONS: dict[str, dict[str, tuple[tuple[str, ...], str]]] = {  # study: column: (answers, question)
    "compare": {
        "preferred": (CHOICE, "Which explanation is better, all things considered?"),
        "conflict_point": (CHOICE, "Which says more plainly where the statement conflicts with the world or premise?"),
    },
    "instantiations": {
        "acceptability": (("yes", "no"), "Are the instantiations acceptable overall, as corrections of the statement?"),
        "grammaticality": (SCALE, "Are they fluent and grammatical? 3 is best."),
        "factuality": (SCALE, "Are they true? 3 is best."),
        "diversity": (SCALE, "Do they differ from each other? 3 is best."),
        "commonality": (SCALE, "Do they share a property that the statement lacks? 3 is best."),
    },
}


@dataclass(frozen=True, kw_only=True)
class SheetSettings(ReadSettings):
    files: tuple[Path, ...] = option((), "Two files to compare, or one of hints.", positional=True, required=True)
    output: Path = option(None, "A new folder for the sheets.", short="-o", metavar="FOLDER", required=True)
    limit: int = option(100, "How many rows to draw at random.", within=POSITIVE)
    raters: int = option(3, "How many sheets to write.", within=(1, 100))
    seed: int = option(0, "Decides the rows and their order.")


@dataclass(frozen=True, kw_only=True)
class ResultSettings(BaseSettings):
    folder: Path = option(None, "With key.json and the filled sheets.", positional=True, required=True)
    json: bool = option(False, "Print one JSON object for each question.")
    encoding: str | None = option(None, "The sheets' encoding, if it is not UTF-8.", parse=parse_encoding)


def shown(rows: tuple[Row, ...]) -> dict[str, str]:
    premise, statement = text_of(rows[0])
    if len(rows) == 2:
        outputs = {f"explanation_{side}": tidy(row["explanation"]) for side, row in zip("ab", rows, strict=True)}
    else:
        outputs = {"instantiations": "\n".join(f"{i}. {tidy(t)}" for i, t in enumerate(rows[0]["instantiations"], 1))}
    return {"premise": premise, "statement": statement, **outputs}


def write_sheet(path: Path, columns: list[str], items: list[dict[str, str]]) -> None:
    with whole_file(path) as file:
        delimited.write(file, [columns, *([item.get(name) for name in columns] for item in items)], ",")


def instructions(study: str) -> str:
    lines = [f"{name} ({', '.join(answers)}): {question}" for name, (answers, question) in QUESTIONS[study].items()]
    return "\n".join(["Fill in these columns, and save as CSV UTF-8.", "", *lines, ""])


def make_sheets(study: str, settings: SheetSettings) -> None:
    field, count = ("explanation", 2) if study == "compare" else ("instantiations", 1)
    files = same_rows({str(path): read_rows(path, None, [field], settings.layout) for path in settings.files})
    folder = settings.output
    if not len(files) == len(settings.files) == count:
        raise UserError("give two different files to compare" if count == 2 else "give one file of instantiations")
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder}: not empty, and may hold people's ratings; give a new folder")

    rng, everything = random.Random(settings.seed), list(zip(*files.values(), strict=True))
    key, items = {}, []
    for number, rows in enumerate(rng.sample(everything, min(settings.limit, len(everything)))):
        swapped = number % 2 == 1  # each system is A for half of the items; every sheet is shuffled below
        cells = shown(rows[::-1] if swapped else rows)
        code = f"item-{digest(rows[0]['id'], cells)[:8]}"
        key[code] = {"id": rows[0]["id"], "swapped": swapped}
        items.append({"item": code, **cells})

    columns = [name for name in items[0] if name != "premise" or any(item[name] for item in items)]
    for rater in range(1, settings.raters + 1):
        write_sheet(folder / f"rater-{rater}.csv", columns + list(QUESTIONS[study]), rng.sample(items, len(items)))
    write_text(folder / "instructions.txt", instructions(study))
    write_json(folder / "key.json", {"study": study, "systems": list(files), "raters": settings.raters, "items": key})
    say(f"{folder}: {settings.raters} sheets of {len(items)} items")


def sheets_in(folder: Path, raters: int) -> list[Path]:
    """Each rater's, as CSV or as a workbook, with those of raters who joined later. Any other table is named."""
    tables = sorted(path for path in folder.iterdir() if ENDINGS.get(path.suffix.lower()) in ("csv", "tsv", "xlsx"))
    by_rater: dict[str, list[Path]] = {f"rater-{number}": [] for number in range(1, raters + 1)}
    for path in tables:
        if re.fullmatch(r"rater-\d+", path.stem.lower()):
            by_rater.setdefault(path.stem.lower(), []).append(path)
        elif not path.name.startswith((".", "~$")):
            say(f"note: {path} is not counted; a sheet's name is rater-N{path.suffix}")
    for rater, paths in by_rater.items():
        if len(paths) > 1:
            raise UserError(f"{' and '.join(map(str, paths))} are both {rater}'s; keep only the one that is filled in")
    return [paths[0] if paths else folder / f"{rater}.csv" for rater, paths in by_rater.items()]


def read_sheet(path: Path, key: dict[str, Any], encoding: str | None) -> dict[str, dict[str, str]]:
    """Answers by item and question, with A always the first system."""
    answers: dict[str, dict[str, str]] = {}
    for line, record in records_of(path, Layout(encoding=encoding, flags=True, key="item")):
        cells = {"_".join(name.lower().split()): str(cell or "").strip().lower() for name, cell in record.items()}
        if (code := cells["item"]) not in key["items"] or code in answers:
            raise UserError(f"{path}, {line}: item {code!r} is {'repeated' if code in answers else 'not in key.json'}")
        answers[code] = {}
        for name, (allowed, _) in QUESTIONS[key["study"]].items():
            answer = re.sub(r"[.,]0*$", "", cells.get(name, ""))  # "2.0" is 2, and "tie." a tie
            if answer not in allowed:
                raise UserError(f"{path}, {line}: `{name}` is {answer!r}; it must be one of {', '.join(allowed)}")
            answers[code][name] = {"a": "b", "b": "a"}.get(answer, answer) if key["items"][code]["swapped"] else answer
    if missing := key["items"].keys() - answers.keys():
        raise UserError(f"{path}: {len(missing)} items are missing, such as {min(missing)}")
    return answers


def kappa(table: list[list[int]]) -> float | None:
    """Fleiss' kappa of counts [items, answers]. It is undefined for one rater, or if all answers are the same."""
    defined = sum(table[0]) > 1 and sum(map(any, zip(*table, strict=True))) > 1
    return round(float(fleiss_kappa(table)), 3) if defined else None


def results(folder: Path, encoding: str | None = None) -> Iterator[dict[str, Any]]:
    """For each question: the mean on a scale, or else each answer's share, and the raters' agreement."""
    try:
        key = json.loads("".join(read_lines(folder / "key.json")))
        questions, raters = QUESTIONS[key["study"]], int(key["raters"])
    except ValueError, KeyError, TypeError:
        raise UserError(f"{folder / 'key.json'}: not the key that was written with the sheets") from None
    sheets = [read_sheet(path, key, encoding) for path in sheets_in(folder, raters)]
    names = dict(zip("ab", key["systems"], strict=False))
    for question, (allowed, _) in questions.items():
        given = [[sheet[code][question] for sheet in sheets] for code in key["items"]]
        every = [*item for item in given]
        if allowed == SCALE:
            figures = {"mean": round(statistics.fmean(map(int, every)), 2)}
        else:
            figures = {names.get(each, each): round(100 * every.count(each) / len(every), 2) for each in allowed}
        agreement = kappa([[item.count(answer) for answer in allowed] for item in given])
        yield {"question": question, "items": len(given), "raters": len(sheets), **figures, "kappa": agreement}


def readable(result: dict[str, Any]) -> str:
    figures = {name: value for name, value in result.items() if name not in ("question", "items", "raters", "kappa")}
    unit = "" if list(figures) == ["mean"] else "%"
    listed = "  ".join(f"{name} {value:.2f}{unit}" for name, value in figures.items())
    return f"{result['question']:16}{listed}  kappa {'undefined' if result['kappa'] is None else result['kappa']}"


@cli.command
def main(argv: flags.Argv) -> None:
    actions = {"compare": SheetSettings, "instantiations": SheetSettings, "results": ResultSettings}
    given = flags.parse_action(actions, __doc__, argv)
    if given["action"] == "results":
        settings = ResultSettings.of(given)
        for result in results(settings.folder, settings.encoding):
            print(json.dumps(result) if settings.json else readable(result))
    else:
        make_sheets(given["action"], SheetSettings.of(given))


if __name__ == "__main__":
    main()
