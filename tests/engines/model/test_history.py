import asyncio
import json
import sys
from itertools import count, pairwise

import pytest

from botharness.engines.local.run import Run
from tests.engines.model.painter import painter
from tests.engines.model.scripted_app import Gate, HastyClock, done, in_order, scripted_app
from tests.engines.model_server import Failure, ModelServer, call, say, text_of


def size(request):
    return len(json.dumps(request.messages[1:]))


def page() -> str:
    return "word " * 100


@pytest.mark.parametrize("stage_name", ["in-tool", "before-input"])
async def test_after_a_kill_the_history_is_whole_and_no_call_runs_again(tmp_path, stage_name):
    async with ModelServer([done(), call("charge", order=1) + call("charge", order=2)]) as server:
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "tests.engines.model.doomed", tmp_path, server.url, stage_name
        )
        assert await child.wait() == -9
    charged = []

    def charge(order: int) -> None:
        charged.append(order)

    async with scripted_app(tmp_path, [done("Checked.")], tools=[charge]) as app:
        await app.host.idle()
        assert (await app.host.read_dm("ada", "sam"))[-1].text.startswith("interrupted")
        assert await app.say("Carry on") == "completed: Checked."
    [request] = app.server.requests
    assert charged == []
    assert "".join(map(text_of, request.messages)).count("Charge both") == 1
    if stage_name == "in-tool":
        assert request.results[1] == "Charged 1."
        assert json.loads(request.results[2])["code"] == "outcome-unknown"


@pytest.mark.parametrize("writes", range(14))
async def test_a_turn_cut_off_at_any_write_leaves_a_history_that_the_model_accepts(tmp_path, monkeypatch, writes):
    record, written, ran = Run.record, count(), []

    async def record_until_cut_off(port, kind, texts):
        if next(written) == writes:
            raise asyncio.CancelledError
        await record(port, kind, texts)

    def page(number: int) -> str:
        ran.append(number)
        return "word " * 100

    def script(request):
        number = 2 * len(app.server.requests)
        return done() if "Finish" in request.text else call("page", number=number) + call("page", number=number + 1)

    monkeypatch.setattr(Run, "record", record_until_cut_off)
    async with scripted_app(tmp_path, script, tools=[page], history_chars=5000) as app:
        assert (await app.say("Read on")).startswith("interrupted")
        assert await app.say("Finish") == "completed: Done."
    assert len(ran) == len(set(ran))
    assert app.server.requests[-1].messages[1]["role"] == "user"


async def test_closing_the_host_during_a_request_loses_no_input(tmp_path):
    gate = Gate()
    async with scripted_app(tmp_path, in_order(done(), lambda _: gate.hold(done())), clock=HastyClock()) as app:
        await app.say("Paint")
        await app.send("Then sweep")
        await gate.reached.wait()
    async with scripted_app(tmp_path, [done()]) as app:
        await app.host.idle()
        await app.say("Carry on")
        assert [text_of(message).split("> ")[-1] for message in app.server.requests[0].messages[-2:]] == [
            "Then sweep",
            "Carry on",
        ]


async def test_a_long_turn_stays_bounded_and_keeps_its_input_and_prefix(tmp_path):
    script = [done()] + [call("page") + call("page")] * 40 + [done()]
    async with scripted_app(tmp_path, script, tools=[page], history_chars=20_000) as app:
        await app.say("Paint")
        assert await app.say("Read every page") == "completed: Done."
    requests = app.server.requests[1:]
    assert max(map(size, requests)) < 20_000
    assert all("> Read every page" in "".join(map(text_of, request.messages)) for request in requests)
    assert len({(request.system, json.dumps(request.body["tools"])) for request in requests}) == 1
    cuts = sum(new.messages[: len(old.messages)] != old.messages for old, new in pairwise(requests))
    assert 2 <= cuts <= 12


async def test_a_long_life_stays_bounded_and_still_shows_open_asks(tmp_path):
    def script(request):
        if "Chatter" in request.text:
            return call("reply", to=request.text.split()[1], text="Mm.")
        return painter(request)

    requests = []
    for opening in ("Paint the shed", "Chatter after a restart"):
        async with scripted_app(tmp_path, script, orchestrator=None, history_chars=12_000) as app:
            for text in [opening] + ["Chatter"] * 10:
                await app.say(text)
                await app.host.idle()
        requests.append([request for request in app.server.requests if "reply" in request.tools])
    before, after = requests
    assert max(map(size, before + after)) < 12_000
    assert {request.system for request in after} == {before[0].system}
    assert after[0].messages[-4:-1] == before[-1].messages[-3:]
    assert "Paint the shed" not in str(after[-2].messages) and "> Which colour?" in after[-2].text


async def test_a_model_with_a_smaller_context_gets_a_shorter_history(tmp_path):
    answers = iter([call("page")] * 20 + [done()])

    def script(request):
        too_long = Failure(
            400,
            "request (9000 tokens) exceeds the available context size (8192 tokens)",
            type="exceed_context_size_error",
        )
        return too_long if size(request) > 4000 else next(answers, say(""))

    async with scripted_app(tmp_path, script, tools=[page]) as app:
        assert await app.say("Read every page") == "completed: Done."
        assert len(app.server.requests) > 21
