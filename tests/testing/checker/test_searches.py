from collections import defaultdict
from random import Random

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test

from botharness import Policy, Wake
from botharness.testing import Model, Scope, Violation, explore, invariant, replay, sample
from botharness.testing.checker.checks import first_failure, stored_traces
from botharness.testing.checker.fingerprint import fingerprint
from botharness.testing.checker.traces import fresh
from botharness.tools import TOOLS

TINY = Scope(name="tiny", budget={"dm ada": 1, "create ada m1": 1, "report a1 completed": 1})


def after(steps):
    world = Model()
    for step in steps.split("; "):
        assert world.can(step), step
        world.do(step)
    return world


def test_a_scope_is_exhausted_with_the_same_figures_each_time():
    search = explore(TINY)
    assert (search.exhausted, search.failure) == (True, None)
    assert search.transitions > search.states > search.depth > 10
    assert explore(TINY) == search


def test_a_search_that_is_cut_off_says_so():
    assert not explore(TINY, max_states=20).exhausted


def test_a_budget_for_no_move_is_refused_and_not_called_exhausted():
    with pytest.raises(ValueError, match="`craete ada m1`, which begins with no move"):
        explore(Scope(name="typo", budget={"dm ada": 1, "craete ada m1": 1}))


def test_a_seed_gives_the_same_runs_and_another_seed_others():
    assert sample(runs=3, seed=5) == sample(runs=3, seed=5) != sample(runs=3, seed=6)


def test_states_that_differ_only_in_ids_time_and_finished_work_are_one():
    served = "accept ada; finish ada; hear ada; hear ada; hear ada; hear ada"
    once, twice = after(f"dm ada; {served}; dm ada"), after(f"dm ada; {served}; wait hour; dm ada; {served}; dm ada")
    assert fingerprint(once) == fingerprint(twice)
    twice.do("accept ada")
    assert fingerprint(once) != fingerprint(twice)


def test_states_with_one_fingerprint_have_the_same_futures():
    moves = [name for name, move in Model.moves.items() if move.free]
    moves += ["dm", "create", "report", "ask", "crash", "throw", "refuse", "restart_unsure"]
    never = dict.fromkeys(Model.moves.keys() - set(moves), 1e-9)
    futures, met = defaultdict(set), defaultdict(set)
    for seed in range(60):
        world, random = fresh(Model), Random(seed)
        for _ in range(14):
            world.wander(random, 1, never)
            saved, here, trace, following = world.save(), fingerprint(world), list(world.trace), set()
            for step in list(world.possible(*moves)):
                world.take(step)
                following.add(fingerprint(world))
                world.restore(saved)
            world.trace = trace
            futures[here].add(frozenset(following))
            met[here].add(tuple(trace))
    assert sum(len(traces) > 1 for traces in met.values()) > 10
    assert [met[here] for here, found in futures.items() if len(found) > 1] == []


@pytest.mark.parametrize("seed", range(5))
def test_a_restored_state_goes_on_as_the_one_that_was_never_saved(seed):
    straight, hopping = Model(), Model()
    straight.wander(Random(seed), 60, {"prune": 1e-9})  # It needs the journal, which is not saved.
    start = hopping.save()
    for step in straight.trace:
        saved = hopping.save()
        hopping.restore(start)
        hopping.restore(saved)
        hopping.do(step)
    assert fingerprint(hopping) == fingerprint(straight)
    assert hopping.snapshotter.take().events == straight.db.events


def test_every_tool_is_called_by_some_move():
    """Memory's other tools take the same way through the kernel as its read or its write."""
    world, called = after("attach_memory ada; grant_workspace ada; join all; dm ada; accept ada; create ada m1"), set()
    world.do("accept a1")
    saved = world.save()
    for step in list(world.possible()):
        world.transcript = []
        world.do(step)
        called |= {applied.call.name for applied in world.transcript if applied.call}
        world.restore(saved)
    assert called >= {name for name in TOOLS if not name.startswith("memory_")} | {"memory_read", "memory_write"}


def test_a_failed_commit_tells_its_callers_and_keeps_its_events():
    world = after("dm ada; accept ada; share; hear ada; hear ada; dm ada; fail_commit; commit")
    assert [row.state for row in world.db.admissions.values()] == ["observed"]


def test_messages_that_share_a_commit_share_a_turn():
    assert len(after("share; dm ada; dm ada; commit; accept ada").session("ada").items) == 2


def test_talk_between_bots_that_always_reply_ends_at_the_hop_limit():
    world = replay(["add_bot bob", "chatter", "dm ada", "accept ada", "tell ada m1 bob"])
    assert [world.db.events[row.event].hops for row in world.db.admissions.values() if row.state == "halted"] == [9]


def test_replay_refuses_a_step_that_cannot_be_taken():
    with pytest.raises(ValueError, match="`accept ada` is not possible"):
        replay(["accept ada"])


def test_the_oracles_follow_a_subclass_s_policy():
    class Picky(Model):
        policy = Policy(
            triggers=[lambda arrival: {"channel": False, "progress": Wake.IMMEDIATE}.get(arrival.source)],
            forbid=lambda draft: "not to Sam" if draft.to == "sam" and not draft.is_reply else None,
        )

    assert first_failure(stored_traces(), Picky) is None
    assert sample(Picky, runs=10, seed=0).failure is None


def test_a_subclass_runs_under_hypothesis_alone_and_its_invariant_bites():
    class Unmessaged(Model):
        @invariant
        def nobody_writes(self):
            assert not self.db.events, "somebody wrote"

    quiet = settings(database=None, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    with pytest.raises(Violation, match="somebody wrote"):
        run_state_machine_as_test(Unmessaged, settings=settings(quiet, phases=["generate"]))
