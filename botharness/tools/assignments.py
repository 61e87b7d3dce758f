"""The five tools that control Assignments, the one that reports from them, and their results."""

from enum import StrEnum
from pathlib import PurePath
from typing import Annotated, Any

from attrs import field, frozen

from ..machines.liveness import Liveness
from ..values.cursors import Page
from ..values.items import ReportState, RequestMode
from ..values.sessions import LogEntry, WorkspaceGrant
from ..values.text import TextPage
from .base import Tool, as_given

Cause = Annotated[str | None, "The id of the item that this is for. Needed when the turn holds several people's work."]
SessionId = Annotated[str, "The Assignment's Session id."]


def _grant_name(given: Any) -> Any:
    return given.id if isinstance(given, WorkspaceGrant) else str(given) if isinstance(given, PurePath) else given


def _paths(given: Any) -> Any:
    if not isinstance(given, list | tuple):
        return given
    return tuple([str(path) if isinstance(path, PurePath) else path for path in given])


class Order(StrEnum):
    """Both run from newest to oldest."""

    UPDATED = "updated"
    CREATED = "created"


class MemoryAccess(StrEnum):
    """What an Assignment may do with its bot's Memory."""

    READ = "read"
    READ_WRITE = "read-write"


@frozen
class LatestReport:
    """The last thing that an Assignment reported."""

    id: str
    state: ReportState
    preview: str


@frozen
class LastRun:
    """An Assignment's latest turn. `ended_at` and `outcome` are None while the turn runs."""

    started_at: float
    ended_at: float | None
    outcome: str | None


@frozen
class Activity:
    """Sums over the Session and its subagents."""

    turns: int
    subagents: int
    running_subagents: int
    input_tokens: int
    output_tokens: int


@frozen(kw_only=True)
class AssignmentInfo:
    """A row of the Assignment Directory. `liveness` is whether it executes; `latest_report` is what it says."""

    session_id: str
    bot: str
    purpose: str
    continuity_key: str | None
    liveness: Liveness
    ask_id: str | None
    root_id: str
    workspace: str | None
    model: str | None
    dependencies: tuple[str, ...]
    activity: Activity
    last_run: LastRun | None
    latest_report: LatestReport | None
    updated_at: float


@frozen
class Created:
    """The result of a create. It is `reused` if a Session already held its Continuity Key."""

    session_id: str
    reused: bool


@frozen
class Requested:
    """The request is durable. That is not yet its acceptance by the engine."""

    session_id: str
    request_id: str


@frozen
class Stopped:
    """The result of a stop. The Session may still be stopping."""

    session_id: str
    liveness: Liveness


@frozen
class Reported:
    """The result of a report. An ask or a terminal report `ends_turn`."""

    id: str
    ends_turn: bool


@frozen
class Inspection:
    """An Assignment with a page of its log.

    `cost` is the characters of log returned. Pass `next_before` as `before` for older events.
    """

    assignment: AssignmentInfo
    events: tuple[LogEntry, ...]
    cost: int
    next_before: int | None


@frozen
class CreateAssignment(Tool[Created]):
    """Start an Assignment: a separate agent that works in the background. Its reports reach you in later turns."""

    purpose: Annotated[str, "The whole task. The Assignment sees nothing else."]
    cause: Cause = None
    continuity_key: Annotated[str | None, "A name for this line of work. Using it again reuses the Session."] = None
    workspace: Annotated[str | None, "The id of one of your Workspace Grants, if it needs files."] = field(
        default=None, converter=_grant_name
    )
    model: Annotated[str | None, "One of the allowed models. Leave out for the default."] = None
    dependencies: Annotated[tuple[str, ...], "Names of what it needs, for the application."] = field(
        default=(), converter=as_given
    )
    memory: Annotated[MemoryAccess | None, "Its access to Memory. None by default."] = field(
        default=None, converter=as_given
    )
    read_channel: Annotated[bool, "Let it read the conversation that this work came from."] = False


@frozen
class SendAssignmentRequest(Tool[Requested]):
    """Answer an Assignment's question, or give it more to do. This resumes it if it is idle."""

    session_id: SessionId
    text: str
    mode: Annotated[RequestMode | None, "next-turn by default. context-update informs it without waking it."] = field(
        default=None, converter=as_given
    )
    answer_to: Annotated[str | None, "The id of the question that this answers."] = None
    cause: Cause = None


@frozen
class ListAssignments(Tool[Page[AssignmentInfo]]):
    """List your Assignments, the latest first."""

    history: Annotated[bool, "Include finished and stopped ones."] = False
    liveness: Liveness | None = field(default=None, converter=as_given)
    continuity_key: str | None = None
    order: Order | None = field(default=None, converter=as_given)
    limit: int = 20
    cursor: str | None = None


@frozen
class InspectAssignment(Tool[Inspection]):
    """Show an Assignment and the latest events of its log."""

    session_id: SessionId
    limit: Annotated[int, "How many events, at most 50."] = 20
    before: Annotated[int | None, "`next_before` of an earlier result, for older events."] = None


@frozen
class StopAssignment(Tool[Stopped]):
    """Stop an Assignment for good."""

    session_id: SessionId


@frozen
class ReadArtifact(Tool[TextPage]):
    """Read a text file that a report lists among its artifacts."""

    id: Annotated[str, "The report's id."]
    path: str
    offset: Annotated[int, "`next_offset` of the page before."] = 0


@frozen
class ReportToOrchestrator(Tool[Reported]):
    """Report on your work. To ask a question, use state blocked with expects_reply true: your turn
    ends, and you are resumed with the answer. completed and failed end your turn too."""

    state: ReportState = field(converter=as_given)
    summary: Annotated[str, "The result, the question, or what has happened so far."]
    expects_reply: bool = False
    artifacts: Annotated[tuple[str, ...], "Paths of files in your Workspace."] = field(default=(), converter=_paths)
