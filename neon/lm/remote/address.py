"""A server's address, and the key that is meant for it."""

import os
import re
from urllib.parse import urlsplit

from neon import UserError

OPENAI = "https://api.openai.com/v1"
ENDPOINT = re.compile(r"(/chat)?/completions$")
VERSION = re.compile(r"/v\d\w*(/|$)")


def origin(url: str) -> tuple[str, str, int] | None:
    """None unless it names an HTTP server, and holds nothing that could be a key."""
    try:
        parts = urlsplit(url)
        port = {"http": 80, "https": 443}[parts.scheme] if parts.port is None else parts.port
    except ValueError, KeyError:
        return None
    plain = not ("@" in parts.netloc or parts.query or parts.fragment or re.search(r"\s", url))
    return (
        (parts.scheme, parts.hostname, port)
        if parts.scheme in ("http", "https") and parts.hostname and port and plain
        else None
    )


def base_url(url: str) -> str:
    """What comes before /completions. It ends in /v1, unless the user's address shows otherwise."""
    if not origin(url):
        raise UserError("--server must be a URL such as http://localhost:8000; for a key, use --key-from VARIABLE")
    base, was_endpoint = ENDPOINT.subn("", url.rstrip("/"))
    return base if was_endpoint or VERSION.search(urlsplit(base).path) else f"{base}/v1"


def key_for(url: str, variable: str | None) -> str:
    """OPENAI_API_KEY is meant for OpenAI, or for the server in OPENAI_BASE_URL, and goes to no other."""
    if variable and not os.environ.get(variable, "").strip():  # it is not repeated here, as it may be the key itself
        raise UserError("--key-from takes the name of an environment variable, and the one given is not set")
    if not variable and origin(url) != origin(os.environ.get("OPENAI_BASE_URL") or OPENAI):
        return ""
    key = os.environ.get(variable or "OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"the key in {variable or 'OPENAI_API_KEY'} holds a character that no key has")
    return key
