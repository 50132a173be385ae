"""Both phases of --preset paper on ComVE test rows. Loading and warming up are not timed."""

import contextlib
import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.settings import Settings
from benchmarks.timing import Cost, timed, versus
from neon.data.reading import read_rows
from neon.data.rows import Row
from neon.lm.completion import Prompt, Request, seeds_for
from neon.lm.local import loading
from neon.lm.local.model import LocalModel
from neon.process import say
from neon.prompting.demonstrations import drawn, suitable
from neon.prompting.prompter import PROMPTS
from neon.prompting.tasks import task_of
from neon.prompting.templates import HINT_SLOTS, ROW_SLOTS, Template, row_values

ROWS = 64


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
def neon(name: str, dtype: str = "float32") -> Iterator[peers.Complete]:
    model = LocalModel(name, dtype=dtype)
    yield lambda requests: [completion.text for each in model.complete(requests) for completion in each]


def compare(
    title: str, model: str, engines: dict[str, tuple[peers.Start, int]], requests: list[Request]
) -> tuple[list[Cost], list[str]]:
    """Time each engine on its number of requests, once the last request has warmed it. Also gives Neon's texts."""
    costs, answers = {}, []
    for name, (start, count) in engines.items():
        say(f"timing {name}")
        with start() as complete:
            complete(requests[-1:])
            cost, texts = timed(complete, requests[:count])
        tokens = statistics.fmean(len(loading.tokenizer(model).tokenize(text.strip())) for text in texts)
        costs[f"{name} ({count} rows, {tokens:.0f} tokens an answer)"] = cost / count
        answers.append(texts)
    versus(title, "Seconds a row", costs)
    return list(costs.values()), answers[0]


def run(settings: Settings) -> None:
    def engines(first: bool) -> dict[str, tuple[peers.Start, int]]:
        """With the rows that each gets in either phase: enough to fill its batches."""
        every: dict[str, tuple[Callable[..., Any], int, int]] = {
            "Neon": (neon, ROWS, ROWS),
            **{
                f"llama-server, {gguf.name}": (functools.partial(peers.llama, gguf, 5 if first else 8), 8, 8)
                for gguf in settings.gguf
            },
            "CTranslate2": (peers.ctranslate2, 4, ROWS),
            "transformers generate_batch": (peers.generate_batch, 4, ROWS // 4),
            "transformers generate": (peers.generate, 1, ROWS // 2),
        }
        return {
            name: (functools.partial(engine, settings.model), settings.rows(one if first else two))
            for name, (engine, one, two) in every.items()
        }

    rows = read_rows(settings.data / "comve/test.jsonl", settings.rows(ROWS) + 1)
    title = f"The paper's phase I, {settings.model}: 16 demonstrations, 5 samples"
    first, hints = compare(title, settings.model, engines(True), phase1(rows, settings.data / "comve/train.jsonl"))
    requests = phase2(rows, hints * 2)  # Neon's hints for all; the warm-up row borrows the first row's
    second, _ = compare("The paper's phase II: 5 hints, greedy", settings.model, engines(False), requests)
    best = Cost(sum(min(cost.seconds for cost in phase[1:]) for phase in (first, second)))
    versus("Both phases", "Seconds a row", {"Neon": first[0] + second[0], "the fastest peer of each phase": best})
