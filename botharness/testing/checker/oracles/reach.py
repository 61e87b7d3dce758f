"""Whose each thing is, and where each scope reaches, worked out from the rows in the plainest way."""

from typing import Any, NamedTuple

from ..snapshots import DatabaseState


class Seat(NamedTuple):
    """One scope of one bot."""

    bot: int
    scope: int


def home_of(db: DatabaseState, root: int | None) -> int:
    """The conversation whose business a message is. One between two bots is that of the work for which it was sent."""
    if (message := db.events.get(root)) is None:
        return 0
    kind = db.conversations[message.conversation].kind
    return home_of(db, message.root) if kind == "peers" else 0 if kind == "system" else int(message.conversation)


def is_shared(db: DatabaseState, bot: int) -> bool:
    return bool(db.bots[bot].scoping == "shared")


def seat_for(db: DatabaseState, bot: int, root: int | None) -> Seat:
    """Where a bot does the work that this message began."""
    return Seat(bot, 0 if is_shared(db, bot) else home_of(db, root))


def seat_of(db: DatabaseState, session: Any) -> Seat:
    if assignment := db.assignments.get(session.id):
        return seat_for(db, session.bot, assignment.root)
    return Seat(session.bot, db.orchestrators[session.orchestrator].scope)


def may_read(db: DatabaseState, seat: Seat, place: Any) -> bool:
    is_with_its_human = place.kind == "channel" and (place.id, human_of(db, seat)) in db.human_members
    return is_shared(db, seat.bot) or place.id == seat.scope or place.kind == "peers" or is_with_its_human


def may_write(db: DatabaseState, seat: Seat, place: Any) -> bool:
    return not seat.scope or may_read(db, seat, place) or (place.kind, place.name) == ("dm", human_of(db, seat))


def human_of(db: DatabaseState, seat: Seat) -> str | None:
    place = db.conversations.get(seat.scope)
    return place.name if place and place.kind == "dm" else None
