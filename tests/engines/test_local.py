"""`LocalEngine` and `Turn` under a real Host: state, resources, and agents that misbehave."""

import asyncio
import gc
import weakref
from functools import partial

import pytest

from botharness import Host, LocalEngine
from botharness.tools import ReportToOrchestrator

from ..team import Team, assignment, kinds, orchestrator, refused, texts


async def resume(team, session_id):
    await team.heard()
    turn = await team.wake()
    await turn.request(session_id)
    await turn.end()
    return await team.assignment.turn()


@pytest.mark.parametrize("ending", ["end", "fail"])
async def test_state_is_durable_when_the_turn_ends_and_belongs_to_its_session(team, ending):
    work = await team.working()
    work.state["coats"] = [1, {"字": None}]
    await getattr(work, ending)()

    await team.crash()

    assert (await resume(team, work.session_id)).state == {"coats": [1, {"字": None}]}
    assert (await team.working()).state == {}


async def test_orchestrator_keeps_its_session_and_state_across_a_crash(team):
    turn = await team.wake()
    turn.state["seen"] = 1
    await turn.end()
    await team.crash()
    again = await team.wake()
    assert (again.session_id, again.state) == (turn.session_id, {"seen": 1})


async def test_state_is_durable_before_a_tool_call_takes_effect(team):
    work = await team.working()
    await team.pause()
    work.state["asked"] = True
    team.crash_after(commits=1)

    with refused("host-closed"):
        await work.ask()

    assert (await resume(team, work.session_id)).state == {"asked": True}
    assert await team.host.open_asks() == []


@pytest.mark.parametrize("value", [{1, 2}, float("nan"), b"x", {1: "one"}], ids=repr)
async def test_state_that_would_not_come_back_from_json_is_refused_before_the_call(team, value):
    work = await team.working()
    work.state["bad"] = value

    with refused("invalid-arguments", "turn.state"):
        await work.ask()

    await work.end()
    assert kinds(await team.heard()) == ["error"]


async def test_late_call_of_an_ended_turn_does_not_overwrite_newer_state(team):
    old = await team.wake()
    old.state["turn"] = "old"
    await old.end()
    new = await team.wake()
    new.state["turn"] = "new"
    await new.end()

    old.state["late"] = True
    with refused("turn-ended"):
        await old.create()

    assert (await team.wake()).state == {"turn": "new"}


async def test_purpose_and_workspace_are_there_on_every_turn(team, tmp_path):
    session = await team.finished("Paint", workspace=(await team.host.grant_workspace("ada", tmp_path)).id)
    await team.restart()
    work = await resume(team, session)
    assert (work.bot, work.purpose, work.workspace, texts(work.items)) == ("ada", "Paint", tmp_path, ["More"])


async def test_idle_session_holds_no_task_and_nothing_of_its_turn(team):
    tasks, work = asyncio.all_tasks(), await team.working()
    alive = [weakref.ref(work.turn), weakref.ref(work.port)]

    await work.complete()
    await team.heard()
    del work
    gc.collect()

    assert (asyncio.all_tasks(), [ref() for ref in alive]) == (tasks, [None, None])


async def test_step_that_an_agent_times_out_loses_no_request(team):
    work = await team.working()
    turn = await team.wake()
    seen = []
    for spins in range(1, 12):
        await turn.request(work.session_id, str(spins), mode="next-step")
        await team.pause()
        step = asyncio.create_task(work.step())
        for _ in range(spins):
            await asyncio.sleep(0)
        seen += () if step.cancel() else step.result()
        await team.pause()
        seen += await work.step()

    assert texts(seen) == [str(spins) for spins in range(1, 12)]


async def test_step_that_an_orchestrator_times_out_loses_no_message(team):
    for spins in range(1, 12):
        turn = await team.wake()
        await team.send("Racing")
        step = asyncio.create_task(turn.step())
        for _ in range(spins):
            await asyncio.sleep(0)
        seen = () if step.cancel() else step.result()
        await turn.end()

        assert texts([*seen, *await team.heard()]) == ["Racing"]


@pytest.mark.parametrize(
    ("error", "told"),
    [(SystemExit(3), "SystemExit: 3"), (ExceptionGroup("two", [KeyError("paint")]), "KeyError: 'paint'")],
)
async def test_exit_or_exception_group_is_an_error_notice_that_names_the_cause(harness, error, told):
    async def broken(turn):
        raise error

    team = Team(harness)
    team.assignment = broken
    await team.open()
    turn = await team.wake()
    await turn.create()
    await turn.end()

    assert texts(await team.heard()) == [told]


async def test_agent_that_swallows_its_cancellation_is_still_stopped(harness):
    outcomes = []

    async def stubborn(turn):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            outcomes.append(
                await turn.call_json(ReportToOrchestrator.tool_name, {"state": "completed", "summary": "!"})
            )

    team = Team(harness)
    team.assignment = stubborn
    await team.open()
    turn = await team.wake()
    session = await turn.create()
    await turn.end()

    await team.host.stop_assignment("ada", session)
    await team.advance(5)

    assert ([outcome["code"] for outcome in outcomes], kinds(await team.heard())) == (
        ["assignment-stopped"],
        ["stopped"],
    )


async def test_model_outside_the_engines_list_is_refused_with_the_choices(harness):
    team = Team(harness)
    engine = partial(LocalEngine, orchestrator=team.orchestrator, assignment=team.assignment, models=["small"])
    await (await harness.open(engine=engine)).add_bot("ada")
    with refused("model-not-allowed", "small"):
        await (await team.wake()).create(model="large")


async def test_engine_serves_one_host_at_a_time_and_may_be_used_again(tmp_path):
    engine = LocalEngine(orchestrator=orchestrator, assignment=assignment)
    for name in ("first", "second"):
        async with Host.open(tmp_path / name, engine=engine) as host:
            with refused("engine-in-use"):
                async with Host.open(tmp_path / "other", engine=engine):
                    pass
            await host.add_bot("ada")
            assert (await host.wait_reply(await host.send_dm("ada", "Paint", sender="sam"))).text == "Painted it blue."


def test_agent_that_is_no_async_function_is_refused_at_once():
    async def generator(turn):
        yield

    for agent in (None, generator):
        with refused("invalid-arguments", "assignment"):
            LocalEngine(orchestrator=orchestrator, assignment=agent)
