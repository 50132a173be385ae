"""Section 4.1: a classifier of whether a statement is correct, to measure and filter instantiations.

    python finetune_classifier.py train data/comve/train.jsonl --dev data/comve/dev.jsonl -o runs/classifier
    python finetune_classifier.py score hints.jsonl --classifier runs/classifier -o scored.jsonl
    python finetune_classifier.py filter hints.jsonl --classifier runs/classifier -o filtered.jsonl

`train` takes rows with `statement` and `correct`; on several GPUs, start it with `accelerate launch` or `torchrun`.
`score` adds `correctness`, the probability that each instantiation is correct, and `gold_correctness` for `correct`.
`filter` also drops the instantiations judged incorrect (Table 6).
"""

import argparse
import shutil
import statistics
from pathlib import Path
from typing import Any

from neon import UserError, cli, hub, runs
from neon.files import digest, write_json
from neon.rows import Row, input_rows, read_rows, text_of, tidy

DEFAULT = {"epochs": 1, "batch_size": 32, "learning_rate": 3e-5, "frozen": 0.5}
PAPER = {"epochs": 40, "batch_size": 160, "learning_rate": 1e-5, "frozen": 0.0}  # the authors' run


def pairs_in(path: Path, limit: int | None) -> list[tuple[str, str, str]]:
    """(premise, incorrect, correct), without the few rows whose two statements are the same."""
    rows = read_rows(path, limit, need=["correct"])
    if pairs := [(*text_of(row), tidy(row["correct"])) for row in rows if tidy(row["correct"]) != text_of(row)[1]]:
        return pairs
    raise UserError(f"{path}: no row's `correct` differs from its `statement`")


def correctness(classifier: str, sentences: list[tuple[str, str]]) -> list[float]:
    """The probability that each (premise, sentence) is correct."""
    from neon.models import classify
    from neon.training import MAX_LENGTH

    inputs = [(premise, sentence) if premise else (sentence,) for premise, sentence in sentences]
    return classify(classifier, inputs, MAX_LENGTH).softmax(-1)[:, 1].tolist()


def accuracy(classifier: str, pairs: list[tuple[str, str, str]]) -> dict[str, float]:
    """Of sentences judged alone, as in the paper, and of pairs put in the right order, as in ComVE's subtask A."""
    scores = correctness(classifier, [(premise, sentence) for premise, *both in pairs for sentence in both])
    judged = list(zip(scores[::2], scores[1::2], strict=True))
    return {
        "accuracy": round(50 * statistics.fmean((false < 0.5) + (true >= 0.5) for false, true in judged), 2),
        "pair_accuracy": round(100 * statistics.fmean(false < true for false, true in judged), 2),
        "pairs": len(pairs),
    }


def train(args: argparse.Namespace) -> None:
    folder: Path = args.output
    pairs, dev = pairs_in(args.input, args.limit), pairs_in(args.dev, args.limit) if args.dev else []
    ours = runs.work_folder(folder).exists() or runs.read_meta(folder / "classifier")
    if folder.exists() and any(folder.iterdir()) and not ours:
        raise UserError(f"{folder}: not empty, and not made by this script; give a new folder")
    preset = PAPER if args.preset else DEFAULT
    schedule: dict[str, Any] = {
        key: value if getattr(args, key) is None else getattr(args, key) for key, value in preset.items()
    }
    settings = {"model": hub.identity(args.model), **schedule, "seed": args.seed, "data": digest(pairs)}
    settings["versions"] = runs.versions()
    rank, _ = runs.worker()

    with runs.claimed(folder, rank) as work:
        meta = runs.read_meta(folder / "classifier")
        if meta.get("settings") != settings:
            from neon import training

            checkpoint, draft = work / f"{digest(settings)}.pt", work / "model"
            plan = training.Schedule(**schedule, seed=args.seed)
            parts = training.train(args.model, pairs, plan, checkpoint, args.save_every)
            if rank > 0:
                return
            for part in parts:
                part.save_pretrained(draft)
            write_json(runs.meta_path(draft / "classifier"), meta := {"settings": settings})
            runs.meta_path(folder / "classifier").unlink(missing_ok=True)
            folder.mkdir(exist_ok=True)
            for file in sorted(draft.iterdir(), key=lambda file: file.name.endswith(".meta.json")):
                shutil.move(file, folder / file.name)  # the record of the settings comes last: it says "whole"
            for file in work.glob("*.pt*"):  # with the drafts that kills left
                file.unlink()
        if dev and rank == 0:
            if meta.get("dev", {}).get("data") != digest(dev):
                meta["dev"] = {"data": digest(dev), **accuracy(str(folder), dev)}
                write_json(runs.meta_path(folder / "classifier"), meta)
            cli.say("dev: {accuracy}% of sentences and {pair_accuracy}% of {pairs:,} pairs right".format(**meta["dev"]))


def score(args: argparse.Namespace) -> None:
    rows = input_rows(args, need=["instantiations"])
    if not (meta := runs.read_meta(args.classifier / "classifier")):
        raise UserError(f"{args.classifier}: not a finished classifier; make one with `train`")

    def sentences(row: Row) -> list[tuple[str, str]]:
        gold = [row["correct"]] if tidy(row.get("correct")) else []
        return [(text_of(row)[0], tidy(sentence)) for sentence in row["instantiations"] + gold]

    def compute(batch: list[Row]) -> list[runs.Result]:
        distinct = list(dict.fromkeys(sentence for row in batch for sentence in sentences(row)))
        known = dict(zip(distinct, correctness(str(args.classifier), distinct), strict=True))
        results = []
        for row in batch:
            scores, count = [round(known[sentence], 4) for sentence in sentences(row)], len(row["instantiations"])
            gold = {"gold_correctness": scores[count]} if scores[count:] else {}
            kept = [i for i in range(count) if args.action == "score" or scores[i] >= 0.5]
            fields = {
                "instantiations": [row["instantiations"][i] for i in kept],
                "correctness": [scores[i] for i in kept],
            }
            results.append(runs.Result(fields | gold, {"rows with no instantiation left": int(not kept)}, "float32"))
        return results

    classifier = meta["settings"] | {"dev_accuracy": meta.get("dev", {}).get("accuracy")}
    settings = {"classifier": classifier, "action": args.action}
    runs.run(
        runs.Stage(__file__, settings, lambda row: (sentences(row), row["instantiations"]), compute, 64), rows, args
    )


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__)
    actions = parser.add_subparsers(dest="action", required=True)

    training = actions.add_parser("train", description=__doc__, flags=("--limit", "--seed", "--preset"))
    training.add_argument("input", type=Path, help="rows with `statement` and `correct`")
    training.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    training.add_argument("--dev", type=Path, metavar="FILE", help="rows to report accuracy on")
    training.add_argument("--model", default="FacebookAI/roberta-large", help="default: %(default)s")
    for key, kind, meaning in (
        ("epochs", cli.number(int, 1), "passes over the rows"),
        ("batch_size", cli.number(int, 2), "sentences a step"),
        ("learning_rate", cli.number(float, 0), "the peak, after 6%% of the steps"),
        ("frozen", cli.number(float, 0, 1), "the share of layers, from the bottom, left as they are"),
    ):
        training.add_argument(
            f"--{key.replace('_', '-')}", type=kind, help=f"{meaning} ({DEFAULT[key]}; paper: {PAPER[key]})"
        )
    training.add_argument(
        "--save-every", type=cli.number(float, 0), default=240, metavar="SECONDS", help="default: 240"
    )

    for name in ("score", "filter"):
        action = actions.add_parser(name, description=__doc__, flags=cli.ROW_FLAGS)
        action.add_argument("--classifier", type=Path, required=True, metavar="FOLDER", help="what `train` wrote")

    args = parser.parse_args(argv)
    (train if args.action == "train" else score)(args)


if __name__ == "__main__":
    main()
