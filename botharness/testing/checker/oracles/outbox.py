"""The Outbox: when a send may be made or made again, and what each outcome leads to."""

import json
from typing import Any

from attrs import define, field

from ....kernel.effects import Send
from ....providers.protocol import SendAccepted, SendOutcome, SendRefused, SendUnknown
from ..jobs import AppliedJob
from ..snapshots import DatabaseState, number
from ..steps import Violation, require
from ..world import Oracle, World

GIVE_UP_SECONDS = 86_400.0

_OUTCOMES = "An Outbox Intent goes where the provider's answer sends it."


@define
class ExpectedSend:
    """An unfinished Outbox Intent. The fields after `sent` are about its next part."""

    state: str = "pending"
    approved: bool = False
    keys: list[str] = field(factory=list, repr=False)
    sent: int = 0
    first_at: float | None = None
    not_before: float = 0.0
    in_doubt: bool = False


@define
class OutboxOracle(Oracle):
    """The oracle of the Outbox. It follows what the provider answers."""

    sends: dict[int, ExpectedSend] = field(factory=dict)

    def see(self, applied: AppliedJob, world: World) -> None:
        job, db, now = applied.job, applied.after, world.state.now
        if applied.code or (not db.outbox and not applied.events):
            return
        told: list[int] = []
        for row in applied.added("outbox"):
            self.sends[row.id] = ExpectedSend()
            is_reply = db.events[row.event].reply_to
            require(is_reply or _is_granted(db, row), 11, f"o{row.id} was queued with no Service Grant.")
        for event in applied.events:
            if event.kind == "message" and event.placed and "message_id" not in (event.detail or ""):
                require(any(row.event == event.id for row in db.outbox.values()), 11, f"e{event.id} was not queued.")
        if job.work == "outbox.settle":
            self._settle(db, db.outbox[job.args[0]], job.args[1], job.args[2], now, told)
        elif job.work == "router.recover":
            for id in [id for id, expected in self.sends.items() if expected.state == "in-flight"]:
                self._settle(db, db.outbox[id], SendUnknown(""), 0, now, told)
        elif job.work == "kernel.decide" and job.args[1][0] == "o":
            self._decide(number(job.args[1]), job.args[2])
        elif job.work == "kernel.fence_copy":
            for expected in self.sends.values():
                expected.approved &= expected.state == "unknown-outcome"
        elif job.work == "kernel.seal":
            self._follow_seal(applied, world, told)
        undelivered = [event.about for event in applied.events if event.kind == "undelivered"]
        promise = "The Orchestrator learns of each send that failed for good, and of no other."
        if sorted(undelivered) != sorted(told):
            heard, owed = (_listed(db, events) for events in (undelivered, told))
            raise Violation(promise, f"It was told that {heard} failed, and should be told that {owed} did.")
        for id, expected in list(self.sends.items()):
            state = db.outbox[id].state
            state = "pending" if state == "backoff" else state
            require(state == expected.state, _OUTCOMES, f"o{id} is {state}, and should be {expected.state}.")
            if state in ("accepted", "failed", "cancelled"):
                del self.sends[id]

    def check(self, world: World) -> None:
        if not world.is_settled:
            return
        moving = {send.intent for send in world.state.sends}
        busy = {world.db.outbox[id].conversation for id in moving}
        for id, expected in self.sends.items():
            row = world.db.outbox[id]
            require(expected.state != "in-flight" or id in moving, 10, f"o{id} is in flight, and no send is under way.")
            if expected.state == "pending" and row.account in world.connected:
                waits = expected.not_before and world.state.alarm
                require(row.conversation in busy or waits, 10, f"Nothing will send o{id}.")
                busy.add(row.conversation)

    def _settle(
        self, db: DatabaseState, row: Any, outcome: SendOutcome, chars: int, now: float, told: list[int]
    ) -> None:
        expected = self.sends[row.id]
        age = now - (expected.first_at or now)
        if isinstance(outcome, SendAccepted):
            sent = expected.sent + chars
            state = "accepted" if sent == len(db.events[row.event].text) else "pending"
            self.sends[row.id] = ExpectedSend(state, expected.approved, expected.keys, sent)
            known = any(key.event == row.event for key in db.idempotency_keys)
            require(known, _OUTCOMES, f"The provider's id for o{row.id} was not kept, so a quote of it is lost.")
        elif isinstance(outcome, SendRefused):
            if outcome.temporary and age < GIVE_UP_SECONDS:
                expected.state, expected.not_before = "pending", now + (outcome.retry_after or 0.25)
            else:
                expected.state = "unknown-outcome" if expected.in_doubt else "failed"
                told += [row.event] * (not expected.in_doubt)
        else:
            expected.in_doubt, expected.not_before = True, now + 0.25
            expected.state = "pending" if _is_covered(db, row, age, share=0.9) else "unknown-outcome"

    def _decide(self, id: int, decision: str) -> None:
        expected = self.sends[id]
        # A retry may reuse the key: if the provider still knows it, so much the better.
        keys = expected.keys[:-1] if expected.first_at else expected.keys
        self.sends[id] = ExpectedSend("pending" if decision == "retry" else "cancelled", True, keys, expected.sent)

    def _follow_seal(self, applied: AppliedJob, world: World, told: list[int]) -> None:
        db, now = applied.after, world.state.now
        for row in applied.moved("outbox", "cancelled", "unknown-outcome"):
            expected = self.sends[row.id]
            if row.state == "cancelled":
                require(not _is_wanted(db, row), _OUTCOMES, f"o{row.id} was cancelled for no reason.")
                told += [row.event] * (not _is_recalled(db, row) and not expected.in_doubt)
            else:
                covered = _is_covered(db, row, now - (expected.first_at or now), share=0.9) and _is_wanted(db, row)
                unsafe = (expected.in_doubt and not covered) or (_predates_restore(db, row) and not expected.approved)
                require(unsafe, _OUTCOMES, f"o{row.id} was left to a Human for no reason.")
            expected.state = row.state
        for send in applied.effects:
            if isinstance(send, Send):
                self._judge_send(send, db, world)

    def _judge_send(self, send: Send, db: DatabaseState, world: World) -> None:
        row, expected, now, id = db.outbox[send.intent], self.sends[send.intent], world.state.now, f"o{send.intent}"
        message = db.events[row.event]
        held = world.state.host == "halted" or db.setting("paused") or row.account not in world.connected
        require(not held, "A Host that is paused or closed sends nothing.", f"{id} was sent.")
        require(expected.state == "pending" and now >= expected.not_before, 11, f"{id} was sent again too soon.")
        require(_is_wanted(db, row), 11, f"{id} was sent though it was recalled, or its bot may no longer send it.")
        require(expected.approved or not _predates_restore(db, row), 11, f"{id} may have been sent before the restore.")
        require(send.rest == message.text[expected.sent :], 11, f"{id} repeats or skips a part.")
        if expected.first_at is None:
            require(send.key not in expected.keys, 11, f"Two parts of {id} share a key.")
            expected.first_at, expected.keys = now, [*expected.keys, send.key]
        safe = send.key == expected.keys[-1] and _is_covered(db, row, now - expected.first_at, share=1)
        require(safe or not expected.in_doubt, 11, f"{id} may be posted twice.")
        for other_id, other in self.sends.items():
            ahead = other.state == "in-flight" or (other.state == "pending" and other_id < row.id)
            same_chat = db.outbox[other_id].conversation == row.conversation
            require(not (ahead and same_chat), "The Outbox keeps order within a chat.", f"{id} overtook o{other_id}.")
        parent = db.events.get(message.reply_to)
        route = (parent.thread, json.loads(parent.detail)["message_id"]) if parent else (None, None)
        chat = db.conversations[(parent or message).conversation].name
        went = (send.route.chat_id, send.route.thread_id, send.route.message_id)
        require(went == (chat, *route), "A reply reaches whoever asked.", f"{id} went to {went}.")
        expected.state, expected.not_before = "in-flight", 0.0


def _listed(db: DatabaseState, events: list[int]) -> str:
    return ", ".join(f"o{row.id}" for event in events for row in db.outbox.values() if row.event == event) or "nothing"


def _is_covered(db: DatabaseState, row: Any, age: float, *, share: float) -> bool:
    return bool(age < (db.accounts[row.account].window or 0) * share)


def _is_recalled(db: DatabaseState, row: Any) -> bool:
    return bool((parent := db.events[row.event].reply_to) and db.is_recalled(parent))


def _is_granted(db: DatabaseState, row: Any) -> bool:
    grant = db.service_grants.get(row.service_grant)
    return bool(grant and not grant.revoked and grant.conversation == row.conversation)


def _is_wanted(db: DatabaseState, row: Any) -> bool:
    account = db.accounts[row.account]
    if db.bots[row.bot].removed:
        return False
    if db.events[row.event].reply_to:
        return bool(account.replies and not _is_recalled(db, row))
    return bool(account.sends and _is_granted(db, row))


def _predates_restore(db: DatabaseState, row: Any) -> bool:
    return bool(db.events[row.event].chain <= db.setting("restored_at_id"))
