"""Shared bots, and changing a bot's scope."""

import pytest

from botharness.tools import CreateAssignment, InboxRead, InspectAssignment, ListAssignments, Reply

from ..operations.stage import problems
from ..team import refused, texts


@pytest.fixture
async def shared(team):
    await team.host.set_scope("ada", "shared")
    return team


async def crowded_turn(team):
    """A shared bot's turn that holds a message of Sam's and one of Kim's."""
    turn = await team.wake("My salary is 90k")
    await team.send("Paint the fence", sender="kim")
    return turn, turn.items[0], (await turn.step())[0]


async def turns_by_sender(team):
    await team.pause()
    turns = [await team.orchestrator.turn() for _ in range(2)]
    return {turn.items[0].sender: turn for turn in turns}


async def test_adding_a_bot_again_keeps_its_scope_unless_one_is_named(shared):
    await shared.host.add_bot("ada")
    assert not await shared.host.set_scope("ada", "shared")
    await shared.host.add_bot("ada", scope="conversation")
    assert not await shared.host.set_scope("ada", "conversation")
    with refused("invalid-arguments", "conversation, shared"):
        await shared.host.add_bot("ada", scope="private")


@pytest.mark.parametrize("crashes", [False, True])
async def test_an_open_turn_is_split_and_each_part_knows_only_its_own_calls(shared, crashes):
    turn, sams, kims = await crowded_turn(shared)
    turn.state["secret"] = sams.text
    await turn.call(Reply(sams.id, "Noted: 90k"))
    made = await turn.call(CreateAssignment("Fence", cause=kims.id))
    assert await shared.host.set_scope("ada", "conversation")
    if crashes:
        await shared.crash()
    turns = await turns_by_sender(shared)
    kim = turns["kim"]
    assert (texts(kim.items), kim.state, [call.tool for call in kim.committed]) == (
        [kims.text],
        {},
        ["create_assignment"],
    )
    assert await kim.call(CreateAssignment("Fence", cause=kims.id)) == made
    await turns["sam"].call(Reply(sams.id, "Noted: 90k"))
    assert texts(await shared.host.read_dm("ada", "sam")) == [sams.text, "Noted: 90k"]
    assert len(await shared.rows()) == 1 and problems(shared.folder) == {}


async def test_an_open_ask_goes_to_its_own_person_who_can_finish_the_work(shared):
    ask = await shared.waiting()
    await shared.host.set_scope("ada", "conversation")
    kim, sam = await shared.wake(sender="kim"), await shared.wake("Blue")
    assert (kim.open_asks, sam.open_asks) == ((), (ask,))
    await sam.answer(ask)
    await sam.end()
    await (await shared.assignment.turn()).complete("Painted")
    await (await shared.orchestrator.turn()).call(Reply(ask.root_id, "Painted"))
    assert (await shared.host.wait_reply(ask.root_id)).text == "Painted"


async def test_the_scope_of_system_events_inherits_nothing_of_the_shared_one(shared):
    await shared.finished()
    old = await shared.wake("My salary is 90k")
    await old.end()
    await shared.host.set_scope("ada", "conversation")
    await shared.host.emit("sensor", "Rain", bots=["ada"])
    turn = await shared.orchestrator.turn()
    assert turn.session_id != old.session_id
    assert (await turn.call(ListAssignments(history=True))).items == ()
    with refused("not-found"):
        await turn.call(InboxRead(old.items[0].id))


async def test_a_running_assignment_keeps_its_narrowed_grant_until_that_is_revoked(shared, tmp_path):
    grant = await shared.host.grant_workspace("ada", tmp_path, conversation="human:sam")
    work = await shared.working(workspace=grant)
    await shared.host.set_scope("ada", "conversation")
    assert await work.port.workspace_grant() == grant
    await shared.host.revoke_workspace(grant.id)
    assert await work.port.workspace_grant() is None


async def test_an_assignment_that_served_two_people_is_shown_to_neither(shared):
    session = await shared.finished("My salary is 90k", continuity_key="pay")
    kim = await shared.wake(sender="kim")
    assert await kim.create("My salary is 40k", continuity_key="pay") == session
    await kim.end()
    await (await shared.assignment.turn()).complete()
    await shared.heard()
    await shared.host.set_scope("ada", "conversation")
    for sender in ("sam", "kim"):
        turn = await shared.wake(sender=sender)
        assert (await turn.call(ListAssignments(history=True))).items == ()
        with refused("not-found"):
            await turn.call(InspectAssignment(session))
        assert await turn.create(continuity_key="pay") != session
    assert problems(shared.folder) == {}
    await shared.host.set_scope("ada", "shared")
    assert (await (await shared.orchestrator.turn()).call(InspectAssignment(session))).assignment.session_id == session


async def test_an_assignment_that_has_work_of_two_people_finishes_each_for_its_own(shared):
    work, kim = await shared.working(), await shared.wake(sender="kim")
    await kim.request(work.session_id, "The fence too")
    await kim.end()
    await shared.host.set_scope("ada", "conversation")
    await work.complete("Shed painted")
    work = await shared.assignment.turn()
    await work.ask()
    await work.end()
    await shared.pause()
    turns = [await shared.orchestrator.turn() for _ in range(2)]
    sams, kims = sorted(turns, key=lambda turn: texts(turn.items))
    assert (texts(sams.items), sams.open_asks, kims.open_asks) == (["Shed painted"], (), kims.items)
    assert (await sams.call(ListAssignments())).items == ()
    await kims.answer(kims.items[0])
    await kims.end()
    work = await shared.assignment.turn()
    assert work.scope == kims.scope
    await work.complete("Fence painted")
    assert texts(await shared.heard()) == ["Fence painted"] and problems(shared.folder) == {}


async def test_an_assignment_that_served_two_people_is_resumed_only_on_a_notice(shared):
    session = await shared.finished()
    kim = await shared.wake(sender="kim")
    await kim.request(session, "The fence too")
    await kim.end()
    await shared.assignment.turn()
    await shared.host.set_scope("ada", "conversation")
    await shared.crash()
    told = await shared.orchestrator.turn()
    [notice] = told.items
    await told.request(session, "Go on")
    await told.end()
    await (await shared.assignment.turn()).complete("Fence painted")
    later = await shared.orchestrator.turn()
    assert (later.session_id, later.items[0].root_id) == (told.session_id, kim.items[0].id)
    with refused("not-found"):
        await later.request(session, "What did Sam ask?", cause=notice.id)


async def test_becoming_shared_keeps_both_holders_of_one_key(team, both):
    older, newer = [await turn.create(continuity_key="trip") for turn in both]
    await team.host.set_scope("ada", "shared")
    assert {row.session_id: row.continuity_key for row in await team.rows()} == {older: f"trip@{older}", newer: "trip"}
    assert {item.sender for item in await team.heard()} == {"sam", "kim"}
    assert problems(team.folder) == {}


async def test_a_renewal_reaches_every_scope_once(team, both):
    for turn in both:
        await turn.end()
    await team.host.update_bot("ada", instructions="Be brief.", model=None)
    await team.restart()
    sessions = []
    for sender in ("sam", "kim", "sam"):
        sessions.append((turn := await team.wake(sender=sender)).session)
        await turn.end()
    assert {session.instructions for session in sessions} == {"Be brief."}
    assert sessions[0].session_id == sessions[2].session_id not in {turn.session_id for turn in both}
