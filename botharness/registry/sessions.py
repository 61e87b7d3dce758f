"""Session Ownership: whose each root Session is, and what it was created with."""

import json

from attrs import astuple, frozen

from .. import ids
from ..engines.protocol import Role, Snapshot
from ..events import Events
from ..store.store import Store
from ..wire import dumps
from .bots import Bots
from .grants import Grants

SCHEMA = """
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, bot INTEGER NOT NULL, role TEXT NOT NULL, purpose INTEGER, workspace INTEGER,
    model TEXT, dependencies TEXT, memory TEXT, instructions TEXT
) STRICT;
"""


@frozen
class Session:
    """`purpose` is its first request, `workspace` a Workspace Grant, and `memory` its access to Memory."""

    id: int
    bot: int
    role: str
    purpose: int | None = None
    workspace: int | None = None
    model: str | None = None
    dependencies: str | None = None
    memory: str | None = None
    instructions: str | None = None

    @property
    def dependency_names(self) -> tuple[str, ...]:
        return tuple(json.loads(self.dependencies)) if self.dependencies else ()


def listed(names: tuple[str, ...]) -> str | None:
    """Names as a JSON column, which is NULL for none."""
    return dumps(names) if names else None


class Sessions:
    def __init__(self, store: Store, bots: Bots, grants: Grants, events: Events) -> None:
        self._store = store
        self._bots = bots
        self._grants = grants
        self._events = events

    def add(self, session: Session) -> None:
        self._store.all("INSERT INTO sessions VALUES (?,?,?,?,?,?,?,?,?)", astuple(session, recurse=False))
        self._store.remembered["sessions", session.id] = session

    def get(self, id: int) -> Session | None:
        session: Session | None = self._store.remembered.get(("sessions", id))
        if session is None:
            for row in self._store.all("SELECT * FROM sessions WHERE id = ?", (id,)):
                session = self._store.remembered["sessions", id] = Session(*row)
        return session

    def __getitem__(self, id: int) -> Session:
        session = self.get(id)
        if session is None:
            raise KeyError(f"sessions has no row {id}")
        return session

    def snapshot(self, id: int, tools: tuple[str, ...]) -> Snapshot:
        session = self[id]
        return Snapshot(
            session_id=f"{ids.SESSION}{id}",
            bot=self._bots[session.bot].name,
            role=Role(session.role),
            tools=tools,
            instructions=session.instructions,
            model=session.model,
            purpose=self._events[session.purpose].text if session.purpose else None,
            workspace=self._grants[session.workspace] if session.workspace else None,
            dependencies=session.dependency_names,
        )
