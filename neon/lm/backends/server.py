"""Completions from an OpenAI-compatible server."""

import functools
import os
import re
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

from neon import UserError
from neon.lm.backend import Backend, ModelSettings
from neon.lm.completion import Completion, Request, first_line
from neon.lm.hub import Identity

CONCURRENCY = 32
RETRIES = 4  # the client retries 408, 409, 429, 5xx and dropped connections, with growing pauses
TIMEOUT = 600  # seconds
# Servers have sampling defaults of their own (llama-server: top_k 40, min_p 0.05), outside the OpenAI protocol.
NEUTRAL = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
# A server would read these as special tokens. A zero-width space after the "<" keeps them text.
SPECIAL = re.compile(r"<(?=\|[^\s<>]*\|>|/?s>|(?:pad|unk|mask|bos|eos)>)")


def mean_logprob(logprobs: Any) -> float | None:
    """vLLM fills `token_logprobs`; llama-server fills `content`."""
    entries = getattr(logprobs, "content", None) or []
    values = getattr(logprobs, "token_logprobs", None) or [entry["logprob"] for entry in entries]
    return statistics.fmean(values) if values and None not in values else None


def is_address(url: str) -> bool:
    """Whether it names an HTTP server, and holds nothing that could be a key."""
    try:
        parts = urlsplit(url)
        named = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # a broken host or port
        return False
    return bool(named) and not ("@" in parts.netloc or parts.query or parts.fragment or re.search(r"\s", url))


class Server(Backend):
    batch_size = 256

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        url = settings.server or ""
        if not is_address(url):
            raise UserError("--server must be a URL such as http://localhost:8000, with any key in OPENAI_API_KEY")
        if settings.quantize not in (None, "none") or settings.dtype or settings.device:
            raise UserError("--quantize, --dtype and --device do not go with --server; set them where it is started")
        self.url = url.rstrip("/").removesuffix("/completions").removesuffix("/v1") + "/v1"
        self.key = os.environ.get("OPENAI_API_KEY", "").strip()
        self.strict = False  # whether the server refuses fields outside the OpenAI protocol

    @classmethod
    def serves(cls, settings: ModelSettings) -> bool:
        return settings.server is not None

    @functools.cached_property
    def client(self) -> Any:
        import openai

        return openai.OpenAI(base_url=self.url, api_key=self.key or "none", max_retries=RETRIES, timeout=TIMEOUT)

    @functools.cached_property
    def served(self) -> list[str]:
        import openai

        try:
            return sorted(entry.id for entry in self.client.with_options(max_retries=1).models.list().data)
        except openai.APIError as error:
            if getattr(error, "status_code", None) not in (404, 405, 501):  # not every server lists its models
                raise self.failure(error) from None
            return []
        except (AttributeError, TypeError, ValueError):
            return []

    @functools.cached_property
    def model(self) -> str:
        if not self.settings.model and len(self.served) != 1:
            raise UserError(f"give --model: {self.url} lists {', '.join(self.served[:10]) or 'no models'}")
        return self.settings.model or self.served[0]

    def identity(self) -> Identity:
        """llama-server answers to any model name, so what it serves is part of what results are keyed on."""
        serves = [self.model] if self.model in self.served else self.served
        return {"name": self.model, "server": self.url, "serves": serves}

    @property
    def precision(self) -> str:
        return "the server's"

    def failure(self, cause: Any) -> UserError:
        words = f"{cause} {getattr(cause, '__cause__', None) or ''}"
        if hasattr(cause, "status_code"):
            words = f"status {cause.status_code}: {cause.body}"
        return UserError(f"{self.url}: {(words.replace(self.key, '[key]') if self.key else words)[:500]}")

    def ask(self, request: Request, seed: int | None, insist: bool = False, opening: str = "") -> Completion:
        """One completion a call: servers disagree on `n` and on lists of prompts."""
        import openai

        not_empty = {"min_tokens": min(4, request.max_tokens), "ignore_eos": True}  # vLLM's way, and llama-server's
        extras = {} if self.strict else NEUTRAL | (not_empty if insist else {})
        body = {
            "model": self.model,
            "prompt": SPECIAL.sub("<\u200b", request.prompt.text + opening),
            "max_tokens": request.max_tokens,
            "temperature": 0 if seed is None else request.temperature,
            "top_p": request.top_p,
            "seed": seed or 0,
            "frequency_penalty": 0,
            "presence_penalty": 0,
            "logprobs": 1,
            **({} if insist else {"stop": ["\n"]}),
        }
        try:
            response = self.client.post("/completions", body=body | extras, cast_to=openai.types.Completion)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            if not any(name in str(error.body) for name in extras):
                raise self.failure(error) from None
            self.strict = True
            return self.ask(request, seed, insist, opening)
        except (openai.APIError, ValueError) as error:
            raise self.failure(error) from None
        choices = getattr(response, "choices", None) or []
        if len(choices) != 1 or not isinstance(choices[0].text, str) or choices[0].finish_reason in ("error", "abort"):
            raise self.failure(f"asked for one choice of text, and got: {response}")
        text, ended = first_line(opening + choices[0].text, request.stops)
        if text.startswith(request.stops):  # it skipped the answer, and began the next example
            text = ""
        if not text and not insist:  # it began with a line break, or ended its turn at once
            return self.ask(request, seed, insist=True)
        if not text and not opening:  # this server cannot forbid that, so begin the answer for it
            return self.ask(request, seed, insist=True, opening=" The")
        if text == opening.strip():
            text = ""
        return Completion(text, mean_logprob(choices[0].logprobs), choices[0].finish_reason == "length" and not ended)

    def complete(self, requests: Sequence[Request]) -> list[list[Completion]]:
        pool = ThreadPoolExecutor(CONCURRENCY)
        try:
            calls = [[pool.submit(self.ask, request, seed) for seed in request.seeds] for request in requests]
            return [[call.result() for call in samples] for samples in calls]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
