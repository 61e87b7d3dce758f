"""Source Events: every message, request, report and notice, stored once and never changed."""

import json
from enum import StrEnum
from operator import attrgetter
from typing import Any

from attrs import fields, frozen

from . import ids
from .items import (
    Actor,
    ActorKind,
    Ask,
    Attachment,
    Item,
    Message,
    Notice,
    NoticeKind,
    Report,
    ReportState,
    Request,
    RequestMode,
)
from .store.store import Store
from .text import byte_length

SPILL_BYTES = 2048
SPILL_PREVIEW_CHARS = 400
MESSAGE_PREVIEW_CHARS = 64_000
_REMEMBERED_CHARS = 4096

HOST = Actor("host", ActorKind.SYSTEM)

# The text comes last, so that reading the other columns never walks a long one's overflow pages.
SCHEMA = """
CREATE TABLE events (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, at REAL NOT NULL, bot INTEGER,
    actor_kind TEXT NOT NULL, actor_id TEXT NOT NULL, sender TEXT,
    cause INTEGER, root INTEGER NOT NULL, chain INTEGER NOT NULL, hops INTEGER NOT NULL,
    session INTEGER, conversation INTEGER, reply_to INTEGER, ask INTEGER, label TEXT, files TEXT,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_reply ON events (reply_to) WHERE reply_to IS NOT NULL;
CREATE TRIGGER events_never_change BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'Source Events never change'); END;
"""


class Kind(StrEnum):
    MESSAGE = "message"
    REQUEST = "request"
    REPORT = "report"
    ASK = "ask"
    NOTICE = "notice"


@frozen
class SourceEvent:
    """`label` is a report's state, a notice's kind or a request's mode. `ask` is the ask answered, or then open.

    `root` is the message that began this bot's work, and `chain` the one that began it all, across bots.
    `files` is JSON: a report's artifacts or a message's attachments.
    """

    id: int
    kind: str
    at: float
    bot: int | None
    actor_kind: str
    actor_id: str
    sender: str | None
    cause: int | None
    root: int
    chain: int
    hops: int
    session: int | None
    conversation: int | None
    reply_to: int | None
    ask: int | None
    label: str | None
    files: str | None
    text: str

    @property
    def actor(self) -> Actor:
        return Actor(self.actor_id, ActorKind(self.actor_kind))

    @property
    def artifacts(self) -> tuple[str, ...]:
        return tuple(json.loads(self.files)) if self.files and self.session else ()


@frozen
class Provenance:
    """Where an event comes from. Only the Host builds one, so no agent can forge it."""

    cause: int
    root: int
    chain: int
    hops: int

    @classmethod
    def after(cls, event: SourceEvent) -> "Provenance":
        return cls(event.id, event.root, event.chain, event.hops)


_COLUMNS = [field.name for field in fields(SourceEvent)]
_INSERT = f"INSERT INTO events ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM events WHERE id = ?"
_values = attrgetter(*_COLUMNS)


class Events:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(
        self,
        kind: Kind,
        bot: int | None,
        actor: Actor,
        text: str,
        origin: Provenance | None,
        *,
        sender: str | None = None,
        session: int | None = None,
        conversation: int | None = None,
        reply_to: int | None = None,
        ask: int | None = None,
        label: str | None = None,
        files: str | None = None,
    ) -> SourceEvent:
        """Store an event. With no `origin`, it begins a root and a chain of its own."""
        store = self._store
        id = store.next_id()
        cause, root, chain, hops = (
            (origin.cause, origin.root, origin.chain, origin.hops) if origin else (None, id, id, 0)
        )
        event = SourceEvent(
            id, kind, store.now(), bot, actor.kind, actor.id, sender, cause, root, chain, hops,
            session, conversation, reply_to, ask, label, files, text,
        )  # fmt: skip
        store.all(_INSERT, _values(event))
        store.journal("event", id, kind, None, label, bot, root)
        return self._remember(event)

    def get(self, id: int) -> SourceEvent | None:
        event: SourceEvent | None = self._store.remembered.get(("events", id))
        if event is None:
            for row in self._store.all(_SELECT, (id,)):
                event = self._remember(SourceEvent(*row))
        return event

    def __getitem__(self, id: int) -> SourceEvent:
        event = self.get(id)
        if event is None:
            raise KeyError(f"events has no row {id}")
        return event

    def replies(self, id: int, after: int, limit: int) -> list[SourceEvent]:
        sql = "SELECT id FROM events WHERE reply_to = ? AND id > ? ORDER BY id LIMIT ?"
        return [self[reply] for (reply,) in self._store.all(sql, (id, after, limit))]

    def _remember(self, event: SourceEvent) -> SourceEvent:
        if len(event.text) <= _REMEMBERED_CHARS:
            self._store.remembered["events", event.id] = event
        return event


def as_item(event: SourceEvent, repeats: int = 1) -> Item:
    """The event as an agent sees it."""
    if event.kind == Kind.MESSAGE:
        return as_message(event)
    shared = _shared(event)
    if event.kind == Kind.REQUEST:
        mode, answer_to = RequestMode(event.label or ""), ids.public(ids.EVENT, event.ask)
        return Request(**shared, preview=event.text, mode=mode, actor=event.actor, answer_to=answer_to)
    spilled = byte_length(event.text) > SPILL_BYTES
    shared["preview"] = _cut(event, SPILL_PREVIEW_CHARS) if spilled else event.text
    shared["session_id"] = f"{ids.SESSION}{event.session}"
    if event.kind == Kind.NOTICE:
        return Notice(**shared, kind=NoticeKind(event.label or ""), ask_id=ids.public(ids.EVENT, event.ask))
    return (Ask if event.kind == Kind.ASK else Report)(
        **shared,
        state=ReportState(event.label or ""),
        repeat_count=repeats,
        artifacts=event.artifacts,
        locator=shared["id"] if spilled else None,
    )


def as_message(event: SourceEvent) -> Message:
    long = len(event.text) > MESSAGE_PREVIEW_CHARS
    return Message(
        **_shared(event),
        preview=_cut(event, MESSAGE_PREVIEW_CHARS - 200) if long else event.text,
        sender=event.sender or event.actor_id,
        actor=event.actor,
        conversation_id=f"{ids.CONVERSATION}{event.conversation}",
        reply_to=ids.public(ids.EVENT, event.reply_to),
        attachments=tuple(Attachment(*file) for file in json.loads(event.files)) if event.files else (),
    )


def _shared(event: SourceEvent) -> dict[str, Any]:
    return {
        "id": f"{ids.EVENT}{event.id}",
        "text": event.text,
        "cause_id": ids.public(ids.EVENT, event.cause),
        "root_id": f"{ids.EVENT}{event.root}",
    }


def _cut(event: SourceEvent, keep: int) -> str:
    hint = f"inbox_read with id {ids.EVENT}{event.id} pages it"
    return f"{event.text[:keep]}… [cut from {len(event.text):,} characters; {hint}]"
