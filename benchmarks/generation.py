"""Both phases of --preset paper on ComVE test rows, in 8 bits. Loading and warming up are not timed."""

import contextlib
import functools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks import peers
from benchmarks.settings import Settings
from benchmarks.timing import timed, versus
from neon.data.reading import read_rows
from neon.data.rows import Row
from neon.lm.completion import Prompt, Request, seeds_for
from neon.lm.local import pretrained
from neon.lm.local.build import Build
from neon.lm.local.model import LocalModel
from neon.process import say
from neon.prompting.demonstrations import drawn, suitable
from neon.prompting.prompter import PROMPTS
from neon.prompting.tasks import task_of
from neon.prompting.templates import HINT_SLOTS, ROW_SLOTS, Template, row_values

ROWS, PEER_ROWS, SLOTS = 32, 12, 20


def phase1(rows: Sequence[Row], demos: Path) -> list[Request]:
    template = Template.load(PROMPTS / "paper/comve_phase1.txt", ROW_SLOTS)
    shown = template.shown(drawn(suitable(demos, template, task_of(rows[0])), 16, seed=0)[:16])
    return [Request(template.prompt(row_values(row), shown), 25, seeds_for(row, 0, 5)) for row in rows]


def phase2(rows: Sequence[Row], hints: Sequence[str]) -> list[Request]:
    """The answer's first word is given. Not every peer can forbid an empty answer, and all must do the same work."""
    template = Template.load(PROMPTS / "paper/comve_neon.txt", ROW_SLOTS + HINT_SLOTS)
    prompts = [template.prompt(row_values(row, hints[5 * i :][:5])) for i, row in enumerate(rows)]
    return [Request(Prompt(f"{prompt.text} The", prompt.shared), 30, temperature=0) for prompt in prompts]


@contextlib.contextmanager
def neon(build: Build) -> Iterator[peers.Complete]:
    model = LocalModel(build)
    yield lambda requests: [completion.text for each in model.complete(requests) for completion in each]


def compare(
    title: str,
    model: str,
    engines: dict[str, tuple[peers.Start, int]],
    requests: list[Request],
    quantized: bool = False,
) -> list[str]:
    """Time each engine on its number of requests, once the last request has warmed it. Gives Neon's texts."""
    costs, answers = {}, []
    for name, (start, count) in engines.items():
        say(f"timing {name}")
        with start() as complete:
            complete([replace(requests[-1], max_tokens=2, seeds=tuple(range(SLOTS)), temperature=1)])  # every slot
            cost, texts = timed(complete, requests[:count])
        tokens = statistics.fmean(len(pretrained.tokenizer(model).tokenize(text.strip())) for text in texts)
        costs[f"{name} ({count} rows, {tokens:.0f} tokens an answer)"] = cost / count
        answers.append(texts)
    versus(title, "Seconds a row", costs, quantized)
    return answers[0]


def engines(settings: Settings, peer_rows: int) -> dict[str, tuple[peers.Start, int]]:
    """Each with its number of rows."""
    ours = functools.partial(neon, Build(settings.model, "8bit"))
    others = {name: (start, settings.rows(peer_rows)) for name, start in peers.eight_bit(settings, SLOTS).items()}
    return {"Neon": (ours, settings.rows(ROWS)), **others}


def run(settings: Settings) -> None:
    rows, model = read_rows(settings.data / "comve/test.jsonl", settings.rows(ROWS) + 1), settings.model
    title = f"The paper's phase I, {model}: 16 demonstrations, 5 samples"
    requests = phase1(rows, settings.data / "comve/train.jsonl")
    hints = compare(title, model, engines(settings, PEER_ROWS), requests, quantized=True)  # 60 samples
    requests = phase2(rows, hints * 2)  # Neon's hints for all; the warm-up row borrows the first row's
    compare("The paper's phase II: 5 hints, greedy", model, engines(settings, ROWS), requests, quantized=True)
