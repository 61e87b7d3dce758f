"""The static checks pass on the real tables, and find each kind of flaw in a small one."""

from enum import StrEnum

import pytest
import transitions

from botharness.machines import MACHINES, Edge, Ignore, Lifecycle, Refusal, Trigger
from botharness.testing.checker.tables import flaws


class Door(StrEnum):
    SHUT = "shut"
    OPEN = "open"
    GONE = "gone"


SHUT, OPEN, GONE = Door
SOUND = [Edge("push", SHUT, OPEN, when="is_unlocked"), Edge("burn", (SHUT, OPEN), GONE)]
REST = Ignore(("push", "burn"), Door)


class Hinges:
    def is_unlocked(self): ...
    def is_oiled(self): ...
    def fits(self, key: int): ...
    async def creak(self): ...


def door(*rules, **options):
    return Lifecycle(
        "door", **{"states": Door, "initial": SHUT, "final": GONE, "model": Hinges, "rules": rules} | options
    )


@pytest.mark.parametrize("name", MACHINES)
def test_a_shipped_table_has_no_flaw(name):
    assert flaws(MACHINES[name]) == []


def test_rules_may_overlap_while_each_can_be_taken():
    assert flaws(door(Edge("push", SHUT, GONE, when=("is_unlocked", "is_oiled")), *SOUND, REST)) == []


@pytest.mark.parametrize(
    ("rules", "flaw"),
    [
        ([SOUND[0], Edge("burn", SHUT, GONE), REST], "`open` is a dead end"),
        ([*SOUND, Edge("push", GONE, SHUT), REST], "`gone` is final, but an edge leaves it"),
        ([*SOUND, Edge("push", SHUT, OPEN, when="is_unlocked"), REST], "shadowed or repeated"),
        (
            [*SOUND, Edge("push", SHUT, GONE, when=("is_unlocked", "is_oiled")), REST],
            "from `shut` to `gone` is shadowed",
        ),
        ([*SOUND, Ignore("push", SHUT, unless="is_unlocked"), Edge("push", SHUT, GONE), REST], "is shadowed"),
        ([*SOUND, Edge("push", OPEN, GONE, when="is_oiled", unless="is_oiled"), REST], "is shadowed"),
        ([*SOUND, REST, Refusal("push", GONE, "no-door")], "the Refusal of push is shadowed"),
    ],
)
def test_a_flaw_is_named(rules, flaw):
    [found] = flaws(door(*rules))
    assert flaw in found


def test_an_undecided_pair_fails_where_it_is_declared():
    with pytest.raises(TypeError, match="`push` in `shut` needs a last rule with no guard"):
        door(*SOUND, Ignore("burn", Door))


def test_a_guard_that_the_model_lacks_fails_where_it_is_declared():
    with pytest.raises(TypeError, match="does not declare is_painted"):
        door(Edge("push", SHUT, OPEN, when="is_painted"), *SOUND, REST)


@pytest.mark.parametrize(
    ("rules", "options", "problem"),
    [
        ([Edge("push", SHUT, "opne"), *SOUND, REST], {}, "`opne` is not one of its states, which are shut, open, gone"),
        ([*SOUND, Ignore("push", "shutt"), REST], {}, "`shutt` is not one of its states"),
        ([*SOUND, REST], {"initial": "new"}, "`new` is not one of its states"),
        ([*SOUND, REST], {"final": "burnt"}, "`burnt` is not one of its states"),
        ([*SOUND, REST], {"on_enter": {"ajar": "is_oiled"}}, "`ajar` is not one of its states"),
        ([SOUND[1], REST], {}, "`open` cannot be reached from `shut`"),
        ([*SOUND, REST], {"timers": "rot"}, "the timer `rot` must be one of its triggers"),
        ([*SOUND, REST, Ignore("pu sh", Door)], {}, "'pu sh' cannot be a name"),
        ([Edge("push", SHUT, OPEN, when="fits"), *SOUND, REST], {}, "fits takes `key: int`, which `push` does not"),
        ([Edge(Trigger[str]("push"), SHUT, OPEN, when="fits"), *SOUND, REST], {}, "which `push` does not carry"),
        ([Edge("push", SHUT, OPEN, then="creak"), *SOUND, REST], {}, "creak runs inside a transaction"),
        ([("push", SHUT, OPEN), *SOUND, REST], {}, "each rule is an Edge, a Refusal or an Ignore"),
    ],
)
def test_a_mistake_fails_where_it_is_declared(rules, options, problem):
    with pytest.raises(TypeError, match=problem):
        door(*rules, **options)


def test_a_guard_is_given_by_its_name():
    with pytest.raises(TypeError, match="is not a name"):
        Edge("push", SHUT, OPEN, when=lambda door: True)


@pytest.mark.parametrize("guard", [lambda: True, lambda self, key, code: True])
def test_a_guard_that_cannot_be_called_fails_where_it_is_bound(guard):
    lifecycle = door(Edge("push", SHUT, OPEN, when="is_oiled"), *SOUND, REST)
    with pytest.raises(TypeError, match="is_oiled must take `self`, and at most a payload"):
        lifecycle.bind(type("Gate", (lifecycle.model,), {"is_oiled": guard}))


@pytest.mark.parametrize("name", MACHINES)
def test_a_shipped_table_lists_its_states_and_sweeps_up_no_pair_that_is_decided(name):
    machine = MACHINES[name]

    for state in machine.states:
        for trigger in machine.triggers:
            assert sum(not rule.guards for rule in machine.rules_for(state, trigger)) == 1, (state, trigger)


def test_transitions_dispatches_on_a_machine_that_users_can_reach():
    machine = MACHINES["ask"].machine
    [answering] = machine.get_transitions("answer", "open")

    assert isinstance(machine, transitions.Machine)
    assert answering.dest == "answering"
    assert {type(event) for event in machine.events.values()} == {transitions.Event}
    assert {type(state) for state in machine.states.values()} == {transitions.State}
    assert {type(c) for each in machine.get_transitions() for c in each.conditions} == {transitions.core.Condition}
