"""Source Events: every message, revision, request, report and notice, stored once and never changed."""

import json
from collections.abc import Callable, Collection, Iterable
from enum import StrEnum
from itertools import starmap
from typing import Any

from attrs import define, evolve, frozen

from ..store.store import Store
from ..store.tables import Records
from ..values import ids
from ..values.items import (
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
    Revision,
    RevisionKind,
    Undelivered,
)
from ..values.text import byte_length

SPILL_BYTES = 2048
SPILL_PREVIEW_CHARS = 400
MESSAGE_PREVIEW_CHARS = 64_000

HOST = Actor("host", ActorKind.SYSTEM)
BLANK = "(forgotten)"
"""The text of an event that was blanked."""
IS_PERSON = "(actor_kind = 'human' OR actor_kind = 'bot' AND detail ->> 'message_id' IS NOT NULL)"
"""`SourceEvent.is_by_person`, in SQL."""

# The text comes last, so that reading the other columns never walks a long one's overflow pages.
SCHEMA = """
CREATE TABLE events (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, at REAL NOT NULL, bot INTEGER,
    actor_kind TEXT NOT NULL, actor_id TEXT NOT NULL,
    cause INTEGER, root INTEGER NOT NULL, chain INTEGER NOT NULL, hops INTEGER NOT NULL,
    session INTEGER, conversation INTEGER, placed REAL NOT NULL, thread TEXT, reply_to INTEGER, about INTEGER,
    label TEXT, detail TEXT, text TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_reply ON events (reply_to) WHERE reply_to IS NOT NULL;
CREATE INDEX events_by_conversation ON events (conversation, placed) WHERE kind = 'message';
CREATE INDEX events_by_thread ON events (conversation, thread, placed) WHERE thread IS NOT NULL;
CREATE INDEX events_revisions ON events (about, placed) WHERE kind = 'revision';
CREATE TRIGGER events_never_change BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'Source Events never change'); END;
"""


class Kind(StrEnum):
    """What a Source Event is."""

    MESSAGE = "message"
    REVISION = "revision"
    REQUEST = "request"
    REPORT = "report"
    ASK = "ask"
    NOTICE = "notice"
    UNDELIVERED = "undelivered"


@define
class SourceEvent:
    """Something that was said or that happened, as it is stored.

    `root` is the message that began its bot's work, and `chain` the one that began it all, across bots.

    `placed` is a provider's time, which orders its chat; it is 0 elsewhere, where ids give the order.
    `about` is the ask that is answered or was then open, or the message that is revised or undelivered.
    `label` is a report's state, a notice's or revision's kind, a request's mode, or the policy
    revision that let a bot's message through. `detail` is JSON, for what few events have.
    """

    id: int
    kind: str
    at: float
    bot: int | None
    actor_kind: str
    actor_id: str
    cause: int | None
    root: int
    chain: int
    hops: int
    session: int | None
    conversation: int | None
    placed: float
    thread: str | None
    reply_to: int | None
    about: int | None
    label: str | None
    detail: str | None
    text: str

    @property
    def actor(self) -> Actor:
        return Actor(self.actor_id, ActorKind(self.actor_kind))

    @property
    def is_by_person(self) -> bool:
        """Whether its author is someone who can be forgotten: a Human, or any sender on a provider."""
        return self.actor_kind == ActorKind.HUMAN or (self.actor_kind == ActorKind.BOT and "message_id" in self.details)

    @property
    def is_blank(self) -> bool:
        """Whether it was forgotten, and is kept only for the rows that refer to it."""
        return not self.actor_id

    @property
    def details(self) -> dict[str, Any]:
        """Any of: artifacts; or sender, channel, mentions, attachments and the provider's message_id."""
        details: dict[str, Any] = json.loads(self.detail) if self.detail else {}
        return details

    @property
    def sender(self) -> str:
        """Its author's name, for display."""
        return str(self.details.get("sender", self.actor_id))

    @property
    def artifacts(self) -> tuple[str, ...]:
        return tuple(self.details.get("artifacts", ()))


@frozen
class Provenance:
    """Where an event comes from. No agent can forge it. With `root` None, the event is its own root."""

    cause: int
    root: int | None
    chain: int
    hops: int

    @classmethod
    def after(cls, event: SourceEvent) -> "Provenance":
        return cls(event.id, event.root, event.chain, event.hops)


class Events(Records[SourceEvent]):
    """The table of Source Events."""

    def __init__(self, store: Store, journal: Callable[[tuple[object, ...]], None]) -> None:
        super().__init__(store, "events", SourceEvent, chars=lambda event: len(event.text))
        self._journal = journal

    def add(
        self,
        kind: Kind,
        bot: int | None,
        actor: Actor,
        text: str,
        origin: Provenance | None,
        *,
        session: int | None = None,
        conversation: int | None = None,
        placed: float = 0.0,
        thread: str | None = None,
        reply_to: int | None = None,
        about: int | None = None,
        label: str | None = None,
        details: dict[str, Any] | None = None,
    ) -> SourceEvent:
        """Store an event. With no `origin`, it begins a root and a chain of its own. Empty `details` are dropped.

        In a chain that was forgotten it is blank from the start.
        """
        store = self.store
        id = store.next_id()
        cause, root, chain, hops = (
            (origin.cause, origin.root or id, origin.chain, origin.hops) if origin else (None, id, id, 0)
        )
        detail = json.dumps({k: v for k, v in details.items() if v}) if details and any(details.values()) else None
        if origin and self[chain].is_blank:  # Such as the last words of a run that is being cut off.
            actor, detail, text = Actor("", actor.kind), None, BLANK
        at = store.now()
        self._journal((at, "event", id, kind, None, label, bot, root))
        return self.insert(
            SourceEvent(
                id, kind, at, bot, actor.kind, actor.id, cause, root, chain, hops,
                session, conversation, placed, thread, reply_to, about, label, detail, text,
            )
        )  # fmt: skip

    def item(self, event: SourceEvent, repeats: int = 1) -> Item:
        """The event as an agent sees it. An ask shows whose work it is about."""
        return _as_item(event, repeats, self[event.root] if event.kind == Kind.ASK else None)

    def replies(self, id: int, after: int, limit: int) -> list[SourceEvent]:
        sql = "SELECT id FROM events WHERE reply_to = ? AND id > ? ORDER BY id LIMIT ?"
        return self.find(sql, (id, after, limit))

    def latest_revision(self, id: int) -> SourceEvent | None:
        """A message's recall if it has one, else its latest edit by the provider's time."""
        sql = "SELECT id FROM events WHERE kind = 'revision' AND about = ? ORDER BY label DESC, placed DESC, id DESC"
        revision = self.store.value(f"{sql} LIMIT 1", (id,))
        return self[revision] if revision else None

    def is_recalled(self, id: int) -> bool:
        revision = self.latest_revision(id)
        return revision is not None and revision.label == RevisionKind.RECALL

    def attachments(self) -> list[tuple[str, int]]:
        """The id of each attachment whose bytes were stored, with the chain of the message that names it."""
        return self.store.all(
            "SELECT value ->> 0, chain FROM events, json_each(detail, '$.attachments')"
            " WHERE detail LIKE '%\"attachments\"%' AND value ->> 4 IS NULL"
        )

    def attachments_outside(self, events: Iterable[int]) -> set[str]:
        """The ids of the attachments that any event but these names."""
        rows = self.store.all(
            "SELECT value ->> 0 FROM events, json_each(detail, '$.attachments') WHERE detail LIKE '%\"attachments\"%'"
            " AND events.id NOT IN (SELECT value FROM json_each(?))",
            (json.dumps(list(events)),),
        )
        return {id for (id,) in rows}

    def by_person(self, actor_id: str) -> list[SourceEvent]:
        """A person's messages, revisions and answers. Like `in_chains`, it reads the whole table."""
        return self.find(
            f"SELECT id FROM events WHERE actor_id = ? AND (kind = 'revision' OR {IS_PERSON})", (actor_id,)
        )

    def in_chains(self, chains: Collection[int]) -> set[int]:
        sql = "SELECT id FROM events WHERE id >= ? AND chain IN (SELECT value FROM json_each(?))"
        return {id for (id,) in self.store.all(sql, (min(chains), json.dumps(list(chains))))} if chains else set()

    def blank(self, ids: Iterable[int], private: Collection[int]) -> None:
        """Leave events no author, text or detail, and those of `private` conversations no thread either."""
        events = [event for event in self.each(sorted(ids)) if not event.is_blank]
        events = [evolve(event, thread=None) if event.conversation in private else event for event in events]
        self.replace([evolve(event, actor_id="", detail=None, text=BLANK) for event in events])


def _as_item(event: SourceEvent, repeats: int, root: SourceEvent | None) -> Item:
    kind, about = event.kind, ids.public(ids.EVENT, event.about)
    if kind == Kind.MESSAGE:
        return as_message(event)
    shared = _shared(event, event.text)
    if kind == Kind.REQUEST:
        return Request(
            **shared, preview=event.text, mode=RequestMode(event.label or ""), actor=event.actor, answer_to=about
        )
    if kind == Kind.REVISION:
        return Revision(
            **shared, preview=_preview(event, event.text), kind=RevisionKind(event.label or ""), message_id=about or ""
        )
    spilled = byte_length(event.text) > SPILL_BYTES
    shared["preview"] = _cut(event, event.text, SPILL_PREVIEW_CHARS) if spilled else event.text
    if kind == Kind.UNDELIVERED:
        return Undelivered(**shared, message_id=about or "")
    shared["session_id"] = f"{ids.SESSION}{event.session}"
    if kind == Kind.NOTICE:
        return Notice(**shared, kind=NoticeKind(event.label or ""), ask_id=about)
    if root:
        shared |= {"requester": root.actor, "requester_name": root.sender}
    return (Ask if kind == Kind.ASK else Report)(
        **shared,
        state=ReportState(event.label or ""),
        repeat_count=repeats,
        artifacts=event.artifacts,
        locator=shared["id"] if spilled else None,
    )


def as_message(event: SourceEvent, revision: SourceEvent | None = None) -> Message:
    """The message as it was first said, or as `revision` left it."""
    text, details = (revision or event).text, event.details
    recalled = revision is not None and revision.label == RevisionKind.RECALL
    return Message(
        **_shared(event, text),
        preview=_preview(event, text),
        sender=details.get("sender", event.actor_id),
        actor=event.actor,
        conversation_id=f"{ids.CONVERSATION}{event.conversation}",
        reply_to=ids.public(ids.EVENT, event.reply_to),
        attachments=() if recalled else tuple(starmap(Attachment, details.get("attachments", ()))),
        channel=details.get("channel"),
        thread_id=event.thread,
        mentions=tuple(details.get("mentions", ())),
        hops=event.hops,
        revised=RevisionKind(revision.label or "") if revision else None,
    )


def _shared(event: SourceEvent, text: str) -> dict[str, Any]:
    return {
        "id": f"{ids.EVENT}{event.id}",
        "text": text,
        "cause_id": ids.public(ids.EVENT, event.cause),
        "root_id": f"{ids.EVENT}{event.root}",
    }


def _preview(event: SourceEvent, text: str) -> str:
    return _cut(event, text, MESSAGE_PREVIEW_CHARS - 200) if len(text) > MESSAGE_PREVIEW_CHARS else text


def _cut(event: SourceEvent, text: str, keep: int) -> str:
    return f"{text[:keep]}… [cut from {len(text):,} characters; inbox_read with id {ids.EVENT}{event.id} pages it]"
