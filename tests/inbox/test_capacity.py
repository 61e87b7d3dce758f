"""Work that is refused for capacity is never forgotten."""

import asyncio

import pytest

from botharness import Message, Refused
from botharness.tools import CreateAssignment, InboxDecide, Reply, ReportToOrchestrator

from ..team import assignment, kinds, orchestrator, refused, texts


@pytest.fixture
async def busy(team):
    """The turn of an Assignment that holds the only slot. Its end wakes no one."""
    await team.host.configure(assignment_limit=1)
    await team.host.set_wake("ada", "report", "none")
    return await team.working("Busy")


async def turned_away(team, text):
    turn = await team.wake(text)
    with refused("assignment-capacity") as caught:
        await turn.create(text)
    turn.refusal = caught.value
    return turn


async def defer(team, text):
    turn = await team.wake(text)
    await turn.call(InboxDecide(turn.items[0].id, "deferred", until="capacity"))
    await turn.end()


async def test_deferred_until_capacity_returns_oldest_first_one_for_each_free_slot(team, busy):
    for text in "ABCD":
        await defer(team, text)

    await busy.complete()
    turn = await team.orchestrator.turn()
    assert texts(turn.items) == ["A"]
    await turn.create()
    await turn.end()
    assert await team.heard() == []

    await team.host.configure(assignment_limit=3)
    assert texts((await team.orchestrator.turn()).items) == ["B", "C"]


async def test_free_slot_is_checked_again_when_the_returning_turn_ends(team, busy):
    for text in "AB":
        await defer(team, text)
    await busy.complete()
    assert texts(await team.heard()) == ["A", "B"]


async def test_deferral_for_capacity_survives_a_crash(team, busy):
    await defer(team, "A")
    await team.crash()
    assert sorted(kinds(await team.heard())) == ["interrupted", "message"]


async def test_slot_freed_by_one_bot_serves_the_item_of_another(team, busy):
    await team.host.add_bot("bob")
    turn = await team.wake("For bob", bot="bob")
    with refused("assignment-capacity"):
        await turn.create()
    await turn.end()
    await busy.complete()
    assert texts(await team.heard()) == ["For bob"]


async def test_deferring_for_a_slot_that_is_free_does_not_spin(team):
    await team.send()
    turns = 0
    while not await team.orchestrator.has_no_turn() and turns < 20:
        turn = await team.orchestrator.turn()
        await turn.call(InboxDecide(turn.items[0].id, "deferred", until="capacity"))
        await turn.end()
        turns += 1
    assert turns < 10


async def test_refused_create_that_the_turn_lets_be_is_deferred_until_capacity(team, busy):
    await (await turned_away(team, "A")).end()
    assert await team.heard() == []
    await busy.complete()
    assert texts(await team.heard()) == ["A"]


async def test_refused_answer_is_deferred_until_capacity(team):
    await team.host.configure(assignment_limit=1)
    work = await team.working()
    await work.ask()
    await work.end()
    turn = await team.orchestrator.turn()
    await turn.create("Takes the slot")
    with refused("assignment-capacity"):
        await turn.answer(turn.items[0])
    await turn.end()

    await (await team.assignment.turn()).complete()

    assert kinds(await team.heard()) == ["ask", "completed"]


@pytest.mark.parametrize("way", ["served", "served-elsewhere", "replied", "handled", "ignored"])
async def test_refused_item_that_the_turn_served_replied_to_or_decided_does_not_return(team, busy, way):
    turn = await turned_away(team, "A")
    id = turn.items[0].id
    if way == "served":
        await team.host.configure(assignment_limit=2)
        await turn.create("A")
    elif way == "served-elsewhere":
        await turn.request(busy.session_id, "A", mode="next-step")
        await busy.step()
    else:
        await turn.call(Reply(id, "Too busy") if way == "replied" else InboxDecide(id, way))
    await turn.end()

    await busy.complete()

    assert await team.heard() == []


async def test_reply_made_before_the_refusal_does_not_serve_the_item_and_is_not_repeated(team, busy):
    turn = await team.wake("A")
    on_it = Reply(turn.items[0].id, "On it")
    await turn.call(on_it)
    with refused("assignment-capacity"):
        await turn.create()
    await turn.end()
    await busy.complete()

    await (await team.orchestrator.turn()).call(on_it)

    assert texts(await team.host.read_dm("ada", "sam")).count("On it") == 1


async def test_uncaught_refusal_costs_no_attempt(team, busy):
    turn = await turned_away(team, "A")
    for _ in range(5):
        await turn.fail(turn.refusal)
        await team.host.configure(assignment_limit=2)
        again = await team.orchestrator.turn()
        await team.host.configure(assignment_limit=1)
        with refused("assignment-capacity") as caught:
            await again.create("A")
        turn, again.refusal = again, caught.value

    assert await team.host.repairs() == []


async def test_after_an_uncaught_refusal_the_turns_other_items_return_at_once(team, busy):
    await asyncio.gather(*map(team.send, "ABC"))
    turn = await team.orchestrator.turn()
    with refused("assignment-capacity") as caught:
        await turn.create(cause=turn.items[1].id)

    await turn.fail(caught.value)

    assert texts(await team.heard()) == ["A", "C"]
    await busy.complete()
    assert texts(await team.heard()) == ["B"]


async def test_capacity_refusal_that_the_host_never_gave_is_an_ordinary_failure(team):
    await (await team.wake()).fail(Refused("assignment-capacity", "Made up"))
    assert await team.heard() == []
    await team.advance(1)
    assert kinds(await team.heard()) == ["message"]


async def test_fan_out_wider_than_the_limit_creates_each_part_once(harness):
    async def fan_out(turn):
        for item in turn.items:
            for part in range(7) if isinstance(item, Message) else ():
                await turn.call(CreateAssignment(f"Part {part}", cause=item.id))

    async def finish(turn):
        await turn.call(ReportToOrchestrator("completed", "Done"))

    host = await harness.open(orchestrator=fan_out, assignment=finish)
    await host.add_bot("ada")
    await host.configure(assignment_limit=1)
    await host.send_dm("ada", "Go", sender="sam")
    await harness.settle()

    rows = (await host.assignments("ada", history=True)).items
    assert sorted(row.purpose for row in rows) == [f"Part {part}" for part in range(7)]


@pytest.mark.parametrize("limit", [1, 3])
async def test_burst_far_over_the_limit_is_all_served_once_by_the_front_door_agents(harness, limit):
    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada")
    await host.configure(assignment_limit=limit)

    sent = await asyncio.gather(*(host.send_dm("ada", f"Shed {number}", sender="sam") for number in range(30)))
    await host.idle()

    replies = [message.reply_to for message in await host.read_dm("ada", "sam") if message.reply_to]
    assert (sorted(replies), len((await host.assignments("ada", history=True)).items)) == (sorted(sent), 30)
