"""Rows that machines act on. A row is the model of its lifecycle, and its state changes only through `fire`."""

from collections.abc import Sequence
from itertools import compress
from operator import attrgetter, ne
from typing import Any, ClassVar, Generic, TypeVar

from attrs import define, field, fields

from ..errors import Refused
from ..machines import Lifecycle
from .store import Store


@define(eq=False, kw_only=True)
class Row:
    """Fields are columns. `derived` names properties that are stored too, for indexes to use."""

    lifecycle: ClassVar[Lifecycle]
    derived: ClassVar[tuple[str, ...]] = ()

    table: "Table[Any]" = field(repr=False)
    stored: tuple[Any, ...] | None = field(default=None, repr=False)
    id: int
    state: str
    bot: int
    root: int | None

    @property
    def store(self) -> Store:
        return self.table.store

    def fire(self, trigger: str, cue: object = None) -> None:
        self.lifecycle.fire(self, trigger, cue)
        self.table.unwritten[self] = None

    def save(self) -> None:
        """Have changed fields written."""
        self.table.unwritten[self] = None

    def record(self, trigger: str, source: str, cue: Any) -> None:
        self.table.unwritten[self] = None
        # A line belongs to the work that set it off, which for a Session may be newer than its own.
        root = cue.root if isinstance(cue, Row) else self.root
        self.table.store.journal(self.lifecycle.name, self.id, trigger, source, self.state, self.bot, root)

    def refusal(self, code: str, cue: Any) -> Refused:
        return Refused(code, "That repair is not open: it was decided, or is no longer needed. List the repairs again.")


R = TypeVar("R", bound=Row)


class Table(Generic[R]):
    """Loads a table's rows, one object for each, and writes the columns that changed."""

    def __init__(self, store: Store, name: str, row_type: type[R], owner: Any) -> None:
        self.store = store
        self.owner = owner
        self.name = name
        self.unwritten: dict[Row, None] = {}
        store.tables.append(self)
        self._type = row_type
        self._fields = [field.name for field in fields(row_type) if field.name not in ("table", "stored")]
        self._columns = [*self._fields, *row_type.derived]
        self._values = attrgetter(*self._columns)
        listed = ", ".join(self._columns)
        self._select = f"SELECT {listed} FROM {name} WHERE id = ?"
        self._insert = f"INSERT INTO {name} ({listed}) VALUES ({', '.join('?' * len(self._columns))})"
        self._updates: dict[bytes, str] = {}

    def new(self, id: int, **columns: Any) -> R:
        """A row in its initial state. It is stored once it is saved or fired on."""
        row = self._type(table=self, id=id, state=self._type.lifecycle.initial, **columns)
        self.store.remembered[self.name, id] = row
        return row

    def get(self, id: int) -> R | None:
        row: R | None = self.store.remembered.get((self.name, id))
        if row is None:
            for stored in self.store.all(self._select, (id,)):
                row = self._type(table=self, stored=stored, **dict(zip(self._fields, stored, strict=False)))
                self.store.remembered[self.name, id] = row
        return row

    def __getitem__(self, id: int) -> R:
        row: R | None = self.store.remembered.get((self.name, id)) or self.get(id)
        if row is None:
            raise KeyError(f"{self.name} has no row {id}")
        return row

    def find(self, sql: str, args: Sequence[Any] = ()) -> list[R]:
        """The rows whose ids are the first column of `sql`."""
        return [self[found[0]] for found in self.store.all(sql, args)]

    def write(self) -> None:
        rows, self.unwritten, execute = self.unwritten, {}, self.store.execute
        for row in rows:
            values, stored = self._values(row), row.stored
            if stored is None:
                execute(self._insert, values)
            elif True in (changed := bytes(map(ne, values, stored))):
                update = self._updates.get(changed) or self._update(changed)
                execute(update, (*compress(values, changed), row.id))
            row.stored = values

    def _update(self, changed: bytes) -> str:
        assignments = ", ".join(f"{column} = ?" for column in compress(self._columns, changed))
        self._updates[changed] = f"UPDATE {self.name} SET {assignments} WHERE id = ?"
        return self._updates[changed]
