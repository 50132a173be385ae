"""Neon explains why a statement is wrong.

>>> import neon
>>> [row] = neon.explain("He drinks apple.")
>>> row["explanation"]
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neon.api import evaluate, explain

__all__ = ["UserError", "evaluate", "explain"]
__version__ = "0.2.0"


class UserError(Exception):
    """A mistake that the user can mend. A command shows it as one line, with no traceback."""


def __getattr__(name: str) -> Any:
    """The two calls are imported on first use, so that `import neon` costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module 'neon' has no attribute {name!r}")
    return getattr(importlib.import_module("neon.api"), name)
