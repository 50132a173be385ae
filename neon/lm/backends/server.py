"""A model behind an OpenAI-compatible server, by its completions or by chat."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

lazy from tqdm import tqdm

from neon import UserError
from neon.data.files import digest
from neon.lm.backend import Backend, ModelSettings, Refused, Scores
from neon.lm.completion import Completion, Request
from neon.lm.hub import Identity
from neon.lm.remote import address, replies
from neon.process import say
lazy from neon.lm.remote.connection import Connection, Rejected
lazy from neon.lm.remote.dialect import Dialect, discover

ONE_WORD = 16  # tokens; a chat model may lead in to its word, and some services take no smaller limit
LEAD_IN, REASONING = 30, 4000  # more tokens, for a model that begins with either
REMEMBERED = 50_000  # answers
type Call = tuple[Request, int | None]  # with its seed


class Answer(NamedTuple):
    reply: replies.Reply
    completion: Completion


class Server(Backend):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.url = address.base_url(settings.server or "")
        if settings.quantize not in (None, "none") or settings.dtype or settings.device:
            raise UserError("--quantize, --dtype and --device do not go with --server; set them where it is started")
        names_chat = (settings.server or "").rstrip("/").endswith("/chat/completions")
        self.chat = True if settings.chat is None and names_chat else settings.chat
        self.key, self.batch_size = address.key_for(self.url, settings.key_from), 16 * settings.concurrency
        self.reasons = False  # whether the model has been seen to, though it was asked not to
        self.answers: dict[str, Answer] = {}  # so that nothing is paid for twice when a batch loses a row

    @classmethod
    def serves(cls, settings: ModelSettings) -> bool:
        return settings.server is not None

    @functools.cached_property
    def connection(self) -> Connection:
        return Connection(self.url, self.key, self.settings.concurrency)

    @functools.cached_property
    def served(self) -> list[str]:
        try:
            return sorted(entry["id"] for entry in self.connection.send("/models")["data"])
        except Rejected, KeyError, TypeError:  # not every server lists its models
            return []

    @functools.cached_property
    def model(self) -> str:
        if not self.settings.model and len(self.served) != 1:
            raise UserError(f"give --model: {self.url} lists {', '.join(self.served[:10]) or 'no models'}")
        return self.settings.model or self.served[0]

    @functools.cached_property
    def dialect(self) -> Dialect:
        return discover(self.connection, self.model, self.chat)

    def identity(self) -> Identity:
        """llama-server answers to any model name, so what it serves is part of what results are keyed on."""
        serves = [self.model] if self.model in self.served else self.served
        return {"name": self.model, "server": self.url, "serves": serves, "chat": self.chat}

    @property
    def precision(self) -> str:
        return f"the server's, by {'chat' if self.dialect.chat else 'completions'}"

    def attempt(self, call: Call, insist: bool, given_up: threading.Event, opening: str = "") -> Answer:
        """To insist is to read on past a first line that holds no answer. An `opening` begins the answer."""
        request, seed = call
        more = REASONING if self.reasons else LEAD_IN * insist
        prompt = replace(request.prompt, text=request.prompt.text + opening)
        body = self.dialect.body(replace(request, prompt=prompt, max_tokens=request.max_tokens + more), seed)
        if more:
            body.pop("stop", None)
        reply = replies.read(self.connection.send(self.dialect.path, body, given_up))
        self.reasons |= reply.reasoned
        begun = reply._replace(text=opening + reply.text) if reply.text.strip() and not reply.reasoned else reply
        return Answer(reply, replies.completion(begun, request))

    def ask(self, call: Call, given_up: threading.Event) -> Answer | str:
        """The answer, or why the server gives none."""
        ways = [(False, ""), (True, ""), (True, "" if self.dialect.chat else " The")]
        try:
            for insist, opening in ways:
                if (answer := self.attempt(call, insist, given_up, opening)).completion.text:
                    return answer
        except Rejected as error:
            return str(error)
        except ValueError as error:
            return f"{self.url}: its reply is no answer: {self.connection.fit_to_show(str(error))[:500]}"
        return f"{self.url}: its answer is empty"

    def ask_all(self, calls: dict[str, Call]) -> dict[str, Answer | str]:
        """Prompts that begin alike are sent together: a server may remember only the last one that it has read."""
        given_up, in_order = threading.Event(), sorted(calls, key=lambda key: calls[key][0].prompt.text)
        # This pool's threads, unlike concurrent.futures', do not keep a process alive after Ctrl-C.
        with ThreadPool(min(self.settings.concurrency, len(calls))) as pool:
            try:
                outcomes = pool.imap_unordered(lambda key: (key, self.ask(calls[key], given_up)), in_order)
                return dict(tqdm(outcomes, "asking", len(calls), leave=False, unit="request", delay=5))
            finally:
                given_up.set()

    def answered(self, calls: list[Call]) -> list[Answer]:
        if len(self.answers) > REMEMBERED:
            self.answers.clear()
        keys = [digest(self.dialect.body(*call)) for call in calls]
        new = {key: call for key, call in zip(keys, calls, strict=True) if key not in self.answers}
        outcomes = self.ask_all(new) if new else {}
        self.answers.update((key, each) for key, each in outcomes.items() if isinstance(each, Answer))
        if causes := {
            call[0].row: str(outcomes[key]) for key, call in zip(keys, calls, strict=True) if key not in self.answers
        }:
            raise Refused(causes)
        return [self.answers[key] for key in keys]

    def complete(self, requests: Sequence[Request]) -> list[list[Completion]]:
        answers = iter(self.answered([(request, seed) for request in requests for seed in request.seeds]))
        return [[next(answers).completion for _ in request.seeds] for request in requests]

    def score(self, groups: Sequence[Sequence[Request]], answers: Sequence[str]) -> list[list[Scores]]:
        written = self.answered([(replace(each, max_tokens=ONE_WORD), None) for group in groups for each in group])
        scores = (replies.scores(reply.tokens, completion.text, answers) for reply, completion in written)
        return [[next(scores) for _ in group] for group in groups]

    def close(self) -> None:
        if "connection" in vars(self) and (used := self.connection.used)["requests"]:
            tokens = f", {used['prompt_tokens']:,} tokens read and {used['completion_tokens']:,} written"
            say(f"{self.url}: {used['requests']:,} requests{tokens if used['prompt_tokens'] else ''}")
            used.clear()
