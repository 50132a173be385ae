"""The default recipe on ComVE test rows: Neon's two scripts, beside peers that are sent the prompts which those made.

Peers check a sentence's truth with a one-token answer, and are spared the choosing between answers. transformers is
left out, as it keeps no prefix between calls. Loading and warming up are not timed.
"""

import argparse
import functools
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import phase1_generate
import phase2_explain
from benchmarks import peers
from benchmarks.timing import Cost, timed, versus
from neon import cli
from neon.completion import Request
from neon.engine import Engine
from neon.files import json_line, write_text
from neon.rows import Row, read_rows

ROWS, PEER_ROWS = 64, 6


def both_phases(model: str, rows: list[Row]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_text(path := Path(folder, "rows.jsonl"), "".join(map(json_line, rows)))
        for script in (phase1_generate, phase2_explain):
            script.main([str(path), "-o", str(path), "--model", model])


def requests_made(model: str, rows: list[Row]) -> list[list[Request]]:
    """In groups that share a prefix and their settings, as a peer would batch them."""
    groups: dict[str, dict[Request, None]] = defaultdict(dict)
    make = Engine.request

    def record(*arguments: Any) -> Request:
        request = make(*arguments)
        groups[request.prompt.shared][request if any(request.seeds) else replace(request, temperature=0)] = None
        return request

    with mock.patch.object(Engine, "request", record):
        both_phases(model, rows)
    return [list(group) for group in groups.values()]


def run(args: argparse.Namespace) -> None:
    count, few = (max(1, round(rows * args.scale)) for rows in (ROWS, PEER_ROWS))
    *rows, spare = read_rows(args.data / "comve/test.jsonl", count + 1)
    warming, groups = (requests_made(args.model, part) for part in ([spare], rows[:few]))
    costs = {f"Neon ({count} rows)": timed(both_phases, args.model, rows)[0] / count}

    engines: dict[str, Any] = {f"llama-server, {g.name}": functools.partial(peers.llama, g, 5) for g in args.gguf}
    parts: dict[str, list[float]] = {}
    for name, engine in (engines | {"CTranslate2": peers.ctranslate2}).items():
        cli.say(f"timing {name}")
        with engine(args.model) as complete:
            for warm, group in zip(warming, groups, strict=True):
                complete(warm[:1] * (5 // len(warm[0].seeds)))  # into every slot
                parts.setdefault(name, []).append(timed(complete, group)[0].seconds / few)
        costs[f"{name} ({few} rows)"] = Cost(sum(parts[name]))
    costs["the fastest peer for each prompt"] = Cost(sum(map(min, zip(*parts.values(), strict=True))))
    versus(f"The default recipe, both phases, {args.model}", "Seconds a row", costs)
