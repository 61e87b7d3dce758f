"""Human DMs, and the Replies to them."""

from .. import ids
from ..effects import Replied
from ..errors import Refused
from ..events import Events, Kind, Provenance, SourceEvent, as_message
from ..inbox.inbox import Inbox
from ..inbox.policy import Source
from ..items import Actor, ActorKind, Message
from ..store.store import Store
from ..text import clip

SCHEMA = """
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY, bot INTEGER NOT NULL, human TEXT NOT NULL, UNIQUE (bot, human)
) STRICT;
CREATE INDEX events_by_conversation ON events (conversation) WHERE conversation IS NOT NULL;
CREATE TABLE idempotency_keys (
    conversation INTEGER NOT NULL, key TEXT NOT NULL, event INTEGER NOT NULL, PRIMARY KEY (conversation, key)
) STRICT, WITHOUT ROWID;
"""


class Messaging:
    def __init__(self, store: Store, events: Events, inbox: Inbox) -> None:
        self._store = store
        self._events = events
        self._inbox = inbox

    def send_dm(self, bot: int, human: str, text: str, key: str | None) -> int:
        conversation = self._find(bot, human)
        if conversation is None:
            conversation = self._store.next_id()
            self._store.all("INSERT INTO conversations VALUES (?,?,?)", (conversation, bot, human))
        sql = "SELECT event FROM idempotency_keys WHERE conversation = ? AND key = ?"
        if key is not None and (first := self._store.value(sql, (conversation, key))):
            if self._events[first].text != text:
                raise Refused(
                    "idempotency-conflict", f"The key {clip(key, 80)!r} was used for another text. Use a new key."
                )
            return int(first)
        event = self._events.add(
            Kind.MESSAGE, bot, Actor(human, ActorKind.HUMAN), text, None, conversation=conversation
        )
        if key is not None:
            self._store.all("INSERT INTO idempotency_keys VALUES (?,?,?)", (conversation, key, event.id))
        self._inbox.admit(bot, event, Source.DM)
        return event.id

    def reply(self, bot: int, actor: Actor, text: str, origin: Provenance) -> SourceEvent:
        conversation = self._events[origin.root].conversation
        event = self._events.add(
            Kind.MESSAGE, bot, actor, text, origin, conversation=conversation, reply_to=origin.root
        )
        self._store.effects.append(Replied(as_message(event)))
        return event

    def read_dm(self, bot: int, human: str, limit: int) -> list[Message]:
        sql = "SELECT id FROM events WHERE conversation = ? ORDER BY id DESC LIMIT ?"
        return [
            as_message(self._events[id]) for (id,) in reversed(self._store.all(sql, (self._find(bot, human), limit)))
        ]

    def replies(self, event_id: str, after: str | None, limit: int) -> list[Message]:
        """The replies to a message after the given one. Raises if there are none, and none can come."""
        event = self._events.get(ids.number(ids.EVENT, event_id))
        if event is None or event.kind != Kind.MESSAGE:
            raise Refused("not-found", f"There is no message {clip(event_id, 80)!r}. Use the id that sending returned.")
        replies = self._events.replies(event.id, ids.number(ids.EVENT, after), limit)
        if not replies and (refusal := self._inbox.unanswered(event.id)):
            raise refusal
        return [as_message(reply) for reply in replies]

    def _find(self, bot: int, human: str) -> int | None:
        id: int | None = self._store.value("SELECT id FROM conversations WHERE bot = ? AND human = ?", (bot, human))
        return id
