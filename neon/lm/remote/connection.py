"""Requests to one server: as many at once as it allows, and again where another try can help."""

import contextlib
import random
import re
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any

import httpx2

from neon import UserError

TRIES = 5  # after a 5xx or a dropped line
RATE_LIMITED_TRIES = 12
PAUSE, LONGEST_PAUSE = 0.5, 60.0  # seconds; the first, which doubles, and the most that is ever waited
TIMEOUT = httpx2.Timeout(600, connect=10)
NO_QUOTA = re.compile(
    r"insufficient.(quota|funds|credit|balance)|current quota|spend.limit|out of credit", re.IGNORECASE
)
WAIT = re.compile(r"(?:try again in|retry in|retryDelay)\W+(\d+(?:\.\d+)?) ?(ms|s)", re.IGNORECASE)
LASTING = re.compile(r"PerDay|limit: 0\b")  # Gemini names a wait for these too


class Rejected(UserError):
    """The server would not answer this request. It may answer others."""

    def __init__(self, url: str, status: int, words: str) -> None:
        super().__init__(f"{url}: status {status}: {words[:500]}")
        self.status, self.words = status, words


class Throttle:
    """How many requests may be under way. A rate limit halves that, and each answer wins a little of it back."""

    def __init__(self, most: int) -> None:
        self.most, self.limit, self.busy = most, float(most), 0
        self.changed = threading.Condition()

    @contextlib.contextmanager
    def turn(self) -> Iterator[float]:
        """Gives the limit under which the request was sent."""
        with self.changed:
            self.changed.wait_for(lambda: self.busy + 1 <= self.limit)
            self.busy += 1
        try:
            yield self.limit
        finally:
            with self.changed:
                self.busy -= 1
                self.changed.notify_all()

    def adapt(self, sent_under: float, rate_limited: bool) -> None:
        """Many refusals of one moment halve the limit once."""
        with self.changed:
            wanted = min(self.limit, sent_under / 2) if rate_limited else self.limit + 1 / self.limit
            self.limit = max(1, min(self.most, wanted))


def asked_pause(response: httpx2.Response) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(response.headers[header]) * unit)
    stated = WAIT.search(response.text)
    return float(stated[1]) / (1000 if stated[2].lower() == "ms" else 1) if stated else None


def passes_soon(response: httpx2.Response) -> bool:
    """Whether a 429 only means "slow down". Gemini words that as a spent quota, but says how long to wait."""
    text = response.text
    spent = LASTING.search(text) or (NO_QUOTA.search(text) and not WAIT.search(text))
    return not spent and (asked_pause(response) or 0) <= LONGEST_PAUSE


class Connection:
    def __init__(self, url: str, key: str, concurrency: int) -> None:
        self.url, self.key, self.throttle = url, key, Throttle(concurrency)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=concurrency)
        self.client = httpx2.Client(base_url=url, headers=headers, timeout=TIMEOUT, limits=limits)
        self.used = Counter[str]()  # requests and tokens

    def fit_to_show(self, words: str) -> str:
        hidden = words.replace(self.key, "[key]") if self.key else words
        return " ".join("".join(filter(str.isprintable, word)) for word in hidden.split())

    def once(self, path: str, body: object) -> httpx2.Response:
        with self.throttle.turn() as limit:
            response = self.client.request("POST" if body else "GET", path, json=body)
            self.throttle.adapt(limit, response.status_code == 429)
        return response

    def send(self, path: str, body: object = None, given_up: threading.Event | None = None) -> Any:
        """The JSON of the answer. Without a body it is a GET, which is tried once more at most."""
        given_up, failures, rate_limits = given_up or threading.Event(), 0, 0
        while True:
            pause = None
            try:
                response = self.once(path, body)
            except httpx2.HTTPError as error:
                problem = UserError(f"{self.url}: the connection failed: {self.fit_to_show(str(error) or repr(error))}")
                failures += 1
            else:
                if response.is_success:
                    return self.content(response)
                problem, pause = self.problem(response), asked_pause(response)
                if response.status_code == 429 and passes_soon(response):
                    rate_limits += 1
                elif response.status_code in (408, 409) or (response.is_server_error and response.status_code != 501):
                    failures += 1
                else:
                    raise problem
            if failures >= (TRIES if body else 2) or rate_limits >= RATE_LIMITED_TRIES:
                raise problem
            growing = PAUSE * 2 ** min(failures + rate_limits - 1, 5) * random.uniform(0.75, 1.25)
            if given_up.wait(growing if pause is None else min(pause, LONGEST_PAUSE)):
                raise problem

    def problem(self, response: httpx2.Response) -> UserError:
        """No other request would fare better after a wrong key, a spent quota or a lasting rate limit."""
        status, words = response.status_code, self.fit_to_show(response.text)
        if status == 401 or (status == 403 and not self.key and "key" in words.lower()):
            remedy = "" if self.key else ". No key was sent; name the variable that holds it with --key-from"
            return UserError(f"{self.url}: status {status}: {words[:500]}{remedy}")
        rejected = Rejected(self.url, status, words)
        return UserError(str(rejected)) if status in (402, 429) else rejected

    def content(self, response: httpx2.Response) -> Any:
        try:
            content = response.json()
        except ValueError:
            raise Rejected(self.url, response.status_code, f"not JSON: {self.fit_to_show(response.text)}") from None
        usage = content.get("usage") if isinstance(content, dict) else None
        counts = {name: count for name, count in usage.items() if type(count) is int} if isinstance(usage, dict) else {}
        with self.throttle.changed:
            self.used.update(counts, requests=response.request.method == "POST")
        return content
