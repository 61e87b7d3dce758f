"""Forgetting: nothing of the person is left or shown again, and all that is others' stays whole.

It rewrites the history that the other oracles have followed, so from then on this one and the stored invariants judge.
"""

from attrs import define, field

from ....kernel.effects import Deliver, Erase, Send
from ..jobs import AppliedJob
from ..snapshots import DatabaseState, number
from ..steps import require
from ..world import Oracle, World
from .views import FINISHED

_GONE = "Nothing of a person who is forgotten is kept, shown or sent."
_WHOLE = "Forgetting a person leaves everyone else's words and work whole."


@define
class ForgettingOracle(Oracle):
    """The oracle of all that follows the forgetting of `sender`."""

    sender: str
    chains: list[int] = field(factory=list)
    wiped: list[str] = field(factory=list)

    def see(self, applied: AppliedJob, world: World) -> None:
        db = applied.after
        if applied.job.work == "forgetting.begin_forget":
            self._judge_beginning(applied)
        if applied.job.work.startswith("forgetting."):
            self._judge_others(applied.before, db)
        for effect in applied.effects:
            if isinstance(effect, Deliver) and effect.session.purpose is None:
                require(effect.session.session_id not in self.wiped, _GONE, "An Orchestrator kept its Session.")
                shown = (*effect.delivery.items, *effect.delivery.posted)
                require(not any(self._is_theirs(db, number(item.id)) for item in shown), _GONE, "An item is shown.")
            elif isinstance(effect, Send):
                require(not self._is_theirs(db, db.outbox[effect.intent].event), _GONE, f"o{effect.intent} is sent.")

    def _judge_beginning(self, applied: AppliedJob) -> None:
        before, db = applied.before, applied.after
        self.chains = [e.id for e in before.rows("events") if e.actor_id == self.sender and e.chain == e.id]
        self.wiped = [id for effect in applied.effects if isinstance(effect, Erase) for id in effect.session_ids]
        for event in (db.events[id] for id in before.stored("events") if self._is_theirs(db, id)):
            require(event.text == "(forgotten)" and not event.detail, _GONE, f"e{event.id} still has its words.")
            require(not event.session or f"s{event.session}" in self.wiped, _GONE, f"s{event.session} is not wiped.")
        for row in (row for row in db.rows("admissions") if self._is_theirs(db, row.event)):
            require(row.state in FINISHED, _GONE, f"i{row.id} is {row.state}.")
        for row in (row for row in before.orchestrators.values() if row.holds):
            saw = any(self._is_theirs(db, before.admissions[int(id)].event) for id in row.holds.split())
            require(not saw or f"s{row.session}" in self.wiped, _GONE, f"s{row.session} is not wiped.")
        for row in (row for row in db.rows("outbox") if self._is_theirs(db, row.event)):
            require(row.state in ("accepted", "failed", "cancelled"), _GONE, f"o{row.id} is {row.state}.")
        for table in db.tables:
            require(not any(self.sender in row for row in db.rows(table)), _GONE, f"{table} still names them.")

    def _judge_others(self, before: DatabaseState, db: DatabaseState) -> None:
        for event in before.rows("events"):
            place = before.conversations.get(event.conversation)
            is_to_them = place and (place.name == self.sender or db.conversations[place.id] != place)
            if event.kind == "message" and event.actor_id and not is_to_them and not self._is_theirs(before, event.id):
                require(db.stored("events").get(event.id) == event, _WHOLE, f"e{event.id} was changed.")
                for row in (row for row in before.rows("admissions") if row.event == event.id and row.lane):
                    require(db.admissions[row.id].lane, _WHOLE, f"i{row.id} was dropped.")

    def _is_theirs(self, db: DatabaseState, event: int) -> bool:
        return db.events[event].chain in self.chains
