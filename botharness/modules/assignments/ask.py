"""The row behind the ask machine. Its id is that of the ask's Source Event."""

from typing import TYPE_CHECKING, ClassVar

from attrs import define

from ...errors import Refused
from ...kernel.events import Provenance
from ...kernel.rows import Outline, Row
from ...machines import Refusal
from ...machines.ask import ANSWERING, ASK, OPEN, UNSETTLED, AskModel, RepairDecision
from ...machines.delivery import DeliveryModel
from ...values import ids
from ...values.items import Actor, ActorKind

if TYPE_CHECKING:
    from .runtime import Assignments


@define(kw_only=True)
class AskRow(Row, AskModel):
    """An Assignment's question, and how far its answer has come.

    `failure` is the intent of a failed answer, listed as a repair. `human_response` is the latest Human's answer.
    """

    lifecycle = ASK
    table_name = "asks"
    prefix = ids.EVENT
    derived = ("unsettled",)
    outline = Outline(
        span="open ask",
        awaits={OPEN: "waiting for an answer", ANSWERING: "its answer is on its way to the engine"},
        event="id",
    )
    module: ClassVar["Assignments"]

    scope: int
    session: int
    failure: int | None = None
    human_response: int | None = None

    @property
    def unsettled(self) -> bool:
        return self.state in UNSETTLED

    def root_of(self, payload: object) -> int | None:
        return payload.root if isinstance(payload, Row) else self.root

    def failure_reason(self) -> str | None:
        return self.module.intents[self.failure].failure_reason() if self.state == OPEN and self.failure else None

    def refusal(self, rule: Refusal, trigger: str) -> Refused:
        if rule.code == "answer-pending":
            return Refused(rule.code, f"An answer to {self.public_id} is already on its way. Do not answer it again.")
        if rule.code == "ask-not-open":
            return not_open(f"{self.public_id} is {self.state}", self.module.assignments[self.session].ask_id)
        return Row.refusal(self, rule, trigger)

    # Guards

    def is_failed_intent(self, decision: RepairDecision) -> bool:
        return decision.intent.id == self.failure

    # Actions

    def note_response(self, intent: DeliveryModel) -> None:
        if self._answered_by(intent) == ActorKind.HUMAN:
            self.human_response = intent.request

    def retract_as_answered(self, intent: DeliveryModel) -> None:
        own = self._answered_by(intent) == ActorKind.BOT
        self.module.inbox.retract(self.bot, self.id, by_orchestrator=own)
        if self.failure:
            self.module.intents[self.failure].retract_notice(by_orchestrator=own)

    def retract_attention(self) -> None:
        self.module.inbox.retract(self.bot, self.id, by_orchestrator=False)

    def list_failure(self, intent: DeliveryModel) -> None:
        self.failure = intent.id

    def unlist_failure(self) -> None:
        self.failure = None

    def answer_again(self, decision: RepairDecision) -> None:
        events = self.module.events
        text = events[self.human_response or decision.intent.request].text
        self.module.send_answer(self, Actor(decision.human, ActorKind.HUMAN), text, Provenance.after(events[self.id]))

    def _answered_by(self, intent: DeliveryModel) -> str:
        return self.module.events[intent.request].actor_kind


def not_open(problem: str, current: int | None) -> Refused:
    ask_id = ids.public(ids.EVENT, current)
    advice = f"Its open ask is {ask_id}; answer that." if ask_id else "It has no open ask; leave out answer_to."
    return Refused(
        "ask-not-open", f"{problem}, so the Assignment takes no answer to it. {advice}", details={"ask_id": ask_id}
    )
