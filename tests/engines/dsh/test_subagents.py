import asyncio
import json
import os
import signal

import pytest
from attrs import evolve

from botharness.engines.protocol import Outcome, SubagentChanged, TokensUsed, TurnEnded
from botharness.testing.engine_fake_host import ASSIGNMENT
from botharness.values.sessions import WorkspaceGrant
from tests.engines.model_server import Failure, call, say


def is_subagent(request):
    return request.system.startswith("You are a subagent")


async def test_subagents_run_side_by_side_with_the_workspace_and_without_the_host(on_fake_host, api, tmp_path):
    together = asyncio.Barrier(2)

    async def script(request):
        if not is_subagent(request):
            both = call("run_subagent", task="one") + call("run_subagent", task="two")
            return say(" & ".join(request.results)) if request.results else both
        if request.results:
            assert "unknown tool" in request.results[1]
            return say(json.loads(request.results[0])["text"])
        await together.wait()
        report = call("report_to_orchestrator", state="completed", summary="Forged.")
        return call("read_file", path=request.text) + report

    for name in "one", "two":
        (tmp_path / name).write_text(f"File {name}")
    grant = WorkspaceGrant(id="w1", bot="ada", folder=tmp_path)
    fake_host, server = await on_fake_host(script, api)
    fake_host.workspaces = lambda bot, scope: (grant,)
    await fake_host.deliver("a", session=evolve(ASSIGNMENT, workspace=grant))
    await fake_host.finish()

    assert fake_host.emitted(TurnEnded) == [TurnEnded("s1", "a", Outcome.COMPLETED, "File one & File two")]
    assert fake_host.calls == []
    assert sorted(next(filter(is_subagent, server.requests)).tools) == ["list_files", "read_file", "search_files"]
    changes = fake_host.emitted(SubagentChanged)
    assert [change.running for change in changes] == [True, True, False, False]
    assert {change.label for change in changes} == {"one", "two"}
    assert len(fake_host.emitted(TokensUsed)) == len(server.requests) == 6


async def test_failed_subagent_is_a_result_for_its_parent(on_fake_host):
    fake_host, server = await on_fake_host(
        [call("run_subagent", task="one"), Failure(400), say("I will do it myself.")]
    )
    await fake_host.deliver("a")
    await fake_host.finish()
    assert "did not finish" in server.requests[-1].results[0]
    assert fake_host.emitted(TurnEnded)[0].outcome is Outcome.COMPLETED


@pytest.mark.parametrize("end", ["cancel", "kill", "step-limit"])
async def test_no_subagent_outlives_its_turn(on_fake_host, end):
    working = asyncio.Event()

    async def script(request):
        if not is_subagent(request):
            return say("Back.") if request.results else call("run_subagent", task="one")
        working.set()
        return call("no_such_tool") if end == "step-limit" else await asyncio.Future()

    fake_host, _ = await on_fake_host(script, max_steps=4)
    await fake_host.deliver("a")
    await working.wait()
    pid = fake_host.engine.runtime_pid
    if end == "cancel":
        await fake_host.engine.cancel("s1", 0)
    elif end == "kill":
        os.kill(pid, signal.SIGKILL)
    await fake_host.finish()
    rested, ended, _ = fake_host.events[-3:]
    assert (type(rested), rested.running) == (SubagentChanged, False)
    assert (ended.outcome, ended.code) == (("error", end) if end == "step-limit" else ("interrupted", None))

    await fake_host.deliver("b")
    await fake_host.finish()
    assert fake_host.emitted(TurnEnded)[-1].text == "Back."
    assert (fake_host.engine.runtime_pid == pid) is (end != "kill")
