"""A Delivery Intent: one request on its way into an Assignment's Session.

The Host's database and the engine's log cannot commit together, so the intent is stored first and
sent under its own id. If the send breaks off, the engine's log decides: found, missed or in doubt.
A Session's intents are sent one at a time, oldest first.
"""

from enum import StrEnum
from typing import Any, Protocol

from .lifecycle import Edge, Ignore, Lifecycle, Model, Refusal


class Acceptance(StrEnum):
    PENDING = "pending"
    SENDING = "sending"
    ACCEPTED = "accepted"
    ENTERED = "entered"
    STRANDED = "stranded"
    REFUSED = "refused"
    UNCERTAIN = "uncertain"
    SUPERSEDED = "superseded"


PENDING, SENDING, ACCEPTED, ENTERED, STRANDED, REFUSED, UNCERTAIN, SUPERSEDED = Acceptance
UNSENT = (PENDING, SENDING)
UNFINISHED = (PENDING, SENDING, ACCEPTED, UNCERTAIN)


class DeliveryModel(Model, Protocol):
    def is_held(self, cue: Any) -> bool:
        """Is the profile paused, or the Host past the grace of its closing?"""

    def is_fenced(self, cue: Any) -> bool:
        """Has a stop been recorded for the Session?"""

    def may_resend(self, cue: Any) -> bool:
        """Has it sends left? An answer has only one."""

    def deliver(self, cue: Any) -> None: ...
    def settle_ask(self, cue: Any) -> None: ...
    def confirm_wake(self, cue: Any) -> None: ...
    def fail_ask(self, cue: Any) -> None: ...
    def doubt_ask(self, cue: Any) -> None: ...
    def notify(self, cue: Any) -> None: ...
    def undo_wake(self, cue: Any) -> None: ...
    def mark_error(self, cue: Any) -> None: ...
    def wake_again(self, cue: Any) -> None: ...


# fmt: off
DELIVERY = Lifecycle(
    "delivery", states=Acceptance, initial=PENDING, final=(ENTERED, REFUSED, SUPERSEDED), model=DeliveryModel,
    rules=[
        Edge("send",      PENDING,  SENDING,    unless="is_held", then="deliver"),
        Edge("accept",    UNSENT,   ACCEPTED,   then=("settle_ask", "confirm_wake")),

        # Once a stop is recorded, nobody needs to hear that a send did not arrive.
        Edge(("fail", "miss", "doubt"), SENDING, SUPERSEDED, when="is_fenced"),
        Edge("supersede", (PENDING, UNCERTAIN),  SUPERSEDED),

        # fail: the engine proved that it refused. miss and doubt: what its log says after a break.
        Edge("fail",      UNSENT,   REFUSED,    then=("fail_ask", "notify", "undo_wake")),
        Edge("miss",      SENDING,  PENDING,    when="may_resend"),
        Edge("miss",      SENDING,  REFUSED,    then=("fail_ask", "notify", "mark_error")),
        Edge("doubt",     UNSENT,   UNCERTAIN,  then=("doubt_ask", "notify", "mark_error")),

        # Stranded: its run ended before its turn. It leads the turn that resumes the Session.
        Edge("enter",     (ACCEPTED, STRANDED), ENTERED),
        Edge("strand",    ACCEPTED, STRANDED),
        Ignore(("send", "accept", "fail", "miss", "doubt", "supersede", "enter", "strand"), Acceptance),

        # A Human decides. A retry keeps the id, so the engine cannot take it twice.
        Edge("retry",     UNCERTAIN, PENDING,   then="wake_again"),
        Edge("dismiss",   UNCERTAIN, SUPERSEDED),
        Refusal(("retry", "dismiss"), Acceptance, "repair-closed"),
    ],
)
# fmt: on
