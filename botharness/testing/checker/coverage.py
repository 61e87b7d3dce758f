"""Which declared edges a run fired, and which way each guard went."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

from attrs import define, field

from ...machines import MACHINES, Edge, Lifecycle, Rule
from ...store.rows import Row


class Firing(NamedTuple):
    """One edge of a table, for one of its triggers and one of its sources. `rule` is its place in the table."""

    machine: str
    rule: int
    trigger: str
    source: str

    def __str__(self) -> str:
        edge = MACHINES[self.machine].rules[self.rule]
        assert isinstance(edge, Edge)
        guards = "".join([*(f" if {guard}" for guard in edge.when), *(f" unless {guard}" for guard in edge.unless)])
        return f"{self.machine}: {self.source} --{self.trigger}{guards}--> {edge.dest or self.source}"


class Answer(NamedTuple):
    machine: str
    guard: str
    holds: bool

    def __str__(self) -> str:
        return f"{self.machine}: {self.guard} is {str(self.holds).lower()}"


def firings() -> list[Firing]:
    return [
        Firing(machine.name, n, trigger, source)
        for machine in MACHINES.values()
        for n, rule in enumerate(machine.rules)
        if isinstance(rule, Edge)
        for trigger in rule.triggers
        for source in rule.sources
    ]


def answers() -> list[Answer]:
    return [Answer(m.name, guard, holds) for m in MACHINES.values() for guard in m.guards for holds in (True, False)]


def row_type(machine: Lifecycle) -> type[Row]:
    """The class whose methods are this machine's guards and actions."""
    # attrs makes a class with slots anew, and the first one lingers among the subclasses.
    current = (cls for cls in Row.__subclasses__() if getattr(sys.modules[cls.__module__], cls.__name__, None) is cls)
    found: type[Row] = next(cls for cls in current if cls.lifecycle is machine)
    return found


@define
class Coverage:
    seen: set[Firing | Answer] = field(factory=set)

    @property
    def unfired(self) -> list[Firing]:
        return [firing for firing in firings() if firing not in self.seen]

    @property
    def unheard(self) -> list[Answer]:
        return [answer for answer in answers() if answer not in self.seen]

    @contextmanager
    def recording(self) -> Iterator["Coverage"]:
        """Watch every kernel of this process."""
        with ExitStack() as stack:
            for machine in MACHINES.values():
                places = {id(rule): n for n, rule in enumerate(machine.rules)}
                machine.observers.append(observer := partial(self._note_rule, machine.name, places))
                stack.callback(machine.observers.remove, observer)
                cls = row_type(machine)
                for guard in machine.guards:
                    stack.enter_context(
                        patch.object(cls, guard, self._noting(machine.name, guard, getattr(cls, guard)))
                    )
            yield self

    def _note_rule(self, machine: str, places: dict[int, int], rule: Rule, trigger: str, source: str) -> None:
        if isinstance(rule, Edge):
            self.seen.add(Firing(machine, places[id(rule)], trigger, str(source)))

    def _noting(self, machine: str, name: str, guard: Callable[[Row, Any], bool]) -> Callable[[Row, Any], bool]:
        def noted(row: Row, cue: Any) -> bool:
            holds = guard(row, cue)
            self.seen.add(Answer(machine, name, bool(holds)))
            return holds

        return noted
