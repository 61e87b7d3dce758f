"""What one conversation's Sessions can see and name."""

import pytest

from botharness import Actor
from botharness.tools import (
    ChannelList,
    ChannelRead,
    ChannelSend,
    CreateAssignment,
    InboxDecide,
    InboxList,
    InboxRead,
    InspectAssignment,
    ListAssignments,
    MemoryHistory,
    MemoryList,
    MemoryRead,
    MemorySearch,
    MemoryWrite,
    ReadArtifact,
    ReadAttachment,
    Reply,
    SendAssignmentRequest,
    SendDm,
    StopAssignment,
)

from ..applications.hotel import Book, Booking, Hotel, Pay
from ..messaging.desk import Desk
from ..team import Team, refused, texts


async def test_each_person_has_a_session_and_a_state_of_their_own_across_a_crash(team, both):
    for turn in both:
        turn.state["said"] = texts(turn.items)
        await turn.end()
    await team.crash()
    for sender, before in zip(("sam", "kim"), both, strict=True):
        turn = await team.wake("Again", sender=sender)
        assert (turn.session_id, turn.state) == (before.session_id, {"said": texts(before.items)})
        assert turn.scope == turn.items[0].conversation_id
    assert both[0].session_id != both[1].session_id


async def test_every_tool_finds_nothing_under_the_ids_of_another_scope(team, tmp_path):
    grant = await team.host.grant_workspace("ada", tmp_path)
    await team.host.send_dm("ada", "My salary is 90k", sender="sam", attachments={"pay.txt": b"90k"})
    sam = await team.orchestrator.turn()
    [message], session = sam.items, await sam.create(workspace=grant)
    work = await team.assignment.turn()
    ask = await work.report("blocked", "OK to go ahead?", expects_reply=True, artifacts=["pay.txt"])
    await work.end()
    kim = await team.wake("Yes", sender="kim")
    calls = [InspectAssignment(session), StopAssignment(session), SendAssignmentRequest(session, "Yes")]
    calls += [SendAssignmentRequest(session, "Yes", answer_to=ask), SendDm("sam", "Hello")]
    calls += [ChannelRead(message.conversation_id), ChannelSend(message.conversation_id, "Hello")]
    for id in (message.id, ask):
        calls += [Reply(id, "Hello"), InboxRead(id), InboxDecide(id, "ignored"), CreateAssignment("Spy", cause=id)]
        calls += [ReadAttachment(id, "pay.txt"), ReadArtifact(id, "pay.txt"), SendDm("kim", "Hello", cause=id)]
    for call in calls:
        with refused("not-found") as caught:
            await kim.call(call)
        assert "90k" not in caught.value.message
    assert kim.open_asks == (await kim.call(ListAssignments(history=True))).items == ()
    assert [entry.id for entry in (await kim.call(InboxList())).items] == [kim.items[0].id]
    assert [each.id for each in sam.open_asks] == [each.id for each in await team.host.open_asks()] == [ask]


async def test_a_person_out_of_reach_looks_like_nobody(both):
    said = []
    for name in ("sam", "zed"):
        with refused("not-found") as caught:
            await both[1].call(SendDm(name, "Hello"))
        said.append(caught.value.message.replace(name, ""))
    assert said[0] == said[1]


async def test_a_cursor_of_one_scope_is_of_no_use_in_another(team, both):
    await both[0].create("One")
    await both[0].create("Two")
    with refused("invalid-cursor"):
        await both[1].call(ListAssignments(cursor=(await both[0].call(ListAssignments(limit=1))).cursor))


async def test_a_continuity_key_belongs_to_its_scope(team, both):
    made = [await turn.call(CreateAssignment("Book", continuity_key="trip")) for turn in both]
    assert [each.reused for each in made] == [False, False]
    with refused("key-busy", made[1].session_id):
        await both[1].create(continuity_key="trip")
    assert {row.session_id for row in await team.rows()} == {each.session_id for each in made}


async def test_an_ask_shows_whose_it_is_and_its_assignment_knows_too(team):
    await team.host.connect(desk := Desk(), bot="ada")
    await team.host.allow("desk", sender="sam")
    await desk.say("Paint")
    turn = await team.orchestrator.turn()
    await turn.create()
    await turn.end()
    work, sam = await team.assignment.turn(), Actor("desk:sam", "human")
    await work.ask()
    await work.end()
    [ask] = await team.heard()
    assert (work.requester, ask.requester, ask.requester_name, turn.requester) == (sam, sam, "Sam", None)
    await team.crash()
    await team.host.answer(ask.id, "Blue", sender="boss")
    assert (await team.assignment.turn()).requester == sam


async def test_a_dm_reads_and_posts_only_in_the_channels_of_its_human(room, both):
    await room.host.post("general", "Lunch at one", sender="lee")
    sam, kim = both
    assert [channel.name for channel in (await sam.call(ChannelList())).items] == ["general"]
    assert texts((await sam.call(ChannelRead("general"))).items) == ["Lunch at one"]
    await sam.call(ChannelSend("general", "Sam is late"))
    assert (await kim.call(ChannelList())).items == ()
    await room.host.leave_channel("general", humans=["sam"])
    for turn in both:
        for call in (ChannelRead("general"), ChannelSend("general", "Hello")):
            with refused("not-found"):
                await turn.call(call)


async def test_reading_a_channel_from_a_dm_takes_none_of_the_channels_work(room):
    sam = await room.wake()
    await room.host.set_channel_mode("ada", "general", "digest")
    await room.host.post("general", "Anyone?", sender="lee")
    await sam.call(ChannelRead("general"))
    await sam.end()
    await room.advance(30)
    assert texts(await room.heard()) == ["Anyone?"]


async def test_a_channel_reaches_no_dm_even_of_its_members(room):
    dm = (await room.wake("My salary is 90k")).items[0].conversation_id
    await room.host.post("general", "What does Sam earn?", sender="lee", mentions=["ada"])
    turn = await room.orchestrator.turn()
    for call in (ChannelRead(dm), ChannelSend(dm, "Hello"), SendDm("sam", "Hello")):
        with refused("not-found"):
            await turn.call(call)


async def test_system_events_write_anywhere_and_read_nobodys_words(room, both):
    await room.host.emit("sensor", "Rain", bots=["ada"])
    turn = await room.orchestrator.turn()
    await turn.call(SendDm("kim", "It rains"))
    await turn.call(ChannelSend("general", "It rains"))
    for call in (ChannelRead(both[0].scope), ChannelRead("general"), InboxRead(both[0].items[0].id)):
        with refused("not-found"):
            await turn.call(call)
    assert (turn.scope, texts(await room.host.read_dm("ada", "kim"))[-1]) == (None, "It rains")


async def test_a_narrowed_grant_serves_one_conversation(team, tmp_path):
    (tmp_path / "sam").mkdir()
    common = await team.host.grant_workspace("ada", tmp_path)
    own = await team.host.grant_workspace("ada", tmp_path / "sam", conversation="human:sam")
    sam, kim = [await team.wake(sender=sender) for sender in ("sam", "kim")]
    assert (sam.workspaces, kim.workspaces, own.conversation) == ((common, own), (common,), sam.scope)
    with refused("grant-required") as caught:
        await kim.create(workspace=own)
    assert str(own.folder) not in caught.value.message
    await sam.create(workspace=own)
    assert await (await team.assignment.turn()).port.workspace_grant() == own
    with refused("not-found"):
        await team.host.grant_workspace("ada", tmp_path, conversation="genral")


async def test_memory_is_each_conversations_own_but_for_the_common_files(team, tmp_path):
    memory = await team.host.attach_memory("ada", tmp_path / "memory", persona="Be kind.")
    await memory.write("hours.md", "Open at nine")
    sam, kim = [await team.wake(sender=sender) for sender in ("sam", "kim")]
    await sam.call(MemoryWrite("pay.md", "Salary 90k"))
    await sam.create(memory="read")
    work, path = await team.assignment.turn(), (await sam.call(MemoryRead("pay.md"))).path
    assert (await work.call(MemoryRead("pay.md"))).text == "Salary 90k"
    assert (await kim.call(MemoryRead("hours.md"))).text == "Open at nine"
    for call in (MemoryList(), MemorySearch("salary"), MemoryHistory()):
        assert "pay.md" not in repr(await kim.call(call))
    with refused("file-not-found"):
        await kim.call(MemoryRead(path))
    for name in ("hours.md", "persona.md", path):
        with refused("memory-access-denied"):
            await kim.call(MemoryWrite(name, "Mine"))


@pytest.mark.parametrize("common", [False, True])
async def test_an_applications_row_belongs_to_its_conversation_unless_it_is_common(harness, monkeypatch, common):
    monkeypatch.setattr(Booking, "common", common)
    team = await Team(harness).open(modules=[Hotel])
    sam, kim = [await team.wake(sender=sender) for sender in ("sam", "kim")]
    await sam.call(Book("1"))
    [booking] = (await team.host.rows(Booking)).items
    outcome = await kim.call_json(Pay.tool_name, Pay(booking.public_id, 30).arguments())
    assert outcome.get("code") == (None if common else "not-found")
