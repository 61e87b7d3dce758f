"""The names that programs are written against."""

import asyncio
import inspect
import json
from enum import StrEnum

import attrs
import pytest

import botharness
from botharness import Actor, Ask, Host, Message, Notice, Report, Request
from botharness.tools import CreateAssignment, MemoryRead, MemoryWrite, Reply

from ..team import kinds, refused, texts
from .killing import open_host


async def test_round_trip_on_the_real_clock(tmp_path):
    async with open_host(str(tmp_path / "profile")) as host:
        await host.add_bot("ada")
        sent = await host.send_dm("ada", "Paint the shed", sender="sam")
        reply = await host.wait_reply(sent)

    assert (reply.text, reply.sender, reply.reply_to) == ("Painted it blue.", "ada", sent)
    assert (tmp_path / "profile/botharness.db").is_file()


async def test_add_bot_is_idempotent_by_name(team):
    await team.host.add_bot("bob", instructions="Be brief", model="small")
    await team.host.add_bot("bob")
    turn = await team.wake(bot="bob")
    assert await team.host.bots() == ["ada", "bob"]
    assert (turn.bot, turn.session.instructions, turn.session.model) == ("bob", "Be brief", "small")


async def test_remove_bot_stops_all_its_work_and_a_namesake_inherits_nothing(team):
    await team.waiting()
    work, turn = await team.working(), await team.wake()
    waiting = await team.send()

    await team.host.remove_bot("ada")
    await team.advance(5)

    assert work.over.cancelled() and turn.over.cancelled() and await team.host.open_asks() == []
    with refused("ignored"):
        await team.host.wait_reply(waiting)
    with refused("not-found", "ada"):
        await team.send()
    await team.host.add_bot("ada")
    assert (await team.rows(), await team.host.read_dm("ada", "sam"), await team.heard()) == ((), [], [])


async def test_sent_dm_is_durable(team):
    sent = await team.send()
    await team.crash()
    assert [item.id for item in await team.heard()] == [sent]


async def test_idempotency_key_belongs_to_its_bot_and_sender(team):
    await team.host.add_bot("bob")

    def send(bot="ada", text="Paint", sender="sam"):
        return team.host.send_dm(bot, text, sender=sender, idempotency_key="k")

    first, racing = await asyncio.gather(send(), send())
    await team.crash()

    assert first == racing == await send() and texts(await team.heard()) == ["Paint"]
    assert len({first, await send(bot="bob"), await send(sender="kim")}) == 3
    with refused("idempotency-conflict"):
        await send(text="Other")


async def test_wait_reply_gives_the_first_reply_at_once_and_replies_gives_them_all(team):
    turn = await team.wake()
    sent = turn.items[0].id
    waiting, replies = asyncio.create_task(team.host.wait_reply(sent)), team.host.replies(sent)
    await team.pause()

    await asyncio.gather(turn.call(Reply(sent, "One")), turn.call(Reply(sent, "Two")))

    assert (await waiting) == (await team.host.wait_reply(sent)) == (await anext(replies))
    assert ((await waiting).text, (await anext(replies)).text) == ("One", "Two")
    third = asyncio.ensure_future(anext(replies))
    await turn.call(Reply(sent, "Three"))
    assert (await third).text == "Three"


async def test_wait_reply_is_refused_for_an_unknown_id_and_when_the_host_closes(team):
    for id in ("e99999", "s1", "nonsense"):
        with refused("not-found"):
            await team.host.wait_reply(id)
    waiting = asyncio.create_task(team.host.wait_reply(await team.send()))

    await team.close()

    with refused("host-closed"):
        await waiting


async def test_idle_waits_for_turns_retries_and_stops_but_not_for_digests(team):
    work = await team.working()
    idle = asyncio.create_task(team.host.idle())
    await team.host.set_wake("ada", "notice", "digest")
    await team.host.stop_assignment("ada", work.session_id)
    await team.advance(4.5)
    assert not idle.done()
    await (await team.wake()).fail()
    await team.advance(0.75)
    assert not idle.done()
    await team.advance(0.25)
    turn = await team.orchestrator.turn()
    assert not idle.done()

    await turn.end()

    await idle
    assert await team.heard() == []
    await team.advance(30)
    assert kinds(await team.heard()) == ["stopped"]


async def test_idle_counts_a_message_that_shares_its_commit(team):
    sending, idle = asyncio.create_task(team.send()), asyncio.create_task(team.host.idle())
    turn = await team.orchestrator.turn()
    await team.pause()
    assert sending.done() and not idle.done()
    await turn.end()
    await idle


async def test_read_dm_gives_the_latest_hundred_of_both_sides_oldest_first(team):
    await asyncio.gather(*(team.send(str(number)) for number in range(101)), team.send("Hers", sender="kim"))
    turn = await team.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, "Enough"))

    assert texts(await team.host.read_dm("ada", "sam")) == [*map(str, range(2, 101)), "Enough"]
    assert [message.sender for message in await team.host.read_dm("ada", "sam", limit=2)] == ["sam", "ada"]
    assert await team.host.read_dm("ada", "nobody") == []


async def test_attached_memory_gives_a_frozen_persona_and_its_tools(team, tmp_path):
    await team.host.add_bot("ada", scope="shared")
    await team.host.attach_memory("ada", tmp_path / "memory", persona="A painter")
    turn = await team.wake()

    await turn.call(MemoryWrite("persona.md", "A plumber"))
    await turn.end()

    later = await team.wake()
    assert (later.persona, (await later.call(MemoryRead("persona.md"))).text) == ("A painter", "A plumber")


async def test_grant_is_read_only_with_no_shell_by_default_and_revocable(team, tmp_path):
    grant = await team.host.grant_workspace("ada", str(tmp_path))
    assert (grant.folder, grant.write, grant.shell, await team.host.workspaces("ada")) == (tmp_path, 0, 0, (grant,))
    await team.host.revoke_workspace(grant)
    assert await team.host.workspaces("ada") == ()
    with refused("invalid-arguments", "folder"):
        await team.host.grant_workspace("ada", tmp_path / "missing")


async def test_items_carry_their_cause_root_and_actor(team):
    turn = await team.wake("Paint the shed")
    await turn.create("Paint")
    await turn.end()
    work = await team.assignment.turn()
    await work.ask()
    [message], [request], [ask] = turn.items, work.items, await team.heard()

    assert (message.sender, message.actor, message.preview) == ("sam", Actor("sam", "human"), "Paint the shed")
    assert (message.cause_id, message.reply_to, message.attachments) == (None, None, ()) and message.conversation_id
    assert (type(request), request.text, request.actor, request.answer_to) == (
        Request,
        "Paint",
        Actor("ada", "bot"),
        None,
    )
    assert (request.cause_id, ask.cause_id) == (message.id, request.id)
    assert (ask.session_id, ask.repeat_count, ask.artifacts, ask.locator) == (work.session_id, 1, (), None)
    assert message.root_id == request.root_id == ask.root_id == message.id
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        message.text = "Changed"


def test_items_are_unrelated_classes_and_their_states_are_strings():
    items = (Message, Report, Ask, Notice, Request)
    assert all(issubclass(one, other) == (one is other) for one in items for other in items)
    for name in ("ReportState", "NoticeKind", "RequestMode", "Liveness"):
        assert issubclass(getattr(botharness, name), StrEnum)
    assert {"settled", "error", "interrupted", "stopped", "delivery-failed"} <= set(botharness.NoticeKind)


def test_options_are_keyword_only():
    for name in ("open", "add_bot", "send_dm", "read_dm", "assignments", "answer", "configure", "grant_workspace"):
        options = [p for p in inspect.signature(getattr(Host, name)).parameters.values() if p.default is not p.empty]
        assert {option.kind for option in options} <= {inspect.Parameter.KEYWORD_ONLY}, name


async def test_attachments_of_a_dm_are_on_its_message(team):
    await team.host.send_dm("ada", "Look", sender="sam", attachments=[("plan.txt", b"Blue")])
    await team.crash()
    [message] = await team.heard()
    assert [(file.name, file.size) for file in message.attachments] == [("plan.txt", 4)]


async def test_call_json_gives_what_a_model_gets(team):
    await team.host.configure(assignment_limit=1)
    turn = await team.wake()

    first, second = [await turn.call_json("create_assignment", {"purpose": "Paint"}) for _ in range(2)]

    assert first == {"ok": True, "session_id": (await team.assignment.turn()).session_id, "reused": False}
    assert (second["ok"], second["code"], second["retryable"]) == (False, "assignment-capacity", True)
    assert "limit is 1" in second["message"]
    for name, arguments in (("list_assignments", {}), ("inspect_assignment", {"session_id": first["session_id"]})):
        result = await turn.call_json(name, arguments)
        assert result["ok"] and json.loads(json.dumps(result)) == result


async def test_one_text_may_have_one_mebibyte(team):
    most = "é" * 2**19
    turn = await team.wake(most)
    await turn.create(most)
    work = await team.assignment.turn()
    ask = await work.ask(most)
    over = most + "!"

    for command in (
        team.send(over),
        team.host.answer(ask, over, sender="sam"),
        team.host.add_bot("bob", instructions=over),
        turn.call(CreateAssignment(over)),
        turn.call(Reply(turn.items[0].id, over)),
        turn.request(work.session_id, over),
    ):
        with refused("too-large", "1,048,576"):
            await command
    assert turn.items[0].text == work.purpose == (await team.host.open_asks())[0].text == most


async def test_wrong_argument_to_the_host_is_refused_naming_it(team):
    host = team.host
    for field, command in [
        ("name", host.add_bot(" ")),
        ("bot", host.send_dm(None, "Hi", sender="sam")),
        ("text", host.send_dm("ada", b"Hi", sender="sam")),
        ("sender", host.send_dm("ada", "Hi", sender="")),
        ("idempotency_key", host.send_dm("ada", "Hi", sender="sam", idempotency_key=7)),
        ("limit", host.read_dm("ada", "sam", limit=0)),
        ("limit", host.assignments("ada", limit=-1)),
        ("history", host.assignments("ada", history="no")),
        ("id", host.wait_reply(None)),
        ("ask_id", host.answer(None, "Blue", sender="sam")),
        ("write", host.grant_workspace("ada", ".", write="no")),
        ("folder", host.grant_workspace("ada", None)),
        ("folder", host.grant_workspace("ada", "")),
        ("wake", host.set_wake("ada", "dm", "loud")),
    ]:
        with refused("invalid-arguments", f"`{field}`"):
            await command
