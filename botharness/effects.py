"""What the kernel asks the Host to do. These are values; the Host acts on them after their commit."""

from pathlib import Path

from attrs import frozen

from .engines.protocol import Delivery, Snapshot
from .errors import Refused
from .items import Message
from .tools.assignments import AssignmentInfo


@frozen
class Deliver:
    session: Snapshot
    delivery: Delivery


@frozen
class Cancel:
    """Bring a Session to rest. `turn_id` says which of an Orchestrator's turns it is about."""

    session_id: str
    grace: float
    turn_id: str | None = None


@frozen
class Alarm:
    """Tick the kernel at this time, or earlier."""

    at: float


@frozen
class Replied:
    message: Message


@frozen
class Unanswered:
    """No reply to this message is coming, for now."""

    event_id: str
    refusal: Refused


Effect = Deliver | Cancel | Alarm | Replied | Unanswered


class Errand:
    """A tool call that the kernel has authorized, and whose result needs I/O that the kernel does not do."""

    __slots__ = ()


@frozen
class ReadFile(Errand):
    folder: Path
    path: str
    offset: int


@frozen
class ReadLog(Errand):
    assignment: AssignmentInfo
    before: int | None
    limit: int
