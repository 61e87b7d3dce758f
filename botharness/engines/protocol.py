"""The engine seam: all that a Host and an engine know of each other.

An engine runs Sessions and keeps their logs. It cannot commit together with the Host, so every
message travels under an id that the Host chose, and can be looked up after a crash.

For one Session the Host makes one `deliver` or `cancel` call at a time, and the engine emits
events in the order in which things happened:

    Accepted, then for each turn (TurnStarted, StepStarted..., TurnEnded), then RunEnded

A run goes on, also after a turn that failed, until every waking delivery has had its turn. A turn
lasts until its subagents are at rest too. After a restart an engine starts nothing by itself.
"""

from collections.abc import Collection, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from attrs import frozen

from ..values.clock import Clock
from ..values.items import Actor, Ask, Item, Message
from ..values.sessions import LogEntry as LogEntry
from ..values.sessions import ToolSpec as ToolSpec
from ..values.sessions import WorkspaceGrant as WorkspaceGrant
from ..values.wire import omit_defaults


class Role(StrEnum):
    """The kind of agent that a Session runs."""

    ORCHESTRATOR = "orchestrator"
    ASSIGNMENT = "assignment"


class Primitive(StrEnum):
    """The way that a delivery enters a Session."""

    FOLLOWUP = "followup"
    """A turn of its own, after those before it."""
    STEER = "steer"
    """The running turn's next step. If there is none, a new turn, ahead of waiting followups."""
    INJECT = "inject"
    """Wakes nothing, and leads the input of the next turn."""


class Finding(StrEnum):
    """The answer to a lookup of a delivery id. `absent` is a promise that it will not turn up later."""

    ACCEPTED = "accepted"
    ABSENT = "absent"
    UNKNOWN = "unknown"


class Outcome(StrEnum):
    """The way that a turn ended. `interrupted` is a cancel, a shutdown, or the loss of whatever ran it."""

    COMPLETED = "completed"
    ERROR = "error"
    INTERRUPTED = "interrupted"


@frozen(kw_only=True)
class Snapshot:
    """The settings that a Session was created with. Every delivery brings them, to create or resume the Session.

    `tools` names the Host's tools that the Session may call. Each is in `botharness.tools.TOOLS`, or else it is an
    application's own, and `own_tools` describes it.
    `scope` is the id of the conversation to which it is confined, if any.
    """

    session_id: str
    bot: str
    role: Role
    tools: tuple[str, ...]
    instructions: str | None = None
    persona: str | None = None
    model: str | None = None
    purpose: str | None = None
    workspace: WorkspaceGrant | None = None
    dependencies: tuple[str, ...] = ()
    own_tools: tuple[ToolSpec, ...] = ()
    scope: str | None = None


@frozen
class CommittedCall:
    """A change that an earlier attempt at the same items already made."""

    tool: str
    arguments: Mapping[str, Any]
    result: Mapping[str, Any]


@frozen
class Delivery:
    """A batch of items for a Session. `recovery` and `committed` are set when an Orchestrator gets items again.

    `posted` is what an Orchestrator's bot has said in its conversation from other scopes since its last turn.
    `requester` wrote the message that began an Assignment's work.
    """

    id: str
    primitive: Primitive
    items: tuple[Item, ...]
    recovery: bool = False
    committed: tuple[CommittedCall, ...] = ()
    posted: tuple[Message, ...] = ()
    requester: Actor | None = None


omit_defaults(Delivery)


@frozen
class ToolCall:
    """A call to one of the Host's tools. The engine, never the model, says who is calling."""

    session_id: str
    turn_id: str
    name: str
    arguments: object
    subagent_id: str | None = None


@frozen
class Accepted:
    """The event that a delivery is durable. No cancel, shutdown or crash can now lose it or enter it twice."""

    session_id: str
    delivery_id: str


@frozen
class TurnStarted:
    """The event that a turn began on these deliveries. The last is a waking one, and its id is the turn's id."""

    session_id: str
    delivery_ids: tuple[str, ...]


@frozen
class StepStarted:
    """The event that deliveries entered a turn at a step boundary. A step that takes none need not be announced."""

    session_id: str
    turn_id: str
    delivery_ids: tuple[str, ...]


@frozen
class TurnEnded:
    """The event that a turn ended. `text` is its last words or its error; `code` is that of an uncaught `Refused`."""

    session_id: str
    turn_id: str
    outcome: Outcome
    text: str = ""
    code: str | None = None


@frozen
class RunEnded:
    """The event that a Session is at rest, for whatever reason. `delivery_id` is the last waking one it accepted.

    The Host counts a turn that never ended, and a waking delivery that never had one, as interrupted.
    """

    session_id: str
    delivery_id: str


@frozen
class SubagentChanged:
    """The event that a subagent started or came to rest. `parent_id` is None for a child of the main agent."""

    session_id: str
    subagent_id: str
    running: bool
    parent_id: str | None = None
    label: str = ""


@frozen
class TokensUsed:
    """The event that reports the cost of one model request, by the main agent or by a subagent."""

    session_id: str
    input_tokens: int
    output_tokens: int


EngineEvent = Accepted | TurnStarted | StepStarted | TurnEnded | RunEnded | SubagentChanged | TokensUsed


class NotAccepted(Exception):
    """The error that `deliver` raises when it is certain that the delivery was not accepted, and never will be."""


class EngineHost(Protocol):
    """The Host, as an engine sees it. Use it only on the Host's event loop."""

    @property
    def folder(self) -> Path:
        """The profile, where the engine may keep its own private files."""

    @property
    def profile_id(self) -> str:
        """The profile's unique id. Session and delivery ids are unique only within one profile."""

    @property
    def clock(self) -> Clock: ...

    def emit(self, event: EngineEvent) -> None: ...

    async def call(self, call: ToolCall) -> Any:
        """Run a tool, and return its typed result or raise `Refused`. A true `ends_turn` must end the turn."""

    async def ensure_running(self, session_id: str, turn_id: str) -> None:
        """Raise the `Refused` that a tool call would now get for its turn being over. For the engine's own tools."""

    async def boundary(self, session_id: str, turn_id: str) -> Delivery | None:
        """Mark the boundary between two steps. On return, an Assignment has been delivered every request so far.

        An Orchestrator's steer is returned here, not pushed, so it can never outlive its turn. Log it,
        emit `StepStarted`, and put it before the next step. Raises `Refused` if the turn is over.
        """

    def open_asks(self, bot: str, limit: int | None = None, *, scope: str | None = None) -> tuple[Ask, ...]:
        """Return the open asks of a Snapshot's bot and scope as last committed, oldest first."""

    def workspaces(self, bot: str, *, scope: str | None = None) -> tuple[WorkspaceGrant, ...]:
        """Return the grants of a Snapshot's bot and scope as last committed. Check them before each use of one."""


class Engine(Protocol):
    """An adapter that runs Sessions for a Host, and keeps their logs."""

    @property
    def models(self) -> Collection[str] | None:
        """The models that an Assignment may name, or None if any name will do."""

    async def start(self, host: EngineHost) -> None: ...

    async def deliver(self, session: Snapshot, delivery: Delivery) -> None:
        """Create or resume the Session, make the delivery durable, emit `Accepted`, and return.

        An id that is already accepted adds nothing: emit `Accepted` again, run it if it never had
        its turn, and otherwise emit `RunEnded` once at rest. An Assignment's deliveries that were
        cut off before their turn lead the input of the turn that resumes it; an Orchestrator's are
        history only. After any exception but `NotAccepted`, the Host looks the id up.
        """

    async def lookup(self, session_id: str, delivery_id: str) -> Finding: ...

    async def cancel(self, session_id: str, grace: float) -> None:
        """Start no more turns, give the running one `grace` seconds, cancel it, and return once at rest.

        What was accepted and not started is kept. A Session that is unknown or at rest needs nothing.
        """

    async def read(self, session_id: str, before: int | None, limit: int) -> list[LogEntry]:
        """Return the last `limit` entries with `seq` below `before` (None: the newest), oldest first."""

    async def close(self) -> None:
        """Cancel every run at once, emitting its end, and release everything. `start` may follow."""


NO_FORGETTING = "The engine's logs of the Sessions listed, as it has no `forget`."


@runtime_checkable
class ForgetfulEngine(Protocol):
    """What an engine adds so that `host.forget` reaches its logs. Without it, they are reported as out of reach."""

    @property
    def unreached(self) -> tuple[str, ...]:
        """A sentence for each place where a Session's words stay after `forget`."""

    async def forget(self, session_ids: Collection[str], spared: Collection[str]) -> None:
        """Delete the log, history and state of these Sessions, which are at rest. Some are unknown, and some go on.

        Every delivery id stays accepted. Of the deliveries that wait for a turn, only those with `spared` ids stay.
        """

    async def scrub(self) -> None:
        """Leave no byte in its files of what `forget` has deleted. Other Sessions run meanwhile."""
