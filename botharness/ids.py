"""Ids. One counter numbers every row of a profile; the public id is that number behind a letter for its kind.

They are short so that a small model can copy them, and reproducible so that a trace can be replayed.
"""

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


def public(kind: str, number: int | None) -> str | None:
    return None if number is None else f"{kind}{number}"


def number(kind: str, public_id: object) -> int:
    """The row number in a public id, or 0, which no row has, if it is not an id of that kind."""
    if isinstance(public_id, str) and public_id[:1] == kind and len(public_id) < 19:
        digits = public_id[1:]
        if digits.isascii() and digits.isdigit() and digits[0] != "0":
            return int(digits)
    return 0
