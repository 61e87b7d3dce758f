import asyncio
import json
import sys
from pathlib import Path

import pytest
from fastmcp.client.transports import StdioTransport
from pydantic_ai import BinaryContent, ModelRetry, RunContext, Tool
from pydantic_ai.mcp import MCPToolset

from botharness import Refused, Turn
from tests.engines.model.scripted_app import Gate, HastyClock, done, in_order, scripted_app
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
    async with scripted_app(tmp_path, [calls + call("pay"), calls, calls, done()], tools=tools) as app:
        assert await app.say("Paint") == "completed: Done."
    good, *bad = results(app.server.requests[1])
    assert good == {"for": "ada", "euros": 6}
    assert [result["code"] for result in bad] == ["invalid-arguments"] * 2 + ["tool-failed", "not-granted"]
    assert "litres" in bad[0]["message"] and "ZeroDivisionError" in bad[2]["message"]


async def test_a_huge_result_is_cut_and_an_image_reaches_the_model_in_later_turns(tmp_path):
    def dump() -> str:
        return "x" * 1_000_000

    def photo() -> BinaryContent:
        return BinaryContent(b"\x89PNG" + bytes(500_000), media_type="image/png")

    async with scripted_app(tmp_path, [call("dump") + call("photo"), done(), done()], tools=[dump, photo]) as app:
        await app.say("Paint")
        await app.say("Again")
    last = app.server.requests[2]
    assert len(last.results[0]) < 101_000 and "1,000,000 characters" in last.results[0]
    assert "data:image/png;base64,iVBORwAA" in json.dumps(last.messages)


async def test_an_mcp_server_lives_as_long_as_the_engine(tmp_path):
    server = MCPToolset(StdioTransport(sys.executable, [str(Path(__file__).with_name("mcp_server.py"))]))
    async with scripted_app(tmp_path, [call("count", word="shed"), done()] * 2, tools=[server]) as app:
        await app.say("Paint")
        await app.say("Again")
    assert app.server.requests[3].text == "shed 2"


async def test_an_mcp_server_that_cannot_start_is_refused_when_the_host_opens(tmp_path):
    server = MCPToolset(StdioTransport(str(tmp_path / "missing"), []))
    with pytest.raises(Refused, match="tools-unavailable"):
        async with scripted_app(tmp_path, [], tools=[server]):
            pass


async def test_a_tool_cannot_shadow_a_built_in_one(tmp_path):
    def report_to_orchestrator() -> None: ...

    async with scripted_app(tmp_path, [], tools=[report_to_orchestrator]) as app:
        assert "tool-name-clash" in await app.say("Paint")


async def test_an_assignment_works_in_its_workspace_until_the_grant_is_revoked(tmp_path, work):
    require("bwrap")

    async def revoke_then_write(_):
        await app.host.revoke_workspace(grant.id)
        return call("write_file", path="late", text="") + call("run_shell", command="touch late")

    first = call("write_file", path="a", text="red") + call("run_shell", command="cat a ../profile/botharness.db")
    script = in_order(first + call("read_file", path="../profile/botharness.db"), revoke_then_write, done())
    async with scripted_app(tmp_path, script) as app:
        grant = await app.host.grant_workspace("ada", work, write=True, shell=True)
        await app.say("Paint")
    written, ran, *refused = results(app.server.requests[2])
    assert written["ok"] and ran["output"].startswith("redcat: ") and "No such file" in ran["output"]
    assert [result["code"] for result in refused] == ["outside-workspace", "grant-revoked", "grant-revoked"]
    assert [path.name for path in work.iterdir()] == ["a"]


async def test_a_stopped_assignment_changes_nothing_during_its_grace(tmp_path, work):
    gate, ran = Gate(), []

    def pay() -> None:
        ran.append("pay")

    script = in_order(lambda _: gate.hold(call("write_file", path="late", text="") + call("pay")))
    async with scripted_app(tmp_path, script, tools=[pay]) as app:
        await app.host.grant_workspace("ada", work, write=True)
        await app.send("Paint")
        await gate.reached.wait()
        await app.host.stop_assignment((await app.host.assignments("ada")).items[0].session_id)
        gate.opened.set()
        await app.host.idle()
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

    async with scripted_app(tmp_path, script) as app:
        await app.host.grant_workspace("ada", work, write=True)
        assert await app.say("Paint") == "completed: Done."
        activity = (await app.row()).activity
    assert sorted(path.name for path in work.iterdir()) == ["left", "right"]
    assert [result["answer"] for result in results(app.server.requests[-1])] == ["None out-of-scope"] * 2
    assert (activity.subagents, activity.running_subagents, activity.input_tokens) == (2, 0, 60)


async def test_a_subagent_that_fails_is_a_result_and_one_that_loops_uses_up_the_turn(tmp_path):
    script = [call("run_subagent", task="a"), Failure(400), call("run_subagent", task="b")] + [call("look")] * 9
    async with scripted_app(tmp_path, script, max_steps=6) as app:
        assert "step-limit" in await app.say("Paint")
    assert results(app.server.requests[2])[0]["code"] == "model-error"
    assert len(app.server.requests) == 6


async def test_a_stop_cancels_subagents(tmp_path):
    gate = Gate()
    script = in_order(call("run_subagent", task="a"), lambda _: gate.hold(say("")))
    async with scripted_app(tmp_path, script, clock=HastyClock()) as app:
        await app.send("Paint")
        await gate.reached.wait()
        await app.host.stop_assignment((await app.host.assignments("ada")).items[0].session_id)
        row = await app.row()
        assert (row.liveness, row.activity.running_subagents) == ("stopped", 0)
