"""The one place where errors become messages."""

import atexit
import contextlib
import functools
import gc
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence

from neon import UserError
from neon.process import configure_libraries, say
from neon.running.flags import Argv


@contextlib.contextmanager
def refusals_as_user_errors() -> Iterator[None]:
    """A missing file or a full disk is the user's to mend too."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None


def report(error: UserError) -> None:
    say(f"error: {' '.join(str(error).split())}")


def skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would list its uncollected objects as leaks
        gc.freeze()


def prepare_process() -> None:
    configure_libraries()
    gc.set_threshold(50_000)  # searching torch's objects for cycles takes 2 s while it loads, and 1 s at exit
    atexit.register(skip_last_collection)
    if not sys.stderr.isatty():  # a log keeps every state of a progress bar
        os.environ.setdefault("TQDM_MININTERVAL", "10")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a notebook's is not
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")


def drop_unwritable_output() -> None:
    """Else Python tries to write it again as it exits, and prints that error too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def command(main: Callable[[Argv], None]) -> Callable[..., None]:
    """Make `main` a command: a user's mistake or a system's refusal ends it with one line and a non-zero status."""

    @functools.wraps(main)
    def run(argv: Sequence[object] | None = None) -> None:
        prepare_process()
        try:
            with refusals_as_user_errors():
                main(None if argv is None else [str(argument) for argument in argv])
                sys.stdout.flush()
        except BrokenPipeError:  # `| head` has read enough
            sys.exit(141)
        except UserError as error:
            report(error)
            sys.exit(1)
        except KeyboardInterrupt:
            say("interrupted")
            sys.exit(130)
        finally:
            drop_unwritable_output()

    return run
