"""A Delivery Intent: one request on its way into an Assignment's Session.

The Host's database and the engine's log cannot commit together, so the intent is stored first and
sent under its own id. If the send breaks off, the engine's log decides: found, missed or in doubt.
A Session's intents are sent one at a time, oldest first.
"""

from enum import StrEnum
from typing import Protocol

from .lifecycle import Edge, Ignore, Lifecycle, Refusal, Stateful, Trigger


class Acceptance(StrEnum):
    """The states of a Delivery Intent."""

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
ARRIVED = (ACCEPTED, ENTERED, STRANDED)
GIVEN_UP = (REFUSED, SUPERSEDED)
UNFINISHED = (PENDING, SENDING, ACCEPTED, UNCERTAIN)

FAIL, MISS, DOUBT = Trigger[str]("fail"), Trigger[str]("miss"), Trigger[str]("doubt")  # Each with its reason.


class DeliveryModel(Stateful, Protocol):
    """An intent. It is also the payload of the triggers that it fires on its ask and its Assignment."""

    id: int
    root: int | None
    request: int

    def queue(self, primitive: str) -> None: ...

    def host_works(self) -> bool:
        """Is the Host running, or in the grace of its closing?"""

    def is_fenced(self) -> bool:
        """Has a stop been recorded for the Session?"""

    def may_resend(self) -> bool:
        """Has it sends left? An answer has only one, and a forgotten request none."""

    def deliver(self) -> None: ...
    def settle_ask(self) -> None: ...
    def confirm_wake(self) -> None: ...
    def fail_ask(self) -> None: ...
    def doubt_ask(self) -> None: ...
    def notify(self, reason: str) -> None: ...
    def undo_wake(self) -> None: ...
    def mark_error(self) -> None: ...
    def wake_again(self) -> None: ...
    def move_queue(self) -> None: ...


# fmt: off
DELIVERY = Lifecycle(
    "delivery", states=Acceptance, initial=PENDING, final=(ENTERED, *GIVEN_UP), model=DeliveryModel,
    on_enter={(PENDING, ACCEPTED, REFUSED): "move_queue"},
    rules=[
        Edge("send",      PENDING,  SENDING,    when="host_works", then="deliver"),
        Ignore("send",    UNSENT),
        Edge("accept",    UNSENT,   ACCEPTED,   then=("settle_ask", "confirm_wake")),

        # Once a stop is recorded, nobody needs to hear that a send did not arrive.
        Edge((FAIL, MISS, DOUBT), SENDING,      SUPERSEDED, when="is_fenced"),
        Edge("supersede", (PENDING, UNCERTAIN), SUPERSEDED),
        Ignore("supersede", (SENDING, *ARRIVED, *GIVEN_UP)),

        # fail: the engine proved that it refused. miss and doubt: what its log says after a break.
        Edge(FAIL,        UNSENT,   REFUSED,    then=("fail_ask", "notify", "undo_wake")),
        Edge(MISS,        SENDING,  PENDING,    when="may_resend"),
        Edge(MISS,        SENDING,  REFUSED,    then=("fail_ask", "notify", "mark_error")),
        Ignore(MISS,      PENDING),
        Edge(DOUBT,       UNSENT,   UNCERTAIN,  then=("doubt_ask", "notify", "mark_error")),
        Ignore(("send", "accept", FAIL, MISS, DOUBT), (*ARRIVED, UNCERTAIN, *GIVEN_UP)),

        # Stranded: its run ended before its turn. It leads the turn that resumes the Session.
        Edge("enter",     (ACCEPTED, STRANDED), ENTERED),
        Edge("strand",    ACCEPTED, STRANDED),
        Ignore("strand",  STRANDED),
        Ignore(("enter", "strand"), (*UNSENT, ENTERED, UNCERTAIN, *GIVEN_UP)),

        # A Human decides. A retry keeps the id, so the engine cannot take it twice.
        Edge("retry",     UNCERTAIN, PENDING,   then="wake_again"),
        Edge("dismiss",   UNCERTAIN, SUPERSEDED),
        Refusal(("retry", "dismiss"), (*UNSENT, *ARRIVED, *GIVEN_UP), "repair-closed"),
    ],
)
# fmt: on
