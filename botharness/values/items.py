"""What an agent is given in a turn: Source Events, as frozen values."""

from enum import StrEnum

from attrs import field, frozen


class ActorKind(StrEnum):
    """What sort of party said or did something."""

    HUMAN = "human"
    BOT = "bot"
    ASSIGNMENT = "assignment"
    SYSTEM = "system"


class ReportState(StrEnum):
    """What an Assignment says of its own work."""

    PROGRESS = "progress"
    COMPLETED = "completed"
    BLOCKED = "blocked"
    WAITING_HUMAN = "waiting-human"
    FAILED = "failed"


class NoticeKind(StrEnum):
    """What the Host tells an Orchestrator of an Assignment."""

    SETTLED = "settled"
    ERROR = "error"
    INTERRUPTED = "interrupted"
    STOPPED = "stopped"
    DELIVERY_FAILED = "delivery-failed"


class RequestMode(StrEnum):
    """When a request reaches its Assignment, and whether it wakes it."""

    CONTEXT_UPDATE = "context-update"
    NEXT_STEP = "next-step"
    NEXT_TURN = "next-turn"


class RevisionKind(StrEnum):
    """What was done to a message after it was said."""

    EDIT = "edit"
    RECALL = "recall"


@frozen
class Actor:
    """Who did something. The Host sets it, so unlike a display name it can carry authority."""

    id: str
    kind: ActorKind


@frozen
class Attachment:
    """A file that came with a Message. `id` is the SHA-256 of its bytes; `missing` says why there are none."""

    id: str
    name: str
    media_type: str
    size: int
    missing: str | None = None


@frozen(kw_only=True)
class Item:
    """One thing that an agent is given in a turn.

    `text` is always whole; `preview` is what a prompt shows. `root_id` is the message that began the work.
    """

    id: str
    text: str
    preview: str = field(repr=False)
    cause_id: str | None
    root_id: str


@frozen(kw_only=True)
class Message(Item):
    """Something said in a conversation. `sender` is for display only, and `channel` is None outside a Channel.

    `hops` counts the bot-to-bot messages that led to it. `revised` is set if this is not its first text.
    """

    sender: str
    actor: Actor
    conversation_id: str
    reply_to: str | None = None
    attachments: tuple[Attachment, ...] = ()
    channel: str | None = None
    thread_id: str | None = None
    mentions: tuple[str, ...] = ()
    hops: int = 0
    revised: RevisionKind | None = None


@frozen(kw_only=True)
class Revision(Item):
    """A message that the Orchestrator has already seen was edited to `text`, or recalled."""

    message_id: str
    kind: RevisionKind


@frozen(kw_only=True)
class Undelivered(Item):
    """A message of the Orchestrator's could not be sent through its provider, and will not be. `text` says why."""

    message_id: str


@frozen(kw_only=True)
class _Reported(Item):
    """What a report and an ask have in common."""

    session_id: str
    state: ReportState
    repeat_count: int = 1
    artifacts: tuple[str, ...] = ()
    locator: str | None = None


@frozen(kw_only=True)
class Report(_Reported):
    """What an Assignment says about its work. `locator` is set when the body was spilled."""


@frozen(kw_only=True)
class Ask(_Reported):
    """A question from an Assignment, which waits until a request names it in `answer_to`.

    `requester` wrote the message that began that work, and `requester_name` is their name for display.
    """

    requester: Actor | None = None
    requester_name: str | None = None


@frozen(kw_only=True)
class Notice(Item):
    """What the Host saw happen to an Assignment. `ask_id` is the ask that was then open, if any."""

    session_id: str
    kind: NoticeKind
    ask_id: str | None = None


@frozen(kw_only=True)
class Request(Item):
    """What an Assignment is asked to do. The first one carries its purpose."""

    mode: RequestMode
    actor: Actor
    answer_to: str | None = None
