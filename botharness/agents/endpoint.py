"""The checks on a model server's URL, key and timeout, shared by the engines and the commands that make them."""

import math
from urllib.parse import urlsplit

from ..errors import invalid

NO_KEY = "none"
"""For a server that needs no key. Given none at all, a client would send it a provider's key from the environment."""


def checked_base_url(field: str, value: object, *, key_goes_in: str) -> str:
    """Return the URL that a client adds its paths to. A refusal never quotes it, as it may hold a password."""
    wrong = invalid(field, "must look like http://127.0.0.1:8080/v1")
    text = str(value).strip()
    try:
        url = urlsplit(text)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise wrong
    except ValueError:
        raise wrong from None
    if "@" in url.netloc or url.query:
        raise invalid(field, f"must hold no password or query. Put the key in {key_goes_in}")
    if url.fragment or " " in text or not text.isprintable():
        raise wrong
    return url.geturl().rstrip("/").removesuffix("/chat/completions")


def checked_key(field: str, value: object) -> str:
    """Return a key that is fit for a header. An HTTP client would quote a bad one in its error."""
    if not isinstance(value, str) or not ((key := value.strip()).isascii() and key.isprintable()):
        raise invalid(field, "must be one line of ASCII text")
    return key


def checked_timeout(value: float) -> float:
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise invalid("request_timeout", "must be a positive number of seconds")
    return value
