"""Forgetting someone who writes through a provider."""

from botharness.providers.protocol import AttachmentReference, SendRefused
from botharness.tools import Reply

from ..team import texts
from .traces import NAME, SECRET, assert_gone

CHAT = f"with-{NAME}"


async def test_their_chat_goes_with_its_unsent_replies_and_stays_gone(office, desk):
    await office.host.allow("desk", sender=NAME)
    await office.host.grant_service("desk", CHAT)
    desk.files["f"] = SECRET.encode()
    file = AttachmentReference(locator="f", name=f"{NAME}.txt")
    said = {"sender": NAME, "chat": CHAT, "id": f"{NAME}-1", "attachments": (file,)}
    await desk.say(SECRET, **said)
    await desk.edit(f"{NAME}-2", SECRET, chat=CHAT)
    turn, in_flight = await office.orchestrator.turn(), desk.hold(CHAT)
    for text in "One", "Two":
        await turn.call(Reply(turn.items[0].id, f"{text} {SECRET}"))
    await turn.end()

    gone = await office.host.forget(f"desk:{NAME}")

    in_flight.set_result(SendRefused(SECRET))
    await desk.say(SECRET, **said)
    await desk.edit(said["id"], SECRET, chat=CHAT)
    await office.settle()
    assert (gone.conversations, gone.attachments, len(desk.attempts), len(desk.fetched)) == (1, 1, 1, 1)
    assert await office.host.service_grants() == await office.host.strangers() == await office.heard() == []
    assert_gone(office.folder)


async def test_in_a_group_the_others_are_still_heard(office, desk):
    await office.host.allow("desk", chat="group")
    hers = await desk.say(SECRET, sender=NAME, chat="group", direct=False, mentioned=True)
    await desk.say("Hello", sender="bob", chat="group", direct=False)
    await office.heard()

    await office.host.forget(f"desk:{NAME}")

    await desk.say(SECRET, id=hers, sender=NAME, chat="group", direct=False, mentioned=True)
    await desk.edit(hers, SECRET, chat="group")
    await desk.say("Still here", sender="bob", chat="group", direct=False, mentioned=True, reply_to=hers)
    assert texts(await office.heard()) == ["Still here"]
    assert texts((await office.host.read_channel("desk:group", bot="ada")).items) == ["Hello", "Still here"]
    assert_gone(office.folder)


async def test_a_direct_chat_in_which_another_wrote_stays(office, desk):
    await office.host.allow("desk", chat="c1")
    await desk.say(SECRET, sender=NAME)
    await desk.say("Hello", sender="bob")
    await office.heard()

    assert (await office.host.forget(f"desk:{NAME}")).conversations == 0

    assert texts((await office.host.read_channel("desk:c1", bot="ada")).items) == ["Hello"]
    assert_gone(office.folder)


async def test_a_stranger_can_be_forgotten(office, desk):
    id = await desk.say(SECRET, sender=NAME, chat=CHAT)
    await desk.say("Hello", sender="bob", chat="c2")

    await office.host.forget(f"desk:{NAME}")

    await desk.say(SECRET, id=id, sender=NAME, chat=CHAT)
    assert [stranger.sender_id for stranger in await office.host.strangers()] == ["bob"]
    assert_gone(office.folder)


async def test_a_namesake_on_a_provider_is_someone_else(office, desk):
    await office.host.allow("desk", sender="sam")
    await desk.say("From the desk")
    await office.send("From the application")

    assert (await office.host.forget("sam")).messages == 1

    assert texts(await office.heard()) == ["From the desk"]
    assert "desk: sender sam" in [line.detail for line in await office.host.audit()]


async def test_the_list_that_allowed_them_is_reported(office):
    await office.host.allow("desk", sender=NAME)

    gone = await office.host.forget(f"desk:{NAME}")

    assert any("allow_senders" in place for place in gone.unreached)
    assert_gone(office.folder)
