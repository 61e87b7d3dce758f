"""Text where it enters and where it is shown: one place that checks, cuts and pages it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from attrs import frozen

from ..errors import Refused, invalid

MAX_TEXT_BYTES = 1 << 20
MAX_NAME_CHARS = 200
PAGE_CHARS = 16_000

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def well_formed(text: str) -> str:
    """`text` with each half of a surrogate pair that stands alone replaced by U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def byte_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def checked_text(field: str, value: object) -> str:
    """`value` as storable text, or a refusal that names `field`."""
    if not isinstance(value, str):
        raise invalid(field, f"must be a string, not {type(value).__name__}")
    if len(value) > MAX_TEXT_BYTES or byte_length(value := well_formed(value)) > MAX_TEXT_BYTES:
        raise Refused(
            "too-large",
            f"`{field}` is over the limit of {MAX_TEXT_BYTES:,} bytes. Shorten it, or refer to a file.",
            details={"field": field, "limit": MAX_TEXT_BYTES},
        )
    return value


def checked_name(field: str, value: object) -> str:
    """`value` as a name or key: short, and not blank."""
    name = checked_text(field, value)
    if not name.strip() or len(name) > MAX_NAME_CHARS:
        raise invalid(field, f"must have 1 to {MAX_NAME_CHARS} characters and not be blank")
    return name


def checked_names(field: str, values: object) -> tuple[str, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise invalid(field, "must be a list of names")
    return tuple([checked_name(field, value) for value in values])


def checked_path(field: str, value: object) -> Path:
    """An empty path would mean the current folder, and is more often a variable that was never set."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in os.fspath(value):
        raise invalid(field, "must be a path, and not empty")
    return Path(value).expanduser()


def checked_offset(value: object, field: str = "offset") -> int:
    return checked_int(field, value, 0, 2**62)


def checked_int(field: str, value: object, low: int, high: int) -> int:
    if type(value) is not int or not low <= value <= high:
        raise invalid(field, f"must be an integer from {low:,} to {high:,}")
    return value


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, with a mark if any were cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def printable(text: str) -> str:
    """`text` with terminal controls and direction overrides spelled out, so that they do nothing."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


@frozen
class TextPage:
    """Part of a text. Offsets count characters; `next_offset` is None at the end."""

    text: str
    next_offset: int | None


def page_of(text: str, offset: int) -> TextPage:
    end = checked_int("offset", offset, 0, len(text)) + PAGE_CHARS
    return TextPage(text[offset:end], end if end < len(text) else None)
