"""The Orchestrator's tools for talking."""

from ...errors import Refused, invalid
from ...kernel.calls import Recorded, handles
from ...kernel.effects import FileRead
from ...kernel.events import SourceEvent, as_message
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...machines.admission import DIGEST, PENDING, STEERING
from ...tools import ChannelList, ChannelRead, ChannelSend, ReadAttachment, Reply, SendDm
from ...tools.messaging import ChannelInfo, ChannelLine, Sent
from ...values import ids
from ...values.cursors import Page
from ...values.text import checked_offset, clip
from ..inbox.inbox import Inbox
from ..messaging.channels import Channels
from ..messaging.posts import Posts
from ..registry.conversations import Conversations, Place
from ..registry.cross_posts import CrossPosts
from ..registry.witnesses import Witnesses
from .caller import OrchestratorCaller


class MessageTools(Module):
    """The handlers of those tools."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._posts = kernel[Posts]
        self._channels = kernel[Channels]
        self._conversations = kernel[Conversations]
        self._cross_posts = kernel[CrossPosts]
        self._inbox = kernel[Inbox]

    @handles(Reply)
    def reply(self, caller: OrchestratorCaller, tool: Reply) -> Recorded:
        return self._sent(caller, tool.to, self._posts.reply(caller.bot_id, tool.text, caller.origin(tool.to)))

    @handles(SendDm)
    def send_dm(self, caller: OrchestratorCaller, tool: SendDm) -> Recorded:
        message = self._posts.send_bot_dm(caller.bot_id, tool.to, tool.text, caller.origin(tool.cause))
        return self._sent(caller, tool.cause, message)

    @handles(ChannelSend)
    def send(self, caller: OrchestratorCaller, tool: ChannelSend) -> Recorded:
        message = self._posts.send(caller.bot_id, tool.channel, tool.text, tool.mentions, caller.origin(tool.cause))
        return self._sent(caller, tool.cause, message)

    @handles(ChannelList)
    def list_channels(self, caller: OrchestratorCaller, tool: ChannelList) -> Page[ChannelInfo]:
        page = self._channels.of_scope(caller.bot_id, caller.scope, tool.limit, tool.cursor)
        for channel in page.items:
            # A direct chat's name is often its person's id.
            writers = self._conversations.direct_senders(ids.number_in(channel.id)) if channel.outside else ()
            self.kernel[Witnesses].note_names(caller.orchestrator.id, (*channel.humans, *writers))
        return page

    @handles(ChannelRead)
    def read(self, caller: OrchestratorCaller, tool: ChannelRead) -> Page[ChannelLine]:
        """Read a page. A message that is read whole is observed, and then causes no turn of its own."""
        if tool.channel is None:
            raise invalid("channel", "is required by channel_read")
        page = self._channels.read_lines(caller, tool.channel, tool.thread_id, tool)
        for line in page.items:
            admission = None if line.cut else self._inbox.of_event(ids.number(ids.EVENT, line.id), caller.bot_id)
            if admission and admission.scope == caller.scope and admission.state in (PENDING, STEERING, DIGEST):
                caller.orchestrator.read(admission)
        return page

    @handles(ReadAttachment)
    def read_attachment(self, caller: OrchestratorCaller, tool: ReadAttachment) -> FileRead:
        event = self.events[caller.given(tool.id).event]
        attachments = as_message(event, self.events.latest_revision(event.id)).attachments
        for attachment in attachments:
            if tool.name in (attachment.name, attachment.id) and not attachment.missing:
                return FileRead(None, attachment.id, checked_offset(tool.offset))
        names = clip(", ".join(attachment.name for attachment in attachments if not attachment.missing), 1000)
        raise Refused("not-found", f"{tool.id} has no attachment {clip(tool.name, 200)!r}. It has: {names or 'none'}.")

    def _sent(self, caller: OrchestratorCaller, cause: str | None, message: SourceEvent) -> Recorded:
        place = self._conversations[message.conversation or 0]
        is_elsewhere = place.id != caller.scope and place.kind not in (Place.PEERS, Place.SYSTEM)
        if is_elsewhere and not self._inbox.scopes.is_shared(caller.bot_id):
            # An ask's text goes along with it, so the message must plainly be about that ask.
            is_plain = cause is not None or (len(caller.seen) == 1 and place.kind == Place.DM)
            self._cross_posts.add(message, self.events.get(message.cause) if is_plain else None)
        return Recorded(Sent(f"{ids.EVENT}{message.id}"), message.root)
