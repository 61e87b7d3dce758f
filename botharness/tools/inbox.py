"""The Orchestrator's tools for its Bot Inbox."""

from enum import StrEnum
from typing import Annotated

from attrs import field, frozen

from ..values.cursors import Page
from ..values.text import TextPage
from .base import Tool, as_given


class Attention(StrEnum):
    """Where an item stands, as an agent is told. `pending` and `deferred` each cover several ways to wait."""

    PENDING = "pending"
    DELIVERING = "delivering"
    OBSERVED = "observed"
    RETRYING = "retrying"
    DEFERRED = "deferred"
    NEEDS_REPAIR = "needs-repair"
    HALTED = "halted"
    HANDLED = "handled"
    IGNORED = "ignored"
    COALESCED = "coalesced"


class Decision(StrEnum):
    """What an Orchestrator can decide about an item."""

    HANDLED = "handled"
    IGNORED = "ignored"
    DEFERRED = "deferred"


class Until(StrEnum):
    """What a deferred item can wait for."""

    CAPACITY = "capacity"


@frozen(kw_only=True)
class InboxEntry:
    """An item without its content. `size` is in characters."""

    id: str
    kind: str
    state: Attention
    root_id: str
    session_id: str | None
    repeat_count: int
    size: int
    at: float


@frozen
class Decided:
    """The result of deciding on an item."""

    id: str
    state: Attention


@frozen
class InboxList(Tool[Page[InboxEntry]]):
    """List the unfinished items of your Inbox, oldest first, without their content."""

    limit: int = 20
    cursor: str | None = None


@frozen
class InboxRead(Tool[TextPage]):
    """Read the whole text of an item, a page at a time."""

    id: str
    offset: Annotated[int, "`next_offset` of the page before."] = 0


@frozen
class InboxDecide(Tool[Decided]):
    """Mark an item handled, ignored, or deferred to a later turn."""

    id: str
    decision: Decision = field(converter=as_given)
    until: Annotated[Until | None, "With deferred: bring it back when an Assignment can start."] = field(
        default=None, converter=as_given
    )
