"""The row behind the delivery machine."""

from typing import TYPE_CHECKING

from attrs import define, field

from ...engines.protocol import Delivery, Primitive
from ...kernel.events import as_item
from ...machines.delivery import DELIVERY, REFUSED, UNFINISHED, DeliveryModel
from ...machines.liveness import FENCED
from ...store.rows import Row
from ...values import ids
from ...values.items import NoticeKind

if TYPE_CHECKING:
    from .assignment import Assignment
    from .runtime import Assignments

MAX_SENDS = 5

SCHEMA = """
CREATE TABLE intents (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    session INTEGER NOT NULL, request INTEGER NOT NULL, answer_to INTEGER, primitive TEXT NOT NULL,
    sends INTEGER NOT NULL, notice INTEGER, unfinished INTEGER NOT NULL
) STRICT;
CREATE INDEX intents_by_session ON intents (session);
CREATE INDEX intents_unfinished ON intents (session, state) WHERE unfinished;
CREATE UNIQUE INDEX intents_one_in_flight ON intents (session) WHERE state = 'sending';
"""


@define(eq=False, kw_only=True)
class Intent(Row, DeliveryModel):
    """`request` is the Source Event that it carries. The liveness machine chooses its `primitive`.

    `notice` is the one that told of its failure.
    """

    lifecycle = DELIVERY
    derived = ("unfinished",)

    runtime: "Assignments" = field(repr=False)
    session: int
    request: int
    answer_to: int | None
    primitive: str = ""
    sends: int = 0
    notice: int | None = None

    @property
    def assignment(self) -> "Assignment":
        return self.runtime.rows[self.session]

    @property
    def wakes(self) -> bool:
        return self.primitive != Primitive.INJECT

    def derive(self) -> tuple[bool]:
        return (self.state in UNFINISHED,)

    def queue(self, primitive: str) -> None:
        self.primitive = primitive
        self.runtime.unfinished_intents.add(self)
        self.runtime.stirred[self.session] = None

    def is_still_owed(self) -> bool:
        """Whether it is proven not to have arrived, and its Orchestrator has not heard so and sent another."""
        if self.state != REFUSED:
            return False
        sql = "SELECT 1 FROM intents WHERE session = ? AND id > ? AND state <> 'refused' AND primitive <> 'inject'"
        heard = any(not notice.fresh for notice in self.runtime.inbox.of_event(self.notice or 0, self.bot))
        return not (heard and self.store.all(f"{sql} LIMIT 1", (self.session, self.notice)))

    def retract_notice(self, *, by_orchestrator: bool) -> None:
        """The failure is being made good, so it would mislead an Orchestrator that has yet to hear of it."""
        self.runtime.inbox.retract(self.bot, self.notice or 0, by_orchestrator=by_orchestrator)

    # Guards

    def is_held(self, cue: object) -> bool:
        return self.runtime.halted or bool(self.store.setting("paused"))

    def is_fenced(self, cue: object) -> bool:
        return self.assignment.state in FENCED

    def may_resend(self, cue: object) -> bool:
        return self.sends < (1 if self.answer_to else MAX_SENDS)

    # Actions

    def deliver(self, cue: object) -> None:
        self.sends += 1
        request = as_item(self.runtime.events[self.request])
        delivery = Delivery(f"{ids.INTENT}{self.id}", Primitive(self.primitive), (request,))
        self.store.effects.append(self.runtime.registry.snapshots.deliver(self.session, delivery))

    def settle_ask(self, cue: object) -> None:
        self._fire_ask("accept")

    def fail_ask(self, cue: object) -> None:
        self._fire_ask("fail")

    def doubt_ask(self, cue: object) -> None:
        self._fire_ask("doubt")

    def confirm_wake(self, cue: object) -> None:
        if self.wakes:
            self.assignment.fire("accept", self)

    def undo_wake(self, cue: object) -> None:
        self.assignment.fire("undo_wake", self)

    def mark_error(self, cue: object) -> None:
        self.assignment.failed = True
        self.assignment.save()

    def notify(self, reason: str) -> None:
        self.notice = self.assignment.notify(NoticeKind.DELIVERY_FAILED, self.request, reason)

    def wake_again(self, cue: object) -> None:
        self.sends = 0
        self.retract_notice(by_orchestrator=False)
        self._fire_ask("answer")
        if self.wakes:
            self.assignment.fire("retry", self)
        self.runtime.stirred[self.session] = None

    def _fire_ask(self, trigger: str) -> None:
        if self.answer_to:
            self.runtime.asks[self.answer_to].fire(trigger, self)
