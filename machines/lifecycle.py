"""How a lifecycle is declared, and how `transitions` runs it.

A lifecycle is a table of rules. For a state and a trigger, the rules are tried from top to bottom
and the first whose guards hold is taken. It is one of:

    Edge      a transition: the row is written, the journal gets a line, and the actions run
    Refusal   the trigger is wrong here: the model raises, and its transaction is rolled back
    Ignore    the trigger is harmless here, as a late or repeated event is: nothing happens

Guards and actions are names of methods on the model, which is one row in an open transaction. A
method that takes an argument is given the trigger's payload, or None. A guard only asks.

A table fails at import if it misspells a state, cannot reach one, or leaves a pair undecided.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import NoneType
from typing import Any, Generic, Protocol, TypeVar, get_args

from attrs import field, frozen
from transitions import EventData, Machine, State, Transition

Payload = TypeVar("Payload")
Names = str | Iterable[str]

STAY = None
"""The destination of an edge that acts without changing state."""


class Trigger(str, Generic[Payload]):
    """The name of a trigger that carries a value: `Trigger[int]("pay")`. One that carries none is a plain string."""


def _names(given: Names) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else given
    if not isinstance(names, Iterable):
        raise TypeError(f"{given!r} is not a name. Give a string, a member of a StrEnum, or a tuple of those")
    return tuple(name if isinstance(name, Trigger) else str(name) for name in names)


@frozen
class Rule:
    """A line of a table. It applies to `triggers` in `sources`, if all of `when` hold and none of `unless`."""

    triggers: tuple[str, ...] = field(converter=_names)
    sources: tuple[str, ...] = field(converter=_names)
    when: tuple[str, ...] = field(default=(), converter=_names, kw_only=True)
    unless: tuple[str, ...] = field(default=(), converter=_names, kw_only=True)

    @property
    def guards(self) -> tuple[str, ...]:
        return self.when + self.unless


@frozen
class Edge(Rule):
    """A rule that moves the row to `dest`, and `then` runs these actions."""

    dest: str | None
    then: tuple[str, ...] = field(default=(), converter=_names, kw_only=True)


@frozen
class Refusal(Rule):
    """A rule that refuses the trigger with a stable `code`, and with `message` in place of the model's own words."""

    code: str
    message: str = ""


@frozen
class Ignore(Rule):
    """A rule under which nothing happens."""


class Stateful(Protocol):
    """What every model supplies, beside the guards and actions that its own lifecycle names."""

    state: str

    def record(self, trigger: str, source: str, payload: Any) -> None:
        """Journal the edge that was just taken."""

    def refusal(self, rule: Refusal, trigger: str) -> Exception:
        """The exception with which `rule` refuses the trigger."""


class Lifecycle:
    """A declared state machine, shared by all rows of its kind.

    `on_enter` gives the actions that run after every edge into a state. `timers` are the triggers for which a row may
    set a timer. `model` is the class that has the guards and actions; a `Row` supplies itself.
    """

    def __init__(
        self,
        name: str,
        *,
        states: Names,
        initial: str,
        rules: Sequence[Rule],
        final: Names = (),
        on_enter: Mapping[Any, Names] | None = None,
        timers: Names = (),
        model: type | None = None,
    ) -> None:
        self.name = name
        self.states = _names(states)
        self.initial = str(initial)
        self.final = _names(final)
        self.timers = _names(timers)
        self.on_enter = {state: _names(then) for each, then in (on_enter or {}).items() for state in _names(each)}
        self.rules = tuple(rules)
        if strays := [rule for rule in self.rules if not isinstance(rule, Rule)]:
            raise TypeError(f"{name}: each rule is an Edge, a Refusal or an Ignore, and {strays[0]!r} is not")
        self.edges = tuple(rule for rule in rules if isinstance(rule, Edge))
        named = [trigger for rule in rules for trigger in rule.triggers]
        self.triggers = tuple(dict.fromkeys(map(str, named)))
        self.payloads: dict[str, Any] = {str(t): _payload_type(t) for t in named if isinstance(t, Trigger)}
        """The type of each payload, by its trigger."""
        self.guards = tuple(dict.fromkeys(guard for rule in rules for guard in rule.guards))
        self.actions = tuple(dict.fromkeys(action for edge in self.edges for action in self.actions_of(edge)))
        self.observers: list[Callable[[Rule, str, str], None]] = []
        """Each is told of every rule taken, with its trigger and source state. For coverage."""
        if problem := next(self._problems(), None):
            raise TypeError(f"{name}: {problem}")
        self.model: type | None = None
        self._takes_payload: set[str] = set()
        self.machine = self._build()
        """The `transitions.Machine` that runs it. Rows are not registered with it, so one serves them all."""
        self.dispatch = {trigger: event.trigger for trigger, event in self.machine.events.items()}
        """The library's own `Event.trigger` for each trigger. It takes a model and any payload."""
        if model:
            self.bind(model)

    def fire(self, model: Stateful, trigger: str, payload: object = None) -> None:
        """Take the first rule that applies."""
        self.dispatch[trigger](model, payload)

    def rules_for(self, state: str, trigger: str) -> list[Rule]:
        """The rules for a pair, in the order in which they are tried."""
        return [rule for rule in self.rules if state in rule.sources and trigger in rule.triggers]

    def actions_of(self, edge: Edge) -> tuple[str, ...]:
        """An edge's own actions, and then those of the state that it enters."""
        return edge.then + self.on_enter.get(edge.dest or "", ())

    def moves(self) -> set[tuple[str, str, str]]:
        """The source, trigger and destination of every transition that the journal can hold."""
        return {(s, str(t), str(e.dest or s)) for e in self.edges for t in e.triggers for s in e.sources}

    def moves_on(self, state: str, trigger: str) -> bool:
        """Whether the trigger can take an edge in this state."""
        return any(isinstance(rule, Edge) for rule in self.rules_for(state, trigger))

    def reachable_from(self, state: str) -> set[str]:
        """This state, and every state to which its edges can lead."""
        reached = {state}
        while more := {str(e.dest) for e in self.edges if e.dest and not reached.isdisjoint(e.sources)} - reached:
            reached |= more
        return reached

    def bind(self, model: type) -> None:
        """Check that `model` has every guard and action, and that each fits the payloads that it will be given."""
        if missing := [name for name in self.guards + self.actions if not callable(getattr(model, name, None))]:
            raise TypeError(f"{self.name}: {model.__name__} does not declare {', '.join(missing)}")
        for rule in self.rules:
            for name in rule.guards + (self.actions_of(rule) if isinstance(rule, Edge) else ()):
                if inspect.iscoroutinefunction(method := getattr(model, name)):
                    raise TypeError(f"{self.name}: {name} runs inside a transaction, so it cannot be async")
                parameters = list(inspect.signature(method).parameters.values())
                if inspect.isfunction(inspect.getattr_static(model, name)) and not _can_be_called(parameters):
                    raise TypeError(f"{self.name}: {name} must take `self`, and at most a payload beside it")
                for parameter in parameters[1:]:
                    self._takes_payload.add(name)
                    for trigger in rule.triggers:
                        if not _fits(self.payloads.get(trigger), parameter.annotation):
                            raise TypeError(
                                f"{self.name}: {name} takes `{parameter}`, which `{trigger}` does not carry. "
                                f'A trigger with a payload is declared as Trigger[type]("{trigger}")'
                            )
        self.model = self.model or model

    def _problems(self) -> Iterator[str]:
        for name in (self.name, *self.states, *self.triggers):
            if not re.fullmatch(r"\w+(-\w+)*", name):
                yield f"{name!r} cannot be a name. Use letters, digits, underscores and hyphens"
        sources, dests = [s for rule in self.rules for s in rule.sources], [e.dest for e in self.edges if e.dest]
        for state in (self.initial, *self.final, *self.on_enter, *sources, *dests):
            if state not in self.states:
                yield f"`{state}` is not one of its states, which are {', '.join(self.states)}"
        reachable = self.reachable_from(self.initial)
        for state in self.states:
            if state not in reachable:
                yield f"`{state}` cannot be reached from `{self.initial}`"
            for trigger in self.triggers:
                if all(rule.guards for rule in self.rules_for(state, trigger)):
                    yield f"`{trigger}` in `{state}` needs a last rule with no guard"
        for trigger in self.timers:
            if trigger not in self.triggers or trigger in self.payloads:
                yield f"the timer `{trigger}` must be one of its triggers, and carry no payload"

    def _build(self) -> Machine:
        states = [State(state, final=state in self.final) for state in self.states]
        machine = _RuleMachine(None, states, self.initial, auto_transitions=False, send_event=True)
        for rule in self.rules:
            dest, actions = (rule.dest, self.actions_of(rule)) if isinstance(rule, Edge) else (None, ())
            when, unless, after = (self._callbacks(names) for names in (rule.when, rule.unless, actions))
            for trigger in map(str, rule.triggers):
                origin: dict[str, Any] = {"rule": rule, "observers": self.observers, "after": after}
                machine.add_transition(trigger, list(rule.sources), dest and str(dest), when, unless, **origin)
        return machine

    def _callbacks(self, names: Iterable[str]) -> list[Any]:
        return [self._callback(name) for name in names]

    def _callback(self, name: str) -> Callable[[EventData], bool]:
        takes_payload = self._takes_payload

        def callback(event: Any) -> bool:
            method = getattr(event.model, name)
            # The library compares a guard's answer with True and False, so None or 2 would be neither.
            return bool(method(event.args[0] if event.args else None) if name in takes_payload else method())

        callback.__name__ = name
        return callback


class _RuleTransition(Transition):
    """One rule, for one trigger and source. Unlike the library's own, it can refuse, and the journal is its log."""

    def __init__(self, *args: Any, rule: Rule, observers: list[Callable[[Rule, str, str], None]]) -> None:
        super().__init__(*args)
        self.rule = rule
        self.observers = observers

    def execute(self, event_data: Any) -> bool:
        for condition in self.conditions:
            if not condition.check(event_data):
                return False
        rule, model, trigger = self.rule, event_data.model, event_data.event.name
        for observer in self.observers:
            observer(rule, trigger, self.source)
        if isinstance(rule, Edge):
            object.__setattr__(model, "state", self.dest or self.source)  # A row lets nothing else assign it.
            model.record(trigger, self.source, event_data.args[0] if event_data.args else None)
            action: Any
            for action in self.after:
                action(event_data)
        elif isinstance(rule, Refusal):
            raise model.refusal(rule, trigger)
        return True


class _RuleMachine(Machine):
    """A machine whose transitions are rules."""

    transition_cls = _RuleTransition


def _payload_type(trigger: Trigger[Any]) -> Any:
    return next(iter(get_args(getattr(trigger, "__orig_class__", None))), object)


def _can_be_called(parameters: list[inspect.Parameter]) -> bool:
    """Whether a method has a `self`, and needs no argument after the payload."""
    needed = [p for p in parameters[2:] if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return bool(parameters) and not needed


def _fits(payload: Any, annotation: Any) -> bool:
    """Whether a payload's type, or None for no payload, fits an annotation. Only two plain classes are compared."""
    payload = NoneType if payload is None else payload
    if not isinstance(payload, type) or not isinstance(annotation, type) or annotation is inspect.Parameter.empty:
        return True
    return annotation in (*payload.__mro__, Any) or (payload, annotation) == (int, float)
