"""Items that are easy to lose sight of: refused work, a long backlog, and a bot that is gone."""

import asyncio

import pytest

from botharness.tools import ChannelSend, InboxDecide, InboxRead, SendAssignmentRequest, SendDm

from ..team import PATIENCE, refused, texts


@pytest.mark.parametrize(
    "aside",
    [
        lambda busy: SendDm("kim", "I am at capacity"),
        lambda busy: ChannelSend("ops", "I am at capacity"),
        lambda busy: SendAssignmentRequest(busy, "Others are waiting", mode="context-update"),
    ],
    ids=["dm", "channel", "context-update"],
)
async def test_refused_work_comes_back_though_the_turn_told_someone_else(team, aside):
    await team.host.add_bot("ada", scope="shared")
    await team.host.configure(assignment_limit=1)
    await team.host.add_channel("ops", bots=["ada"], humans=["kim"])
    work = await team.working()
    turn = await team.wake("Mow the lawn")
    with refused("assignment-capacity"):
        await turn.create()
    await turn.call(aside(work.session_id))
    await turn.end()

    await work.complete()

    assert "Mow the lawn" in texts(await team.heard())


async def test_context_update_does_not_stand_in_for_a_refused_answer(team):
    await team.host.configure(assignment_limit=1)
    asker = await team.working()
    turn = await team.wake("Mow the lawn")
    await asker.ask()
    await asker.end()
    await turn.create()
    await turn.end()
    turn = await team.orchestrator.turn()
    [ask] = turn.items
    with refused("assignment-capacity"):
        await turn.answer(ask)
    await turn.request(ask.session_id, "An answer is coming", mode="context-update")
    await turn.end()

    await (await team.assignment.turn()).complete()

    assert ask in await team.heard()


async def test_turn_takes_in_200_items_and_the_rest_wait_unobserved(team):
    await team.host.add_bot("ada", scope="shared")
    await team.host.set_wake("ada", "system", "none")
    *fitting, extra = await asyncio.gather(*(team.host.emit("clock", str(n), bots=["ada"]) for n in range(200)))
    turn = await team.wake()
    await asyncio.gather(*(turn.call(InboxRead(id)) for id in fitting))

    with refused("turn-full"):
        await turn.call(InboxRead(extra))
    await turn.end()

    turn = await team.wake()
    entries = (await turn.call_json("inbox_list", {}))["items"]
    assert [entry["id"] for entry in entries if entry["state"] == "pending"] == [extra]


async def test_waiting_for_a_reply_ends_when_the_bot_is_removed(team):
    work = await team.working()
    waiting = asyncio.create_task(team.host.wait_reply(work.items[0].root_id))
    await team.pause()

    await team.host.remove_bot("ada")

    with refused("ignored", "removed"):
        await asyncio.wait_for(waiting, PATIENCE)


async def test_more_deferred_items_than_fit_a_turn_take_turns_to_come_back(harness):
    returned = set()

    async def defers(turn):
        for item in turn.items:
            if item.text != "Wake up":
                returned.add(item.id)
                await turn.call(InboxDecide(item.id, "deferred"))

    async def send(text):
        id = await host.send_dm("ada", text, sender="sam")
        await host.idle()
        return id

    host = await harness.open(orchestrator=defers, assignment=defers)
    await host.add_bot("ada")
    deferred = {await send(str(n)) for n in range(25)}
    returned.clear()

    await send("Wake up")
    await send("Wake up")

    assert returned == deferred
