import json
import math

import numpy as np
import pytest
from conftest import EXAMPLES, meta, no_network, read, shell, write
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import modified_precision
from rouge_score.rouge_scorer import RougeScorer
from scipy.stats import permutation_test
from sklearn.metrics import roc_auc_score

import neon
from neon.running.journal import Journal
from neon.scoring import overlap, sound
from neon.scoring.bootstrap import estimate, p_value
from neon.scoring.items import item
from neon.scoring.metrics import METRICS, OF_EXPLANATIONS, statistics

ROWS = read(EXAMPLES / "comve/test.jsonl") + read(EXAMPLES / "esnli/test.jsonl")
REASONS = [  # model-written, in other words than the references
    "Trucks are much too big to fit in a cup.",
    "A hammer is hard and heavy, so it would damage teeth.",
    "It has to be very cold for snow to fall.",
    "Babies are not old enough to fill in tax forms.",
    "Plants sprout from seeds, not from money.",
    "No bird can live on the moon, which has no atmosphere.",
    "A sleeping person cannot paint.",
    "The boys cannot be on the sand and in a classroom at once.",
    "The animal is either a cat or a dog.",
    "Someone who climbs a road goes uphill.",
]
COUNTED = ["--metrics", "bleu,rouge_l,restated", "--json"]


def system(path, explanations=REASONS, rows=ROWS):
    return write(path, [row | {"explanation": text} for row, text in zip(rows, explanations, strict=True)])


def test_values_worked_out_by_hand(cli, tmp_path):
    row = {"statement": "Cats bark.", "references": ["the cat sat on the mat all day", "a cat sat on the big mat"]}
    path = system(tmp_path / "a.jsonl", ["the cat sat on the rug"], [row])
    [scores] = cli.rows("evaluate", path, *COUNTED)
    assert scores["bleu"] == round(100 * (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3) ** 0.25 * math.exp(1 - 7 / 6), 2)
    assert scores["rouge_l"] == round(100 * (10 / 14 + 8 / 13) / 2, 2)
    assert [scores["restated"], *(control["restated"] for control in scores["controls"].values())] == [0, 100, 100]
    precision, recall = (9 / 12) ** (1 / 1.2), (9 / 15) ** (1 / 1.2)
    assert cli.rows("evaluate", path, *COUNTED, "--py-rouge")[0]["rouge_l"] == round(
        200 / (1 / precision + 1 / recall), 2
    )


TEXTS = st.lists(st.sampled_from(["a", "A", "cat", "cats", "sat.", "é", "?"]), min_size=1, max_size=9).map(" ".join)


@given(TEXTS, st.lists(TEXTS, min_size=1, max_size=3).map(tuple))
def test_shared_words_are_counted_as_rouge_score_and_nltk_count_them(text, references):
    scorer = RougeScorer(["rougeL"], use_stemmer=True)
    expected = np.mean([scorer.score(reference, text)["rougeL"].fmeasure for reference in references])
    assert overlap.rouge_l(text, references) == pytest.approx(expected)
    precisions = [modified_precision([each.split() for each in references], text.split(), n) for n in overlap.ORDERS]
    assert overlap.bleu_counts(text, references)[:4] == [each.numerator for each in precisions]


def test_order_makes_no_difference_and_other_rows_are_refused(cli, tmp_path):
    first, shuffled = system(tmp_path / "a.jsonl"), system(tmp_path / "b.jsonl", REASONS[::-1], ROWS[::-1])
    one, other = cli.rows("evaluate", first, shuffled, *COUNTED)
    assert other.pop("paired")["rouge_l"] == {"difference": 0, "interval": [0, 0], "p": 1}
    assert one | {"file": ""} == other | {"file": ""}
    fewer = system(tmp_path / "c.jsonl", REASONS[1:], ROWS[1:])
    assert "cannot be paired" in cli.error("evaluate", first, fewer, *COUNTED)
    assert [each["n"] for each in cli.rows("evaluate", first, fewer, *COUNTED, "--unpaired")] == [10, 9]
    assert "row 1: `explanation` is missing" in cli.error("evaluate", EXAMPLES / "comve/test.jsonl")
    assert cli("evaluate", first, shuffled, *COUNTED[:2]).count("Control") == 2


def test_paired_tests_find_a_real_difference_and_few_false_ones():
    rng = np.random.default_rng(0)

    def p(shift, rows):
        base = rng.random((rows, 1))
        return p_value(base + rng.normal(shift, 0.1, (rows, 1)), base, METRICS["rouge_l"])

    assert p(0.08, 60) < 0.01
    assert sum(p(0, 60) < 0.05 for _ in range(40)) <= 5
    assert all(p(0, rows) > 0.05 for rows in (1, 2, 4) * 10)


@pytest.mark.parametrize(("better", "p"), [(1, 1), (2, 0.5), (4, 0.125), (8, 0.008)])
def test_a_few_rows_are_no_surer_than_as_many_tosses_of_a_coin(better, p):
    rows = [row | {"explanation": row["references"][0]} for row in ROWS[:better]]
    worse = [row | {"explanation": "x"} for row in rows]
    assert neon.evaluate(rows, against=worse, metrics="rouge_l")["paired"]["rouge_l"]["p"] == pytest.approx(p, abs=0.02)


def test_the_p_value_of_a_pooled_metric_is_scipys_exact_one():
    labels, (one, other) = np.arange(10) % 2, np.random.default_rng(0).random((2, 10))
    one += labels / 2

    def gain(first, second):
        return roc_auc_score(labels, first) - roc_auc_score(labels, second)

    exact = permutation_test((one, other), gain, permutation_type="samples").pvalue
    tables = (np.column_stack([labels, each]) for each in (one, other))
    assert p_value(*tables, METRICS["auc"]) == pytest.approx(exact, abs=0.03)


@pytest.mark.downloads
def test_the_values_are_the_libraries(cli, tmp_path):
    from benchmarks.scoring import Libraries

    path = system(tmp_path / "a.jsonl", [" ".join(REASONS * 3), *REASONS[1:]])  # the first is more than S-BERT reads
    expected = Libraries().score([item(row) for row in read(path)])
    [scores] = cli.rows("evaluate", path, "--json", "--metrics", ",".join(expected))
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=0.01)


@pytest.mark.downloads
def test_an_empty_explanation_scores_zero_and_counts(cli, tmp_path, small_reader):
    path = system(tmp_path / "a.jsonl", [" ", ROWS[1]["references"][0]], ROWS[:2])
    summary = json.loads(cli("evaluate", path, "--json", "--per-row", tmp_path / "rows.jsonl"))
    empty, perfect = (row["scores"] for row in read(tmp_path / "rows.jsonl"))
    assert empty == dict.fromkeys(OF_EXPLANATIONS, 0) | {"restated": 100}
    assert (perfect["bleu"], perfect["bertscore"], summary["sbert"], summary["empty"]) == (100, 100, 50, 1)


@pytest.mark.downloads
def test_the_judge_wants_a_true_and_relevant_reason():
    def judged(explanations):
        items = [item(row | {"explanation": text}) for row, text in zip(ROWS, explanations, strict=True)]
        return estimate(statistics(METRICS["judge"], [items], Journal(None))).value

    assert judged(REASONS) > 50
    assert judged(REASONS[1:] + REASONS[:1]) < 20
    for empty in (
        "{}",
        "It is not true that {}",
        "That is false.",
        "Possibly true. If not: {}",
        "{} This statement does not make sense.",
    ):
        assert judged([empty.format(row["statement"]) for row in ROWS]) == 0


def test_rows_of_files_with_one_stem_are_told_apart(cli, tmp_path):
    (tmp_path / "other").mkdir()
    files = [system(tmp_path / name) for name in ("a.jsonl", "other/a.jsonl")]
    cli("evaluate", *files, *COUNTED, "--per-row", tmp_path / "rows.jsonl")
    assert {row["system"] for row in read(tmp_path / "rows.jsonl")} == set(map(str, files))


def test_stages_that_write_in_place_keep_each_others_provenance(cli, tiny, tmp_path):
    path, written = write(tmp_path / "rows.jsonl", ROWS[:2]), []
    cli("baselines", path, "--method", "ground-truth", "-o", path)
    cli("phase2_explain", path, "--model", tiny("llama"), "--preset", "paper", "-o", path)
    for _ in range(2):
        cli("evaluate", path, *COUNTED, "--per-row", path)
        written.append(meta(path))
    assert written[0] == written[1]
    assert written[0]["earlier"]["baselines.py"]["method"] == "ground-truth"
    assert written[0]["earlier"]["phase2_explain.py"]["preset"] == "paper"


@pytest.mark.downloads
def test_cached_models_score_without_a_network(cli, tmp_path):
    argv = ["evaluate", system(tmp_path / "a.jsonl", REASONS[:1], ROWS[:1]), "--metrics", "bertscore,sbert,judge"]
    expected = cli(*argv)
    with no_network() as environment:
        assert shell(*argv, env=environment, timeout=120).stdout == expected


@pytest.mark.downloads
def test_a_judge_fitted_to_ratings_prefers_what_they_prefer(cli, tmp_path):
    def fitted(right, wrong):
        ratings = [
            {"false_statement": row["statement"], "gold_explanation": row["references"][0], "explanation": text}
            | {"ratings": [rating]}
            for i, row in enumerate(ROWS[:5])
            for text, rating in ((REASONS[i], right), (REASONS[i + 1], wrong))
        ]
        cli("fit_judge", write(tmp_path / "ratings.jsonl", ratings), "-o", tmp_path / "judge.json")
        return json.loads((tmp_path / "judge.json").read_text())["support"]

    assert fitted("yes", "no") > 0 > fitted("no", "yes")


def test_empty_explanations_stay_in_the_mean(cli, tmp_path):
    row = {"statement": "Cats bark.", "references": ["Cats mew."]}
    [scores] = cli.rows("evaluate", system(tmp_path / "a.jsonl", ["Cats mew.", " "], [row, row]), *COUNTED)
    assert (scores["rouge_l"], scores["empty"]) == (50, 1)


def test_scores_are_computed_again_when_their_code_changes(monkeypatch):
    journal, items = Journal(None), [item(ROWS[0] | {"explanation": REASONS[0]})]
    [[before]] = statistics(METRICS["rouge_l"], [items], journal)
    monkeypatch.setattr(overlap, "rouge_l", lambda *_: 0.123)
    assert statistics(METRICS["rouge_l"], [items], journal) == [[before]]
    monkeypatch.setattr("neon.scoring.metrics.fingerprint", lambda file: {file: "edited"})
    assert statistics(METRICS["rouge_l"], [items], journal) == [[[0.123]]]


def test_an_interval_holds_the_middle_95_percent():
    rows = np.random.default_rng(0).normal(0.5, 0.2, (400, 1))
    low, high = estimate([rows]).interval
    assert high - low == pytest.approx(2 * 1.96 * 100 * rows.std() / 20, rel=0.06)


def verdicts(*judged):
    fields = ("label", "seems_true", "p_true")
    return [{"statement": "s", **dict(zip(fields, each, strict=True))} for each in judged]


def test_verdicts_worked_out_by_hand(cli, tmp_path):
    rows = verdicts((True, True, 0.92), ("FALSE", True, 0.98), ("false", False, 0.1), (False, None, None))
    [scores] = cli.rows("evaluate", write(tmp_path / "a.jsonl", rows), "--json")
    assert list(scores["intervals"]) == ["verdict", "auc", "calibration"]
    assert (scores["verdict"], scores["auc"], scores["calibration"]) == (50, 66.67, 100 * (0.9 + 0.1 + 0.5) / 4)
    assert "Control" not in cli("evaluate", tmp_path / "a.jsonl")
    assert "`explanation` is missing" in cli.error(
        "evaluate", write(tmp_path / "b.jsonl", verdicts(("neutral", True, 1)))
    )
    assert "both labels" in cli.error("evaluate", tmp_path / "a.jsonl", "--limit", 1, "--metrics", "auc")
    assert "from 0 to 1" in cli.error("evaluate", write(tmp_path / "c.jsonl", verdicts((True, True, 92))))


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0.0, 0.2, 0.5, 0.51, 1.0])), max_size=12))
def test_auc_is_scikit_learns(pairs):
    pairs = [(True, 0.5), (False, 0.2), *pairs]
    table = np.array(pairs, dtype=float)
    assert METRICS["auc"].average(np.ones(len(table)), table)[0] == pytest.approx(roc_auc_score(*table.T))


def test_a_null_explanation_scores_as_an_empty_one():
    rows = [row | {"explanation": text} for row, text in zip(ROWS, [None, ROWS[1]["references"][0]], strict=False)]
    assert neon.evaluate(rows, metrics="rouge_l")["empty"] == 1


@pytest.mark.parametrize("text", ["Τα ψάρια δεν πλέκουν.", "Рыбы не вяжут.", "鱼不会编织"])
def test_rouge_reads_other_alphabets(text):
    assert (overlap.rouge_l(text, [text]), overlap.rouge_l(text[:2], [text]) < 0.7) == (1, True)


def test_an_empty_explanation_counts_as_restated():
    rows = [{"statement": "Fish knit.", "explanation": text} for text in (None, " ", "Fish have no hands.", "Fins.")]
    assert neon.evaluate(rows, metrics="restated")["restated"] == 50


def test_runs_with_other_references_are_not_paired(cli, tmp_path):
    reordered = [row | {"references": row["references"][::-1]} for row in ROWS]
    first = system(tmp_path / "a.jsonl")
    assert cli.rows("evaluate", first, system(tmp_path / "b.jsonl", rows=reordered), *COUNTED)[1]["paired"]
    other = system(tmp_path / "c.jsonl", rows=[*ROWS[:-1], ROWS[-1] | {"references": ["Other."]}])
    for argv in (["evaluate", *COUNTED], ["report", "-o", tmp_path / "report"]):
        assert f"row {ROWS[-1]['id']} has other `references`" in cli.error(*argv, first, other)


@pytest.mark.parametrize("ending", ["jsonl", "xlsx", "csv"])
def test_the_rows_of_two_files_read_back_as_two_systems(cli, tmp_path, ending):
    files, both = [system(tmp_path / "a.jsonl"), system(tmp_path / "b.jsonl", REASONS[::-1])], tmp_path / f"2.{ending}"
    expected = cli.rows("evaluate", *files, *COUNTED, "--per-row", both)
    again = cli.rows("evaluate", both, *COUNTED)
    assert [(each["file"], each["bleu"]) for each in again] == [
        (f"{both}:{name}", each["bleu"]) for name, each in zip("ab", expected, strict=True)
    ]


@pytest.fixture
def small_reader(tiny, monkeypatch):
    monkeypatch.setattr(sound, "READER", tiny("llama"))


def test_sound_needs_no_references_and_gives_nothing_for_no_reason(small_reader):
    texts = ["Fish have no hands.", "Fish knit.", "It is not true that fish knit.", None]
    rows = [{"statement": "Fish knit.", "explanation": text} for text in texts]
    assert list(neon.evaluate(rows)["intervals"]) == ["restated", "sound"]
    [reason], *others = sound.score(list(map(item, rows)))
    assert (0 < reason < 1, others) == (True, [[0]] * 3)


def test_sound_reads_a_reason_for_truth_as_one_against_the_denial():
    row = {"premise": "a dog runs", "statement": "An animal moves.", "explanation": "x", "seems_true": True}
    assert sound.refuted(item(row)) == "A dog runs. It is not true that an animal moves."
    assert sound.refuted(item(row | {"label": False})) == "A dog runs. An animal moves."


def test_sound_is_fitted_to_what_raters_and_choices_prefer(cli, tmp_path, small_reader, monkeypatch):
    def signals(items):
        return [[float(each.explanation.startswith("Good"))] + [0.0] * (len(sound.SIGNALS) - 1) for each in items]

    monkeypatch.setattr(sound, "signals", signals)
    ratings = [
        {"false_statement": f"Fish {i}.", "gold_explanation": "g", "explanation": text, "ratings": [rating]}
        for i in range(5)
        for text, rating in (("Good one.", "yes"), ("Bad one.", "no"))
    ]
    choices = [{"statement": "Cows fly.", "reason": "Good two.", "wrong_reasons": ["Bad two."]}]
    argv = [write(tmp_path / "ratings.jsonl", ratings), "--choices", write(tmp_path / "choices.jsonl", choices)]
    printed = cli("fit_sound", *argv, "-o", tmp_path / "sound.json")
    assert json.loads((tmp_path / "sound.json").read_text())[sound.SIGNALS[0]] > 2
    assert "first in 100.0% of 1 rows" in printed
