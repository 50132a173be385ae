"""The default recipe's logic, on a back end that answers from tables."""

import json
import math

import pytest
from conftest import meta, write

import neon
from neon.lm.backend import DEFAULT_MODEL, Backend, ModelSettings, open_backend
from neon.lm.completion import Completion
from neon.prompting import calibration
from neon.prompting.prompter import Prompter, PromptSettings
from neon.prompting.templates import ROW_SLOTS
from neon.running.display import show

NEITHER = "neither"
BELIEFS = {"Fish knit.": -5, "Fish swim.": 5, "Fish have no hands.": 4, "Fish have fins.": 3, "Old people knit.": 6}


class Scripted(Backend):
    """Its texts for a kind of prompt are the greedy one, and then the samples. What it has no belief in is false."""

    fallback, logprobs = False, True

    @classmethod
    def serves(cls, settings):
        return settings.model == "scripted"

    def identity(self):
        return {"name": "scripted"}

    def complete(self, requests):
        return [self.texts_for(request) for request in requests]

    def texts_for(self, request):
        text = request.prompt.text
        kind = (
            "fix"
            if text.endswith("Right:")
            else "hinted"
            if "Fix:" in text
            else "true"
            if "is true" in text
            else "false"
        )
        self.asked.append((kind, len(request.seeds)))
        greedy, *samples = self.texts[kind]
        sampled = iter(samples * len(request.seeds) or [greedy] * len(request.seeds))
        chosen = [greedy if seed is None else next(sampled) for seed in request.seeds]
        return [Completion(each, -1.0, cut=not each.endswith(".")) for each in chosen]

    def score(self, groups, answers):
        return [
            [self.scores(request.prompt.text.splitlines()[-2].partition(": ")[2], answers) for request in group]
            for group in groups
        ]

    def scores(self, sentence, answers):
        belief = self.beliefs.get(sentence, -3)
        if " claim" in answers:
            return [-self.opinions.get(sentence, -5), 0, -9]
        if not self.logprobs:
            return [0 if answer == (" yes" if belief > 0 else " no") else -math.inf for answer in answers]
        return [-2, -3, 0] if belief == NEITHER else [belief, 0, -9]


@pytest.fixture
def model(monkeypatch):
    texts = {"fix": ["Fish swim."], "false": ["Fish have no hands."], "hinted": ["Fish."], "true": ["Fish have fins."]}
    for name, value in {"texts": texts, "beliefs": dict(BELIEFS), "opinions": {}, "asked": []}.items():
        monkeypatch.setattr(Scripted, name, value, raising=False)
    return Scripted


def explain(statement, **settings):
    [row] = neon.explain(statement, model="scripted", **settings)
    return row


def answer(row):
    return row["seems_true"], row["correction"], row["explanation"]


def test_a_false_statement_gets_a_correction_and_a_reason_at_the_first_try(model, capsys):
    row = explain("Fish knit.")
    assert answer(row) == (False, "Fish swim.", "Fish have no hands.")
    assert (row["p_true"], row["conflict"]) == (round(1 / (1 + math.exp(0.5 * 5 + 0.1 * 10)), 3), ["knit"])
    assert model.asked == [("fix", 1), ("false", 1)]
    show([row])
    shown = " ".join(capsys.readouterr().out.split())
    assert (
        shown
        == "statement Fish [knit]. verdict false (p_true 0.03) correction Fish [swim]. explanation Fish have no hands."
    )


@pytest.mark.parametrize("typed", ['"Fish knit."', "“Fish knit”.", ' " Fish knit " '])
def test_quotation_marks_around_a_statement_make_no_difference(model, typed):
    assert explain(typed) == explain("Fish knit.") | {"statement": typed}


def test_quotation_marks_within_a_statement_stay(model):
    assert 'Statement: "Fish" rhymes with "knit".' in explain('"Fish" rhymes with "knit".')["prompt"]


def test_a_true_statement_gets_the_reason_why_it_is_true(model):
    model.texts["fix"] = ["Old people knit."]
    row = explain("Fish swim.")
    assert (answer(row), row["conflict"]) == ((True, None, "Fish have fins."), [])


def test_what_is_assumed_false_is_explained_as_false(model):
    row = explain("Fish swim.", assume_false=True)
    assert (answer(row), row["p_true"]) == ((None, None, "Fish have no hands."), None)


def test_an_opinion_gets_no_verdict_and_no_reason_but_a_doubtful_claim_does(model):
    model.beliefs |= {"Fish are best.": NEITHER, "Fish are odd.": NEITHER, "Do fish swim?": 5}
    model.opinions |= {"Fish are best.": 1, "Do fish swim?": 3}
    for text in model.opinions:
        row = explain(text)
        assert (*answer(row), row["p_true"], row["prompt"]) == (None,) * 5
    assert {kind for kind, _ in model.asked} == {"fix"}
    assert explain("Fish are odd.")["seems_true"]


def test_a_slight_doubt_withholds_no_verdict(model):
    model.beliefs["Fish hum?"], model.opinions["Fish hum?"] = -5, 1.5
    assert explain("Fish hum?")["seems_true"] is False


def test_a_reason_for_a_truth_must_be_believed_more_than_one_that_names_an_absurdity(model):
    model.beliefs |= {"Fish have no hands.": 0.5, "Fish have fins.": 0.5}
    assert [explain(text)["explanation"] for text in ("Fish knit.", "Fish swim.")] == ["Fish have no hands.", None]


@pytest.mark.parametrize(
    "bad",
    [
        "Fish knit.",
        "Fish knit. Actually, they do knit well.",
        "Fish do not knit.",
        "Wool is warm.",
        "Fish have no",
        "Fish have nine hands.",
    ],
)
def test_a_reason_that_fails_its_check_is_written_again_or_left_out(model, bad):
    model.beliefs |= {bad: 9} if "nine" not in bad and bad != "Fish knit." else {}
    model.beliefs["Fish have no."] = 9
    model.texts["false"] = [bad, "Fish have fins.", bad, "Fish have no hands."]
    assert explain("Fish knit.")["explanation"] == "Fish have no hands."
    assert model.asked == [("fix", 1), ("false", 1), ("hinted", 1), ("false", 3)]
    assert answer(explain("Fish knit.", samples=0)) == (False, "Fish swim.", None)


def test_the_correction_is_the_nearest_instantiation_that_is_believed(model):
    model.texts["fix"] = ["Old people knit.", "Fish sew.", "Fish swim."]
    row = explain("Fish knit.", n=3)
    assert (row["instantiations"], row["correction"]) == (["Old people knit.", "Fish swim."], "Fish swim.")


def test_a_correction_that_is_barely_believed_needs_a_premise_or_the_reasons_words(model, cli, tmp_path):
    model.beliefs |= {"Fish swim.": 1.5, "Fish swim, and have no hands.": 4}
    assert explain("Fish knit.")["correction"] is None
    with_premise = {"premise": "Fish are in a pond.", "statement": "Fish knit.", "instantiations": ["Fish swim."]}
    assert cli.rows("phase2_explain", write(tmp_path / "in.jsonl", [with_premise]), "--model", "scripted")[0][
        "correction"
    ]
    model.texts["false"] = ["Fish swim, and have no hands."]
    assert explain("Fish knit.")["correction"] == "Fish swim."


@pytest.mark.parametrize(
    ("reason", "passes"),
    [
        ("If Ida has no car, she cannot drive her car.", True),
        ("It is not true that Ida has no car, she drives her car.", False),
        ("Ida has a car. She drives it.", False),
        ("She does not drive.", False),
    ],
)
def test_a_reason_needs_no_new_word_to_set_two_sentences_against_each_other(model, reason, passes):
    model.texts["false"], model.beliefs[reason] = [reason], 5
    assert explain("Ida has no car. She drives her car.")["explanation"] == (reason if passes else None)


@pytest.mark.parametrize(
    ("statement", "truth"),
    [
        ("An electron has a charge of +1.", "An electron has a charge of -1."),
        ("3 minus 10 is 7.", "3 minus 10 is −7."),
        ("6 + 7 = 42.", "6 * 7 = 42."),
        ("9 < 4.", "9 > 4."),
        ("Half of 5 is 2.", "Half of 5 is 2.5."),
        ("A unicycle has two wheels.", "A unicycle has only one wheel."),
    ],
)
def test_another_number_is_a_correction_and_a_reason(model, statement, truth):
    model.texts["fix"] = model.texts["false"] = [truth]
    model.beliefs[truth] = 5
    row = explain(statement)
    assert answer(row) == (False, truth, truth)
    assert row["conflict"]


def test_of_a_repeated_word_only_the_one_that_changes_is_marked(model, capsys):
    model.texts["fix"] = ["1 times 6 is 6."]
    show([explain("1 times 6 is 1.")])
    assert "1 times 6 is [1]." in capsys.readouterr().out


def test_only_a_row_with_no_true_instantiation_gets_more_samples(model):
    model.texts["fix"] = ["Fish sew.", "Fish knit.", "Fish swim."]
    assert explain("Fish knit.")["instantiations"] == ["Fish swim."]
    assert model.asked[:2] == [("fix", 1), ("fix", 3)]
    row = explain("Fish knit.", retries=0)
    assert (row["instantiations"], row["correction"]) == (["Fish sew."], None)


def test_without_log_probabilities_the_verdict_is_the_word(model, monkeypatch):
    monkeypatch.setattr(model, "logprobs", False)
    false, true = explain("Fish knit."), explain("Fish swim.")
    assert (answer(false), false["p_true"]) == ((False, "Fish swim.", "Fish have no hands."), None)
    assert (true["seems_true"], true["p_true"]) == (True, None)


def test_a_fit_calibrates_its_model_and_prompt_alone(cli, model, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "FITTED", fits := tmp_path / "fits.json")
    fits.write_text('{"fits": []}')
    output, model.texts["fix"] = tmp_path / "out.jsonl", ["Fish knit."]

    def judged(**settings):
        p_true = explain("Fish have fins.", output=output, **settings)["p_true"]
        return p_true, any("not calibrated" in note for note in meta(output)["degraded"])

    assert judged() == (0.818, True)
    labels = [("Fish have fins.", i < 1) for i in range(4)] + [("Old people knit.", i < 3) for i in range(4)]
    rows = write(tmp_path / "train.jsonl", [{"statement": text, "label": label} for text, label in labels])
    cli("fit_verdict", rows, "--model", "scripted", "-o", fits)
    assert judged() == (pytest.approx(0.25, abs=0.005), False)
    assert "fit_verdict.py" in json.loads(fits.read_text())["fits"][0]["command"]
    (mine := tmp_path / "mine").mkdir()
    (mine / "comve_check.txt").write_text("Sentence: {statement}.\nSo?")
    assert judged(prompts=mine) == (0.818, True)
    assert "would be lost" in cli.error("fit_verdict", rows, "--model", "scripted", "-o", output)


def test_the_default_model_is_calibrated_for_the_prompts_as_they_are():
    prompter = Prompter(PromptSettings(), open_backend(ModelSettings()), ROW_SLOTS)
    rows = [{"id": 1, "statement": "a"}, {"id": 2, "statement": "a", "premise": "b"}]
    fitted = {prompts for prompts, _ in calibration.fitted(DEFAULT_MODEL)}
    assert set(map(prompter.verdict_prompts, rows)) == fitted, "run fit_verdict.py again"


def test_a_better_instantiation_and_the_lists_each_move_the_verdict(model, monkeypatch):
    def likelihood(_, requests):
        return [-20.0 if "make sense" in request.prompt.text else -16.0 for request in requests]

    model.beliefs["Fish hum."] = 0.5
    assert explain("Fish hum.")["p_true"] == round(1 / (1 + math.exp(-(0.5 * 0.5 - 0.1 * 4.5))), 3)
    monkeypatch.setattr(model, "reads_text", True)
    monkeypatch.setattr(model, "likelihood", likelihood)
    assert explain("Fish hum.")["p_true"] == round(1 / (1 + math.exp(-(0.5 * 0.5 - 0.25 * 4 - 0.1 * 4.5))), 3)


def test_a_plainly_true_statement_that_is_only_copied_costs_no_samples(model):
    assert (explain("Fish swim.")["instantiations"], model.asked) == ([], [("fix", 1), ("true", 1)])
    model.texts["fix"] = ["Fish knit.", "Fish swim."]
    assert explain("Fish knit.")["instantiations"] == ["Fish swim."]
