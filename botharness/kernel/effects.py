"""What the kernel asks the Host to do. These are values; the Host acts on them after their commit."""

from pathlib import Path
from typing import Any

from attrs import frozen

from ..engines.protocol import Delivery, Snapshot
from ..memory import Caller, MemoryRepository
from ..providers.protocol import ReplyRoute
from ..tools import Tool
from ..tools.assignments import AssignmentInfo
from ..values.items import Message


@frozen
class Deliver:
    """A delivery for the engine. With `persona_from`, the Session's persona is first read from there and frozen."""

    session: Snapshot
    delivery: Delivery
    persona_from: MemoryRepository | None = None


@frozen
class Cancel:
    """An order to bring a Session to rest. `turn_id` says which of an Orchestrator's turns it is about."""

    session_id: str
    grace: float
    turn_id: str | None = None


@frozen
class Erase:
    """An order to bring Sessions to rest and wipe their logs. The deliveries that are `spared` stay in their queues."""

    session_ids: tuple[str, ...]
    spared: tuple[str, ...]


@frozen
class Send:
    """One attempt to send the first part of `rest`, which is what is left of an Outbox Intent's text."""

    intent: int
    account: str
    key: str
    route: ReplyRoute
    rest: str


@frozen
class Alarm:
    """A request to ring the timers at this time, or earlier."""

    at: float


@frozen
class Resumed:
    """A Human has resumed a restored profile."""


@frozen
class Replied:
    """News of a reply, for those who wait for one."""

    message: Message


@frozen
class Unanswered:
    """News that no reply to this message is coming, for now."""

    event_id: str


class DeferredCall:
    """A tool call that the kernel has authorized, and whose result needs I/O that the kernel does not do."""

    __slots__ = ()


@frozen
class FileRead(DeferredCall):
    """A page of a file in a Workspace; or, with no `folder`, of the attachment whose id is `path`."""

    folder: Path | None
    path: str
    offset: int


@frozen
class LogRead(DeferredCall):
    """A window on an Assignment's Session log."""

    assignment: AssignmentInfo
    before: int | None
    limit: int


@frozen
class MemoryUse(DeferredCall):
    """A call of one of Memory's tools."""

    repository: MemoryRepository
    tool: Tool[Any]
    caller: Caller
