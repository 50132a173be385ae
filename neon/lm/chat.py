"""A prompt as the turns of a chat, and the answer in a chat model's reply."""

import re
from collections.abc import Callable

from neon.data.rows import unquoted
from neon.lm.completion import Prompt, first_line

# For a chat template: no reasoning, and no date, which would change the answers from day to day.
TEMPLATE_SETTINGS = {"enable_thinking": False, "date_string": ""}
THOUGHT = re.compile(r"\A(?:.*</think>|\s*<think>.*)", re.DOTALL)
COURTESY = re.compile(
    r"\A\s*(?:(?:Sure|Certainly|Of course|Okay|Absolutely)(?: thing)?(?:[!.]|,(?= here| I))\s*)?"
    r"(?:[Hh]ere(?: is|['’]s| are) [^:\n]*(?::|\.{3}|…)\s*)?"
)
EMPHASIS = re.compile(r"\*\*(?=\w)([^*\n]+)\*\*")


def as_messages(prompt: Prompt, as_text: Callable[[str], str]) -> list[dict[str, str]]:
    """The instruction opens the first turn, since not every model takes a system message."""
    turns = prompt.turns or (prompt.text,)
    return [{"role": ("user", "assistant")[i % 2], "content": as_text(turn)} for i, turn in enumerate(turns)]


def answer_in(reply: str, stops: tuple[str, ...], label: str) -> tuple[str, bool]:
    """As `first_line`, after any reasoning, courtesy and repeat of the label that the prompt ended in."""
    text = EMPHASIS.sub(r"\1", COURTESY.sub("", THOUGHT.sub("", reply)))
    line, ended = first_line(text.removeprefix(label), stops)
    if line.startswith(stops):  # it skipped the answer, and began the next example
        return "", ended
    return unquoted(line), ended
