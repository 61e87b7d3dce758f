"""The open transaction on `botharness.db`, with its ids, its buffered writes and its caches.

Nothing above this package caches. The lease makes this the only writer, and SQLite tells it what each statement
reads and writes, so it alone knows when to write a buffer and when to empty a cache.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence, Sized
from pathlib import Path
from typing import Any, TypeVar

from ..errors import Refused
from .buffers import Buffer
from .database import Database, Format
from .statements import Statement, describe
from .tables import RowBuffer

Result = TypeVar("Result")

MAX_REMEMBERED = 4096

SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;
INSERT INTO settings (name, value) VALUES
    ('profile_id', lower(hex(randomblob(16)))), ('id_floor', 0), ('paused', 0), ('restored_at_id', 0),
    ('assignment_limit', 3), ('policy_revision', 0);
"""


class Cache(dict[Any, Result]):
    """What `build` makes of one query's rows, by the query's argument or the tuple of them. Read it by indexing."""

    def __init__(self, store: "Store", sql: str, build: Callable[[list[Any]], Result]) -> None:
        store.remembered.append(self)
        self._store = store
        self._sql = sql
        self._build = build

    def __missing__(self, key: Any) -> Result:
        args = key if isinstance(key, tuple) else (key,)
        self._store.depend(self, self._sql, args)
        value = self[key] = self._build(self._store.all(self._sql, args))
        return value


class Store(Database):
    """A database in which every statement sees all that came before it, though writes wait in `buffers`."""

    def __init__(
        self,
        path: Path | None,
        format: Format,
        clock: Callable[[], float],
        highest_id: Callable[[], int],
        *,
        readonly: bool = False,
    ) -> None:
        self.buffers: dict[str, Buffer] = {}
        self._highest_id = highest_id
        self._caches: dict[str, dict[int, Cache[Any]]] = defaultdict(dict)
        """By the table that they follow from."""
        self._statements: dict[str, tuple[Statement, list[Buffer]]] = {}
        self.remembered: list[Sized] = [self._statements]
        """All that grows in memory."""
        self._in_command = self._has_savepoint = False
        self._mark = 0
        super().__init__(path, format, readonly=readonly)
        self.now = clock
        self.effects: list[object] = []
        self.last_id = 0
        self.setting = Cache(self, "SELECT value FROM settings WHERE name = ?", _first_value).__getitem__

    def next_id(self) -> int:
        self.last_id = (self.last_id or self._highest_id()) + 1
        return self.last_id

    def buffer(self, table: str) -> Buffer:
        """A new buffer for a table that is not a `Table` or `Records`."""
        buffer = self.buffers[table] = Buffer(self, table)
        return buffer

    def all(self, sql: str, args: Sequence[Any] = ()) -> list[Any]:
        statement, buffers = self._statements.get(sql) or self._describe(sql, args)
        for buffer in buffers:
            if buffer.fresh:
                self._mark += 1
                self._set_savepoint()
                buffer.keep()
            if buffer.kept:
                buffer.write()
        if not statement.writes:
            return self.execute(sql, args).fetchall()
        self._mark += 1
        self._set_savepoint()
        try:
            return self.execute(sql, args).fetchall()
        finally:
            for table in statement.writes:
                if table in self.buffers:
                    self.buffers[table].drop_deleted()
                elif table in self._caches:
                    self._empty_caches(table)

    def set_setting(self, name: str, value: object) -> None:
        self.all("INSERT OR REPLACE INTO settings (name, value) VALUES (?, ?)", (name, value))

    def depend(self, cache: Cache[Any], sql: str, args: Sequence[Any]) -> None:
        """Have `cache` emptied whenever a table that `sql` reads is written."""
        statement, buffers = self._statements.get(sql) or self._describe(sql, args)
        if buffers:
            raise TypeError(f"{buffers[0].name} changes too often for a cache to read it: {sql}")
        for table in statement.tables:
            self._caches[table][id(cache)] = cache

    def apply(self, work: Callable[..., Result], *args: Any) -> Result:
        """Run a command, whole or not at all. Most only fill buffers, and so never need a savepoint."""
        self._keep()
        effects, last_id, self._in_command = len(self.effects), self.last_id, True
        try:
            return work(*args)
        except BaseException as error:
            del self.effects[effects:]
            if isinstance(error, Refused) and last_id and not self._has_savepoint:
                # Refusals are common, so all that it did not touch stays in memory.
                for buffer in self.buffers.values():
                    buffer.undo(range(last_id + 1, self.last_id + 1))
            else:
                self._roll_back_command()
            raise
        finally:
            had_savepoint, self._in_command, self._has_savepoint = self._has_savepoint, False, False
            if had_savepoint and self.connection.in_transaction:
                self.execute("RELEASE command")

    @property
    def command_has_changed(self) -> bool:
        """Whether the running command has changed anything so far."""
        return self._has_savepoint or any(buffer.fresh for buffer in self.buffers.values())

    def flush(self) -> None:
        self._set_savepoint()
        self._keep()
        self._write_kept()

    def mark(self) -> int:
        self._keep()
        return self._mark

    def begin(self) -> None:
        if max(map(len, self.remembered)) > MAX_REMEMBERED:
            self._statements.clear()
            self.forget()
        super().begin()

    def rollback(self) -> None:
        self.effects.clear()
        self.forget()
        super().rollback()

    def take_effects(self) -> list[object]:
        effects, self.effects = self.effects, []
        return effects

    def forget(self) -> None:
        """Drop all that is held in memory. A reader does so after each snapshot, as it is not the writer."""
        for table in self._caches:
            self._empty_caches(table)
        for buffer in self.buffers.values():
            buffer.discard()

    def _keep(self) -> None:
        for buffer in self.buffers.values():
            if buffer.fresh:
                self._mark += 1
                buffer.keep()

    def _roll_back_command(self) -> None:
        if self.connection.in_transaction:
            self._set_savepoint()
            self.execute("ROLLBACK TO command")
        self.forget()

    def _empty_caches(self, table: str) -> None:
        for cache in self._caches[table].values():
            cache.clear()

    def _set_savepoint(self) -> None:
        """If a command is running, it is about to write. What came before it must stay outside its savepoint."""
        if self._in_command and not self._has_savepoint:
            self._write_kept()
            self.execute("SAVEPOINT command")
            self._has_savepoint = True

    def _write_kept(self) -> None:
        for buffer in self.buffers.values():
            if buffer.kept:
                buffer.write()

    def _describe(self, sql: str, args: Sequence[Any]) -> tuple[Statement, list[Buffer]]:
        statement = describe(self.connection, sql, args)
        for table in statement.fills:
            if isinstance(self.buffers.get(table), RowBuffer):
                raise ValueError(
                    f"No statement may insert into {table} or update it. Assign to a row, or fire it: {sql}"
                )
        self._statements[sql] = statement, [buffer for name, buffer in self.buffers.items() if name in statement.tables]
        return self._statements[sql]


def _first_value(rows: list[Any]) -> Any:
    return rows[0][0] if rows else None
