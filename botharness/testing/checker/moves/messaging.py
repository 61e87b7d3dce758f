"""Messaging: Channels, talk between bots, revisions, and a provider with the Outbox that feeds it."""

import json
from collections.abc import Iterator
from typing import Any

from ....modules.inbox.policy import Source, Wake
from ....modules.messaging.posts import Post
from ....providers.protocol import (
    Capabilities,
    InboundEdit,
    InboundEvent,
    InboundMessage,
    InboundRecall,
    SendAccepted,
    Sender,
    SendOutcome,
    SendRefused,
    SendUnknown,
)
from ....tools import ChannelList, ChannelRead, ChannelSend, ReadAttachment, Reply, SendDm
from ....values import ids
from ....values.items import Actor, ActorKind, RevisionKind
from ..jobs import NamedJob
from ..steps import move
from ..world import KIM, SAM, World
from .assignments import causes

ACCOUNT, CHANNEL, CHATS = "feed", "general", ("direct", "group")
WINDOW_SECONDS = 3600.0
MODES = ("all", "digest", "mentions", "silent")
RECENT = 3

_PROVIDERS = {
    "idempotent": Capabilities(proactive_send=True, idempotency_window=WINDOW_SECONDS),
    "plain": Capabilities(proactive_send=True),
    "unsupported": Capabilities(reply=False, proactive_send=False),
}
_SPENT = {"requests": (199, 0), "messages": (0, 63), "both": (200, 64)}
_SPEND = (
    "INSERT INTO chains (id, requests, messages) VALUES (?1, ?2, ?3)"
    " ON CONFLICT DO UPDATE SET requests = max(requests, ?2), messages = max(messages, ?3)"
)


def _can_command(world: World) -> bool:
    return world.state.host == "open" and world.state.batch is None


def _has_account(world: World) -> bool:
    return world.state.host == "open" and any(not world.db.bots[row.bot].removed for row in world.db.accounts.values())


def _is_connected(world: World) -> bool:
    return _has_account(world) and max(world.db.accounts) in world.connected


def _providers(world: World) -> list[str]:
    """One that cannot send only ever comes back so. Otherwise nothing could be queued for it."""
    can_connect = _can_command(world) and world.bots() and not _is_connected(world)
    return [kind for kind in _PROVIDERS if can_connect and (kind != "unsupported" or world.db.accounts)]


def _channel(world: World) -> Any:
    return next((row for row in world.db.conversations.values() if row.kind == "channel"), None)


def _messages(world: World) -> list[Any]:
    """The latest messages from Humans and from outside that reached an Inbox."""
    events = (world.db.events[id] for id in dict.fromkeys(row.event for row in world.db.admissions.values()))
    messages = [event for event in events if event.kind == "message" and (event.placed or event.actor_id == SAM.id)]
    return [event for event in messages[-RECENT:] if (_is_connected(world) if event.placed else world.bots())]


def _in_channel(world: World) -> list[Any]:
    said = (
        (world.db.events[row.event] for row in world.db.admissions.values()) if _channel(world) and world.bots() else ()
    )
    return [event for event in said if (event.conversation, event.kind) == (_channel(world).id, "message")][-1:]


def _revisable(world: World) -> list[str]:
    return [world.name(event.id) for event in _messages(world)]


def _from_outside(world: World) -> list[str]:
    return [world.name(event.id) for event in _messages(world) if event.placed]


def _inbound(world: World) -> Iterator[str]:
    if _is_connected(world):
        yield from ("direct human", "group human", "group mention", "direct bot", "group bot", "other stranger")


def _odd_inbound(world: World) -> tuple[str, ...]:
    return ("direct self", "direct late", "group quote", "other bot") if _is_connected(world) else ()


def _announcements(world: World) -> Iterator[str]:
    places = [CHANNEL] * bool(_channel(world)) + [
        row.name for row in world.db.conversations.values() if row.name in CHATS
    ]
    return (f"{cause} {place}" for cause in causes(world) for place in dict.fromkeys(places))


def _readings(world: World) -> list[str]:
    return [*(name for name, _ in world.turns(assignment=False) if _channel(world)), *causes(world)]


def _sends(*options: str) -> Any:
    return lambda world: [f"{world.name(send.intent)} {each}".strip() for send in world.state.sends for each in options]


def _whole_policies(world: World) -> list[str]:
    modes = ("", *MODES) if _channel(world) else ("",)
    return [f"{bot} {wake} {mode}".strip() for bot in world.bots() for wake in (*Wake, "default") for mode in modes]


def _chatty(world: World) -> Iterator[str]:
    if (answered := world.state.notes.get("chatter")) is not None:
        yield from (name for name, session in world.turns(assignment=False) if session.turn not in answered.values())


class MessagingMoves(World):
    """The moves of Channels and of a provider."""

    @move(_chatty, weight=6, free=True)
    def chat_back(self, bot: str) -> None:
        """{bot} replies to the last item of its turn."""
        session = self.session(bot)
        self.state.notes["chatter"][bot] = session.turn
        self.call(session, Reply(session.items[-1], "Thanks"))

    @move(lambda world: [] if "chatter" in world.state.notes else [""], weight=0.05)
    def chatter(self) -> None:
        """From now on, every turn replies, whatever it is given."""
        self.state.notes["chatter"] = {}

    @move(
        lambda world: [f"{cause} {to}" for cause in causes(world) for to in (*world.bots(), SAM.id, KIM.id)], weight=1.2
    )
    def tell(self, bot: str, item: str, to: str) -> None:
        """{bot} writes to {to} about {item}."""
        self.call(self.session(bot), SendDm(to, "Look", self.event_id(item)))

    @move(_announcements, weight=1.5)
    def announce(self, bot: str, item: str, place: str) -> None:
        """{bot} writes in {place} about {item}."""
        channel = place if place == CHANNEL else f"{ACCOUNT}:{place}"
        self.call(self.session(bot), ChannelSend(channel, "News", self.event_id(item)))

    @move(
        lambda world: [f"{cause} {bot}" for cause in causes(world) for bot in world.bots() if _channel(world)],
        weight=0.3,
    )
    def mention(self, bot: str, item: str, other: str) -> None:
        """{bot} writes in the Channel about {item}, and mentions {other}."""
        self.call(self.session(bot), ChannelSend(CHANNEL, "News", self.event_id(item), mentions=(other,)))

    @move(_readings, weight=0.5)
    def read_channel(self, bot: str, item: str = "") -> None:
        """{bot} reads the Channel[, or rather the conversation of {item}]."""
        place = f"{ids.CONVERSATION}{self.db.named('events', item).conversation}" if item else CHANNEL
        self.call(self.session(bot), ChannelRead(place, limit=3))

    @move(lambda world: [name for name, _ in world.turns(assignment=False)], weight=0.1)
    def list_channels(self, bot: str) -> None:
        """{bot} lists its Channels."""
        self.call(self.session(bot), ChannelList())

    @move(causes, weight=0.1)
    def read_attachment(self, bot: str, item: str) -> None:
        """{bot} reads the attachment of {item}."""
        self.call(self.session(bot), ReadAttachment(self.event_id(item), "plan.txt"))

    @move(lambda world: [f"{bot} {mode}" for bot in world.bots() for mode in MODES if _channel(world)], weight=0.1)
    def set_mode(self, bot: str, mode: str) -> None:
        """A Human sets what wakes {bot} in the Channel: {mode}."""
        self.command("channels.set_mode", SAM.id, bot, CHANNEL, mode)

    @move(_whole_policies, weight=0.15)
    def set_wake_policy(self, bot: str, wake: str, mode: str = "") -> None:
        """A Human replaces the Wake Policy of {bot}: {wake} for every source[, and {mode} in the Channel]."""
        wakes = {} if wake == "default" else dict.fromkeys(Source, Wake(wake))
        self.command("channels.set_wake_policy", SAM.id, bot, wakes, {CHANNEL: mode} if mode else {})

    @move(lambda world: MODES if world.bots() else [], weight=0.3)
    def join(self, mode: str) -> None:
        """Every bot joins the Channel, to be woken by: {mode}."""
        self.command("channels.add", SAM.id, CHANNEL, tuple(self.bots()), (SAM.id,), mode)

    @move(lambda world: world.bots() if _channel(world) else [], weight=0.05)
    def leave(self, bot: str) -> None:
        """{bot} leaves the Channel."""
        self.command("channels.leave", SAM.id, CHANNEL, (bot,), ())

    @move(lambda world: ["", *world.bots()] if world.bots() and _channel(world) else [], weight=1)
    def post(self, mention: str = "") -> None:
        """A Human posts in the Channel[, and mentions {mention}]."""
        post = Post(SAM, "Anyone?", mentions=tuple(mention.split()))
        self.command("posts.post", CHANNEL, post, None)

    @move(lambda world: [world.name(event.id) for event in _in_channel(world)], weight=0.3)
    def post_reply(self, message: str) -> None:
        """A Human replies to {message} in the Channel."""
        self.command("posts.post", CHANNEL, Post(SAM, "Yes"), self.event_id(message))

    @move(lambda world: [*world.bots(), ""] if world.bots() else [], weight=0.3)
    def emit(self, bot: str = "") -> None:
        """The application tells of an event[, and names {bot}]."""
        self.command("posts.emit", Post(Actor("sensor", ActorKind.SYSTEM), "Rain"), (bot,) if bot else None)

    @move(lambda world: [*_revisable(world), *(f"{name} mention" for name in _from_outside(world))], weight=0.7)
    def edit(self, message: str, adding: str = "") -> None:
        """The author of {message} edits it[, adding a {adding}]."""
        event, text = self.db.named("events", message), f"Edit {len(self.db.events)}"
        if event.placed:
            at, mentioned = self.state.now, adding == "mention"
            self._ingest(InboundEdit(**self._address(event), text=text, at=at, mentioned=mentioned))
        else:
            self.command("revisions.revise_own", SAM, self.event_id(message), RevisionKind.EDIT, text)

    @move(_revisable, weight=0.5)
    def recall(self, message: str) -> None:
        """The author of {message} recalls it."""
        event = self.db.named("events", message)
        if event.placed:
            self._ingest(InboundRecall(**self._address(event), at=self.state.now))
        else:
            self.command("revisions.revise_own", SAM, self.event_id(message), RevisionKind.RECALL, "")

    @move(lambda world: [f"{c} {b}" for c in causes(world) for b in _SPENT if _can_command(world)], weight=0.4)
    def spend(self, bot: str, item: str, budget: str) -> None:
        """Skip ahead: the chain of {item}, which {bot} holds, has one left of its {budget}; or of `both`, none."""
        self.submit(NamedJob("store.all", (_SPEND, (self.db.named("events", item).chain, *_SPENT[budget]))))

    @move(lambda world: [""] if _channel(world) and _can_command(world) else [], weight=0.1)
    def hurry(self) -> None:
        """Skip ahead: the Channel has one message left of its rate for this minute."""
        sql = "INSERT OR REPLACE INTO channel_rates (conversation, messages, until) VALUES (?, 29, ?)"
        self.submit(NamedJob("store.all", (sql, (_channel(self).id, self.state.now + 60))))

    # The provider

    @move(_providers, weight=0.6)
    def connect(self, kind: str) -> None:
        """The application connects a provider whose sends are {kind}, and allows two chats."""
        owners = [self.db.bots[row.bot] for row in self.db.accounts.values()]
        bot = next((owner.name for owner in owners if not owner.removed), self.bots()[0])
        self.command("accounts.bind", ACCOUNT, bot, _PROVIDERS[kind])
        for chat in CHATS:
            self.command("accounts.set_allowed", SAM.id, ACCOUNT, "chat", chat, True)
        self.command("outbox.connect", max(self.db.accounts))

    @move(lambda world: ["group"] if _has_account(world) else [], weight=0.05)
    def disallow(self, chat: str) -> None:
        """A Human stops hearing the {chat} chat."""
        self.command("accounts.set_allowed", SAM.id, ACCOUNT, "chat", chat, False)

    @move(lambda world: ["stranger", "bot"] if _has_account(world) else [], weight=0.05)
    def allow(self, sender: str) -> None:
        """A Human has the {sender} heard in every chat."""
        self.command("accounts.set_allowed", SAM.id, ACCOUNT, "sender", sender, True)

    @move(_odd_inbound, weight=0.3)
    def odd_inbound(self, chat: str, kind: str) -> None:
        """The provider brings an unusual message in the {chat} chat: {kind}."""
        self.inbound(chat, kind)

    @move(_inbound, weight=2)
    def inbound(self, chat: str, kind: str) -> None:
        """The provider brings a new message in the {chat} chat: {kind}."""
        self._ingest(self._message(self._next_message_id(), chat, kind))

    @move(_from_outside, weight=0.3)
    def redeliver(self, message: str) -> None:
        """The provider brings {message} again, and its edits."""
        address = self._address(self.db.named("events", message))
        self._ingest(self._message(address["message_id"], address["chat_id"], "human"))
        for edit in [each for each in self.db.revisions(self.db.named("events", message).id) if each.label == "edit"]:
            self._ingest(InboundEdit(**address, text=edit.text, at=edit.placed))

    @move(lambda world: ["edit", "recall"] if _is_connected(world) else [], weight=0.15)
    def revise_early(self, kind: str) -> None:
        """The provider brings the {kind} of a direct message that is yet to come."""
        id, at = self._next_message_id(), self.state.now
        if kind == "edit":
            self._ingest(InboundEdit(message_id=id, chat_id="direct", text="Early", at=at))
        else:
            self._ingest(InboundRecall(message_id=id, chat_id="direct", at=at))

    @move(lambda world: CHATS if _has_account(world) else [], weight=0.5)
    def grant(self, chat: str) -> None:
        """A Human lets the bot write first in the {chat} chat."""
        self.command("accounts.grant", SAM.id, ACCOUNT, chat)

    @move(
        lambda w: [w.name(row.id) for row in w.db.service_grants.values() if w.bots() and not row.revoked], weight=0.4
    )
    def revoke(self, grant: str) -> None:
        """A Human revokes the Service Grant {grant}."""
        self.command("accounts.revoke", SAM.id, f"{ids.GRANT}{self.db.named('service_grants', grant).id}")

    @move(_sends(""), weight=2, free=True)
    def sent(self, send: str) -> None:
        """The provider posts all that is left of {send}."""
        self._settle(send, None)

    @move(_sends(""), weight=1)
    def sent_part(self, send: str) -> None:
        """The provider posts the next part of {send}."""
        self._settle(send, None, chars=2)

    @move(_sends("briefly", "long", "for-good"), weight=2.5)
    def reject(self, send: str, how: str) -> None:
        """The provider refuses {send}: {how}."""
        self._settle(send, SendRefused("No", how != "for-good", 86_400.0 if how == "long" else None))

    @move(_sends(""), weight=2)
    def drop(self, send: str) -> None:
        """The connection drops during {send}."""
        self._settle(send, SendUnknown("Dropped"))

    def _settle(self, name: str, outcome: SendOutcome | None, chars: int | None = None) -> None:
        send = next(send for send in self.state.sends if self.name(send.intent) == name)
        self.state.sends.remove(send)
        outcome = outcome or SendAccepted(f"{name}-{len(send.rest)}")
        self.submit(NamedJob("outbox.settle", (send.intent, outcome, len(send.rest[:chars]))))

    def _ingest(self, event: InboundEvent) -> None:
        self.command("ingress.ingest", ACCOUNT, event)

    def _message(self, id: str, chat: str, kind: str) -> InboundMessage:
        return InboundMessage(
            message_id=id,
            chat_id=chat,
            direct=chat == "direct",
            sender=Sender(id=kind, name=kind, is_bot=kind == "bot", is_self=kind == "self"),
            text="Hello",
            at=self.state.now - 10 * (kind == "late"),
            reply_to="x0" if kind == "quote" else None,
            thread_id=None if chat == "direct" else f"thread-{id}",
            mentioned=kind == "mention",
        )

    def _next_message_id(self) -> str:
        return f"x{sum('message_id' in (event.detail or '') for event in self.db.events.values())}"

    def _address(self, event: Any) -> dict[str, Any]:
        chat = self.db.conversations[event.conversation].name
        return {"message_id": json.loads(event.detail)["message_id"], "chat_id": chat}
