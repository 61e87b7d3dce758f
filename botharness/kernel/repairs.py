"""Repairs: all that waits for a Human's decision. They are a view of the machines' states, not a second list."""

from enum import StrEnum
from typing import Literal

from attrs import frozen


class RepairKind(StrEnum):
    """Why a Human is needed."""

    NEEDS_REPAIR = "needs-repair"
    """An Inbox item failed in every attempt."""
    DELIVERY_FAILED = "delivery-failed"
    """An answer did not reach its Assignment, and the ask is still unsettled."""
    UNCERTAIN = "uncertain"
    """Nobody can tell whether a request reached its Assignment."""
    UNKNOWN_OUTCOME = "unknown-outcome"
    """Nobody can tell whether a provider posted a message."""
    LOOP_LIMIT = "loop-limit"
    """A loop limit stopped a chain. One repair stands for all of that chain that is stopped."""


@frozen(kw_only=True)
class Repair:
    """One thing that waits for a Human.

    `event_id` is the item or request in question, and `text` says what went wrong.
    """

    id: str
    kind: RepairKind
    bot: str
    event_id: str
    root_id: str
    text: str
    session_id: str | None = None
    ask_id: str | None = None


Ruling = Literal["retry", "dismiss"]
