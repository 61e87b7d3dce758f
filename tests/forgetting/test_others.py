"""Sessions that saw a forgotten person start afresh, and keep everyone else's unfinished work."""

import asyncio

import pytest

from botharness import Refused
from botharness.tools import ChannelList, ChannelRead, ChannelSend, InspectAssignment, ListAssignments, Reply, SendDm

from ..team import kinds, refused, texts
from .traces import NAME, SECRET, assert_gone


async def test_a_shared_turn_comes_back_with_only_the_others_items_and_replies_once(team):
    await team.host.set_scope("ada", "shared")
    turn = await team.wake("Hello", sender="bob")
    await team.send(SECRET, sender=NAME)
    [hers] = await turn.step()
    await turn.call(Reply(hers.id, f"Noted: {SECRET}"))
    await turn.call(Reply(turn.items[0].id, "Hi"))

    await team.host.forget(NAME)

    again = await team.orchestrator.turn()
    assert texts(again.items) == ["Hello"] and again.session_id != turn.session_id
    await again.call(Reply(again.items[0].id, "Hi"))
    await again.end()
    assert texts(await team.host.read_dm("ada", "bob")) == ["Hello", "Hi"]
    assert_gone(team.folder)


async def test_sessions_that_were_replaced_or_once_shared_are_wiped(team):
    await team.host.set_scope("ada", "shared")
    await (await team.wake(SECRET, sender=NAME)).end()
    await team.host.renew_orchestrator("ada")
    await (await team.wake(SECRET, sender=NAME)).end()
    await team.host.set_scope("ada", "conversation")
    bobs = await team.wake("Hello", sender="bob")

    assert len((await team.host.forget(NAME)).sessions) == 2

    assert not bobs.over.done()
    assert_gone(team.folder)


async def test_in_a_channel_only_their_messages_and_what_followed_go(team):
    await team.host.add_channel("general", bots=["ada"], humans=["bob", NAME, "cyd"])
    post = await team.host.post("general", SECRET, sender=NAME, mentions=["ada"], idempotency_key="k")
    turn = await team.orchestrator.turn()
    await turn.call(Reply(post, f"Noted: {SECRET}"))
    await turn.end()
    await team.host.edit_message(post, f"{SECRET}!", sender=NAME)
    await team.host.post("general", "Me too", sender="bob", reply_to=post)
    await team.heard()
    reader, lister = await team.wake("Read", sender="bob"), await team.wake("List", sender="cyd")
    outsider = await team.wake("Hello", sender="dan")
    for turn, tool in (reader, ChannelRead("general")), (lister, ChannelList()):
        turn.state["saw"] = str(await turn.call(tool))
        await turn.end()

    gone = await team.host.forget(NAME)

    assert {reader.session_id, lister.session_id} < set(gone.sessions) and not outsider.over.done()
    assert await team.host.post("general", SECRET, sender=NAME, mentions=["ada"], idempotency_key="k") == post
    assert texts((await team.host.read_channel("general")).items) == ["Me too"]
    assert (await team.host.channels())[0].humans == ("bob", "cyd")
    assert f"general: ada, bob, {(await team.host.audit())[-1].detail}, cyd" in [
        a.detail for a in await team.host.audit()
    ]
    assert_gone(team.folder)


async def test_what_bots_passed_on_goes_too(team):
    await team.host.add_bot("cal")
    await team.host.add_channel("general", bots=["ada"], humans=["bob", NAME])
    turn = await team.wake(SECRET, sender=NAME)
    await turn.call(ChannelSend("general", f"{NAME} says {SECRET}"))
    await turn.call(SendDm("cal", f"{NAME} says {SECRET}"))
    await turn.end()
    await team.host.post("general", "Oh?", sender="bob", mentions=["ada"])
    assert len(await team.heard()) == 2

    await team.host.forget(NAME)

    assert texts((await team.host.read_channel("general")).items) == ["Oh?"]
    assert_gone(team.folder)


async def test_an_assignment_that_also_works_for_another_starts_afresh_with_their_requests(team):
    await team.host.set_scope("ada", "shared")
    turn = await team.wake(SECRET, sender=NAME)
    id = await turn.create(SECRET, continuity_key=NAME)
    await turn.end()
    work = await team.assignment.turn()
    work.state["note"] = SECRET
    await work.step()
    for sender, text in ("bob", "Paint the shed"), (NAME, f"More {SECRET}"):
        turn = await team.wake(text, sender=sender)
        await turn.request(id, text)
        await turn.end()

    assert (await team.host.forget(NAME)).assignments == 0

    assert_gone(team.folder)
    assert await team.host.read_dm("ada", NAME) == []
    turn = await team.orchestrator.turn()
    assert kinds(turn.items) == ["interrupted"]
    await turn.request(id, "Go on")
    await turn.end()
    work = await team.assignment.turn()
    assert texts(work.items) == ["Paint the shed", "Go on"] and work.state == {}
    await work.complete()
    assert kinds(await team.heard()) == ["completed"]
    assert_gone(team.folder)


async def test_work_that_their_words_steered_is_handed_back_to_its_owner(team):
    await team.host.set_scope("ada", "shared")
    ask = await team.waiting()
    turn = await team.wake(SECRET, sender=NAME)
    await turn.request(ask.session_id, SECRET, answer_to=ask.id, cause=turn.items[0].id)
    await turn.end()
    work = await team.assignment.turn()
    await work.ask(f"Which {SECRET}?")
    await work.end()
    await team.heard()

    await team.host.forget(NAME)

    [notice] = await team.heard()
    assert (notice.kind, notice.root_id) == ("interrupted", ask.root_id) and await team.host.open_asks() == []
    assert_gone(team.folder)


async def test_their_answer_to_anothers_ask_goes_and_that_work_is_resumed(team):
    ask = await team.waiting()
    await team.host.answer(ask.id, SECRET, sender=NAME)
    await team.assignment.turn()

    assert (await team.host.forget(NAME)).messages == 1

    assert kinds(await team.heard()) == ["interrupted"]
    assert_gone(team.folder)


async def test_their_failed_answer_cannot_be_sent_again_and_the_ask_stays_open(team):
    ask = await team.waiting()
    team.engine.refuse_next()
    await team.host.answer(ask.id, SECRET, sender=NAME)
    await team.heard()
    [repair] = await team.host.repairs()

    await team.host.forget(NAME)

    with refused("repair-closed"):
        await team.host.retry_repair(repair.id)
    assert [each.id for each in await team.host.open_asks()] == [ask.id]
    assert_gone(team.folder)


async def test_their_answer_goes_though_someone_else_sent_it_again(team):
    ask = await team.waiting()
    team.engine.refuse_next()
    await team.host.answer(ask.id, SECRET, sender=NAME)
    await team.heard()
    await team.host.retry_repair((await team.host.repairs())[0].id, actor="operator")
    await team.assignment.turn()

    await team.host.forget(NAME)

    assert_gone(team.folder)


async def shared_assignment(team):
    """The running turn, for her, of an Assignment that has finished some work for sam."""
    await team.host.set_scope("ada", "shared")
    id, turn = await team.finished(), await team.wake(SECRET, sender=NAME)
    await turn.request(id, SECRET)
    await turn.end()
    return await team.assignment.turn()


async def test_an_assignment_goes_with_the_last_of_those_whom_it_worked_for(team):
    await shared_assignment(team)

    assert (await team.host.forget(NAME)).assignments == 0
    assert await team.heard() == []
    assert (await team.host.forget("sam")).assignments == 1

    assert await team.rows() == ()
    assert_gone(team.folder, NAME, SECRET, "(forgotten)")


async def test_what_an_assignment_says_before_it_is_cut_off_goes_too(team):
    work = await shared_assignment(team)

    at_once = team.host.forget(NAME), work.ask(f"Which {SECRET}?"), team.host.assignments("ada")
    *_, listed = await asyncio.gather(*at_once)

    assert listed.items[0].latest_report.state == "blocked" and SECRET not in str(listed)
    assert await team.heard() == await team.host.open_asks() == []
    assert_gone(team.folder)


async def test_after_a_crash_no_session_goes_on_from_a_log_that_was_to_be_wiped(team):
    work = await shared_assignment(team)
    work.state["note"] = SECRET
    await work.step()
    await team.pause()
    team.crash_after(commits=1)
    with pytest.raises(Refused):
        await team.host.forget(NAME)
    await team.restart()

    turn = await team.wake("More")
    await turn.request(work.session_id)

    assert (await team.assignment.turn()).state == {}


async def test_a_log_that_is_yet_to_be_wiped_cannot_be_inspected(team):
    work, turn, hold = await shared_assignment(team), await team.wake("More"), team.engine.hold_next()
    await turn.request(work.session_id)
    await hold.reached()
    forgetting = asyncio.create_task(team.host.forget(NAME))
    turn = await team.orchestrator.turn()

    inspecting = asyncio.create_task(turn.call(InspectAssignment(work.session_id)))
    await team.pause()
    hold.release()
    await forgetting

    assert SECRET not in str(await inspecting)


@pytest.mark.parametrize("way", ["listed", "asked"])
async def test_an_orchestrator_that_saw_their_assignment_while_it_was_shared_is_wiped(team, way):
    turn = await team.wake(SECRET, sender=NAME)
    await turn.create(SECRET)
    await turn.end()
    work = await team.assignment.turn()
    await work.report("blocked", SECRET, expects_reply=way == "asked")
    await work.end()
    await team.heard()
    await team.host.set_scope("ada", "shared")
    turn = await team.wake()
    turn.state["saw"] = str(turn.open_asks or await turn.call(ListAssignments()))
    await turn.end()
    await team.host.set_scope("ada", "conversation")

    await team.host.forget(NAME)

    assert_gone(team.folder)


async def test_a_name_is_not_taken_for_part_of_another(team):
    others = ["samuel", "sam.smith", "sam@example.org", "uncle-sam", "sam smith", "uncle sam"]
    await team.host.add_channel("general", humans=[*others, "sam"])

    await team.host.forget("sam")

    added, forgot = await team.host.audit()
    assert added.detail == f"general: {', '.join(others)}, {forgot.detail}"
