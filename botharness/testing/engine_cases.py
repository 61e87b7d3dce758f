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
from .engine_fake_host import ASSIGNMENT, ORCHESTRATOR, SECOND_ASSIGNMENT, WAIT_SECONDS, Stage, delivery
from .engine_script import LAST_WORDS, Cue

MakeEngine = Callable[[], Engine]
STEER, INJECT = Primitive.STEER, Primitive.INJECT

either_role = pytest.mark.parametrize("session", [ASSIGNMENT, ORCHESTRATOR], ids=lambda session: str(session.role))


class EngineConformance:
    """The tests that every engine must pass. Subclass it as `Test...`, and override `make_engine`."""

    pytestmark = pytest.mark.asyncio

    @pytest.fixture
    def make_engine(self) -> MakeEngine:
        """Return a maker of engines whose agents are `puppet`. It is pickled, to run in another process."""
        raise NotImplementedError("Override the `make_engine` fixture.")

    @pytest_asyncio.fixture
    async def host(self, make_engine: MakeEngine, tmp_path: Path) -> AsyncIterator[Stage]:
        async with Stage(tmp_path / "profile", make_engine()) as host:
            yield host

    @either_role
    async def test_followup_is_accepted_has_a_turn_and_comes_to_rest(self, host: Stage, session: Snapshot) -> None:
        await host.deliver("a", session=session)
        assert await host.finish(session) == [["a"]]
        name = session.session_id
        assert [event for event in host.events if not isinstance(event, TokensUsed | StepStarted)] == [
            Accepted(name, "a"),
            TurnStarted(name, ("a",)),
            TurnEnded(name, "a", Outcome.COMPLETED, LAST_WORDS),
            RunEnded(name, "a"),
        ]
        assert host.calls == [ToolCall(name, "a", "inbox_read", {"id": "a"})]
        assert await host.history(session) == ["a"]

    async def test_followups_each_get_a_turn_in_order_even_after_one_fails(self, host: Stage) -> None:
        call = await host.begin("a")
        await host.deliver("b")
        await host.deliver("c")
        call.answer(Cue.FAIL)
        assert await host.finish() == [["b"], ["c"]]
        failed, *others = host.emitted(TurnEnded)
        assert failed.outcome is Outcome.ERROR and failed.text
        assert [turn.outcome for turn in others] == [Outcome.COMPLETED] * 2
        assert host.emitted(RunEnded) == [RunEnded("s1", "c")]

    async def test_sessions_run_side_by_side(self, host: Stage) -> None:
        first, second = await host.begin("a"), await host.begin("b", SECOND_ASSIGNMENT)
        assert (first.call.session_id, first.seen, second.call.session_id, second.seen) == ("s1", ["a"], "s2", ["b"])
        second.answer(Cue.SAY)
        await host.finish(SECOND_ASSIGNMENT)
        assert host.emitted(TurnEnded) == []

    async def test_turn_goes_on_after_a_refused_call(self, host: Stage) -> None:
        (await host.begin("a")).refuse()
        assert await host.finish() == [[]]
        assert host.emitted(TurnEnded)[0].outcome is Outcome.COMPLETED

    async def test_steers_enter_the_next_step_in_order(self, host: Stage) -> None:
        call = await host.begin("a")
        await host.deliver("b", STEER)
        await host.deliver("c", STEER)
        call.answer(Cue.STEP)
        assert await host.finish() == [["b", "c"]]
        assert host.turns() == [["a"]]
        assert StepStarted("s1", "a", ("b", "c")) in host.events
        assert host.emitted(RunEnded) == [RunEnded("s1", "c")]
        assert await host.history() == ["a", "b", "c"]

    async def test_steer_wakes_an_idle_session(self, host: Stage) -> None:
        await host.deliver("a", STEER)
        assert await host.finish() == [["a"]]

    async def test_report_ends_the_turn_and_a_late_steer_goes_ahead_of_followups(self, host: Stage) -> None:
        call = await host.begin("a")
        await host.deliver("b")
        host.before_report = lambda: host.deliver("c", STEER)
        call.answer(Cue.REPORT)
        assert await host.finish() == [["c"], ["b"]]
        assert host.turns() == [["a"], ["c"], ["b"]]
        assert host.emitted(TurnEnded)[0].outcome is Outcome.COMPLETED

    async def test_steer_delivered_during_the_boundary_enters_that_step(self, host: Stage) -> None:
        call = await host.begin("a")
        host.at_boundary.append(lambda: host.deliver("b", STEER))
        call.answer(Cue.STEP)
        assert await host.finish() == [["b"]]
        assert host.turns() == [["a"]]

    async def test_orchestrator_pulls_its_steer_at_the_boundary(self, host: Stage) -> None:
        async def steer() -> Delivery:
            return delivery("b", STEER, ORCHESTRATOR)

        call = await host.begin("a", ORCHESTRATOR)
        host.at_boundary.append(steer)
        call.answer(Cue.STEP)
        assert await host.finish(ORCHESTRATOR) == [["b"]]
        assert StepStarted("o1", "a", ("b",)) in host.events
        assert await host.history(ORCHESTRATOR) == ["a", "b"]

    async def test_refused_boundary_ends_the_turn(self, host: Stage) -> None:
        async def refuse() -> None:
            raise Refused("turn-ended", "This turn is over.")

        call = await host.begin("a", ORCHESTRATOR)
        host.at_boundary.append(refuse)
        call.answer(Cue.STEP)
        assert await host.finish(ORCHESTRATOR) == []
        assert len(host.emitted(TurnEnded, ORCHESTRATOR)) == 1

    async def test_inject_wakes_nothing_and_leads_the_next_turn(self, host: Stage) -> None:
        await host.deliver("a", INJECT)
        await host.let_time_pass()
        assert host.turns() == []
        call = await host.begin("b")
        assert call.seen == ["a", "b"]
        await host.deliver("c", INJECT)
        call.answer(Cue.STEP)
        assert await host.finish() == [[]]
        await host.deliver("d")
        assert await host.finish() == [["c", "d"]]
        assert host.turns() == [["a", "b"], ["c", "d"]]
        assert [run.delivery_id for run in host.emitted(RunEnded)] == ["b", "d"]

    async def test_repeated_id_adds_nothing(self, host: Stage) -> None:
        call = await host.begin("a")
        for name in "abb":
            await host.deliver(name)
        call.answer(Cue.SAY)
        assert await host.finish() == [["b"]]
        await host.deliver("b")
        assert await host.finish() == []
        assert host.turns() == [["a"], ["b"]]
        assert await host.history() == ["a", "b"]

    async def test_lookup_finds_what_was_accepted_and_nothing_else(self, host: Stage) -> None:
        assert await host.engine.lookup("s1", "a") is Finding.ABSENT
        await host.deliver("a", INJECT)
        assert await host.engine.lookup("s1", "a") is Finding.ACCEPTED
        assert await host.engine.lookup("s1", "b") is Finding.ABSENT

    async def test_abandoned_delivery_is_found_or_never_turns_up(self, host: Stage) -> None:
        attempt = asyncio.ensure_future(host.engine.deliver(ASSIGNMENT, delivery("a", INJECT)))
        asyncio.get_running_loop().call_soon(attempt.cancel)
        with suppress(asyncio.CancelledError, NotAccepted):
            await attempt
        finding = await host.engine.lookup("s1", "a")
        await host.deliver("b")
        expected = {Finding.ACCEPTED: [["a", "b"]], Finding.ABSENT: [["b"]]}
        seen = await host.finish()
        assert seen == expected.get(finding, seen)

    async def test_profiles_that_use_the_same_ids_stay_apart(self, host: Stage, make_engine: MakeEngine) -> None:
        await host.deliver("a", INJECT)
        async with Stage(host.folder.with_name("other"), make_engine()) as other:
            assert await other.engine.lookup("s1", "a") is Finding.ABSENT
            await other.deliver("b")
            assert await other.finish() == [["b"]]

    async def test_cancel_needs_nothing_of_a_session_that_is_unknown_or_at_rest(self, host: Stage) -> None:
        await host.engine.cancel("s1", WAIT_SECONDS)
        await host.deliver("a")
        await host.finish()
        await host.engine.cancel("s1", WAIT_SECONDS)
        assert host.emitted(RunEnded) == [RunEnded("s1", "a")]

    @either_role
    async def test_cancel_interrupts_the_turn_and_keeps_what_waited(self, host: Stage, session: Snapshot) -> None:
        await host.begin("a", session)
        await host.deliver("b", session=session)
        await host.engine.cancel(session.session_id, 0)
        assert [turn.outcome for turn in host.emitted(TurnEnded, session)] == [Outcome.INTERRUPTED]
        assert host.emitted(RunEnded, session) == [RunEnded(session.session_id, "b")]
        await host.finish(session)
        await host.deliver("c", session=session)
        await host.finish(session)
        assert host.turns(session) == [["a"], ["b", "c"] if session is ASSIGNMENT else ["c"]]
        assert await host.history(session) == ["a", "b", "c"]

    async def test_turn_that_ends_within_the_grace_completes_and_no_other_starts(self, host: Stage) -> None:
        call = await host.begin("a")
        await host.deliver("b")
        cancelling = asyncio.ensure_future(host.engine.cancel("s1", WAIT_SECONDS * 2))
        await host.let_time_pass()
        call.answer(Cue.SAY)
        assert await host.finish() == []
        await asyncio.wait_for(cancelling, WAIT_SECONDS)
        assert [turn.outcome for turn in host.emitted(TurnEnded)] == [Outcome.COMPLETED]

    async def test_repeated_id_that_never_had_its_turn_gets_it(self, host: Stage) -> None:
        await host.begin("a")
        await host.deliver("b")
        await host.engine.cancel("s1", 0)
        await host.finish()
        await host.deliver("b")
        assert await host.finish() == [["b"]]
        assert await host.history() == ["a", "b"]

    async def test_close_ends_every_run_and_start_may_follow(self, host: Stage) -> None:
        await host.begin("a")
        await host.deliver("b")
        await host.begin("x", ORCHESTRATOR)
        await host.engine.close()
        for session in ASSIGNMENT, ORCHESTRATOR:
            assert [turn.outcome for turn in host.emitted(TurnEnded, session)] == [Outcome.INTERRUPTED]
            assert len(host.emitted(RunEnded, session)) == 1
            await host.finish(session)
        await host.engine.start(host)
        await host.let_time_pass()
        assert host.turns() == [["a"]]
        await host.deliver("c")
        assert await host.finish() == [["b", "c"]]

    async def test_log_is_read_backwards_in_windows(self, host: Stage) -> None:
        assert await host.engine.read("s1", None, 10) == []
        for name in "abc":
            await host.deliver(name)
            await host.finish()
        whole = await host.engine.read("s1", None, 1000)
        assert [entry.seq for entry in whole] == sorted({entry.seq for entry in whole})
        assert await host.engine.read("s1", None, 2) == whole[-2:]
        assert await host.engine.read("s1", whole[2].seq, 1) == whole[1:2]
        assert await host.engine.read("s1", whole[0].seq, 10) == []

    @pytest.mark.parametrize("moment", list(Moment), ids=str)
    async def test_kill_loses_and_repeats_nothing(
        self, make_engine: MakeEngine, tmp_path: Path, moment: Moment
    ) -> None:
        before = await crash(make_engine, tmp_path / "profile", moment)
        accepted = [event.delivery_id for event in before if isinstance(event, Accepted)]
        entered = {name for e in before if isinstance(e, TurnStarted | StepStarted) for name in e.delivery_ids}
        async with Stage(tmp_path / "profile", make_engine()) as host:
            for name in accepted:
                assert await host.engine.lookup("s1", name) is Finding.ACCEPTED
            await host.let_time_pass()
            assert host.turns() == []

            # As a Host does with an intent whose outcome it never recorded.
            absent = await host.engine.lookup("s1", "a") is Finding.ABSENT
            await host.deliver("a")
            seen = await host.finish()
            assert not absent or seen == [["a"]]
            await host.deliver("c")
            assert (await host.finish())[-1][-1] == "c"

            assert entered.isdisjoint(name for turn in host.turns() for name in turn)
            if moment is Moment.QUEUED:
                assert [name for turn in host.turns() for name in turn] == ["b", "c"]
            assert await host.history() == sorted({"a", "c", *accepted})
