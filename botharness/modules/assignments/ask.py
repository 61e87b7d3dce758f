"""The row behind the ask machine. Its id is that of the ask's Source Event."""

from typing import TYPE_CHECKING, Any

from attrs import define, field, frozen

from ...errors import Refused
from ...kernel.events import Provenance
from ...machines.ask import ASK, UNSETTLED, AskModel
from ...store.rows import Row
from ...values import ids
from ...values.items import Actor, ActorKind
from .intent import Intent

if TYPE_CHECKING:
    from .runtime import Assignments

SCHEMA = """
CREATE TABLE asks (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    session INTEGER NOT NULL, failure INTEGER, human_response INTEGER, unsettled INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX asks_one_unsettled ON asks (session) WHERE unsettled;
CREATE INDEX asks_open ON asks (bot) WHERE state = 'open';
CREATE INDEX asks_failed ON asks (failure) WHERE unsettled AND failure IS NOT NULL;
"""


@frozen
class RepairDecision:
    """The cue of a Human's `retry` or `dismiss`."""

    intent: Intent
    actor: Actor


@define(eq=False, kw_only=True)
class AskRow(Row, AskModel):
    """`failure` is the intent of a failed answer, listed as a repair. `human_response` is the latest Human's answer."""

    lifecycle = ASK
    derived = ("unsettled",)

    runtime: "Assignments" = field(repr=False)
    session: int
    failure: int | None = None
    human_response: int | None = None

    def derive(self) -> tuple[bool]:
        return (self.state in UNSETTLED,)

    def refusal(self, code: str, cue: Any) -> Refused:
        ask_id = f"{ids.EVENT}{self.id}"
        if code == "answer-pending":
            return Refused(code, f"An answer to {ask_id} is already on its way. Do not answer it again.")
        if code == "ask-not-open":
            return not_open(f"{ask_id} is {self.state}", self.runtime.rows[self.session].ask_id)
        return Row.refusal(self, code, cue)

    # Guards

    def is_failed_intent(self, cue: RepairDecision) -> bool:
        return cue.intent.id == self.failure

    # Actions

    def note_response(self, intent: Intent) -> None:
        if self._answered_by(intent) == ActorKind.HUMAN:
            self.human_response = intent.request

    def retract_attention(self, intent: Intent | None) -> None:
        own = intent is not None and self._answered_by(intent) == ActorKind.BOT
        self.runtime.inbox.retract(self.bot, self.id, by_orchestrator=own)
        if intent and self.failure:
            self.runtime.intents[self.failure].retract_notice(by_orchestrator=own)

    def list_failure(self, intent: Intent) -> None:
        self.failure = intent.id

    def unlist_failure(self, cue: object) -> None:
        self.failure = None

    def answer_again(self, cue: RepairDecision) -> None:
        events = self.runtime.events
        text = events[self.human_response or cue.intent.request].text
        self.runtime.answer(self, cue.actor, text, Provenance.after(events[self.id]))

    def _answered_by(self, intent: Intent) -> str:
        return self.runtime.events[intent.request].actor_kind


def not_open(problem: str, current: int | None) -> Refused:
    ask_id = ids.public(ids.EVENT, current)
    advice = f"Its open ask is {ask_id}; answer that." if ask_id else "It has no open ask; leave out answer_to."
    return Refused(
        "ask-not-open", f"{problem}, so the Assignment takes no answer to it. {advice}", details={"ask_id": ask_id}
    )
