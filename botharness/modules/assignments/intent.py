"""The row behind the delivery machine."""

from typing import TYPE_CHECKING, ClassVar

from attrs import define

from ...engines.protocol import Delivery, Primitive
from ...kernel.rows import Outline, Row
from ...machines import Trigger, ask, liveness
from ...machines import delivery as machine
from ...machines.delivery import DELIVERY, REFUSED, UNFINISHED, DeliveryModel
from ...machines.liveness import FENCED
from ...values import ids
from ...values.items import NoticeKind

if TYPE_CHECKING:
    from .assignment import Assignment
    from .runtime import Assignments

MAX_SENDS = 5


@define(kw_only=True)
class Intent(Row, DeliveryModel):
    """A Delivery Intent: one request on its way into an Assignment's Session.

    `request` is the Source Event that it carries, and `notice` the one that told of its failure. The liveness machine
    chooses its `primitive`.
    """

    lifecycle = DELIVERY
    table_name = "intents"
    prefix = ids.INTENT
    derived = ("unfinished",)
    outline = Outline(
        rests=(*DELIVERY.final, machine.UNCERTAIN, machine.STRANDED),
        awaits={
            machine.PENDING: "waiting to be sent to the engine",
            machine.SENDING: "waiting for the engine to accept it",
            machine.ACCEPTED: "accepted, and waiting for a turn or a step",
            machine.UNCERTAIN: "may or may not have arrived, and waiting for a Human",
        },
        troubles=(REFUSED, machine.UNCERTAIN),
        routine=("send", "accept", "enter"),
        event="request",
    )
    module: ClassVar["Assignments"]

    session: int
    request: int
    answer_to: int | None
    primitive: str = ""
    sends: int = 0
    notice: int | None = None

    @property
    def assignment(self) -> "Assignment":
        return self.module.assignments[self.session]

    @property
    def wakes(self) -> bool:
        return self.primitive != Primitive.INJECT

    @property
    def unfinished(self) -> bool:
        return self.state in UNFINISHED

    def queue(self, primitive: str) -> None:
        """Store it, to be sent after those before it."""
        self.primitive = primitive
        self.move_queue()

    def failure_reason(self) -> str | None:
        return self.module.events[self.notice].text if self.notice else None

    def is_still_owed(self) -> bool:
        """Whether it is proven not to have arrived, and its Orchestrator has not heard so and sent another."""
        if self.state != REFUSED:
            return False
        sql = "SELECT 1 FROM intents WHERE session = ? AND id > ? AND state <> 'refused' AND primitive <> 'inject'"
        notice = self.module.inbox.of_event(self.notice, self.bot)
        heard = notice is not None and not notice.fresh
        return not (heard and self.store.all(f"{sql} LIMIT 1", (self.session, self.notice)))

    def retract_notice(self, *, by_orchestrator: bool) -> None:
        """Take back the news of a failure that is being made good, if its Orchestrator has yet to hear it."""
        self.module.inbox.retract(self.bot, self.notice, by_orchestrator=by_orchestrator)

    # Guards

    def host_works(self) -> bool:
        return self.module.kernel.life.works

    def is_fenced(self) -> bool:
        return self.assignment.state in FENCED

    def may_resend(self) -> bool:
        return self.sends < (1 if self.answer_to else MAX_SENDS) and not self.module.events[self.request].is_blank

    # Actions

    def deliver(self) -> None:
        self.sends += 1
        module, events = self.module, self.module.events
        request, requester = events.item(events[self.request]), events[self.root or 0].actor
        module.witnesses.note_event(self.session, events[self.request])
        delivery = Delivery(self.public_id, Primitive(self.primitive), (request,), requester=requester)
        scope = module.scopes.of(self.bot, self.root)
        self.store.effects.append(module.snapshots.deliver(self.session, scope, delivery))

    def settle_ask(self) -> None:
        self._fire_ask(ask.ACCEPT)

    def fail_ask(self) -> None:
        self._fire_ask(ask.FAIL)

    def doubt_ask(self) -> None:
        self._fire_ask(ask.DOUBT)

    def confirm_wake(self) -> None:
        if self.wakes:
            self.assignment.fire(liveness.ACCEPT, self)

    def undo_wake(self) -> None:
        self.assignment.fire(liveness.UNDO_WAKE, self)

    def mark_error(self) -> None:
        self.assignment.failed = True

    def notify(self, reason: str) -> None:
        self.notice = self.assignment.notify(NoticeKind.DELIVERY_FAILED, self.request, reason)

    def wake_again(self) -> None:
        self.sends = 0
        self.retract_notice(by_orchestrator=False)
        self._fire_ask(ask.ANSWER)
        if self.wakes:
            self.assignment.fire(liveness.RETRY, self)

    def move_queue(self) -> None:
        self.module.dirty[self.session] = None

    def _fire_ask(self, trigger: Trigger[DeliveryModel]) -> None:
        if self.answer_to:
            self.module.asks[self.answer_to].fire(trigger, self)
