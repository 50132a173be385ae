"""Sections 3.2 and 4.1: blind rating sheets for people to fill in, and the results of the filled sheets.

    python human_eval.py compare original.jsonl neon.jsonl -o study      # Table 4
    python human_eval.py instantiations hints.jsonl -o study2            # Table 5
    python human_eval.py results study

Give each rater one rater-N.csv and instructions.txt. Keep key.json from them: it says which system wrote what.
"""

import argparse
import csv
import json
import random
import re
import statistics
from pathlib import Path
from typing import Any

from neon import UserError, cli
from neon.files import digest, read_lines, whole_file, write_json, write_text
from neon.rows import Row, read_rows, read_table, same_rows, text_of, tidy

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


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins as a formula does."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def shown(rows: tuple[Row, ...]) -> dict[str, str]:
    premise, statement = text_of(rows[0])
    if len(rows) == 2:
        outputs = {f"explanation_{side}": tidy(row["explanation"]) for side, row in zip("ab", rows, strict=True)}
    else:
        outputs = {"instantiations": "\n".join(f"{i}. {tidy(t)}" for i, t in enumerate(rows[0]["instantiations"], 1))}
    return {"premise": premise, "statement": statement, **outputs}


def make_sheets(args: argparse.Namespace) -> None:
    need = ["explanation" if args.study == "compare" else "instantiations"]
    files = same_rows({str(path): read_rows(path, need=need) for path in args.files})
    if len(files) < len(args.files):
        raise UserError("give two different files to compare")
    if args.output.exists() and any(args.output.iterdir()):
        raise UserError(f"{args.output}: not empty, and may hold people's ratings; give a new folder")

    rng, everything = random.Random(args.seed), list(zip(*files.values(), strict=True))
    key, items = {}, []
    for number, rows in enumerate(rng.sample(everything, min(args.limit or 100, len(everything)))):
        swapped = number % 2 == 1  # each system is A for half of the items; every sheet is shuffled below
        cells = shown(rows[::-1] if swapped else rows)
        code = f"item-{digest(rows[0]['id'], cells)[:8]}"
        key[code] = {"id": rows[0]["id"], "swapped": swapped}
        items.append({"item": code, **{name: as_text(cell) for name, cell in cells.items()}})

    questions = QUESTIONS[args.study]
    columns = [name for name in items[0] if name != "premise" or any(item[name] for item in items)] + list(questions)
    for rater in range(1, args.raters + 1):
        with whole_file(args.output / f"rater-{rater}.csv") as file:
            file.write("\ufeff")  # or Excel does not read it as UTF-8
            writer = csv.DictWriter(file, columns, extrasaction="ignore", quoting=csv.QUOTE_ALL)
            writer.writeheader()
            writer.writerows(rng.sample(items, len(items)))
    lines = [f"{name} ({', '.join(answers)}): {question}" for name, (answers, question) in questions.items()]
    write_text(
        args.output / "instructions.txt", "\n".join(["Fill in these columns, and save as CSV UTF-8.", "", *lines, ""])
    )
    write_json(
        args.output / "key.json", {"study": args.study, "systems": list(files), "raters": args.raters, "items": key}
    )
    cli.say(f"{args.output}: {args.raters} sheets of {len(items)} items")


def read_sheet(path: Path, key: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Answers by item and question, with A always the first system."""
    answers: dict[str, dict[str, str]] = {}
    for line, cells in read_table(path, "item"):
        cells = {"_".join(name.lower().split()): cell.lower() for name, cell in cells.items()}
        if (code := cells["item"]) not in key["items"] or code in answers:
            raise UserError(
                f"{path}, line {line}: item {code!r} is {'repeated' if code in answers else 'not in key.json'}"
            )
        answers[code] = {}
        for name, (allowed, _) in QUESTIONS[key["study"]].items():
            answer = re.sub(r"[.,]0*$", "", cells.get(name, ""))  # "2.0" is 2, and "tie." a tie
            if answer not in allowed:
                raise UserError(f"{path}, line {line}: `{name}` is {answer!r}; it must be one of {', '.join(allowed)}")
            answers[code][name] = {"a": "b", "b": "a"}.get(answer, answer) if key["items"][code]["swapped"] else answer
    if missing := key["items"].keys() - answers.keys():
        raise UserError(f"{path}: {len(missing)} items are missing, such as {min(missing)}")
    return answers


def kappa(table: list[list[int]]) -> float | None:
    """Fleiss' kappa of counts [items, answers]. It is undefined for one rater, or if all answers are the same."""
    from statsmodels.stats.inter_rater import fleiss_kappa

    defined = sum(table[0]) > 1 and sum(map(any, zip(*table, strict=True))) > 1
    return round(float(fleiss_kappa(table)), 3) if defined else None


def results(args: argparse.Namespace) -> None:
    try:
        key = json.loads("".join(read_lines(args.folder / "key.json")))
        questions, raters = QUESTIONS[key["study"]], range(1, key["raters"] + 1)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{args.folder / 'key.json'}: not the key that was written with the sheets") from None
    sheets = [read_sheet(args.folder / f"rater-{rater}.csv", key) for rater in raters]
    names = dict(zip("ab", key["systems"], strict=False))
    for question, (allowed, _) in questions.items():
        given = [[sheet[code][question] for sheet in sheets] for code in key["items"]]
        every = [answer for item in given for answer in item]
        if allowed == SCALE:
            figures = {"mean": round(statistics.fmean(map(int, every)), 2)}
        else:
            figures = {
                names.get(answer, answer): round(100 * every.count(answer) / len(every), 2) for answer in allowed
            }
        agreement = kappa([[item.count(answer) for answer in allowed] for item in given])
        if args.json:
            print(
                json.dumps(
                    {"question": question, "items": len(given), "raters": len(sheets), **figures, "kappa": agreement}
                )
            )
        else:
            listed = "  ".join(
                f"{name} {value:.2f}{'' if allowed == SCALE else '%'}" for name, value in figures.items()
            )
            print(f"{question:16}{listed}  kappa {'undefined' if agreement is None else agreement}")


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__)
    studies = parser.add_subparsers(dest="study", required=True)
    for name, count in (("compare", 2), ("instantiations", 1)):
        study = studies.add_parser(name, description=__doc__, flags=("--seed",))
        study.add_argument("files", nargs=count, type=Path, metavar="FILE")
        study.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
        study.add_argument("--limit", type=cli.number(int, 1), metavar="N", help="rows drawn at random (default: 100)")
        study.add_argument("--raters", type=cli.number(int, 1, 100), default=3, help="default: 3")
    reading = studies.add_parser("results", description=__doc__)
    reading.add_argument("folder", type=Path, help="with key.json and the filled sheets")
    reading.add_argument("--json", action="store_true", help="print one JSON object for each question")
    args = parser.parse_args(argv)
    (results if args.study == "results" else make_sheets)(args)


if __name__ == "__main__":
    main()
