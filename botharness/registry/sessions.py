"""Session Ownership: whose each root Session is, and what it was created with."""

import json
from operator import attrgetter

from attrs import fields, frozen

from .. import ids
from ..store.store import Store

SCHEMA = """
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, bot INTEGER NOT NULL, role TEXT NOT NULL, has_persona INTEGER NOT NULL,
    purpose INTEGER, workspace INTEGER, model TEXT, dependencies TEXT, memory TEXT, source INTEGER, instructions TEXT
) STRICT;
"""


@frozen
class Session:
    """`purpose` is its first request, `workspace` a Workspace Grant, and `memory` its access to Memory.

    `source` is the message whose conversation it may read. It `has_persona` if its bot had Memory when it was created.
    """

    id: int
    bot: int
    role: str
    has_persona: bool
    purpose: int | None = None
    workspace: int | None = None
    model: str | None = None
    dependencies: str | None = None
    memory: str | None = None
    source: int | None = None
    instructions: str | None = None

    @property
    def dependency_names(self) -> tuple[str, ...]:
        return tuple(json.loads(self.dependencies)) if self.dependencies else ()


_values = attrgetter(*(field.name for field in fields(Session)))


class Sessions:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, session: Session) -> None:
        self._store.all("INSERT INTO sessions VALUES (?,?,?,?,?,?,?,?,?,?,?)", _values(session))
        self._store.remembered["sessions", session.id] = session

    def __getitem__(self, id: int) -> Session:
        session: Session | None = self._store.remembered.get(("sessions", id))
        if session is None:
            [row] = self._store.all("SELECT * FROM sessions WHERE id = ?", (id,))
            session = self._store.remembered["sessions", id] = Session(*row)
        return session

    def named(self, session_id: str) -> Session:
        """By the public id that an engine uses."""
        session: Session | None = self._store.remembered.get(("sessions", session_id))
        if session is None:
            session = self._store.remembered["sessions", session_id] = self[ids.number(ids.SESSION, session_id)]
        return session
