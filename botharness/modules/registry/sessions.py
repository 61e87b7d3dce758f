"""Session Ownership: whose each root Session is, and what it was created with."""

import json
from operator import attrgetter

from attrs import fields, frozen

from ...store.caches import Remembered
from ...store.store import Store
from ...values import ids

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
        self._insert = store.inserts("sessions", "INSERT INTO sessions VALUES (?,?,?,?,?,?,?,?,?,?,?)")
        self._by_id = Remembered(store, self._read)
        self.named = Remembered[str, Session](store, lambda name: self[ids.number(ids.SESSION, name)]).__getitem__
        """By the public id that an engine uses."""

    def add(self, session: Session) -> None:
        self._insert(_values(session))
        self._by_id[session.id] = session

    def __getitem__(self, id: int) -> Session:
        return self._by_id[id]

    def _read(self, id: int) -> Session:
        [row] = self._store.all("SELECT * FROM sessions WHERE id = ?", (id,))
        return Session(*row)
