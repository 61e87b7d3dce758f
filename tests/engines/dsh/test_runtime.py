"""The runtime's process: what it is given, what it holds, and what its death or ours does to a Session."""

import asyncio
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from attrs import evolve

from botharness import Host, Refused
from botharness.engines.protocol import Outcome, Primitive, StepStarted, TurnEnded, TurnStarted
from botharness.testing.engine_fake_host import ASSIGNMENT, SECOND_ASSIGNMENT, Stage
from botharness.testing.engine_kit import Cue, Moment, crash, marks_in
from tests.engines.model_server import call, say

from .puppet import puppet_model
from .servers import KEY, SERVERS, engine_for, told
from .test_turns import completed, is_orchestrator, orchestrate

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def kill(fake_host):
    os.kill(fake_host.engine.runtime_pid, signal.SIGKILL)


async def test_runtime_killed_at_each_stage_loses_and_repeats_no_request(on_fake_host, api):
    hanging = asyncio.Event()

    async def script(request):
        if "[[thinking]]" in request.text and not hanging.is_set():
            hanging.set()
            await asyncio.Future()
        return puppet_model(request)

    fake_host, server = await on_fake_host(script, api)
    emit = fake_host.emit

    def kill_as_input_enters(event):
        emit(event)
        if isinstance(event, TurnStarted | StepStarted) and event.delivery_ids[-1] in ("entering", "steering"):
            os.kill(fake_host.engine.runtime_pid, signal.SIGSTOP)  # So that it is alive when the engine next looks.
            asyncio.get_running_loop().call_soon(kill, fake_host)

    fake_host.emit = kill_as_input_enters
    await fake_host.deliver("whole")
    await fake_host.finish()

    await fake_host.deliver("entering")
    await fake_host.finish()

    await fake_host.deliver("thinking")
    await hanging.wait()
    kill(fake_host)
    await fake_host.finish()

    await fake_host.begin("calling")
    await fake_host.deliver("queued")
    kill(fake_host)
    queued = await fake_host.open_call()
    assert queued.seen == ["queued"] and "unknown" in server.requests[-1].results[-1].lower()

    await fake_host.deliver("steering", Primitive.STEER)
    queued.answer(Cue.STEP)
    await fake_host.finish()

    await fake_host.deliver("last")
    assert await fake_host.finish() == [["steering", "last"]]
    assert marks_in(told(server.requests[-1])) == [
        *("whole", "entering", "thinking", "calling", "queued", "steering", "last")
    ]
    outcomes = [end.outcome for end in fake_host.emitted(TurnEnded)]
    assert outcomes == [Outcome.COMPLETED, *[Outcome.INTERRUPTED] * 4, Outcome.COMPLETED]
    assert [made.turn_id for made in fake_host.calls] == ["whole", "calling", "queued", "last"]


@pytest.mark.parametrize("moment", [Moment.ACCEPTED, Moment.CALLING, Moment.STEP_STARTED], ids=str)
async def test_model_sees_each_request_once_after_python_is_killed(tmp_path, moment):
    async with SERVERS["messages"](puppet_model) as server:
        await crash(engine_for(server), tmp_path, moment)
        async with Stage(tmp_path, engine_for(server)()) as fake_host:
            await fake_host.deliver("c")
            await fake_host.finish()
    assert marks_in(told(server.requests[-1])) == (["a", "b", "c"] if moment is Moment.STEP_STARTED else ["a", "c"])


async def test_host_recovers_an_orchestrator_whose_runtime_died_after_a_call(stack, tmp_path):
    def script(request):
        if not is_orchestrator(request):
            return completed("Painted.")
        if request.results and not killed:
            killed.append(engine.runtime_pid)
            os.kill(engine.runtime_pid, signal.SIGKILL)
        if "Already done" in request.text:
            return call("create_assignment", purpose="Paint the shed")
        if "interrupted" in request.text and "Notice" in request.text:
            return call("send_assignment_request", session_id=request.text.split()[4].rstrip(","), text="Go on")
        return orchestrate(request)

    killed = []
    server = await stack.enter_async_context(SERVERS["messages"](script))
    engine = engine_for(server)()
    async with Host.open(tmp_path, engine=engine) as host:
        await host.add_bot("ada")
        assert (await host.wait_reply(await host.send_dm("ada", "Paint the shed", sender="sam"))).text == "Painted."
        assert len((await host.assignments("ada", history=True)).items) == 1
        assert killed != [engine.runtime_pid] and any("Already done" in told(each) for each in server.requests)


async def test_cancelled_call_is_not_said_to_have_failed(on_fake_host):
    fake_host, server = await on_fake_host(puppet_model)
    await fake_host.begin("a")
    await fake_host.engine.cancel("s1", 0)
    await fake_host.finish()
    await fake_host.begin("b")
    assert "unknown" in server.requests[-1].results[0]


async def test_cancel_of_a_turn_that_is_already_failing_leaves_other_sessions_running(on_fake_host):
    fake_host, _ = await on_fake_host(puppet_model)
    doomed, other = await fake_host.begin("a"), await fake_host.begin("b", SECOND_ASSIGNMENT)
    pid, refused = fake_host.engine.runtime_pid, asyncio.Event()

    async def refuse():
        os.kill(pid, signal.SIGSTOP)  # Holds the turn in the middle of its ending.
        refused.set()
        raise Refused("turn-ended", "This turn is over.")

    fake_host.at_boundary.append(refuse)
    doomed.answer(Cue.STEP)
    await refused.wait()
    await fake_host.engine.lookup("s1", "a")
    cancelling = asyncio.ensure_future(fake_host.engine.cancel("s1", 0))
    await fake_host.engine.lookup("s1", "a")
    os.kill(pid, signal.SIGCONT)
    await cancelling
    other.answer(Cue.SAY)
    await fake_host.finish(SECOND_ASSIGNMENT)
    assert fake_host.emitted(TurnEnded, SECOND_ASSIGNMENT)[0].outcome is Outcome.COMPLETED


async def test_frozen_runtime_is_killed_by_a_cancel_and_ctrl_c_is_left_to_the_host(on_fake_host, monkeypatch):
    monkeypatch.setattr("botharness.engines.dsh.runtime.CANCEL_SECONDS", 0.1)
    fake_host, _ = await on_fake_host(puppet_model)
    first = await fake_host.begin("a")
    os.kill(fake_host.engine.runtime_pid, signal.SIGINT)
    first.answer(Cue.STEP)
    await fake_host.open_call()
    os.kill(fake_host.engine.runtime_pid, signal.SIGSTOP)
    await fake_host.engine.cancel("s1", 0)
    await fake_host.finish()
    await fake_host.deliver("b")
    assert await fake_host.finish() == [["b"]]
    assert [end.outcome for end in fake_host.emitted(TurnEnded)] == [Outcome.INTERRUPTED, Outcome.COMPLETED]


async def test_runtime_that_cannot_start_fails_the_turn_and_is_tried_again(on_fake_host):
    fake_host, _ = await on_fake_host(lambda _: say("Up."))
    (fake_host.folder / "dsh").write_text("in the way")
    await fake_host.deliver("a")
    await fake_host.finish()
    (fake_host.folder / "dsh").unlink()
    await fake_host.deliver("b")
    await fake_host.finish()
    failed, worked = fake_host.emitted(TurnEnded)
    assert (failed.outcome, failed.code, worked.text) == (Outcome.ERROR, "runtime-failed", "Up.")


async def test_old_requests_do_not_look_new_when_the_runtime_has_lost_its_logs(on_fake_host):
    fake_host, server = await on_fake_host(lambda _: say("Done."))
    for name in "ab":
        await fake_host.deliver(name)
        await fake_host.finish()
        await fake_host.engine.close()
        shutil.rmtree(fake_host.folder / "dsh")
        await fake_host.engine.start(fake_host)
    text = told(server.requests[-1])
    assert "You had already begun on this input" in text and marks_in(text) == ["a", "b"]


async def test_old_requests_do_not_look_new_when_the_history_is_ahead_of_the_session_log(on_fake_host):
    """A plain copy of a live profile takes the two at different moments."""
    fake_host, server = await on_fake_host(lambda _: say("Done."))
    log, copy = fake_host.folder / "sessions.db", fake_host.folder / "copy"
    for name, copying in ("a", (log, copy)), ("b", (copy, log)):
        await fake_host.deliver(name)
        await fake_host.finish()
        await fake_host.engine.close()
        shutil.copy(*copying)
        await fake_host.engine.start(fake_host)
    await fake_host.deliver("c")
    await fake_host.finish()
    assert marks_in(told(server.requests[-1])) == ["a", "b", "c"]


async def test_profile_can_be_moved(tmp_path):
    async with SERVERS["messages"](lambda _: say("Noted.")) as server:
        for name in "ab":
            fake_host = Stage(tmp_path / name, engine_for(server)())
            fake_host.profile_id = "the same"
            async with fake_host:
                await fake_host.deliver(name)
                await fake_host.finish()
            fake_host.folder.rename(tmp_path / "b")
    assert [message["role"] for message in server.requests[-1].messages] == ["system", "user", "assistant", "user"]


@on_linux
async def test_runtime_gets_a_private_home_and_none_of_our_environment(on_fake_host, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    monkeypatch.setenv("DSH_SYSTEM_PROMPT", "Ambient.")
    ours = dict(os.environ)
    fake_host, server = await on_fake_host(lambda _: say("Hi."), api_key=None)
    await fake_host.deliver("a")
    await fake_host.finish()
    process = Path(f"/proc/{fake_host.engine.runtime_pid}")
    theirs = dict(pair.split("=", 1) for pair in (process / "environ").read_text().split("\0") if pair)
    assert {name for name in theirs if not name.upper().endswith(("_PROXY", "_CERTS"))} == {
        *("HOME", "USERPROFILE", "DSH_HOME", "DSH_TELEMETRY_DISABLED", "BOTHARNESS_MODEL_KEY")
    }
    assert Path(theirs["HOME"]).is_relative_to(fake_host.folder) and dict(os.environ) == ours
    assert KEY not in repr(theirs) + repr(server.requests)
    assert (fake_host.folder / "dsh").stat().st_mode & 0o077 == 0
    await fake_host.engine.close()
    assert not process.exists()


@on_linux
async def test_idle_sessions_are_released(on_fake_host):
    fake_host, server = await on_fake_host(lambda _: say("Hi."), warm_sessions=2)
    for number in [0, 1, 2, 3, 4, 0]:
        session = evolve(ASSIGNMENT, session_id=f"idle{number}")
        await fake_host.deliver(f"d{len(fake_host.events)}", session=session)
        await fake_host.finish(session)
    held = [path.resolve() for path in Path(f"/proc/{fake_host.engine.runtime_pid}/fd").iterdir()]
    assert {path.parent.name for path in held if path.parent.name.startswith("idle")} == {"idle4", "idle0"}
    assert len(marks_in(told(server.requests[-1]))) == 2
