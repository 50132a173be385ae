"""What the two phases share: choosing a row's template and demonstrations, and running or showing its prompts."""

import argparse
import importlib
import os
import select
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from neon import runs
from neon.cli import say
from neon.completion import Completion, Request
from neon.engine import Engine
from neon.rows import Row, text_of
from neon.templates import PROMPTS, Demonstrations, Template
from neon.words import stemmer

SETTINGS = ("preset", "n", "samples", "seed", "temperature", "top_p", "max_tokens", "shots", "fresh_demos")


def task(row: Row) -> str:
    """Rows with a premise get e-SNLI's templates, and the others ComVE's."""
    return "esnli" if text_of(row)[0] else "comve"


def bundled(args: argparse.Namespace, row: Row, name: str) -> Path:
    return PROMPTS / (args.preset or "default") / f"{task(row)}_{name}.txt"


class Prompts:
    """The templates of one run, each read once, with their demonstrations."""

    def __init__(self, args: argparse.Namespace, slots: Sequence[str]) -> None:
        self.args, self.slots = args, slots
        self.templates: dict[Path, Template] = {}
        self.demos: dict[tuple[Path, str], Demonstrations] = {}

    def template(self, path: Path) -> Template:
        if path not in self.templates:
            self.templates[path] = Template.load(path, self.slots)
        return self.templates[path]

    def for_row(self, row: Row, path: Path) -> Demonstrations:
        """The template at `path`, with the demonstrations that suit the row."""
        self.template(path).check(row)
        if (key := (path, task(row))) not in self.demos:
            if task(row) == "esnli" and not self.templates[path].uses("premise", "lower_premise"):
                say(f"note: {path} has no {{premise}} slot, so the model will not see the rows' premises")
            args, fresh = self.args, getattr(self.args, "fresh_demos", False)
            self.demos[key] = Demonstrations(
                self.templates[path], args.demos, task(row) == "esnli", args.shots, args.seed, fresh
            )
        return self.demos[key]


def import_while_waiting(args: argparse.Namespace) -> None:
    """In `phase1 | phase2`, the wait for the first row can pay for the seconds that torch takes to import."""
    piped = os.name == "posix" and args.text is None and not args.input and not sys.stdin.isatty()
    if piped and not args.server and not select.select([sys.stdin], [], [], 1)[0]:
        importlib.import_module("neon.local")
        stemmer()


def prompt_key(row: Row, used: Sequence[Demonstrations]) -> object:
    """What decides a row's prompts. An edit to a file thus reruns only the rows that use it."""
    return text_of(row), [(demos.template.digest, demos.for_row(row)) for demos in used]


def degraded(request: Request, completions: Sequence[Completion]) -> dict[str, int]:
    counts = {
        "demonstrations dropped to fit the context": request.dropped,
        "rows that lost demonstrations": int(request.dropped > 0),
        "completions cut at the token limit": sum(completion.cut for completion in completions),
        "empty completions": sum(not completion.text for completion in completions),
    }
    return {what: count for what, count in counts.items() if count}


def run(
    script: str,
    args: argparse.Namespace,
    rows: list[Row],
    engine: Engine,
    prompts: Prompts,
    key: Callable[[Row], object],
    requests: Callable[[Row], list[Request]],
    compute: Callable[[list[Row]], list[runs.Result]],
) -> None:
    engine.single_row = len(rows) == 1
    for row in rows:
        key(row)  # reads and checks every template and demonstration in use, before any model is looked up
    if args.show_prompts:
        for row in runs.take_shard(rows, args)[0]:
            for request in requests(row):
                print(f"--- row {row['id']} ---\n{request.prompt.text}\n")
        return
    settings = {name: getattr(args, name) for name in SETTINGS if name in args}
    provenance = {
        "templates": {path.name: template.digest for path, template in prompts.templates.items()},
        "demos": args.demos and args.demos.name,
    }
    stage = runs.Stage(
        script, {"model": engine.identity, **settings}, key, compute, engine.batch_size, requests, provenance
    )
    runs.run(stage, rows, args)
