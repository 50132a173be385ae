"""The public data sets: where their originals are, and how they become rows."""

import csv
import functools
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

lazy import pooch

from neon import UserError
from neon.data.files import read_lines
from neon.data.rows import Row, tidy

GITHUB = "https://raw.githubusercontent.com"
HOMES = {
    "comve": f"{GITHUB}/wangcunxiang/SemEval2020-Task4-Commonsense-Validation-and-Explanation"
    "/c55b1a9e6cb66997675f85073e17a9522cf38c2c",
    "esnli": f"{GITHUB}/OanaMariaCamburu/e-SNLI/7b585a3f077fdea899780eb0473940522ae44a2e/dataset",
    "creak": f"{GITHUB}/yasumasaonoe/creak/5e892b28b6dad3e87769cfc01f00a6577ca44068/data/creak",
    "omcs": "https://s3.amazonaws.com/conceptnet/downloads/2018",
}
SHA256 = {
    "Dev Data/subtaskA_dev_data.csv": "60f32177d667016e4ca2513fe75113f4e30b8336e3d3c5b8de4bcedfa53571bc",
    "Dev Data/subtaskA_gold_answers.csv": "405e8a28b1d79c19deb7855d44c46e9ac2e5d0d09dd2280476b21341fa492a95",
    "Dev Data/subtaskB_dev_data.csv": "a0b011dc2850c14da249312734ebbc2e09b599fc039778eda11b71934bfe20ea",
    "Dev Data/subtaskB_gold_answers.csv": "6df991c552e2ec20cb4b7e359901d9b9f187a3cbd22b28fc680f1414c041433e",
    "Dev Data/subtaskC_dev_data.csv": "21e19b3a7d7f775fef7dac3f99514a9df4c0d0817ece16e3306d8fb092953ddc",
    "Dev Data/subtaskC_gold_answers.csv": "17c2f6dc8ab64df4d888536586887463a713daa23fcd5290ef726ecbe9fa8241",
    "Test Data/subtaskA_gold_answers.csv": "a0fb5a54d788975168d87e058339aa490842e89c94d0719d2ca3016b47a39836",
    "Test Data/subtaskA_test_data.csv": "801e49314f3d6b2dcb72f30cce58d1212b4d84c1fc9b7f1e1da27c6285a32814",
    "Test Data/subtaskC_gold_answers.csv": "236018a5cc558b5f28a8f32cbe7f80a9d3cfc673d00819a669ec8bf5dffe000b",
    "Test Data/subtaskC_test_data.csv": "d5239dcda02d68156ed9757dcbdcd3085c45d5ab34683c0b55d5d03c413124d5",
    "Training  Data/subtaskA_answers_all.csv": "8a30a09dcfcdc536d03201bea976708dff3813691667a3c1a346af15bfabbc69",
    "Training  Data/subtaskA_data_all.csv": "e0f0dca581e92d6f97a819f44a3157058741e1c9dc92fd036f91bf3adf382215",
    "Training  Data/subtaskB_answers_all.csv": "ad35e57f7a696e16f577771a54951e1ad6c4b529ceba156264b2a936b30354f3",
    "Training  Data/subtaskB_data_all.csv": "12b1434468e6b1accb585d0da8b7f03c00b49540acbae387ceab43715307a998",
    "Training  Data/subtaskC_answers_all.csv": "2041f39a7e561afef3cb28690f98153236ca7bbe2ab5cca16992fdc82d24f826",
    "Training  Data/subtaskC_data_all.csv": "6ae55c4ff0aca766a45c9d66986180048a2b464bfcf11c2ad21c0507c1524aaa",
    "dev.csv": "d99a489427084e0cdaf77d73fcf8589385040658e613d9ddeb6f7b85248e9302",
    "test.csv": "484a8b0d65766146bb67485feb6a61be8ef235c001917175bd4a1b898f80bbce",
    "esnli_dev.csv": "d7a656d196eea18fd827d6f5486b00f5d4cf469dbf13a252cc211495a186bcb4",
    "esnli_test.csv": "9269aa8075dbfed0fa8a5012eb2ac9c18a92be139671f05df897f69092592927",
    "esnli_train_1.csv": "7311c7bc16ad9f6a9adcd116a62ef991e1803dc0d71e253ce66b975c2aba8ee5",
    "train.json": "f71b4fa370bbbd7f4b5fc32b82231c18f9e68911c00fc513be0075dea9b90d90",
    "omcs-sentences-free.txt": "ec6c2631d6c2be32cf4332b025aa35064172c26168e89657477ecadf612ec41d",
}
COMVE = {  # split: folder, the name of the sentences' file, the name of the answers' file
    "train": ("Training  Data", "data_all", "answers_all"),
    "dev": ("Dev Data", "dev_data", "gold_answers"),
    "test": ("Test Data", "test_data", "gold_answers"),
}
ESNLI = {"train": "esnli_train_1.csv", "dev": "esnli_dev.csv", "test": "esnli_test.csv"}
ESNLI_TRAIN_ROWS = 5_189  # as many as the paper has
CREAK = {"train": slice(0, 2000), "test": slice(2000, 3000)}  # both from its training file

type Fetch = Callable[[str], Path]  # a data set's file, by name


def download(folder: Path, dataset: str, name: str) -> Path:
    pooch.get_logger().setLevel("WARNING")
    url = f"{HOMES[dataset]}/{quote(name)}"
    target, sha256 = folder / dataset / name, SHA256[name.removeprefix("ALL data/")]
    try:
        return Path(pooch.retrieve(url, sha256, target.name, target.parent, progressbar=True))
    except (OSError, ValueError) as error:
        raise UserError(f"{url}: {error}. With a copy on disk, use --source") from None


def comve_table(fetch: Fetch, name: str) -> dict[str, list[str]]:
    return {cells[0]: cells[1:] for cells in csv.reader(read_lines(fetch(f"ALL data/{name}.csv"))) if cells}


def comve_choices(fetch: Fetch, split: str) -> Iterator[Row]:
    """Subtask B: each statement's right reason, beside false and idle ones."""
    folder, data, answers = COMVE[split]
    options = comve_table(fetch, f"{folder}/subtaskB_{data}")
    for key, [letter] in comve_table(fetch, f"{folder}/subtaskB_{answers}").items():
        statement, *reasons = map(tidy, options[key])
        right = reasons.pop("ABC".index(letter))
        yield {"id": key, "statement": statement, "reason": right, "wrong_reasons": list(filter(None, reasons))}


def sentences(pairs: list[Row]) -> Iterator[Row]:
    """Each row's false and true sentence, as rows with a `label`."""
    for row in pairs:
        context = {"premise": row["premise"]} if "premise" in row else {}
        for label, name in ((False, "statement"), (True, "correct")):
            yield {"id": f"{row['id']}-{str(label).lower()}", **context, "statement": row[name], "label": label}


def comve(fetch: Fetch, split: str, faulty_references: bool) -> Iterator[Row]:
    """Join subtasks A and C by id. The merged dev.csv and test.csv hold a distractor as each second reference."""
    folder, data, answers = COMVE[split]

    table = functools.partial(comve_table, fetch)
    pairs, false_index = table(f"{folder}/subtaskA_{data}"), table(f"{folder}/subtaskA_{answers}")
    statements, references = table(f"{folder}/subtaskC_{data}"), table(f"{folder}/subtaskC_{answers}")
    if faulty_references and split != "train":
        merged = csv.DictReader(read_lines(fetch(f"ALL data/{split}.csv")))
        faulty = {row["Right Reason1"]: [row[f"Right Reason{i}"] for i in (1, 2, 3)] for row in merged}
        references = {key: next((faulty[r] for r in own if r in faulty), own) for key, own in references.items()}
    for key, reasons in references.items():
        yield {
            "id": key,
            "statement": statements[key][0].strip(),
            "correct": pairs[key][1 - int(false_index[key][0])].strip(),
            "references": [reason.strip() for reason in reasons if reason.strip()],
        }


def esnli(fetch: Fetch, split: str) -> Iterator[tuple[Row, Row]]:
    """(contradiction, entailment) for each premise that has exactly one of each."""
    by_premise: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for cells in csv.DictReader(read_lines(fetch(ESNLI[split]))):
        reasons = [tidy(cells.get(f"Explanation_{i}")) for i in (1, 2, 3)]
        row = {
            "id": cells["pairID"],
            "premise": cells["Sentence1"].strip(),
            "statement": cells["Sentence2"].strip(),
            "references": [reason for reason in reasons if reason],
        }
        by_premise[cells["Sentence1"]][cells["gold_label"]].append(row)
    for labels in by_premise.values():
        if len(labels["contradiction"]) == len(labels["entailment"]) == 1:
            [false], [true] = labels["contradiction"], labels["entailment"]
            if false["statement"] and true["statement"]:
                yield {**false, "correct": true["statement"]}, true


def creak(fetch: Fetch, split: str) -> Iterator[Row]:
    """True and false claims about the world, each with a person's explanation."""
    claims = [json.loads(line) for line in read_lines(fetch("train.json")) if line.strip()]
    for claim in claims[CREAK[split]]:
        label = {"true": True, "false": False}[claim["label"]]
        yield {
            "id": claim["ex_id"],
            "statement": claim["sentence"].strip(),
            "label": label,
            "references": [tidy(claim["explanation"])],
        }
