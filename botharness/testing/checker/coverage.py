"""Which declared edges a run fired, and which way each guard went."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any, NamedTuple
from unittest.mock import patch

from attrs import define, field

from ...kernel.life import Life
from ...kernel.module import Module
from ...machines import Edge, Ignore, Lifecycle, Rule
from ...machines.host import HOST
from ...modules import BUILT_IN


class RuleUse(NamedTuple):
    """One rule of a table, for one of its triggers and one of its sources. `rule` is its place in the table."""

    machine: Lifecycle
    rule: int
    trigger: str
    source: str

    def __str__(self) -> str:
        rule = self.machine.rules[self.rule]
        guards = "".join([*(f" if {guard}" for guard in rule.when), *(f" unless {guard}" for guard in rule.unless)])
        dest = (rule.dest or self.source) if isinstance(rule, Edge) else "refused"
        return f"{self.machine.name}: {self.source} --{self.trigger}{guards}--> {dest}"


class GuardAnswer(NamedTuple):
    """One of the two ways that a guard can go."""

    machine: Lifecycle
    guard: str
    holds: bool

    def __str__(self) -> str:
        return f"{self.machine.name}: {self.guard} is {str(self.holds).lower()}"


def models(modules: Sequence[type[Module]] = ()) -> dict[Lifecycle, type]:
    """The machines of these modules, or else the built-in ones, each with the class that has its guards and actions."""
    found: dict[Lifecycle, type] = {row.lifecycle: row for module in modules or BUILT_IN for row in module.rows}
    return found if modules else found | {HOST: Life}


@define
class Coverage:
    """The edges, refusals and guard answers that were `seen` of some machines."""

    machines: dict[Lifecycle, type] = field(factory=models)
    seen: set[RuleUse | GuardAnswer] = field(factory=set)
    latest: dict[RuleUse | GuardAnswer, None] = field(factory=dict)
    """The same in their order, for a search to clear before each step."""

    @property
    def edges(self) -> list[RuleUse]:
        return [
            RuleUse(machine, n, str(trigger), source)
            for machine in self.machines
            for n, rule in enumerate(machine.rules)
            if isinstance(rule, Edge)
            for trigger in rule.triggers
            for source in rule.sources
        ]

    @property
    def answers(self) -> list[GuardAnswer]:
        return [GuardAnswer(m, guard, holds) for m in self.machines for guard in m.guards for holds in (True, False)]

    @property
    def unfired(self) -> list[RuleUse]:
        return [edge for edge in self.edges if edge not in self.seen]

    @property
    def unheard(self) -> list[GuardAnswer]:
        return [answer for answer in self.answers if answer not in self.seen]

    @contextmanager
    def recording(self) -> Iterator["Coverage"]:
        """Watch every kernel of this process."""
        with ExitStack() as stack:
            for machine, cls in self.machines.items():
                places = {id(rule): n for n, rule in enumerate(machine.rules)}
                machine.observers.append(observer := partial(self._note_rule, machine, places))
                stack.callback(machine.observers.remove, observer)
                for guard in machine.guards:
                    stack.enter_context(patch.object(cls, guard, self._noting(machine, guard, getattr(cls, guard))))
            yield self

    def _note(self, seen: RuleUse | GuardAnswer) -> None:
        self.seen.add(seen)
        self.latest[seen] = None

    def _note_rule(self, machine: Lifecycle, places: dict[int, int], rule: Rule, trigger: str, source: str) -> None:
        if not isinstance(rule, Ignore):
            self._note(RuleUse(machine, places[id(rule)], trigger, source))

    def _noting(self, machine: Lifecycle, name: str, guard: Callable[..., bool]) -> Callable[..., bool]:
        @wraps(guard)
        def noted(*args: Any) -> bool:
            holds = guard(*args)
            self._note(GuardAnswer(machine, name, bool(holds)))
            return holds

        return noted
