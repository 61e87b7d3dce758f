"""Repairs: all that waits for a Human's decision. They are a view of the machines' states, not a second list."""

from enum import StrEnum
from typing import Literal

from attrs import evolve, frozen

from ..errors import Refused
from ..machines.delivery import REFUSED, UNCERTAIN
from ..modules.assignments.ask import RepairDecision
from ..modules.assignments.intent import Intent
from ..modules.assignments.runtime import Assignments
from ..modules.inbox.admission import Admission
from ..modules.inbox.inbox import Inbox
from ..modules.messaging.outbox import Outbox, OutboxIntent
from ..modules.registry.bots import Bots
from ..store.store import Store
from ..values import ids
from ..values.items import Actor
from ..values.text import clip


class RepairKind(StrEnum):
    NEEDS_REPAIR = "needs-repair"
    """An Inbox item failed in every attempt."""
    DELIVERY_FAILED = "delivery-failed"
    """An answer did not reach its Assignment, and the ask is still unsettled."""
    UNCERTAIN = "uncertain"
    """Nobody can tell whether a request reached its Assignment."""
    UNKNOWN_OUTCOME = "unknown-outcome"
    """Nobody can tell whether a provider posted a message."""
    LOOP_LIMIT = "loop-limit"
    """A loop limit stopped a chain. One repair stands for all of that chain that is stopped."""


@frozen(kw_only=True)
class Repair:
    """`event_id` is the item or request in question, and `text` says what went wrong."""

    id: str
    kind: RepairKind
    bot: str
    event_id: str
    root_id: str
    text: str
    session_id: str | None = None
    ask_id: str | None = None


class Repairs:
    def __init__(self, store: Store, bots: Bots, inbox: Inbox, assignments: Assignments, outbox: Outbox) -> None:
        self._store = store
        self._bots = bots
        self._inbox = inbox
        self._assignments = assignments
        self._outbox = outbox

    def open(self) -> list[Repair]:
        repairs = [
            *map(self._of_item, self._inbox.needing_repair()),
            *map(self._of_intent, self._assignments.needing_repair()),
            *map(self._of_send, self._outbox.needing_repair()),
            *(self._of_chain(*pair) for pair in self._inbox.halted().items()),
        ]
        return sorted(repairs, key=lambda repair: int(repair.id[1:]))

    def decide(self, actor: Actor, repair_id: str, decision: Literal["retry", "dismiss"]) -> None:
        if admission := self._inbox.admissions.get(ids.number(ids.ADMISSION, repair_id)):
            admission.fire(decision)
        elif intent := self._assignments.intents.get(ids.number(ids.INTENT, repair_id)):
            ask = self._assignments.asks.get(intent.answer_to or 0)
            if ask and intent.state == REFUSED:
                ask.fire(decision, RepairDecision(intent, actor))
            else:
                intent.fire(decision)
        elif send := self._outbox.get(repair_id):
            send.fire(decision)
        elif halted := self._inbox.halted().get(ids.number(ids.CHAIN, repair_id)):
            for admission in halted:
                admission.fire(decision)
        else:
            raise Refused("not-found", f"There is no repair {clip(repair_id, 80)!r}. List the repairs to find its id.")
        self._store.audit(actor.id, f"{decision}_repair", repair_id)

    def _of_item(self, admission: Admission) -> Repair:
        return Repair(
            id=f"{ids.ADMISSION}{admission.id}",
            kind=RepairKind.NEEDS_REPAIR,
            bot=self._bots[admission.bot].name,
            event_id=f"{ids.EVENT}{admission.event}",
            root_id=f"{ids.EVENT}{admission.root}",
            text=f"The Orchestrator failed at this item: {admission.reason}",
            session_id=ids.public(ids.SESSION, admission.session),
        )

    def _of_intent(self, intent: Intent) -> Repair:
        return Repair(
            id=f"{ids.INTENT}{intent.id}",
            kind=RepairKind.UNCERTAIN if intent.state == UNCERTAIN else RepairKind.DELIVERY_FAILED,
            bot=self._bots[intent.bot].name,
            event_id=f"{ids.EVENT}{intent.request}",
            root_id=f"{ids.EVENT}{intent.root}",
            text=self._assignments.events[intent.notice or 0].text,
            session_id=f"{ids.SESSION}{intent.session}",
            ask_id=ids.public(ids.EVENT, intent.answer_to),
        )

    def _of_send(self, send: OutboxIntent) -> Repair:
        chat, said = self._outbox.conversations[send.conversation].title, clip(send.message.text, 80)
        why = send.reason or "the profile that this one was restored from may have sent it"
        return Repair(
            id=f"{ids.OUTBOX}{send.id}",
            kind=RepairKind.UNKNOWN_OUTCOME,
            bot=self._bots[send.bot].name,
            event_id=f"{ids.EVENT}{send.event}",
            root_id=f"{ids.EVENT}{send.root}",
            text=f"The message {said!r} may or may not have been posted in {chat!r} ({why}). Retry if it is not there.",
        )

    def _of_chain(self, chain: int, halted: list[Admission]) -> Repair:
        text = f"{len(halted)} item(s) were stopped by {halted[0].reason}. Retry to let the work go on."
        return evolve(self._of_item(halted[0]), id=f"{ids.CHAIN}{chain}", kind=RepairKind.LOOP_LIMIT, text=text)
