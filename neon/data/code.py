"""What a piece of Neon's code does, as digests, so that an edit to it is never answered with old results."""

import ast
import functools
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from neon.data.files import digest
from neon.process import PACKAGE

# Those whose version can change a result.
LIBRARIES = {"torch", "numba", "transformers", "nltk", "snowballstemmer", "rouge_score", "bm25s"}
DECIDE_NOTHING = {PACKAGE / "running" / name for name in ("cli.py", "flags.py", "display.py")} | {
    PACKAGE / "data" / "writing.py"
}


class Source(NamedTuple):
    digest: str  # of its syntax tree, which holds no comments or layout, less the docstrings
    imports: frozenset[str]


@functools.cache
def parsed(text: bytes) -> Source:
    tree, imports = ast.parse(text), set[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):  # `from a import b` may name a module b, or something inside a
            imports.update([f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)])
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return Source(digest(ast.dump(tree))[:16], frozenset(imports))


@functools.cache
def first_read(path: Path) -> Source:
    return parsed(path.read_bytes())


def read(path: Path) -> Source:
    """A file that is edited while a process lives may run in either state, so it then counts as neither."""
    first, now = first_read(path), parsed(path.read_bytes())
    return now if now == first else Source(digest(first.digest, now.digest)[:16], first.imports | now.imports)


def fingerprint(file: str) -> dict[str, str]:
    """By name, the digests of a file and of all that it imports from Neon, and the versions of their libraries."""
    found, waiting = {}, [Path(file)]
    while waiting:
        path = waiting.pop()
        in_room = path.is_relative_to(PACKAGE) and not path.is_relative_to(PACKAGE / "scripts")
        name = path.relative_to(PACKAGE.parent).as_posix() if in_room else path.name
        if name in found or path in DECIDE_NOTHING:
            continue
        source = read(path)
        found[name] = source.digest
        for module in source.imports:
            top, *rest = module.split(".")
            if top in LIBRARIES and top not in found:
                found[top] = version(top)
            elif top == "neon" and rest and (imported := PACKAGE.joinpath(*rest).with_suffix(".py")).is_file():
                waiting.append(imported)
    return dict(sorted(found.items()))
