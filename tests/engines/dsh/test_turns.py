"""What the model is given and what its calls do, under a real Host."""

import asyncio
import json
import re

from attrs import evolve

from botharness.engines.protocol import TurnEnded
from botharness.testing.engine_fake_host import ASSIGNMENT
from botharness.tools import TOOLS
from botharness.values.sessions import WorkspaceGrant
from tests.engines.model_server import Answer, Failure, call, say
from tests.programs import require

from .servers import KEY, news, told


def is_orchestrator(request):
    return "You are the Orchestrator" in request.system


def orchestrate(request, **create):
    text = news(request)
    if found := re.search(r"^Report (\S+) .*\n> (.*)", text, re.MULTILINE):
        return call("reply", to=found[1], text=found[2])
    if found := re.search(r"^Assignment (\S+),.* question (\S+):", text, re.MULTILINE):
        return call("send_assignment_request", session_id=found[1], answer_to=found[2], text="blue")
    if text.startswith("Message"):
        return call("create_assignment", purpose="Paint the shed", **create)
    return say("Done.")


def completed(summary):
    return call("report_to_orchestrator", state="completed", summary=summary)


async def test_round_trip_from_message_to_ask_to_reply(hosted, api):
    def script(request):
        if is_orchestrator(request):
            return orchestrate(request)
        if "> blue" in news(request):
            return completed("Painted it 蓝色.")
        ask = call("report_to_orchestrator", state="blocked", summary="Which colour?", expects_reply=True)
        return ask + call("run_subagent", task="Guess the colour")

    host, server = await hosted(script, api)
    sent = await host.send_dm("ada", "Paint the shed", sender="sam")
    assert (await host.wait_reply(sent)).text == "Painted it 蓝色."
    await host.idle()

    asking, resumed = [request for request in server.requests if not is_orchestrator(request)]
    assert [json.loads(result).get("code") for result in resumed.results] == [None, "turn-ended"]
    assert sorted(asking.tools) == ["report_to_orchestrator", "run_subagent"]
    assert set(server.requests[0].tools) <= set(TOOLS)
    [row] = (await host.assignments("ada", history=True)).items
    assert (row.activity.turns, row.activity.input_tokens, row.activity.output_tokens) == (2, 20, 10)
    assert not [name for request in server.requests for name in request.body if name.startswith("dsh_")]


async def test_orchestrator_is_told_once_that_plain_text_reaches_no_one(hosted):
    host, server = await hosted(lambda _: say("Hello, Sam!"))
    sent = await host.send_dm("ada", "Hello", sender="sam")
    await host.idle()
    _, reminded = server.requests
    assert f"nothing was done about message {sent}" in reminded.text
    assert [message.text for message in await host.read_dm("ada", "sam")] == ["Hello"]


async def test_message_reaches_a_running_orchestrator_at_its_next_step(hosted):
    ids, thinking, spoken = [], asyncio.Event(), asyncio.Event()

    async def script(request):
        if len(server.requests) == 1:
            thinking.set()
            await spoken.wait()
            return call("inbox_list")
        return (
            call("reply", to=ids[0], text="1") + call("reply", to=ids[1], text="2")
            if "> Second" in request.text
            else say("Done.")
        )

    host, server = await hosted(script)
    ids.append(await host.send_dm("ada", "First", sender="sam"))
    await thinking.wait()
    ids.append(await host.send_dm("ada", "Second", sender="sam"))
    spoken.set()
    assert (await host.wait_reply(ids[1])).text == "2"
    await host.idle()
    assert len(server.requests) == 3 and told(server.requests[-1]).count("> Second") == 1


async def test_bad_arguments_are_refused_and_the_turn_goes_on(hosted):
    deep = '{"to": ' + "[" * 1500 + "]" * 1500 + "}"
    broken = evolve(
        say(None), calls=(("reply", '{"to": 7, "text": "x"}'), ("bash", '{"command": "id"}'), ("reply", deep))
    )
    host, server = await hosted([broken], "openai")
    await host.send_dm("ada", "Hello", sender="sam")
    await host.idle()
    wrong, unknown, nested = server.requests[1].results
    assert json.loads(nested)["code"] == "invalid-arguments"
    assert json.loads(wrong)["code"] == "invalid-arguments" and "`to`" in wrong
    assert "unknown tool" in unknown


async def test_broken_json_and_half_a_surrogate_pair_harm_neither_the_turn_nor_the_history(on_fake_host, api):
    broken = Answer(calls=(("report_to_orchestrator", '{"state": "completed", "summary": "Hal'),))
    text = "half \ud83d, whole \U0001f600, spelt \\ud83d"
    fake_host, server = await on_fake_host([broken, say("\ud83d") + call("inbox_read", id=text), say("Done.")], api)
    await fake_host.deliver("a")
    (made := await fake_host.open_call()).refuse()
    assert made.call.arguments == {"id": text.replace("\ud83d", "\ufffd")}
    await fake_host.finish()
    assert "invalid-arguments" in server.requests[1].text
    assert fake_host.emitted(TurnEnded)[0].text == "Done."
    assert "\ud83d" not in json.dumps(server.requests[-1].messages, ensure_ascii=False)


async def test_snapshot_is_applied_again_on_every_resume(on_fake_host, api):
    session = evolve(ASSIGNMENT, model="other", instructions="Say {{this}} as it is.", persona="You are wry.")
    fake_host, server = await on_fake_host(lambda _: say("Fine."), api, models=["other"], warm_sessions=0)
    for name in "abc":
        await fake_host.deliver(name, session=session)
        await fake_host.finish()
        if name == "b":
            await fake_host.engine.close()
            await fake_host.engine.start(fake_host)
    first, *later = server.requests
    assert first.body["model"] == "other" and "Say {{this}} as it is.\n\nYou are wry." in first.system
    for request in later:
        assert (request.body["model"], request.body["tools"]) == ("other", first.body["tools"])
        assert request.messages[: len(first.messages)] == first.messages

    await fake_host.deliver("d", session=evolve(session, model="unlisted"))
    await fake_host.finish()
    assert fake_host.emitted(TurnEnded)[-1].code == "unknown-model"


async def test_workspace_tools_keep_to_the_grant_until_it_is_revoked(hosted, tmp_path):
    require("bwrap")
    (tmp_path / "profile").mkdir()
    (tmp_path / ".env").write_text(f"KEY={KEY}")

    async def script(request):
        if is_orchestrator(request):
            return orchestrate(request, workspace=grant.id)
        match len(request.results):
            case 0:
                return (
                    call("write_file", path="note.txt", text="hello")
                    + call("read_file", path="../outside.txt")
                    + call("read_file", path="profile/botharness.db")
                    + call("read_file", path=".env")
                    + call("run_shell", command="cat note.txt; ls profile; env")
                )
            case 5:
                await host.revoke_workspace(grant)
                return call("read_file", path="note.txt")
        results.extend(request.results)
        return completed("Done.")

    results = []
    host, _ = await hosted(script)
    grant = await host.grant_workspace("ada", tmp_path, write=True, shell=True)
    await host.wait_reply(await host.send_dm("ada", "Write a note", sender="sam"))
    codes = [json.loads(result).get("code") for result in results]
    assert codes == [None, "outside-workspace", "outside-workspace", None, None, "grant-revoked"]
    assert (tmp_path / "note.txt").read_text() == "hello"
    assert "hello" in results[4] and "botharness.db" not in results[4] and KEY not in "".join(results)


async def test_secrets_of_the_environment_are_hidden_and_never_written_over(on_fake_host, tmp_path, monkeypatch):
    secret, folder = 'pa"ss\\word-0123456789', tmp_path / "work"
    monkeypatch.setenv("SHED_PASSWORD", secret)
    folder.mkdir()
    (folder / ".env").write_text(before := f"SHED_PASSWORD={secret}\n")
    rewrite = call("write_file", path=".env", text="SHED_PASSWORD=[credential hidden]\nDEBUG=1\n")
    fake_host, server = await on_fake_host([call("read_file", path=".env"), rewrite, Failure(400, f"No {secret}")])
    grant = WorkspaceGrant(id="w1", bot="ada", folder=folder, write=True)
    fake_host.workspaces = lambda bot, scope: (grant,)
    await fake_host.deliver("a", session=evolve(ASSIGNMENT, workspace=grant, instructions=f"Log in with {secret}."))
    await fake_host.finish()
    read, written = map(json.loads, server.requests[-1].results)
    assert (read["text"], written["code"]) == ("SHED_PASSWORD=[credential hidden]\n", "invalid-arguments")
    assert (folder / ".env").read_text() == before
    assert "0123456789" not in repr([request.body for request in server.requests]) + repr(fake_host.events)


async def test_empty_answer_is_an_end_and_no_failure(on_fake_host, api):
    fake_host, server = await on_fake_host([call("run_subagent", task="Paint"), say(""), say(""), say("Again.")], api)
    for name in "ab":
        await fake_host.deliver(name)
        await fake_host.finish()
    assert [(end.outcome, end.text) for end in fake_host.emitted(TurnEnded)] == [
        ("completed", ""),
        ("completed", "Again."),
    ]
    assert len(server.requests) == 4
    assert server.requests[-1].results == ["The subagent finished, and gave no answer."]
