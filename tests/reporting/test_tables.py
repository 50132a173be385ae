"""The grid's tables and claims, from files that are named as the plan names them."""

from conftest import write

from neon.reporting import paper
from neon.reporting.claims import claims_table
from neon.reporting.grid import METHODS, System
from neon.reporting.results import Results
from neon.reporting.tables import all_tables, share_correct
from neon.running.journal import Journal

REFERENCE = "a fish has no hands at all"


def results(folder, explanations):
    paths = []
    for (name, seed), text in explanations.items():
        (path := folder / System("maker/model", "entailment", name, seed).path).parent.mkdir(
            parents=True, exist_ok=True
        )
        rows = [{"statement": f"Fish {i}", "references": [REFERENCE], "explanation": text} for i in range(9)]
        paths.append(write(path, rows))
    found = Results(paths, None, [])
    found.score("rouge_l", list(found.runs), Journal(None))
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


def test_a_claim_holds_or_is_reversed_by_the_sign_of_its_gain(tmp_path, monkeypatch):
    monkeypatch.setattr(paper, "METRICS", ("rouge_l",))
    for better, worse, verdict in (("neon", "original", "held"), ("original", "neon", "reversed")):
        [claim] = claims_table(results(tmp_path, {(better, 0): REFERENCE, (worse, 0): "x"})).data
        assert (claim["claim"], claim["verdict"]) == ("It extends to true statements", verdict)


def test_a_row_without_instantiations_has_none_correct():
    assert (share_correct([0.9, 0.5, 0.49, 0.1]), share_correct([])) == ([0.5], [0])


def test_a_gain_in_one_row_is_not_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(paper, "METRICS", ("rouge_l",))
    found = results(tmp_path, {("neon", 0): "x", ("original", 0): "x"})
    found.statistics[System("model", "entailment", "neon"), "rouge_l"][0][0] = [1.0]
    assert claims_table(found).data[0]["verdict"] == "not shown"


def test_table_6_keeps_the_rows_with_enough_instantiations_left():
    found = Results([], None, [])
    found.runs[System("", "comve", "neon-filtered")] = [[{"instantiations": ["a"] * n} for n in (0, 1, 4, 5)]]
    assert (found.with_enough(1), found.with_enough(5)) == ([1, 2, 3], [3])
