"""What every back end is asked, what it answers, and where an answer ends."""

import re
from dataclasses import dataclass

from neon.data.files import digest
from neon.data.rows import Row, text_of, unquoted

# Not yet an answer: white space, "Answer:", or a few words and a colon alone on a line. SmolLM2 often begins with "A:".
LEAD_IN = re.compile(r"\s*(?:(?:A|Answer|Explanation):\s*|\w+(?: \w+){0,3}: *(?:\n\s*|\Z))*")
type Seeds = tuple[int | None, ...]  # a completion for each; None is greedy
GREEDY: Seeds = (None,)


@dataclass(frozen=True)
class Prompt:
    text: str
    shared: str = ""  # how the prompts of other rows probably begin too; computed once for all of them
    turns: tuple[str, ...] = ()  # the same as a chat: the user's and the model's in turn, and last the user's
    label: str = ""  # that it ends in, such as "Reason:"
    marked: bool = False  # whether it spells out its special tokens, as a chat template does


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    max_tokens: int
    seeds: Seeds = GREEDY
    temperature: float = 1.0
    top_p: float = 0.9
    stops: tuple[str, ...] = ()
    dropped: int = 0  # demonstrations that did not fit
    draft: str = ""  # text that the answer will probably repeat parts of; it can save time, and changes no answer
    row: str = ""  # its id, to name it by if the request is refused


@dataclass(frozen=True)
class Completion:
    text: str
    logprob: float | None  # the mean over its tokens, where the back end gives any
    cut: bool = False  # it reached the token limit


def common_start[Text: (str, tuple[int, ...])](*texts: Text) -> Text:
    """The characters, or tokens, with which they all begin."""
    lowest, highest = min(texts), max(texts)  # any other lies between these two, and shares what they share
    differences = (i for i, (low, high) in enumerate(zip(lowest, highest, strict=False)) if low != high)
    return lowest[: next(differences, len(lowest))]


def seeds_for(row: Row, seed: int, count: int) -> tuple[int, ...]:
    """A row's randomness depends on its text alone, not on its place in the file."""
    text = tuple(map(unquoted, text_of(row)))
    return tuple(int(digest(seed, text, sample), 16) % 2**31 for sample in range(count))


def first_line(text: str, stops: tuple[str, ...]) -> tuple[str, bool]:
    """The answer in a raw completion: its first line of text, up to any stop. Also whether that line has ended."""
    text = LEAD_IN.sub("", text, count=1)
    line = text.splitlines()[0] if text else ""
    for stop in stops:
        if (start := line.find(stop, 1)) > 0:
            line = line[:start]
    whole_characters = line.rstrip("\ufffd").strip()  # a cut may fall inside one
    return whole_characters or line.strip(), len(line) < len(text)


def best_first(completions: list[Completion]) -> list[Completion]:
    """By mean token log-probability; without any, in the order drawn."""
    if any(completion.logprob is None for completion in completions):
        return completions
    return sorted(completions, key=lambda completion: -round(completion.logprob or 0.0, 4))
