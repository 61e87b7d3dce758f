"""Answers, and the repairs of deliveries. How an ask's state follows from the facts is a stored invariant."""

from typing import Any

from attrs import define, field

from ..snapshots import DatabaseState, number
from ..steps import require
from ..world import AppliedJob, Oracle, World
from .assignments import IN_SLOT, AssignmentsOracle

_REPAIRS = "What waits for a Human is listed until it is decided, and is decided once."


@define
class AsksOracle(Oracle):
    failed: dict[int, int] = field(factory=dict)
    """For each unsettled ask, the failed answer that waits for a Human."""
    responses: dict[int, int] = field(factory=dict)
    """For each unsettled ask, the latest answer of a Human."""

    def see(self, applied: AppliedJob, world: World) -> None:
        job, call, db = applied.job, applied.call, applied.before
        if job.work == "answer":
            applied.expect(self._verdict(db, db.asks[number(job.args[1])], world), 2)
        elif call and isinstance(call.arguments, dict) and call.arguments.get("answer_to"):
            if applied.code not in ("turn-ended", "chain-budget") and (applied.code or applied.events):
                applied.expect(self._verdict(db, db.asks[number(call.arguments["answer_to"])], world), 2)
        elif job.work == "decide" and job.args[1][0] == "d":
            self._judge_decision(applied, db.intents[number(job.args[1])], job.args[2], world)
        for event in applied.events:
            if event.kind == "request" and event.about and event.actor_kind == "human":
                self.responses[event.about] = event.id
        for intent in applied.moved("intents", "refused"):
            if intent.answer_to and applied.after.asks[intent.answer_to].unsettled:
                self.failed[intent.answer_to] = intent.id
        for ask in applied.moved("asks", "answered", "superseded", "withdrawn"):
            self.failed.pop(ask.id, None)
            self.responses.pop(ask.id, None)

    def check(self, world: World) -> None:
        db = world.db
        wanted = {f"d{id}" for id in self.failed.values()}
        wanted |= {f"d{row.id}" for row in db.intents.values() if row.state == "uncertain"}
        wanted |= {f"i{row.id}" for row in db.admissions.values() if row.state == "needs-repair"}
        wanted |= {f"l{db.events[row.event].chain}" for row in db.admissions.values() if row.state == "halted"}
        wanted |= {f"o{row.id}" for row in db.outbox.values() if row.state == "unknown-outcome"}
        listed = {repair.id for repair in world.kernel.repairs()}
        require(listed == wanted, _REPAIRS, f"The repairs are {sorted(listed)}, not {sorted(wanted)}.")

    def _verdict(self, db: DatabaseState, ask: Any, world: World) -> str | None:
        if ask.state != "open":
            return "answer-pending" if ask.state == "answering" else "ask-not-open"
        return world.oracle(AssignmentsOracle).verdict(db, db.assignments[ask.session], wakes=True)

    def _judge_decision(self, applied: AppliedJob, intent: Any, decision: str, world: World) -> None:
        db, state = applied.before, applied.after.intents[intent.id].state
        if intent.state == "uncertain":
            if decision == "retry" and intent.answer_to and not db.asks[intent.answer_to].unsettled:
                return applied.expect("ask-not-open", 2)
            wakes = intent.primitive != "inject" and db.assignments[intent.session].state not in IN_SLOT
            full = decision == "retry" and wakes and db.free_slots <= 0
            applied.expect("assignment-capacity" if full else None, 1)
            require(full or state == ("pending" if decision == "retry" else "superseded"), _REPAIRS, f"It is {state}.")
        elif self.failed.get(intent.answer_to) != intent.id:
            require(applied.code in ("repair-closed", "answer-pending"), _REPAIRS, "A closed repair was decided.")
        else:
            ask = db.asks[intent.answer_to]
            applied.expect(self._verdict(db, ask, world) if decision == "retry" else None, _REPAIRS)
            if not applied.code:
                del self.failed[ask.id]
                wanted = [(ask.id, db.events[self.responses.get(ask.id, intent.request)].text)] * (decision == "retry")
                sent = [(event.about, event.text) for event in applied.events]
                require(sent == wanted, _REPAIRS, "A retry sends the latest Human response, and nothing else does.")
        return None
