"""The database as plain values, so that states can be compared, kept and put back."""

from collections import Counter, namedtuple
from collections.abc import Iterable
from copy import copy
from functools import cache, cached_property
from itertools import product, takewhile
from typing import Any

from ...kernel.rows import OWN
from ...store.store import Store
from ...store.tables import RowBuffer, Table
from ...values import ids

Rows = dict[Any, Any]
"""A table's rows as named tuples: by id, or by themselves where they have none."""

TRAILS = ("journal", "audit")
IN_SLOT = ("starting", "running", "stopping")
UNSENT = ("pending", "sending")


class DatabaseState:
    """Every table, each as an attribute. It is never changed.

    The rows whose ids are in `pruned` are shown as they last were, and are no longer in the database.
    """

    def __init__(self, tables: dict[str, Rows], pruned: frozenset[int] = frozenset()) -> None:
        vars(self).update(tables)
        self.tables = tables
        self.pruned = pruned

    def __getattr__(self, table: str) -> Rows:
        raise AttributeError(f"There is no table named {table}")

    def rows(self, table: str) -> list[Any]:
        """A table's rows, without those that were pruned."""
        return list(self.stored(table).values())

    def stored(self, table: str) -> Rows:
        rows, pruned = self.tables[table], self.pruned
        return {id: row for id, row in rows.items() if id not in pruned} if pruned and table not in TRAILS else rows

    def find(self, table: str, prefix: str, public_id: str | None) -> Any:
        """The stored row that has this public id, or None."""
        id = ids.number(prefix, public_id)
        return None if id in self.pruned else self.tables[table].get(id)

    def changes_since(self, before: "DatabaseState") -> dict[str, list[tuple[Any, Any]]]:
        """For each table that differs, each row that is new or different, after what it was."""
        changes: dict[str, list[tuple[Any, Any]]] = {}
        for name, new in self.tables.items() if self is not before else ():
            if new is (old := before.tables[name]):
                continue
            if name in TRAILS:
                last = next(reversed(old), 0)
                rows = [(None, new[seq]) for seq in takewhile(last.__lt__, reversed(new))][::-1]
            else:
                rows = [(was, row) for id, row in new.items() if (was := old.get(id)) is not row and was != row]
            if rows or len(new) != len(old):
                changes[name] = rows
        return changes

    def session(self, session_id: str) -> Any:
        """An Assignment's row, or None for an Orchestrator's Session."""
        return self.assignments.get(number(session_id))

    def bot(self, name: str) -> Any:
        """The bot that now has this name, or None."""
        return next((row for row in self.bots.values() if row.name == name and not row.removed), None)

    def setting(self, name: str) -> Any:
        for row in self.settings:
            if row.name == name:
                return row.value
        return None

    def admission(self, bot: int, event: str | int | None) -> Any:
        event = event if isinstance(event, int) else ids.number(ids.EVENT, event)
        return next((row for row in reversed(self.admissions.values()) if row.event == event and row.bot == bot), None)

    def channel(self, bot: int, name: str) -> Any:
        """A conversation that a bot is in, by its id or a Channel's title, or None."""
        places = (self.conversations[row.conversation] for row in self.bot_members if row.bot == bot)
        named = (p for p in places if name == f"c{p.id}" or (name == p.title and p.kind in ("channel", "chat")))
        return next(named, None)

    def revisions(self, message: int) -> list[Any]:
        """A message's revisions. The last stands: its recall, or else its latest edit by the provider's time."""
        found = [event for event in self.events.values() if event.about == message and event.kind == "revision"]
        return sorted(found, key=lambda event: (event.label, event.placed, event.id))

    def is_recalled(self, message: int) -> bool:
        return any(revision.label == "recall" for revision in self.revisions(message))

    @cached_property
    def free_slots(self) -> int:
        return int(self.setting("assignment_limit")) - sum(row.state in IN_SLOT for row in self.assignments.values())

    @cached_property
    def names(self) -> dict[int, str]:
        """What a trace calls each row. Unlike ids, these names outlast the removal of an unrelated step.

        `a2` is the second Assignment, `a2.1` the first item from it and `a2/1` the first request to it.
        `m3` is the third message that reached an Inbox, `o1` the first Outbox Intent, `g1` the first
        Service Grant and `w1` the first Workspace Grant. `ada` is a bot and its Orchestrator's Session.
        `ada@2` is the Orchestrator of the second conversation in which it was woken.
        `order#1` is the first row of an application's machine.
        """
        names = {id: f"a{n}" for n, id in enumerate(self.assignments, 1)}
        counts: dict[str, int] = {}

        def numbered(prefix: str) -> str:
            counts[prefix] = counts.get(prefix, 0) + 1
            return f"{prefix}{counts[prefix]}"

        for row in self.bots.values():
            names[row.id] = numbered(f"{row.name}-") if row.removed else row.name
        names |= {id: numbered(f"{names[row.bot]}@") for id, row in self.orchestrators.items() if row.scope}
        for row in self.sessions.values():
            if row.id not in names:
                name, current = names[row.orchestrator], self.orchestrators[row.orchestrator].session == row.id
                names[row.id] = name if current else numbered(f"{name}~")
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
    """The taker of one store's states. SQLite tells it what was written, and it reads only that again."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._execute = execute = store.connection.cursor().execute  # Past the store, so that it writes no buffer.
        tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name"
        names = {
            str(name): tuple(column[1] for column in execute(f"PRAGMA table_info({name})"))
            for (name,) in execute(tables).fetchall()
        }
        self._columns = {name: [f'"{column}"' for column in columns] for name, columns in names.items()}
        self._types = {name: _row_type(name, columns) for name, columns in names.items()}
        self._keyed = {name for name, row_type in self._types.items() if row_type._fields[0] == "id"} | {*TRAILS}
        # In a table of a module's `schema`, `id` need not be unique, nor come from the profile's counter.
        self._keyed -= {name for name in names if name.startswith(OWN) and name not in store.buffers}
        self._touched = dict.fromkeys(self._types, 0)
        """For each table, the lowest id from which it may differ from the last picture, or 0 to read it whole."""
        self._uncommitted: set[str] = set()
        self._last = DatabaseState({name: {} for name in self._types})
        self._keeps_removed = False
        # The update hook is the quicker, but misses tables WITHOUT ROWID and some deletes. Triggers miss nothing.
        self._hooked = {*TRAILS, *(name for name, each in store.buffers.items() if isinstance(each, RowBuffer))}
        store.connection.set_update_hook(self._note_row)
        store.connection.set_rollback_hook(lambda: self._touched.update(dict.fromkeys(self._uncommitted, 0)))
        store.connection.create_scalar_function("touch", self._note_table, 1)
        for name, change in product(sorted(self._types.keys() - self._hooked), ("INSERT", "UPDATE", "DELETE")):
            trigger = f"touch_{name}_{change} AFTER {change} ON {name} BEGIN SELECT touch('{name}'); END"
            execute(f"CREATE TEMP TRIGGER {trigger}", can_cache=False)

    def take(self) -> DatabaseState:
        last, changed, removed = self._last, {}, set[int]()
        for name, lowest in self._touched.items():
            old, rows = last.tables[name], self._read(name, lowest)
            if name in self._keyed and name not in TRAILS and (last.pruned or self._keeps_removed):
                gone = {id: old[id] for id in old.keys() - rows.keys() if self._keeps_removed or id in last.pruned}
                rows = dict(sorted((rows | gone).items())) if gone else rows
                removed.update(gone)
            if rows != old:
                changed[name] = rows
        if changed or not removed <= last.pruned:
            self._last = DatabaseState(last.tables | changed, last.pruned | removed)
            if "names" in vars(last) and all(_keeps_names(name, last, rows) for name, rows in changed.items()):
                self._last.names = last.names
        if self._store.connection.in_transaction:
            self._uncommitted.update(self._touched)
        else:
            self._uncommitted, self._keeps_removed = set(), False
        self._touched = {}
        return self._last

    def preview(self) -> DatabaseState:
        """The state with every buffered write in it. They stay buffered, as they would in a Host."""
        store = self._store
        waiting = [
            (each, copy(each.fresh), copy(each.kept)) for each in store.buffers.values() if each.fresh or each.kept
        ]
        if not waiting:
            return self.take()
        stored = [(each, dict(each.stored)) for each, _, _ in waiting if isinstance(each, Table)]
        touched = self._touched
        self._execute("SAVEPOINT preview")
        try:
            store.flush()
            return self.take()
        finally:
            self._touched = touched
            self._execute("ROLLBACK TO preview; RELEASE preview")
            for buffer, fresh, kept in waiting:
                buffer.kept = kept
                (buffer.fresh.update if isinstance(fresh, dict) else buffer.fresh.extend)(fresh)
            for table, values in stored:
                table.stored = values

    def keep_removed(self) -> None:
        """Go on showing the rows that the next commit deletes."""
        self._keeps_removed = True

    def put_back(self, picture: DatabaseState) -> None:
        """Make the store hold exactly this picture."""
        store = self._store
        store.rollback()
        now = self.take()
        with store.connection:
            for name, rows in picture.tables.items():
                if rows is not now.tables[name] or now.pruned != picture.pruned:
                    self._write(name, now.stored(name), picture.stored(name))
        self._last = picture
        self._touched.clear()

    def _note_table(self, *table: Any) -> None:
        self._touched[table[0]] = 0

    def _note_row(self, _change: int, _schema: str, table: str, id: int) -> None:
        if table in self._hooked and id < self._touched.get(table, id + 1):
            self._touched[table] = id

    def _read(self, name: str, lowest: int) -> Rows:
        make, select = self._types[name]._make, f"SELECT {', '.join(self._columns[name])} FROM {name}"
        if not lowest:
            found = map(make, self._execute(select))
            if name.startswith(OWN) and name not in self._keyed:
                return _with_repeats(found)
            return {row[0]: row for row in found} if name in self._keyed else {row: row for row in found}
        rows = self._last.tables[name].copy()
        while rows and next(reversed(rows)) >= lowest:
            rows.popitem()
        for values in self._execute(f"{select} WHERE rowid >= ?", (lowest,)):
            rows[values[0]] = make(values)
        return rows

    def _write(self, name: str, old: Rows, new: Rows) -> None:
        columns, execute_many = self._columns[name], self._store.execute_many
        if name in self._keyed:
            if stale := [(id,) for id, row in old.items() if row is not new.get(id)]:
                execute_many(f"DELETE FROM {name} WHERE {columns[0]} = ?", stale)
            rows = [row for id, row in new.items() if row is not old.get(id)]
        else:
            self._execute(f"DELETE FROM {name}")
            rows = list(new.values())
        if rows:
            execute_many(f"INSERT INTO {name} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})", rows)


def _with_repeats(found: Iterable[Any]) -> Rows:
    """The rows of a table that may hold equal ones, each by itself and by how many of its equals there are so far."""
    rows: Rows = {}
    counts: Counter[Any] = Counter()
    for row in found:
        counts[row] += 1
        rows[row, counts[row]] = row
    return rows


def _keeps_names(table: str, before: DatabaseState, rows: Rows) -> bool:
    return table in TRAILS or (table != "bots" and rows.keys() == before.tables[table].keys())


@cache
def _row_type(table: str, columns: tuple[str, ...]) -> Any:
    return namedtuple(table, columns, rename=True)
