"""Scopes run side by side, up to a bound that the bots share."""

import asyncio

import pytest

from botharness import Host, LocalEngine
from botharness.operations.backup import backup, restore
from botharness.operations.prune import Retention, prune
from botharness.testing.harness import Harness
from botharness.tools import Reply

from ..operations.stage import problems
from ..team import Team, assignment, refused, texts


async def test_a_hung_scope_and_a_poisoned_one_delay_no_other(harness):
    async def orchestrator(turn):
        [item] = turn.items
        if item.text == "hang":
            await asyncio.Event().wait()
        await turn.call(Reply(item.id, str(1 / len(item.text.removeprefix("poison")))))

    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada")
    await host.send_dm("ada", "hang", sender="sam")
    await host.send_dm("ada", "poison", sender="lee")
    began = harness.clock.now()
    assert (await host.wait_reply(await host.send_dm("ada", "hi", sender="kim"))).text == "0.5"
    assert harness.clock.now() == began


async def test_a_crowd_never_has_more_turns_than_the_bound_and_leaves_no_task_behind(tmp_path):
    running = most = 0

    async def orchestrator(turn):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await turn.call(Reply(turn.items[0].id, turn.items[0].sender))
        running -= 1

    async with Host.open(
        tmp_path, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment), max_turns=7
    ) as host:
        await host.add_bot("ada")
        tasks, people = len(asyncio.all_tasks()), [f"p{n}" for n in range(150)]
        sent = await asyncio.gather(*(host.send_dm("ada", "Hi", sender=sender) for sender in people))
        await host.idle()
        assert [(await host.wait_reply(id)).text for id in sent] == people
        assert (most, len(asyncio.all_tasks())) == (7, tasks)
    assert problems(tmp_path) == {}


async def served(team):
    """Who is served, as each turn ends in its order."""
    order = []
    while not await team.orchestrator.has_no_turn():
        turn = await team.orchestrator.turn()
        order.append(turn.items[0].sender)
        await turn.end()
    return order


@pytest.mark.parametrize("crashes", [False, True])
async def test_bots_take_turns_and_each_serves_its_people_in_order(harness, crashes):
    team = await Team(harness).open(max_turns=1)
    await team.host.add_bot("bob")
    for bot, sender in [*(("ada", f"a{n}") for n in range(5)), ("bob", "b0"), ("bob", "b1")]:
        await team.send(bot=bot, sender=sender)
    if crashes:
        await team.crash()
    rest = ["a1", "a2", "b0", "a3", "b1", "a4"]
    assert await served(team) == ([*rest, "a0"] if crashes else ["a0", *rest])


async def test_the_queue_outlasts_a_prune_and_a_restore(harness, tmp_path):
    team = await Team(harness).open(max_turns=1)
    await (await team.wake(sender="kim")).end()
    await team.advance(100)
    for sender in ("sam", "kim", "lee"):
        await team.send(sender=sender)
    assert (await prune(team.host, Retention(older_than=10))).stories == 1
    backup(team.folder, tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "restored")
    async with Harness(tmp_path / "restored") as other:
        copy = await Team(other).open(max_turns=1)
        assert await copy.orchestrator.has_no_turn()
        await copy.host.resume()
        assert await served(copy) == ["kim", "lee", "sam"]
        assert problems(copy.folder) == {}


async def test_someone_who_keeps_writing_goes_behind_those_who_wait(harness):
    team = await Team(harness).open(max_turns=1)
    for sender in ("sam", "kim", "sam", "lee"):
        await team.send(sender=sender)
    assert await served(team) == ["sam", "kim", "lee", "sam"]


async def test_a_queued_scope_whose_message_is_recalled_gives_up_its_place(harness):
    team = await Team(harness).open(max_turns=1)
    _, regretted, _ = [await team.send(sender=sender) for sender in ("sam", "kim", "lee")]
    await team.host.recall_message(regretted, sender="kim")
    assert await served(team) == ["sam", "lee"]
    await team.host.idle()


async def test_removing_a_bot_tells_those_who_are_queued_and_frees_its_turn(harness):
    team = await Team(harness).open(max_turns=1)
    await team.host.add_bot("bob")
    _, queued, _ = await team.send(), await team.send(sender="kim"), await team.send(bot="bob", sender="lee")
    await team.host.remove_bot("ada")
    with refused("ignored"):
        await team.host.wait_reply(queued)
    await team.pause()
    assert await served(team) == ["lee"]


async def test_an_abort_can_name_one_conversation(team, both):
    await team.host.abort_turn("ada", conversation="human:sam")
    with refused("ignored"):
        await team.host.wait_reply(both[0].items[0].id)
    await both[1].call(Reply(both[1].items[0].id, "Still here"))
    assert texts(await team.host.read_dm("ada", "kim"))[-1] == "Still here"


@pytest.mark.parametrize("bound", [0, -1, 1.5, "8", None])
async def test_a_bound_that_is_no_count_is_refused(harness, bound):
    with refused("invalid-arguments", "max_turns"):
        await Team(harness).open(max_turns=bound)
