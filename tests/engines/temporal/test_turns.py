"""What an agent sees on a worker. The worker is in this process, so that a test can play its turns by hand."""

import asyncio
import base64
import os
import random

import attrs
import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

from botharness import Refused
from botharness.engines.protocol import SubagentChanged, TokensUsed
from botharness.engines.temporal import TemporalEngine, run_worker
from botharness.engines.temporal.port import result_type
from botharness.testing.clock import VirtualClock
from botharness.tools import (
    TOOLS,
    CreateAssignment,
    InboxList,
    InspectAssignment,
    ListAssignments,
    Reply,
    ReportToOrchestrator,
    SendAssignmentRequest,
)
from botharness.values.text import MAX_TEXT_BYTES
from botharness.values.wire import converter
from tests import team as front_door
from tests.team import Team, kinds, refused

from .conftest import dismiss


@pytest.fixture
async def team(site, harness):
    team = Team(harness)
    site.work(team.orchestrator, team.assignment)
    await harness.open(engine=lambda: TemporalEngine(site.client, task_queue=site.task_queue))
    await harness.host.add_bot("ada")
    yield team
    await harness.close()


async def test_front_door_agents_run_unchanged_and_leave_no_workflow_open(site):
    workflow_ids = []

    async def assignment(turn):
        workflow_ids.append((await turn.port.recall("worker", 1))[0].split()[-1])
        await front_door.assignment(turn)

    site.work(front_door.orchestrator, assignment)
    async with site.opening() as host:
        await host.add_bot("ada")
        sent = await host.send_dm("ada", "Paint the shed", sender="sam")
        assert (await host.wait_reply(sent)).text == "Painted it blue."
    assert len(workflow_ids) == 2
    for id in workflow_ids:
        assert (await site.client.get_workflow_handle(id).describe()).status.name == "COMPLETED"


class Reversing(PayloadCodec):
    def __init__(self):
        self.decoded = 0

    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"reversed"}, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        self.decoded += len(payloads)
        return [Payload.FromString(each.data[::-1]) for each in payloads]


async def test_traffic_goes_through_the_payload_codec_of_the_client(site):
    codec = Reversing()
    site.client = await Client.connect(site.address, data_converter=DataConverter(payload_codec=codec))
    site.work(front_door.orchestrator, front_door.assignment)
    host = await site.open()
    assert (await host.wait_reply(await host.send_dm("ada", "Paint", sender="sam"))).text == "Painted it blue."
    assert codec.decoded


async def test_results_keep_their_types_and_refusals_their_fields(team):
    turn = await team.wake()
    session_id = await turn.create()
    await team.assignment.turn()
    page = await turn.call(ListAssignments())
    assert page == await team.host.assignments("ada")
    inspection = await turn.call(InspectAssignment(session_id))
    assert inspection.assignment == page.items[0]
    assert f"runs on {os.getpid()}@" in inspection.events[-1].text
    with refused("invalid-arguments") as caught:
        await turn.call(InboxList(limit=0))
    assert (caught.value.details, caught.value.retryable) == ({"field": "limit"}, False)


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_every_tool_has_a_result_type_that_can_be_rebuilt(tool):
    assert attrs.has(result_type(tool))
    assert callable(converter.get_structure_hook(result_type(tool)))


async def test_arguments_that_json_cannot_carry_are_refused_as_in_one_process(team):
    turn = await team.wake()
    for purpose in b"bytes", float("nan"), {"a set"}, object():
        with refused("invalid-arguments", "`purpose` must be a string"):
            await turn.call(CreateAssignment(purpose))
    for size in MAX_TEXT_BYTES + 1, 20 * MAX_TEXT_BYTES:
        with refused("too-large"):
            await turn.call(CreateAssignment("x" * size))
    assert (await turn.call_json("no_such_tool", {}))["code"] == "unknown-tool"
    await turn.call(Reply(turn.items[0].id, "half \ud83d"))
    assert (await team.host.read_dm("ada", "sam"))[-1].text == "half \ufffd"


async def test_error_of_an_agent_reaches_the_orchestrator_word_for_word(team):
    turn = await team.wake()
    await turn.create()
    await turn.end()
    await (await team.assignment.turn()).fail(ValueError("no brush"))
    (notice,) = (await team.orchestrator.turn()).items
    assert (notice.kind, notice.text) == ("error", "ValueError: no brush")


def random_text(first, last, width):
    points = random.Random(first).choices(range(first, last), k=MAX_TEXT_BYTES // width)
    return "".join(map(chr, points))


@pytest.mark.parametrize(
    "script", [(0, 0x80, 1), (0x4E00, 0x9FFF, 3), (0x10000, 0x110000, 4)], ids=["controls", "han", "astral"]
)
async def test_largest_text_goes_both_ways_whole(site, script):
    text = random_text(*script)

    async def orchestrator(turn):
        for item in turn.items:
            await turn.call(Reply(item.root_id, item.text) if kinds([item]) != ["message"] else CreateAssignment(text))

    async def assignment(turn):
        assert turn.purpose == text
        await turn.call(ReportToOrchestrator("completed", turn.items[0].text))

    site.work(orchestrator, assignment)
    host = await site.open()
    is_whole = (await host.wait_reply(await host.send_dm("ada", text, sender="sam"))).text == text
    assert is_whole


async def test_turn_may_make_more_calls_than_a_history_has_room_for_and_they_apply_in_order(team):
    turn = await team.wake()
    to = turn.items[0].id
    await asyncio.gather(*(turn.call(Reply(to, str(number))) for number in range(120)))
    replies = (await team.host.read_dm("ada", "sam", limit=1000))[1:]
    assert [reply.text for reply in replies] == [str(number) for number in range(120)]


async def test_session_may_have_more_turns_than_a_history_has_room_for(site):
    async def count(turn):
        turn.state["turns"] = turn.state.get("turns", 0) + 1
        await turn.call(Reply(turn.items[0].id, str(turn.state["turns"])))

    site.work(count)
    host = await site.open()
    for number in range(1, 26):
        await host.idle()
        assert (await host.wait_reply(await host.send_dm("ada", "Count", sender="sam"))).text == str(number)


async def test_ask_and_state_outlive_a_month_a_restart_and_all_that_temporal_kept(site):
    blob = base64.b64encode(random.Random(1).randbytes(600_000)).decode()

    async def orchestrator(turn):
        if kinds(turn.items) != ["ask"]:
            await front_door.orchestrator(turn)

    async def assignment(turn):
        assert turn.state.setdefault("blob", None if turn.items[-1].answer_to else blob) == blob
        await front_door.assignment(turn)

    clock, worker = VirtualClock(), site.work(orchestrator, assignment)
    async with site.opening(clock=clock) as host:
        await host.add_bot("ada")
        sent = await host.send_dm("ada", "Paint the shed", sender="sam")
        await host.idle()
    await dismiss(worker)
    clock.advance(31 * 86_400)

    await site.move_to_a_new_namespace()
    site.work(orchestrator, assignment)
    async with site.opening(clock=clock) as host:
        (ask,) = await host.open_asks()
        await host.answer(ask.id, "green", sender="sam")
        assert (await host.wait_reply(sent)).text == "Painted it green."
        await host.idle()


async def test_open_asks_and_workspaces_are_as_of_the_last_call(team, tmp_path):
    turn = await team.wake()
    await turn.create("One")
    await turn.create("Two")
    for _ in range(2):
        await (await team.assignment.turn()).ask()
    await turn.end()
    turn = await team.orchestrator.turn()
    first, second = await team.host.open_asks()
    grant = await team.host.grant_workspace("ada", tmp_path)
    await turn.call(SendAssignmentRequest(first.session_id, "Blue", answer_to=first.id))
    assert (turn.open_asks, turn.workspaces) == ((second,), (grant,))


async def test_step_that_the_agent_gave_up_on_loses_no_request(team):
    turn = await team.wake()
    session_id = await turn.create()
    work = await team.assignment.turn()
    await turn.request(session_id, "Hurry", mode="next-step")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await work.step()
    assert [item.text for item in await work.step()] == ["Hurry"]


async def test_tokens_and_subagents_are_counted_before_the_next_call(team):
    turn = await team.wake()
    session_id = await turn.create()
    work = await team.assignment.turn()
    work.port.emit(SubagentChanged(session_id, "sub", True))
    work.port.emit(TokensUsed(session_id, 7, 3))
    await work.report("progress")
    activity = (await team.host.assignments("ada")).items[0].activity
    assert (activity.running_subagents, activity.input_tokens, activity.output_tokens) == (1, 7, 3)


async def test_workspace_that_a_worker_lacks_is_an_error_and_a_shared_profile_is_hidden(team, tmp_path):
    (tmp_path / "shed").mkdir()
    here, missing = [await team.host.grant_workspace("ada", folder) for folder in (tmp_path, tmp_path / "shed")]
    (tmp_path / "shed").rmdir()
    turn = await team.wake()
    await turn.create(workspace=here.id)
    work = await team.assignment.turn()
    assert (work.workspace, work.port.profile_folder) == (here.folder, team.folder)
    assert await work.port.workspace_grant() == here
    await team.host.revoke_workspace(here)
    assert await work.port.workspace_grant() is None
    await turn.create(workspace=missing.id)
    await turn.end()
    (notice,) = (await team.orchestrator.turn()).items
    assert notice.kind == "error" and "workspace-missing" in notice.text and str(missing.folder) in notice.text


async def test_state_is_saved_when_the_host_closes_on_a_turn(team):
    turn = await team.wake()
    turn.state["colour"] = "blue"
    await team.restart()
    assert turn.over.cancelled()
    again = await team.orchestrator.turn()
    assert (again.recovery, again.state) == (True, {"colour": "blue"})


@pytest.mark.parametrize(
    "options", [{"client": "localhost"}, {"task_queue": " "}, {"timeout": 0}, {"worker_wait": float("nan")}], ids=str
)
async def test_wrong_option_of_the_engine_is_named(site, options):
    with refused("invalid-arguments", next(iter(options))):
        TemporalEngine(**{"client": site.client, "task_queue": "q", **options})


async def test_host_does_not_open_on_a_namespace_that_is_not_there(site):
    site.client = await Client.connect(site.address, namespace="unheard-of")
    with refused("temporal-error", "unheard-of"):
        await site.open()


@pytest.mark.parametrize("options", [{"max_assignments": 0}, {"only": "both"}, {"assignment": None}], ids=str)
async def test_wrong_option_of_a_worker_is_named(site, options):
    agents = {"orchestrator": front_door.orchestrator, "assignment": front_door.assignment}
    with pytest.raises(Refused, match=next(iter(options))):
        await run_worker(site.client, task_queue="q", **agents | options)
