"""The default recipe on ComVE test rows: Neon's two scripts, beside peers that are sent the prompts which those made.

Peers check a sentence's truth with a one-token answer, and are spared the choosing between answers. transformers is
left out, as it keeps no prefix between calls. Loading and warming up are not timed.
"""

import functools
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import phase1_generate
import phase2_explain
from benchmarks import peers
from benchmarks.settings import Settings
from benchmarks.timing import Cost, timed, versus
from neon.data.files import json_line, write_text
from neon.data.reading import read_rows
from neon.data.rows import Row
from neon.lm.completion import Request
from neon.process import say
from neon.prompting.prompter import Prompter

ROWS, PEER_ROWS = 64, 12  # twelve rows of five samples fill a peer's batch
PHASES = {"phase I": phase1_generate, "phase II": phase2_explain}
Groups = list[list[Request]]  # each shares a prefix and its settings, as a peer would batch them


def scripts(model: str, rows: list[Row]) -> Iterator[tuple[str, Cost, Groups]]:
    """Run each phase's script, and note the requests that it makes."""
    groups: dict[str, dict[Request, None]] = defaultdict(dict)
    make = Prompter.request

    def record(*arguments: Any) -> Request:
        request = make(*arguments)
        groups[request.prompt.shared][request if any(request.seeds) else replace(request, temperature=0)] = None
        return request

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Prompter, "request", record):
        write_text(path := Path(folder, "rows.jsonl"), "".join(map(json_line, rows)))
        for phase, script in PHASES.items():
            groups.clear()
            cost, _ = timed(script.main, [str(path), "-o", str(path), "--model", model])
            yield phase, cost / len(rows), [list(group) for group in groups.values()]


def seconds(complete: peers.Complete, warm: list[Request], group: list[Request]) -> float:
    complete(warm[:1] * (5 // len(warm[0].seeds)))  # into every slot
    return timed(complete, group)[0].seconds


def run(settings: Settings) -> None:
    count, few = settings.rows(ROWS, least=2), settings.rows(PEER_ROWS, least=2)
    rows = read_rows(settings.data / "comve/test.jsonl", count + 2)
    warming, asked = (
        {phase: each for phase, _, each in scripts(settings.model, part)} for part in (rows[count:], rows[:few])
    )
    costs = {phase: {f"Neon ({count} rows)": cost} for phase, cost, _ in scripts(settings.model, rows[:count])}

    engines: dict[str, Any] = {f"llama-server, {g.name}": functools.partial(peers.llama, g, 5) for g in settings.gguf}
    parts: dict[str, list[list[float]]] = defaultdict(list)  # by phase, each engine's seconds for each group
    for name, engine in (engines | {"CTranslate2": peers.ctranslate2}).items():
        say(f"timing {name}")
        with engine(settings.model) as complete:
            for phase in PHASES:
                pairs = zip(warming[phase], asked[phase], strict=True)
                parts[phase].append([seconds(complete, warm, group) / few for warm, group in pairs])
                costs[phase][f"{name} ({few} rows)"] = Cost(sum(parts[phase][-1]))
    for phase in PHASES:
        costs[phase]["the fastest peer for each prompt"] = Cost(sum(map(min, zip(*parts[phase], strict=True))))
    costs["both phases"] = {name: cost + costs["phase II"][name] for name, cost in costs["phase I"].items()}
    for title, each in costs.items():
        versus(f"The default recipe, {title}, {settings.model}", "Seconds a row", each)
