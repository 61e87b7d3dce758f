"""Saying something: one transaction stores a message, places it, admits it to its bots, and queues it to go out."""

from collections.abc import Collection, Mapping

from attrs import astuple, evolve, frozen

from ...errors import Refused, invalid
from ...kernel.effects import Replied
from ...kernel.events import Kind, Provenance, SourceEvent, as_message
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.rows import Row
from ...values import ids
from ...values.items import Actor, ActorKind, Attachment
from ...values.text import clip
from ..inbox.inbox import Inbox
from ..inbox.policy import Draft, Source
from ..registry.conversations import Conversation, Conversations, Place, channel_key
from ..registry.scopes import Scopes, thread_of
from .outbox import Outbox


@frozen
class Post:
    """A message before it is stored. `key` makes it idempotent; the rest after it is what a provider adds."""

    actor: Actor
    text: str
    attachments: tuple[Attachment, ...] = ()
    mentions: tuple[str, ...] = ()
    key: str | None = None
    sender: str | None = None
    direct: bool = False
    placed: float = 0.0
    thread: str | None = None
    message_id: str | None = None


class Posts(Module):
    """The commands that say something, for Humans, bots, the application and its machines."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._conversations = kernel[Conversations]
        self._scopes = kernel[Scopes]
        self._inbox = kernel[Inbox]
        self._outbox = kernel[Outbox]

    # From Humans and the application

    def send_dm(self, name: str, post: Post) -> str:
        if forgotten := self.forgotten_dm(name, post.actor.id, post.key):
            return forgotten
        bot = self.bots.named(name).id
        return self._once(self._conversations.ensure(Place.DM, bot, post.actor.id, bots=(bot,)), post, {bot: Source.DM})

    def post(self, channel: str, post: Post, reply_to: str | None) -> str:
        if forgotten := self.forgotten_post(channel, post.actor.id, post.key):
            return forgotten
        place = self._conversations.channel(channel)
        if not self._conversations.has_human(place.id, post.actor.id):
            raise Refused("not-a-member", f"{clip(post.actor.id, 80)!r} is not in {place.title!r}. Join it first.")
        parent = None if reply_to is None else self.message(reply_to, place)
        key = None if post.key is None else channel_key(post.actor.id, post.key)
        return self._once(place, evolve(post, key=key), self._audience(place, post, parent, None), parent)

    def forgotten_dm(self, name: str, human: str, key: str | None) -> str | None:
        """The id that a DM with this key had, if it was forgotten."""
        find = self._conversations.tombstones.find
        return ids.public(ids.EVENT, find((Place.DM, self.bots.find(name) or 0, human), key)) if key else None

    def forgotten_post(self, channel: str, human: str, key: str | None) -> str | None:
        """The id that a member's post with this key had, if it was forgotten."""
        find = self._conversations.tombstones.find
        return ids.public(ids.EVENT, find((Place.CHANNEL, 0, channel), channel_key(human, key))) if key else None

    def emit(self, post: Post, bots: Collection[str] | None) -> str:
        """An event from the application. With no `bots`, it reaches those whose Inbox Triggers ask for it."""
        audience = {self.bots.named(name).id: Source.SYSTEM for name in (self.bots.names() if bots is None else bots)}
        place = self._conversations.ensure(Place.SYSTEM, 0, post.actor.id)
        return self._once(place, post, audience, invited=bots is not None)

    def say(self, row: Row, text: str, bot: int) -> SourceEvent:
        place = self._conversations.ensure(Place.SYSTEM, 0, row.lifecycle.name)
        origin = Provenance.after(self.events[row.root]) if row.root else None
        origin = origin and evolve(origin, root=row.root)
        event = self.put(place, Post(Actor(row.public_id, ActorKind.SYSTEM), text), origin, None, None)
        self._inbox.announce(event, {bot: Source.SYSTEM} if bot else {})
        return event

    # From bots

    def reply(self, bot: int, text: str, origin: Provenance) -> SourceEvent:
        """Reply where the work began, by the route captured then."""
        parent = self.events[origin.root or 0]
        place = self._conversations[parent.conversation or 0]
        if place.kind == Place.CHANNEL and not self._conversations.has_bot(place.id, bot):
            raise Refused("not-a-member", f"You are no longer in {place.title!r}, so you cannot reply there.")
        return self._say(bot, place, text, origin, parent=parent)

    def send_bot_dm(self, bot: int, to: str, text: str, origin: Provenance) -> SourceEvent:
        kind, _, name = to.partition(":") if to.startswith(("human:", "bot:")) else ("", "", to)
        peer = None if kind == "human" else self.bots.find(name)
        scope = self._scopes.of(bot, origin.root)
        human = kind != "bot" and self._conversations.knows_human(name)
        human = human and (not scope or name == self._scopes.human(scope) or self._is_allowed(bot, name, text))
        if peer and human:
            raise invalid("to", f"names both a Human and a bot. Say human:{name} or bot:{name}")
        if peer == bot:
            raise invalid("to", "is yourself")
        if peer:
            place = self._conversations.ensure(Place.PEERS, min(bot, peer), str(max(bot, peer)), bots=(bot, peer))
        elif human:
            place = self._conversations.ensure(Place.DM, bot, name, bots=(bot,))
        else:
            # One who is out of reach looks like one who does not exist, or a model could learn who else writes.
            message = f"No bot, and no Human whom you may write to from here, is named {clip(to, 80)!r}."
            raise Refused("not-found", f"{message} For an outside chat, use channel_send.")
        return self._say(bot, place, text, origin)

    def send(self, bot: int, channel: str, text: str, mentions: tuple[str, ...], origin: Provenance) -> SourceEvent:
        scope = self._scopes.of(bot, origin.root)

        def is_in_reach(place: Conversation) -> bool:
            return self._scopes.may_write(bot, scope, place) or self._is_allowed(bot, place.title, text)

        return self._say(bot, self._conversations.of_bot(bot, channel, is_in_reach), text, origin, mentions=mentions)

    # Shared

    def message(self, id: str, place: Conversation | None = None) -> SourceEvent:
        event = self.events.get(ids.number(ids.EVENT, id))
        if event is None or event.is_blank or event.kind != Kind.MESSAGE or (place and event.conversation != place.id):
            raise Refused("not-found", f"There is no message {clip(id, 80)!r} here. Use the id that sending returned.")
        return event

    def put(
        self,
        place: Conversation,
        post: Post,
        origin: Provenance | None,
        parent: SourceEvent | None,
        bot: int | None,
        policy: str | None = None,
    ) -> SourceEvent:
        thread = post.thread
        if parent and place.kind == Place.CHANNEL:
            thread = parent.thread or f"{ids.EVENT}{parent.id}"
        details = {
            "sender": post.sender,
            "channel": place.title if place.kind in (Place.CHANNEL, Place.CHAT) and not post.direct else None,
            "mentions": post.mentions,
            "attachments": [astuple(attachment) for attachment in post.attachments],
            "message_id": post.message_id,
        }
        event = self.events.add(
            Kind.MESSAGE,
            bot,
            post.actor,
            post.text,
            origin,
            conversation=place.id,
            placed=post.placed,
            thread=thread,
            reply_to=parent.id if parent else None,
            label=policy,
            details=details,
        )
        if parent:
            self.store.effects.append(Replied(as_message(event)))
        return event

    def last_in(self, place: Conversation) -> SourceEvent | None:
        sql = "SELECT id FROM events WHERE kind = 'message' AND conversation = ? ORDER BY placed DESC, id DESC LIMIT 1"
        id = self.store.value(sql, (place.id,))
        return self.events[id] if id else None

    def _is_allowed(self, bot: int, to: str, text: str) -> bool:
        return self._inbox.policy.allows(Draft(self.bots[bot].name, to, text, is_reply=False))

    def _once(
        self,
        place: Conversation,
        post: Post,
        audience: Mapping[int, Source],
        parent: SourceEvent | None = None,
        *,
        invited: bool = True,
    ) -> str:
        named = sorted(audience) if place.kind == Place.SYSTEM and invited else None
        content = (
            "" if post.key is None else f"{post.attachments}{post.mentions}{parent and parent.id}{named}{post.text}"
        )
        id = None if post.key is None else self._conversations.keyed(place.id, post.key, content)
        if id is None:
            event = self.put(place, post, None, parent, place.owner if place.kind == Place.DM else None)
            self._inbox.announce(event, audience, invited=invited)
            id = event.id
            if post.key is not None:
                self._conversations.keep_key(place.id, post.key, id, content)
        return f"{ids.EVENT}{id}"

    def _say(
        self,
        bot: int,
        place: Conversation,
        text: str,
        origin: Provenance,
        *,
        parent: SourceEvent | None = None,
        mentions: tuple[str, ...] = (),
    ) -> SourceEvent:
        name, policy = self.bots[bot].name, self._inbox.policy
        post = Post(Actor(name, ActorKind.BOT), text, mentions=mentions)
        audience = self._audience(place, post, parent, bot)
        if policy.rules.forbid:
            to = self.bots[next(iter(audience))].name if place.kind == Place.PEERS else place.title
            policy.permit(Draft(name, to, text, parent is not None))
        if audience:
            origin = evolve(origin, hops=origin.hops + 1)
        if place.kind == Place.PEERS:
            post = evolve(post, thread=thread_of(self._scopes.home(origin.root)))
        elif place.kind == Place.CHAT:
            last = self.last_in(place)
            placed = max(self.store.now(), last.placed if last else 0.0)
            post = evolve(post, placed=placed, thread=parent.thread if parent else None)
        event = self.put(place, post, origin, parent, bot, policy.revision)
        if place.kind == Place.CHAT:
            self._outbox.enqueue(bot, place, event)
        self._inbox.announce(event, audience, channel=place.id if place.kind == Place.CHANNEL else None)
        return event

    def _audience(
        self, place: Conversation, post: Post, parent: SourceEvent | None, author: int | None
    ) -> dict[int, Source]:
        """The other bots that hear a message, and as what. A reply counts as a mention of the bot it replies to."""
        if place.kind != Place.CHANNEL:
            if post.mentions:
                raise invalid("mentions", "can be used only in the profile's own Channels")
            peers = self._conversations.bots_in(place.id) if place.kind == Place.PEERS else ()
            return {bot: Source.DM for bot in peers if bot != author}
        members = {
            self.bots[bot].name: bot for bot in self._conversations.bots_in(place.id) if not self.bots[bot].removed
        }
        for name in post.mentions:
            if name not in members and not self._conversations.has_human(place.id, name):
                raise invalid("mentions", f"names {clip(name, 80)!r}, who is not in {place.title!r}")
        called = {*post.mentions, parent.actor_id if parent and parent.actor_kind == ActorKind.BOT else None}
        return {
            bot: Source.MENTION if name in called else Source.CHANNEL for name, bot in members.items() if bot != author
        }
