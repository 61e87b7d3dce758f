"""Scopes in the file of `botharness serve`."""

import asyncio
import json
import signal

from botharness.operations.access import reading
from botharness.operations.status import status

from . import test_serve

site = test_serve.site


async def sessions(site):
    return {(await site.probe(chat_id=chat))["session"] for chat in ("c1", "c2")}


async def test_a_scope_is_set_by_the_file_and_kept_when_the_file_leaves_it_out(site):
    for key, orchestrators, is_change in ("", 2, False), ('scope = "shared"', 1, True), ("", 1, False):
        site.write(bot=key)
        serve = await site.start()
        assert len(await sessions(site)) == orchestrators
        assert await serve.ended(signal.SIGTERM) == 0
        assert ("ada's scope is now `shared`" in serve.output) == is_change


async def test_a_workspace_is_for_its_conversation_alone_and_stays_one_grant(site):
    (site.folder / "shed").mkdir()
    site.write(bot='workspaces = [{folder = "shed", conversation = "desk:c1"}]')
    for _ in range(2):
        serve = await site.start()
        assert [(await site.probe(chat_id=chat))["workspaces"] for chat in ("c1", "c2")] == [[["shed", False]], []]
        await serve.ended(signal.SIGTERM)
        assert "Revoked" not in serve.output


async def test_a_turn_past_max_turns_waits_for_one_to_end(site):
    site.write(top="max_turns = 1")
    _, (text, held) = await site.start(), await site.gate()
    await site.say(text)
    turn = await asyncio.wait_for(held.get(), 60)
    await site.say("Next", chat_id="c2")

    with reading(site.folder / "profile") as kernel:
        [bot] = status(kernel, site.folder / "profile").bots
    assert (bot.open_turns, bot.queued_turns) == (1, 1)
    turn.close()
    assert {json.loads((await site.reply())["text"])["text"] for _ in range(2)} == {text, "Next"}
