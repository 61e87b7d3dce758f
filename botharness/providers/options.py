"""The checks of a provider's options. A refusal names the option and never quotes it, as it may be a secret."""

from contextlib import suppress
from ipaddress import ip_address

from yarl import URL

from ..errors import invalid


def checked_secret(field: str, value: object) -> str:
    """Return `value` without the white space that a file or a paste puts around it."""
    if not isinstance(value, str) or not value.strip() or not value.strip().isprintable():
        raise invalid(field, "must be one line of text, and not blank")
    return value.strip()


def checked_seconds(field: str, value: object, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= high:
        raise invalid(field, f"must be a number of seconds above 0 and at most {high:,.0f}")
    return float(value)


def checked_url(field: str, value: object, *, scheme: str = "http", allow_plain: bool = False) -> str:
    """Return a URL of `scheme` with TLS. It may lack TLS on loopback, where nobody else can listen."""
    text = checked_secret(field, value)
    with suppress(ValueError):
        url = URL(text)
        if url.host and " " not in text and url.scheme in (scheme, scheme + "s"):
            if url.scheme != scheme or allow_plain or _is_loopback(url.host):
                return text
            raise invalid(field, f"would travel unencrypted to another machine: use {scheme}s://")
    raise invalid(field, f"must be a URL that begins with {scheme}s://")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
