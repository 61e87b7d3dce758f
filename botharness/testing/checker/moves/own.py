"""An application's own machines and tools. These moves are derived from their triggers, fields and payloads."""

from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache
from itertools import islice, product
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import attrs

from ....kernel.columns import columns_of
from ....kernel.module import Module
from ....kernel.rows import Row
from ....modules.applications.commands import Firing
from ....tools import ModuleTool
from ..steps import move
from ..world import World

MAX_EXAMPLES = 8
RECENT = 4
ROW_ID = "<row>"
"""In a tool's arguments, it stands for the id of one of the application's rows."""

_VALUES: dict[Any, tuple[object, ...]] = {
    bool: (True, False), int: (1, 2), float: (1.0, 2.5), str: ("a", "b"), bytes: (b"a",),
    NoneType: (None,), object: ("a",), Any: ("a",), tuple: ((),), list: ([],), dict: ({},),
}  # fmt: skip


def _examples_of(module: type[Module], kind: Any) -> tuple[Any, ...]:
    """The module's `examples` of a type; or, if it gives none, a few small values that are derived from that type."""
    if given := [each for each in module.examples if type(each) is (get_origin(kind) or kind)]:
        return tuple(given)
    if get_origin(kind) in (Union, UnionType, Annotated):
        kinds = get_args(kind)[:1] if get_origin(kind) is Annotated else get_args(kind)
        return tuple(value for each in kinds for value in examples_of(module, each))
    if (plain := get_origin(kind) or kind) in _VALUES:
        return _VALUES[plain]
    if isinstance(kind, type) and issubclass(kind, Enum):
        return tuple(kind)
    if attrs.has(kind):
        declared: Any = columns_of(kind) if issubclass(kind, Row) else attrs.fields(attrs.resolve_types(kind))
        fields = [field for field in declared if field.default is attrs.NOTHING]
        values = [
            (ROW_ID,) if issubclass(kind, ModuleTool) and field.name.endswith("id") else examples_of(module, field.type)
            for field in fields
        ]
        made = (kind(**{f.name: v for f, v in zip(fields, each, strict=True)}) for each in product(*values))
        return tuple(islice(made, MAX_EXAMPLES))
    raise TypeError(f"No value of {kind} can be derived. Put one among the `examples` of {module.__name__}")


examples_of: Callable[..., tuple[Any, ...]] = cache(_examples_of)


def _machines(world: World) -> dict[str, tuple[type[Module], type[Row]]]:
    return {row_type.lifecycle.name: (module, row_type) for module in world.modules for row_type in module.rows}


def _triggers(module: type[Module], row_type: type[Row], state: str | None) -> Iterator[str]:
    """Each trigger that the application may fire, or that moves a row in `state`, with each payload's number."""
    machine = row_type.lifecycle
    for trigger in machine.triggers:
        if trigger not in machine.timers and (state is None or machine.moves_on(state, trigger)):
            payloads = examples_of(module, machine.payloads[trigger]) if trigger in machine.payloads else ()
            yield from [f"{trigger} {n}" for n in range(1, len(payloads) + 1)] or [trigger]


def _payload(module: type[Module], row_type: type[Row], trigger: str, number: str) -> tuple[object, ...]:
    return (examples_of(module, row_type.lifecycle.payloads[trigger])[int(number) - 1],) if number else ()


def _new_rows(world: World) -> Iterator[str]:
    for name, (module, row_type) in _machines(world).items() if world.bots() else ():
        for n in range(1, len(examples_of(module, row_type)) + 1):
            yield from (f"{name} {n} {each}" for each in _triggers(module, row_type, row_type.lifecycle.initial))


def _rows(world: World) -> Iterator[tuple[str, type[Module], type[Row]]]:
    for module, row_type in _machines(world).values():
        yield from ((world.name(id), module, row_type) for id in list(world.db.tables[row_type.table_name])[-RECENT:])


def _firings(world: World) -> Iterator[str]:
    for name, module, row_type in _rows(world) if world.bots() else ():
        yield from (f"{name} {each}" for each in _triggers(module, row_type, None))


def _tools(world: World) -> Iterator[tuple[str, str, tuple[Any, ...]]]:
    """The role and name of each of the application's tools, with the calls to try."""
    for module in world.modules:
        for handler in world.kernel[module].handlers():
            yield handler.role, handler.tool.tool_name, examples_of(module, handler.tool)


def _calls(world: World) -> Iterator[str]:
    for role, tool, calls in _tools(world):
        for who, _ in world.turns(assignment=role == "assignment"):
            for n, call in enumerate(calls, 1):
                rows = [name for name, _, _ in _rows(world)] if ROW_ID in call.arguments().values() else [""]
                yield from (f"{who} {tool} {n} {row}".rstrip() for row in rows)


class OwnMoves(World):
    """The moves of `World.modules`. With none, none of these is ever possible."""

    @move(_new_rows, weight=8)
    def new(self, machine: str, example: str, trigger: str, payload: str = "") -> None:
        """The application makes example {example} of {machine}, and fires {trigger}[ with payload {payload}]."""
        module, row_type = _machines(self)[machine]
        row = examples_of(module, row_type)[int(example) - 1]
        said = [f"e{id}" for id, event in self.db.stored("events").items() if event.actor_kind == "human"]
        self._fire(Firing(row, trigger, _payload(module, row_type, trigger, payload), self.bots()[0], *said[-1:]))

    @move(_firings, weight=12)
    def fire(self, row: str, trigger: str, payload: str = "") -> None:
        """The application fires {trigger} on {row}[ with payload {payload}]."""
        id, module, row_type = self._own_row(row)
        self._fire(Firing(id, trigger, _payload(module, row_type, trigger, payload)))

    @move(_firings, weight=1)
    def keyed_fire(self, row: str, trigger: str, payload: str = "") -> None:
        """The application fires {trigger} on {row}[ with payload {payload}], always under the same idempotency key."""
        id, module, row_type = self._own_row(row)
        self._fire(Firing(id, trigger, _payload(module, row_type, trigger, payload)), "key")

    @move(_calls, weight=8)
    def use(self, who: str, tool: str, example: str, row: str = "") -> None:
        """{who} makes call {example} of {tool}[ on {row}]."""
        call = next(calls for _, name, calls in _tools(self) if name == tool)[int(example) - 1]
        session, ids = self.session(who), [name for name, value in call.arguments().items() if value == ROW_ID]
        changes: dict[str, Any] = dict.fromkeys(ids, row and self._own_row(row)[0])
        self.call(session, attrs.evolve(call, cause=next(iter(session.items), None), **changes))

    def _own_row(self, name: str) -> tuple[str, type[Module], type[Row]]:
        _, module, row_type = next(each for each in _rows(self) if each[0] == name)
        return f"{row_type.prefix}{self.db.named(row_type.table_name, name).id}", module, row_type

    def _fire(self, firing: Firing, key: str | None = None) -> None:
        self.command("own_rows.fire", firing, key)
