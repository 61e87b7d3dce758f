"""Pages and their opaque cursors. A cursor is bound to the listing that gave it, and works in no other."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from struct import Struct, error
from typing import Generic, TypeVar
from zlib import crc32

from attrs import frozen

from ..errors import Refused
from .text import checked_int

Row = TypeVar("Row")
Shown = TypeVar("Shown")

MAX_PAGE = 200

Position = tuple[float, int]
_LAYOUT = Struct(">Idq")


@frozen
class Page(Generic[Shown]):
    """Part of a listing. Pass `cursor` back for the next part; it is None at the end."""

    items: tuple[Shown, ...]
    cursor: str | None


def page_size(limit: object) -> int:
    return checked_int("limit", limit, 1, MAX_PAGE)


def position(cursor: str | None, listing: object, start: Position) -> Position:
    """Where `cursor` left off, or `start` without one. `listing` is whatever tells one listing from another."""
    if cursor is None:
        return start
    try:
        seal, key, id = _LAYOUT.unpack(urlsafe_b64decode(cursor + "="))
        if seal == _seal(listing, (key, id)):
            return key, id
    except (ValueError, TypeError, error):
        pass
    raise Refused("invalid-cursor", "That cursor is not from this listing. Keep the same filters, or start without it.")


def paged(
    rows: Sequence[Row], limit: int, listing: object, place: Callable[[Row], Position], show: Callable[[Row], Shown]
) -> Page[Shown]:
    """A page from `rows`, which holds one more than `limit` if the listing goes on."""
    cursor = None
    if len(rows) > limit:
        last = place(rows[limit - 1])
        cursor = urlsafe_b64encode(_LAYOUT.pack(_seal(listing, last), *last)).decode().rstrip("=")
    return Page(tuple(map(show, rows[:limit])), cursor)


def _seal(listing: object, place: Position) -> int:
    return crc32(ascii((listing, float(place[0]), place[1])).encode())
