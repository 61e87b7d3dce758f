"""Writes that wait, so that a row which changes five times in a transaction is written once.

A change is `fresh` while the command that made it may still be refused, and `kept` from then on.
Only what is kept is ever written, and it is written before any statement that uses its table.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from .database import Database

LINES_AT_ONCE = 16


class Buffer:
    """The statements that wait to be run on the table `name`, in order."""

    def __init__(self, database: Database, name: str) -> None:
        self.name = name
        self.fresh: Any = []
        self.kept: Any = []
        self._database = database

    def defer(self, sql: str, args: tuple[Any, ...]) -> None:
        """Run a statement that changes this table alone, though not yet."""
        self.fresh.append((sql, args))

    def keep(self) -> None:
        """Fix the fresh changes as they are now."""
        self.kept += self.fresh
        self.fresh.clear()

    def write(self) -> None:
        """Write what is kept."""
        for sql, run in groupby(self.kept, itemgetter(0)):
            self._database.execute_many(sql, map(itemgetter(1), run))
        self.kept.clear()

    def undo(self, ids: range) -> None:
        """Drop the fresh changes of a refused command, which drew these ids."""
        self.fresh.clear()

    def drop_deleted(self) -> None:
        """Stop remembering the rows that a statement has just deleted."""

    def discard(self) -> None:
        """Drop all changes, and all that is remembered."""
        self.fresh.clear()
        self.kept.clear()


class Lines(Buffer):
    """The buffer of a table that only grows. `add` takes a tuple with a value for each of the `columns`.

    It inserts many lines with one statement. One for each would also push all others out of apsw's cache, a ring.
    """

    def __init__(self, database: Database, name: str, columns: Sequence[str]) -> None:
        super().__init__(database, name)
        self.add: Callable[[tuple[object, ...]], None] = self.fresh.extend
        line, insert = f"({','.join('?' * len(columns))})", f"INSERT INTO {name} ({','.join(columns)}) VALUES "
        self._inserts = [(insert + ",".join([line] * n), len(columns) * n) for n in (LINES_AT_ONCE, 1)]

    def write(self) -> None:
        kept, start = self.kept, 0
        for sql, size in self._inserts:
            while start + size <= len(kept):
                self._database.execute(sql, kept[start : (start := start + size)])
        kept.clear()
