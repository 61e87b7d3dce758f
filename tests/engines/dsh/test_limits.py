"""Caps, failures of the model's server, the bound on history, and options."""

import asyncio
import json
import logging

import pytest
from attrs import evolve

from botharness import Ask, Refused
from botharness.engines.dsh import DshEngine
from botharness.engines.protocol import Outcome, TurnEnded
from botharness.testing.engine_fake_host import ORCHESTRATOR, delivery
from tests.engines.model_server import DROP, Answer, Failure, call, say

from .servers import KEY, told


async def end_of_turn(fake_host, name):
    await fake_host.deliver(name)
    await fake_host.finish()
    return fake_host.emitted(TurnEnded)[-1]


async def test_caps_end_a_turn_as_an_error_and_the_next_turn_starts_afresh(on_fake_host):
    again = call("no_such_tool")
    answers = [again, again, again, evolve(again, input_tokens=1000), again, say("Done.")]
    fake_host, server = await on_fake_host(answers, max_steps=3, max_tokens=1000)
    ends = [await end_of_turn(fake_host, name) for name in "abc"]
    assert [(end.outcome, end.code) for end in ends] == [
        (Outcome.ERROR, "step-limit"),
        (Outcome.ERROR, "token-limit"),
        (Outcome.COMPLETED, None),
    ]
    assert len(server.requests) == len(answers)


async def test_request_that_hangs_times_out(on_fake_host, api):
    fake_host, _ = await on_fake_host(lambda _: asyncio.Future(), api, request_timeout=0.2)
    ended = await end_of_turn(fake_host, "a")
    assert (ended.outcome, ended.code) == (Outcome.ERROR, "model-timeout")


async def test_rate_limit_and_outage_are_retried(on_fake_host, api):
    fake_host, _ = await on_fake_host([Failure(429), Failure(503), say("At last.")], api)
    assert (await end_of_turn(fake_host, "a")).text == "At last."


async def test_each_failure_has_its_code_and_none_shows_the_key(on_fake_host, api, caplog):
    caplog.set_level(logging.DEBUG)
    failures = {
        "model-key": Failure(401, f"Incorrect key {KEY[:14]}***"),
        "model-error": Failure(400, f"Bad request with {KEY}"),
        "model-unavailable": Failure(503),
        "model-unreachable": DROP,
    }
    fake_host, server = await on_fake_host(
        [*failures.values(), Answer("Half a", finish_reason="length")], api, retries=0
    )
    assert [(await end_of_turn(fake_host, code)).code for code in failures] == list(failures)
    assert "Raise max_output_tokens" in (await end_of_turn(fake_host, "long")).text
    assert KEY in "".join(server.requests[0].headers.values())

    await fake_host.engine.close()
    stored = b"".join(path.read_bytes() for path in fake_host.folder.rglob("*") if path.is_file())
    assert b"Bad request with" in stored
    assert KEY[:14] not in caplog.text + repr(fake_host.events) + stored.decode("latin-1")


@pytest.mark.parametrize("summary", [say("They sent a lot."), Failure(400)], ids=["summarised", "summary-fails"])
async def test_input_stays_bounded_with_its_prefix_and_open_asks(on_fake_host, summary):
    def script(request):
        if request.body["max_tokens"] == 500:
            return summary
        return (
            call("no_such_tool") if request.last["role"] == "user" and "Still" not in request.text[:5] else say("Ok.")
        )

    fake_host, server = await on_fake_host(script, context_tokens=8000)
    fields = {"text": "Which colour?", "preview": "Which colour?", "cause_id": None, "root_id": "m1"}
    fake_host.open_asks = lambda *_, scope: (Ask(id="q1", session_id="s1", state="blocked", **fields),)
    for number in range(25):
        sent = delivery(f"d{number}", session=ORCHESTRATOR)
        text = f"Number {number}. " + "word " * 800
        await fake_host.engine.deliver(
            ORCHESTRATOR, evolve(sent, items=(evolve(sent.items[0], text=text, preview=text),))
        )
        await fake_host.finish(ORCHESTRATOR)

    assert {end.outcome for end in fake_host.emitted(TurnEnded, ORCHESTRATOR)} == {Outcome.COMPLETED}
    steps = [request for request in server.requests if request.body["max_tokens"] != 500]
    assert max(len(json.dumps(request.messages)) for request in steps) < 8000 * 4
    assert len({request.system for request in steps}) == 1
    assert all("Which colour?" in told(request) for request in steps)
    assert "Number 0." not in told(steps[-1]) and "Number 24." in told(steps[-1])
    assert ("were dropped" if isinstance(summary, Failure) else "They sent a lot.") in told(steps[-1])


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "localhost:8080"},
        {"base_url": "http://sam:secret@127.0.0.1/v1"},
        {"base_url": "http://127.0.0.1:port/v1"},
        {"base_url": None, "api": "openai"},
        {"api": "grpc"},
        {"api_key": "secret\nsecret"},
        {"model": " "},
        {"models": "other"},
        {"max_steps": 0},
        {"request_timeout": float("nan")},
        {"context_tokens": 100},
        {"max_output_tokens": 100_000},
    ],
    ids=str,
)
def test_wrong_option_is_refused_by_name(options):
    with pytest.raises(Refused) as refusal:
        DshEngine(**{"model": "scripted", "base_url": "http://127.0.0.1/v1", **options})
    assert refusal.value.details["field"] == next(iter(options))
    assert "secret" not in str(refusal.value)


def test_missing_key_names_its_variable(monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    with pytest.raises(Refused, match=r"model-key.*DEEPSEEK_API_KEY"):
        DshEngine(model="deepseek-flash")
