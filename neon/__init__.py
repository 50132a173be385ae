"""What two or more of Neon's scripts need. Modules that import torch are imported only once input has been checked."""

__version__ = "0.1.0"


class UserError(Exception):
    """A mistake that the user can mend. It is shown as one line, with no traceback."""
