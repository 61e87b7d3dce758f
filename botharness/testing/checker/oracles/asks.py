"""Answers, and the repairs of deliveries. How an ask's state follows from the facts is a stored invariant."""

from typing import Any

from attrs import define, field

from ..jobs import AppliedJob
from ..snapshots import number
from ..steps import Violation, require
from ..world import Oracle, World

_FOR_A_HUMAN = ("uncertain", "needs-repair", "halted", "unknown-outcome")
_REPAIRS = "What waits for a Human is listed until it is decided, and is decided once."


@define
class AsksOracle(Oracle):
    """The oracle of failed answers, and of the list of repairs."""

    failed: dict[int, int] = field(factory=dict)
    """For each unsettled ask, the failed answer that waits for a Human."""
    responses: dict[int, int] = field(factory=dict)
    """For each unsettled ask, the latest answer of a Human."""

    def see(self, applied: AppliedJob, world: World) -> None:
        job = applied.job
        if job.work == "kernel.decide" and job.args[1][0] == "d" and not applied.code:
            self._judge_decision(applied, applied.before.intents[number(job.args[1])], job.args[2])
        for event in applied.events:
            require(event.kind != "ask" or event.id in applied.after.asks, 2, f"e{event.id} opened no ask.")
            if event.kind == "request" and event.about and event.actor_kind == "human":
                self.responses[event.about] = event.id
        for intent in applied.moved("intents", "refused"):
            if intent.answer_to and applied.after.asks[intent.answer_to].unsettled:
                self.failed[intent.answer_to] = intent.id
        for ask in applied.moved("asks", "answered", "superseded", "withdrawn"):
            self.failed.pop(ask.id, None)
            self.responses.pop(ask.id, None)

    def check(self, world: World) -> None:
        if self.failed or any(
            row.state in _FOR_A_HUMAN
            for name in ("intents", "admissions", "outbox")
            for row in world.db.tables[name].values()
        ):
            self.judge_repairs(world)

    def judge_repairs(self, world: World) -> None:
        db = world.db
        wanted = [
            (f"d{row.id}", "uncertain" if row.state == "uncertain" else "delivery-failed", row, row.request)
            for row in db.intents.values()
            if row.state == "uncertain" or row.id in self.failed.values()
        ]
        wanted += [
            (f"o{row.id}", row.state, row, row.event) for row in db.outbox.values() if row.state == "unknown-outcome"
        ]
        halted: dict[int, Any] = {}
        for row in db.admissions.values():
            if row.state == "needs-repair":
                wanted.append((f"i{row.id}", row.state, row, row.event))
            elif row.state == "halted":
                halted.setdefault(db.events[row.event].chain, row)
        wanted += [(f"l{chain}", "loop-limit", row, row.event) for chain, row in halted.items()]
        wanted.sort(key=lambda each: number(each[0]))
        owed = [(id, kind, db.bots[row.bot].name, f"e{event}", f"e{row.root}") for id, kind, row, event in wanted]
        listed = [(each.id, each.kind, each.bot, each.event_id, each.root_id) for each in world.kernel.repairs()]
        if listed != owed:
            raise Violation(_REPAIRS, f"The repairs are {listed}, not {owed}.")

    def _judge_decision(self, applied: AppliedJob, intent: Any, decision: str) -> None:
        if intent.state == "uncertain":
            state = applied.after.intents[intent.id].state
            require(state == ("pending" if decision == "retry" else "superseded"), _REPAIRS, f"It is {state}.")
        else:
            del self.failed[intent.answer_to]
            response = applied.before.events[self.responses.get(intent.answer_to, intent.request)]
            wanted = [(intent.answer_to, response.text)] * (decision == "retry")
            sent = [(event.about, event.text) for event in applied.events]
            require(sent == wanted, _REPAIRS, "A retry sends the latest Human response, and nothing else does.")
