"""`botharness.db` as the deep modules see it: one transaction, with its ids, rows, journal and effects."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..errors import Refused
from ..kernel.effects import Effect
from .buffers import Buffer, Inserts
from .caches import Cache, Remembered
from .database import Database, Format

Result = TypeVar("Result")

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

_JOURNAL = "INSERT INTO journal VALUES (NULL,?,?,?,?,?,?,?,?)"


class Store(Database):
    """Every statement sees all that came before it in the transaction, though writes wait in `buffers`."""

    def __init__(
        self, path: Path | None, format: Format, clock: Callable[[], float], last_id: str, *, readonly: bool = False
    ):
        """`last_id` is the query for the highest id in use."""
        self._last_id_query = last_id
        self.remembered: list[Cache] = []
        self.buffers: list[Buffer] = []
        self._statements: dict[str, tuple[bool, list[Buffer]]] = {}
        self._in_command = self._has_savepoint = False
        self._mark = 0
        super().__init__(path, format, readonly=readonly)
        self.now = clock
        self.effects: list[Effect] = []
        self.last_id = 0
        self._settings = Remembered[str, Any](self, self._read_setting)
        self.setting = self._settings.__getitem__
        self.journal = self.inserts("journal", _JOURNAL)
        """Takes a line: at, machine, subject, trigger, source, dest, bot and root."""

    def next_id(self) -> int:
        self.last_id = (self.last_id or self.value(self._last_id_query)) + 1
        return self.last_id

    def inserts(self, table: str, sql: str) -> Callable[[tuple[Any, ...]], None]:
        """A function that runs `sql` with the given arguments, though not yet."""
        self.buffers.append(inserts := Inserts(self, table, sql))
        return inserts.add

    def all(self, sql: str, args: Sequence[Any] = ()) -> list[Any]:
        self._before(sql)
        return self.execute(sql, args).fetchall()

    def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self._before(sql)
        self.execute_many(sql, rows)

    def set_setting(self, name: str, value: object) -> None:
        self.all("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))
        self._settings[name] = value

    def audit(self, actor: str, action: str, detail: str, code: str | None = None) -> None:
        """Note a change to grants, settings or repairs, or, with its `code`, a refusal."""
        self.all(
            "INSERT INTO audit (at, actor, action, code, detail) VALUES (?,?,?,?,?)",
            (self.now(), actor, action, code, detail),
        )

    def apply(self, work: Callable[..., Result], *args: Any) -> Result:
        """Run a command, whole or not at all. Most only fill buffers, and so never need a savepoint."""
        self._keep()
        effects, last_id, self._in_command = len(self.effects), self.last_id, True
        try:
            return work(*args)
        except BaseException as error:
            del self.effects[effects:]
            if isinstance(error, Refused) and last_id and not self._has_savepoint:
                self._undo(range(last_id + 1, self.last_id + 1))
            else:
                self._roll_back_command()
            raise
        finally:
            had_savepoint, self._in_command, self._has_savepoint = self._has_savepoint, False, False
            if had_savepoint and self.connection.in_transaction:
                self.execute("RELEASE command")

    def flush(self) -> None:
        self._set_savepoint()
        self._keep()
        self._write_kept()

    def mark(self) -> int:
        self._keep()
        return self._mark

    def begin(self) -> None:
        if max(map(len, self.remembered)) > MAX_REMEMBERED:
            self.forget()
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
        for remembered in self.remembered:
            remembered.clear()
        for buffer in self.buffers:
            buffer.discard()

    def _keep(self) -> None:
        for buffer in self.buffers:
            if buffer.fresh:
                self._mark += 1
                buffer.keep()

    def _undo(self, ids: range) -> None:
        """Take back a command that wrote nothing and drew these ids. Refusals are common, so the rest is kept."""
        for buffer in self.buffers:
            if buffer.fresh:
                buffer.undo()
        for remembered in self.remembered:
            for id in ids:
                remembered.pop(id, None)

    def _roll_back_command(self) -> None:
        if self.connection.in_transaction:
            self._set_savepoint()
            self.execute("ROLLBACK TO command")
        self.forget()

    def _before(self, sql: str) -> None:
        writes, buffers = self._statements.get(sql) or self._describe(sql)
        if writes:
            self._mark += 1
            self._set_savepoint()
        for buffer in buffers:
            if buffer.fresh:
                self._mark += 1
                self._set_savepoint()
                buffer.keep()
            if buffer.kept:
                buffer.write()

    def _set_savepoint(self) -> None:
        """If a command is running, it is about to write. What came before it must stay outside its savepoint."""
        if self._in_command and not self._has_savepoint:
            self._write_kept()
            self.execute("SAVEPOINT command")
            self._has_savepoint = True

    def _write_kept(self) -> None:
        for buffer in self.buffers:
            if buffer.kept:
                buffer.write()

    def _describe(self, sql: str) -> tuple[bool, list[Buffer]]:
        """Whether a statement may write, and the buffers of the tables that it names."""
        self._statements[sql] = not sql.startswith("SELECT"), [buffer for buffer in self.buffers if buffer.name in sql]
        return self._statements[sql]

    def _read_setting(self, name: str) -> Any:
        return self.value("SELECT value FROM settings WHERE name = ?", (name,))
