"""Tests of a bot that must ask for a colour. Run them with: pytest docs/examples/test_painter.py"""

import pytest

from botharness import Ask, Message, Notice, Report, Turn
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator, SendAssignmentRequest

pytestmark = pytest.mark.asyncio


async def orchestrator(turn: Turn) -> None:
    for item in turn.items:
        match item:
            case Message():
                await turn.call(CreateAssignment(purpose=item.text, cause=item.id))
            case Ask():
                await turn.call(SendAssignmentRequest(item.session_id, "blue", answer_to=item.id))
            case Notice(kind="interrupted" | "delivery-failed"):
                await turn.call(SendAssignmentRequest(item.session_id, "blue", answer_to=item.ask_id, cause=item.id))
            case Report(state="completed" | "failed") | Notice():
                await turn.call(Reply(to=item.root_id, text=item.text))


async def assignment(turn: Turn) -> None:
    request = turn.items[-1]
    if request.answer_to is None:
        await turn.call(ReportToOrchestrator(state="blocked", summary="Which colour?", expects_reply=True))
    else:
        await turn.call(ReportToOrchestrator(state="completed", summary=f"Painted it {request.text}."))


async def ask_for_paint(harness):
    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada")
    await host.send_dm("ada", "Paint the shed", sender="sam")


async def conversation(harness):
    await harness.settle()
    return [message.text for message in await harness.host.read_dm("ada", "sam")]


@pytest.mark.parametrize("commits", range(10))
async def test_one_reply_wherever_the_host_crashes(harness, commits):
    await ask_for_paint(harness)
    harness.crash_after(commits=commits)

    assert await conversation(harness) == ["Paint the shed", "Painted it blue."]
    assert harness.crashes == 1


async def test_request_that_the_engine_refused_is_sent_again(harness):
    await ask_for_paint(harness)
    harness.engine.refuse_next()

    assert await conversation(harness) == ["Paint the shed", "Painted it blue."]
