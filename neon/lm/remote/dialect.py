"""What a server takes: which endpoint, and which fields. One tiny request finds that out, before any row is sent."""

import re
from dataclasses import dataclass, replace
from typing import Any

from neon import UserError
from neon.lm.chat import TEMPLATE_SETTINGS, as_messages
from neon.lm.completion import Prompt, Request
from neon.lm.remote.connection import Connection, Rejected
from neon.process import say

type Body = dict[str, Any]
# Servers have sampling defaults of their own (llama-server: top_k 40, min_p 0.05), outside the OpenAI protocol.
NEUTRAL = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
NO_REASONING = {"chat_template_kwargs": TEMPLATE_SETTINGS, "reasoning_effort": "none"}
UNUSUAL = frozenset((*NEUTRAL, *NO_REASONING, "min_tokens"))
NEEDED = ("model", "prompt", "messages", "max_tokens", "max_completion_tokens")
# A server would read these as special tokens. A zero-width space after their first character keeps them text.
SPECIAL = re.compile(
    r"<(?=[|｜][^\s<>]*>|/?(?:s|think)>|(?:pad|unk|mask|bos|eos|\w+_of_\w+)>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)
LIKELIEST = 5  # tokens; the most that OpenAI's completions list
PROBE = Request(Prompt("Hi"), 16, temperature=0.5)
WRAPPED = 6  # tokens; a server that counts more in the probe has put a chat template around it


def as_text(text: str) -> str:
    return SPECIAL.sub("\\g<0>\u200b", text)


@dataclass(frozen=True)
class Dialect:
    model: str
    chat: bool
    refuses: frozenset[str] = frozenset()

    @property
    def path(self) -> str:
        return "/chat/completions" if self.chat else "/completions"

    def body(self, request: Request, seed: int | None) -> Body:
        """One completion a call: servers disagree on `n` and on lists of prompts."""
        if self.chat:
            messages = as_messages(request.prompt, as_text)
            own = {"messages": messages, "logprobs": True, "top_logprobs": LIKELIEST, **NO_REASONING}
        else:
            own = {"prompt": as_text(request.prompt.text), "logprobs": LIKELIEST, "min_tokens": 1}
        greedy = seed is None or not request.temperature  # TGI samples whenever it is given a top_p
        sampling = {"temperature": 0} if greedy else {"temperature": request.temperature, "top_p": request.top_p}
        limit = "max_completion_tokens" if "max_tokens" in self.refuses else "max_tokens"
        usual = {"seed": seed or 0, "stop": ["\n"], "frequency_penalty": 0, "presence_penalty": 0, **NEUTRAL}
        body = {"model": self.model, limit: request.max_tokens, **own, **sampling, **usual}
        return {name: value for name, value in body.items() if name not in self.refuses}

    def amended(self, error: Rejected) -> Dialect | None:
        """Without the field that the error names first. If it names none, without all that OpenAI's protocol lacks."""
        sent, words = self.body(PROBE, 0).keys(), re.findall(r"\w+", error.words)
        optional = {*sent - set(NEEDED), *(["max_tokens"] if self.chat and "max_completion_tokens" in words else [])}
        named = next(({word} for word in words if word in optional and word in sent), UNUSUAL & sent)
        if "logprobs" in named:
            named = {"logprobs", "top_logprobs"}
        return replace(self, refuses=self.refuses | named) if named and error.status in (400, 403, 422) else None


def settled(connection: Connection, dialect: Dialect) -> tuple[Dialect, Any]:
    """The dialect in which the server answers the probe, and its answer."""
    while True:
        try:
            return dialect, connection.send(dialect.path, dialect.body(PROBE, 0))
        except Rejected as error:
            if not (amended := dialect.amended(error)):
                raise
            dialect = amended


def continues_text(answer: Any) -> bool:
    """Ollama's completions do not: they are a chat of one turn."""
    if not isinstance(answer, dict) or not answer.get("choices"):
        return False
    return ((answer.get("usage") or {}).get("prompt_tokens") or 0) <= WRAPPED


def preferred(connection: Connection, model: str) -> Dialect:
    """Completions, which suit base models too, where the server has real ones."""
    try:
        plain, answer = settled(connection, Dialect(model, chat=False))
    except Rejected as no_completions:
        try:
            return settled(connection, Dialect(model, chat=True))[0]
        except Rejected as no_chat:
            raise no_completions if no_chat.status in (404, 405, 501) else no_chat from None
    try:
        return plain if continues_text(answer) else settled(connection, Dialect(model, chat=True))[0]
    except Rejected:
        return plain


def discover(connection: Connection, model: str, chat: bool | None) -> Dialect:
    try:
        found = preferred(connection, model) if chat is None else settled(connection, Dialect(model, chat))[0]
    except Rejected as error:
        raise UserError(str(error)) from None
    if sampling := sorted(found.refuses & {"temperature", "top_p", "seed"}):
        say(f"note: the server takes no {' and no '.join(sampling)}, so it samples in its own way")
    return found
