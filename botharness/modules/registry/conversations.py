"""Conversations and who is in them: DMs, Channels, providers' chats and the application's own sources."""

from collections.abc import Callable
from enum import StrEnum
from hashlib import blake2b

from attrs import evolve, frozen

from ...errors import Refused
from ...kernel.erasure import Erasure, listed
from ...kernel.events import IS_PERSON
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.retention import IN
from ...store.tables import Records
from ...values import ids
from ...values.text import clip
from .tombstones import Address, Tombstones

_IS_CHANNEL = "(kind = 'channel' OR kind = 'chat')"
_BY_TITLE = f"CREATE INDEX conversations_by_title ON conversations (title) WHERE {_IS_CHANNEL};"

_DIRECT = """
CREATE TABLE direct_chats (
    sender TEXT NOT NULL, conversation INTEGER NOT NULL, PRIMARY KEY (conversation, sender)
) STRICT, WITHOUT ROWID;
"""
MIGRATION = f"""
ALTER TABLE conversations RENAME COLUMN scope TO owner; {_BY_TITLE}{_DIRECT}
INSERT INTO direct_chats (sender, conversation) SELECT DISTINCT actor_id, conversation FROM events
    WHERE {IS_PERSON} AND detail ->> 'message_id' IS NOT NULL AND detail ->> 'channel' IS NULL;
"""

# `owner` and `name` identify one of a kind: a DM's bot and Human, two bots, a chat's account and id, or a name alone.
SCHEMA = f"""
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, owner INTEGER NOT NULL, name TEXT NOT NULL, title TEXT NOT NULL,
    UNIQUE (kind, name, owner)
) STRICT;
{_BY_TITLE}
CREATE TABLE bot_members (
    conversation INTEGER NOT NULL, bot INTEGER NOT NULL, PRIMARY KEY (conversation, bot)
) STRICT, WITHOUT ROWID;
CREATE INDEX bot_members_by_bot ON bot_members (bot);
CREATE TABLE human_members (
    conversation INTEGER NOT NULL, human TEXT NOT NULL, PRIMARY KEY (conversation, human)
) STRICT, WITHOUT ROWID;
CREATE INDEX human_members_by_human ON human_members (human);
CREATE TABLE idempotency_keys (
    conversation INTEGER NOT NULL, key TEXT NOT NULL, event INTEGER NOT NULL, digest BLOB,
    PRIMARY KEY (conversation, key)
) STRICT, WITHOUT ROWID;
{_DIRECT}"""


class Place(StrEnum):
    """The kind of a conversation. `peers` is a DM between two bots, and `chat` is a provider's."""

    DM = "dm"
    PEERS = "peers"
    CHANNEL = "channel"
    CHAT = "chat"
    SYSTEM = "system"


@frozen
class Conversation:
    """A place where messages are said. `title` is what people and bots call it, and is empty once it is forgotten."""

    id: int
    kind: str
    owner: int
    name: str
    title: str

    @property
    def address(self) -> Address:
        return self.kind, self.owner, self.name


class Conversations(Module):
    """The tables of conversations, their members and their idempotency keys."""

    schema = SCHEMA
    migrations = (MIGRATION,)

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.records = Records(self.store, "conversations", Conversation)
        self.tombstones = kernel[Tombstones]

    def last_id(self) -> int:
        return self.records.last_id()

    def find(self, kind: Place, owner: int, name: str) -> Conversation | None:
        sql = "SELECT id FROM conversations WHERE kind = ? AND owner = ? AND name = ?"
        return self.records.get(self.store.value(sql, (kind, owner, name)))

    def ensure(
        self, kind: Place, owner: int, name: str, *, title: str | None = None, bots: tuple[int, ...] = ()
    ) -> Conversation:
        """The conversation, which begins with `bots` as its members if it is new."""
        if found := self.find(kind, owner, name):
            return found
        id = self.store.next_id()
        self.records.insert(Conversation(id, kind, owner, name, title or name))
        for bot in bots:
            self.set_bot(id, bot, member=True)
        if kind == Place.DM:
            self.set_human(id, name, member=True)
        return self[id]

    def __getitem__(self, id: int) -> Conversation:
        return self.records[id]

    def channel(self, name: str) -> Conversation:
        if found := self.find(Place.CHANNEL, 0, name):
            return found
        raise Refused("not-found", f"There is no Channel named {clip(name, 80)!r}. Check the name, or add it.")

    def of_bot(self, bot: int, name: str, is_known: Callable[[Conversation], bool] = lambda _: True) -> Conversation:
        """A conversation of this bot's, by its id or a Channel's title.

        One that it is not in looks like one that does not exist, and so does one that fails `is_known`.
        """
        id = ids.number(ids.CONVERSATION, name) or self.store.value(
            "SELECT id FROM conversations INDEXED BY conversations_by_title CROSS JOIN bot_members ON id = conversation"
            f" WHERE bot = ? AND title = ? AND {_IS_CHANNEL}",
            (bot, name),
        )
        if not id or not self.has_bot(id, bot) or not is_known(self[id]):
            raise Refused("not-found", f"You are in no Channel {clip(name, 80)!r}. channel_list shows yours.")
        return self[id]

    def channels_of(self, bot: int, after: int, limit: int) -> list[Conversation]:
        return self.records.find(
            "SELECT id FROM bot_members JOIN conversations ON id = conversation"
            f" WHERE bot = ? AND conversation > ? AND {_IS_CHANNEL} ORDER BY conversation LIMIT ?",
            (bot, after, limit),
        )

    def of_human(self, human: str) -> list[Conversation]:
        """A Human's DMs and Channels, oldest first."""
        return self.records.find("SELECT conversation FROM human_members WHERE human = ? ORDER BY 1", (human,))

    def set_bot(self, conversation: int, bot: int, *, member: bool) -> None:
        self._set("bot_members", "bot", (conversation, bot), member)

    def set_human(self, conversation: int, human: str, *, member: bool) -> None:
        self._set("human_members", "human", (conversation, human), member)

    def bots_in(self, conversation: int) -> list[int]:
        return [bot for (bot,) in self.store.all("SELECT bot FROM bot_members WHERE conversation = ?", (conversation,))]

    def humans_in(self, conversation: int) -> list[str]:
        rows = self.store.all("SELECT human FROM human_members WHERE conversation = ?", (conversation,))
        return [human for (human,) in rows]

    def has_bot(self, conversation: int, bot: int) -> bool:
        return bool(self.store.all("SELECT 1 FROM bot_members WHERE conversation = ? AND bot = ?", (conversation, bot)))

    def has_human(self, conversation: int, human: str) -> bool:
        sql = "SELECT 1 FROM human_members WHERE conversation = ? AND human = ?"
        return bool(self.store.all(sql, (conversation, human)))

    def knows_human(self, human: str) -> bool:
        return bool(self.store.all("SELECT 1 FROM human_members WHERE human = ? LIMIT 1", (human,)))

    def keyed(self, conversation: int, key: str, content: str | None = None) -> int | None:
        """The event that was stored under `key`. With `content`, it must have been the same."""
        sql = "SELECT event, digest FROM idempotency_keys WHERE conversation = ? AND key = ?"
        for event, digest in self.store.all(sql, (conversation, key)):
            if content is not None and digest != _digest(content):
                raise Refused(
                    "idempotency-conflict", "That idempotency key was used for another message. Use a new key."
                )
            return int(event)
        return None

    def keep_key(self, conversation: int, key: str, event: int, content: str | None = None) -> None:
        digest = None if content is None else _digest(content)
        sql = "INSERT OR IGNORE INTO idempotency_keys (conversation, key, event, digest) VALUES (?,?,?,?)"
        self.store.all(sql, (conversation, key, event, digest))

    def by_latest_message(self, before: int, limit: int) -> list[tuple[int, int]]:
        """The id of each conversation, with that of its latest message or else its own, from the highest down."""
        return self.store.all(
            "WITH latest AS MATERIALIZED (SELECT id, coalesce((SELECT id FROM events WHERE kind = 'message'"
            " AND conversation = conversations.id ORDER BY placed DESC, id DESC LIMIT 1), id) AS last"
            " FROM conversations WHERE title <> '') SELECT id, last FROM latest WHERE last < ?"
            " ORDER BY last DESC LIMIT ?",
            (before, limit),
        )

    def note_direct(self, chat: int, sender: str) -> None:
        """Note that someone wrote to the bot alone in a provider's chat. This outlasts pruning."""
        self.store.all("INSERT OR IGNORE INTO direct_chats (sender, conversation) VALUES (?, ?)", (sender, chat))

    def direct_senders(self, chat: int) -> list[str]:
        rows = self.store.all("SELECT sender FROM direct_chats WHERE conversation = ?", (chat,))
        return [sender for (sender,) in rows]

    def plan_forget(self, erasure: Erasure) -> None:
        """Their own conversations are their DMs, and the direct chats in which nobody else has written."""
        own = self.records.find(
            "SELECT id FROM conversations WHERE kind = 'dm' AND name = ?1"
            " UNION ALL SELECT conversation FROM direct_chats own WHERE sender = ?1"
            " AND NOT EXISTS (SELECT 1 FROM direct_chats WHERE conversation = own.conversation AND sender <> ?1)"
            " AND NOT EXISTS (SELECT 1 FROM events WHERE kind = 'message' AND conversation = own.conversation"
            f" AND actor_id <> ?1 AND {IS_PERSON})",
            (erasure.sender,),
        )
        erasure.conversations.update(place.id for place in own)
        erasure.names.update(place.title for place in own)
        erasure.is_known |= self.knows_human(erasure.sender)
        sql = f"SELECT id FROM events WHERE kind = 'message' AND conversation {IN}"
        erasure.events.update(id for (id,) in self.store.all(sql, (listed(erasure.conversations),)))

    def forget(self, erasure: Erasure) -> None:
        """Their conversations keep only their ids, so a new message begins a new scope."""
        sender, own = erasure.sender, listed(erasure.conversations)
        spoken_in = {event.conversation for event in self.events.each(erasure.events) if event.conversation}
        buried = self.store.all(
            f"DELETE FROM idempotency_keys WHERE conversation {IN} RETURNING conversation, key, event", (own,)
        )
        buried += self.store.all(
            f"DELETE FROM idempotency_keys WHERE conversation {IN} AND event {IN} RETURNING conversation, key, event",
            (listed(spoken_in), listed(erasure.events)),
        )
        buried += self.store.all(
            "DELETE FROM idempotency_keys WHERE conversation IN (SELECT id FROM conversations WHERE kind = 'channel')"
            " AND key >= ?1 AND key < ?1 || x'ff' RETURNING conversation, key, event",
            (channel_key(sender, ""),),
        )
        for conversation, key, event in buried:
            self.tombstones.add(self[conversation].address, key, event)
        self.store.all("DELETE FROM human_members WHERE human = ?", (sender,))
        self.store.all("DELETE FROM direct_chats WHERE sender = ?", (sender,))
        self.store.all(f"DELETE FROM bot_members WHERE conversation {IN}", (own,))
        places = self.records.each(sorted(erasure.conversations))
        self.records.replace([evolve(place, name=f"{erasure.alias}-{place.id}", title="") for place in places])

    def _set(self, table: str, column: str, row: tuple[int, object], member: bool) -> None:
        if member:
            self.store.all(f"INSERT OR IGNORE INTO {table} (conversation, {column}) VALUES (?, ?)", row)
        else:
            self.store.all(f"DELETE FROM {table} WHERE conversation = ? AND {column} = ?", row)


def channel_key(human: str, key: str) -> str:
    """A member's idempotency key as a Channel stores it, apart from those of the other members."""
    return f"{len(human)}:{human}{key}"


def _digest(content: str) -> bytes:
    return blake2b(content.encode(), digest_size=16).digest()
