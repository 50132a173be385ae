"""Read a server's reply, from either endpoint."""

import math
import re
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from neon.data.files import NOT_TEXT
from neon.lm.chat import answer_in
from neon.lm.completion import Completion, Request, first_line

FAILED = ("error", "abort", "content_filter")  # reasons for finishing


class Token(NamedTuple):
    text: str
    logprob: float
    likeliest: dict[str, float]  # in its place


class Reply(NamedTuple):
    text: str
    tokens: list[Token]  # none, where the server gives no log-probabilities
    at_limit: bool
    reasoned: bool


def tokens_in(logprobs: Any) -> list[Token]:
    """Chat and llama-server give a list of tokens, and other completions a list for each field."""
    if entries := logprobs.get("content"):
        tops = [{each["token"]: each["logprob"] for each in entry.get("top_logprobs") or []} for entry in entries]
        tokens = [Token(entry["token"], entry["logprob"], top) for entry, top in zip(entries, tops, strict=True)]
    else:
        values = logprobs.get("token_logprobs") or []
        texts, tops = (logprobs.get(name) or [""] * len(values) for name in ("tokens", "top_logprobs"))
        tokens = [Token(text, value, dict(top or {})) for text, value, top in zip(texts, values, tops, strict=False)]
    return tokens if all(isinstance(token.logprob, int | float) for token in tokens) else []


def read(content: Any) -> Reply:
    """Raises ValueError for what is no answer."""
    try:
        if len(content["choices"]) != 1:
            raise KeyError
        choice = content["choices"][0]
        message = choice.get("message") or {"content": choice["text"]}
        if choice.get("finish_reason") in FAILED or message.get("refusal"):
            raise ValueError(f"it ended with {message.get('refusal') or choice['finish_reason']}")
        text, tokens = NOT_TEXT.sub("\ufffd", message.get("content") or ""), tokens_in(choice.get("logprobs") or {})
        apart = message.get("reasoning_content") or message.get("reasoning")
        hidden = ((content.get("usage") or {}).get("completion_tokens_details") or {}).get("reasoning_tokens")
    except KeyError, TypeError, AttributeError:
        raise ValueError(f"it is not one choice of text: {content}") from None
    reasoned = bool(apart or hidden) or text.lstrip().startswith("<think>") or "</think>" in text
    return Reply(text, [] if reasoned else tokens, choice.get("finish_reason") == "length", reasoned)


def mean_logprob(tokens: list[Token], stops: tuple[str, ...]) -> float | None:
    """Of the answer's tokens alone: vLLM's run on past the text at which it stopped."""
    written, logprobs = "", []
    for token in tokens:
        written += token.text
        logprobs.append(token.logprob)
        if first_line(written, stops)[1]:
            break
    return statistics.fmean(logprobs) if logprobs else None


def completion(reply: Reply, request: Request) -> Completion:
    text, ended = answer_in(reply.text, request.stops, request.prompt.label)
    return Completion(text, mean_logprob(reply.tokens, request.stops), reply.at_limit and not ended)


def answer_begun_by(text: str, answers: Sequence[str]) -> int | None:
    """A token may be only the beginning of its word."""
    word = re.search(r"[a-z]+", text.lower())
    begun = [i for i, answer in enumerate(answers) if word and answer.strip().startswith(word[0])]
    return begun[0] if len(begun) == 1 else None


def scores(tokens: list[Token], text: str, answers: Sequence[str]) -> list[float]:
    """The log-probability of each answer. One that the server does not list gets the most that it can have.

    Without log-probabilities the word is certain. After a word that is none of the answers, all are equally likely.
    """
    chosen = answer_begun_by(text, answers)
    if not tokens:
        if chosen is None:
            return [-math.log(len(answers))] * len(answers)
        return [0.0 if i == chosen else -math.inf for i in range(len(answers))]
    deciding = (token for token in tokens if chosen is not None and answer_begun_by(token.text, answers) == chosen)
    token = next(deciding, tokens[0])
    listed = {other: math.exp(logprob) for other, logprob in (token.likeliest | {token.text: token.logprob}).items()}
    unlisted = max(1e-9, min(1 - sum(listed.values()), 0.99 * min(listed.values())))
    begun = {other: answer_begun_by(other, answers) if other else chosen for other in listed}
    shares = [sum(listed[other] for other in listed if begun[other] == i) for i in range(len(answers))]
    return [math.log(share or unlisted) for share in shares]
