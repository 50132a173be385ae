"""The default recipe on ComVE test rows, beside peers that are sent the very requests that Neon's back end was.

Peers answer a check with one token, and only read the texts whose likelihood Neon takes.
Loading, warming up and reading each prompt's fixed beginning are not timed.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import explain
from benchmarks import peers
from benchmarks.settings import Settings
from benchmarks.timing import Cost, timed, versus
from neon.data.reading import read_rows
from neon.lm.backend import ModelSettings, Scores
from neon.lm.backends.local import Local
from neon.lm.completion import GREEDY, Completion, Prompt, Request
from neon.process import say
from neon.running.phases import run_phases

ROWS, SLOTS = 48, 16
WARMING = "and so on " * 16  # after a prompt that ends where others go on, OpenVINO's prefix cache mixes them up


class Recording(Local):
    """It notes the requests in groups that share a beginning and their settings, as a peer would batch them."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.groups: dict[tuple[str, int], list[Request]] = defaultdict(list)
        self.texts: dict[Prompt, str] = {}  # the greedy ones

    def note(self, requests: Sequence[Request]) -> None:
        for request in requests:
            as_sent = request if any(request.seeds) else replace(request, temperature=0)
            self.groups[request.prompt.shared, len(request.seeds)].append(as_sent)

    def complete(self, requests: Sequence[Request]) -> list[list[Completion]]:
        self.note(requests)
        completions = super().complete(requests)
        self.texts.update(
            (request.prompt, own[0].text)
            for request, own in zip(requests, completions, strict=True)
            if request.seeds == GREEDY
        )
        return completions

    def score(self, groups: Sequence[Sequence[Request]], answers: Sequence[str]) -> list[list[Scores]]:
        self.note([each for group in groups for each in group if (each.prompt.text, *answers) not in self.scores])
        return super().score(groups, answers)

    def likelihood(self, requests: Sequence[Request]) -> list[float]:
        self.note(requests)
        return super().likelihood(requests)


def time_peer(complete: peers.Complete, groups: list[list[Request]]) -> tuple[list[float], dict[Request, str]]:
    """Its seconds for each group, and its greedy texts."""
    texts: dict[Request, str] = {}
    seconds, warm = [], None
    for group in groups:
        if warm != (shared := group[0].prompt.shared):
            complete([Request(Prompt(f"{(warm := shared)} {WARMING}"), 1, tuple(range(SLOTS)))])  # into every slot
        cost, written = timed(complete, group)
        seconds.append(cost.seconds)
        if not group[0].temperature:
            texts.update(zip(group, written, strict=True))
    return seconds, texts


def run(settings: Settings) -> None:
    count, given = settings.rows(ROWS), {"model": settings.model}
    rows, chosen = read_rows(settings.data / "comve/test.jsonl", count + 4), explain.Settings.of(given)
    backend = Recording(chosen)
    run_phases(explain.both_phases(given, backend), rows[count:], chosen, printing=False)
    backend.groups.clear()
    ours, _ = timed(run_phases, explain.both_phases(given, backend), rows[:count], chosen, False)

    costs, groups, parts = {"Neon": ours / count}, [backend.groups[key] for key in sorted(backend.groups)], []
    for name, start in peers.eight_bit(settings, SLOTS).items():
        say(f"timing {name}")
        with start() as complete:
            seconds, texts = time_peer(complete, groups)
        same = [text.strip() == backend.texts[each.prompt] for each, text in texts.items() if each.max_tokens > 1]
        costs[f"{name} ({statistics.fmean(same):.0%} of its greedy texts are Neon's)"] = Cost(sum(seconds) / count)
        parts.append(seconds)
    if len(parts) > 1:
        costs["the fastest peer for each prompt"] = Cost(sum(map(min, *parts, strict=True)) / count)
    versus(f"The default recipe, {settings.model}, {count} rows", "Seconds a row", costs, quantized=True)
