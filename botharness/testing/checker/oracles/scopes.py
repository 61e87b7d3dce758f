"""Scopes: nothing of one reaches another, but for what its bot says there.

Every text that an agent is shown comes with the id of its event or its Assignment. So that id serves as the mark of
the scope that the text is from, and all that a Session is given is searched for the marks of others.
"""

import re
from typing import Any

from attrs import define, field

from ....engines.protocol import Delivery
from ....kernel.effects import Deliver, MemoryUse
from ....tools.messaging import Sent
from ..jobs import AppliedJob
from ..snapshots import DatabaseState, number
from ..steps import require
from ..world import Oracle, World
from .reach import Seat, home_of, is_shared, may_read, seat_for, seat_of
from .views import item_of

_MARKS = re.compile(r"\bid='e(\d+)'|(?:AssignmentInfo|Created|Stopped)\(session_id='s(\d+)'")
_POSTED = "What a bot says in a conversation from another scope becomes part of that one's history."


@define
class ScopesOracle(Oracle):
    """The oracle of confinement. `TurnsOracle` tells it which turns finish."""

    posted: dict[Seat, list[int]] = field(factory=dict)
    """The cross-posts that no finished turn of a scope has been shown."""
    passed: list[tuple[int, Seat]] = field(factory=list)
    """Each ask that was passed on, with the scope that may now answer it."""

    def see(self, applied: AppliedJob, world: World) -> None:
        db, job = applied.after, applied.job
        if job.work == "pruning.remove":
            gone = applied.before.cross_posts.keys() & db.pruned
            self.posted = {seat: [id for id in ids if id not in gone] for seat, ids in self.posted.items()}
        rescoped = [bot.id for _, bot in applied.changed("bots")] if job.work == "kernel.set_scope" else []
        for row in (*applied.added("assignments"), *(row for row in db.rows("assignments") if row.bot in rescoped)):
            roots = [each.root for each in db.rows("intents") if each.session == row.id]
            seats = {seat_for(db, row.bot, root) for root in (row.root, *roots)}
            require(row.scope == (seats.pop().scope if len(seats) == 1 else -1), 13, f"s{row.id} is in c{row.scope}.")
        if job.session_id and job.awaited and not applied.code:
            seat = seat_of(db, db.sessions[number(job.session_id)])
            self._judge_result(applied, seat)
            if applied.call and not is_shared(db, seat.bot):
                self._follow_posts(applied, seat)
        for effect in applied.effects:
            if isinstance(effect, Deliver):
                self._judge_delivery(db, db.sessions[number(effect.session.session_id)], effect.delivery)

    def catch_up(self, seat: Seat, turn: int) -> None:
        if seat in self.posted:
            self.posted[seat] = [id for id in self.posted[seat] if id > turn]

    def _follow_posts(self, applied: AppliedJob, seat: Seat) -> None:
        db, given = applied.after, applied.arguments
        for message in (event for event in applied.events if event.kind == "message" and event.actor_kind == "bot"):
            there = Seat(seat.bot, message.conversation)
            if there != seat and db.conversations[there.scope].kind in ("dm", "channel", "chat"):
                self.posted.setdefault(there, []).append(message.id)
                held = db.orchestrators[db.sessions[number(applied.job.session_id or "")].orchestrator].holds.split()
                seen = [id for id in held if db.admissions[int(id)].state != "delivering"]
                is_alone = len(seen) == 1 and db.conversations[there.scope].kind == "dm"
                if message.cause in db.asks and (given.get("cause") or applied.action == "reply" or is_alone):
                    self.passed.append((message.cause, there))

    def _judge_delivery(self, db: DatabaseState, session: Any, delivery: Delivery) -> None:
        if session.purpose:
            root = db.events[db.intents[number(delivery.id)].root]
            is_right = delivery.requester and (delivery.requester.id, delivery.requester.kind) == root[4:6][::-1]
            require(is_right, "An Assignment is told whose work it does.", f"It was told {delivery.requester}.")
            return
        seat = seat_of(db, session)
        wanted = [item_of(db, db.events[id]) for id in self.posted.get(seat, [])[-20:]]
        require(list(delivery.posted) == wanted, _POSTED, f"It was shown {[each.id for each in delivery.posted]}.")
        _require_own(db, seat, delivery, is_read=False)

    def _judge_result(self, applied: AppliedJob, seat: Seat) -> None:
        db, result = applied.after, applied.result
        if isinstance(result, MemoryUse):
            name = result.caller.conversation
            is_right = name is None if is_shared(db, seat.bot) else name is not None
            is_right &= (name or "").endswith(f"-c{seat.scope}") if seat.scope else not name
            require(is_right, 13, f"The scope c{seat.scope} used Memory as {name!r}.")
        elif not isinstance(result, Sent) and applied.action != "report_to_orchestrator":
            _require_own(db, seat, result, is_read=applied.action == "channel_read")


def _require_own(db: DatabaseState, seat: Seat, shown: object, *, is_read: bool) -> None:
    """Require that all the marks in what a scope is shown are its own, or those of a Channel that it reads."""
    for event_id, session_id in () if is_shared(db, seat.bot) else _MARKS.findall(repr(shown)):
        if session_id:
            home = db.assignments[int(session_id)].scope
        else:
            event = db.events[int(event_id)]
            home = home_of(db, event.id if (event.kind, event.actor_kind) == ("message", "bot") else event.root)
        place = db.conversations.get(home)
        is_open = is_read and place and place.kind == "channel" and may_read(db, seat, place)
        require(home == seat.scope or is_open, 13, f"The scope c{seat.scope} was shown {event_id or session_id}.")
