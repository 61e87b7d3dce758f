"""The settlement of an ask, from the Assignment's question to the engine's taking its answer.

An answer that is merely stored may still fail to arrive, so ANSWERING lasts until acceptance, and
falls back to OPEN otherwise. An answer's intent names its ask and fires on no other, so
an older answer cannot settle a newer ask. Time, restarts and other messages never close one.
"""

from enum import StrEnum
from typing import Any, Protocol

from .lifecycle import STAY, Edge, Ignore, Lifecycle, Model, Refusal


class Settlement(StrEnum):
    OPEN = "open"
    ANSWERING = "answering"
    ANSWERED = "answered"
    SUPERSEDED = "superseded"
    WITHDRAWN = "withdrawn"


OPEN, ANSWERING, ANSWERED, SUPERSEDED, WITHDRAWN = Settlement
UNSETTLED = (OPEN, ANSWERING)
SETTLED = (ANSWERED, SUPERSEDED, WITHDRAWN)


class AskModel(Model, Protocol):
    def is_failed_intent(self, cue: Any) -> bool:
        """Is this the failed answer that is listed as a repair?"""

    def note_response(self, cue: Any) -> None: ...
    def retract_attention(self, cue: Any) -> None: ...
    def list_failure(self, cue: Any) -> None: ...
    def unlist_failure(self, cue: Any) -> None: ...
    def answer_again(self, cue: Any) -> None: ...


# fmt: off
ASK = Lifecycle(
    "ask", states=Settlement, initial=OPEN, final=SETTLED, model=AskModel,
    rules=[
        Edge("answer",     OPEN,      ANSWERING, then=("note_response", "retract_attention")),
        Refusal("answer",  ANSWERING, "answer-pending"),
        Refusal("answer",  SETTLED,   "ask-not-open"),

        # What became of the answer.
        Edge("accept",     ANSWERING, ANSWERED),
        Edge("fail",       ANSWERING, OPEN,      then="list_failure"),
        Edge("doubt",      ANSWERING, OPEN),

        # A newer ask supersedes it; a terminal report or a stop withdraws it.
        Edge("supersede",  OPEN,      SUPERSEDED, then="retract_attention"),
        Edge("supersede",  ANSWERING, SUPERSEDED),
        Edge("withdraw",   OPEN,      WITHDRAWN,  then="retract_attention"),
        Edge("withdraw",   ANSWERING, WITHDRAWN),
        Ignore(("accept", "fail", "doubt", "supersede", "withdraw"), Settlement),

        # A Human decides a failed answer, once.
        Edge("retry",      OPEN,      STAY, when="is_failed_intent", then=("answer_again", "unlist_failure")),
        Refusal("retry",   ANSWERING, "answer-pending"),
        Edge("dismiss",    UNSETTLED, STAY, when="is_failed_intent", then="unlist_failure"),
        Refusal(("retry", "dismiss"), Settlement, "repair-closed"),
    ],
)
# fmt: on
