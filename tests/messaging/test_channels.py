"""Channels and DMs: who is in them, what wakes whom, and what each may read."""

import pytest

from botharness import Actor
from botharness.tools import ChannelList, ChannelRead, ChannelSend, InboxList, InboxRead, Reply, SendDm

from ..team import refused, texts
from .desk import stored


async def post(room, text, **options):
    return await room.host.post("general", text, sender="sam", **options)


async def woken(team):
    """The texts that each bot's coming turns are given."""
    heard = {}
    while not await team.orchestrator.has_no_turn():
        turn = await team.orchestrator.turn()
        heard.setdefault(turn.bot, []).extend(texts(turn.items))
        await turn.end()
    return heard


async def test_a_bot_answers_a_human_in_the_thread_of_the_message(room):
    asked = await post(room, "Who paints?", mentions=["ada"])
    turn = await room.orchestrator.turn()
    [message] = turn.items
    assert (turn.bot, message.channel, message.mentions) == ("ada", "general", ("ada",))
    assert message.actor == Actor("sam", "human")
    await turn.call(Reply(asked, "I do"))
    await turn.end()

    reply = await room.host.wait_reply(asked)
    assert (reply.text, reply.thread_id, reply.actor) == ("I do", asked, Actor("ada", "bot"))
    await post(room, "Unrelated")
    assert texts((await room.host.read_channel("general", thread_id=asked)).items) == ["Who paints?", "I do"]


async def test_a_reply_to_a_bots_message_calls_that_bot(room):
    turn = await room.wake()
    said = await turn.call(ChannelSend("general", "Shall I?"))
    await turn.end()
    await post(room, "Yes", reply_to=said.id)
    assert await woken(room) == {"ada": ["Yes"]}


async def test_bots_write_to_each_other_and_to_a_human(room):
    ada = await room.wake("Ask bob")
    await ada.call(SendDm("bob", "Which colour?"))
    await ada.end()
    bob = await room.orchestrator.turn()
    [question] = bob.items
    assert (bob.bot, question.actor, question.channel) == ("bob", Actor("ada", "bot"), None)
    await bob.call(Reply(question.id, "Blue"))
    await bob.end()
    ada = await room.orchestrator.turn()
    assert (ada.bot, texts(ada.items)) == ("ada", ["Blue"])
    await ada.call(SendDm("sam", "Bob says blue"))

    assert texts(await room.host.read_dm("ada", "sam")) == ["Ask bob", "Bob says blue"]
    assert await room.host.read_dm("bob", "sam") == []


async def test_a_dm_needs_one_known_receiver_other_than_oneself(room):
    await room.host.add_bot("ada", scope="shared")
    await room.host.add_channel("general", humans=["bob"])
    turn = await room.wake()
    for to, code in ("nobody", "not-found"), ("ada", "invalid-arguments"), ("bob", "invalid-arguments"):
        with refused(code):
            await turn.call(SendDm(to, "Hi"))
    await turn.call(SendDm("human:bob", "Hi"))
    assert texts(await room.host.read_dm("ada", "bob")) == ["Hi"]
    assert await room.orchestrator.has_no_turn()


@pytest.mark.parametrize(
    ("mode", "at_once", "at_a_mention", "later"),
    [
        ("all", ["plain"], ["called"], []),
        ("digest", [], ["plain", "called"], []),
        ("mentions", [], ["called"], []),
        (None, [], ["called"], []),
        ("silent", [], [], []),
    ],
)
async def test_each_bot_wakes_by_its_own_mode(room, mode, at_once, at_a_mention, later):
    await room.host.set_channel_mode("ada", "general", mode)
    await room.host.set_channel_mode("bob", "general", "silent")
    await post(room, "plain")
    assert texts(await room.heard()) == at_once
    await post(room, "called", mentions=["ada", "bob"])
    assert texts(await room.heard()) == at_a_mention
    await room.advance(3600)
    assert texts(await room.heard()) == later


async def test_a_digest_fires_at_five_messages(room):
    await room.host.set_channel_mode("ada", "general", "digest")
    for text in "1234":
        await post(room, text)
    assert await woken(room) == {}
    await post(room, "5")
    assert await woken(room) == {"ada": list("12345")}


async def test_a_digest_fires_30_seconds_after_its_first_message_across_a_crash(room):
    await room.host.set_channel_mode("ada", "general", "digest")
    await post(room, "1")
    await room.advance(20)
    await post(room, "2")
    await room.crash(downtime=5)
    await room.advance(4.9)
    assert await woken(room) == {}
    await room.advance(0.2)
    assert await woken(room) == {"ada": ["1", "2"]}


async def test_a_channels_mode_overrides_the_sources_wake_for_that_bot_alone(room):
    await room.host.add_channel("random", bots=["ada", "bob"], humans=["sam"])
    await room.host.set_wake("ada", "channel", "immediate")
    await room.host.set_channel_mode("ada", "random", "silent")
    await room.host.post("random", "there", sender="sam")
    await post(room, "here")
    assert await woken(room) == {"ada": ["here"]}
    await room.host.set_channel_mode("ada", "random", None)
    await room.host.post("random", "again", sender="sam")
    assert await woken(room) == {"ada": ["again"]}


async def test_a_wake_policy_replaces_every_earlier_override(room):
    await room.host.set_wake("ada", "dm", "none")
    assert await room.host.set_wake_policy("ada", channels={"general": "all"})
    assert not await room.host.set_wake_policy("ada", channels={"general": "all"})
    await post(room, "plain")
    assert await woken(room) == {"ada": ["plain"]}
    await room.send("direct")
    assert await woken(room) == {"ada": ["direct"]}


async def test_a_bots_own_message_never_wakes_it(room):
    await room.host.add_channel("general", bots=["ada", "bob"], mode="all")
    turn = await room.wake()
    await turn.call(ChannelSend("general", "Note to all", mentions=["ada"]))
    await turn.end()
    assert await woken(room) == {"bob": ["Note to all"]}


async def test_text_never_becomes_a_mention(room):
    await post(room, "@ada <at>ada</at>")
    assert await woken(room) == {}
    with refused("invalid-arguments", "'eve'"):
        await post(room, "Hi", mentions=["eve"])


async def test_a_humans_mention_steers_a_running_turn_and_other_talk_waits(room):
    await room.host.add_bot("ada", scope="shared")
    await room.host.set_channel_mode("ada", "general", "all")
    ada, bob = await room.wake(), await room.wake(bot="bob")
    await post(room, "plain")
    await bob.call(ChannelSend("general", "from bob", mentions=["ada"]))
    await post(room, "urgent", mentions=["ada"])
    assert texts(await ada.step()) == ["urgent"]
    await ada.end()
    assert texts((await room.orchestrator.turn()).items) == ["plain", "from bob"]


async def test_a_mention_with_no_further_step_starts_the_next_turn(room):
    await room.host.add_bot("ada", scope="shared")
    turn = await room.wake()
    await post(room, "urgent", mentions=["ada"])
    await turn.end()
    assert await woken(room) == {"ada": ["urgent"]}


async def test_a_message_to_many_bots_is_stored_once_with_its_admissions(room):
    await post(room, "To both", mentions=["ada", "bob"])
    await room.crash()
    assert stored(room, "SELECT count() FROM events WHERE text = 'To both'") == [(1,)]
    assert await woken(room) == {"ada": ["To both"], "bob": ["To both"]}


async def test_a_bot_reads_and_posts_only_where_it_is_a_member(room):
    await room.host.add_bot("ada", scope="shared")
    await room.host.add_channel("private", bots=["bob"], humans=["sam"])
    secret = await room.host.post("private", "Secret", sender="sam")
    [message] = (await room.host.read_channel("private")).items
    turn = await room.wake()

    assert [channel.name for channel in (await turn.call(ChannelList())).items] == ["general"]
    for name in "private", message.conversation_id, "no-such":
        for tool in ChannelRead(name), ChannelSend(name, "Hi"):
            with refused("not-found"):
                await turn.call(tool)
    for tool in InboxRead(secret), Reply(secret, "Hi"):
        with refused("not-found"):
            await turn.call(tool)
    assert (await turn.call(ChannelRead("general", thread_id=secret))).items == ()
    assert texts((await room.host.read_channel("private")).items) == ["Secret"]


async def test_a_bot_cannot_read_another_bots_dms_or_inbox(room):
    await room.host.add_bot("ada", scope="shared")
    secret = await room.send("Secret", bot="bob")
    [message] = await room.heard()
    turn = await room.wake()
    for tool in ChannelRead(message.conversation_id), ChannelSend(message.conversation_id, "Hi"), InboxRead(secret):
        with refused("not-found"):
            await turn.call(tool)
    assert [entry.id for entry in (await turn.call(InboxList())).items] == [turn.items[0].id]


async def test_a_bot_that_has_left_neither_reads_posts_nor_hears(room):
    asked = await post(room, "Hi", mentions=["ada"])
    turn = await room.orchestrator.turn()
    await room.host.leave_channel("general", bots=["ada"])
    with refused("not-a-member"):
        await turn.call(Reply(asked, "Bye"))
    for tool in ChannelRead("general"), ChannelSend("general", "Bye"):
        with refused("not-found"):
            await turn.call(tool)
    await room.host.edit_message(asked, "Now that ada is gone", sender="sam")
    assert (await turn.call_json("inbox_read", {"id": asked})).get("text") != "Now that ada is gone"
    await turn.end()
    assert await woken(room) == {}


async def test_a_human_posts_only_as_a_member(room):
    with refused("not-a-member"):
        await room.host.post("general", "Hi", sender="eve")
    await room.host.leave_channel("general", humans=["sam"])
    with refused("not-a-member"):
        await post(room, "Hi")
    assert [(c.name, set(c.bots), c.humans) for c in await room.host.channels()] == [("general", {"ada", "bob"}, ())]


async def test_viewing_a_channel_is_not_observation_and_a_bots_read_is(room):
    await room.host.add_bot("ada", scope="shared")
    await room.host.add_channel("general", bots=["ada", "bob"], mode="digest")
    await post(room, "News")
    await room.host.read_channel("general")
    ada = await room.wake()  # A digest rides along with any wake, so the second one comes after it.
    await post(room, "More news")
    assert texts((await ada.call(ChannelRead("general"))).items) == ["News", "More news"]
    await ada.end()
    await room.advance(60)
    assert await woken(room) == {"bob": ["News", "More news"]}


async def test_chatter_that_wakes_nobody_does_not_bury_the_inbox(room):
    await room.host.add_bot("ada", scope="shared")
    for number in range(30):
        await post(room, f"Chatter {number}")
    turn = await room.wake("Work")
    await turn.call(ChannelRead("general", limit=50))
    assert [entry.id for entry in (await turn.call(InboxList())).items] == [turn.items[0].id]


async def test_a_channel_is_paged_back_in_time_with_nothing_lost(room):
    for number in range(7):
        await post(room, str(number))
    pages = [await room.host.read_channel("general", limit=3)]
    await post(room, "late")
    while pages[-1].cursor:
        pages.append(await room.host.read_channel("general", limit=3, cursor=pages[-1].cursor))
    assert [texts(page.items) for page in pages] == [list("456"), list("123"), ["0"]]


async def test_a_long_message_is_cut_in_a_read_and_can_be_paged_whole(room):
    await room.host.add_bot("ada", scope="shared")
    long = await post(room, "界" * 3000)
    turn = await room.wake()
    [line] = (await turn.call(ChannelRead("general"))).items
    assert (line.cut, len(line.text)) == (True, 2000)
    assert (await turn.call(InboxRead(long))).text == "界" * 3000


async def test_an_assignment_reads_only_the_thread_that_its_work_came_from(room):
    first = await post(room, "The shed is red")
    await post(room, "Elsewhere")
    await post(room, "Paint it", reply_to=first, mentions=["ada"])
    turn = await room.orchestrator.turn()
    await turn.create("With", read_channel=True)
    reader = await room.assignment.turn()
    await turn.create("Without")
    other = await room.assignment.turn()

    assert texts((await reader.call(ChannelRead())).items) == ["The shed is red", "Paint it"]
    with refused("invalid-arguments"):
        await reader.call(ChannelRead("general"))
    for work, tool in (other, ChannelRead()), (reader, ChannelSend("general", "Hi")), (reader, SendDm("sam", "Hi")):
        with refused("out-of-scope"):
            await work.call(tool)
    await room.host.leave_channel("general", bots=["ada"])
    with refused("not-found"):
        await reader.call(ChannelRead())


async def test_a_posts_key_belongs_to_its_sender_and_its_whole_content(room):
    await room.host.add_channel("general", humans=["kim"])
    first = await post(room, "Hi", idempotency_key="k")
    assert await post(room, "Hi", idempotency_key="k") == first
    assert await room.host.post("general", "Hi", sender="kim", idempotency_key="k") != first
    for other in {"mentions": ["ada"]}, {"reply_to": first}:
        with refused("idempotency-conflict"):
            await post(room, "Hi", idempotency_key="k", **other)


async def test_a_recovery_turn_posts_nothing_twice(room):
    await room.send()
    for _ in range(2):
        turn = await room.orchestrator.turn()
        await turn.call(ChannelSend("general", "Starting"))
        await turn.call(SendDm("sam", "On it"))
        await room.crash()
    assert texts((await room.host.read_channel("general")).items) == ["Starting"]
    assert texts(await room.host.read_dm("ada", "sam")) == ["Paint the shed", "On it"]
