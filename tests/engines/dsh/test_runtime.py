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
from botharness.testing.engine_kit import Cue, Moment, crash, marks_in
from botharness.testing.engine_stage import ASSIGNMENT, SECOND_ASSIGNMENT, Stage
from tests.engines.model_server import call, say

from .puppet import puppet_model
from .servers import KEY, SERVERS, engine_for, told
from .test_turns import completed, is_orchestrator, orchestrate

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def kill(stage):
    os.kill(stage.engine.runtime_pid, signal.SIGKILL)


async def test_runtime_killed_at_each_stage_loses_and_repeats_no_request(staged, api):
    hanging = asyncio.Event()

    async def script(request):
        if "[[thinking]]" in request.text and not hanging.is_set():
            hanging.set()
            await asyncio.Future()
        return puppet_model(request)

    stage, server = await staged(script, api)
    emit = stage.emit

    def kill_as_input_enters(event):
        emit(event)
        if isinstance(event, TurnStarted | StepStarted) and event.delivery_ids[-1] in ("entering", "steering"):
            os.kill(stage.engine.runtime_pid, signal.SIGSTOP)  # So that it is alive when the engine next looks.
            asyncio.get_running_loop().call_soon(kill, stage)

    stage.emit = kill_as_input_enters
    await stage.deliver("whole")
    await stage.finish()

    await stage.deliver("entering")
    await stage.finish()

    await stage.deliver("thinking")
    await hanging.wait()
    kill(stage)
    await stage.finish()

    await stage.begin("calling")
    await stage.deliver("queued")
    kill(stage)
    queued = await stage.open_call()
    assert queued.seen == ["queued"] and "unknown" in server.requests[-1].results[-1].lower()

    await stage.deliver("steering", Primitive.STEER)
    queued.cue(Cue.STEP)
    await stage.finish()

    await stage.deliver("last")
    assert await stage.finish() == [["steering", "last"]]
    assert marks_in(told(server.requests[-1])) == [
        *("whole", "entering", "thinking", "calling", "queued", "steering", "last")
    ]
    outcomes = [end.outcome for end in stage.emitted(TurnEnded)]
    assert outcomes == [Outcome.COMPLETED, *[Outcome.INTERRUPTED] * 4, Outcome.COMPLETED]
    assert [made.turn_id for made in stage.calls] == ["whole", "calling", "queued", "last"]


@pytest.mark.parametrize("moment", [Moment.ACCEPTED, Moment.CALLING, Moment.STEP_STARTED], ids=str)
async def test_model_sees_each_request_once_after_python_is_killed(tmp_path, moment):
    async with SERVERS["messages"](puppet_model) as server:
        await crash(engine_for(server), tmp_path, moment)
        async with Stage(tmp_path, engine_for(server)()) as stage:
            await stage.deliver("c")
            await stage.finish()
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


async def test_cancelled_call_is_not_said_to_have_failed(staged):
    stage, server = await staged(puppet_model)
    await stage.begin("a")
    await stage.engine.cancel("s1", 0)
    await stage.finish()
    await stage.begin("b")
    assert "unknown" in server.requests[-1].results[0]


async def test_cancel_of_a_turn_that_is_already_failing_leaves_other_sessions_running(staged):
    stage, _ = await staged(puppet_model)
    doomed, other = await stage.begin("a"), await stage.begin("b", SECOND_ASSIGNMENT)
    pid, refused = stage.engine.runtime_pid, asyncio.Event()

    async def refuse():
        os.kill(pid, signal.SIGSTOP)  # Holds the turn in the middle of its ending.
        refused.set()
        raise Refused("turn-ended", "This turn is over.")

    stage.at_boundary.append(refuse)
    doomed.cue(Cue.STEP)
    await refused.wait()
    await stage.engine.lookup("s1", "a")
    cancelling = asyncio.ensure_future(stage.engine.cancel("s1", 0))
    await stage.engine.lookup("s1", "a")
    os.kill(pid, signal.SIGCONT)
    await cancelling
    other.cue(Cue.SAY)
    await stage.finish(SECOND_ASSIGNMENT)
    assert stage.emitted(TurnEnded, SECOND_ASSIGNMENT)[0].outcome is Outcome.COMPLETED


async def test_frozen_runtime_is_killed_by_a_cancel_and_ctrl_c_is_left_to_the_host(staged, monkeypatch):
    monkeypatch.setattr("botharness.engines.dsh.runtime.CANCEL_SECONDS", 0.1)
    stage, _ = await staged(puppet_model)
    first = await stage.begin("a")
    os.kill(stage.engine.runtime_pid, signal.SIGINT)
    first.cue(Cue.STEP)
    await stage.open_call()
    os.kill(stage.engine.runtime_pid, signal.SIGSTOP)
    await stage.engine.cancel("s1", 0)
    await stage.finish()
    await stage.deliver("b")
    assert await stage.finish() == [["b"]]
    assert [end.outcome for end in stage.emitted(TurnEnded)] == [Outcome.INTERRUPTED, Outcome.COMPLETED]


async def test_runtime_that_cannot_start_fails_the_turn_and_is_tried_again(staged):
    stage, _ = await staged(lambda _: say("Up."))
    (stage.folder / "dsh").write_text("in the way")
    await stage.deliver("a")
    await stage.finish()
    (stage.folder / "dsh").unlink()
    await stage.deliver("b")
    await stage.finish()
    failed, worked = stage.emitted(TurnEnded)
    assert (failed.outcome, failed.code, worked.text) == (Outcome.ERROR, "runtime-failed", "Up.")


async def test_old_requests_do_not_look_new_when_the_runtime_has_lost_its_logs(staged):
    stage, server = await staged(lambda _: say("Done."))
    for name in "ab":
        await stage.deliver(name)
        await stage.finish()
        await stage.engine.close()
        shutil.rmtree(stage.folder / "dsh")
        await stage.engine.start(stage)
    text = told(server.requests[-1])
    assert "You had already begun on this input" in text and marks_in(text) == ["a", "b"]


async def test_old_requests_do_not_look_new_when_the_history_is_ahead_of_the_session_log(staged):
    """A plain copy of a live profile takes the two at different moments."""
    stage, server = await staged(lambda _: say("Done."))
    log, copy = stage.folder / "sessions.db", stage.folder / "copy"
    for name, copying in ("a", (log, copy)), ("b", (copy, log)):
        await stage.deliver(name)
        await stage.finish()
        await stage.engine.close()
        shutil.copy(*copying)
        await stage.engine.start(stage)
    await stage.deliver("c")
    await stage.finish()
    assert marks_in(told(server.requests[-1])) == ["a", "b", "c"]


async def test_profile_can_be_moved(tmp_path):
    async with SERVERS["messages"](lambda _: say("Noted.")) as server:
        for name in "ab":
            stage = Stage(tmp_path / name, engine_for(server)())
            stage.profile_id = "the same"
            async with stage:
                await stage.deliver(name)
                await stage.finish()
            stage.folder.rename(tmp_path / "b")
    assert [message["role"] for message in server.requests[-1].messages] == ["system", "user", "assistant", "user"]


@on_linux
async def test_runtime_gets_a_private_home_and_none_of_our_environment(staged, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    monkeypatch.setenv("DSH_SYSTEM_PROMPT", "Ambient.")
    ours = dict(os.environ)
    stage, server = await staged(lambda _: say("Hi."), api_key=None)
    await stage.deliver("a")
    await stage.finish()
    process = Path(f"/proc/{stage.engine.runtime_pid}")
    theirs = dict(pair.split("=", 1) for pair in (process / "environ").read_text().split("\0") if pair)
    assert {name for name in theirs if not name.upper().endswith(("_PROXY", "_CERTS"))} == {
        *("HOME", "USERPROFILE", "DSH_HOME", "DSH_TELEMETRY_DISABLED", "BOTHARNESS_MODEL_KEY")
    }
    assert Path(theirs["HOME"]).is_relative_to(stage.folder) and dict(os.environ) == ours
    assert KEY not in repr(theirs) + repr(server.requests)
    assert (stage.folder / "dsh").stat().st_mode & 0o077 == 0
    await stage.engine.close()
    assert not process.exists()


@on_linux
async def test_idle_sessions_are_released(staged):
    stage, server = await staged(lambda _: say("Hi."), warm_sessions=2)
    for number in [0, 1, 2, 3, 4, 0]:
        session = evolve(ASSIGNMENT, session_id=f"idle{number}")
        await stage.deliver(f"d{len(stage.events)}", session=session)
        await stage.finish(session)
    held = [path.resolve() for path in Path(f"/proc/{stage.engine.runtime_pid}/fd").iterdir()]
    assert {path.parent.name for path in held if path.parent.name.startswith("idle")} == {"idle4", "idle0"}
    assert len(marks_in(told(server.requests[-1]))) == 2
