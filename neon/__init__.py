"""Neon explains why a statement is wrong.

>>> import neon
>>> [row] = neon.explain("He ate the piano.")
>>> row["explanation"]
"""

lazy from neon.api import evaluate, explain

__all__ = ["UserError", "evaluate", "explain"]
__version__ = "0.2.0"


class UserError(Exception):
    """A mistake that the user can mend. A command shows it as one line, with no traceback."""
