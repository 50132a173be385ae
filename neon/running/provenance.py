"""FILE.meta.json, which says what made FILE, and how two such records differ."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

type Record = dict[str, Any]
DIGEST = re.compile("[0-9a-f]{16,}")
NAMED = 4  # changes, in one line


def after(earlier: Record, record: Record) -> Record:
    """The record of a script, which keeps under `earlier` those of the other scripts that wrote the same file."""
    last = {key: value for key, value in earlier.items() if key != "earlier"}
    stages = earlier.get("earlier", {}) | {last.get("script"): last} | record.get("earlier", {})
    others = {name: stage for name, stage in stages.items() if name not in (None, record["script"])}
    return record | {"earlier": others} if others else record


def record_of(meta: Record, script: str) -> Record:
    """One script's part of a file's provenance."""
    return meta if meta.get("script") == script else meta.get("earlier", {}).get(script, {})


def outcome(precisions: Iterable[str], degraded: Iterable[Mapping[str, int]]) -> Record:
    """How some rows, or some shards, went in all."""
    total = Counter[str]()
    for counts in degraded:
        total.update(counts)
    return {"precision": sorted(set(precisions) - {""}), "degraded": dict(sorted(total.items()))}


def differences(before: Record, now: Record, within: str = "") -> Iterator[str]:
    for name, new in now.items():
        only_moved = name == "name" and now.get("revision", "") == before.get("revision")
        old = new if only_moved else before.get(name, new)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from differences(old, new, f"{name} " if "revision" in new or "server" in new else "")
        elif json.dumps(old) != json.dumps(new):
            is_digest = isinstance(new, str) and DIGEST.fullmatch(new)
            yield f"{within}{name} changed" if is_digest else f"{within}{name} was {old} and is {new}"


def what_changed(before: Record, now: Record) -> str:
    changes = list(differences(before, now))
    more = [f"and {len(changes) - NAMED} more"] if len(changes) > NAMED else []
    return "; ".join(changes[:NAMED] + more)
