"""An Outbox Intent: one message on its way out through a provider.

No transaction can make an outside call exactly once. A send whose outcome is unknown is repeated
only while the provider's idempotency key makes that safe, and otherwise waits for a Human. A long
text goes in parts, each a round from PENDING to IN_FLIGHT. A chat's intents go one at a time.
"""

from enum import StrEnum
from typing import Protocol

from attrs import frozen

from .lifecycle import Edge, Ignore, Lifecycle, Refusal, Stateful, Trigger


class Dispatch(StrEnum):
    """The states of an Outbox Intent."""

    PENDING = "pending"
    IN_FLIGHT = "in-flight"
    ACCEPTED = "accepted"
    BACKOFF = "backoff"
    FAILED = "failed"
    UNKNOWN_OUTCOME = "unknown-outcome"
    CANCELLED = "cancelled"


PENDING, IN_FLIGHT, ACCEPTED, BACKOFF, FAILED, UNKNOWN_OUTCOME, CANCELLED = Dispatch
QUEUED = (PENDING, IN_FLIGHT, BACKOFF)
FINISHED = (ACCEPTED, FAILED, CANCELLED)


@frozen
class PostedPart:
    """A part that the provider posted: its id there, and its length in characters."""

    message_id: str
    chars: int


@frozen
class Setback:
    """An attempt that is not known to have posted its part: why, and how many seconds the provider asks us to wait."""

    reason: str
    retry_after: float | None = None


ACCEPT = Trigger[PostedPart]("accept")
DELAY, REJECT, LOSE = Trigger[Setback]("delay"), Trigger[Setback]("reject"), Trigger[Setback]("lose")


class OutboxModel(Stateful, Protocol):
    """The guards and actions that the table names."""

    def is_ready(self) -> bool:
        """Is its provider connected, and the Host neither paused nor past the grace of its closing?"""

    def is_recalled(self) -> bool:
        """Was the message that it replies to recalled?"""

    def is_authorized(self) -> bool:
        """Are its bot, the provider's capability, and its Service Grant if it needs one, all still there?"""

    def predates_restore(self) -> bool:
        """Is it for work that the profile this one was restored from may have finished?"""

    def is_in_doubt(self) -> bool:
        """Did an earlier attempt at this part end unknown?"""

    def may_repeat(self) -> bool:
        """Does the provider's idempotency window still cover this part's first attempt?"""

    def has_time_left(self) -> bool:
        """Is it less than a day since this part's first attempt?"""

    def has_more_parts(self, part: PostedPart) -> bool: ...

    def attempt(self) -> None: ...
    def note_part(self, part: PostedPart) -> None: ...
    def note_reason(self, setback: Setback) -> None: ...
    def note_doubt(self) -> None: ...
    def back_off(self, setback: Setback) -> None: ...
    def notify_failure(self, setback: Setback) -> None: ...
    def notify_cancelled(self) -> None: ...
    def approve(self) -> None: ...
    def move_queue(self) -> None: ...


# fmt: off
OUTBOX = Lifecycle(
    "outbox", states=Dispatch, initial=PENDING, final=FINISHED, model=OutboxModel, timers="elapse",
    on_enter={(PENDING, BACKOFF, UNKNOWN_OUTCOME, *FINISHED): "move_queue"},
    rules=[
        # Everything is checked again just before each attempt.
        Ignore("send",  PENDING,                    unless="is_ready"),
        Edge("send",    PENDING,   CANCELLED,       when="is_recalled"),
        Edge("send",    PENDING,   UNKNOWN_OUTCOME, when="is_in_doubt", unless="is_authorized"),
        Edge("send",    PENDING,   CANCELLED,       unless="is_authorized", then="notify_cancelled"),
        Edge("send",    PENDING,   UNKNOWN_OUTCOME, when="predates_restore"),
        Edge("send",    PENDING,   UNKNOWN_OUTCOME, when="is_in_doubt", unless="may_repeat"),
        Edge("send",    PENDING,   IN_FLIGHT,       then="attempt"),
        Ignore("send",  (IN_FLIGHT, BACKOFF, UNKNOWN_OUTCOME, *FINISHED)),

        # delay and reject prove that this attempt posted nothing, for now or for good. lose proves nothing.
        Edge(ACCEPT,    IN_FLIGHT, PENDING,         when="has_more_parts", then="note_part"),
        Edge(ACCEPT,    IN_FLIGHT, ACCEPTED,        then="note_part"),
        Edge(DELAY,     IN_FLIGHT, BACKOFF,         when="has_time_left", then=("note_reason", "back_off")),
        Edge((DELAY, REJECT), IN_FLIGHT, UNKNOWN_OUTCOME, when="is_in_doubt", then="note_reason"),
        Edge((DELAY, REJECT), IN_FLIGHT, FAILED,    then=("note_reason", "notify_failure")),
        Edge(LOSE,      IN_FLIGHT, BACKOFF,         when="may_repeat", then=("note_reason", "note_doubt", "back_off")),
        Edge(LOSE,      IN_FLIGHT, UNKNOWN_OUTCOME, then="note_reason"),
        Ignore((ACCEPT, DELAY, REJECT, LOSE), (PENDING, BACKOFF, UNKNOWN_OUTCOME, *FINISHED)),
        Edge("elapse",  BACKOFF,   PENDING),
        Ignore("elapse", (PENDING, IN_FLIGHT, UNKNOWN_OUTCOME, *FINISHED)),

        # The person whom it was for is forgotten. What is in flight may still arrive.
        Edge("discard", (*QUEUED, UNKNOWN_OUTCOME), CANCELLED),
        Ignore("discard", FINISHED),

        # A Human decides.
        Edge("retry",   UNKNOWN_OUTCOME, PENDING,   then="approve"),
        Edge("dismiss", UNKNOWN_OUTCOME, CANCELLED),
        Refusal(("retry", "dismiss"), (*QUEUED, *FINISHED), "repair-closed"),
    ],
)
# fmt: on
