"""The Session log of `LocalEngine`: what each Session accepted, what entered its turns, and its state."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import evolve

from ...errors import Refused
from ...store.database import Database, Format
from ...values.sessions import LogEntry
from ...values.text import clip, well_formed
from ...values.wire import converter, dumps, to_json
from ..protocol import Delivery, Role, Snapshot

SESSION_LOG = "sessions.db"
INPUT = "input"

# `deliveries` is every id ever accepted. A body waits in `queue` until it enters a turn, and then moves to `log`.
FORMAT = Format(
    int.from_bytes(b"BotS"),
    (
        """
CREATE TABLE owner (profile_id TEXT NOT NULL) STRICT;
CREATE TABLE deliveries (session TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (id, session)) STRICT, WITHOUT ROWID;
CREATE TABLE queue (seq INTEGER PRIMARY KEY, session TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL) STRICT;
CREATE UNIQUE INDEX queue_by_session ON queue (session, id);
CREATE TABLE states (session TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE TABLE log (
    seq INTEGER PRIMARY KEY, session TEXT NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL
) STRICT;
CREATE INDEX log_by_session ON log (session);
""",
    ),
)

_NEW = "INSERT OR IGNORE INTO deliveries VALUES (?, ?)"

TurnStart = tuple[list[Delivery], str]
"""A turn's input, and the Session's state."""


class SessionLog(Database):
    """The database `sessions.db`, with each Session's queue, history and state."""

    def __init__(self, folder: Path, profile_id: str, clock: Callable[[], float]) -> None:
        super().__init__(folder / SESSION_LOG, FORMAT)
        self._now = clock
        if self.value("SELECT profile_id FROM owner") != profile_id:
            # Ids repeat from one profile to the next, so another's log would pass new requests off as duplicates.
            if self.all("SELECT 1 FROM deliveries LIMIT 1"):
                self.close()
                raise Refused("foreign-database", f"{self.path} is the Session log of another profile. Move it away.")
            self.all("INSERT OR REPLACE INTO owner (rowid, profile_id) VALUES (1, ?)", (profile_id,))

    def accept(self, session: Snapshot, delivery: Delivery, start: bool) -> TurnStart | bool:
        """Store a delivery. With `start`, begin its turn in the same commit; else say whether it is queued."""
        id = session.session_id
        if not self.writes(_NEW, (id, delivery.id)):
            return bool(self.all("SELECT 1 FROM queue WHERE session = ? AND id = ?", (id, delivery.id)))
        if start:
            return self.resume(session, delivery)
        self.all("INSERT INTO queue (session, id, body) VALUES (?,?,?)", (id, delivery.id, _body(session, delivery)))
        return True

    def resume(self, session: Snapshot, leader: Delivery) -> TurnStart:
        """Begin a run's first turn. What else is queued leads an Assignment's input; an Orchestrator only logs it."""
        id = session.session_id
        rows = self.all("SELECT id, body FROM queue WHERE session = ? ORDER BY seq", (id,))
        left = [converter.structure(json.loads(body), Delivery) for other, body in rows if other != leader.id]
        if rows:
            self.all("DELETE FROM queue WHERE session = ?", (id,))
        self.append(id, INPUT, [_body(session, delivery) for delivery in (*left, leader)])
        return [*left, leader] if session.role == Role.ASSIGNMENT else [leader], self.state(id)

    def enter(self, session: Snapshot, deliveries: Sequence[Delivery]) -> str:
        """Move deliveries from the queue into the history, and return the Session's state."""
        id = session.session_id
        for delivery in deliveries:
            key = (id, delivery.id)
            if self.writes("DELETE FROM queue WHERE session = ? AND id = ?", key) or self.writes(_NEW, key):
                self.append(id, INPUT, [_body(session, delivery)])
        return self.state(id)

    def has(self, session: str, delivery: str) -> bool:
        return bool(self.all("SELECT 1 FROM deliveries WHERE session = ? AND id = ?", (session, delivery)))

    def state(self, session: str) -> str:
        return self.value("SELECT state FROM states WHERE session = ?", (session,)) or "{}"

    def save_state(self, session: str, state: str) -> None:
        self.all("INSERT INTO states VALUES (?, ?) ON CONFLICT DO UPDATE SET state = excluded.state", (session, state))

    def append(self, session: str, kind: str, texts: Sequence[str]) -> None:
        for text in texts:
            row = (session, self._now(), kind, well_formed(text))
            self.all("INSERT INTO log (session, at, kind, text) VALUES (?,?,?,?)", row)

    def latest(self, session: str, kind: str, limit: int) -> list[str]:
        sql = "SELECT text FROM log WHERE session = ? AND kind = ? ORDER BY seq DESC LIMIT ?"
        return [text for (text,) in reversed(self.all(sql, (session, kind, limit)))]

    def window(self, session: str, before: int | None, limit: int) -> list[LogEntry]:
        sql = "SELECT seq, at, kind, text FROM log WHERE session = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
        rows = reversed(self.all(sql, (session, 2**63 - 1 if before is None else before, limit)))
        return [LogEntry(seq, at, kind, clip(_shown(kind, text), 4000)) for seq, at, kind, text in rows]


def _body(session: Snapshot, delivery: Delivery) -> str:
    # The Host has an Orchestrator's items whole, and brings them back itself, so its log keeps previews.
    if session.role == Role.ORCHESTRATOR and any(item.preview != item.text for item in delivery.items):
        delivery = evolve(delivery, items=tuple(evolve(item, text=item.preview) for item in delivery.items))
    return dumps(to_json(delivery))


def _shown(kind: str, text: str) -> str:
    if kind != INPUT:
        return text
    return "\n".join(f"{item['type']} {item['id']}: {item['text']}" for item in json.loads(text)["items"])
