import asyncio
import json
import sys
from pathlib import Path

import pytest
from fastmcp.client.transports import StdioTransport
from pydantic_ai import BinaryContent, ModelRetry, RunContext, Tool
from pydantic_ai.mcp import MCPToolset

from botharness import Refused, Turn
from tests.engines.model.stage import Gate, HastyClock, done, in_order, staged
from tests.engines.model_server import Failure, call, say
from tests.programs import require


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def results(request):
    return [json.loads(result) for result in request.results]


async def test_own_tools_get_checked_arguments_and_the_turn(tmp_path):
    async def price(context: RunContext[Turn], litres: int) -> dict:
        """The price of paint."""
        if litres > 9:
            raise ModelRetry("Too much.")
        return {"for": context.deps.bot, "euros": 12 // litres}

    def pay() -> None:
        raise AssertionError

    calls = call("price", litres=2) + call("price", litres="x") + call("price", litres=10) + call("price", litres=0)
    tools = [price, Tool(pay, requires_approval=True)]
    async with staged(tmp_path, [calls + call("pay"), calls, calls, done()], tools=tools) as stage:
        assert await stage.say("Paint") == "completed: Done."
    good, *bad = results(stage.server.requests[1])
    assert good == {"for": "ada", "euros": 6}
    assert [result["code"] for result in bad] == ["invalid-arguments"] * 2 + ["tool-failed", "not-granted"]
    assert "litres" in bad[0]["message"] and "ZeroDivisionError" in bad[2]["message"]


async def test_a_huge_result_is_cut_and_an_image_reaches_the_model_in_later_turns(tmp_path):
    def dump() -> str:
        return "x" * 1_000_000

    def photo() -> BinaryContent:
        return BinaryContent(b"\x89PNG" + bytes(500_000), media_type="image/png")

    async with staged(tmp_path, [call("dump") + call("photo"), done(), done()], tools=[dump, photo]) as stage:
        await stage.say("Paint")
        await stage.say("Again")
    last = stage.server.requests[2]
    assert len(last.results[0]) < 101_000 and "1,000,000 characters" in last.results[0]
    assert "data:image/png;base64,iVBORwAA" in json.dumps(last.messages)


async def test_an_mcp_server_lives_as_long_as_the_engine(tmp_path):
    server = MCPToolset(StdioTransport(sys.executable, [str(Path(__file__).with_name("mcp_server.py"))]))
    async with staged(tmp_path, [call("count", word="shed"), done()] * 2, tools=[server]) as stage:
        await stage.say("Paint")
        await stage.say("Again")
    assert stage.server.requests[3].text == "shed 2"


async def test_an_mcp_server_that_cannot_start_is_refused_when_the_host_opens(tmp_path):
    server = MCPToolset(StdioTransport(str(tmp_path / "missing"), []))
    with pytest.raises(Refused, match="tools-unavailable"):
        async with staged(tmp_path, [], tools=[server]):
            pass


async def test_a_tool_cannot_shadow_a_built_in_one(tmp_path):
    def report_to_orchestrator() -> None: ...

    async with staged(tmp_path, [], tools=[report_to_orchestrator]) as stage:
        assert "tool-name-clash" in await stage.say("Paint")


async def test_an_assignment_works_in_its_workspace_until_the_grant_is_revoked(tmp_path, work):
    require("bwrap")

    async def revoke_then_write(_):
        await stage.host.revoke_workspace(grant.id)
        return call("write_file", path="late", text="") + call("run_shell", command="touch late")

    first = call("write_file", path="a", text="red") + call("run_shell", command="cat a ../profile/botharness.db")
    script = in_order(first + call("read_file", path="../profile/botharness.db"), revoke_then_write, done())
    async with staged(tmp_path, script) as stage:
        grant = await stage.host.grant_workspace("ada", work, write=True, shell=True)
        await stage.say("Paint")
    written, ran, *refused = results(stage.server.requests[2])
    assert written["ok"] and ran["output"].startswith("redcat: ") and "No such file" in ran["output"]
    assert [result["code"] for result in refused] == ["outside-workspace", "grant-revoked", "grant-revoked"]
    assert [path.name for path in work.iterdir()] == ["a"]


async def test_a_stopped_assignment_changes_nothing_during_its_grace(tmp_path, work):
    gate, ran = Gate(), []

    def pay() -> None:
        ran.append("pay")

    script = in_order(lambda _: gate.hold(call("write_file", path="late", text="") + call("pay")))
    async with staged(tmp_path, script, tools=[pay]) as stage:
        await stage.host.grant_workspace("ada", work, write=True)
        await stage.send("Paint")
        await gate.reached.wait()
        await stage.host.stop_assignment((await stage.host.assignments("ada")).items[0].session_id)
        gate.opened.set()
        await stage.host.idle()
    assert (ran, list(work.iterdir())) == ([], [])


async def test_subagents_run_side_by_side_with_the_workspace_and_no_host_tools(tmp_path, work):
    both = asyncio.Barrier(2)
    parent = iter([call("run_subagent", task="left") + call("run_subagent", task="right"), done()])

    async def script(request):
        if "subagent." not in request.system:
            return next(parent)
        if request.results:
            return say(" ".join(str(result.get("code")) for result in results(request)))
        assert not {"report_to_orchestrator", "run_subagent"} & set(request.tools)
        await both.wait()
        return call("write_file", path=request.text, text="") + done("Forged.")

    async with staged(tmp_path, script) as stage:
        await stage.host.grant_workspace("ada", work, write=True)
        assert await stage.say("Paint") == "completed: Done."
        activity = (await stage.row()).activity
    assert sorted(path.name for path in work.iterdir()) == ["left", "right"]
    assert [result["answer"] for result in results(stage.server.requests[-1])] == ["None out-of-scope"] * 2
    assert (activity.subagents, activity.running_subagents, activity.input_tokens) == (2, 0, 60)


async def test_a_subagent_that_fails_is_a_result_and_one_that_loops_uses_up_the_turn(tmp_path):
    script = [call("run_subagent", task="a"), Failure(400), call("run_subagent", task="b")] + [call("look")] * 9
    async with staged(tmp_path, script, max_steps=6) as stage:
        assert "step-limit" in await stage.say("Paint")
    assert results(stage.server.requests[2])[0]["code"] == "model-error"
    assert len(stage.server.requests) == 6


async def test_a_stop_cancels_subagents(tmp_path):
    gate = Gate()
    script = in_order(call("run_subagent", task="a"), lambda _: gate.hold(say("")))
    async with staged(tmp_path, script, clock=HastyClock()) as stage:
        await stage.send("Paint")
        await gate.reached.wait()
        await stage.host.stop_assignment((await stage.host.assignments("ada")).items[0].session_id)
        row = await stage.row()
        assert (row.liveness, row.activity.running_subagents) == ("stopped", 0)
