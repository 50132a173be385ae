"""Imports run one way, and every script has the same outline."""

import ast

import pytest
from conftest import ROOT

from neon.data.code import parsed

ROOMS = ["", "process", "settings", "data", "lm", "prompting", "running", "scoring", "reporting", "scripts", "api"]
SCRIPTS = sorted(ROOT.glob("*.py"))


def rooms_imported_by(path):
    modules = [module.split(".") for module in parsed(path.read_bytes()).imports]
    if {top for top, *_ in modules} & {script.stem for script in SCRIPTS}:
        yield "scripts"
    yield from (rest[0] for top, *rest in modules if top == "neon" and rest and rest[0] in ROOMS)


@pytest.mark.parametrize("room", ROOMS[1:])
def test_a_room_imports_only_from_those_below_it(room):
    paths = [*(ROOT / "neon" / room).rglob("*.py"), *(ROOT / "neon").glob(f"{room}.py")]
    assert paths
    for path in paths:
        assert set(rooms_imported_by(path)) <= set(ROOMS[: ROOMS.index(room) + 1]), path


def test_every_module_is_in_a_room():
    package = ROOT / "neon"
    found = {path.relative_to(package).with_suffix("").parts[0] for path in package.rglob("*.py")}
    assert found == {"__init__", *ROOMS[1:]}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_only_explain_calls_other_scripts_and_no_main_defines_a_function(script):
    assert ("scripts" in set(rooms_imported_by(script))) == (script.stem == "explain")
    [main] = [node for node in ast.parse(script.read_text()).body if getattr(node, "name", "") == "main"]
    assert not any(isinstance(node, ast.FunctionDef | ast.Lambda) for line in main.body for node in ast.walk(line))
