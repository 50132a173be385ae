"""The flags that scripts share, and the one place where errors become messages."""

import argparse
import atexit
import functools
import gc
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from neon import UserError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
ENVIRONMENT = {
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # else OPT's .bin weights may be downloaded a second time
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages: torch fills a new large tensor ten times as fast on Linux
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
}
Argv = list[str] | None


def number(kind: type, low: float, high: float = math.inf) -> Callable[[str], Any]:
    """An argparse type for a finite number in [low, high]."""

    def parse(text: str) -> Any:
        value = kind(text)
        if not (math.isfinite(value) and low <= value <= high):
            bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {bounds}, not {text}")
        return value

    parse.__name__ = kind.__name__  # argparse names the type in its message
    return parse


def shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise argparse.ArgumentTypeError(f"must be I/N with I from 0 to N-1, not {text}")
    return int(index), int(count)


FLAGS: dict[str, dict[str, Any]] = {
    "input": {"nargs": "?", "type": Path, "help": "a .jsonl, .csv or .txt file (default: JSONL on standard input)"},
    "--text": {"help": "one statement, in place of a file"},
    "--premise": {"help": "the context of --text"},
    "-o --output": {"type": Path, "metavar": "FILE", "help": "write here, resumably (default: standard output)"},
    "--readable": {"action": "store_true", "help": "show rows as on a terminal, even into a pipe"},
    "--limit": {"type": number(int, 1), "metavar": "N", "help": "only the first N rows"},
    "--seed": {"type": number(int, 0), "default": 0, "help": "decides every random draw (default: 0)"},
    "--batch-size": {"type": number(int, 1), "metavar": "N", "help": "rows computed and saved together"},
    "--shard": {"type": shard, "metavar": "I/N", "help": "only part I of N, counted from 0; see merge_shards.py"},
    "--preset": {"choices": ["paper"], "help": "the paper's method, in place of Neon's default"},
    "--model": {"help": f"a Hugging Face name or a folder (default: {DEFAULT_MODEL}, or the server's)"},
    "--template": {"type": Path, "metavar": "FILE", "help": "a prompt with {slots}; see prompts/"},
    "--demos": {"type": Path, "metavar": "FILE", "help": "rows to draw demonstrations from"},
    "--shots": {"type": number(int, 0), "default": 16, "metavar": "K", "help": "demonstrations (default: 16)"},
    "--temperature": {"type": number(float, 0), "metavar": "T", "help": "0 is greedy"},
    "--top-p": {"type": number(float, 1e-6, 1), "default": 0.9, "metavar": "P", "help": "nucleus size (default: 0.9)"},
    "--max-tokens": {"type": number(int, 1), "metavar": "N", "help": "the longest completion"},
    "--show-prompts": {"action": "store_true", "help": "print the prompts and load no weights"},
    "--server": {"metavar": "URL", "help": "an OpenAI-compatible server; its key is read from OPENAI_API_KEY"},
    "--quantize": {"choices": ["8bit", "4bit"], "help": "load the weights with bitsandbytes"},
    "--dtype": {"choices": ["float32", "bfloat16", "float16"], "help": "default: float32 on a CPU, 16 bits on a GPU"},
}
ROW_FLAGS = ("input", "--text", "--premise", "-o --output", "--readable", "--limit", "--batch-size", "--shard")
PROMPT_FLAGS = ("--preset", "--template", "--demos", "--shots", "--show-prompts", "--seed", "--temperature", "--top-p")
MODEL_FLAGS = ("--model", "--max-tokens", "--server", "--quantize", "--dtype")


class Parser(argparse.ArgumentParser):
    """A parser with the named shared flags, whose errors are one line."""

    def __init__(self, description: str | None, flags: tuple[str, ...] = (), **options: Any) -> None:
        super().__init__(description=description, formatter_class=argparse.RawDescriptionHelpFormatter, **options)
        for flag in flags:
            self.add_argument(*flag.split(), **FLAGS[flag])

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see --help)")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def command(main: Callable[[Argv], None]) -> Callable[..., None]:
    """Make `main` a command: a user's mistake or a system's refusal ends it with one line and a non-zero status."""

    @functools.wraps(main)
    def run(argv: Argv = None) -> None:
        for name, value in ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        gc.set_threshold(50_000)  # searching torch's objects for cycles takes 2 s while it loads, and 1 s at exit
        atexit.register(gc.freeze)
        if not sys.stderr.isatty():  # a log keeps every state of a progress bar
            os.environ.setdefault("TQDM_MININTERVAL", "10")
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")  # type: ignore[union-attr]
        try:
            main(argv)
            sys.stdout.flush()
        except BrokenPipeError:  # `| head` has read enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except (UserError, OSError) as error:
            named = isinstance(error, OSError) and error.filename
            message = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]
            say(f"error: {' '.join(message.split())}")
            sys.exit(1)
        except KeyboardInterrupt:
            say("interrupted")
            sys.exit(130)

    return run
