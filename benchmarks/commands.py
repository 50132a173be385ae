"""The scripts and the Python calls, start-up included, on 1, 100 and 1,000 test rows of each task.

The models are small, so that two cores are enough.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.settings import Settings
from benchmarks.tables import table
from neon import UserError
from neon.data.files import json_line, write_text
from neon.data.reading import read_rows
from neon.process import say

ROOT = Path(__file__).parent.parent
ROWS = (1, 100, 1000)
FEWEST_TO_FIT = 20
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAPERS = f"--preset paper --model {SMALL} --quantize 8bit"
RETRIEVE = "baselines.py test.jsonl --corpus omcs.txt --index ../index --method"
FAST_METRICS = "bleu,rouge_l,bertscore,sbert,restated"
PYTHON = "import neon; from pathlib import Path"
COMMANDS = {  # later ones read what earlier ones wrote
    "explain.py": f"explain.py test.jsonl --model {SMALL} -o explained.jsonl",
    "neon.explain": f"""-c '{PYTHON}; neon.explain(Path("test.jsonl"), model="{SMALL}")'""",
    "The paper's phase I": f"phase1_generate.py test.jsonl {PAPERS} -o hints.jsonl",
    "The paper's phase II": f"phase2_explain.py hints.jsonl {PAPERS} -o neon.jsonl",
    "CGMH, a tenth of the rows": "cgmh.py tenth.jsonl --mlm FacebookAI/roberta-base --lm distilbert/distilgpt2 "
    "--chains 1 --steps 2 -o cgmh.jsonl",
    "BM25": f"{RETRIEVE} bm25 -o bm25.jsonl",
    "S-BERT retrieval": f"{RETRIEVE} sbert -o sbert.jsonl",
    "Classifier, train": "finetune_classifier.py train train.jsonl --model sentence-transformers/all-MiniLM-L6-v2 "
    "--epochs 1 -o c",
    "Classifier, score": "finetune_classifier.py score hints.jsonl --classifier c -o scored.jsonl",
    "evaluate.py, the fast metrics": f"evaluate.py neon.jsonl --metrics {FAST_METRICS}",
    "neon.evaluate, the same": f"""-c '{PYTHON}; neon.evaluate(Path("neon.jsonl"), metrics="{FAST_METRICS}")'""",
    "The judge, a tenth of the rows": "evaluate.py neon.jsonl --metrics judge --limit {tenth}",
    "Sound, a tenth of the rows": "evaluate.py neon.jsonl --metrics sound --limit {tenth}",
    "report.py, the fast metrics": "report.py neon.jsonl --no-judge -o report",
    "fit_verdict.py": f"fit_verdict.py labelled.jsonl --model {SMALL} -o calibration.json",
    "Rating sheets": "human_eval.py instantiations hints.jsonl --limit {rows} -o study",
}


def measure(command: str, folder: Path) -> str:
    """Seconds, and peak memory in GB."""
    words = [str(ROOT / word) if word.endswith(".py") else word for word in shlex.split(command)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with (folder / "log").open("w") as log:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *words], cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise UserError(f"{command}: {(folder / 'log').read_text()[-300:]}")
    return f"{time.perf_counter() - start:.1f} ({usage.ru_maxrss / (1e9 if sys.platform == 'darwin' else 1e6):.1f})"


def column(data: Path, task: str, rows: int, folder: Path) -> list[str]:
    tenth = max(1, rows // 10)
    inputs = {
        "test": ("test", rows),
        "tenth": ("test", tenth),
        "train": ("train", rows),
        "labelled": ("train_sentences", max(rows, FEWEST_TO_FIT)),
    }
    for name, (split, count) in inputs.items():
        write_text(folder / f"{name}.jsonl", "".join(map(json_line, read_rows(data / task / f"{split}.jsonl", count))))
    (folder / "omcs.txt").symlink_to((data / "omcs.txt").resolve())
    cells = []
    for name, command in COMMANDS.items():
        cells.append(measure(command.format(rows=rows, tenth=tenth), folder))
        say(f"{name}, {rows} {task} rows: {cells[-1]}")
    return cells


def run(settings: Settings) -> None:
    sizes = [(task, settings.rows(rows)) for task in ("comve", "esnli") for rows in ROWS]
    with tempfile.TemporaryDirectory() as folder:
        column(settings.data, "comve", 1, Path(folder, "warm"))  # downloads the models, and builds the indexes
        columns = [column(settings.data, task, rows, Path(folder, str(i))) for i, (task, rows) in enumerate(sizes)]
    header = ["", *(f"{task}, {rows:,}" for task, rows in sizes)]
    table("Whole commands: seconds (peak GB), by task and rows", header, zip(COMMANDS, *columns, strict=True))
