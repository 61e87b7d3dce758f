"""The application's own sources, Inbox Triggers and Messaging Policy."""

import asyncio

import pytest

from botharness import Actor, Draft, Policy, Source, Wake
from botharness.tools import ChannelSend, CreateAssignment, Reply, SendDm

from ..team import Team, kinds, refused, texts
from .desk import stored


@pytest.fixture
def ruled(harness):
    async def open(**rules):
        team = await Team(harness).open(policy=Policy(revision="v7", **rules))
        await team.host.add_bot("bob")
        await team.host.add_channel("general", bots=["ada"], humans=["sam"])
        return team

    return open


async def test_an_emitted_event_wakes_the_named_bot_once_and_can_be_answered(room):
    event = await room.host.emit("ci", "Build failed", bots=["ada"], idempotency_key="run-1")
    assert await room.host.emit("ci", "Build failed", bots=["ada"], idempotency_key="run-1") == event
    turn = await room.orchestrator.turn()
    assert (turn.bot, [item.actor for item in turn.items]) == ("ada", [Actor("ci", "system")])
    await turn.call(Reply(event, "Looking"))
    await turn.end()
    assert (await room.host.wait_reply(event)).text == "Looking"
    assert await room.heard() == []


async def test_an_events_key_does_not_swallow_it_for_another_bot(room):
    await room.host.emit("ci", "Build failed", bots=["ada"], idempotency_key="run-1")
    with refused("idempotency-conflict"):
        await room.host.emit("ci", "Build failed", bots=["bob"], idempotency_key="run-1")


async def test_an_event_for_no_named_bot_reaches_those_whose_trigger_asks(ruled):
    team = await ruled(triggers=[lambda a: Wake.IMMEDIATE if a.bot == "bob" and a.item.sender == "ci" else None])
    await team.host.emit("weather", "Rain")
    await team.host.emit("ci", "Build failed")
    turn = await team.orchestrator.turn()
    assert (turn.bot, texts(turn.items)) == ("bob", ["Build failed"])
    assert await team.orchestrator.has_no_turn()


async def test_the_first_trigger_with_a_verdict_decides_and_a_broken_one_is_passed_over(ruled):
    team = await ruled(
        triggers=[
            lambda arrival: 1 / 0,
            lambda arrival: False if "spam" in arrival.item.text else None,
            lambda arrival: Wake.IMMEDIATE if arrival.source is Source.CHANNEL else None,
        ]
    )
    await team.host.post("general", "spam", sender="sam", mentions=["ada"])
    await team.host.post("general", "fire", sender="sam")
    assert texts(await team.heard()) == ["fire"]
    assert texts((await team.host.read_channel("general")).items) == ["spam", "fire"]


async def test_an_edit_does_not_carry_text_past_a_trigger(ruled):
    team = await ruled(triggers=[lambda arrival: False if "spam" in arrival.item.text else None])
    busy = await team.wake("First")
    await team.host.edit_message(await team.send("Innocent"), "spam", sender="sam")
    await busy.end()
    assert "spam" not in texts(await team.heard())


async def test_waiting_for_a_reply_to_what_a_trigger_left_out_is_refused(ruled):

    team = await ruled(triggers=[lambda arrival: False])
    with refused("ignored"):
        await asyncio.wait_for(team.host.wait_reply(await team.send("spam")), 5)


async def test_a_humans_override_beats_a_trigger(ruled):
    team = await ruled(triggers=[lambda arrival: Wake.IMMEDIATE])
    await team.host.set_channel_mode("ada", "general", "silent")
    await team.host.post("general", "fire", sender="sam")
    assert await team.heard() == []


async def test_no_trigger_can_drop_an_assignments_report(ruled):
    team = await ruled(triggers=[lambda arrival: arrival.source is Source.DM and Wake.IMMEDIATE])
    await (await team.working()).complete()
    assert kinds(await team.heard()) == ["completed"]


async def test_a_model_cannot_choose_a_wake_class(room):
    turn = await room.wake()
    result = await turn.call_json("channel_send", {"channel": "general", "text": "Hi", "wake": "immediate"})
    assert (result["code"], "wake" in result["message"]) == ("invalid-arguments", True)
    assert "wake" not in CreateAssignment.json_schema()["properties"]


async def test_a_forbidden_message_is_refused_on_every_path_and_not_stored(ruled):
    drafts = []
    team = await ruled(forbid=lambda draft: drafts.append(draft) or ("no prices" if "$" in draft.text else None))
    turn = await team.wake()
    for tool in Reply(turn.items[0].id, "$1"), SendDm("bob", "$2"), ChannelSend("general", "$3"):
        with refused("policy-denied", "no prices"):
            await turn.call(tool)
    await turn.call(Reply(turn.items[0].id, "Ask sales"))

    assert drafts[:3] == [
        Draft("ada", "sam", "$1", True),
        Draft("ada", "bob", "$2", False),
        Draft("ada", "general", "$3", False),
    ]
    assert stored(team, "SELECT text FROM events") == [("Paint the shed",), ("Ask sales",)]


async def test_a_policy_that_raises_lets_nothing_out(ruled):
    team = await ruled(forbid=lambda draft: 1 / 0)
    turn = await team.wake()
    with refused("policy-denied"):
        await turn.call(Reply(turn.items[0].id, "Hi"))


async def test_the_policy_revision_is_recorded_beside_each_decision(ruled):
    team = await ruled(
        triggers=[lambda arrival: False if arrival.item.text == "spam" else None],
        forbid=lambda draft: "no" if draft.text == "bad" else None,
    )
    turn = await team.wake()
    await turn.call(Reply(turn.items[0].id, "good"))
    with refused("policy-denied"):
        await turn.call(Reply(turn.items[0].id, "bad"))
    dropped = await team.send("spam")
    await team.host.set_wake("ada", "progress", "none")
    await team.send("After a Human's change")

    (before,), *_, (after,) = stored(team, "SELECT policy_revision FROM admissions ORDER BY id")
    assert before.startswith("v7/") and after.startswith("v7/") and before != after
    assert stored(team, "SELECT label FROM events WHERE text = 'good'") == [(before,)]
    audited = [entry for entry in await team.host.audit() if before in entry.actor + entry.detail]
    assert "policy-denied" in [entry.code for entry in audited]
    assert any(dropped in entry.detail for entry in audited)
