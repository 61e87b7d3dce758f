"""`botharness.db` as the deep modules see it: one transaction, with its ids, rows, journal and effects."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..effects import Effect
from .database import Database, Format, Result

if TYPE_CHECKING:
    from .rows import Table

MAX_REMEMBERED = 4096

SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;
INSERT INTO settings VALUES
    ('profile_id', lower(hex(randomblob(16)))), ('id_floor', 0), ('paused', 0), ('restored_at_id', 0),
    ('assignment_limit', 3), ('policy_revision', 0);

-- A line for each transition, and one for each Source Event (machine 'event', its kind as trigger).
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

_JOURNAL = "INSERT INTO journal (at, machine, subject, trigger, source, dest, bot, root) VALUES (?,?,?,?,?,?,?,?)"


class Store(Database):
    """Changed rows are written before the next statement that names their table, and before the commit.

    `remembered` mirrors rows that this connection has read or written. The lease makes it the only
    writer, and any rollback empties it, so it cannot go stale.
    """

    def __init__(
        self, path: Path | None, format: Format, clock: Callable[[], float], last_id: str, *, readonly: bool = False
    ):
        """`last_id` is the query for the highest id in use."""
        self._last_id_query = last_id
        self.remembered: dict[object, Any] = {}
        self.tables: list[Table[Any]] = []
        self._named: dict[str, list[Table[Any]]] = {}
        super().__init__(path, format, readonly=readonly)
        self.now = clock
        self.effects: list[Effect] = []
        self.last_id = 0
        self._lines: list[tuple[Any, ...]] = []

    def next_id(self) -> int:
        self.last_id = (self.last_id or self.value(self._last_id_query)) + 1
        return self.last_id

    def all(self, sql: str, args: Sequence[Any] = ()) -> list[Any]:
        tables = self._named.get(sql)
        if tables is None:
            tables = self._named[sql] = [table for table in self.tables if table.name in sql]
        for table in tables:
            if table.unwritten:
                table.write()
        return self.execute(sql, args).fetchall()

    def setting(self, name: str) -> Any:
        if name not in self.remembered:
            self.remembered[name] = self.value("SELECT value FROM settings WHERE name = ?", (name,))
        return self.remembered[name]

    def set_setting(self, name: str, value: object) -> None:
        self.all("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))
        self.remembered[name] = value

    def journal(
        self,
        machine: str,
        subject: int,
        trigger: str,
        source: str | None,
        dest: str | None,
        bot: int | None,
        root: int | None,
    ) -> None:
        self._lines.append((self.now(), machine, subject, trigger, source, dest, bot, root))

    def audit(self, actor: str, action: str, detail: str, code: str | None = None) -> None:
        """Note a change to grants, settings or repairs, or, with its `code`, a refusal."""
        self.all(
            "INSERT INTO audit (at, actor, action, code, detail) VALUES (?,?,?,?,?)",
            (self.now(), actor, action, code, detail),
        )

    def apply(self, work: Callable[..., Result], args: Sequence[Any] = ()) -> Result:
        self.flush()
        effects = len(self.effects)
        try:
            result: Result = super().apply(self._flushed, (work, args))
        except BaseException:
            del self.effects[effects:]
            self.forget()
            raise
        return result

    def flush(self) -> None:
        for table in self.tables:
            if table.unwritten:
                table.write()
        if self._lines:
            self.many(_JOURNAL, self._lines)
            self._lines.clear()

    def mark(self) -> int:
        self.flush()
        return super().mark()

    def begin(self) -> None:
        if len(self.remembered) > MAX_REMEMBERED:
            self.remembered.clear()
            self._named.clear()
        super().begin()

    def rollback(self) -> None:
        self.effects.clear()
        self.forget()
        super().rollback()

    def take_effects(self) -> list[Effect]:
        effects, self.effects = self.effects, []
        return effects

    def forget(self) -> None:
        """Drop all that is held in memory. A reader does so before each query, as it is not the writer."""
        self.remembered.clear()
        for table in self.tables:
            table.unwritten.clear()
        self._lines.clear()

    def _flushed(self, work: Callable[..., Result], args: Sequence[Any]) -> Result:
        result = work(*args)
        self.flush()
        return result
