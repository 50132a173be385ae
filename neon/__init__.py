"""What Neon's scripts share, and the parts of them that need torch. Those are imported once input is checked."""

__version__ = "0.1.0"


class UserError(Exception):
    """A mistake that the user can mend. It is shown as one line, with no traceback."""
