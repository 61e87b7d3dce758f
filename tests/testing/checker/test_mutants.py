"""The checks bite. If a mutant survives, see `tests/testing/grow_traces.py`, or remove the code that it shows idle."""

from functools import cache

import pytest

from botharness.testing.checker import Model, Scope, explore, sample
from botharness.testing.checker.checks import QUICK_STEPS, first_failure, stored_traces
from botharness.testing.checker.coverage import Coverage
from botharness.testing.checker.guided import GuidedSearch
from botharness.testing.checker.mutants import SEEDED, mutants
from botharness.testing.checker.traces import attempt

from .catching import catches

BY_NAME = {mutant.name: mutant for mutant in SEEDED}


@cache
def stored_run():
    with Coverage().recording() as coverage:
        return first_failure(stored_traces(), Model), coverage


def test_the_stored_traces_pass_and_fire_every_edge_with_each_guard_both_ways():
    failure, coverage = stored_run()
    assert failure is None
    assert [str(gap) for gap in (*coverage.unfired, *coverage.unheard)] == []


@pytest.mark.parametrize("mutant", mutants(), ids=lambda mutant: mutant.name)
def test_the_stored_traces_catch_a_mutant(mutant):
    assert stored_run()[0] is None, "a failure of the real kernel would pass for a catch"
    assert any(catches(mutant, steps) for steps in stored_traces()), "it survives, or only raises an error"


def test_every_step_of_the_stored_traces_can_still_be_taken():
    assert [steps for steps in stored_traces() if attempt(steps, Model, drain=False)[0] != steps] == []


@pytest.mark.parametrize(
    ("name", "budget", "invariant"),
    [
        ("the ask is cleared when its answer is scheduled", {"ask a1": 1, "human_answer a1.1": 1}, 2),
        ("a crash yields no notice", {"crash": 1}, 9),
        ("a report already read causes a turn", {"report a1 blocked": 1, "read ada a1.1": 1}, 5),
        ("a wake is lost as a turn ends", {"dm ada": 2}, 10),
        ("an idle wake skips the limit", {"create ada m1": 2, "request ada a1 next-turn": 1}, 1),
        ("a key reuse skips the limit", {"create ada m1 shed": 2}, 1),
        (
            "an answer settles another Session's ask",
            {"create ada m1": 2, "limit 2": 1, "ask a1": 1, "misname ada": 1},
            2,
        ),
    ],
)
def test_the_exhaustive_search_finds_a_fault_that_others_shipped_unaided(name, budget, invariant):
    scope = Scope(name=name, budget={"dm ada": 1, "create ada m1": 1} | budget)
    with BY_NAME[name].applied():
        assert explore(scope).failure.violation.invariant == invariant


def test_the_random_search_finds_a_fault_unaided_and_cuts_its_trace_down():
    with BY_NAME["a wake is lost as a turn ends"].applied():
        failure = sample(runs=200, seed=1).failure
    assert failure.violation.invariant == 10
    assert len(failure.trace) <= 8


@pytest.mark.parametrize(
    "name",
    [
        "liveness.withdraw_ask is dropped",
        "a caller is told before the commit",
        "a delivery in doubt counts as refused",
        "a query misses what an earlier job wrote",
    ],
)
def test_the_guided_search_finds_a_fault_with_no_stored_trace(name):
    [mutant] = (each for each in mutants() if each.name == name)
    with mutant.applied(), Coverage().recording() as coverage:
        failure = GuidedSearch(Model, 0, coverage).run(QUICK_STEPS).failure
    assert catches(mutant, failure.trace)
    assert attempt(failure.trace, Model)[1] is None
