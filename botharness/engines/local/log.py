"""The Session log of `LocalEngine`: what each Session accepted, what entered its turns, and its state."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from attrs import evolve

from ...errors import Refused
from ...store.database import Database, Format, generation_1
from ...values.sessions import LogEntry
from ...values.text import clip, well_formed
from ...values.wire import converter, dumps, to_json
from ..protocol import Delivery, Role, Snapshot

SESSION_LOG = "sessions.db"
INPUT = "input"

# `deliveries` is every id ever accepted. A body waits in `queue` until it enters a turn, and then moves to `log`.
FORMAT = Format(int.from_bytes(b"BotS"), (generation_1(SESSION_LOG),))

_NEW = "INSERT OR IGNORE INTO deliveries (session, id) VALUES (?, ?)"
_IN = "IN (SELECT value FROM json_each(?))"
_BATCH_ROWS = 2000

TurnStart = tuple[list[Delivery], str]
"""A turn's input, and the Session's state."""


class LogFile(Database):
    """The database `sessions.db`, as a profile's operator checks and prunes it, also beside a running engine."""

    def __init__(self, folder: Path, *, readonly: bool = False) -> None:
        super().__init__(folder / SESSION_LOG, FORMAT, readonly=readonly)

    def owner(self) -> str | None:
        """The id of the profile that it belongs to."""
        profile_id: str | None = self.value("SELECT profile_id FROM owner")
        return profile_id

    def has(self, session: str, delivery: str) -> bool:
        return bool(self.all("SELECT 1 FROM deliveries WHERE session = ? AND id = ?", (session, delivery)))

    def sessions(self) -> set[str]:
        return {session for (session,) in self.all("SELECT DISTINCT session FROM deliveries")}

    def was_used(self, session: str, since: float) -> bool:
        return bool(self.value("SELECT at >= ? FROM log WHERE session = ? ORDER BY seq DESC LIMIT 1", (since, session)))

    def remove(self, sessions: Collection[str]) -> None:
        """Delete all that these Sessions left, in short transactions."""
        for part in _in_parts(sorted(sessions), 200):
            for table in ("log", "queue", "states"):
                chunk = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE session {_IN} LIMIT ?)"
                while self._commit_alone(chunk, part, _BATCH_ROWS):
                    pass
        # `deliveries` goes last, as it is how a sweep that was cut short finds the rest. It is in order of id.
        keys = self.all(f"SELECT id, session FROM deliveries WHERE session {_IN}", (dumps(list(sessions)),))
        for part in _in_parts(keys, _BATCH_ROWS):
            by_key = "(id, session) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?))"
            self._commit_alone(f"DELETE FROM deliveries WHERE {by_key}", part)

    def wipe(self, sessions: Collection[str], spared: Collection[str]) -> None:
        """Delete all that these Sessions hold but their delivery ids and the `spared` bodies."""
        listed = dumps(list(sessions))
        self.all(f"DELETE FROM log WHERE session {_IN}", (listed,))
        self.all(f"DELETE FROM states WHERE session {_IN}", (listed,))
        self.all(f"DELETE FROM queue WHERE session {_IN} AND NOT id {_IN}", (listed, dumps(list(spared))))

    def _commit_alone(self, sql: str, *args: object) -> bool:
        self.begin_patiently()
        changed = self.writes(sql, args)
        self.commit()
        return changed


class SessionLog(LogFile):
    """The same file as its engine writes it, with each Session's queue, history and state."""

    def __init__(self, folder: Path, profile_id: str, clock: Callable[[], float]) -> None:
        super().__init__(folder)
        self._now = clock
        if self.owner() != profile_id:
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

    def state(self, session: str) -> str:
        return self.value("SELECT state FROM states WHERE session = ?", (session,)) or "{}"

    def save_state(self, session: str, state: str) -> None:
        self.all(
            "INSERT INTO states (session, state) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET state = ?2", (session, state)
        )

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


def _in_parts(values: Sequence[object], size: int) -> Iterator[str]:
    return (dumps(values[start : start + size]) for start in range(0, len(values), size))


def _body(session: Snapshot, delivery: Delivery) -> str:
    # The Host has an Orchestrator's items whole, and brings them back itself, so its log keeps previews.
    if session.role == Role.ORCHESTRATOR and any(item.preview != item.text for item in delivery.items):
        delivery = evolve(delivery, items=tuple(evolve(item, text=item.preview) for item in delivery.items))
    return dumps(to_json(delivery))


def _shown(kind: str, text: str) -> str:
    if kind != INPUT:
        return text
    return "\n".join(f"{item['type']} {item['id']}: {item['text']}" for item in json.loads(text)["items"])
