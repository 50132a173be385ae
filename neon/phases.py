"""What the two phases share: choosing a row's template and demonstrations, and running or showing its prompts."""

import argparse
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from neon import runs
from neon.completion import Completion
from neon.engine import Engine
from neon.rows import Row, text_of
from neon.templates import PROMPTS, Demonstrations, Template


def task(row: Row) -> str:
    """Rows with a premise get e-SNLI's templates, and the others ComVE's."""
    return "esnli" if text_of(row)[0] else "comve"


def bundled(args: argparse.Namespace, row: Row, name: str) -> Path:
    return PROMPTS / (args.preset or "default") / f"{task(row)}_{name}.txt"


class Prompts:
    """The templates of one run, each read once, with their demonstrations."""

    def __init__(self, args: argparse.Namespace, slots: Sequence[str], shots: int) -> None:
        self.templates: dict[Path, Template] = {}
        self.slots = slots
        fresh = getattr(args, "fresh_demos", False)
        self.demos = functools.cache(
            lambda path, premise: Demonstrations(self.templates[path], args.demos, premise, shots, args.seed, fresh)
        )

    def template(self, path: Path) -> Template:
        if path not in self.templates:
            self.templates[path] = Template.load(path, self.slots)
        return self.templates[path]

    def for_row(self, row: Row, path: Path) -> Demonstrations:
        self.template(path).check(row)
        return self.demos(path, task(row) == "esnli")

    def key(self, row: Row, path: Path) -> object:
        """All of a prompt but the row's own values. An edit to a file thus reruns only the rows that use it."""
        demos = self.for_row(row, path)
        return demos.template.provenance["digest"], demos.for_row(row)


def degraded(completions: Sequence[Completion], dropped: int) -> dict[str, int]:
    counts = {
        "demonstrations dropped to fit the context": dropped,
        "rows that lost demonstrations": int(dropped > 0),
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
    prompt: Callable[[Row], str],
    compute: Callable[[list[Row]], list[runs.Result]],
) -> None:
    for row in rows:
        key(row)  # reads and checks every template and demonstration in use, before any model is looked up
    if args.show_prompts:
        for row in runs.take_shard(rows, args)[0]:
            print(f"--- row {row['id']} ---\n{prompt(row)}\n")
        return
    settings = {
        name: getattr(args, name) for name in ("preset", "n", "seed", "temperature", "top_p", "max_tokens", "shots")
    }
    provenance = {
        "templates": [template.provenance for template in prompts.templates.values()],
        "demos": args.demos and args.demos.name,
    }
    stage = runs.Stage(
        script, {"model": engine.identity, **settings}, key, compute, engine.batch_size, prompt, provenance
    )
    runs.run(stage, rows, args)
