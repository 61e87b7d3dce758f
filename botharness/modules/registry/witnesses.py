"""Who has been shown whose words. A Session's log outlasts the events that `prune` removes, so only this can tell."""

from collections.abc import Iterable

from ...kernel.erasure import Erasure
from ...kernel.events import IS_PERSON, SourceEvent
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.retention import Doomed

# `witness` is the id of an Orchestrator, which stands for all its Sessions, or of an Assignment.
SCHEMA = """
CREATE TABLE witnesses (
    person TEXT NOT NULL, witness INTEGER NOT NULL, PRIMARY KEY (witness, person)
) STRICT, WITHOUT ROWID;
"""

# Generation 1 did not keep this, so whoever could have seen something counts. Each Orchestrator had its bot's id.
MIGRATION = f"""{SCHEMA}
WITH people AS MATERIALIZED (SELECT id, actor_id, conversation FROM events WHERE {IS_PERSON}),
places AS MATERIALIZED (
    SELECT actor_id AS person, conversation FROM people
    UNION SELECT actor_id, e.conversation FROM (SELECT chain, conversation FROM events) e JOIN people ON id = chain
    UNION SELECT human, conversation FROM human_members
)
INSERT INTO witnesses (person, witness)
    SELECT person, bot FROM places JOIN bot_members USING (conversation)
    UNION SELECT person, s.id FROM sessions s JOIN events e ON e.id = s.source JOIN places USING (conversation);
"""

_NOTE = "INSERT OR IGNORE INTO witnesses (person, witness) VALUES (?, ?)"
_PASS_ON = "INSERT OR IGNORE INTO witnesses (person, witness) SELECT person, ? FROM witnesses WHERE witness = ?"


class Witnesses(Module):
    """The table of each person's witnesses."""

    schema = SCHEMA
    migrations = (MIGRATION,)

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._defer = self.store.buffer("witnesses").defer

    def note_event(self, witness: int, event: SourceEvent) -> None:
        """Note that it is shown an event, which tells of its author and of whoever began its chain."""
        if event.is_by_person:
            self._defer(_NOTE, (event.actor_id, witness))
        if event.chain != event.id and (first := self.events[event.chain]).is_by_person:
            self._defer(_NOTE, (first.actor_id, witness))

    def note_names(self, witness: int, people: Iterable[str]) -> None:
        for person in people:
            self._defer(_NOTE, (person, witness))

    def note_assignments(self, witness: int, sessions: Iterable[int]) -> None:
        """Note that it is shown something of these Assignments, which may tell of anyone whom they have seen."""
        for session in sessions:
            self._defer(_PASS_ON, (witness, session))

    def prune(self, doomed: Doomed) -> None:
        doomed.delete("witnesses", "witness", doomed.sessions)

    def plan_forget(self, erasure: Erasure) -> None:
        rows = self.store.all("SELECT witness FROM witnesses WHERE person = ?", (erasure.sender,))
        erasure.witnesses.update(witness for (witness,) in rows)

    def forget(self, erasure: Erasure) -> None:
        self.store.all("DELETE FROM witnesses WHERE person = ?", (erasure.sender,))
