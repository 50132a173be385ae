"""What a plan of the grid will download, and roughly how long each of its commands takes on two of this CPU's cores.

A command's work is counted in tokens through a model of a billion parameters. run_jobs.py corrects the pace as it goes.
"""

import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

lazy import huggingface_hub
lazy from llvmlite.binding import get_host_cpu_features

from neon.lm import hub
from neon.running.plans import Job
from neon.scoring import judge, similarity, sound
from neon.scoring.metrics import OF_EXPLANATIONS


class Pace(NamedTuple):
    """Tokens a second. They were measured on Zen 5 and Zen 3, but for the estimate of float32 with AVX-512."""

    instructions: tuple[str, ...]
    with_any: float
    without: float


PACES = {
    "8bit": Pace(("avx512vnni", "avxvnni"), 500, 150),
    "bfloat16": Pace(("avx512bf16", "amx-bf16"), 280, 75),
    "none": Pace(("avx512f",), 100, 60),
}
SENTENCE = {"comve": 11, "esnli": 30}  # tokens, with any premise
START = 3  # seconds, on average: neighbouring commands import and load together
SCORING = {"judge": 9, "sound": 300, "bertscore": 1.2, "sbert": 0.2}  # tokens' worth of work for an explanation
SCORERS = {"judge": judge.NLI, "sound": sound.READER, "bertscore": similarity.BERT, "sbert": similarity.SBERT}
USUAL = {"--chains": 5, "--steps": 25, "--epochs": 5, "--frozen": 0.1}  # the scripts' own; a test holds them equal
PAPERS = USUAL | {"-n": 5, "--steps": 50, "--epochs": 40, "--frozen": 0}


class Weights(NamedTuple):
    gigabytes: float = 0  # 0 where the Hub does not say
    billions: float = 0  # of parameters
    at_hand: bool = False


def pace(precision: str) -> float:
    instructions, with_any, without = PACES.get(precision, PACES["none"])
    return with_any if any(map(get_host_cpu_features().get, instructions)) else without


def size_on_hub(name: str) -> int:
    """Of the first format that the model has."""
    listed = [file for file in huggingface_hub.list_repo_files(name) if "/" not in file]
    chosen = [file for file in listed if file.endswith(".safetensors")] or [f for f in listed if f.endswith(".bin")]
    urls = (huggingface_hub.hf_hub_url(name, file) for file in chosen)
    return sum(huggingface_hub.get_hf_file_metadata(url).size or 0 for url in urls)


@functools.cache
def weights(name: str) -> Weights:
    try:
        if not (folder := Path(name)).is_dir():
            folder = Path(huggingface_hub.hf_hub_download(name, "config.json", revision=hub.revision(name))).parent
        here = [*folder.glob("*.safetensors")] or [*folder.glob("*.bin")]
        gigabytes = (sum(path.stat().st_size for path in here) or size_on_hub(name)) / 1e9
        config = json.loads((folder / "config.json").read_bytes())
    except Exception:  # a forecast is no reason to stop, and the command that needs the model will name the cause
        return Weights()
    narrow = "16" in str(config.get("dtype") or config.get("torch_dtype"))
    return Weights(gigabytes, gigabytes / (2 if narrow else 4), bool(here))


def metrics_of(report: Job) -> list[str]:
    named = report.value_of("--metrics")
    return named.split(",") if named else [name for name in OF_EXPLANATIONS if name != "sound"]


def models_of(job: Job) -> Iterator[str]:
    if job.script == "report.py":
        yield from (SCORERS[name] for name in metrics_of(job) if name in SCORERS)
    elif not job.value_of("--server"):
        yield from filter(None, map(job.value_of, ("--model", "--mlm", "--lm")))


def downloads(jobs: Sequence[Job]) -> str:
    """The models that are not here yet, in words."""
    names = dict.fromkeys(*models_of(job) for job in jobs)
    sizes = {name: weights(name).gigabytes for name in names if not weights(name).at_hand}
    return ", ".join(f"{name} ({size:.1f} GB)" if size else name for name, size in sizes.items())


def number(job: Job, flag: str, otherwise: float = 0) -> float:
    given, defaults = job.value_of(flag) or "", PAPERS if job.value_of("--preset") else USUAL
    return float(given) if given.replace(".", "", 1).isdecimal() else defaults.get(flag, otherwise)


def tokens(job: Job, task: str, rows: int) -> float:
    """That go through each of the job's models."""
    sentence, hints = SENTENCE[task], number(job, "-n", 1)
    match job.words[:2]:
        case ["phase1_generate.py", _]:
            return rows * (2 * sentence + 12 * hints)
        case ["phase2_explain.py", _]:
            return rows * (2 * sentence + 12 * hints + 25)
        case ["cgmh.py", _]:  # a step costs about as much as reading its sentence twice
            return rows * number(job, "--chains") * number(job, "--steps") * 2 * sentence
        case ["finetune_classifier.py", "train"]:
            backward = 2 * (1 - number(job, "--frozen"))  # in forward passes
            return number(job, "--limit", rows) * number(job, "--epochs") * 2 * sentence * (1 + backward)
    return 0


def scoring_seconds(report: Job, runs: int, prominent: int, rows: int) -> float:
    """Of the runs, only the `prominent` ones get the slow metrics."""
    slow = prominent * min(rows, number(report, "--slow-rows", rows))
    counts = {name: slow if name in ("judge", "sound") else runs * rows for name in metrics_of(report)}
    work = {name: SCORING.get(name, 0) * count for name, count in counts.items()}
    return sum(own / pace("8bit" if name == "sound" else "none") for name, own in work.items())


def model_seconds(job: Job, task: str, rows: int) -> float:
    """`rows` are those that the job reads."""
    usual = "none" if job.value_of("--preset") else "8bit"
    precision = "bfloat16" if job.arguments[0] == "train" else job.value_of("--quantize") or usual
    billions = sum(weights(name).billions for name in models_of(job))
    work = billions * tokens(job, task, rows) / pace(precision)
    return work + START if work else 0
