"""Edits and recalls, from a provider and from the profile's own Humans."""

from itertools import permutations

import pytest

from botharness import Message, Revision
from botharness.providers.protocol import ReplyRoute, SendRefused
from botharness.tools import ChannelRead, InboxRead, Reply

from ..team import refused, texts
from .desk import stored


async def test_an_edit_before_observation_updates_the_one_unit(office, desk):
    await office.host.add_bot("ada", scope="shared")
    busy = await office.wake()
    await desk.edit(await desk.say("Paint it red"), "Paint it blue")
    await busy.end()
    [message] = await office.heard()
    assert (type(message), message.text, message.revised) == (Message, "Paint it blue", "edit")
    assert stored(office, "SELECT kind, text FROM events WHERE text LIKE 'Paint it%'") == [
        ("message", "Paint it red"),
        ("revision", "Paint it blue"),
    ]


@pytest.mark.parametrize("turn_has_ended", [False, True])
async def test_an_edit_after_observation_is_new_attention_once(office, desk, turn_has_ended):
    said = await desk.say("Paint it red", thread_id="t1")
    first = await office.orchestrator.turn()
    if turn_has_ended:
        await first.end()
    for _ in range(2):
        await desk.edit(said, "Paint it blue")
    if not turn_has_ended:
        await first.end()

    turn = await office.orchestrator.turn()
    [edit] = turn.items
    assert (type(edit), edit.kind, edit.text, edit.message_id) == (Revision, "edit", "Paint it blue", first.items[0].id)
    await turn.call(Reply(edit.id, "Blue, then"))
    await turn.end()
    assert [sent.route for sent in desk.posted] == [ReplyRoute("c1", "t1", said)]
    await office.crash()
    await desk.edit(said, "Paint it blue")
    assert await office.heard() == []


async def test_a_recall_before_observation_wakes_nobody_and_cannot_be_read(office, desk):
    await office.host.add_bot("ada", scope="shared")
    busy = await office.wake()
    await desk.recall(await desk.say("My password"))
    [line] = (await busy.call(ChannelRead("desk:c1"))).items
    assert (line.text, line.revised) == ("", "recall")
    assert not (await busy.call_json("inbox_read", {"id": line.id})).get("text")
    await busy.end()
    assert await office.heard() == []


async def test_a_recall_after_observation_is_new_attention(office, desk):
    said = await desk.say()
    [message] = await office.heard()
    await desk.recall(said)
    await desk.recall(said)
    [recall] = await office.heard()
    assert (recall.kind, recall.message_id) == ("recall", message.id)


async def test_a_recall_of_an_edit_that_was_never_observed_hides_that_edit(office, desk):
    said = await desk.say()
    busy = await office.orchestrator.turn()
    await desk.edit(said, "My password")
    await desk.recall(said)
    await busy.end()
    assert [(item.kind, item.text) for item in await office.heard()] == [("recall", "")]


async def test_edits_that_wait_together_are_one_unit_with_the_latest_text(office, desk):
    said, now = await desk.say("v0"), office.clock.now()
    busy = await office.orchestrator.turn()
    for number in 1, 2, 3:
        await desk.edit(said, f"v{number}", at=now + number)
    await busy.end()
    assert texts(await office.heard()) == ["v3"]


@pytest.mark.parametrize("order", list(permutations([0, 1, 2])), ids=str)
async def test_the_latest_edit_stands_in_whatever_order_they_come(office, desk, order):
    await office.host.add_bot("ada", scope="shared")
    busy, now = await office.wake(), office.clock.now()
    for number in order:
        await (desk.edit("m", f"v{number}", at=now + number) if number else desk.say("v0", id="m", at=now))
    await busy.end()
    assert texts(await office.heard()) == ["v2"]
    assert texts((await office.host.read_channel("desk:c1", bot="ada")).items) == ["v2"]


async def test_revisions_that_come_before_their_message_survive_a_crash(office, desk):
    await desk.edit("a", "Edited")
    await desk.recall("b")
    await office.crash(downtime=3600)
    await desk.say("Original", id="a")
    await desk.say("Recalled", id="b")
    assert texts(await office.heard()) == ["Edited"]


async def test_an_edit_does_not_bring_a_recalled_message_back(office, desk):
    await desk.recall("m")
    await desk.say(id="m")
    await desk.edit("m", "Back again", at=office.clock.now() + 5)
    assert await office.heard() == []
    assert texts((await office.host.read_channel("desk:c1", bot="ada")).items) == [""]


async def test_an_edit_that_adds_a_mention_wakes_the_bot(office, desk):
    said = await desk.say("Anyone?", direct=False)
    await desk.edit(said, "Anyone at all?")
    assert await office.heard() == []
    await desk.edit(said, "@Ada?", mentioned=True, at=office.clock.now() + 1)
    assert texts(await office.heard()) == ["@Ada?"]


async def test_a_reply_made_after_the_recall_is_cancelled(office, desk):
    said = await desk.say()
    turn = await office.orchestrator.turn()
    await desk.recall(said)
    await turn.call(Reply(turn.items[0].id, "Too late"))
    await turn.end()
    assert (await office.states("outbox"), desk.attempts) == (["cancelled"], [])


async def test_a_queued_reply_is_cancelled_by_a_recall_and_the_next_goes_on(office, desk):
    desk.script["c1"].append(SendRefused("Busy", temporary=True, retry_after=10))
    recalled = await desk.say("One")
    for text in "Two", None:
        turn = await office.orchestrator.turn()
        await turn.call(Reply(turn.items[0].id, f"Re: {turn.items[0].text}"))
        await turn.end()
        await (desk.say(text) if text else desk.recall(recalled))
    await office.heard()
    await office.advance(10)
    assert texts(desk.posted) == ["Re: Two"]


async def test_a_human_edits_and_recalls_only_their_own_message(team):
    sent = await team.send("Red")
    turn = await team.orchestrator.turn()
    with refused("not-the-author"):
        await team.host.edit_message(sent, "Green", sender="eve")
    await team.host.edit_message(sent, "Blue", sender="sam")
    assert texts(await team.host.read_dm("ada", "sam")) == ["Blue"]
    assert (await turn.call(InboxRead(sent))).text == "Blue"
    await team.host.recall_message(sent, sender="sam")
    with refused("recalled"):
        await team.host.edit_message(sent, "Again", sender="sam")
    assert [(m.text, m.revised) for m in await team.host.read_dm("ada", "sam")] == [("", "recall")]


async def test_waiting_for_a_reply_to_a_message_recalled_unseen_is_refused(team):
    await team.wake()
    sent = await team.send("Never mind")
    await team.host.recall_message(sent, sender="sam")
    with refused("ignored"):
        await team.host.wait_reply(sent)


async def test_one_edit_is_an_update_for_one_bot_and_news_for_another(room):
    await room.host.set_channel_mode("bob", "general", "digest")
    said = await room.host.post("general", "Red", sender="sam", mentions=["ada"])
    await room.heard()
    await room.host.edit_message(said, "Blue", sender="sam")
    assert [type(item) for item in await room.heard()] == [Revision]
    await room.advance(30)
    assert [(type(item), item.text) for item in await room.heard()] == [(Message, "Blue")]


async def test_a_recall_also_withdraws_the_message_from_a_bot_that_has_since_left(room):
    await room.host.set_channel_mode("ada", "general", "digest")
    said = await room.host.post("general", "My password", sender="sam")
    await room.host.leave_channel("general", bots=["ada"])
    await room.host.recall_message(said, sender="sam")
    await room.advance(30)
    assert await room.heard() == []
