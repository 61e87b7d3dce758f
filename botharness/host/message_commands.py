"""The Host's commands and queries for conversations."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from functools import partial

from ..errors import Refused, invalid
from ..kernel.kernel import APPLICATION
from ..modules.inbox.policy import ChannelMode
from ..modules.messaging.attachments import MAX_ATTACHMENTS, Upload, read_bytes, store_upload
from ..modules.messaging.channels import Channels
from ..modules.messaging.posts import Post, Posts
from ..modules.messaging.revisions import Revisions
from ..modules.registry.conversations import Conversations
from ..tools.base import checked_choice
from ..tools.messaging import ChannelInfo
from ..values.cursors import Page
from ..values.items import Actor, ActorKind, Attachment, Message, RevisionKind
from ..values.text import checked_int, checked_name, checked_names, checked_text
from .core import Core, human, optional_name

MAX_READ = 10_000

Uploads = Iterable[Upload] | Mapping[str, bytes]


class MessageCommands(Core):
    """The part of `Host` for conversations."""

    async def send_dm(
        self,
        bot: str,
        text: str,
        *,
        sender: str,
        idempotency_key: str | None = None,
        attachments: Uploads = (),
    ) -> str:
        """Send a Human's message to a bot, and return its id once it is durable.

        Sending again under the same key, to that bot from that sender, gives the first id back, or is refused
        if the text differs.
        An attachment is a path, or a name and bytes; a dict of names and bytes will do too.
        """
        forgotten = partial(self._kernel[Posts].forgotten_dm, bot := checked_name("bot", bot))
        post = await self._draft(human("sender", sender), text, idempotency_key, attachments, forgotten=forgotten)
        return await self._command(post.actor.id, self._kernel[Posts].send_dm, bot, post)

    async def post(
        self,
        channel: str,
        text: str,
        *,
        sender: str,
        mentions: Iterable[str] = (),
        reply_to: str | None = None,
        idempotency_key: str | None = None,
        attachments: Uploads = (),
    ) -> str:
        """Post a member's message in a Channel. `reply_to` puts it in that message's thread."""
        channel, parent = checked_name("channel", channel), optional_name("reply_to", reply_to)
        forgotten = partial(self._kernel[Posts].forgotten_post, channel)
        post = await self._draft(human("sender", sender), text, idempotency_key, attachments, mentions, forgotten)
        return await self._command(post.actor.id, self._kernel[Posts].post, channel, post, parent)

    async def emit(
        self,
        source: str,
        text: str,
        *,
        bots: Iterable[str] | None = None,
        idempotency_key: str | None = None,
        attachments: Uploads = (),
    ) -> str:
        """Tell bots of something that the application saw. With no `bots`, those whose Inbox Triggers ask for it."""
        names = None if bots is None else checked_names("bots", bots)
        post = await self._draft(
            Actor(checked_name("source", source), ActorKind.SYSTEM), text, idempotency_key, attachments
        )
        return await self._command(post.actor.id, self._kernel[Posts].emit, post, names)

    async def edit_message(self, id: str, text: str, *, sender: str) -> str:
        """Give one's own message a new text, and return the revision's id."""
        return await self._revise(id, sender, RevisionKind.EDIT, checked_text("text", text))

    async def recall_message(self, id: str, *, sender: str) -> str:
        """Take one's own message back, and return the revision's id."""
        return await self._revise(id, sender, RevisionKind.RECALL, "")

    async def wait_reply(self, id: str) -> Message:
        """The first reply to a message. Raises `Refused` if it is ignored or needs repair, or the Host closes."""
        return (await self._next_replies(checked_name("id", id), None, 1))[0]

    async def replies(self, id: str) -> AsyncIterator[Message]:
        """Every reply to a message, past and to come. It ends only by raising, as `wait_reply` does."""
        id, after = checked_name("id", id), None
        while True:
            for reply in await self._next_replies(id, after, 100):
                after = reply.id
                yield reply

    async def read_dm(self, bot: str, human: str, *, limit: int = 100) -> list[Message]:
        """The latest messages between a bot and a Human, oldest first. Viewing is not Observation."""
        bot, human, limit = (
            checked_name("bot", bot),
            checked_name("human", human),
            checked_int("limit", limit, 1, MAX_READ),
        )
        return await self._query(self._kernel[Channels].read_dm, bot, human, limit)

    async def read_channel(
        self,
        channel: str,
        *,
        bot: str | None = None,
        thread_id: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page[Message]:
        """The latest messages of a Channel, oldest first; the cursor leads to older ones.

        With `bot`, it may be any conversation of that bot's: a provider's chat by its name, or any by its id.
        """
        channel, bot, thread = (
            checked_name("channel", channel),
            optional_name("bot", bot),
            optional_name("thread_id", thread_id),
        )
        known, bots = self._kernel[Conversations], self._kernel.bots

        def read() -> Page[Message]:
            place = known.channel(channel) if bot is None else known.of_bot(bots.named(bot).id, channel)
            return self._kernel[Channels].read(place.id, thread, limit, cursor)

        return await self._query(read)

    async def read_attachment(self, attachment: Attachment | str) -> bytes:
        id = attachment.id if isinstance(attachment, Attachment) else checked_name("attachment", attachment)
        return await asyncio.to_thread(read_bytes, self.folder, id)

    async def add_channel(
        self,
        channel: str,
        *,
        bots: Iterable[str] = (),
        humans: Iterable[str] = (),
        mode: str | None = None,
        actor: str = APPLICATION,
    ) -> None:
        """Make a Channel if there is none of this name, and add members. `mode` is these bots' `ChannelMode`."""
        actor, members = checked_name("actor", actor), (checked_names("bots", bots), checked_names("humans", humans))
        add, channel = self._kernel[Channels].add, checked_name("channel", channel)
        await self._command(actor, add, actor, channel, *members, _mode(mode))

    async def channels(self) -> list[ChannelInfo]:
        """The profile's own Channels, with all their members."""
        return await self._query(self._kernel[Channels].all)

    async def leave_channel(
        self, channel: str, *, bots: Iterable[str] = (), humans: Iterable[str] = (), actor: str = APPLICATION
    ) -> None:
        actor, members = checked_name("actor", actor), (checked_names("bots", bots), checked_names("humans", humans))
        await self._command(actor, self._kernel[Channels].leave, actor, checked_name("channel", channel), *members)

    async def set_channel_mode(self, bot: str, channel: str, mode: str | None, *, actor: str = APPLICATION) -> None:
        """Choose what wakes a bot in a Channel or a provider's group; None restores the default, mentions."""
        actor, bot, channel = checked_name("actor", actor), checked_name("bot", bot), checked_text("channel", channel)
        await self._command(actor, self._kernel[Channels].set_mode, actor, bot, channel, _mode(mode))

    async def _draft(
        self,
        actor: Actor,
        text: str,
        key: str | None,
        uploads: Uploads,
        mentions: Iterable[str] = (),
        forgotten: Callable[[str, str | None], str | None] = lambda sender, key: None,
    ) -> Post:
        text, key, named = (
            checked_text("text", text),
            optional_name("idempotency_key", key),
            checked_names("mentions", mentions),
        )
        if isinstance(uploads, str | bytes) or not isinstance(uploads, Iterable):
            raise invalid("attachments", "must be a list")
        if len(uploads := list(uploads.items() if isinstance(uploads, Mapping) else uploads)) > MAX_ATTACHMENTS:
            raise Refused("too-large", f"A message may have {MAX_ATTACHMENTS} attachments. Send them in several.")
        # The query also fails on a Host that has closed, which has no lease to write under.
        is_dropped = bool(uploads) and await self._query(forgotten, actor.id, key) is not None
        stored = [await asyncio.to_thread(store_upload, self.folder, upload) for upload in uploads if not is_dropped]
        return Post(actor, text, tuple(stored), named, key)

    async def _revise(self, id: str, sender: str, kind: RevisionKind, text: str) -> str:
        actor, revise = human("sender", sender), self._kernel[Revisions].revise_own
        return await self._command(actor.id, revise, actor, checked_name("id", id), kind, text)

    async def _next_replies(self, id: str, after: str | None, limit: int) -> list[Message]:
        while True:
            with self.driver.listening(id) as next_reply:
                if replies := await self._query(self._kernel[Channels].replies, id, after, limit):
                    return replies
                if reply := await next_reply:
                    return [reply]


def _mode(mode: str | None) -> ChannelMode | None:
    return None if mode is None else checked_choice("mode", mode, ChannelMode)
