"""Section 4.1: a classifier of whether a statement is correct, to measure and filter instantiations.

    python finetune_classifier.py train data/comve/train.jsonl --dev data/comve/dev.jsonl -o runs/classifier
    python finetune_classifier.py score hints.jsonl --classifier runs/classifier -o scored.jsonl
    python finetune_classifier.py filter hints.jsonl --classifier runs/classifier -o filtered.jsonl

`train` takes rows with `statement` and `correct`; on several GPUs, start it with `accelerate launch` or `torchrun`.
`score` adds `correctness`, the probability that each instantiation is correct, and `gold_correctness` for `correct`.
`filter` also drops the instantiations judged incorrect (Table 6).
"""

import functools
import random
import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

lazy from sklearn.linear_model import LogisticRegression
lazy from torch import Tensor

from neon import UserError
from neon.data.code import fingerprint
from neon.data.files import digest, meta_path, read_meta, write_json
from neon.data.formats import Layout
from neon.data.reading import PLAIN, read_rows
from neon.data.rows import Result, Row, correct_of, text_of, tidy
from neon.lm import hub
from neon.process import PACKAGE, say, versions, worker
from neon.running import cli, flags
from neon.running.inputs import POSITIVE, ReadSettings, RowSettings, input_rows
from neon.running.journal import claimed, work_folder
from neon.running.provenance import Record, what_changed
from neon.running.stages import Stage, run
from neon.settings import Given, option, setting
lazy from neon.lm.local import training
lazy from neon.lm.local.encoders import classifier_precision, classify
lazy from neon.lm.local.training import MAX_LENGTH, Pair

TRAINING_CODE = PACKAGE / "lm" / "local" / "training.py"
FEWEST_HELD_OUT = 100  # pairs; a calibration on fewer would add more noise than it takes away
type Sentence = tuple[str, str]  # with its premise first


@dataclass(frozen=True, kw_only=True)
class TrainSettings(ReadSettings):
    """The rows are keyed by their pairs, the model by its revision, and the preset through the values that it sets."""

    input: Path = option(None, "Rows with `statement` and `correct`.", positional=True, required=True)
    output: Path = option(None, "Write the classifier here.", short="-o", metavar="FOLDER", required=True)
    dev: Path | None = option(None, "Rows to report accuracy on.", metavar="FILE")
    limit: int | None = option(None, "Take only the first N rows of each file.", within=POSITIVE)
    model: str = option("FacebookAI/roberta-large-mnli", "The model to start from.")
    preset: Literal["paper"] | None = option(None, "Train as the paper's authors did.")
    epochs: int = setting(5, "How many passes to make over the rows.", within=POSITIVE)
    batch_size: int = setting(64, "How many sentences a step takes.", within=(2, 10**6))
    learning_rate: float = setting(2e-5, "The peak, after 6% of the steps.")
    frozen: float = setting(0.1, "The share of layers, from the bottom, left as they are.", within=(0, 1))
    pair_loss: float = setting(1.0, "The weight of putting each pair in the right order.", within=(0, 100))
    held_out: float = setting(0.05, "The share of rows that calibrate the classifier, not train it.", within=(0, 0.5))
    seed: int = setting(0, "Decides every random draw.")
    save_every: float = option(240, "How often to save the training's state.", metavar="SECONDS")

    @classmethod
    def defaults(cls, given: Given) -> TrainSettings:
        return PAPER if "preset" in given else cls()


PAPER = TrainSettings(
    model="FacebookAI/roberta-large",
    epochs=40,
    batch_size=160,
    learning_rate=1e-5,
    frozen=0.0,
    pair_loss=0.0,
    held_out=0.0,
)


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(RowSettings):
    classifier: Path = option(None, "The folder that `train` wrote.", metavar="FOLDER", required=True)
    quantize: Literal["none", "8bit"] = setting("8bit", "The precision of its linear layers on a CPU.")


def pairs_in(path: Path, limit: int | None, layout: Layout = PLAIN) -> list[Pair]:
    """(premise, incorrect, correct), without the few rows whose two statements are the same."""
    rows = read_rows(path, limit, ["correct"], layout)
    if pairs := [(*text_of(row), tidy(row["correct"])) for row in rows if tidy(row["correct"]) != text_of(row)[1]]:
        return pairs
    raise UserError(f"{path}: no row's `correct` differs from its `statement`")


def split(pairs: list[Pair], share: float, seed: int) -> tuple[list[Pair], list[Pair]]:
    """Those held out, and those to train on."""
    count = int(share * len(pairs))
    if count < FEWEST_HELD_OUT:
        return [], pairs
    shuffled = random.Random(seed).sample(pairs, len(pairs))
    return shuffled[:count], shuffled[count:]


def both_sides(pairs: list[Pair]) -> list[Sentence]:
    return [(premise, sentence) for premise, *both in pairs for sentence in both]


def log_odds(classifier: Path, sentences: list[Sentence], quantize: str = "none") -> Tensor:
    """That each is correct, before calibration."""
    inputs = [(premise, sentence) if premise else (sentence,) for premise, sentence in sentences]
    incorrect, correct = classify(str(classifier), inputs, MAX_LENGTH, quantize).T
    return correct - incorrect


def calibrate(classifier: Path, held_out: list[Pair]) -> dict[str, float]:
    """Training learns its own rows by heart. On new ones the model is too sure, and takes too many for correct."""
    odds, labels = log_odds(classifier, both_sides(held_out)), [False, True] * len(held_out)
    fitted = LogisticRegression().fit(odds[:, None].numpy(), labels)
    return {"slope": round(fitted.coef_.item(), 4), "intercept": round(fitted.intercept_.item(), 4)}


def correctness(classifier: Path, sentences: list[Sentence], quantize: str = "none") -> list[float]:
    """The probability that each is correct."""
    line = read_record(classifier).get("calibration", {"slope": 1, "intercept": 0})
    return (line["slope"] * log_odds(classifier, sentences, quantize) + line["intercept"]).sigmoid().tolist()


def accuracy(classifier: Path, pairs: list[Pair]) -> dict[str, float]:
    """Of sentences judged alone, as in the paper, and of pairs put in the right order, as in ComVE's subtask A."""
    scores = correctness(classifier, both_sides(pairs))
    judged = list(zip(scores[::2], scores[1::2], strict=True))
    return {
        "accuracy": round(50 * statistics.fmean((false < 0.5) + (true >= 0.5) for false, true in judged), 2),
        "pair_accuracy": round(100 * statistics.fmean(false < true for false, true in judged), 2),
        "pairs": len(pairs),
    }


def record_path(folder: Path) -> Path:
    """It is written last, so it also says that the folder is whole."""
    return meta_path(folder / "classifier")


def read_record(folder: Path) -> Record:
    return read_meta(folder / "classifier")


def check_folder(settings: TrainSettings) -> None:
    folder = settings.output
    ours = work_folder(folder).exists() or read_record(folder)
    if folder.exists() and any(folder.iterdir()) and not ours:
        raise UserError(f"{folder}: not empty, and not made by this script; give a new folder")
    if folder.resolve() == Path(settings.model).resolve():
        raise UserError(f"{folder}: it is also --model, which would be lost; give a new folder")


def decisive(record: Record) -> Record:
    settings = record.get("settings", {})
    same_model = {"model": hub.decisive(settings.get("model", {})), "versions": None}
    return {**settings, **same_model, "source": record.get("source")}


def calibrated(record: Record, folder: Path, held_out: list[Pair]) -> Record:
    key = digest(held_out, fingerprint(__file__))
    if not held_out or record.get("calibration", {}).get("data") == key:
        return record
    return record | {"calibration": {"data": key, **calibrate(folder, held_out)}}


def fit(pairs: list[Pair], held_out: list[Pair], settings: TrainSettings, record: Record, work: Path) -> None:
    """Train, from where an earlier run stopped, and put the classifier in its folder."""
    checkpoint, draft, folder = work / f"{digest(decisive(record))}.pt", work / "model", settings.output
    schedule = training.Schedule(**{name: value for name, value in settings.keyed().items() if name != "held_out"})
    parts = training.train(settings.model, pairs, schedule, checkpoint, settings.save_every)
    if worker().rank > 0:
        return
    training.save(parts, draft)
    record_path(folder).unlink(missing_ok=True)
    folder.mkdir(exist_ok=True)
    for file in draft.iterdir():
        shutil.move(file, folder / file.name)
    precision = "bfloat16" if training.in_bfloat16() else "float32"
    write_json(record_path(folder), calibrated(record | {"precision": precision}, folder, held_out))
    for file in work.glob("*.pt*"):  # with the drafts that kills left
        file.unlink()


def report_accuracy(folder: Path, dev: list[Pair]) -> None:
    record, key = read_record(folder), digest(dev, fingerprint(__file__))
    if record.get("dev", {}).get("data") != key:
        record["dev"] = {"data": key, **accuracy(folder, dev)}
        write_json(record_path(folder), record)
    say("dev: {accuracy}% of sentences and {pair_accuracy}% of {pairs:,} pairs right".format(**record["dev"]))


def train(settings: TrainSettings) -> None:
    held_out, pairs = split(pairs_in(settings.input, settings.limit, settings.layout), settings.held_out, settings.seed)
    dev = pairs_in(settings.dev, settings.limit, settings.layout) if settings.dev else []
    check_folder(settings)
    made_with = {"model": hub.identity(settings.model), **settings.recorded(), "data": digest(pairs)}
    record = {"settings": made_with | {"versions": versions()}, "source": fingerprint(str(TRAINING_CODE))}
    with claimed(settings.output, worker().rank) as work:
        earlier = read_record(settings.output)
        if decisive(earlier) != decisive(record):
            if earlier:
                say(f"training runs again: {what_changed(decisive(earlier), decisive(record))}")
            fit(pairs, held_out, settings, record, work)
        elif worker().rank == 0 and (current := calibrated(earlier, settings.output, held_out)) != earlier:
            write_json(record_path(settings.output), current)
        if dev and worker().rank == 0:
            report_accuracy(settings.output, dev)


def sentences_of(row: Row) -> list[Sentence]:
    """A row's instantiations, and then its correct statement if it has one, each with the premise."""
    gold = [correct] if (correct := correct_of(row)) else []
    return [(text_of(row)[0], tidy(sentence)) for sentence in row["instantiations"] + gold]


def score(rows: list[Row], settings: ScoreSettings, filtering: bool) -> list[Result]:
    distinct = list(dict.fromkeys(*sentences_of(row) for row in rows))
    known = dict(zip(distinct, correctness(settings.classifier, distinct, settings.quantize), strict=True))
    results, precision = [], classifier_precision(str(settings.classifier), settings.quantize)
    for row in rows:
        hints, scores = row["instantiations"], [round(known[sentence], 4) for sentence in sentences_of(row)]
        kept = [i for i in range(len(hints)) if scores[i] >= 0.5 or not filtering]
        added: dict[str, Any] = {"instantiations": [hints[i] for i in kept], "correctness": [scores[i] for i in kept]}
        if len(scores) > len(hints):
            added["gold_correctness"] = scores[-1]
        results.append(Result(row, added, {"rows with no instantiation left": not kept}, precision))
    return results


def stage(settings: ScoreSettings, action: str) -> Stage:
    folder = settings.classifier
    if not (record := read_record(folder)):
        raise UserError(f"{folder}: not a finished classifier; make one with `train`")
    weights = hub.identity(str(folder))
    trained = record["settings"] | {"dev_accuracy": record.get("dev", {}).get("accuracy")}
    return Stage(
        script=__file__,
        settings=settings,
        compute=functools.partial(score, settings=settings, filtering=action == "filter"),
        key=lambda row: (action, record.get("calibration"), sentences_of(row), row["instantiations"]),
        batch_size=64,
        models={"weights": weights | {"name": folder.name}},
        reads=[*hub.files(str(folder)), record_path(folder)],
        notes=lambda: {"classifier": trained, "action": action},
    )


@cli.command
def main(argv: flags.Argv) -> None:
    given = flags.parse_action({"train": TrainSettings, "score": ScoreSettings, "filter": ScoreSettings}, __doc__, argv)
    if given["action"] == "train":
        train(TrainSettings.of(given))
    else:
        settings = ScoreSettings.of(given)
        rows = input_rows(settings, need=["instantiations"])
        run([stage(settings, given["action"])], rows, settings)


if __name__ == "__main__":
    main()
