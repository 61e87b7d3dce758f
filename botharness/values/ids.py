"""Ids. One counter numbers every row of a profile; the public id is that number behind a letter for its kind.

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


def public(kind: str, number: int | None) -> str | None:
    return None if number is None else f"{kind}{number}"


def number(kind: str, public_id: object) -> int:
    """The row number in a public id, or 0, which no row has, if it is not an id of that kind."""
    if isinstance(public_id, str) and len(public_id) < 19:
        return _parsed(kind, public_id)
    return 0


@lru_cache(maxsize=2048)
def _parsed(kind: str, public_id: str) -> int:
    return int(public_id[1:]) if public_id[:1] == kind and _DIGITS.fullmatch(public_id, 1) else 0
