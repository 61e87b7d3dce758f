"""New work on the profile `team` of release 0.1.0, which depends on what that release stored."""

import pytest

from botharness.providers.protocol import Sender
from tests.team import refused, texts

from . import kept
from .later import living


@pytest.fixture
async def life(home):
    async with living(home / "team") as life:
        await life.run_on()
        life.seen.clear()
        yield life


async def test_what_is_sent_again_under_an_old_key_is_not_new(life):
    host, desk, form = life.host, life.desks["desk"], {"form.txt": b"Name:"}
    again = {
        "Sign here": await host.send_dm("fin", "Sign here", sender="sam", idempotency_key="form", attachments=form),
        "Roses or tulips?": await host.post(
            "garden", "Roses or tulips?", sender="sam", mentions=["cat"], idempotency_key="roses"
        ),
        "Frost tonight": await host.emit("weather", "Frost tonight", bots=["cat"], idempotency_key="frost"),
    }
    assert again == {text: kept.id_of(text) for text in again}
    with refused("idempotency-conflict"):
        await host.send_dm("fin", "Sign here", sender="sam", idempotency_key="form")
    await host.send_dm("ada", "An old story", sender="sam", idempotency_key="old")  # The first was pruned.
    await desk.say("Two files", id="Two files", chat="done")
    await desk.recall("Taken back", chat="recalled")
    await life.harness.settle()
    assert life.seen == []


async def test_a_bot_stays_shared_until_its_owner_changes_that(life):
    async def session_of(sender, text):
        await life.host.send_dm("ada", text, sender=sender)
        await life.harness.settle()
        return life.given(text).turn.session_id

    await life.host.add_bot("ada")
    [old] = {await session_of(sender, f"Hello from {sender}") for sender in ("sam", "kim")}
    assert await life.host.set_scope("ada", "conversation")
    assert len({old, *[await session_of(sender, f"Again from {sender}") for sender in ("sam", "kim")]}) == 3
    assert life.given("Again from kim").state == {}
    await life.see_it_out()
    assert await life.host.open_asks() == []


async def test_a_provider_is_heard_as_it_was_before(life):
    desk = life.desks["desk"]
    await desk.say("Let me in now", id="again", chat="door", sender="mallory")
    await desk.say("Written first", id="late", chat="done", at=1)
    await desk.say("Boop", id="boop", chat="new", sender=Sender(id="robot", name="Robot", is_bot=True))
    await life.harness.settle()
    assert texts(seen.item for seen in life.seen) == ["Edited early"]

    await life.host.allow("desk", sender="robot")
    await desk.say("Boop", id="boop again", chat="newer", sender=Sender(id="robot", name="Robot", is_bot=True))
    await life.harness.settle()
    assert life.given("Boop").item.hops == 1  # It continues the exchange in which it was last answered.


async def test_channels_keep_their_members_and_modes(life):
    await life.host.post("garden", "Both of you", sender="kim", mentions=["cat", "eve"])
    with refused("not-a-member"):
        await life.host.post("garden", "I left", sender="lee")
    await life.harness.settle()
    assert [seen.turn.bot for seen in life.seen] == ["cat"]


async def test_a_restored_profile_does_nothing_until_it_is_resumed(home):
    kept.command(home / "restored", "restore", home / "team-backup")
    async with living(home / "restored") as life:
        await life.run_on()
        assert life.seen == life.desks["desk"].attempts == []

        await life.host.resume()
        await life.run_on()
        assert (await life.host.wait_reply(kept.id_of("Paint the fence"))).text == "Painted it blue."


async def needs_repair(host, text):
    return kept.id_of(text) in [repair.event_id for repair in await host.repairs()]


async def test_an_item_that_had_failed_twice_has_one_attempt_left(home):
    async def orchestrator(turn):
        if turn.bot == "bo":
            raise RuntimeError("boom")

    async with kept.harness_at(home / "team", kept.expected()["team"]["at"]) as harness:
        host = await harness.open(orchestrator=orchestrator, assignment=kept.never)
        await harness.advance(4)
        assert not await needs_repair(host, "Third time lucky")
        await harness.advance(1)
        assert await needs_repair(host, "Third time lucky")


async def test_an_item_that_had_been_cut_off_twice_has_eight_turns_left(home):
    async with kept.harness_at(home / "team", kept.expected()["team"]["at"]) as harness:
        await harness.open(orchestrator=kept.never, assignment=kept.never)
        for _ in range(8):
            await harness.pause()
            assert not await needs_repair(harness.host, "Are you there?")
            await harness.crash()
        assert await needs_repair(harness.host, "Are you there?")
