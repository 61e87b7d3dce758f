"""Tables whose rows are attrs objects. The fields name the columns, and each row in memory is one object."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from operator import attrgetter, ne
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import apsw
from attrs import fields

from .buffers import Buffer

if TYPE_CHECKING:
    from .store import Store

MAX_REMEMBERED_CHARS = 4_000_000


class Numbered(Protocol):
    """A row with an id."""

    @property
    def id(self) -> int: ...


class Typed(Protocol):
    """A column whose values are converted on their way in and out."""

    def checked(self, value: Any) -> Any:
        """The value to store for one that is assigned. It may raise."""

    def read(self, stored: Any) -> Any:
        """The field's value for what SQLite gives."""


N = TypeVar("N", bound=Numbered)


class RowBuffer(Buffer, Generic[N]):
    """The buffer of a table whose rows are objects, found by id. A statement may delete rows, but write none."""

    def __init__(self, store: "Store", name: str, row_type: Any, derived: tuple[str, ...] = ()) -> None:
        super().__init__(store, name)
        store.buffers[name] = self
        self.store = store
        self._rows: dict[int, N] = {}
        store.remembered.append(self._rows)
        self._fields = [field.name for field in fields(row_type)]
        self._columns = [f'"{column}"' for column in (*self._fields, *derived)]
        self._values: Callable[[N], tuple[Any, ...]] = attrgetter(*self._fields, *derived)
        self._select = f"SELECT {','.join(self._columns)} FROM {name} WHERE id = ?"
        self._insert = f"INSERT INTO {name} ({','.join(self._columns)}) VALUES ({','.join('?' * len(self._columns))})"

    def get(self, id: int | None) -> N | None:
        row = self._rows.get(id or 0)
        if row is None and id:
            for values in self.store.all(self._select, (id,)):
                row = self._rows[id] = self._load(values)
        return row

    def __getitem__(self, id: int) -> N:
        row = self._rows.get(id) or self.get(id)
        if row is None:
            raise KeyError(f"{self.name} has no row {id}")
        return row

    def each(self, ids: Iterable[int]) -> list[N]:
        return [self[id] for id in ids]

    def find(self, sql: str, args: Sequence[Any] = ()) -> list[N]:
        """The rows whose ids are the first column of `sql`."""
        return [self[found[0]] for found in self.store.all(sql, args)]

    def last_id(self) -> int:
        return self.store.value(f"SELECT max(id) FROM {self.name}") or 0

    def undo(self, ids: range) -> None:
        super().undo(ids)
        for id in ids:
            self._rows.pop(id, None)

    def drop_deleted(self) -> None:
        sql = f"SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM {self.name})"
        for (id,) in self.store.all(sql, (str(list(self._rows)),)):
            del self._rows[id]

    def discard(self) -> None:
        super().discard()
        self._rows.clear()

    def _load(self, values: tuple[Any, ...]) -> N:
        raise NotImplementedError


class Records(RowBuffer[N]):
    """A table of rows that never change. `chars` tells a row's size, where some may be large."""

    def __init__(self, store: "Store", name: str, row_type: type[N], chars: Callable[[N], int] = lambda _: 0) -> None:
        super().__init__(store, name, row_type)
        self._row_type: Any = row_type
        self._chars = chars
        self._total_chars = 0

    def insert(self, row: N) -> N:
        self.fresh.append((self._insert, self._values(row)))
        self._rows[row.id] = self._make_room(row)
        return row

    def replace(self, rows: Sequence[N]) -> None:
        """Put these in place of the rows that have their ids. It is only for erasing what a row must no longer hold."""
        if rows:
            sql = f"DELETE FROM {self.name} WHERE id IN (SELECT value FROM json_each(?))"
            self.store.all(sql, (str([row.id for row in rows]),))
        for row in rows:
            self.insert(row)

    def _load(self, values: tuple[Any, ...]) -> N:
        return self._make_room(self._row_type(*values))

    def _make_room(self, row: N) -> N:
        self._total_chars += self._chars(row)
        if self._total_chars > MAX_REMEMBERED_CHARS:
            self._rows.clear()
            self._total_chars = self._chars(row)
        return row


class Table(RowBuffer[N]):
    """A table of a machine's rows. Assigning to a field is enough to have it written.

    Each row is of a subclass of `row_type` that has the `shared` attributes, and tells the table of changes.
    The attributes that its class lists as `derived` are written to columns too, for indexes, and never read back.
    """

    def __init__(
        self,
        store: "Store",
        name: str,
        row_type: type[N],
        typed: Mapping[str, Typed],
        shared: Mapping[str, object],
    ) -> None:
        super().__init__(store, name, row_type, getattr(row_type, "derived", ()))
        self.row_type = row_type
        self._typed = typed
        self.fresh = fresh = {}
        self.kept = {}
        self.stored: dict[int, tuple[Any, ...]] = {}
        """What SQLite holds of each row that was read or written."""
        self._updates: dict[bytes, str] = {}
        assign = row_type.__setattr__

        def note_change(row: N, field: str, value: object) -> None:
            if field in ("id", "state"):
                raise AttributeError(f"A row's {field} cannot be assigned. Its state changes when a trigger is fired")
            assign(row, field, typed[field].checked(value) if field in typed else value)
            fresh[row.id] = row

        members = {"__slots__": (), "__setattr__": note_change, "_table": self, **shared}
        self._live_type = type(row_type.__name__, (row_type,), members)

    def draft(self, row: N) -> N:
        """Adopt a new row, which is stored only once it changes or takes an edge."""
        object.__setattr__(row, "__class__", self._live_type)
        self._rows[row.id] = row
        return row

    def insert(self, row: N) -> N:
        self.fresh[row.id] = self.draft(row)
        return row

    def copy_of(self, row: N) -> N:
        """The row as it is now, apart from the table."""
        return self.row_type(**{field: getattr(row, field) for field in self._fields})

    def count_states(self, states: Sequence[str]) -> dict[str, int]:
        columns = ", ".join(["count() FILTER (WHERE state = ?)"] * len(states))  # One pass, where GROUP BY would sort.
        return dict(zip(states, self.store.all(f"SELECT {columns} FROM {self.name}", states)[0], strict=True))

    def count_after(self, id: int) -> int:
        return int(self.store.value(f"SELECT count() FROM {self.name} WHERE id > ?", (id,)))

    def states(self) -> Iterator[Any]:
        """The id and state of every committed row, one at a time."""
        return self.store.connection.execute(f"SELECT id, state FROM {self.name}")

    def keep(self) -> None:
        for id, row in self.fresh.items():
            self.kept[id] = self._values(row)
        self.fresh.clear()

    def write(self) -> None:
        kept, self.kept = self.kept, {}
        # A row may take a place in a unique index that a row after it gives up.
        if blocked := self._write(kept, apsw.ConstraintError):
            self._write(blocked, ())

    def undo(self, ids: range) -> None:
        for id in self.fresh:
            self._rows.pop(id, None)
        super().undo(ids)

    def discard(self) -> None:
        super().discard()
        self.stored.clear()

    def _load(self, values: tuple[Any, ...]) -> N:
        stored = dict(zip(self._fields, values, strict=False))
        stored |= {name: column.read(stored[name]) for name, column in self._typed.items()}
        row = self.draft(self.row_type(**stored))
        self.stored[row.id] = values
        return row

    def _write(self, rows: dict[int, tuple[Any, ...]], blocking: Any) -> dict[int, tuple[Any, ...]]:
        """Write only the columns that changed, so that no other index is touched."""
        execute, stored, blocked = self.store.execute, self.stored, {}
        for id, values in rows.items():
            try:
                if id not in stored:
                    execute(self._insert, values)
                elif True in (changed := bytes(map(ne, values, stored[id]))):
                    execute(self._updates.get(changed) or self._update(changed), (*compress(values, changed), id))
                stored[id] = values
            except blocking:
                blocked[id] = values
        return blocked

    def _update(self, changed: bytes) -> str:
        assignments = ",".join(f"{column}=?" for column in compress(self._columns, changed))
        self._updates[changed] = f"UPDATE {self.name} SET {assignments} WHERE id=?"
        return self._updates[changed]
