"""Each owner's unfinished rows. Most owners have one or two, and asking SQLite for those costs more than the work."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any, Generic

from .rows import R, Table
from .store import Remembered

FEW = 16


class Shortlist(Generic[R]):
    """Finds rows by `owner` and `column`, as the table's partial index on those two does.

    That index has the rows whose column `listed` is set, which once cleared is never set again.
    While an owner has few there, they are read once and looked through. With more, the index is asked.
    """

    def __init__(self, table: Table[R], owner: str, column: str, listed: str) -> None:
        self._table = table
        self._owner: Callable[[R], int] = attrgetter(owner)
        self._value: Callable[[R], Any] = attrgetter(column)
        self._is_listed: Callable[[R], Any] = attrgetter(listed)
        self._select = f"SELECT id FROM {table.name} WHERE {owner} = ?1 AND "
        self._select += f"{column} IS NOT NULL" if listed == column else listed
        self._column = column
        self._few = Remembered(table.store, self._read)

    def begin(self, owner: int) -> None:
        """The owner is new, so there is nothing to read."""
        self._few[owner] = []

    def add(self, row: R) -> None:
        """Call this when a new row is first saved."""
        if few := self._few.get(owner := self._owner(row)):
            few[:] = filter(self._is_listed, few)
        if few is not None and len(few) < FEW:
            few.append(row)
        else:
            self._few.pop(owner, None)

    def find(self, owner: int, values: tuple[str, ...], limit: int = -1, after: int = 0) -> list[R]:
        """The first `limit` rows above the id `after` that have one of `values`."""
        few, value = self._few[owner], self._value
        if few is None:
            return self._table.find(_oldest(self._select, self._column, values), (owner, after, limit))
        found = [row for row in few if value(row) in values and row.id > after]
        return found if limit < 0 else found[:limit]

    def may_have(self, owner: int, test: Callable[[R], object]) -> bool:
        """False if it is known that no row passes `test`, so that a query for them can be spared."""
        few = self._few[owner]
        return few is None or any(map(test, few))

    def _read(self, owner: int) -> list[R] | None:
        found = self._table.store.all(f"{self._select} LIMIT ?2", (owner, FEW + 1))
        return [self._table[id] for (id,) in sorted(found)] if len(found) <= FEW else None


@cache
def _oldest(select: str, column: str, values: tuple[str, ...]) -> str:
    """SQLite merges the arms of a union without sorting."""
    return " UNION ALL ".join(f"{select} AND {column} = '{v}' AND id > ?2" for v in values) + " ORDER BY id LIMIT ?3"
