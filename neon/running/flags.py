"""Read a Settings class's fields from a command line, or from Python's keyword arguments, with the same checks."""

import argparse
import functools
import math
import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn

from neon import UserError
from neon.settings import BaseSettings, Flag, Given

type Argv = Sequence[str] | None


class Parser(argparse.ArgumentParser):
    """Its errors are one line, and it leaves out the flags that were not given."""

    def __init__(self, **options: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=layout, argument_default=argparse.SUPPRESS, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see --help)")


def number(kind: type, low: float, high: float, text: str) -> Any:
    try:
        value = kind(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a {'whole ' * (kind is int)}number, not {text!r}") from None
    if not (low <= value <= high and value < math.inf):
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise argparse.ArgumentTypeError(f"must be {bounds}, not {text}")
    return value


def named_path(text: str) -> Path:
    if text in ("", "-"):
        raise argparse.ArgumentTypeError("must name a file or a folder")
    return Path(text)


def spellings(name: str, flag: Flag) -> list[str]:
    if flag.positional:
        return [name]
    if len(name) == 1:
        return [f"-{name}"]
    long = f"--{name.replace('_', '-')}"
    return [flag.short, long] if flag.short else [long]


def how_to_read(annotation: Any, flag: Flag) -> dict[str, Any]:
    """`add_argument`'s options for a field of this type."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is bool:
        return {"action": "store_true"}
    if annotation == bool | None:
        return {"action": argparse.BooleanOptionalAction}
    if flag.parse:
        return {"type": flag.parse, "metavar": flag.metavar} | ({"action": "append"} if flag.repeated else {})
    if annotation is Path and not flag.positional:
        return {"type": named_path, "metavar": flag.metavar}
    if origin in (types.UnionType, typing.Union):  # X | None
        return how_to_read(parts[0], flag)
    if origin is Literal:
        return {"choices": parts}
    if origin is tuple:
        many = {"action": "append"} if flag.repeated else {"nargs": "+" if flag.required else "*"}
        return how_to_read(parts[0], flag) | many
    if annotation in (int, float):
        return {"type": functools.partial(number, annotation, *flag.within), "metavar": flag.metavar or "N"}
    return {"type": annotation, "metavar": flag.metavar}


def described(name: str, flag: Flag, kind: type[BaseSettings]) -> str:
    """The flag's help, and then its defaults."""
    usual, paper = (getattr(kind.defaults(given), name) for given in ({}, {"preset": "paper"}))
    if flag.required or usual is None or isinstance(usual, bool | tuple):
        return flag.help
    with_preset = f", or {paper} with --preset paper" if paper != usual else ""
    return f"{flag.help} The default is {usual}{with_preset}."


def add_flags(parser: Parser, kind: type[BaseSettings]) -> Parser:
    annotations = typing.get_type_hints(kind)
    for name, flag in kind.flags().items():
        options = how_to_read(annotations[name], flag)
        if not flag.positional:
            options["required"] = flag.required
        elif not flag.required:
            options = {"nargs": "?", "default": None} | options
        help_text = described(name, flag, kind).replace("%", "%%") or argparse.SUPPRESS
        parser.add_argument(*spellings(name, flag), help=help_text, **options)
    return parser


def frozen(parsed: argparse.Namespace) -> Given:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in vars(parsed).items()}


def parse(kind: type[BaseSettings], description: str | None, argv: Argv) -> Given:
    return frozen(add_flags(Parser(description=description), kind).parse_args(argv))


def parse_known(kind: type[BaseSettings], argv: Argv) -> Given:
    """Some of the flags of another script's command line."""
    return frozen(add_flags(Parser(add_help=False, allow_abbrev=False), kind).parse_known_args(argv)[0])


def parse_action(kinds: Mapping[str, type[BaseSettings]], description: str | None, argv: Argv) -> Given:
    """For a script whose first argument says what to do. That word is given as `action`."""
    parser = Parser(description=description)
    actions = parser.add_subparsers(dest="action", required=True)
    for action, kind in kinds.items():
        add_flags(actions.add_parser(action, description=description), kind)
    return frozen(parser.parse_args(argv))


def parse_keywords(kind: type[BaseSettings], keywords: Mapping[str, Any]) -> Given:
    """None leaves a flag out. A list repeats a flag that can be, and else is its items with commas between."""
    flags, argv = kind.flags(), []
    for name, value in keywords.items():
        if name not in flags or flags[name].positional:
            raise UserError(f"there is no setting {name!r}; the settings are the script's flags, such as seed=0")
        spelling = spellings(name, flags[name])[-1]
        if value is True:
            argv.append(spelling)
        elif value is False and typing.get_type_hints(kind)[name] == bool | None:
            argv.append(f"--no-{spelling[2:]}")
        elif flags[name].repeated and isinstance(value, list | tuple | Mapping):
            each = (f"{key}={item}" for key, item in value.items()) if isinstance(value, Mapping) else value
            argv += [f"{spelling}={item}" for item in each]
        elif isinstance(value, list | tuple):
            argv.append(f"{spelling}={','.join(map(str, value))}")
        elif value is not None and value is not False:
            argv.append(f"{spelling}={value}")
    return parse(kind, None, argv)
