"""Ids. One counter numbers every row of a profile; the public id is that number behind a prefix for its kind.

They are short so that a small model can copy them, and reproducible so that a trace can be replayed.
"""

import re
from functools import lru_cache

EVENT = "e"
SESSION = "s"
INTENT = "d"
ADMISSION = "i"
TURN = "t"
BOT = "b"
GRANT = "g"
CONVERSATION = "c"
OUTBOX = "o"
CHAIN = "l"

_DIGITS = re.compile("[1-9][0-9]*")


def public(prefix: str, number: int | None) -> str | None:
    return None if number is None else f"{prefix}{number}"


def number(prefix: str, public_id: object) -> int:
    """The row number in a public id, or 0, which no row has, if it is not an id with that prefix."""
    if isinstance(public_id, str) and len(public_id) < len(prefix) + 18:
        return _parsed(prefix, public_id)
    return 0


def number_in(public_id: str) -> int:
    """The row number in an id that the Host made, whatever its prefix."""
    return int(public_id[len(public_id.rstrip("0123456789")) :])


@lru_cache(maxsize=2048)
def _parsed(prefix: str, public_id: str) -> int:
    is_id = public_id.startswith(prefix) and _DIGITS.fullmatch(public_id, len(prefix))
    return int(public_id[len(prefix) :]) if is_id else 0
