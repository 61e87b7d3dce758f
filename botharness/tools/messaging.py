"""The tools for talking, and for reading what was said."""

from typing import Annotated

from attrs import field, frozen

from ..values.cursors import Page
from ..values.items import RevisionKind
from ..values.text import TextPage
from .assignments import Cause
from .base import Tool, as_given


@frozen
class Sent:
    """The id of the stored Message."""

    id: str


@frozen
class ChannelInfo:
    """A Channel of a bot's. `outside` marks a provider's chat, where writing first needs a Service Grant."""

    id: str
    name: str
    bots: tuple[str, ...]
    humans: tuple[str, ...]
    outside: bool


@frozen
class ChannelLine:
    """One message of a conversation that an agent reads back. It is `cut` if its text is not whole."""

    id: str
    sender: str
    text: str
    cut: bool
    thread_id: str | None
    revised: RevisionKind | None


@frozen
class Reply(Tool[Sent]):
    """Reply to a message. A reply to a report or notice goes to whoever asked for that work."""

    to: Annotated[str, "The id of the item."]
    text: str


@frozen
class SendDm(Tool[Sent]):
    """Write to a Human or to another bot. To answer a message, use reply."""

    to: Annotated[str, "Their name."]
    text: str
    cause: Cause = None


@frozen
class ChannelSend(Tool[Sent]):
    """Write in one of your Channels."""

    channel: Annotated[str, "Its name or id."]
    text: str
    cause: Cause = None
    mentions: Annotated[tuple[str, ...], "The members whose attention it needs."] = field(
        default=(), converter=as_given
    )


@frozen
class ChannelList(Tool[Page[ChannelInfo]]):
    """List the Channels that you are in."""

    limit: int = 20
    cursor: str | None = None


@frozen
class ChannelRead(Tool[Page[ChannelLine]]):
    """Read the latest messages of a Channel or conversation. The cursor leads to older ones."""

    channel: Annotated[str | None, "Its name or id. An Assignment leaves this out."] = None
    thread_id: str | None = None
    limit: int = 20
    cursor: str | None = None


@frozen
class ReadAttachment(Tool[TextPage]):
    """Read a text file that is attached to a message."""

    id: Annotated[str, "The message's id."]
    name: Annotated[str, "The attachment's name."]
    offset: Annotated[int, "`next_offset` of the page before."] = 0
