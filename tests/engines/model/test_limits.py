import asyncio
import logging

import pytest
from attrs import astuple

from tests.engines.model.scripted_app import KEY, HastyClock, done, scripted_app
from tests.engines.model_server import DROP, Answer, Failure, call


async def test_rate_limits_and_outages_are_retried_with_backoff(tmp_path):
    clock = HastyClock()
    script = [Failure(503), DROP, Failure(500), Failure(429, headers={"retry-after": "37"}), done()]
    async with scripted_app(tmp_path, script, clock=clock) as app:
        assert await app.say("Paint") == "completed: Done."
        assert len(app.server.requests) == 5
    # Each attempt sets its timeout, and each failure but the last is followed by a pause.
    pauses = [clock.waits[index + 1] for index, wait in enumerate(clock.waits) if wait == 600][:4]
    assert 0.75 <= pauses[0] <= 1 and 1.5 <= pauses[1] <= 2 and 3 <= pauses[2] <= 4 and pauses[3] == 37


@pytest.mark.parametrize(
    ("answer", "code", "attempts"),
    [
        (Failure(503), "model-unavailable", 3),
        (DROP, "model-unreachable", 3),
        (Failure(429, headers={"retry-after": "3600"}), "model-unavailable", 1),
        (Failure(401), "model-key", 1),
        (Failure(404), "model-not-found", 1),
        (Failure(400), "model-error", 1),
        (Failure(400, "This model's maximum context length is 8 tokens."), "model-context", 1),
        (Answer(finish_reason="length"), "model-error", 1),
    ],
)
async def test_a_request_that_fails_for_good_is_an_error_notice(tmp_path, answer, code, attempts):
    async with scripted_app(tmp_path, lambda _: answer, clock=HastyClock(), retries=2) as app:
        heard = await app.say("Paint")
        assert heard.startswith("error:") and code in heard
        assert len(app.server.requests) == attempts


@pytest.mark.parametrize(("cap", "code"), [({"max_steps": 3}, "step-limit"), ({"max_tokens": 31}, "token-limit")])
async def test_reaching_a_cap_is_an_error_and_a_request_carries_on(tmp_path, cap, code):
    async with scripted_app(tmp_path, [call("look")] * 3 + [done()], **cap) as app:
        heard = await app.say("Paint")
        assert heard.startswith("error:") and code in heard
        assert await app.say("Carry on") == "completed: Done."
        assert len(app.server.requests[3].results) == 3


async def test_a_request_that_hangs_is_an_error(tmp_path):
    async with scripted_app(tmp_path, lambda _: asyncio.Event().wait(), request_timeout=0.2) as app:
        heard = await app.say("Paint")
        assert heard.startswith("error:") and "model-timeout" in heard


async def test_usage_is_recorded_per_session_and_per_root(tmp_path):
    async with scripted_app(tmp_path, [call("look"), done()]) as app:
        root = await app.send("Paint")
        activity = (await app.row()).activity
        assert (activity.input_tokens, activity.output_tokens) == (20, 10)
        assert astuple(await app.host.tokens(root)) == (20, 10)


async def test_no_credential_reaches_a_prompt_a_log_or_the_profile(tmp_path, caplog, monkeypatch):
    token = "ghp_0123456789abcdef"
    monkeypatch.setenv("FORGE_TOKEN", token)
    caplog.set_level(logging.INFO)
    (tmp_path / "work").mkdir()
    (tmp_path / "work/.env").write_text(f"KEY={KEY}")

    def fetch() -> str:
        raise OSError(f"https://sam:{token[:8]}@127.0.0.1/?token={token} failed")

    calls = call("fetch") + call("read_file", path=".env")
    calls += call("write_file", path=".env", text="KEY=[credential hidden]\nDEBUG=1")
    script = [calls, Failure(500, f"bad {KEY}"), Failure(400, f"bad {KEY}"), Failure(401, f"bad {KEY[:8]}***")]
    async with scripted_app(tmp_path, script, clock=HastyClock(), tools=[fetch]) as app:
        await app.host.grant_workspace("ada", tmp_path / "work", write=True)
        assert "bad [credential hidden]" in await app.say("Paint")
        assert "model-key" in await app.say("Again")
    assert app.server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert (tmp_path / "work/.env").read_text() == f"KEY={KEY}"
    stored = b"".join(path.read_bytes() for path in (tmp_path / "profile").rglob("*") if path.is_file())
    for text in (str([request.body for request in app.server.requests]), caplog.text, stored.decode("latin-1")):
        assert "[credential hidden]" in text
        assert KEY[:8] not in text and token[:8] not in text
