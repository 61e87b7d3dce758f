"""Calls that come back: the nth call that equals an earlier change gets that change's result, and does nothing."""

from typing import Any, NamedTuple

from attrs import define, field

from ....engines.protocol import Delivery
from ....kernel.effects import MemoryUse
from ..jobs import AppliedJob
from ..snapshots import DatabaseState, number
from ..steps import require
from ..world import Oracle, World
from .reach import home_of

ONCE = "Items that come back never have their work done twice."

CHANGES = ("create_assignment", "send_assignment_request", "reply", "send_dm", "channel_send")
"""The tools whose calls are part of someone's work."""


class MadeCall(NamedTuple):
    """A call that changed something: its place among all such, its tool and arguments, and what came of it."""

    order: int
    tool: str
    arguments: str
    result: object
    root: int | None
    intent: int | None


@define(repr=False)
class LedgerOracle(Oracle):
    """The oracle of replayed calls. `TurnsOracle` tells it when an Orchestrator's turn begins and ends."""

    made: dict[int, list[MadeCall]] = field(factory=dict)
    """The changes of each open turn, by its Orchestrator or its Assignment."""
    kept: dict[int, list[MadeCall]] = field(factory=dict)
    """The changes of earlier attempts, by the item or the Assignment that comes back."""
    count: int = 0

    def see(self, applied: AppliedJob, world: World) -> None:
        if applied.call and not applied.code and _is_recorded(applied, world):
            self._follow_call(applied, world, applied.before.sessions[number(applied.call.session_id)])
        if applied.job.work == "kernel.set_scope":
            self._narrow(applied.after, [bot.id for _, bot in applied.changed("bots") if bot.scoping != "shared"])
        for old, new in applied.changed("assignments"):
            if old and old.turn and old.turn != new.turn:
                is_done = new.outcome == "completed" or new.conclusion
                self.kept[new.id] = [] if is_done else self.kept.get(new.id, []) + self.made.get(new.id, [])
                self.made.pop(new.id, None)

    def earlier(self, applied: AppliedJob, world: World) -> MadeCall | None:
        """The change that this call repeats, if any. One whose delivery failed, and was not made good, is made anew."""
        return next((made for made in self._equal(applied) if not _is_owed(applied.before, made)), None)

    def judge_delivery(self, delivery: Delivery, items: list[int]) -> None:
        wanted = [made.tool for made in self._kept_for(items)]
        told = [call.tool for call in delivery.committed]
        require(
            told == wanted[-200:], "A turn is told what earlier attempts did.", f"It was told {told}, not {wanted}."
        )

    def end_turn(self, orchestrator: int, items: list[Any], *, finished: bool) -> None:
        """Leave a turn's changes with its items. A turn that finished is done with the work of its other roots."""
        made = self.made.pop(orchestrator, [])
        for item in items:
            done = {other.root for other in items} - {item.root} if finished else set()
            if item.lane and (own := [each for each in made if each.root not in done]):
                self.kept[item.id] = self.kept.get(item.id, []) + own

    def _narrow(self, db: DatabaseState, bots: list[int]) -> None:
        for row in (row for row in db.admissions.values() if row.bot in bots and row.id in self.kept):
            home = home_of(db, row.root)
            self.kept[row.id] = [made for made in self.kept[row.id] if made.root and home_of(db, made.root) == home]

    def _follow_call(self, applied: AppliedJob, world: World, session: Any) -> None:
        result = applied.result.caller.key if isinstance(applied.result, MemoryUse) else applied.result
        made, equal = self.earlier(applied, world), self._equal(applied)
        changed = applied.changed_tables("calls", "refused_work", "admissions", "timers", "assignments")
        if made:
            require(not changed, ONCE, f"{applied.action} was made again, and changed {', '.join(changed)}.")
            require(result == made.result, ONCE, f"{applied.action} gave {result}, and had given {made.result}.")
        elif applied.action == "memory_write":
            keys = [each.result for calls in (*self.made.values(), *self.kept.values()) for each in calls]
            require(result not in keys, ONCE, "Two writes to Memory share a key.")
        elif applied.action in world.kernel.own.tools and not (changed or applied.added("calls")):
            return
        require(applied.added("calls"), ONCE, f"{applied.action} changed something, and is not in the ledger.")
        taken = equal[: equal.index(made) + 1] if made else equal
        self.kept = {owner: [each for each in calls if each not in taken] for owner, calls in self.kept.items()}
        if made is None:
            self.count += 1
            rooted, intents = (
                applied.events if applied.action in CHANGES else applied.added("calls"),
                applied.added("intents"),
            )
            made = MadeCall(
                self.count,
                applied.action,
                str(applied.arguments),
                result,
                rooted[0].root,
                intents[0].id if intents else None,
            )
        self.made.setdefault(session.orchestrator or session.id, []).append(made)

    def _equal(self, applied: AppliedJob) -> list[MadeCall]:
        if not self.kept or not applied.call:
            return []
        db, call = applied.before, (applied.action, str(applied.arguments))
        session = db.sessions[number(applied.call.session_id)]
        holds = db.orchestrators[session.orchestrator].holds if session.orchestrator else ""
        held = [id for id in map(int, holds.split()) if _comes_back(db, id)]
        return [made for made in self._kept_for([session.id] if session.purpose else held) if made[1:3] == call]

    def _kept_for(self, owners: list[int]) -> list[MadeCall]:
        found = {made.order: made for owner in owners for made in self.kept.get(owner, ())}
        return [found[order] for order in sorted(found)]


def _is_recorded(applied: AppliedJob, world: World) -> bool:
    if applied.action == "memory_write":  # An Assignment's turn is never run again, so its writes need no key.
        return not applied.before.session(applied.job.session_id or "")
    return applied.action in (*CHANGES, "stop_assignment") or applied.action in world.kernel.own.tools


def _comes_back(db: DatabaseState, id: int) -> bool:
    return bool(db.admissions[id].lane and db.admissions[id].state != "delivering")


def _is_owed(db: DatabaseState, made: MadeCall) -> bool:
    if (intent := db.intents.get(made.intent)) is None or intent.state != "refused":
        return False
    notice = db.admission(intent.bot, intent.notice)
    later = (row for row in db.intents.values() if row.session == intent.session and row.id > intent.notice)
    return not (
        notice and not notice.fresh and any(row.state != "refused" and row.primitive != "inject" for row in later)
    )
