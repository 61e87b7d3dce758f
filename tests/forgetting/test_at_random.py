"""People are forgotten at random moments of a random day, in which bots read, share Assignments and crash.

The seed fixes the day, and the choices that agents make about each message. Turns that overlap may still commit in
either order, and what is asserted holds for any.
"""

import asyncio
import logging
import os
import random
from contextlib import suppress
from functools import cache

import pytest

from botharness import Ask, Message, Refused, tools
from botharness.operations.prune import Retention, prune
from botharness.values.clock import wait

from .traces import assert_gone

SEEDS = range(int(os.environ.get("FORGET_SEEDS", "4")))
PEOPLE = ("zelda", "yorick", "xerxes")


def agents(seed, clock):
    """Both keep all that they see in their state, and quote a person only in that person's own work."""

    @cache
    def chance_for(role, text):
        """Each has a generator of its own, so that the order in which turns run does not change what others draw."""
        return random.Random(f"{seed} {role} {text}")

    async def linger(chance):
        if chance.random() < 0.3:
            await wait(clock, chance.uniform(0, 3))

    async def orchestrator(turn):
        seen = turn.state.setdefault("seen", [])
        seen.append(repr((turn.items, turn.open_asks)))
        for item in turn.items:
            chance = chance_for(type(item).__name__, item.text)
            listed = await turn.call(tools.ListAssignments(history=True))
            some = chance.choice(listed.items).session_id if listed.items else "s1"
            calls = [tools.Reply(item.id, item.text), tools.ChannelRead("general"), tools.ChannelList()]
            calls += [tools.InspectAssignment(some), tools.ChannelSend("general", item.text, cause=item.id)]
            if isinstance(item, Message):
                key, mode = chance.choice([None, "k"]), chance.choice(["next-turn", "next-step", "context-update"])
                calls += 3 * [tools.CreateAssignment(item.text, continuity_key=key, read_channel=True, cause=item.id)]
                calls += 2 * [tools.SendAssignmentRequest(some, item.text, mode=mode, cause=item.id)]
                calls += [tools.SendDm("cal", item.text, cause=item.id), tools.StopAssignment(some)]
            elif isinstance(item, Ask):
                calls += [tools.SendAssignmentRequest(item.session_id, "Yes", answer_to=item.id)]
            for call in chance.sample(calls, 2):
                with suppress(Refused):
                    seen.append(repr((listed, await turn.call(call))))
        await linger(chance_for("turn", tuple(item.text for item in turn.items)))

    async def assignment(turn):
        turn.state["seen"] = repr((turn.state, turn.items, await turn.call(tools.ChannelRead()), await turn.step()))[
            -5000:
        ]
        await linger(chance := chance_for("assignment", turn.purpose))
        asks, request = chance.random() < 0.4, turn.items[-1]
        summary = "Done" if request.answer_to else request.text
        await turn.call(tools.ReportToOrchestrator("blocked" if asks else "completed", summary, expects_reply=asks))

    return {"orchestrator": orchestrator, "assignment": assignment}


@pytest.mark.parametrize("seed", SEEDS)
async def test_nothing_of_a_person_is_left_whenever_they_are_forgotten(harness, seed, caplog):
    chance = random.Random(seed)
    await harness.open(**agents(seed, harness.clock))
    for bot in "ada", "cal":
        await harness.host.add_bot(bot, scope=chance.choice(["shared", "conversation"]))

    for step in range(60):
        host, person, dice = harness.host, chance.choice(PEOPLE), chance.random()
        text = f"{person} says {step}"
        if dice < 0.3:
            await host.send_dm("ada", text, sender=person)
        elif dice < 0.5:
            await host.add_channel("general", bots=["ada"], humans=[person])
            await host.post("general", text, sender=person, mentions=["ada"] if dice < 0.45 else [])
        elif dice < 0.6:
            for ask in (await host.open_asks())[:1]:
                with suppress(Refused):
                    await host.answer(ask.id, text, sender=person)
        elif dice < 0.75:
            await harness.advance(chance.uniform(0, 3))
        elif dice < 0.8:
            await host.set_scope("ada", chance.choice(["shared", "conversation"]))
        elif dice < 0.83:
            await prune(host, Retention(older_than=1))
        elif dice < 0.86:
            await harness.crash()
        else:
            forgetting = asyncio.create_task(host.forget(person))
            while not forgetting.done():
                await harness.advance(0.1)
            await forgetting
            assert_gone(harness.folder, person)

    assert [r.message for r in caplog.records if r.levelno >= logging.ERROR and r.name != "botharness.turn"] == []
