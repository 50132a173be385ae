"""Run a list of Neon commands, loading each model once for all the neighbouring commands that use it.

    python run_jobs.py runs/cpu/table3.plan

Each line is a script and its arguments, as in a shell. Neighbours with the same script and --model run in one process,
and must not read each other's output. With several GPUs, a model that fits one gets a worker on each; a larger one gets
one process that spreads it over all. Lines that end in their expected seconds, as `# 90 s`, give a forecast.
"""

import contextlib
import itertools
import runpy
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from neon.lm.backend import ModelSettings, open_backend
from neon.process import may_have_gpu, say, shipped_folder, worker
from neon.running import cli, flags
from neon.running.inputs import POSITIVE
from neon.running.plans import Job, duration, read_plan, time_left
from neon.settings import BaseSettings, option
lazy from neon.lm.local import memory

PHASES = ("explain.py", "phase1_generate.py", "phase2_explain.py")


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    plan: Path = option(None, "One command a line.", positional=True, required=True)
    workers: int | None = option(None, "How many processes share the phases, CGMH and training.", within=POSITIVE)
    here: tuple[int, ...] = option((), "")  # for a child: where its share of the plan starts and ends
    began: float = option(0.0, "")  # and when the whole run did


def model_of(job: Job) -> ModelSettings:
    return ModelSettings.of(flags.parse_known(ModelSettings, job.arguments))


def trains(job: Job) -> bool:
    return job.words[:2] == ["finetune_classifier.py", "train"]


def kind(job: Job) -> tuple[object, ...]:
    return job.script, trains(job), model_of(job)


def workers_for(job: Job, asked: int | None) -> int:
    """How many processes should share the job."""
    if job.script in PHASES:
        return asked or open_backend(model_of(job)).workers()
    if not (job.script == "cgmh.py" or trains(job)):
        return 1
    if asked or not may_have_gpu():
        return asked or 1
    return max(1, len(memory.gpus()))


def run_here(jobs: list[Job], start: int, end: int, began: float) -> None:
    for number, job in enumerate(jobs[start:end], start + 1):
        if worker().rank == 0:
            left = time_left(jobs[: number - 1], jobs[number - 1 :], time.time() - began)
            progress = f"{number}/{len(jobs)}, about {duration(left)} left" if left else f"{number}/{len(jobs)}"
            say(f"[{progress}] {shlex.join(job.words)[:200]}")
        runpy.run_path(str(shipped_folder() / job.script))["main"](job.arguments)


def run_child(arguments: list[str], workers: int) -> None:
    """Whatever ends this process, short of SIGKILL, ends the child too."""
    torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={workers}"] if workers > 1 else []
    with subprocess.Popen([sys.executable, *torchrun, __file__, *arguments]) as child:
        try:
            status = child.wait()
        finally:
            child.terminate()
    if status:
        sys.exit(status if status > 0 else 128 - status)


def run_all(jobs: list[Job], settings: Settings) -> None:
    jobs = [job._replace(seconds=0) if job.has_output else job for job in jobs]
    groups = [list(group) for _, group in itertools.groupby(jobs, kind)]
    say(f"{len(jobs)} commands, listed in {settings.plan}. Finished work is kept, and not done again.")
    for group in groups:
        say(f"{len(group):5} x {group[0].script} {model_of(group[0]).model or ''}")
    if seconds := sum(job.seconds for job in jobs):
        say(f"Those with no output yet should take about {duration(seconds)} on two CPU cores.")
    counts = [workers_for(group[0], settings.workers) for group in groups]
    with contextlib.suppress(ValueError):  # only the main thread can take signals
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory() as folder:
        as_at_start = Path(folder, "plan")  # the user's file may be edited meanwhile
        as_at_start.write_text("".join(job.line for job in jobs), encoding="utf-8")
        start, began = 0, time.time()
        for group, workers in zip(groups, counts, strict=True):
            share = ["--here", start, start + len(group), "--began", began]
            run_child(list(map(str, [as_at_start, *share])), workers)
            start += len(group)


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    jobs = read_plan(settings.plan)
    if settings.here:
        start, end = settings.here
        run_here(jobs, start, end, settings.began)
    else:
        run_all(jobs, settings)


if __name__ == "__main__":
    main()
