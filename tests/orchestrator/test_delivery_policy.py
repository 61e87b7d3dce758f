"""When an item reaches the Orchestrator: at its next step, in its next turn, or after an abort."""

import asyncio

import pytest

from botharness.tools import InboxList, InboxRead, Reply

from ..team import kinds, refused, texts


async def test_immediate_report_waits_for_the_next_turn_of_a_running_orchestrator(team):
    work = await team.working()
    turn = await team.wake()

    await work.complete()

    assert await turn.step() == () and await team.orchestrator.has_no_turn()
    await turn.end()
    assert kinds(await team.heard()) == ["completed"]


async def test_dm_reaches_a_running_turn_at_its_next_step_and_interrupts_nothing(team):
    turn = await team.wake()
    await team.send("Also the fence")
    await team.advance(60)
    assert not turn.over.done()

    assert texts(await turn.step()) == ["Also the fence"]

    await turn.end()
    assert await team.heard() == []


async def test_dm_that_meets_no_step_starts_the_next_turn(team):
    turn = await team.wake()
    await team.send("Also the fence")
    await turn.end()
    assert texts(await team.heard()) == ["Also the fence"]


async def test_abort_interrupts_a_step_refuses_late_calls_and_serves_what_waits_in_order(team):
    work = await team.working()
    turn = await team.wake("Never mind")
    await team.send("First")
    await work.complete("Second")
    await team.send("Third")

    await team.host.abort_turn("ada")

    following = await team.orchestrator.turn()
    assert turn.over.cancelled() and texts(following.items) == ["First", "Second", "Third"]
    for late in (turn.create(), turn.call(Reply(turn.items[0].id, "Late")), turn.step()):
        with refused("turn-ended"):
            await late
    with refused("ignored"):
        await team.host.wait_reply(turn.items[0].id)


async def test_abort_before_the_turn_began_loses_no_item(team):
    hold = team.engine.hold_next(role="orchestrator")
    await team.send("Paint")
    await hold.reached()

    await team.host.abort_turn("ada")
    hold.release()

    assert texts(await team.heard()) == ["Paint"]


async def test_abort_of_an_idle_orchestrator_touches_no_later_turn(team):
    await team.host.abort_turn("ada")
    assert await (await team.wake()).create()


async def test_message_that_commits_just_before_or_after_a_turn_ends_is_observed_exactly_once(team):
    for spins in range(30):
        turn = await team.wake()
        ending, sending = turn.end(), team.send("Racing")
        first = asyncio.create_task(ending if spins % 2 else sending)
        for _ in range(spins // 2):
            await asyncio.sleep(0)
        await asyncio.gather(first, sending if spins % 2 else ending)

        assert texts(await team.heard()) == ["Racing"]


async def inputs(team, messages):
    """The turns that serve messages which piled up behind a busy one."""
    busy, turns = await team.wake(), []
    await asyncio.gather(*map(team.send, messages))
    await busy.end()
    while not await team.orchestrator.has_no_turn():
        turn = await team.orchestrator.turn()
        turns.append(texts(turn.items + await turn.step()))
        await turn.end()
    assert [text for turn in turns for text in turn] == messages
    return [len(turn) for turn in turns]


async def test_turn_takes_twenty_items_and_the_rest_follow(team):
    assert await inputs(team, [str(number) for number in range(45)]) == [20, 20, 5]


@pytest.mark.parametrize(("sizes", "turns"), [([32_000, 32_000, 1], [2, 1]), ([1, 64_000, 1], [1, 1, 1])])
async def test_turn_takes_64000_characters_and_the_rest_follow(team, sizes, turns):
    assert await inputs(team, ["字" * size for size in sizes]) == turns


async def test_what_is_left_out_of_a_turn_stays_unobserved(team):
    await asyncio.gather(*(team.send() for _ in range(21)))
    entries = (await (await team.orchestrator.turn()).call(InboxList(limit=50))).items
    assert [entry.state for entry in entries] == ["observed"] * 20 + ["pending"]


async def test_longer_message_is_cut_marked_and_readable_whole(team):
    text = "x" * 70_000 + "END"
    turn = await team.wake(text)
    [item] = turn.items

    assert item.text == text and len(item.preview) <= 64_000
    assert "cut" in item.preview and item.id in item.preview
    assert (await turn.call(InboxRead(item.id, 70_000))).text == "END"


async def test_one_bots_long_turn_holds_up_no_other(team):
    await team.host.add_bot("bob")
    await team.wake()
    assert (await team.wake(bot="bob")).bot == "bob"
