"""Rows that machines act on. A row is the model of its lifecycle, and its state changes only through `fire`."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from operator import attrgetter, ne
from typing import Any, ClassVar, Generic, TypeVar

import apsw
from attrs import define, field, fields

from ..errors import Refused
from ..machines import Lifecycle
from .caches import Cache, Remembered
from .store import Store


@define(eq=False, kw_only=True)
class Row:
    """Fields are columns, but for the first three and the row's owner. The `derived` columns are for indexes."""

    lifecycle: ClassVar[Lifecycle]
    derived: ClassVar[tuple[str, ...]] = ()

    table: "Table[Any]" = field(repr=False)
    store: Store = field(repr=False)
    stored: tuple[Any, ...] | None = field(default=None, repr=False)
    id: int
    state: str
    bot: int
    root: int | None

    def derive(self) -> tuple[Any, ...]:
        """The values of the `derived` columns."""
        return ()

    def fire(self, trigger: str, cue: object = None) -> None:
        if self.lifecycle.fire(self, trigger, cue):
            self.save()  # Again, as the row may have been written while the actions ran.

    def save(self) -> None:
        """Have changed fields written."""
        self.table.fresh[self] = None

    def record(self, trigger: str, source: str, cue: Any) -> None:
        self.save()
        # A line belongs to the work that set it off, which for a Session may be newer than its own.
        store, root = self.store, cue.root if isinstance(cue, Row) else self.root
        store.journal((store.now(), self.lifecycle.name, self.id, trigger, source, self.state, self.bot, root))

    def refusal(self, code: str, cue: Any) -> Refused:
        return Refused(code, "That repair is not open: it was decided, or is no longer needed. List the repairs again.")


R = TypeVar("R", bound=Row)


class Table(Generic[R]):
    """Loads a table's rows, one object for each. It is the `Buffer` of their changes, and writes only those columns."""

    def __init__(self, store: Store, name: str, row_type: type[R], **owner: Any) -> None:
        """`owner` is given to every row."""
        self.store = store
        self.name = name
        self.fresh: dict[Row, None] = {}
        self.kept: dict[Row, tuple[Any, ...]] = {}
        self.listings: list[Cache] = []
        """What is remembered elsewhere that follows from its rows."""
        store.buffers.append(self)
        self._rows = Remembered(store, self._read)
        self._row = partial(row_type, table=self, store=store, **owner)
        self._initial = row_type.lifecycle.initial
        self._fields = [
            field.name for field in fields(row_type) if field.name not in ("table", "store", "stored", *owner)
        ]
        self._columns = [*self._fields, *row_type.derived]
        self._values = attrgetter(*self._fields)
        listed = ",".join(self._columns)
        self._select = f"SELECT {listed} FROM {name} WHERE id = ?"
        self._insert = f"INSERT INTO {name} ({listed}) VALUES ({','.join('?' * len(self._columns))})"
        self._updates: dict[bytes, str] = {}

    def new(self, id: int, **columns: Any) -> R:
        """A row in its initial state. It is stored once it is saved or takes an edge."""
        row = self._rows[id] = self._row(id=id, state=self._initial, **columns)
        return row

    def get(self, id: int) -> R | None:
        return self._rows.find(id)

    def __getitem__(self, id: int) -> R:
        return self._rows[id]

    def each(self, ids: Iterable[int]) -> list[R]:
        return list(map(self._rows.__getitem__, ids))

    def find(self, sql: str, args: Sequence[Any] = ()) -> list[R]:
        """The rows whose ids are the first column of `sql`."""
        return [self._rows[found[0]] for found in self.store.all(sql, args)]

    def keep(self) -> None:
        for row in self.fresh:
            self.kept[row] = self._values(row) + row.derive()
        self.fresh.clear()

    def write(self) -> None:
        kept, self.kept = self.kept, {}
        # A row may take a place in a unique index that a row after it gives up.
        if blocked := self._write(kept, apsw.ConstraintError):
            self._write(blocked, ())

    def undo(self) -> None:
        for row in self.fresh:
            del self._rows[row.id]
        self.fresh.clear()
        for listing in self.listings:
            listing.clear()

    def discard(self) -> None:
        self.fresh.clear()
        self.kept.clear()

    def _read(self, id: int) -> R:
        for stored in self.store.all(self._select, (id,)):
            return self._row(stored=stored, **dict(zip(self._fields, stored, strict=False)))
        raise KeyError(f"{self.name} has no row {id}")

    def _write(self, rows: dict[Row, tuple[Any, ...]], blocking: Any) -> dict[Row, tuple[Any, ...]]:
        execute, blocked = self.store.execute, {}
        for row, values in rows.items():
            try:
                if row.stored is None:
                    execute(self._insert, values)
                elif True in (changed := bytes(map(ne, values, row.stored))):
                    execute(self._updates.get(changed) or self._update(changed), (*compress(values, changed), row.id))
                row.stored = values
            except blocking:
                blocked[row] = values
        return blocked

    def _update(self, changed: bytes) -> str:
        assignments = ",".join(f"{column}=?" for column in compress(self._columns, changed))
        self._updates[changed] = f"UPDATE {self.name} SET {assignments} WHERE id=?"
        return self._updates[changed]
