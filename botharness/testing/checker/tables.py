"""What can be told of a lifecycle from its table alone."""

from collections.abc import Iterator
from itertools import product

from ...machines import Edge, Lifecycle, Rule


def flaws(machine: Lifecycle) -> list[str]:
    """Each state that is a dead end or is wrongly final, and each rule that can never be taken."""
    found = [*_of_states(machine), *_of_pairs(machine)]
    return [f"{machine.name}: {flaw}" for flaw in found]


def _of_states(machine: Lifecycle) -> Iterator[str]:
    for state in machine.states:
        if state in machine.final and machine.reachable_from(state) != {state}:
            yield f"`{state}` is final, but an edge leaves it"
        if machine.final and machine.reachable_from(state).isdisjoint(machine.final):
            yield f"`{state}` is a dead end: no final state can be reached from it"


def _of_pairs(machine: Lifecycle) -> Iterator[str]:
    """Rules are ordered, so two may overlap. One is ambiguous only if those before it leave it nothing."""
    used: set[int] = set()
    for state, trigger in product(machine.states, machine.triggers):
        rules = machine.rules_for(state, trigger)
        guards = list(dict.fromkeys(guard for rule in rules for guard in rule.guards))
        worlds = (dict(zip(guards, values, strict=True)) for values in product((True, False), repeat=len(guards)))
        taken = [next((rule for rule in rules if _applies(rule, world)), None) for world in worlds]
        used |= set(map(id, taken))
        for rule in rules:
            # A Refusal or an Ignore may sweep up whatever is left, so it need only be taken somewhere.
            if isinstance(rule, Edge) and id(rule) not in map(id, taken):
                yield f"the edge for `{trigger}` from `{state}` to `{rule.dest or state}` is shadowed or repeated"
    for rule in machine.rules:
        if id(rule) not in used and not isinstance(rule, Edge):
            yield f"the {type(rule).__name__} of {', '.join(rule.triggers)} is shadowed or repeated"


def _applies(rule: Rule, world: dict[str, bool]) -> bool:
    return all(world[guard] for guard in rule.when) and not any(world[guard] for guard in rule.unless)
