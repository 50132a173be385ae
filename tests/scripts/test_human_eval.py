"""The ratings here are made up by the tests."""

import csv

import pandas
import pytest
from conftest import write

STATEMENTS = ["=1+1", "<script>alert(1)</script>", "Café, noir", "Fish knit."]


def sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_in(path, answer, delimiter=","):
    rows = [row | answer(row) for row in sheet(path)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def study(cli, tmp_path):
    files = [
        write(
            tmp_path / f"{name}.jsonl",
            [{"statement": s, "explanation": text, "instantiations": ["a"]} for s in STATEMENTS],
        )
        for name, text in (("original", "-bad"), ("neon", "good"))
    ]
    cli("human_eval", "compare", *files, "-o", tmp_path / "study", "--raters", 2)
    return files, tmp_path / "study"


def test_sheets_are_blind_and_safe(cli, study):
    files, folder = study
    rows = sheet(folder / "rater-1.csv")
    assert {row["statement"] for row in rows} == {"'=1+1", *STATEMENTS[1:]}
    assert sorted(row["explanation_a"] for row in rows) == ["'-bad", "'-bad", "good", "good"]
    assert "neon" not in (folder / "rater-1.csv").read_text()
    assert "may hold people's ratings" in cli.error("human_eval", "compare", *files, "-o", folder)
    assert "rater-1.csv, line 2: `preferred` is ''" in cli.error("human_eval", "results", folder)


def test_shares_and_kappa(cli, study):
    (original, neon), folder = study
    for rater, ties in ((1, STATEMENTS[3:]), (2, STATEMENTS[2:])):

        def answer(row, ties=ties):
            good = "A" if row["explanation_a"] == "good" else " b"
            return {"preferred": "Tie" if row["statement"] in ties else good, "conflict_point": good}

        fill_in(folder / f"rater-{rater}.csv", answer, ",;"[rater - 1])
    preferred, conflict = cli.rows("human_eval", "results", folder, "--json")
    assert (preferred[str(original)], preferred["tie"], preferred[str(neon)]) == (0, 37.5, 62.5)
    assert preferred["kappa"] == round((3 / 4 - 34 / 64) / (1 - 34 / 64), 3)
    assert (conflict[str(neon)], conflict["kappa"]) == (100, None)


def test_means_of_instantiation_ratings(cli, study, tmp_path):
    cli("human_eval", "instantiations", study[0][0], "-o", tmp_path / "quality", "--raters", 2)
    for rater, (verdict, mark) in enumerate([("Yes", "3"), ("no", "2.0")], 1):
        answers = dict.fromkeys(("grammaticality", "factuality", "diversity", "commonality"), mark) | {
            "acceptability": verdict
        }
        fill_in(tmp_path / f"quality/rater-{rater}.csv", lambda _, answers=answers: answers)
    acceptability, *scales = cli.rows("human_eval", "results", tmp_path / "quality", "--json")
    assert acceptability["yes"] == 50
    assert [each["mean"] for each in scales] == [2.5] * 4


def test_a_further_sheet_is_counted_or_named(cli, study):
    _, folder = study
    for rater in (1, 2):
        fill_in(folder / f"rater-{rater}.csv", lambda _: {"preferred": "a", "conflict_point": "tie"})
    pandas.read_csv(folder / "rater-1.csv").to_excel(folder / "Rater-3.xlsx", index=False)
    (folder / "anna.csv").write_bytes((folder / "rater-1.csv").read_bytes())
    assert cli.rows("human_eval", "results", folder, "--json")[0]["raters"] == 3
    assert "anna.csv is not counted" in cli.stderr
