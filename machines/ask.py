"""The settlement of an ask, from the Assignment's question to the engine's taking its answer.

An answer that is merely stored may still fail to arrive, so ANSWERING lasts until acceptance, and
falls back to OPEN otherwise. An answer's intent names its ask and fires on no other, so
an older answer cannot settle a newer ask. Time, restarts and other messages never close one.
"""

from enum import StrEnum
from typing import Protocol

from attrs import frozen

from .delivery import DeliveryModel
from .lifecycle import STAY, Edge, Ignore, Lifecycle, Refusal, Stateful, Trigger


class Settlement(StrEnum):
    """The states of an ask."""

    OPEN = "open"
    ANSWERING = "answering"
    ANSWERED = "answered"
    SUPERSEDED = "superseded"
    WITHDRAWN = "withdrawn"


OPEN, ANSWERING, ANSWERED, SUPERSEDED, WITHDRAWN = Settlement
UNSETTLED = (OPEN, ANSWERING)
SETTLED = (ANSWERED, SUPERSEDED, WITHDRAWN)


@frozen
class RepairDecision:
    """A Human's decision on the answer that failed."""

    intent: DeliveryModel
    human: str


ANSWER, ACCEPT = Trigger[DeliveryModel]("answer"), Trigger[DeliveryModel]("accept")
FAIL, DOUBT = Trigger[DeliveryModel]("fail"), Trigger[DeliveryModel]("doubt")
RETRY, DISMISS = Trigger[RepairDecision]("retry"), Trigger[RepairDecision]("dismiss")


class AskModel(Stateful, Protocol):
    """The guards and actions that the table names."""

    def is_failed_intent(self, decision: RepairDecision) -> bool:
        """Is this the failed answer that is listed as a repair?"""

    def note_response(self, intent: DeliveryModel) -> None: ...
    def retract_as_answered(self, intent: DeliveryModel) -> None: ...
    def retract_attention(self) -> None: ...
    def list_failure(self, intent: DeliveryModel) -> None: ...
    def unlist_failure(self) -> None: ...
    def answer_again(self, decision: RepairDecision) -> None: ...


# fmt: off
ASK = Lifecycle(
    "ask", states=Settlement, initial=OPEN, final=SETTLED, model=AskModel,
    rules=[
        Edge(ANSWER,      OPEN,      ANSWERING, then=("note_response", "retract_as_answered")),
        Refusal(ANSWER,   ANSWERING, "answer-pending"),
        Refusal(ANSWER,   SETTLED,   "ask-not-open"),

        # What became of the answer.
        Edge(ACCEPT,      ANSWERING, ANSWERED),
        Edge(FAIL,        ANSWERING, OPEN,      then="list_failure"),
        Edge(DOUBT,       ANSWERING, OPEN),
        Ignore((ACCEPT, FAIL, DOUBT), (OPEN, *SETTLED)),

        # A newer ask supersedes it; a terminal report or a stop withdraws it.
        Edge("supersede", OPEN,      SUPERSEDED, then="retract_attention"),
        Edge("supersede", ANSWERING, SUPERSEDED),
        Edge("withdraw",  OPEN,      WITHDRAWN,  then="retract_attention"),
        Edge("withdraw",  ANSWERING, WITHDRAWN),
        Ignore(("supersede", "withdraw"), SETTLED),

        # A Human decides a failed answer, once.
        Edge(RETRY,       OPEN,      STAY, when="is_failed_intent", then=("answer_again", "unlist_failure")),
        Refusal(RETRY,    ANSWERING, "answer-pending"),
        Refusal(RETRY,    (OPEN, *SETTLED), "repair-closed"),
        Edge(DISMISS,     UNSETTLED, STAY, when="is_failed_intent", then="unlist_failure"),
        Refusal(DISMISS,  (*UNSETTLED, *SETTLED), "repair-closed"),
    ],
)
# fmt: on
