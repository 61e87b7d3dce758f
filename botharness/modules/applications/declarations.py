"""An application's module as data, so that the commands can read its rows and journal without its code."""

from types import NoneType
from typing import Any

import attrs

from ...kernel.columns import columns_of
from ...kernel.module import Invariant, Module
from ...kernel.rows import Row
from ...machines import Edge, Ignore, Lifecycle

_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (str, int, bool, float, bytes)}


@attrs.frozen
class StoredMachine:
    """One machine and its table.

    `columns` gives each field's type, and `edges` each source, trigger and destination.
    """

    name: str
    table: str
    prefix: str
    prunable: bool
    columns: dict[str, str]
    states: list[str]
    initial: str
    final: list[str]
    edges: list[tuple[str, str, str]]

    @classmethod
    def of(cls, row_type: type[Row]) -> "StoredMachine":
        machine = row_type.lifecycle
        return cls(
            machine.name,
            row_type.table_name,
            row_type.prefix,
            row_type.prunable,
            {column.name: column.type.__name__ for column in columns_of(row_type)},
            list(machine.states),
            machine.initial,
            list(machine.final),
            sorted(machine.moves()),
        )

    def row_type(self) -> type[Row]:
        """A class that reads its rows. It has no guard or action, and is never fired."""
        edges = [Edge(trigger, source, dest) for source, trigger, dest in self.edges]
        rules = [*edges, Ignore([trigger for _, trigger, _ in self.edges], self.states)]
        lifecycle = Lifecycle(self.name, states=self.states, initial=self.initial, final=self.final, rules=rules)
        fields = {name: attrs.field(type=_TYPES.get(kind, str) | NoneType) for name, kind in self.columns.items()}
        body = {"lifecycle": lifecycle, "table_name": self.table, "prefix": self.prefix, "prunable": self.prunable}
        return attrs.make_class("StoredRow", fields, (Row,), class_body=body, kw_only=True)


@attrs.frozen
class Declaration:
    """A module's machines, and those of its invariants that are queries, each after the problem that it finds."""

    machines: list[StoredMachine]
    invariants: list[tuple[str, str]]

    @classmethod
    def of(cls, module: type[Module]) -> "Declaration":
        queries = [(each.problem, each.find) for each in module.invariants if isinstance(each.find, str)]
        return cls(list(map(StoredMachine.of, module.rows)), queries)

    def module(self, name: str) -> type[Module]:
        """A stand-in for the module, for a process that lacks it."""
        members: dict[str, Any] = {"name": name, "rows": [machine.row_type() for machine in self.machines]}
        return type("StoredModule", (Module,), members | {"invariants": [Invariant(*each) for each in self.invariants]})
