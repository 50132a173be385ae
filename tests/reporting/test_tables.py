"""The grid's tables and claims, from files that are named as the plan names them."""

import pytest
from conftest import write

from neon.reporting import paper
from neon.reporting.claims import MEASURES, Finding, claims_tables, comparisons, finding, of_claim, outcome
from neon.reporting.copying import copies_a_hint, copying_tables
from neon.reporting.grid import METHODS, System
from neon.reporting.results import Results
from neon.reporting.tables import all_tables, share_correct
from neon.running.journal import Journal

REFERENCE = "a fish has no hands at all"


def results(folder, explanations, count=9, limit=None):
    """Each system's explanations are one text, or a list that repeats."""
    paths = []
    for (name, seed), text in explanations.items():
        (path := folder / System("maker/model", "entailment", name, seed).path).parent.mkdir(
            parents=True, exist_ok=True
        )
        texts, hints = ([text] if isinstance(text, str) else text) * count, {"instantiations": [REFERENCE]}
        rows = [{"statement": f"Fish {i}", "references": [REFERENCE], "explanation": texts[i]} for i in range(count)]
        rows = [row | hints for row in rows]
        paths.append(write(path, rows))
    found = Results(paths, None, [])
    found.score("rouge_l", list(found.runs), Journal(None), limit)
    return found


def test_every_table_and_claim_names_methods_of_the_grid():
    compared = {name for comparisons in paper.CLAIMS.values() for _, *names in comparisons for name in names}
    assert {name for table in paper.TABLES for name in table.figures} == METHODS.keys() >= compared


def test_a_table_gives_the_mean_over_seeds_beside_the_papers_figures(tmp_path):
    runs = {("original", 0): "no", ("top1", 0): "x", ("neon", 0): REFERENCE, ("neon", 1): "x"}
    [table] = all_tables(results(tmp_path, runs))
    assert table.title == "Table 8: explaining correct statements (e-SNLI entailments, model, 9 rows, 2 seeds)"
    assert [(row["system"], row["rouge_l"]) for row in table.data[:3]] == [("original", 25), ("top1", 0), ("neon", 50)]
    assert table.data[2]["paper"]["bleu"] == 11.18


@pytest.fixture
def claims(tmp_path, monkeypatch):
    monkeypatch.setitem(MEASURES, "The paper's four", ("rouge_l",))

    def tables(neon, original, count=40):
        return claims_tables(results(tmp_path, {("neon", 0): neon, ("original", 0): original}, count))

    return tables


@pytest.mark.parametrize(
    ("neon", "original", "count", "expected"),
    [
        (REFERENCE, "x", 40, "holds"),
        ("x", REFERENCE, 40, "does not hold"),
        ("x", "x", 40, "does not hold"),  # no gain, and none as large as the paper's
        ([REFERENCE] + ["x"] * 39, "x", 40, "undecided"),
        (REFERENCE, "x", 9, "undecided"),
    ],
)
def test_a_claim_is_decided_by_its_interval_and_the_papers_gap(claims, neon, original, count, expected):
    summary, details = claims(neon, original, count)
    assert summary.cells == [["It extends to true statements", expected]]
    assert details.data[0]["gap"] == pytest.approx(2.70, abs=0.01)


def test_a_gain_that_is_smaller_than_the_papers_still_holds():
    assert [outcome(low, high, gap=2) for low, high in [(0.1, 1), (-1, 1.9), (-1, 2.1)]] == [
        "holds",
        "does not hold",
        "undecided",
    ]


def test_intervals_widen_with_the_number_of_tests(tmp_path):
    found = results(tmp_path, {("neon", 0): [REFERENCE, "x"], ("original", 0): "x"}, 100)
    [compared] = comparisons(found)
    margins = [finding(found, compared, ("rouge_l",), tests).interval[1] - 50 for tests in (1, 18)]
    assert margins == pytest.approx([1.96 * 5, 2.99 * 5], rel=0.05)  # a share of one half in 100 rows has an error of 5


def test_the_claim_about_size_needs_only_neon_and_original():
    found = Results([], "large", ["small", "middle", "large"])
    for model in ("small", "large"):
        found.runs |= {System(model, "comve", name): [] for name in ("neon", "original")}
    assert comparisons(found)[-1].what == "ComVE, Neon's gain with large − with small"


def test_a_claim_holds_only_with_all_its_comparisons():
    held, failed = (Finding(0, (0, 0), 99, word) for word in ("holds", "does not hold"))
    lists = [[held, held], [held], [held, None], [held, failed], [None]]
    assert [of_claim(each, needed=2) for each in lists] == ["holds", "undecided", "undecided", "does not hold", ""]


def test_a_slow_metric_takes_the_first_rows_of_the_file_and_says_so(tmp_path):
    texts = [REFERENCE] * 3 + ["x"] * 9  # in the order of their text, "Fish 10" would come before "Fish 2"
    found = results(tmp_path, {(name, 0): texts for name in paper.TABLE8}, 12, limit=3)
    [table] = all_tables(found)
    assert (table.header[1], table.data[0]["rouge_l"]) == ("ROUGE-L (3 rows)", 100)
    assert (found.count("entailment", "rouge_l", [0, 1, 2]), found.rows("entailment")[0]["label"]) == (2, True)


def test_gains_are_given_apart_for_answers_that_copy_a_hint(tmp_path, monkeypatch):
    monkeypatch.setattr(paper, "METRICS", ("rouge_l",))
    [table] = copying_tables(results(tmp_path, {("neon", 0): [REFERENCE, "x", "x"], ("original", 0): "x"}, count=30))
    assert [cells[1:4] for cells in table.cells] == [
        ["copy a hint", "10", "+100.00"],
        ["copy none", "20", "+0.00 [+0.0, +0.0]"],
    ]
    answers = ["1. A fish has no hands at", "A fish has fins, and no hands at all.", None]
    copied = [copies_a_hint({"explanation": text, "instantiations": ["", REFERENCE]}) for text in answers]
    assert copied == [True, False, False]


def test_a_row_without_instantiations_has_none_correct():
    assert (share_correct([0.9, 0.5, 0.49, 0.1]), share_correct([])) == ([0.5], [0])


def test_table_6_keeps_the_rows_with_enough_instantiations_left():
    found = Results([], None, [])
    found.runs[System("", "comve", "neon-filtered")] = [[{"instantiations": ["a"] * n} for n in (0, 1, 4, 5)]]
    assert (found.with_enough(1), found.with_enough(5)) == ([1, 2, 3], [3])
