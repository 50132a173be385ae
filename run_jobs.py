"""Run a list of Neon commands, loading each model once for all the neighbouring commands that use it.

    python run_jobs.py runs/cpu/table3.plan

Each line is a script and its arguments, as in a shell. Neighbours with the same script and --model run in one process,
and must not read each other's output. With several GPUs, a model that fits one gets a worker on each; a larger one gets
one process that spreads it over all.
"""

import argparse
import itertools
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

from neon import UserError, cli, hub, runs
from neon.files import read_lines

HERE = Path(__file__).parent
PHASES = ("phase1_generate.py", "phase2_explain.py")
Job = list[str]


def read_plan(path: Path) -> list[Job]:
    jobs = []
    for number, line in enumerate(read_lines(path), 1):
        try:
            job = shlex.split(line, comments=True)
        except ValueError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        if job and not (job[0].endswith(".py") and (HERE / job[0]).is_file()):
            raise UserError(f"{path}, line {number}: {job[0]} is not one of Neon's scripts")
        jobs += [job] if job else []
    return jobs


def flags(job: Job) -> argparse.Namespace:
    parser = cli.Parser(None, ("--model", "--server", "--quantize", "--dtype"), add_help=False, allow_abbrev=False)
    return parser.parse_known_args(job[1:])[0]


def kind(job: Job) -> tuple[object, ...]:
    return job[0], job[1:2] == ["train"], *vars(flags(job)).values()


def workers_for(job: Job, asked: int | None) -> int:
    """How many processes should share the job. A model that all the GPUs together cannot hold is refused."""
    if job[0] not in (*PHASES, "cgmh.py") and job[:2] != ["finetune_classifier.py", "train"]:
        return 1
    options = flags(job)
    if asked or options.server or not hub.may_have_gpu():
        return asked or 1
    import torch

    from neon import memory, models

    if job[0] in PHASES:
        count = models.parameters(options.model or cli.DEFAULT_MODEL)
        totals = [torch.cuda.get_device_properties(gpu).total_memory for gpu in memory.gpus()]
        precision = options.quantize or options.dtype or "float16"
        if totals:
            memory.refuse_unless_fits(options.model, count, precision, memory.WEIGHTS_SHARE * sum(totals))
        room = 0.9 * memory.WEIGHTS_SHARE * min(totals, default=0)  # a worker finds less than the total free
        if count * memory.BYTES[precision] > room:
            return 1
    return max(1, len(memory.gpus()))


def run_here(jobs: list[Job], start: int, end: int) -> None:
    for number, job in enumerate(jobs[start:end], start + 1):
        if runs.worker()[0] == 0:
            cli.say(f"[{number}/{len(jobs)}] {shlex.join(job)[:200]}")
        runpy.run_path(str(HERE / job[0]))["main"](job[1:])


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__)
    parser.add_argument("plan", type=Path, help="one command a line")
    parser.add_argument(
        "--workers", type=cli.number(int, 1), metavar="N", help="for the phases, CGMH and training (default: as above)"
    )
    parser.add_argument("--here", nargs=2, type=int, help=argparse.SUPPRESS)  # the child's share of the plan
    args = parser.parse_args(argv)
    jobs = read_plan(args.plan)
    if args.here:
        run_here(jobs, *args.here)
        return

    groups = [list(group) for _, group in itertools.groupby(jobs, kind)]
    cli.say(f"{len(jobs)} commands, listed in {args.plan}. Finished work is kept, and not done again.")
    for group in groups:
        cli.say(f"{len(group):5} x {group[0][0]} {flags(group[0]).model or ''}")
    start, counts = 0, [workers_for(group[0], args.workers) for group in groups]
    for group, workers in zip(groups, counts, strict=True):
        torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={workers}"] if workers > 1 else []
        share = ["--here", str(start), str(start := start + len(group))]
        if status := subprocess.run([sys.executable, *torchrun, __file__, args.plan, *share], check=False).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main()
