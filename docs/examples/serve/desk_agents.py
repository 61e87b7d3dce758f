"""The agents of botharness.toml: each message becomes an Assignment, whose report is the reply."""

from botharness import Message, Notice, Report, Turn
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator, SendAssignmentRequest


async def orchestrator(turn: Turn) -> None:
    for item in turn.items:
        match item:
            case Message() if item.text.strip():
                await turn.call(CreateAssignment(purpose=item.text, cause=item.id))
            case Notice(kind="interrupted" | "delivery-failed"):
                await turn.call(SendAssignmentRequest(item.session_id, "Go on.", cause=item.id))
            case Report(state="completed" | "failed") | Notice():
                await turn.call(Reply(to=item.id, text=item.text))


async def assignment(turn: Turn) -> None:
    await turn.call(ReportToOrchestrator(state="completed", summary=f"Done: {turn.purpose}"))
