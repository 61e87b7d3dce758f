"""An Outbox Intent: one message on its way out through a provider.

No transaction can make an outside call exactly once. A send whose outcome is unknown is repeated
only while the provider's idempotency key makes that safe, and otherwise waits for a Human. A long
text goes in parts, each a round from PENDING to IN_FLIGHT. A chat's intents go one at a time.
"""

from enum import StrEnum
from typing import Any, Protocol

from .lifecycle import Edge, Ignore, Lifecycle, Model, Refusal


class Dispatch(StrEnum):
    PENDING = "pending"
    IN_FLIGHT = "in-flight"
    ACCEPTED = "accepted"
    FAILED = "failed"
    UNKNOWN_OUTCOME = "unknown-outcome"
    CANCELLED = "cancelled"


PENDING, IN_FLIGHT, ACCEPTED, FAILED, UNKNOWN_OUTCOME, CANCELLED = Dispatch


class OutboxModel(Model, Protocol):
    def is_ready(self, cue: Any) -> bool:
        """Is it due, with its provider connected, and the Host neither paused nor closing?"""

    def is_recalled(self, cue: Any) -> bool:
        """Was the message that it replies to recalled?"""

    def is_authorized(self, cue: Any) -> bool:
        """Are its bot, the provider's capability, and its Service Grant if it needs one, all still there?"""

    def predates_restore(self, cue: Any) -> bool:
        """Is it for work that the profile this one was restored from may have finished?"""

    def is_in_doubt(self, cue: Any) -> bool:
        """Did an earlier attempt at this part end unknown?"""

    def may_repeat(self, cue: Any) -> bool:
        """Does the provider's idempotency window still cover this part's first attempt?"""

    def has_time_left(self, cue: Any) -> bool:
        """Is it less than a day since this part's first attempt?"""

    def has_more_parts(self, cue: Any) -> bool: ...

    def attempt(self, cue: Any) -> None: ...
    def note_part(self, cue: Any) -> None: ...
    def note_doubt(self, cue: Any) -> None: ...
    def back_off(self, cue: Any) -> None: ...
    def notify(self, cue: Any) -> None: ...
    def approve(self, cue: Any) -> None: ...


# fmt: off
OUTBOX = Lifecycle(
    "outbox", states=Dispatch, initial=PENDING, final=(ACCEPTED, FAILED, CANCELLED), model=OutboxModel,
    rules=[
        # Everything is checked again just before each attempt.
        Ignore("send",  PENDING,                    unless="is_ready"),
        Edge("send",    PENDING,   CANCELLED,       when="is_recalled"),
        Edge("send",    PENDING,   UNKNOWN_OUTCOME, when="is_in_doubt", unless="is_authorized"),
        Edge("send",    PENDING,   CANCELLED,       unless="is_authorized", then="notify"),
        Edge("send",    PENDING,   UNKNOWN_OUTCOME, when="predates_restore"),
        Edge("send",    PENDING,   UNKNOWN_OUTCOME, when="is_in_doubt", unless="may_repeat"),
        Edge("send",    PENDING,   IN_FLIGHT,       then="attempt"),

        # delay and reject prove that this attempt posted nothing, for now or for good. lose proves nothing.
        Edge("accept",  IN_FLIGHT, PENDING,         when="has_more_parts", then="note_part"),
        Edge("accept",  IN_FLIGHT, ACCEPTED,        then="note_part"),
        Edge("delay",   IN_FLIGHT, PENDING,         when="has_time_left", then="back_off"),
        Edge(("delay", "reject"), IN_FLIGHT, UNKNOWN_OUTCOME, when="is_in_doubt"),
        Edge(("delay", "reject"), IN_FLIGHT, FAILED, then="notify"),
        Edge("lose",    IN_FLIGHT, PENDING,         when="may_repeat", then=("note_doubt", "back_off")),
        Edge("lose",    IN_FLIGHT, UNKNOWN_OUTCOME),
        Ignore(("send", "accept", "delay", "reject", "lose"), Dispatch),

        # A Human decides.
        Edge("retry",   UNKNOWN_OUTCOME, PENDING,   then="approve"),
        Edge("dismiss", UNKNOWN_OUTCOME, CANCELLED),
        Refusal(("retry", "dismiss"), Dispatch, "repair-closed"),
    ],
)
# fmt: on
