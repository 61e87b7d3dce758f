"""Scope, strict arguments, and the tools' schemas."""

import re

import attrs
import pytest

from botharness import tools
from botharness.engines.protocol import ToolCall
from botharness.tools import TOOLS, CreateAssignment

from ..team import refused


def sample(tool):
    """Well-formed arguments for any tool."""
    schema = tool.json_schema()
    return {name: schema["properties"][name].get("enum", ["e1"])[0] for name in schema["required"]}


async def test_assignment_may_call_nothing_but_its_report_tool(team, tmp_path):
    await team.host.attach_memory("ada", tmp_path / "memory")
    work = await team.working()

    codes = {name: (await work.call_json(name, sample(tool))).get("code") for name, tool in TOOLS.items()}

    assert codes == dict.fromkeys(TOOLS, "out-of-scope") | {"report_to_orchestrator": None}
    assert work.session.tools == ("report_to_orchestrator",)


async def test_orchestrator_cannot_report(team):
    with refused("out-of-scope"):
        await (await team.wake()).report("completed")


async def test_subagent_gets_neither_the_report_tool_nor_memory(team, tmp_path):
    await team.host.attach_memory("ada", tmp_path / "memory")
    work, turn = await team.working(memory="read-write"), await team.wake()

    for parent in (work, turn):
        for name, tool in TOOLS.items():
            with refused("out-of-scope"):
                await parent.port.call(ToolCall(parent.session_id, parent.id, name, sample(tool), subagent_id="a"))


WRONG = [
    ("create_assignment", {}, "purpose"),
    ("create_assignment", {"purpose": None}, "purpose"),
    ("create_assignment", {"purpose": 7}, "purpose"),
    ("create_assignment", {"purpose": " \n"}, "purpose"),
    ("create_assignment", {"purpose": "Paint", "colour": "blue"}, "colour"),
    ("create_assignment", {"purpose": "Paint", "continuity_key": 7}, "continuity_key"),
    ("create_assignment", {"purpose": "Paint", "dependencies": "rag"}, "dependencies"),
    ("create_assignment", {"purpose": "Paint", "dependencies": {"rag": 1}}, "dependencies"),
    ("create_assignment", {"purpose": "Paint", "dependencies": [1]}, "dependencies"),
    ("create_assignment", {"purpose": "Paint", "memory": True}, "memory"),
    ("create_assignment", '{"purpose": "Paint"}', "arguments"),
    ("create_assignment", None, "arguments"),
    ("send_assignment_request", {"session_id": 1, "text": "Go"}, "session_id"),
    ("send_assignment_request", {"session_id": "s1", "text": "Go", "mode": "NEXT_TURN"}, "mode"),
    ("send_assignment_request", {"session_id": "s1", "text": "Go", "mode": ["next-turn"]}, "mode"),
    *(("list_assignments", {"history": value}, "history") for value in ("false", 0, 1, [])),
    *(("list_assignments", {"limit": value}, "limit") for value in ("5", 5.5, True, 0, 10**30, float("nan"))),
    ("inbox_decide", {"id": "e1", "decision": "handled", "until": "capacity"}, "until"),
    ("reply", {"to": "e1", "text": ["Hi"]}, "text"),
    ("reply", {"to": "e1", "text": "Hi", 7: "x"}, "7"),
]


async def test_wrong_missing_and_unknown_arguments_are_refused_naming_the_field_and_the_turn_goes_on(team):
    turn = await team.wake()
    before = await team.journal()

    for name, arguments, field in WRONG:
        result = await turn.call_json(name, arguments)
        assert (result["code"], result["details"]["field"]) == ("invalid-arguments", field), arguments
        assert field in result["message"]

    assert await team.journal() == before and await turn.create()


async def test_typed_call_is_checked_as_strictly_as_a_models(team):
    work = await team.working()
    for field, call in [
        ("expects_reply", work.report("blocked", expects_reply="false")),
        ("state", work.report("done")),
        ("artifacts", work.report("progress", artifacts="plan.txt")),
        ("tool", work.call(CreateAssignment)),
    ]:
        with refused("invalid-arguments", field):
            await call


@pytest.mark.parametrize("name", ["CreateAssignment", "", None, "\ud800", ["reply"]], ids=ascii)
async def test_unknown_tool_is_refused(team, name):
    assert (await (await team.wake()).call_json(name, {}))["code"] == "unknown-tool"


async def test_answer_cannot_be_a_context_update(team):
    ask = await team.waiting()
    with refused("invalid-arguments", "mode"):
        await (await team.wake()).request(ask.session_id, answer_to=ask.id, mode="context-update")


def test_name_description_and_schema_come_from_the_class():
    for name, tool in TOOLS.items():
        assert name == "_".join(re.findall("[A-Z][a-z]+", tool.__name__)).lower()
        assert getattr(tools, tool.__name__) is tool and tool.description().split() == tool.__doc__.split()
        assert list(tool.json_schema()["properties"]) == [field.name for field in attrs.fields(tool)]
    assert CreateAssignment.json_schema()["required"] == ["purpose"]


def test_empty_list_of_artifacts_is_the_same_call_as_none():
    listed, plain = (tools.ReportToOrchestrator("progress", "So far", **given) for given in ({"artifacts": []}, {}))

    assert listed == plain and hash(listed) == hash(plain)
