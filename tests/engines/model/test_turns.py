import json

import pytest

from botharness import Refused
from botharness.agents.model import ModelAgent
from tests.engines.model.painter import painter
from tests.engines.model.scripted_app import Gate, client, done, in_order, relay, scripted_app
from tests.engines.model_server import Answer, Failure, call, say, text_of

ASK = call("report_to_orchestrator", state="blocked", summary="Which colour?", expects_reply=True)


def reply(text):
    return lambda request: call("reply", to=request.messages[1]["content"].split()[1], text=text)


def codes(request):
    return [json.loads(result).get("code") for result in request.results]


async def test_a_model_does_the_whole_round_trip_in_both_roles(tmp_path):
    async with scripted_app(tmp_path, painter, orchestrator=None) as app:
        replies = app.host.replies(await app.send("Paint the shed"))
        assert (await anext(replies)).text == "Which colour?"
        await app.host.idle()
        await app.send("蓝色")
        assert (await anext(replies)).text == "Painted it 蓝色."


async def test_an_ask_ends_the_turn_with_no_later_call_or_request(tmp_path):
    ran = []

    def paint() -> None:
        ran.append("paint")

    async with scripted_app(tmp_path, [ASK + call("paint"), done()], tools=[paint]) as app:
        assert await app.say("Paint the shed") == "ask: Which colour?"
        await app.host.idle()
        assert (ran, len(app.server.requests)) == ([], 1)
        await app.host.answer((await app.host.open_asks())[0].id, "blue", sender="sam")
        await app.host.idle()
        resumed = app.server.requests[1]
        assert codes(resumed) == [None, "turn-ended"]
        assert resumed.text.startswith("Answer from a Human") and resumed.text.endswith("> blue")


async def test_a_next_step_request_reaches_the_next_model_request(tmp_path):
    gate = Gate()
    script = in_order(lambda _: gate.hold(call("look")), done())

    async def steer_then_open(turn):
        await relay(turn)
        if turn.items[0].text.startswith("Steer"):
            gate.opened.set()

    async with scripted_app(tmp_path, script, orchestrator=steer_then_open) as app:
        await app.send("Paint the shed")
        await gate.reached.wait()
        await app.send("Steer: use green")
        assert (await app.row()).activity.turns == 1
        assert app.server.requests[1].text == "Request from the Orchestrator\n> Steer: use green"


async def test_a_dm_reaches_a_running_orchestrator_at_its_next_request(tmp_path):
    gate = Gate()
    script = in_order(lambda request: gate.hold(reply("One")(request)), say("Hm."), say("Hm."))
    async with scripted_app(tmp_path, script, orchestrator=None) as app:
        await app.send("First")
        await gate.reached.wait()
        second = await app.send("Second")
        gate.opened.set()
        await app.host.idle()
        assert app.server.requests[1].text == f'Message {second} from human "sam"\n> Second'
        assert f"message {second}." in app.server.requests[2].text


async def test_plain_text_goes_to_no_one_and_the_orchestrator_is_told_so_once(tmp_path):
    async with scripted_app(tmp_path, lambda _: say("Hello!"), orchestrator=None) as app:
        await app.send("Hi")
        await app.host.idle()
        assert [message.text for message in await app.host.read_dm("ada", "sam")] == ["Hi"]
        assert ["reached no one" in request.text for request in app.server.requests] == [False, True]
        assert "Hello!" not in str(app.server.requests[1].messages)


async def test_a_result_told_in_plain_text_draws_one_reminder_and_silence_none(tmp_path):
    def script(request):
        if "report_to_orchestrator" in request.tools:
            return done(request.text.split()[-1])
        if request.text.startswith("Report"):
            return say("It is done!" if request.text.endswith("aloud") else "")
        return say("Yes.") if "reached no one" in request.text else painter(request)

    async with scripted_app(tmp_path, script, orchestrator=None) as app:
        for text, reminders in ("Paint quietly", 0), ("Paint aloud", 1):
            await app.send(text)
            await app.host.idle()
            assert sum("reached no one" in request.text for request in app.server.requests) == reminders


async def test_a_grant_reaches_the_orchestrator_as_input_and_leaves_its_prefix_alone(tmp_path):
    async with scripted_app(tmp_path, painter, orchestrator=None) as app:
        await app.say("Paint")
        await app.host.idle()
        grant = await app.host.grant_workspace("ada", tmp_path)
        await app.send("blue")
        await app.host.idle()
    first, granted = app.server.requests[0], app.server.requests[-2]
    assert f"Workspace {grant.id} is the folder" in granted.text
    assert (first.system, first.body["tools"]) == (granted.system, granted.body["tools"])
    offered = first.body["tools"][first.tools.index("create_assignment")]["function"]["parameters"]["properties"]
    assert {"workspace", "model", "memory"} & offered.keys() == {"workspace"}


async def test_a_decided_message_draws_no_reminder(tmp_path):
    async with scripted_app(tmp_path, in_order(reply("Hello!"), say("Done.")), orchestrator=None) as app:
        assert await app.say("Hi") == "Hello!"
        await app.host.idle()
        assert len(app.server.requests) == 2


async def test_a_recovery_turn_is_told_what_was_already_done(tmp_path):
    script = in_order(reply("Hello!"), Failure(400), say(""))
    async with scripted_app(tmp_path, script, orchestrator=None) as app:
        await app.send("Hi")
        await app.host.idle()
        assert "do not repeat:\n- reply" in app.server.requests[2].text


async def test_an_item_that_comes_back_is_marked_as_the_one_in_the_history(tmp_path):
    async with scripted_app(tmp_path, in_order(Failure(400), reply("Hello!"), say("")), orchestrator=None) as app:
        sent = await app.send("Hi")
        await app.host.idle()
    shown = "\n".join(map(text_of, app.server.requests[1].messages[1:]))
    first, between, _ = shown.split(f"Message {sent} ")
    assert first == "" and "the same item, not a second one" in between and between.endswith("Shown again, not new:\n")


async def test_an_assignment_that_ends_in_plain_text_is_heard_through_a_notice(tmp_path):
    async with scripted_app(tmp_path, [say("It is red now.")]) as app:
        heard = await app.say("Paint the shed")
        assert heard.startswith("settled:") and "It is red now." in heard


async def test_wrong_calls_are_refused_and_the_turn_goes_on(tmp_path):
    wrong = [
        ("report_to_orchestrator", '{"state": "comp'),
        ("report_to_orchestrator", "[1]"),
        ("report_to_orchestrator", {"state": "completed", "summary": 7}),
        ("report_to_orchestrator", ""),
        ("run_subagent", {}),
        ("fly", {}),
        ("read_file", {"path": "a"}),
    ]
    async with scripted_app(tmp_path, [Answer(calls=tuple(wrong))] * 3 + [done()]) as app:
        assert await app.say("Paint") == "completed: Done."
        assert codes(app.server.requests[1]) == ["invalid-arguments"] * 5 + ["unknown-tool"] * 2
        # Some servers parse the calls in the history, and would refuse every later request.
        for made in app.server.requests[1].messages[2]["tool_calls"]:
            assert isinstance(json.loads(made["function"]["arguments"]), dict)


async def test_a_flood_of_calls_is_cut_short(tmp_path):
    async with scripted_app(tmp_path, [Answer(calls=(("fly", {}),) * 33), done()]) as app:
        await app.say("Paint")
        assert codes(app.server.requests[1])[-2:] == ["unknown-tool", "too-many-calls"]


async def test_half_a_surrogate_pair_from_the_model_becomes_a_replacement_character(tmp_path):
    broken = Answer("a\ud83d", (("report_to_orchestrator", '{"state":"completed","summary":"b\ud83d"}'),))
    async with scripted_app(tmp_path, [broken, done()]) as app:
        assert await app.say("Paint") == "completed: b\ufffd"
        assert await app.say("Again") == "completed: Done."


async def test_an_assignment_may_name_only_an_allowed_model(tmp_path):
    async with scripted_app(tmp_path / "a", [done()], models=["other"]) as app:
        await app.say("Use the other model")
        assert app.server.requests[0].body["model"] == "other"
    script = in_order(call("create_assignment", purpose="Paint", model="dear"), say(""), say(""))
    async with scripted_app(tmp_path / "b", script, orchestrator=None, models=["other"]) as app:
        await app.send("Paint")
        await app.host.idle()
        assert '["other"]' in app.server.requests[0].text
        assert not json.loads(app.server.requests[1].text)["ok"]
        assert not (await app.host.assignments("ada", history=True)).items


@pytest.mark.parametrize(
    "option", [{"max_steps": 0}, {"request_timeout": "5"}, {"models": "test"}, {"tools": ["ls"]}, {"retries": True}]
)
def test_a_wrong_option_is_refused_by_name(option):
    with pytest.raises(Refused, match=f"invalid-arguments: `{next(iter(option))}`"):
        ModelAgent(client("http://127.0.0.1:1/v1"), **option)


def test_a_missing_key_names_its_variable(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with pytest.raises(Refused, match=r"model-setup: .*OPENAI_API_KEY"):
        ModelAgent("openai:gpt-5")
