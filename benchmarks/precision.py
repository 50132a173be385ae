"""What 8 bits cost: greedy reasons for 200 ComVE dev rows, beside float32's, on this CPU and held to AVX2."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import neon
from benchmarks.settings import Settings
from benchmarks.tables import table
from neon.data.files import read_meta
from neon.data.reading import read_rows
from neon.data.rows import Row
from neon.lm.local import pretrained
from neon.lm.local.jobs import in_common
from neon.process import shipped_folder
from neon.prompting.prompter import PROMPTS

ROWS = 200
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
RUNS: list[tuple[str, dict[str, str]]] = [("none", {}), ("8bit", {}), ("8bit", AVX2)]


def reasons(settings: Settings, quantize: str, environment: dict[str, str], output: Path) -> float:
    """Write them in a process of its own, and give its seconds."""
    rows = [settings.data / "comve/dev.jsonl", "--limit", settings.rows(ROWS), "-o", output]
    recipe = ["--template", PROMPTS / "default/comve_original.txt", "-n", 0, "--assume-false"]
    command = [
        shipped_folder() / "phase2_explain.py",
        *rows,
        *recipe,
        "--model",
        settings.model,
        "--quantize",
        quantize,
    ]
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], env=os.environ | environment, check=True)
    return time.perf_counter() - start


def agreement(model: str, rows: list[Row], exact: list[Row]) -> float:
    """The share of steps that chose float32's token, of those at which both had written the same so far."""
    agreed = parted = 0
    tokenizer = pretrained.tokenizer(model)
    for pair in zip(rows, exact, strict=True):
        tokens = [tokenizer.encode(f" {row['explanation']}", add_special_tokens=False) for row in pair]
        agreed += len(in_common(*tokens))
        parted += tokens[0] != tokens[1]
    return 100 * agreed / (agreed + parted)


def run(settings: Settings) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jsonl") for number in range(len(RUNS))]
        seconds = [reasons(settings, *way, path) for way, path in zip(RUNS, paths, strict=True)]
        exact, lines = read_rows(paths[0]), []
        for path, taken in zip(paths, seconds, strict=True):
            rows = read_rows(path)
            scores = neon.evaluate(rows, against=exact, metrics=["judge"], per_row=Path(folder, "scores.jsonl"))
            gain = "{difference:+.2f} {interval}".format(**scores["paired"]["judge"])
            same = f"{agreement(settings.model, rows, exact):.1f}%"
            lines.append([*read_meta(path)["precision"], same, f"{scores['judge']:.2f}", gain, round(taken)])
    header = ["", "Float32's next token", "Judge", "Less float32's", "Seconds, with any conversion"]
    table(f"Precision, {settings.model}, {len(exact)} ComVE dev rows", header, lines)
