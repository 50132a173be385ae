"""A script's settings are a frozen dataclass. Its flags, its resume key and its provenance all come from the fields.

    n: int = setting(5, "How many samples to draw for a row.", short="-n", within=(1, 100))

The annotation says how the flag is read: a `bool` is a switch, a `Literal` a choice, and a `tuple` takes many values.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

type Given = Mapping[str, Any]  # the flags that a user gave, by field


@dataclass(frozen=True)
class Flag:
    help: str
    short: str = ""
    metavar: str | None = None
    positional: bool = False
    required: bool = False
    repeated: bool = False  # the flag comes once for each value
    within: tuple[float, float] = (0, math.inf)  # for a number
    parse: Callable[[str], Any] | None = None  # for a type that cannot be made from text by calling it
    keyed: bool = True  # False only where the stage's key holds what the field stands for, such as a file's text
    recorded: bool = True


def setting(default: Any, help: str, **flag: Any) -> Any:
    """A field that decides results. It is in the provenance, and a change to it computes the rows again."""
    return dataclasses.field(default=default, metadata={"flag": Flag(help, **flag)})


def option(default: Any, help: str, **flag: Any) -> Any:
    """A field that is neither keyed nor recorded, such as where the rows go."""
    return setting(default, help, keyed=False, recorded=False, **flag)


@dataclass(frozen=True, kw_only=True)
class BaseSettings:
    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return {field.name: field.metadata["flag"] for field in dataclasses.fields(cls)}

    @classmethod
    def defaults(cls, given: Given) -> Self:
        """The settings whose fields the flags replace. A script that has a preset gives it here."""
        return cls()

    @classmethod
    def of(cls, given: Given) -> Self:
        own = {name: value for name, value in given.items() if name in cls.flags()}
        return dataclasses.replace(cls.defaults(own), **own)

    def keyed(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name, flag in self.flags().items() if flag.keyed}

    def recorded(self) -> dict[str, Any]:
        """A file is recorded by its name alone, as provenance is passed on to other people."""
        values = {name: getattr(self, name) for name, flag in self.flags().items() if flag.recorded}
        return {name: value.name if isinstance(value, Path) else value for name, value in values.items()}
