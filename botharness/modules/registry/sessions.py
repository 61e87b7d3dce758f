"""Session Ownership: whose each root Session is, and what it was created with."""

import json
from collections.abc import Collection

from attrs import evolve, frozen

from ...kernel.erasure import Erasure, listed
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.retention import IN, Doomed, PrunePlan
from ...store.tables import Records
from ...values import ids

SCHEMA = """
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, bot INTEGER NOT NULL, role TEXT NOT NULL, has_persona INTEGER NOT NULL,
    purpose INTEGER, workspace INTEGER, model TEXT, dependencies TEXT, memory TEXT, source INTEGER, instructions TEXT,
    orchestrator INTEGER
) STRICT;
"""
MIGRATIONS = (
    """
ALTER TABLE sessions ADD COLUMN orchestrator INTEGER;
UPDATE sessions SET orchestrator = bot WHERE role = 'orchestrator';
""",
)


@frozen
class Session:
    """A root Session. `purpose` is its first request, `workspace` a Workspace Grant, and `memory` its access to Memory.

    `source` is the message whose conversation it may read. It `has_persona` if its bot had Memory when it was created.
    `orchestrator` is the row whose turns it takes, unless it is an Assignment's.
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
    orchestrator: int | None = None

    @property
    def dependency_names(self) -> tuple[str, ...]:
        return tuple(json.loads(self.dependencies)) if self.dependencies else ()


class Sessions(Module):
    """The table of Sessions."""

    schema = SCHEMA
    migrations = MIGRATIONS
    numbered = ("sessions",)

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.records = Records(self.store, "sessions", Session)

    def __getitem__(self, id: int) -> Session:
        return self.records[id]

    def named(self, session_id: str) -> Session:
        """The Session with the public id that an engine uses."""
        return self.records[ids.number(ids.SESSION, session_id)]

    def of_role(self, role: str) -> set[str]:
        """The public id of every Session that has this role."""
        return {f"{ids.SESSION}{id}" for (id,) in self.store.all("SELECT id FROM sessions WHERE role = ?", (role,))}

    def of_orchestrators(self, orchestrators: Collection[int]) -> set[int]:
        """Every Session that these have had."""
        sql = f"SELECT id FROM sessions WHERE orchestrator {IN}"
        return {id for (id,) in self.store.all(sql, (listed(orchestrators),))} if orchestrators else set()

    def forget(self, erasure: Erasure) -> None:
        sessions = self.records.each(sorted(erasure.sessions))
        self.records.replace([evolve(each, dependencies=None) for each in sessions if each.purpose in erasure.events])

    def plan_prune(self, plan: PrunePlan) -> None:
        for session, chain in plan.rows(
            "SELECT s.id, chain FROM sessions s JOIN events e ON e.id IN (purpose, source)"
        ):
            plan.sessions.add(session)
            plan.tie(session, chain)

    def prune(self, doomed: Doomed) -> None:
        doomed.delete("sessions", "id", doomed.sessions)
