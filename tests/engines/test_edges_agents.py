"""Agents that misbehave: of the wrong shape, slow to unwind, or with tasks that outlive their turn."""

import asyncio

import pytest

from botharness import LocalEngine
from botharness.engines.local import engine
from botharness.tools import Reply

from ..team import assignment, kinds, refused, texts


async def takes_nothing(): ...


async def takes_two(turn, host): ...


async def yields(turn):
    yield


@pytest.mark.parametrize("agent", [takes_nothing, takes_two, yields, None])
def test_what_cannot_be_an_agent_is_refused_at_once(agent):
    with refused("invalid-arguments", "`orchestrator`"):
        LocalEngine(orchestrator=agent, assignment=assignment)


async def test_plain_function_is_told_to_be_async(harness):
    host = await harness.open(orchestrator=lambda turn: None, assignment=assignment)
    await host.add_bot("ada")
    sent = await host.send_dm("ada", "Hello", sender="sam")
    await harness.settle()

    with refused("needs-repair", "async def"):
        await host.wait_reply(sent)


async def test_agent_that_was_left_behind_cannot_write_over_later_state(harness, monkeypatch):
    monkeypatch.setattr(engine, "UNWIND_SECONDS", 0)
    began, may_unwind = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def agent(turn):
        [message] = turn.items
        turn.state.setdefault("seen", []).append(message.text)
        if message.text == "slow":
            began.set_result(asyncio.current_task())
            try:
                await asyncio.Event().wait()
            finally:
                await may_unwind.wait()
        await turn.call(Reply(to=message.id, text=" ".join(turn.state["seen"])))

    async def say(text):
        return (await host.wait_reply(await host.send_dm("ada", text, sender="sam"))).text

    host = await harness.open(orchestrator=agent, assignment=agent)
    await host.add_bot("ada")
    await host.send_dm("ada", "slow", sender="sam")
    slow = await began
    await host.abort_turn("ada")
    await say("one")
    await host.idle()

    may_unwind.set()
    await asyncio.wait([slow])

    assert await say("two") == "one two"


@pytest.mark.parametrize("cancelled", [True, False], ids=["cancelled", "leaked"])
@pytest.mark.parametrize("ticks", range(8))
async def test_request_taken_by_a_step_that_outlives_its_turn_gets_a_turn_of_its_own(team, ticks, cancelled):
    work = await team.working()
    turn = await team.wake()
    await turn.request(work.session_id, "Use blue", mode="next-step")
    await turn.end()

    seen = []

    async def take_a_step(turn):
        items = await turn.step()
        seen.extend(() if turn.ended else items)

    step = asyncio.create_task(take_a_step(work))
    for _ in range(ticks):
        await asyncio.sleep(0)
    work.over.set_result(None)
    if cancelled:
        asyncio.get_running_loop().call_soon(step.cancel)
    await asyncio.gather(step, return_exceptions=True)

    if not await team.assignment.has_no_turn():
        work = await team.assignment.turn()
        seen += work.items
        await work.end()
    assert texts(seen) == ["Use blue"]
    assert set(kinds(await team.heard())) == {"settled"}


async def test_concurrent_calls_save_a_changed_state_once_and_keep_their_order(team, monkeypatch):
    turn = await team.wake("Count")
    saved, save, numbers = [], turn.port.save_state, [str(n) for n in range(20)]

    async def counted(state):
        saved.append(state)
        await save(state)

    monkeypatch.setattr(turn.port, "save_state", counted)
    turn.state["colour"] = "blue"
    await asyncio.gather(*(turn.call(Reply(to=turn.items[0].id, text=number)) for number in numbers))

    assert len(saved) == 1
    assert texts(await team.host.read_dm("ada", "sam")) == ["Count", *numbers]
