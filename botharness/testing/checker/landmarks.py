"""What makes a state worth returning to: coarse facts about its rows, of which it is the first to show one."""

from collections.abc import Container, Hashable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from .snapshots import TRAILS, DatabaseState
from .world import World

_NOT_FACTS = (*TRAILS, "events", "calls", "timers")


class Situation(NamedTuple):
    """A row's machine and state, and what `kind` of Source Event it is about, if any."""

    machine: str
    state: str
    kind: Hashable = None


class Landmark(NamedTuple):
    """A fact about a state. It may concern one row, by its name in a trace."""

    fact: Hashable
    situation: Situation | None = None
    row: str = ""


def situations(world: World) -> Iterator[tuple[Any, Situation]]:
    """Each row of each machine, with its situation."""
    db = world.db
    for machine, table in world.kernel.tables.items():
        about = table.row_type.outline.event
        for row in db.stored(table.name).values():
            event = about and db.events[getattr(row, about)]
            yield row, Situation(machine, row.state, event and (event.kind, event.actor_kind, bool(event.placed)))


def landmarks(world: World, before: DatabaseState, focus: Container[tuple[str, str]]) -> Iterator[Landmark]:
    """The facts that the last step may have brought about. The world's transcript holds what it committed.

    A row whose machine and state are in `focus` is paired with each other fact, and so is seen in every setting.
    """
    db, tables, host = world.db, world.kernel.tables, Situation("host", world.kernel.life.state)
    yield Landmark((host, world.state.host), host)
    for applied in world.transcript or ():
        if applied.job.awaited:
            yield Landmark((applied.action, applied.code, *applied.changes))
    changed = {id(row) for rows in db.changes_since(before).values() for _, row in rows}
    rows = [(row, at, db.names.get(row.id, "")) for row, at in situations(world)]
    live = [(row, at, name) for row, at, name in rows if at.state not in tables[at.machine].row_type.lifecycle.final]
    others = [
        name for name in db.tables if name not in _NOT_FACTS and all(name != each.name for each in tables.values())
    ]
    setting = [(row, (table, *_coarse(row))) for table in others for row in db.tables[table].values()]
    yield from (Landmark(fact) for row, fact in setting if id(row) in changed)
    for row, at, name in rows:
        if id(row) in changed:
            yield Landmark(at, at, name)
            about = at._replace(state="") if at.kind else at
            yield from (Landmark((about, *column), at, name) for column in enumerate(_coarse(row)))
    for row, at, name in live:
        is_changed = id(row) in changed
        beside = [
            (other, there) for other, there, _ in live if other is not row and (is_changed or id(other) in changed)
        ]
        if at[:2] in focus:
            facts: list[Hashable] = [there for _, there in beside]
            facts += [fact for other, fact in setting if is_changed or id(other) in changed]
            facts += [_coarse(row), (host, world.state.host), len(world.connected)]
            yield from (Landmark((at, fact), at, name) for fact in facts)
        else:
            yield from (Landmark((at[:2], there[:2]), at, name) for _, there in beside if not (at.kind and there.kind))


def counts(world: World, before: DatabaseState) -> Iterator[Hashable]:
    """Each small count of a row that the last step raised by one. Doing the same again may bring it to a limit."""
    changes = world.db.changes_since(before)
    for row, at in situations(world):
        for old, new in changes.get(world.kernel.tables[at.machine].name, ()):
            for column, (was, value) in enumerate(zip(old, new, strict=True) if old and new is row else ()):
                if type(value) is int and was == value - 1 and value < 12:
                    yield at.machine, at.kind, column, value


@lru_cache(4096)
def _coarse(row: tuple[object, ...]) -> tuple[object, ...]:
    """A row's small counts and words as they are. Of an id, a size, a time or a text, only whether there is one."""
    return tuple(value if _is_telling(value) else bool(value) for value in row)


def _is_telling(value: object) -> bool:
    if isinstance(value, str):
        return len(value) < 20 and not any(map(str.isdigit, value))
    return isinstance(value, int) and value < 256
