"""The promises of `botharness.engines.protocol`, one test each."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path

import pytest
import pytest_asyncio

from ..engines.protocol import (
    Accepted,
    Delivery,
    Engine,
    Finding,
    NotAccepted,
    Outcome,
    Primitive,
    RunEnded,
    Snapshot,
    StepStarted,
    TokensUsed,
    ToolCall,
    TurnEnded,
    TurnStarted,
)
from ..errors import Refused
from .engine_crash import Moment, crash
from .engine_puppet import LAST_WORDS, Cue
from .engine_stage import ASSIGNMENT, ORCHESTRATOR, PATIENCE, SECOND_ASSIGNMENT, Stage, delivery

MakeEngine = Callable[[], Engine]
STEER, INJECT = Primitive.STEER, Primitive.INJECT

either_role = pytest.mark.parametrize("session", [ASSIGNMENT, ORCHESTRATOR], ids=lambda session: str(session.role))


class EngineConformance:
    """Subclass this under a name that starts with `Test`, and override `make_engine`."""

    pytestmark = pytest.mark.asyncio

    @pytest.fixture
    def make_engine(self) -> MakeEngine:
        """A callable that returns a new engine whose agents are puppets. It is pickled, to run in another process."""
        raise NotImplementedError("Override the `make_engine` fixture.")

    @pytest_asyncio.fixture
    async def stage(self, make_engine: MakeEngine, tmp_path: Path) -> AsyncIterator[Stage]:
        async with Stage(tmp_path / "profile", make_engine()) as stage:
            yield stage

    @either_role
    async def test_followup_is_accepted_has_a_turn_and_comes_to_rest(self, stage: Stage, session: Snapshot) -> None:
        await stage.deliver("a", session=session)
        assert await stage.finish(session) == [["a"]]
        name = session.session_id
        assert [event for event in stage.events if not isinstance(event, TokensUsed | StepStarted)] == [
            Accepted(name, "a"),
            TurnStarted(name, ("a",)),
            TurnEnded(name, "a", Outcome.COMPLETED, LAST_WORDS),
            RunEnded(name, "a"),
        ]
        assert stage.calls == [ToolCall(name, "a", "inbox_read", {"id": "a"})]
        assert await stage.history(session) == ["a"]

    async def test_followups_each_get_a_turn_in_order_even_after_one_fails(self, stage: Stage) -> None:
        call = await stage.begin("a")
        await stage.deliver("b")
        await stage.deliver("c")
        call.cue(Cue.FAIL)
        assert await stage.finish() == [["b"], ["c"]]
        failed, *others = stage.emitted(TurnEnded)
        assert failed.outcome is Outcome.ERROR and failed.text
        assert [turn.outcome for turn in others] == [Outcome.COMPLETED] * 2
        assert stage.emitted(RunEnded) == [RunEnded("s1", "c")]

    async def test_sessions_run_side_by_side(self, stage: Stage) -> None:
        first, second = await stage.begin("a"), await stage.begin("b", SECOND_ASSIGNMENT)
        assert (first.call.session_id, first.seen, second.call.session_id, second.seen) == ("s1", ["a"], "s2", ["b"])
        second.cue(Cue.SAY)
        await stage.finish(SECOND_ASSIGNMENT)
        assert stage.emitted(TurnEnded) == []

    async def test_turn_goes_on_after_a_refused_call(self, stage: Stage) -> None:
        (await stage.begin("a")).refuse()
        assert await stage.finish() == [[]]
        assert stage.emitted(TurnEnded)[0].outcome is Outcome.COMPLETED

    async def test_steers_enter_the_next_step_in_order(self, stage: Stage) -> None:
        call = await stage.begin("a")
        await stage.deliver("b", STEER)
        await stage.deliver("c", STEER)
        call.cue(Cue.STEP)
        assert await stage.finish() == [["b", "c"]]
        assert stage.turns() == [["a"]]
        assert StepStarted("s1", "a", ("b", "c")) in stage.events
        assert stage.emitted(RunEnded) == [RunEnded("s1", "c")]
        assert await stage.history() == ["a", "b", "c"]

    async def test_steer_wakes_an_idle_session(self, stage: Stage) -> None:
        await stage.deliver("a", STEER)
        assert await stage.finish() == [["a"]]

    async def test_report_ends_the_turn_and_a_late_steer_goes_ahead_of_followups(self, stage: Stage) -> None:
        call = await stage.begin("a")
        await stage.deliver("b")
        stage.before_report = lambda: stage.deliver("c", STEER)
        call.cue(Cue.REPORT)
        assert await stage.finish() == [["c"], ["b"]]
        assert stage.turns() == [["a"], ["c"], ["b"]]
        assert stage.emitted(TurnEnded)[0].outcome is Outcome.COMPLETED

    async def test_steer_delivered_during_the_boundary_enters_that_step(self, stage: Stage) -> None:
        call = await stage.begin("a")
        stage.at_boundary.append(lambda: stage.deliver("b", STEER))
        call.cue(Cue.STEP)
        assert await stage.finish() == [["b"]]
        assert stage.turns() == [["a"]]

    async def test_orchestrator_pulls_its_steer_at_the_boundary(self, stage: Stage) -> None:
        async def steer() -> Delivery:
            return delivery("b", STEER, ORCHESTRATOR)

        call = await stage.begin("a", ORCHESTRATOR)
        stage.at_boundary.append(steer)
        call.cue(Cue.STEP)
        assert await stage.finish(ORCHESTRATOR) == [["b"]]
        assert StepStarted("o1", "a", ("b",)) in stage.events
        assert await stage.history(ORCHESTRATOR) == ["a", "b"]

    async def test_refused_boundary_ends_the_turn(self, stage: Stage) -> None:
        async def refuse() -> None:
            raise Refused("turn-ended", "This turn is over.")

        call = await stage.begin("a", ORCHESTRATOR)
        stage.at_boundary.append(refuse)
        call.cue(Cue.STEP)
        assert await stage.finish(ORCHESTRATOR) == []
        assert len(stage.emitted(TurnEnded, ORCHESTRATOR)) == 1

    async def test_inject_wakes_nothing_and_leads_the_next_turn(self, stage: Stage) -> None:
        await stage.deliver("a", INJECT)
        await stage.let_time_pass()
        assert stage.turns() == []
        call = await stage.begin("b")
        assert call.seen == ["a", "b"]
        await stage.deliver("c", INJECT)
        call.cue(Cue.STEP)
        assert await stage.finish() == [[]]
        await stage.deliver("d")
        assert await stage.finish() == [["c", "d"]]
        assert stage.turns() == [["a", "b"], ["c", "d"]]
        assert [run.delivery_id for run in stage.emitted(RunEnded)] == ["b", "d"]

    async def test_repeated_id_adds_nothing(self, stage: Stage) -> None:
        call = await stage.begin("a")
        for name in "abb":
            await stage.deliver(name)
        call.cue(Cue.SAY)
        assert await stage.finish() == [["b"]]
        await stage.deliver("b")
        assert await stage.finish() == []
        assert stage.turns() == [["a"], ["b"]]
        assert await stage.history() == ["a", "b"]

    async def test_lookup_finds_what_was_accepted_and_nothing_else(self, stage: Stage) -> None:
        assert await stage.engine.lookup("s1", "a") is Finding.ABSENT
        await stage.deliver("a", INJECT)
        assert await stage.engine.lookup("s1", "a") is Finding.ACCEPTED
        assert await stage.engine.lookup("s1", "b") is Finding.ABSENT

    async def test_abandoned_delivery_is_found_or_never_turns_up(self, stage: Stage) -> None:
        attempt = asyncio.ensure_future(stage.engine.deliver(ASSIGNMENT, delivery("a", INJECT)))
        asyncio.get_running_loop().call_soon(attempt.cancel)
        with suppress(asyncio.CancelledError, NotAccepted):
            await attempt
        finding = await stage.engine.lookup("s1", "a")
        await stage.deliver("b")
        expected = {Finding.ACCEPTED: [["a", "b"]], Finding.ABSENT: [["b"]]}
        seen = await stage.finish()
        assert seen == expected.get(finding, seen)

    async def test_profiles_that_use_the_same_ids_stay_apart(self, stage: Stage, make_engine: MakeEngine) -> None:
        await stage.deliver("a", INJECT)
        async with Stage(stage.folder.with_name("other"), make_engine()) as other:
            assert await other.engine.lookup("s1", "a") is Finding.ABSENT
            await other.deliver("b")
            assert await other.finish() == [["b"]]

    async def test_cancel_needs_nothing_of_a_session_that_is_unknown_or_at_rest(self, stage: Stage) -> None:
        await stage.engine.cancel("s1", PATIENCE)
        await stage.deliver("a")
        await stage.finish()
        await stage.engine.cancel("s1", PATIENCE)
        assert stage.emitted(RunEnded) == [RunEnded("s1", "a")]

    @either_role
    async def test_cancel_interrupts_the_turn_and_keeps_what_waited(self, stage: Stage, session: Snapshot) -> None:
        await stage.begin("a", session)
        await stage.deliver("b", session=session)
        await stage.engine.cancel(session.session_id, 0)
        assert [turn.outcome for turn in stage.emitted(TurnEnded, session)] == [Outcome.INTERRUPTED]
        assert stage.emitted(RunEnded, session) == [RunEnded(session.session_id, "b")]
        await stage.finish(session)
        await stage.deliver("c", session=session)
        await stage.finish(session)
        assert stage.turns(session) == [["a"], ["b", "c"] if session is ASSIGNMENT else ["c"]]
        assert await stage.history(session) == ["a", "b", "c"]

    async def test_turn_that_ends_within_the_grace_completes_and_no_other_starts(self, stage: Stage) -> None:
        call = await stage.begin("a")
        await stage.deliver("b")
        cancelling = asyncio.ensure_future(stage.engine.cancel("s1", PATIENCE * 2))
        await stage.let_time_pass()
        call.cue(Cue.SAY)
        assert await stage.finish() == []
        await asyncio.wait_for(cancelling, PATIENCE)
        assert [turn.outcome for turn in stage.emitted(TurnEnded)] == [Outcome.COMPLETED]

    async def test_repeated_id_that_never_had_its_turn_gets_it(self, stage: Stage) -> None:
        await stage.begin("a")
        await stage.deliver("b")
        await stage.engine.cancel("s1", 0)
        await stage.finish()
        await stage.deliver("b")
        assert await stage.finish() == [["b"]]
        assert await stage.history() == ["a", "b"]

    async def test_close_ends_every_run_and_start_may_follow(self, stage: Stage) -> None:
        await stage.begin("a")
        await stage.deliver("b")
        await stage.begin("x", ORCHESTRATOR)
        await stage.engine.close()
        for session in ASSIGNMENT, ORCHESTRATOR:
            assert [turn.outcome for turn in stage.emitted(TurnEnded, session)] == [Outcome.INTERRUPTED]
            assert len(stage.emitted(RunEnded, session)) == 1
            await stage.finish(session)
        await stage.engine.start(stage)
        await stage.let_time_pass()
        assert stage.turns() == [["a"]]
        await stage.deliver("c")
        assert await stage.finish() == [["b", "c"]]

    async def test_log_is_read_backwards_in_windows(self, stage: Stage) -> None:
        assert await stage.engine.read("s1", None, 10) == []
        for name in "abc":
            await stage.deliver(name)
            await stage.finish()
        whole = await stage.engine.read("s1", None, 1000)
        assert [entry.seq for entry in whole] == sorted({entry.seq for entry in whole})
        assert await stage.engine.read("s1", None, 2) == whole[-2:]
        assert await stage.engine.read("s1", whole[2].seq, 1) == whole[1:2]
        assert await stage.engine.read("s1", whole[0].seq, 10) == []

    @pytest.mark.parametrize("moment", list(Moment), ids=str)
    async def test_kill_loses_and_repeats_nothing(
        self, make_engine: MakeEngine, tmp_path: Path, moment: Moment
    ) -> None:
        before = await crash(make_engine, tmp_path / "profile", moment)
        accepted = [event.delivery_id for event in before if isinstance(event, Accepted)]
        entered = {name for e in before if isinstance(e, TurnStarted | StepStarted) for name in e.delivery_ids}
        async with Stage(tmp_path / "profile", make_engine()) as stage:
            for name in accepted:
                assert await stage.engine.lookup("s1", name) is Finding.ACCEPTED
            await stage.let_time_pass()
            assert stage.turns() == []

            # As a Host does with an intent whose outcome it never recorded.
            absent = await stage.engine.lookup("s1", "a") is Finding.ABSENT
            await stage.deliver("a")
            seen = await stage.finish()
            assert not absent or seen == [["a"]]
            await stage.deliver("c")
            assert (await stage.finish())[-1][-1] == "c"

            assert entered.isdisjoint(name for turn in stage.turns() for name in turn)
            if moment is Moment.QUEUED:
                assert [name for turn in stage.turns() for name in turn] == ["b", "c"]
            assert await stage.history() == sorted({"a", "c", *accepted})
