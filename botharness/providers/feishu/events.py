"""The conversion of Feishu's events to `InboundEvent`s, whichever way they arrived."""

from collections.abc import Awaitable, Callable
from typing import Any

from attrs import field, frozen

from ..payloads import structure
from ..protocol import InboundEdit, InboundEvent, InboundMessage, InboundRecall, Sender
from .content import MessageContent


@frozen
class Header:
    """The header of an event of schema 2.0."""

    event_type: str
    app_id: str | None = None
    token: str | None = field(default=None, repr=False)


@frozen
class Envelope:
    """The outer object of an event. Schema 2.0 has a `header`; the URL check and schema 1.0 have a `type`."""

    header: Header | None = None
    event: Any = None
    type: str | None = None
    token: str | None = field(default=None, repr=False)
    challenge: str | None = None


@frozen
class _UserId:
    """The id of a sender."""

    open_id: str


@frozen
class _MentionedId:
    """The id in a mention, which may have no open id."""

    open_id: str | None = None


@frozen
class _Mention:
    """A mention, whose `key` is its placeholder in the text."""

    key: str
    id: _MentionedId | None = None
    name: str | None = None


@frozen
class _Sender:
    """The user or the bot that sent a message."""

    sender_id: _UserId
    sender_type: str


@frozen
class _Message:
    """A message as an event carries it. `create_time` is in milliseconds."""

    message_id: str
    chat_id: str
    chat_type: str
    message_type: str
    content: str
    create_time: int
    parent_id: str | None = None
    thread_id: str | None = None
    mentions: list[_Mention] | None = None


@frozen
class _Received:
    """The event for a new or an edited message."""

    sender: _Sender
    message: _Message


@frozen
class _Times:
    """The time of an edit, in milliseconds."""

    update_time: int


@frozen
class _Recalled:
    """The event for a message that was taken back."""

    message_id: str
    chat_id: str
    recall_time: int


async def event_of(envelope: Envelope, own_id: Callable[[], Awaitable[str]]) -> InboundEvent | None:
    """Convert an event, or return None if it is not about a message. `own_id` is awaited only if it is needed."""
    kind = envelope.header and envelope.header.event_type
    if kind == "im.message.recalled_v1":
        recalled = structure(envelope.event, _Recalled)
        return InboundRecall(message_id=recalled.message_id, chat_id=recalled.chat_id, at=recalled.recall_time / 1000)
    if kind not in ("im.message.receive_v1", "im.message.updated_v1"):
        return None

    received = structure(envelope.event, _Received)
    message, mentions = received.message, received.message.mentions or []
    names = {mention.key: mention.name for mention in mentions if mention.name}
    content = MessageContent(message.message_id, message.message_type, message.content, names)
    mentioned_ids = {mention.id.open_id for mention in mentions if mention.id}
    mentioned = bool(mentioned_ids) and await own_id() in mentioned_ids
    if kind == "im.message.updated_v1":
        at = structure(envelope.event["message"], _Times).update_time / 1000
        return InboundEdit(
            message_id=message.message_id, chat_id=message.chat_id, text=content.text, at=at, mentioned=mentioned
        )

    open_id, is_bot = received.sender.sender_id.open_id, received.sender.sender_type != "user"
    return InboundMessage(
        message_id=message.message_id,
        chat_id=message.chat_id,
        direct=message.chat_type == "p2p",
        # An event carries no name, and looking one up would take a permission to read the directory.
        sender=Sender(id=open_id, name=open_id, is_bot=is_bot, is_self=is_bot and open_id == await own_id()),
        text=content.text,
        at=message.create_time / 1000,
        thread_id=message.thread_id or None,
        reply_to=message.parent_id or None,
        mentioned=mentioned,
        attachments=tuple(content.attachments.values()),
    )
