"""Writes that wait, so that a row which changes five times in a transaction is written once.

A change is `fresh` while the command that made it may still be refused, and `kept` from then on.
Only what is kept is ever written, and it is written before any statement names its table.
"""

from collections.abc import Sized
from typing import Any, Protocol

from .database import Database


class Buffer(Protocol):
    name: str
    """The table that it writes to."""

    @property
    def fresh(self) -> Sized: ...

    @property
    def kept(self) -> Sized: ...

    def keep(self) -> None:
        """Fix the fresh changes as they are now."""

    def write(self) -> None:
        """Write what is kept."""

    def undo(self) -> None:
        """Drop the fresh changes."""

    def discard(self) -> None:
        """Drop all changes."""


class Inserts:
    """Runs of one statement, in order."""

    def __init__(self, database: Database, name: str, sql: str) -> None:
        self.name = name
        self.fresh: list[tuple[Any, ...]] = []
        self.kept: list[tuple[Any, ...]] = []
        self.add = self.fresh.append
        self._database = database
        self._sql = sql

    def keep(self) -> None:
        self.kept += self.fresh
        self.fresh.clear()

    def write(self) -> None:
        self._database.execute_many(self._sql, self.kept)
        self.kept.clear()

    def undo(self) -> None:
        self.fresh.clear()

    def discard(self) -> None:
        self.fresh.clear()
        self.kept.clear()
