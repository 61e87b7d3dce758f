"""The Orchestrator's tools for talking."""

from typing import Any

from ...errors import Refused, invalid
from ...kernel.effects import ReadFile
from ...kernel.events import Events, SourceEvent, as_message
from ...tools import ChannelList, ChannelRead, ChannelSend, ReadAttachment, Reply, SendDm, Tool
from ...tools.messaging import ChannelInfo, ChannelLine, Sent
from ...values import ids
from ...values.cursors import Page
from ...values.text import checked_offset, clip
from ..inbox.inbox import Inbox
from ..messaging import Messaging
from .calls import Caller, Change, Handler


class Talk:
    def __init__(self, messaging: Messaging, inbox: Inbox, events: Events) -> None:
        self._posts = messaging.posts
        self._channels = messaging.channels
        self._conversations = messaging.conversations
        self._inbox = inbox
        self._events = events
        self.handlers: dict[type[Tool[Any]], Handler] = {
            Reply: self.reply,
            SendDm: self.send_dm,
            ChannelSend: self.send,
            ChannelList: self.list_channels,
            ChannelRead: self.read,
            ReadAttachment: self.read_attachment,
        }

    def reply(self, caller: Caller, tool: Reply) -> Change:
        return _sent(self._posts.reply(caller.bot, tool.text, caller.origin(tool.to)))

    def send_dm(self, caller: Caller, tool: SendDm) -> Change:
        return _sent(self._posts.send_bot_dm(caller.bot, tool.to, tool.text, caller.origin(tool.cause)))

    def send(self, caller: Caller, tool: ChannelSend) -> Change:
        return _sent(self._posts.send(caller.bot, tool.channel, tool.text, tool.mentions, caller.origin(tool.cause)))

    def list_channels(self, caller: Caller, tool: ChannelList) -> Page[ChannelInfo]:
        return self._channels.of_bot(caller.bot, tool.limit, tool.cursor)

    def read(self, caller: Caller, tool: ChannelRead) -> Page[ChannelLine]:
        """What is read whole is observed, and then causes no turn of its own."""
        if tool.channel is None:
            raise invalid("channel", "is required by channel_read")
        page = self._channels.read_lines(self._conversations.of_bot(caller.bot, tool.channel).id, tool.thread_id, tool)
        for line in page.items:
            for admission in () if line.cut else self._inbox.waking(caller.bot, ids.number(ids.EVENT, line.id)):
                caller.orchestrator.read(admission)
        return page

    def read_attachment(self, caller: Caller, tool: ReadAttachment) -> ReadFile:
        event = self._events[caller.given(tool.id).event]
        attachments = as_message(event, self._events.latest_revision(event.id)).attachments
        for attachment in attachments:
            if tool.name in (attachment.name, attachment.id) and not attachment.missing:
                return ReadFile(None, attachment.id, checked_offset(tool.offset))
        names = clip(", ".join(attachment.name for attachment in attachments if not attachment.missing), 1000)
        raise Refused("not-found", f"{tool.id} has no attachment {clip(tool.name, 200)!r}. It has: {names or 'none'}.")


def _sent(event: SourceEvent) -> Change:
    return Change(Sent(f"{ids.EVENT}{event.id}"), event.root)
