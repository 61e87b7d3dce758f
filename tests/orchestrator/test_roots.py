"""Whose work a call is. The Host never guesses."""

import asyncio

import pytest

from botharness.tools import Reply

from ..team import refused, texts


@pytest.fixture
async def crowded(team):
    """A turn that holds an ask for sam's work, and a message from kim."""
    await team.host.add_bot("ada", scope="shared")
    work = await team.working()
    await work.ask()
    await work.end()
    turn = await team.orchestrator.turn()
    await team.send("And the fence", sender="kim")
    turn.ask_item, [turn.message] = turn.items[0], await turn.step()
    return turn


async def root_of_next_report(team):
    id = await (await team.assignment.turn()).report("completed")
    return next(line.item.root_id for line in await team.journal() if hasattr(line, "item") and line.item.id == id)


async def test_create_takes_the_turns_only_root(team):
    turn = await team.wake()
    await turn.create()
    assert await root_of_next_report(team) == turn.items[0].id


async def test_request_to_an_assignment_with_no_item_here_takes_the_turns_only_root(team):
    await team.host.add_bot("ada", scope="shared")
    session = await team.finished()
    turn = await team.wake(sender="kim")
    await turn.request(session)
    assert await root_of_next_report(team) == turn.items[0].id


async def test_answer_keeps_its_assignments_root_even_in_anothers_turn(team):
    await team.host.add_bot("ada", scope="shared")
    ask = await team.waiting()
    await (await team.wake(sender="kim")).answer(ask)
    assert await root_of_next_report(team) == ask.root_id


async def test_request_to_an_assignment_with_an_item_in_this_turn_keeps_its_root(team, crowded):
    await crowded.request(crowded.ask_item.session_id)
    assert await root_of_next_report(team) == crowded.ask_item.root_id


async def test_cause_names_the_root(team, crowded):
    await crowded.request(crowded.ask_item.session_id, cause=crowded.message.id)
    assert await root_of_next_report(team) == crowded.message.id


async def test_call_in_a_turn_of_several_roots_needs_a_cause(team):
    await team.host.add_bot("ada", scope="shared")
    session = await team.finished()
    roots = await asyncio.gather(team.send(sender="sam"), team.send(sender="kim"))
    turn = await team.orchestrator.turn()

    for call in (turn.create(), turn.request(session)):
        with refused("cause-required", ", ".join(roots)) as caught:
            await call
        assert caught.value.details["roots"] == roots


async def test_cause_must_be_an_item_that_this_bot_was_given(team):
    await team.host.add_bot("bob")
    adas = (await team.wake()).items[0].id
    turn = await team.wake(bot="bob")

    for call in (turn.create(cause=adas), turn.create(cause="e99999"), turn.call(Reply(adas, "Mine now"))):
        with refused("not-found"):
            await call


async def test_reply_to_a_report_goes_to_whoever_began_the_work(team, crowded):
    await crowded.call(Reply(crowded.ask_item.id, "Which colour?"))

    assert (await team.host.wait_reply(crowded.ask_item.root_id)).text == "Which colour?"
    assert texts(await team.host.read_dm("ada", "kim")) == ["And the fence"]


async def test_queued_requests_of_two_people_are_each_reported_to_their_own_root(team):
    await team.host.add_bot("ada", scope="shared")
    work = await team.working()
    roots = [work.items[0].root_id]
    for sender in ("kim", "lee"):
        turn = await team.wake(sender=sender)
        await turn.request(work.session_id)
        await turn.end()
        roots.append(turn.items[0].id)

    await work.complete()
    for _ in range(2):
        await (await team.assignment.turn()).complete()

    assert [report.root_id for report in await team.heard()] == roots
