"""Each owner's unfinished rows. Most owners have one or two, and asking SQLite for those costs more than the work."""

from collections.abc import Callable, Collection
from functools import cache
from operator import attrgetter
from typing import Any, Generic

from .caches import Remembered
from .rows import R, Table

FEW = 16


class Shortlist(Generic[R]):
    """Finds rows by `owner` and `column`, as the table's index on those two does for the rows `where` it applies.

    Those are the rows whose `column` is among `listed`. One that has left never comes back.
    While an owner has few, they are read once and looked through. With more, the index is asked.
    """

    def __init__(self, table: Table[R], owner: str, column: str, listed: Collection[str], *, where: str) -> None:
        self.table = table
        self._owner: Callable[[R], int] = attrgetter(owner)
        self._column = column
        self._value: Callable[[R], Any] = attrgetter(column)
        self._listed = listed
        self._select = f"SELECT id FROM {table.name} WHERE {owner} = ?1 AND {where}"
        self._few = Remembered(table.store, self._read)
        table.listings.append(self._few)

    def begin(self, owner: int) -> None:
        """The owner is new, so there is nothing to read."""
        self._few[owner] = []

    def add(self, row: R) -> None:
        """Save a new row."""
        row.save()
        few = self._few.get(owner := self._owner(row))
        if few is not None and len(few) < FEW:
            few.append(row)
        else:
            self._few.pop(owner, None)

    def find(self, owner: int, values: tuple[str, ...], limit: int = -1, after: int = 0) -> list[R]:
        """The first `limit` rows above the id `after` that have one of `values`."""
        few = self._few[owner]
        if few is None:
            return self.table.find(_oldest(self._select, self._column, values), (owner, after, limit))
        found: list[R] = []
        for row in few[:]:
            if (value := self._value(row)) not in self._listed:
                few.remove(row)
            elif value in values and row.id > after and len(found) != limit:
                found.append(row)
        return found

    def has(self, owner: int, values: tuple[str, ...], test: Callable[[R], object]) -> bool:
        """Whether a row that has one of `values` passes `test`. It reads no further than the first that does."""
        rows = self.find(owner, values, 1)
        while rows and not any(map(test, rows)):
            rows = self.find(owner, values, 2 * len(rows), after=rows[-1].id)
        return bool(rows)

    def may_have(self, owner: int, test: Callable[[R], object]) -> bool:
        """False if it is known that no row passes `test`, so that a query for them can be spared."""
        few = self._few[owner]
        return few is None or any(map(test, few))

    def _read(self, owner: int) -> list[R] | None:
        found = self.table.store.all(f"{self._select} LIMIT ?2", (owner, FEW + 1))
        return [self.table[id] for (id,) in sorted(found)] if len(found) <= FEW else None


@cache
def _oldest(select: str, column: str, values: tuple[str, ...]) -> str:
    """SQLite merges the arms of a union without sorting."""
    return " UNION ALL ".join(f"{select} AND {column} = '{v}' AND id > ?2" for v in values) + " ORDER BY id LIMIT ?3"
