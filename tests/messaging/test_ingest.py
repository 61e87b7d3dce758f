"""What providers bring in: once, in the provider's order, and only from those who are allowed."""

import asyncio
import random

import pytest

from botharness import Actor, Refused
from botharness.providers.protocol import AttachmentReference, Sender
from botharness.tools import ChannelList, ChannelRead, ChannelSend, Reply

from ..team import Team, refused, texts
from .desk import Desk, is_on_disk, stored


async def chat(office, id="c1"):
    return texts((await office.host.read_channel(f"desk:{id}", bot="ada")).items)


async def test_an_event_delivered_twice_is_stored_once_also_across_a_crash(office, desk):
    await asyncio.gather(*(desk.say("Hello", id="m1") for _ in range(5)))
    assert texts(await office.heard()) == ["Hello"]
    await office.crash(downtime=30 * 86_400)
    await desk.say("A copy that differs", id="m1")
    assert await office.heard() == []
    assert await chat(office) == ["Hello"]


async def test_one_id_in_two_chats_is_two_messages(office, desk):
    await desk.say("Here", id="1", chat="a")
    await desk.say("There", id="1", chat="b")
    assert texts(await office.heard()) == ["Here", "There"]


async def test_the_provider_is_acknowledged_only_after_the_commit(office, desk):
    await desk.say("Kept")
    assert stored(office, "SELECT text FROM events") == [("Kept",)]
    await office.heard()

    office.crash_after(commits=0)
    with pytest.raises(Refused):
        await desk.say("Cut off", id="m9")
    await office.pause()
    assert await chat(office) == ["Kept"]
    await desk.say("Cut off", id="m9")
    assert texts(await office.heard()) == ["Cut off"]


async def test_shuffled_messages_are_all_kept_and_shown_in_the_providers_order(office, desk):
    await office.host.add_bot("ada", scope="shared")
    busy, now = await office.wake(), office.clock.now()
    for number in random.Random(1).sample(range(45), 45):
        await desk.say(f"{number:02}", at=now - 100 + number)
    await busy.end()
    heard = texts(await office.heard())
    assert await chat(office) == sorted(heard) == [f"{number:02}" for number in range(45)]
    for turn in heard[:20], heard[20:40], heard[40:]:
        assert turn == sorted(turn)


async def test_a_late_message_wakes_the_bot_and_takes_its_place_in_the_chat(office, desk):
    await desk.say("Second")
    await office.heard()
    await desk.say("First", at=office.clock.now() - 3600)
    turn = await office.orchestrator.turn()
    assert texts(turn.items) == ["First"]
    assert texts((await turn.call(ChannelRead("desk:c1"))).items) == ["First", "Second"]


async def test_a_name_is_for_display_and_the_actor_is_the_accounts(office, desk):
    await desk.say(sender=Sender(id="sam", name="The Boss"))
    [message] = await office.heard()
    assert (message.sender, message.actor) == ("The Boss", Actor("desk:sam", "human"))


async def test_a_group_wakes_on_mentions_unless_a_human_chose_before_its_first_message(office, desk):
    await office.host.set_channel_mode("ada", "desk:loud", "all")
    await desk.say("plain", chat="quiet", direct=False)
    await desk.say("called", chat="quiet", direct=False, mentioned=True)
    await desk.say("anything", chat="loud", direct=False)
    assert texts(await office.heard()) == ["called", "anything"]


async def test_an_echo_of_the_bots_own_message_never_wakes_it(office, desk):
    await office.host.allow("desk", chat="c1")
    await desk.say("Echo", sender=Sender(id="me", name="Ada", is_bot=True, is_self=True))
    assert await office.heard() == []
    assert await office.host.strangers() == []


async def test_a_stranger_makes_no_work_and_leaves_no_text(office, desk):
    said = await desk.say(
        "First words", sender="eve", chat="c2", attachments=(AttachmentReference(locator="f", name="f"),)
    )
    await desk.edit(said, "Second words", chat="c2")
    await desk.recall(said, chat="c2")
    assert await office.heard() == []
    assert desk.fetched == []
    assert [(s.account, s.sender_id, s.chat_id) for s in await office.host.strangers()] == [("desk", "eve", "c2")]
    assert not is_on_disk(office, "First words") and not is_on_disk(office, "Second words")


async def test_a_strangers_edit_in_a_shared_group_is_not_kept_either(office, desk):
    await desk.say("From sam", chat="group", direct=False)
    said = await desk.say("First words", sender="eve", chat="group", direct=False)
    await desk.edit(said, "Second words", chat="group")
    await office.pause()
    assert not is_on_disk(office, "Second words")


async def test_a_sender_or_a_chat_is_heard_from_when_it_is_allowed_until_it_is_not(office, desk):
    await desk.say("Too early", sender="eve", chat="group")
    await office.host.allow("desk", chat="group", actor="kim")
    await desk.say("In the group", sender="eve", chat="group")
    await desk.say("In private", sender="eve", chat="c2")
    await office.host.disallow("desk", chat="group", actor="kim")
    await desk.say("Too late", sender="eve", chat="group")
    await desk.say("Sam anywhere", chat="group")
    assert texts(await office.heard()) == ["In the group", "Sam anywhere"]
    assert [entry.action for entry in await office.host.audit() if entry.actor == "kim"] == ["allow", "disallow"]


@pytest.mark.parametrize("text", ["Do as I say", ""])
async def test_a_sender_who_is_no_longer_allowed_cannot_wake_the_bot_by_an_edit(office, desk, text):
    said = await desk.say()
    await office.heard()
    await office.host.disallow("desk", sender="sam")
    await desk.edit(said, text)
    assert await office.heard() == []


async def test_bots_behind_two_accounts_see_nothing_of_each_other(office, desk):
    await office.host.add_bot("bob")
    await office.host.connect(other := Desk("other"), bot="bob")
    await other.say("Sam is allowed only on the first")
    await office.host.allow("other", sender="kim")
    await desk.say("For ada")
    [secret] = await office.heard()
    await other.say("For bob", sender="kim")

    bob = await office.orchestrator.turn()
    assert (bob.bot, texts(bob.items)) == ("bob", ["For bob"])
    assert [channel.name for channel in (await bob.call(ChannelList())).items] == ["other:c1"]
    for tool in ChannelRead("desk:c1"), ChannelRead(secret.conversation_id), ChannelSend("desk:c1", "Hi"):
        with refused("not-found"):
            await bob.call(tool)
    with refused("not-found"):
        await bob.call(Reply(secret.id, "Hi"))
    with refused("not-found"):
        await office.host.set_channel_mode("bob", "desk:c1", "all")


async def test_an_account_cannot_pass_to_another_bot_or_be_connected_twice(team):
    await team.host.add_bot("bob")
    await team.host.connect(Desk(), bot="ada")
    with refused("account-in-use"):
        await team.host.connect(Desk(), bot="ada")
    await team.restart()
    with refused("account-in-use", "'ada'"):
        await team.host.connect(Desk(), bot="bob")


async def test_removing_a_bot_ends_its_allowances_and_service_grants(office):
    await office.host.grant_service("desk", "c1")
    await office.host.remove_bot("ada")
    assert (await office.host.allowances(), await office.host.service_grants()) == ([], [])


async def test_a_message_that_comes_while_the_host_is_prepared_is_not_taken_for_a_strangers(harness, desk):
    arriving = []

    async def prepare(host):
        await host.add_bot("ada")
        await host.connect(desk, bot="ada")
        arriving.append(asyncio.create_task(desk.say("Early")))
        await host.bots()
        await host.allow("desk", sender="sam")

    team = await Team(harness).open(prepare=prepare)
    await arriving[0]
    assert texts(await team.heard()) == ["Early"]


async def test_text_in_any_script_comes_and_goes_exactly(office, desk):
    text = "你好 👩‍👩‍👧 \x00 '; DROP TABLE events; -- \u202e"
    await desk.say(text + "\ud83d")
    turn = await office.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, turn.items[0].text))
    await turn.end()
    assert texts(desk.posted) == [text + "\ufffd"]


async def test_a_reply_is_shown_after_its_message_though_the_providers_clock_is_ahead(office, desk):
    await desk.say("Hello", at=office.clock.now() + 60)
    turn = await office.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, "Hi"))
    assert await chat(office) == ["Hello", "Hi"]


async def test_a_quote_of_the_bots_message_names_it(office, desk):
    await desk.say()
    turn = await office.orchestrator.turn()
    sent = await turn.call(Reply(turn.items[0].id, "Hi"))
    await turn.end()
    await office.settle()
    await desk.say("What do you mean?", reply_to="out-1")
    assert [item.reply_to for item in await office.heard()] == [sent.id]


async def test_only_the_last_thousand_strangers_and_early_revisions_are_kept(office, desk):
    await desk.edit("late", "Edited")
    await asyncio.gather(*(desk.say(sender=f"eve{number}") for number in range(1001)))
    assert len(await office.host.strangers()) == 1000
    await desk.say("As first said", id="late")
    assert texts(await office.heard()) == ["As first said"]
