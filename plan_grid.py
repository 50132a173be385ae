"""List the commands that one of the paper's tables needs, for run_jobs.py. `make table3` and the like call it.

    python plan_grid.py table3 --model openai-community/gpt2 --limit 30 -o runs/mine/table3.plan

The outputs go beside the plan. neon/reporting/grid.py has the methods, and paper.py the tables that compare them.
"""

import functools
import itertools
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from neon import UserError
from neon.data.files import read_lines, write_text
from neon.process import may_have_gpu, say
from neon.reporting import forecast, paper
from neon.reporting.grid import METHODS, System, short_name
from neon.running import cli, flags
from neon.running.inputs import POSITIVE
from neon.running.plans import Job
from neon.settings import BaseSettings, option
lazy from neon.lm.local import memory, placement, pretrained

GPT2, OPT = "openai-community/gpt2", "facebook/opt"
LADDER = (
    f"{GPT2}-medium",
    f"{GPT2}-large",
    f"{GPT2}-xl",
    *(f"{OPT}-{size}" for size in ("2.7b", "6.7b", "13b", "30b")),
)
OPTS = tuple(f"{OPT}-{size}" for size in ("66b", "30b", "13b", "6.7b", "2.7b", "1.3b", "350m", "125m"))
RUNGS_BELOW = {"opt-125m": 0, "opt-350m": 0, "opt-1.3b": 2}  # for the small OPTs, which are not on it
MODEL_FREE = ("random", "bm25", "sbert", "ground-truth", "cgmh")  # sources of hints that all models share
STAGES = ("phase1", "cgmh", "baseline", "borrow", "train", "classify", "phase2")  # each reads only those before it
type Command = list[object]


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    target: Literal["reproduce", "claims", "table3", "quality", "table6", "table7", "table8", "table14", "sizes"] = (
        option(None, "What to plan for.", positional=True, required=True)
    )
    output: Path = option(None, "Write the plan here.", short="-o", metavar="FILE", required=True)
    model: str = option(GPT2, "The model of the tables, or `largest-opt` for the largest that fits the GPUs.")
    sizes: tuple[str, ...] = option((), "The models of Figures 2 and 4, or `ladder` for the paper's up to --model.")
    seeds: tuple[int, ...] = option((0,), "Seeds for the methods that draw at random.")
    limit: int | None = option(None, "Take only the first N test rows.", within=POSITIVE)
    server: str | None = option(None, "Where --model runs.", metavar="URL")
    quantize: str | None = option(None, "For each model that runs here.")
    data: Path = option(Path("data"), "What prepare_data.py wrote.", metavar="FOLDER")
    corpus: Path = option(Path("data/omcs.txt"), "The sentences to retrieve.", metavar="FILE")
    index: Path = option(Path("runs/index"), "Where the corpus's indexes are kept.", metavar="FOLDER")
    cgmh: str = option("", "More flags for cgmh.py.", metavar="FLAGS")
    train_comve: str = option("", "More flags for training ComVE's classifier.", metavar="FLAGS")
    train_esnli: str = option("", "More flags for training e-SNLI's classifier.", metavar="FLAGS")
    report: str = option("", "More flags for report.py.", metavar="FLAGS")

    @property
    def folder(self) -> Path:
        return self.output.parent

    @property
    def models_by_size(self) -> tuple[str, ...]:
        """A model that is not on the ladder is taken to be the largest."""
        if self.sizes != ("ladder",):
            return self.sizes
        below = LADDER.index(self.model) if self.model in LADDER else RUNGS_BELOW.get(short_name(self.model))
        return (*LADDER[:below], self.model)

    def wants(self, target: str) -> bool:
        return self.target in (target, "reproduce")


def runs_of(model: str, task: str, name: str, seeds: tuple[int, ...]) -> list[System]:
    return [System(model, task, name, seed) for seed in (seeds if METHODS[name].seeded else seeds[:1])]


def claimed(settings: Settings) -> Iterator[System]:
    """The systems on which the paper's claims rest. The claim about filtering is tested on one seed."""
    for task, better, worse in [*compared for compared in paper.CLAIMS.values()]:
        seeds = settings.seeds[:1] if better == "neon-filtered" else settings.seeds
        for name in (better, worse):
            yield from runs_of(settings.model, task, name, seeds)
    smallest_and_largest = settings.models_by_size[:1] + settings.models_by_size[-1:]
    for model, task, name in itertools.product(smallest_and_largest, paper.BOTH, paper.SIZE_CLAIM_SYSTEMS):
        yield from runs_of(model, task, name, settings.seeds)


def explained(settings: Settings) -> Iterator[System]:
    """The systems whose explanations the target compares."""
    if settings.target == "claims":
        yield from claimed(settings)
    for model in settings.models_by_size if settings.wants("sizes") else ():
        for task in paper.SIZE_FIGURES:
            for name in paper.SIZE_SYSTEMS:
                yield from runs_of(model, task, name, settings.seeds)
    for table in paper.TABLES:
        seeds = settings.seeds[:1] if table.keeping else settings.seeds
        for name in table.figures if settings.wants(table.target) else ():
            yield from runs_of(settings.model, table.task, name, seeds)


def scored(settings: Settings) -> list[System]:
    """Section 4.1's hints, with the classifier's scores."""
    tasks = paper.QUALITY if settings.wants("quality") else ()
    return [System(settings.model, task, "scored", seed) for task in tasks for seed in settings.seeds]


def hints_of(system: System) -> System | None:
    if not (source := METHODS[system.name].hints):
        return None
    return system._replace(name=source, model="any" if source in MODEL_FREE else system.model)


def made_from(hints: System) -> System | None:
    if hints.task == "entailment":
        return hints._replace(task="esnli")
    parent = {"filtered": "ten", "scored": "five"}.get(hints.name)
    return hints._replace(name=parent) if parent else None


def hints_file(hints: System, settings: Settings) -> Path:
    return settings.folder / "hints" / hints.path


def test_rows(system: System, settings: Settings) -> Command:
    name = "esnli/test_entailment.jsonl" if system.task == "entailment" else f"{system.task}/test.jsonl"
    return [settings.data / name, *(["--limit", settings.limit] if settings.limit else [])]


def model_flags(system: System, settings: Settings) -> Command:
    chosen: Command = ["--preset", "paper", "--model", system.model]
    if settings.server and system.model == settings.model:
        return [*chosen, "--server", settings.server]
    return [*chosen, "--quantize", settings.quantize] if settings.quantize else chosen


def classifier(task: str, settings: Settings) -> Path:
    return settings.folder / "classifiers" / task


def training(task: str, settings: Settings) -> Command:
    more = shlex.split({"comve": settings.train_comve, "esnli": settings.train_esnli}[task])
    rows = [settings.data / task / "train.jsonl", "--dev", settings.data / task / "dev.jsonl"]
    return ["finetune_classifier.py", "train", *rows, *more, "-o", classifier(task, settings)]


def hinting(hints: System, settings: Settings) -> tuple[str, Command]:
    """The stage at which these hints are made, and the command, less its output."""
    rows, seed, train = test_rows(hints, settings), ["--seed", hints.seed], settings.data / hints.task / "train.jsonl"
    if parent := made_from(hints):
        source = hints_file(parent, settings)
        if hints.task == "entailment":
            return "borrow", ["baselines.py", *rows, "--method", "same-premise", "--corpus", source]
        action = "score" if hints.name == "scored" else "filter"
        return "classify", ["finetune_classifier.py", action, source, "--classifier", classifier(hints.task, settings)]
    if hints.name == "cgmh":
        return "cgmh", ["cgmh.py", *rows, *shlex.split(settings.cgmh), *seed]
    if hints.name in MODEL_FREE:
        corpus = ["--index", settings.index, "--corpus", train if hints.name == "random" else settings.corpus]
        return "baseline", ["baselines.py", *rows, "--method", hints.name, *seed, *corpus]
    count = {"five": 5, "ten": 10}[hints.name]
    return "phase1", ["phase1_generate.py", *rows, *model_flags(hints, settings), "--demos", train, *seed, "-n", count]


def explaining(system: System, settings: Settings) -> Command:
    method, hints = METHODS[system.name], hints_of(system)
    rows = [hints_file(hints, settings)] if hints else test_rows(system, settings)
    template = ("neon" if hints else "original") if system.task == "entailment" else method.template
    wording = ["--template", f"prompts/paper/{system.task}_{template}.txt"] if template else []
    output = settings.folder / system.path
    return ["phase2_explain.py", *rows, *model_flags(system, settings), "-n", method.n, *wording, "-o", output]


def reporting(systems: Iterable[System], settings: Settings) -> Command:
    return [
        "report.py",
        *(settings.folder / system.path for system in systems),
        *shlex.split(settings.report),
        *("-o", settings.folder / settings.target, "--scores", settings.folder / "scores"),
        *("--sizes", *map(short_name, settings.models_by_size)),
        *(("--main", short_name(settings.model)) if settings.target != "sizes" else ()),
        *("--scored", *(hints_file(hints, settings) for hints in scored(settings))),
    ]


@functools.cache
def count_rows(path: Path) -> int:
    return sum(bool(line.strip()) for line in read_lines(path)) if path.exists() else 0


def rows_read(task: str, settings: Settings, split: str = "test") -> int:
    count = count_rows(settings.data / task / f"{split}.jsonl")
    return min(count, settings.limit or count) if split == "test" else count


def as_job(command: Command, task: str, settings: Settings) -> Job:
    """With the seconds that it should take."""
    job, task = Job(list(map(str, command))), "esnli" if task == "entailment" else task
    rows = rows_read(task, settings, "train" if job.arguments[0] == "train" else "test")
    return job._replace(seconds=forecast.model_seconds(job, task, rows))


def is_in_table3(system: System, settings: Settings) -> bool:
    return system.model == settings.model and system.name in paper.TABLE3["comve"]


def plan(settings: Settings) -> list[Job]:
    """Within a stage, each model's commands are together, so that it is loaded once."""
    systems = list(dict.fromkeys(explained(settings)))
    direct = {*filter(None, map(hints_of, systems)), *scored(settings)}
    stages: dict[str, list[Job]] = {stage: [] for stage in STAGES}
    for hints in sorted(direct | set(filter(None, map(made_from, direct)))):
        stage, command = hinting(hints, settings)
        stages[stage].append(as_job([*command, "-o", hints_file(hints, settings)], hints.task, settings))
        if stage == "classify":
            train = as_job(training(hints.task, settings), hints.task, settings)
            stages["train"] += [] if train in stages["train"] else [train]
    stages["phase2"] = [as_job(explaining(system, settings), system.task, settings) for system in sorted(systems)]
    report = Job(list(map(str, reporting(systems, settings))))
    in_claims = set(claimed(settings))
    prominent = [system for system in systems if system in in_claims or is_in_table3(system, settings)]
    seconds = forecast.scoring_seconds(report, len(systems), len(prominent), rows_read("comve", settings))
    return [*stages[stage] for stage in STAGES] + [report._replace(seconds=seconds)]


def largest_opt(settings: Settings) -> str:
    """With no GPU to ask, as for a server or a plan to be run elsewhere, it is the largest of all."""
    if settings.server or not may_have_gpu():
        return OPTS[0]
    sizes, precision = memory.card_sizes(), settings.quantize if settings.quantize in memory.BYTES else "float16"
    if not sizes:
        return OPTS[0]
    for name in OPTS:
        if placement.plan(pretrained.config(name), precision, sizes):
            say(f"{name} is the largest OPT that fits the GPUs in {precision}; MODEL= or QUANTIZE= picks another")
            return name
    raise UserError("no OPT fits the GPUs; use PROFILE=cpu")


def check(settings: Settings) -> None:
    models = {settings.model, *settings.models_by_size}
    if len(set(map(short_name, models))) < len(models):
        raise UserError("two of the model and the sizes end in the same name, and would share their output files")
    if not settings.seeds:
        raise UserError("give at least one seed")


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    if settings.model == "largest-opt":
        settings = replace(settings, model=largest_opt(settings))
    check(settings)
    say(f"{settings.model}, {settings.limit or 'all'} rows, seeds {' '.join(map(str, settings.seeds))}")
    jobs = plan(settings)
    write_text(settings.output, "".join(job.line for job in jobs))
    if downloads := forecast.downloads(jobs):
        say(f"To download: {downloads}")


if __name__ == "__main__":
    main()
