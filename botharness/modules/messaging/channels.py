"""Channels' membership, and reading any conversation. What is read shows each message as last revised."""

from collections.abc import Collection, Mapping
from functools import partial

from ...engines.protocol import Role
from ...errors import invalid
from ...kernel.calls import ToolCaller, handles
from ...kernel.events import SourceEvent, as_message
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...tools import ChannelRead
from ...tools.messaging import ChannelInfo, ChannelLine
from ...values import ids
from ...values.cursors import Page, Position, page_size, paged, position
from ...values.items import Message
from ...values.text import checked_name, clip
from ..inbox.inbox import Inbox
from ..inbox.policy import ChannelMode, Source, Wake
from ..registry.conversations import Conversation, Conversations, Place
from ..registry.scopes import Scopes
from ..registry.sessions import Session
from ..registry.witnesses import Witnesses
from .accounts import Accounts
from .posts import Posts

LINE_CHARS = 2000
MAX_NAMES_SHOWN = 100

_NEWEST: Position = (float("inf"), 0)


class Channels(Module):
    """The commands for Channels, and the queries that read any conversation."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._conversations = kernel[Conversations]
        self._scopes = kernel[Scopes]
        self._witnesses = kernel[Witnesses]
        self._accounts = kernel[Accounts]
        self._inbox = kernel[Inbox]
        self._posts = kernel[Posts]

    def add(
        self, actor: str, name: str, bots: Collection[str], humans: Collection[str], mode: ChannelMode | None
    ) -> None:
        """Make a Channel if there is none of this name, and add members to it."""
        if ids.number(ids.CONVERSATION, name) or ":" in name:
            raise invalid("channel", "must not look like an id, or hold a colon")
        place = self._conversations.ensure(Place.CHANNEL, 0, name)
        self._set_members(place, bots, humans, member=True)
        for bot in bots if mode else ():
            self._inbox.policy.set_mode(self.bots.named(bot).id, place.id, mode)
        self.audit(actor, "add_to_channel", f"{name}: {', '.join([*bots, *humans])}")

    def leave(self, actor: str, name: str, bots: Collection[str], humans: Collection[str]) -> None:
        self._set_members(self._conversations.channel(name), bots, humans, member=False)
        self.audit(actor, "leave_channel", f"{name}: {', '.join([*bots, *humans])}")

    def set_mode(self, actor: str, name: str, channel: str, mode: ChannelMode | None) -> None:
        bot = self.bots.named(name).id
        self._inbox.policy.set_mode(bot, self._heard_in(bot, channel), mode)
        self.audit(actor, "set_channel_mode", f"{name} in {channel}: {mode or 'default'}")

    def set_wake_policy(
        self, actor: str, name: str, wakes: Mapping[Source, Wake], modes: Mapping[str, ChannelMode]
    ) -> bool:
        bot = self.bots.named(name).id
        changed = self._inbox.policy.set_all(bot, wakes, {self._heard_in(bot, c): mode for c, mode in modes.items()})
        if changed:
            listed = ", ".join(f"{key}={value}" for key, value in [*wakes.items(), *modes.items()])
            self.audit(actor, "set_wake_policy", f"{name}: {listed or 'defaults'}")
        return changed

    def conversation(self, bot: int, name: str) -> int:
        """The id of a conversation of a bot's: a DM as `human:` and a name, a Channel or a chat, or any by its id."""
        if name.startswith("human:"):
            return self._conversations.ensure(Place.DM, bot, checked_name("conversation", name[6:]), bots=(bot,)).id
        return self._heard_in(bot, name)

    def all(self) -> list[ChannelInfo]:
        rows = self.store.all("SELECT id FROM conversations WHERE kind = 'channel' ORDER BY name")
        return [self._info(self._conversations[id], None) for (id,) in rows]

    def of_scope(self, bot: int, scope: int, limit: int, cursor: str | None) -> Page[ChannelInfo]:
        """The Channels and chats in which a scope may write."""
        listing, limit = ("channels", bot, scope), page_size(limit)
        after, known = position(cursor, listing, (0, 0))[1], self._conversations
        if scope:
            near = known.of_human(human) if (human := self._scopes.human(scope)) else [known[scope]]
            places = [p for p in near if p.id > after and p.kind != Place.DM and known.has_bot(p.id, bot)]
        else:
            places = known.channels_of(bot, after, limit + 1)
        return paged(places[: limit + 1], limit, listing, lambda place: (0, place.id), self._info)

    def read(self, conversation: int, thread: str | None, limit: int, cursor: str | None) -> Page[Message]:
        """A page of messages, oldest first. The first page is the latest, and the cursor leads back in time."""
        listing, limit = ("conversation", conversation, thread), page_size(limit)
        events = self._before(conversation, thread, position(cursor, listing, _NEWEST), limit + 1)
        page = paged(events, limit, listing, lambda event: (event.placed, event.id), self._as_revised)
        return Page(page.items[::-1], page.cursor)

    def read_dm(self, name: str, human: str, limit: int) -> list[Message]:
        place = self._conversations.find(Place.DM, self.bots.named(name).id, human)
        return (
            [self._as_revised(event) for event in reversed(self._before(place.id, None, _NEWEST, limit))]
            if place
            else []
        )

    def read_lines(self, caller: ToolCaller, channel: str, thread: str | None, tool: ChannelRead) -> Page[ChannelLine]:
        """A page for an agent, of a conversation that its scope may read, with long messages cut."""
        bot, scope = caller.bot_id, caller.scope
        place = self._conversations.of_bot(bot, channel, partial(self._scopes.may_read, bot, scope))
        page = self.read(place.id, self._scopes.thread(bot, scope, place, thread), tool.limit, tool.cursor)
        for message in page.items:
            event = self.events[ids.number_in(message.id)]
            self._witnesses.note_event(caller.session.orchestrator or caller.session.id, event)
        lines = (
            ChannelLine(m.id, m.sender, clip(m.text, LINE_CHARS), len(m.text) > LINE_CHARS, m.thread_id, m.revised)
            for m in page.items
        )
        return Page(tuple(lines), page.cursor)

    def _has_source(self, session: Session) -> bool:
        return session.source is not None

    @handles(ChannelRead, role=Role.ASSIGNMENT, offered=_has_source, replays=False)
    def read_source(self, caller: ToolCaller, tool: ChannelRead) -> Page[ChannelLine]:
        """Read the conversation, and the thread, of the message that an Assignment was created for, and no other."""
        event = self.events[caller.session.source]
        if tool.channel is not None or tool.thread_id is not None:
            raise invalid("channel", "and `thread_id` must be left out: you can read only where your work came from")
        return self.read_lines(caller, f"{ids.CONVERSATION}{event.conversation}", event.thread, tool)

    def replies(self, message_id: str, after: str | None, limit: int) -> list[Message]:
        """The replies to a message after the given one. Raises if there are none, and none can come."""
        event = self._posts.message(message_id)
        replies = self.events.replies(event.id, ids.number(ids.EVENT, after), limit)
        addressed = event.chain == event.id and self._conversations[event.conversation or 0].kind != Place.CHANNEL
        if not replies and (refusal := self._inbox.unanswered(event, addressed=addressed)):
            raise refusal
        return [as_message(reply) for reply in replies]

    def _before(self, conversation: int, thread: str | None, start: Position, limit: int) -> list[SourceEvent]:
        where = "kind = 'message' AND ?5 IS NULL" if thread is None else "thread = ?5"
        arm = f"SELECT placed, id FROM events WHERE conversation = ?1 AND {where} AND actor_id <> '' AND"
        rows = self.store.all(
            f"{arm} placed = ?2 AND id < ?3 UNION ALL {arm} placed < ?2 ORDER BY placed DESC, id DESC LIMIT ?4",
            (conversation, *start, limit, thread),
        )
        events = [self.events[id] for _, id in rows]
        # A thread of the profile's own is named for its first message, which was said before there was a thread.
        first = self.events.get(ids.number(ids.EVENT, thread)) if len(events) < limit else None
        is_here = first and first.kind == "message" and first.conversation == conversation and not first.is_blank
        return [*events, first] if first and is_here else events

    def _as_revised(self, event: SourceEvent) -> Message:
        return as_message(event, self.events.latest_revision(event.id))

    def _set_members(
        self, place: Conversation, bots: Collection[str], humans: Collection[str], *, member: bool
    ) -> None:
        for bot in bots:
            self._conversations.set_bot(place.id, self.bots.named(bot).id, member=member)
        for human in humans:
            self._conversations.set_human(place.id, human, member=member)

    def _heard_in(self, bot: int, channel: str) -> int:
        """A Channel of the bot's, or a chat of one of its accounts, even before anything was said there."""
        for account in self._accounts.of_bot(bot):
            if channel.startswith(f"{account.name}:"):
                return self._accounts.chat(account, channel.removeprefix(f"{account.name}:")).id
        return self._conversations.of_bot(bot, channel).id

    def _info(self, place: Conversation, limit: int | None = MAX_NAMES_SHOWN) -> ChannelInfo:
        bots = [self.bots[bot] for bot in self._conversations.bots_in(place.id)[:limit]]
        return ChannelInfo(
            f"{ids.CONVERSATION}{place.id}",
            place.title,
            tuple(bot.name for bot in bots if not bot.removed),
            tuple(self._conversations.humans_in(place.id)[:limit]),
            place.kind == Place.CHAT,
        )
