"""The database as plain values, so that states can be compared, kept and put back."""

from collections import namedtuple
from copy import copy
from functools import cache, cached_property
from typing import Any

from ...kernel.rows import OWN
from ...store.store import Store
from ...store.tables import Table
from ...values import ids

Rows = dict[Any, Any]
"""A table's rows as named tuples: by id, or by themselves where they have none."""

_TRAILS = ("journal", "audit")


class DatabaseState:
    """Every table but the journal and the audit trail, each as an attribute. It is never changed.

    The rows whose ids are in `pruned` are shown as they last were, and are no longer in the database.
    """

    def __init__(self, tables: dict[str, Rows], pruned: frozenset[int] = frozenset()) -> None:
        self.tables = tables
        self.pruned = pruned

    def __getattr__(self, table: str) -> Rows:
        try:
            return self.tables[table]
        except KeyError:
            raise AttributeError(table) from None

    def session(self, session_id: str) -> Any:
        """An Assignment's row, or None for an Orchestrator's Session."""
        return self.assignments.get(number(session_id))

    def setting(self, name: str) -> Any:
        return next(row.value for row in self.settings if row.name == name)

    def admission(self, bot: int, event_id: str | None) -> Any:
        event = ids.number(ids.EVENT, event_id)
        return next((row for row in self.admissions.values() if (row.bot, row.event) == (bot, event)), None)

    @cached_property
    def free_slots(self) -> int:
        held = sum(row.state in ("starting", "running", "stopping") for row in self.assignments.values())
        return int(self.setting("assignment_limit")) - held

    @cached_property
    def names(self) -> dict[int, str]:
        """What a trace calls each row. Unlike ids, these names outlast the removal of an unrelated step.

        `a2` is the second Assignment, `a2.1` the first item from it and `a2/1` the first request to it.
        `m3` is the third message that reached an Inbox, `o1` the first Outbox Intent, `g1` the first
        Service Grant and `w1` the first Workspace Grant. `ada` is a bot and its Orchestrator's Session.
        `order#1` is the first row of an application's machine.
        """
        names = {id: f"a{n}" for n, id in enumerate(self.assignments, 1)}
        counts: dict[str, int] = {}

        def numbered(prefix: str) -> str:
            counts[prefix] = counts.get(prefix, 0) + 1
            return f"{prefix}{counts[prefix]}"

        for row in self.bots.values():
            names[row.id] = numbered(f"{row.name}-") if row.removed else row.name
        for row in self.sessions.values():
            if row.id not in names:
                current = self.orchestrators[row.bot].session == row.id
                names[row.id] = names[row.bot] if current else numbered(f"{names[row.bot]}~")
        for row in self.admissions.values():
            if row.event not in names:
                names[row.event] = numbered(f"{names[row.session]}." if row.session else "m")
            names[row.id] = names[row.event]
        for row in self.intents.values():
            names[row.id] = names[row.request] = numbered(f"{names[row.session]}/")
        for prefix, table in (("o", self.outbox), ("g", self.service_grants), ("w", self.grants)):
            names |= {id: numbered(prefix) for id in table}
        for own, rows in self.tables.items():
            if own.startswith(OWN) and rows and hasattr(next(iter(rows.values())), "root"):
                names |= {id: numbered(f"{own.removeprefix(OWN)}#") for id in rows}
        return names

    def named(self, table: str, name: str) -> Any:
        return next(row for id, row in self.tables[table].items() if self.names.get(id) == name)


def number(public_id: str) -> int:
    return int(public_id[1:])


class Snapshotter:
    """The taker of one store's states, which reads again only the tables that may have changed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._execute = execute = store.connection.execute  # Past the store, so that looking writes no buffer.
        tables: list[Any] = list(
            execute(
                "SELECT name, wr FROM pragma_table_list WHERE schema = 'main' "
                "AND name NOT LIKE 'sqlite%' AND type = 'table'"
            )
        )
        self._types = {
            name: _row_type(name, tuple(str(column[1]) for column in execute(f"PRAGMA table_info({name})")))
            for name, _ in sorted(tables)
            if name not in _TRAILS
        }
        # SQLite's update hook says nothing of tables WITHOUT ROWID.
        self._unhooked = {name for name, without_rowid in tables if without_rowid}
        self._touched = touched = set(self._types)
        self._changes = -1
        self._last = DatabaseState({})
        store.connection.set_update_hook(lambda _kind, _schema, table, _rowid: touched.add(table))

    def take(self) -> DatabaseState:
        changes = self._store.connection.total_changes()
        if changes != self._changes:
            last = self._last.tables
            read = {name: self._read(name) for name in self._types if name in self._touched or name in self._unhooked}
            if changed := {name: rows for name, rows in read.items() if rows != last.get(name)}:
                self._last = DatabaseState(last | changed, self._last.pruned)
            self._changes = changes
            self._touched.clear()
        return self._last

    def preview(self, like: DatabaseState) -> DatabaseState:
        """The state with every buffered write in it. They stay buffered, as they would in a Host."""
        store = self._store
        waiting = [
            (each, copy(each.fresh), copy(each.kept)) for each in store.buffers.values() if each.fresh or each.kept
        ]
        self._last = DatabaseState(like.tables, self._last.pruned) if like.pruned != self._last.pruned else like
        if not waiting:
            return self.take()
        stored = [(each, dict(each.stored)) for each, _, _ in waiting if isinstance(each, Table)]
        self._execute("SAVEPOINT preview")
        try:
            store.flush()
            return self.take()
        finally:
            self._execute("ROLLBACK TO preview; RELEASE preview")
            for buffer, fresh, kept in waiting:
                buffer.kept = kept
                (buffer.fresh.update if isinstance(fresh, dict) else buffer.fresh.extend)(fresh)
            for table, values in stored:
                table.stored = values

    def keep_removed(self) -> None:
        """Go on showing the rows that were deleted since the last picture."""
        last = self._last
        gone = {id for name, rows in last.tables.items() for id in rows.keys() - self._read(name).keys()}
        self._last = DatabaseState(last.tables, last.pruned | {id for id in gone if isinstance(id, int)})

    def rolled_back(self) -> None:
        self._touched.update(self._types)
        self._changes = -1

    def put_back(self, picture: DatabaseState) -> None:
        """Make the store hold exactly this picture, with an empty journal and audit trail."""
        store, now = self._store, self.take()
        store.forget()
        with store.connection:
            for name in _TRAILS:
                self._execute(f"DELETE FROM {name}")
            for name, rows in picture.tables.items():
                if rows is not now.tables[name] or now.pruned != picture.pruned:
                    self._write(name, _stored(now.tables[name], now.pruned), _stored(rows, picture.pruned))
        self._last, self._changes = picture, store.connection.total_changes()
        self._touched.clear()

    def _read(self, name: str) -> Rows:
        row_type = self._types[name]
        rows = map(row_type._make, self._execute(f"SELECT * FROM {name}"))
        if row_type._fields[0] != "id" or name in self._unhooked:
            return {row: row for row in rows}
        found, last = {row.id: row for row in rows}, self._last
        if last.pruned:
            return dict(
                sorted(({id: row for id, row in last.tables[name].items() if id in last.pruned} | found).items())
            )
        return found

    def _write(self, name: str, old: Rows, new: Rows) -> None:
        columns = self._types[name]._fields
        if columns[0] == "id" and name not in self._unhooked:
            self._store.connection.executemany(
                f"DELETE FROM {name} WHERE id = ?", [(id,) for id in old if old[id] != new.get(id)]
            )
            rows = [row for id, row in new.items() if row != old.get(id)]
        else:
            self._execute(f"DELETE FROM {name}")
            rows = list(new)
        self._store.connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", rows)


def _stored(rows: Rows, pruned: frozenset[int]) -> Rows:
    return {id: row for id, row in rows.items() if id not in pruned} if pruned else rows


@cache
def _row_type(table: str, columns: tuple[str, ...]) -> Any:
    return namedtuple(table, columns, rename=True)
