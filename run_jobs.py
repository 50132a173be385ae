"""Run a list of Neon commands, loading each model once for all the neighbouring commands that use it.

    python run_jobs.py runs/cpu/table3.plan

Each line is a script and its arguments, as in a shell. Neighbours with the same script and --model run in one process,
and must not read each other's output. With several GPUs, a model that fits one gets a worker on each; a larger one gets
one process that spreads it over all.
"""

import contextlib
import itertools
import runpy
import shlex
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from neon import UserError
from neon.data.files import read_lines
from neon.lm.backend import ModelSettings, open_backend
from neon.process import may_have_gpu, say, shipped_folder, worker
from neon.running import cli, flags
from neon.running.inputs import POSITIVE
from neon.settings import BaseSettings, option

PHASES = ("explain.py", "phase1_generate.py", "phase2_explain.py")
Job = list[str]


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    plan: Path = option(None, "One command a line.", positional=True, required=True)
    workers: int | None = option(None, "How many processes share the phases, CGMH and training.", within=POSITIVE)
    here: tuple[int, ...] = option((), "")  # for a child: where its share of the plan starts and ends


def read_plan(path: Path) -> list[Job]:
    jobs = []
    for number, line in enumerate(read_lines(path), 1):
        try:
            job = shlex.split(line, comments=True)
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        if job and not (job[0].endswith(".py") and (shipped_folder() / job[0]).is_file()):
            raise UserError(f"{path}, line {number}: {job[0]} is not one of Neon's scripts")
        jobs += [job] if job else []
    return jobs


def model_of(job: Job) -> ModelSettings:
    return ModelSettings.of(flags.parse_known(ModelSettings, job[1:]))


def trains(job: Job) -> bool:
    return job[:2] == ["finetune_classifier.py", "train"]


def kind(job: Job) -> tuple[object, ...]:
    return job[0], trains(job), model_of(job)


def workers_for(job: Job, asked: int | None) -> int:
    """How many processes should share the job."""
    if job[0] in PHASES:
        return asked or open_backend(model_of(job)).workers()
    if not (job[0] == "cgmh.py" or trains(job)):
        return 1
    if asked or not may_have_gpu():
        return asked or 1
    from neon.lm.local import memory

    return max(1, len(memory.gpus()))


def run_here(jobs: list[Job], start: int, end: int) -> None:
    for number, job in enumerate(jobs[start:end], start + 1):
        if worker().rank == 0:
            say(f"[{number}/{len(jobs)}] {shlex.join(job)[:200]}")
        runpy.run_path(str(shipped_folder() / job[0]))["main"](job[1:])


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
    groups = [list(group) for _, group in itertools.groupby(jobs, kind)]
    say(f"{len(jobs)} commands, listed in {settings.plan}. Finished work is kept, and not done again.")
    for group in groups:
        say(f"{len(group):5} x {group[0][0]} {model_of(group[0]).model or ''}")
    counts = [workers_for(group[0], settings.workers) for group in groups]
    with contextlib.suppress(ValueError):  # only the main thread can take signals
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory() as folder:
        as_at_start = Path(folder, "plan")  # the user's file may be edited meanwhile
        as_at_start.write_text("".join(f"{shlex.join(job)}\n" for job in jobs), encoding="utf-8")
        start = 0
        for group, workers in zip(groups, counts, strict=True):
            run_child([str(as_at_start), "--here", str(start), str(start + len(group))], workers)
            start += len(group)


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    jobs = read_plan(settings.plan)
    if settings.here:
        run_here(jobs, *settings.here)
    else:
        run_all(jobs, settings)


if __name__ == "__main__":
    main()
