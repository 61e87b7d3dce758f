"""The journal and the audit trail: what was stored, what moved, and who changed or was refused what."""

from collections.abc import Collection, Iterator, Mapping
from itertools import starmap
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import frozen

from ..store.buffers import Lines
from ..values import ids
from ..values.items import Item
from ..values.wire import dumps

if TYPE_CHECKING:
    from .kernel import Kernel

EVENT = "event"
"""In place of a machine's name, it marks the line of a Source Event. That has its kind as trigger."""

SCHEMA = """
CREATE TABLE journal (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, machine TEXT NOT NULL, subject INTEGER NOT NULL,
    trigger TEXT NOT NULL, source TEXT, dest TEXT, bot INTEGER, root INTEGER
) STRICT;
CREATE INDEX journal_by_root ON journal (root);

CREATE TABLE audit (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL,
    code TEXT, detail TEXT NOT NULL
) STRICT;
"""

APPLICATION = "application"


class JournalRow(NamedTuple):
    """A line of the journal, as it is stored."""

    seq: int
    at: float
    machine: str
    subject: int
    trigger: str
    source: str
    dest: str
    bot: int | None
    root: int | None


_SELECT = f"SELECT {', '.join(JournalRow._fields)} FROM journal"


@frozen(kw_only=True)
class _Line:
    """What every line has: its place and time, its bot, and the message that began its work."""

    seq: int
    at: float
    bot: str | None
    root_id: str | None


@frozen(kw_only=True)
class Fact(_Line):
    """The line that says that a Source Event was stored."""

    item: Item


@frozen(kw_only=True)
class Transition(_Line):
    """The line that says that a machine took an edge. `source` and `dest` are the same for an edge that only acts."""

    machine: str
    subject_id: str
    trigger: str
    source: str
    dest: str


@frozen
class AuditEntry:
    """A change to grants, settings or repairs; or, with a `code`, a refusal."""

    seq: int
    at: float
    actor: str
    action: str
    code: str | None
    detail: str


class Journal:
    """The writer and the queries of both."""

    def __init__(self, kernel: "Kernel") -> None:
        self._kernel = kernel
        self._store = kernel.store
        lines = kernel.store.buffers["journal"] = Lines(kernel.store, "journal", JournalRow._fields[1:])
        self.write = lines.add
        """Adds a line: a tuple with the fields of a `JournalRow`, but for `seq`."""

    def audit(self, actor: str, action: str, detail: str, code: str | None = None) -> None:
        """Note a change to grants, settings or repairs, or, with its `code`, a refusal."""
        self._store.all(
            "INSERT INTO audit (at, actor, action, code, detail) VALUES (?,?,?,?,?)",
            (self._store.now(), actor, action, code, detail),
        )

    def end(self) -> int:
        return self._store.value("SELECT max(seq) FROM journal") or 0

    def audit_end(self) -> int:
        return self._store.value("SELECT max(seq) FROM audit") or 0

    def after(self, seq: int, limit: int) -> list[Fact | Transition]:
        return list(map(self._shown, self._rows("WHERE seq > ? LIMIT ?", seq, limit)))

    def audit_after(self, seq: int, limit: int) -> list[AuditEntry]:
        sql = "SELECT seq, at, actor, action, code, detail FROM audit WHERE seq > ? LIMIT ?"
        return [AuditEntry(*row) for row in self._store.all(sql, (seq, limit))]

    def of_root(self, root: int, limit: int) -> list[JournalRow]:
        """The latest lines of one message's work, the newest first."""
        return self._rows("WHERE root = ? ORDER BY seq DESC LIMIT ?", root, limit)

    def leading_to(self, move: Transition, limit: int) -> list[JournalRow]:
        """A transition and those of its row and root before it, the newest first."""
        where = "WHERE root = ? AND seq <= ? AND machine = ? AND subject = ? ORDER BY seq DESC LIMIT ?"
        root = ids.number(ids.EVENT, move.root_id)
        return self._rows(where, root, move.seq, move.machine, ids.number_in(move.subject_id), limit)

    def latest_events(self, limit: int) -> list[JournalRow]:
        return self._rows("WHERE machine = 'event' ORDER BY seq DESC LIMIT ?", limit)

    def count_moves(self, after: int) -> list[tuple[str, str, str, int]]:
        """How often each machine has gone from one state to another since a line."""
        sql = "SELECT machine, source, dest, count() FROM journal WHERE seq > ? AND source <> dest GROUP BY 1, 2, 3"
        return self._store.all(sql, (after,))

    def transitions(self) -> Iterator[Any]:
        """The seq, machine, subject, trigger, source and dest of every committed transition, one at a time."""
        sql = "SELECT seq, machine, subject, trigger, source, dest FROM journal WHERE machine <> 'event'"
        return self._store.connection.execute(sql)

    def lost_events(self, limit: int) -> list[JournalRow]:
        return self._rows("WHERE machine = 'event' AND subject NOT IN (SELECT id FROM events) LIMIT ?", limit)

    def note_new_rules(self, machine: str) -> None:
        """Note that a machine's rules have changed, so that the lines so far are not held to them."""
        self._store.set_setting(f"rules_changed_at:{machine}", self.end())

    def rules_changed_at(self) -> Mapping[str, int]:
        """For each machine, the last line that was written under other rules than today's."""
        return {name: self._store.setting(f"rules_changed_at:{name}") or 0 for name in self._kernel.tables}

    def drop_refusals(self, before: float, limit: int) -> bool:
        """Prune some old refusals, which an agent can make without end, and say whether there were any."""
        sql = "DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE code IS NOT NULL AND at < ? LIMIT ?)"
        return self._store.writes(sql, (before, limit))

    def naming(self, actor: str, names: Collection[str]) -> list[AuditEntry]:
        """The audit lines by an actor, and those that hold one of these names, even as part of a word."""
        rows = self._store.all(
            "SELECT seq, at, actor, action, code, detail FROM audit"
            " WHERE actor = ? OR EXISTS (SELECT 1 FROM json_each(?) WHERE instr(detail, value))",
            (actor, dumps(list(names))),
        )
        return list(starmap(AuditEntry, rows))

    def rewrite(self, seq: int, actor: str, detail: str) -> None:
        self._store.all("UPDATE audit SET actor = ?, detail = ? WHERE seq = ?", (actor, detail, seq))

    def drop_details(self, actors: Collection[str]) -> None:
        """Leave of these actors' refusals only the code, since the rest may quote what they asked for."""
        self._store.all(
            "UPDATE audit SET detail = '', action = iif(code = 'unknown-tool', '', action)"
            " WHERE code IS NOT NULL AND detail <> '' AND actor IN (SELECT value FROM json_each(?))",
            (dumps(list(actors)),),
        )

    def _rows(self, clauses: str, *args: object) -> list[JournalRow]:
        return list(map(JournalRow._make, self._store.all(f"{_SELECT} {clauses}", args)))

    def _shown(self, row: JournalRow) -> Fact | Transition:
        kernel = self._kernel
        bot, root_id = kernel.bots[row.bot].name if row.bot else None, ids.public(ids.EVENT, row.root)
        if row.machine == EVENT:
            return Fact(
                seq=row.seq, at=row.at, bot=bot, root_id=root_id, item=kernel.events.item(kernel.events[row.subject])
            )
        return Transition(
            seq=row.seq,
            at=row.at,
            bot=bot,
            root_id=root_id,
            machine=row.machine,
            subject_id=f"{kernel.tables[row.machine].row_type.prefix}{row.subject}",
            trigger=row.trigger,
            source=row.source,
            dest=row.dest,
        )
