"""Both phases of --preset paper on ComVE test rows. Loading and one warm-up row are not timed."""

import argparse
import contextlib
import functools
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.timing import table, timed
from neon import cli, models
from neon.completion import Request, seeds_for
from neon.local import LocalModel
from neon.rows import Row, read_rows
from neon.templates import HINT_SLOTS, PROMPTS, ROW_SLOTS, Demonstrations, Prompt, Template, row_values


def phase1(rows: Sequence[Row], demos: Path | None) -> list[Request]:
    template = Template.load(PROMPTS / "paper/comve_phase1.txt", ROW_SLOTS)
    shown = Demonstrations(template, demos, premise=False, count=16, seed=0).usual
    return [Request(template.prompt(row_values(row), shown), 25, seeds_for(row, 0, 5)) for row in rows]


def phase2(rows: Sequence[Row], hints: Sequence[str]) -> list[Request]:
    """The answer's first word is given. Not every peer can forbid an empty answer, and all must do the same work."""
    template = Template.load(PROMPTS / "paper/comve_neon.txt", ROW_SLOTS + HINT_SLOTS)
    prompts = [template.prompt(row_values(row, hints[5 * i :][:5])) for i, row in enumerate(rows)]
    return [Request(Prompt(f"{prompt.text} The", prompt.shared), 30, temperature=0) for prompt in prompts]


@contextlib.contextmanager
def neon(name: str, dtype: str = "float32") -> Iterator[peers.Complete]:
    model = LocalModel(name, dtype=dtype)
    yield lambda requests: [completion.text for each in model.complete(requests) for completion in each]


def measure(name: str, engine: Any, requests: list[Request], count: int, model: str) -> tuple[list[Any], list[str]]:
    """A line of the table, and the texts. The last request warms the engine and its prefix cache."""
    cli.say(f"timing {name}")
    with engine() as complete:
        complete(requests[-1:])
        seconds, texts = timed(complete, requests[:count])
    tokens = statistics.fmean(len(models.tokenizer(model).tokenize(text.strip())) for text in texts)
    return [name, count, tokens, seconds / count], texts


def show(title: str, lines: list[list[Any]]) -> None:
    header = ["Engine", "Rows", "Tokens an answer", "Seconds a row", "Neon is faster by"]
    table(title, header, [[*line, f"{line[-1] / lines[0][-1]:.1f}×"] for line in lines])


def run(args: argparse.Namespace) -> None:
    def scaled(count: int) -> int:
        return max(1, round(count * args.scale))

    def engines(first: bool) -> Iterator[tuple[str, Any, int]]:
        """With how many rows each gets: enough to fill its batches, and about half a minute's worth."""
        yield "Neon", functools.partial(neon, args.model), 64
        for gguf in args.gguf:
            yield f"llama-server, {gguf.name}", functools.partial(peers.llama, args.model, gguf, 5 if first else 16), 16
        yield "CTranslate2", functools.partial(peers.ctranslate2, args.model), 6 if first else 16
        yield "transformers generate_batch", functools.partial(peers.generate_batch, args.model), 6 if first else 16
        yield "transformers generate", functools.partial(peers.generate, args.model), 2 if first else 16

    if not args.gguf:
        cli.say("llama-server, the fastest peer, is left out: give it the model's weights with --gguf")
    rows = read_rows(args.data / "comve/test.jsonl", scaled(64) + 1)
    requests = phase1(rows, args.data / "comve/train.jsonl")
    first = [measure(name, engine, requests, scaled(count), args.model) for name, engine, count in engines(True)]
    show(f"Phase I, {args.model}: 16 demonstrations, 5 samples", [line for line, _ in first])

    requests = phase2(rows, first[0][1] * 2)  # Neon's hints for all; the warm-up row borrows the first row's
    second = [measure(name, engine, requests, scaled(count), args.model) for name, engine, count in engines(False)]
    show("Phase II: 5 hints, greedy", [line for line, _ in second])

    ours, best = ([pick(line[-1] for line, _ in phase) for phase in (first, second)] for pick in (next, fastest_peer))
    print(f"\nBoth phases: {sum(ours):.2f} s a row, {sum(best) / sum(ours):.1f}× the fastest peer of each phase.")


def fastest_peer(seconds: Iterator[float]) -> float:
    return min(list(seconds)[1:])
