"""How a lifecycle is declared, and how `transitions` runs it.

A lifecycle is a table of rules. For a state and a trigger, the rules are tried from top to bottom
and the first whose guards hold is taken. It is one of:

    Edge      a transition: the row is written, the journal gets a line, and the actions run
    Refusal   the trigger is wrong here: the model raises, and its transaction is rolled back
    Ignore    the trigger is harmless here, as a late or repeated event is: nothing happens

Guards and actions are names of methods on the model, which is one row in an open transaction.
Each gets the trigger's cue: the one value that came with it, or None. A guard only asks.

A table that leaves a pair undecided, or names a method that its Protocol lacks, fails at import.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import cached_property
from operator import attrgetter
from typing import Any, Protocol

from attrs import field, frozen
from transitions import Event, EventData, Machine, State, Transition
from transitions.core import Condition

STAY = None
"""The destination of an edge that acts without changing state."""

Names = str | Iterable[str]


def _names(given: Names) -> tuple[str, ...]:
    return (str(given),) if isinstance(given, str) else tuple(map(str, given))


@frozen
class Rule:
    """Applies to each of `triggers` in each of `sources`, if all of `when` hold and none of `unless`."""

    triggers: tuple[str, ...] = field(converter=_names)
    sources: tuple[str, ...] = field(converter=_names)
    when: tuple[str, ...] = field(default=(), converter=_names, kw_only=True)
    unless: tuple[str, ...] = field(default=(), converter=_names, kw_only=True)

    @property
    def guards(self) -> tuple[str, ...]:
        return self.when + self.unless


@frozen
class Edge(Rule):
    dest: str | None
    then: tuple[str, ...] = field(default=(), converter=_names, kw_only=True)


@frozen
class Refusal(Rule):
    code: str


@frozen
class Ignore(Rule):
    pass


class Model(Protocol):
    """What every model supplies, beside the guards and actions that its own lifecycle names."""

    state: str

    def record(self, trigger: str, source: str, cue: Any) -> None:
        """Journal the edge that was just taken."""

    def refusal(self, code: str, cue: Any) -> Exception:
        """The exception for a refusal's code."""


class Lifecycle:
    """A declared state machine, shared by all rows of its kind."""

    def __init__(
        self,
        name: str,
        *,
        states: type[StrEnum],
        initial: StrEnum,
        final: Names,
        model: type,
        rules: Sequence[Rule],
    ) -> None:
        self.name = name
        self.states = _names(states)
        self.initial = str(initial)
        self.final = _names(final)
        self.model = model
        self.rules = tuple(rules)
        self.edges = tuple(rule for rule in rules if isinstance(rule, Edge))
        self.triggers = tuple(dict.fromkeys(trigger for rule in rules for trigger in rule.triggers))
        self.guards = tuple(dict.fromkeys(guard for rule in rules for guard in rule.guards))
        self.actions = tuple(dict.fromkeys(action for edge in self.edges for action in edge.then))
        self.observers: list[Callable[[Rule, str, str], None]] = []
        """Each is told of every rule taken, with its trigger and source state. For coverage."""
        self._check()
        self._machine = _Machine(
            model=None, states=list(self.states), initial=self.initial, auto_transitions=False, prepare_event=[]
        )
        for rule in rules:
            dest = str(rule.dest) if isinstance(rule, Edge) and rule.dest else None
            for trigger in rule.triggers:
                for source in rule.sources:
                    origin: Any = {"rule": rule, "observers": self.observers}
                    self._machine.add_transition(trigger, source, dest, list(rule.when), list(rule.unless), **origin)

    def fire(self, model: Model, trigger: str, cue: object = None) -> bool:
        """Whether the trigger took an edge."""
        return self._machine.events[trigger].trigger(model, cue)

    def rules_for(self, state: str, trigger: str) -> list[Rule]:
        """The rules for a pair, in the order in which they are tried."""
        return [rule for rule in self.rules if state in rule.sources and trigger in rule.triggers]

    def _check(self) -> None:
        if missing := [name for name in self.guards + self.actions if not hasattr(self.model, name)]:
            raise TypeError(f"{self.name}: {self.model.__name__} does not declare {', '.join(missing)}")
        for state in self.states:
            for trigger in self.triggers:
                if all(rule.guards for rule in self.rules_for(state, trigger)):
                    raise TypeError(f"{self.name}: `{trigger}` in `{state}` needs a last rule with no guard")


class _Condition(Condition):
    """A guard is always a method of the model, and is always given the cue."""

    func: str

    def check(self, event_data: Any) -> Any:
        return getattr(event_data.model, self.func)(event_data.args[0]) == self.target


class _Transition(Transition):
    """One rule, for one trigger and source. It has no hooks but its actions, and the journal is its log."""

    condition_cls = _Condition

    def __init__(self, *args: Any, rule: Rule, observers: list[Callable[[Rule, str, str], None]]) -> None:
        super().__init__(*args)
        self.is_edge = isinstance(rule, Edge)
        self._rule: Any = rule
        self._observers = observers

    def execute(self, event_data: Any) -> bool:
        for condition in self.conditions:
            if not condition.check(event_data):
                return False
        rule, model, trigger, (cue,) = self._rule, event_data.model, event_data.event.name, event_data.args
        for observer in self._observers:
            observer(rule, trigger, self.source)
        if self.is_edge:
            model.state = self.dest or self.source
            model.record(trigger, self.source, cue)
            for action in rule.then:
                getattr(model, action)(cue)
        elif isinstance(rule, Refusal):
            raise model.refusal(rule.code, cue)
        return True


class _State(State):
    """States are plain strings here, so the name need not be worked out on each of its many reads."""

    name = cached_property(attrgetter("value"))


class _Event(Event):
    """Every pair is decided, nothing is queued and no exception is handled, so a trigger goes straight to its rules."""

    def trigger(self, model: Any, *args: Any) -> bool:
        event_data: Any = EventData(self.machine.states[model.state], self, self.machine, model, args, {})
        self._process(event_data)
        took_edge: bool = event_data.transition.is_edge
        return took_edge


class _Machine(Machine):
    """Rows are fired on without being registered, so one machine serves them all."""

    state_cls = _State
    event_cls = _Event
    transition_cls = _Transition
    prepare_event: Any = None  # In place of a property that is read on every trigger.
