"""The static checks pass on the real tables, and find each kind of flaw in a small one."""

from enum import StrEnum

import pytest

from botharness.machines import MACHINES, Edge, Ignore, Lifecycle, Refusal
from botharness.testing.checker.tables import flaws


class Door(StrEnum):
    SHUT = "shut"
    OPEN = "open"
    GONE = "gone"


SHUT, OPEN, GONE = Door
SOUND = [Edge("push", SHUT, OPEN, when="is_unlocked"), Edge("burn", (SHUT, OPEN), GONE)]
REST = Ignore(("push", "burn"), Door)


class Hinges:
    def is_unlocked(self, cue): ...
    def is_oiled(self, cue): ...


def door(*rules):
    return Lifecycle("door", states=Door, initial=SHUT, final=GONE, model=Hinges, rules=rules)


@pytest.mark.parametrize("name", MACHINES)
def test_a_shipped_table_has_no_flaw(name):
    assert flaws(MACHINES[name]) == []


def test_rules_may_overlap_while_each_can_be_taken():
    assert flaws(door(Edge("push", SHUT, GONE, when=("is_unlocked", "is_oiled")), *SOUND, REST)) == []


@pytest.mark.parametrize(
    ("rules", "flaw"),
    [
        ([SOUND[1], REST], "`open` cannot be reached"),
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
        door(Edge("push", SHUT, OPEN, when="is_painted"), REST)
