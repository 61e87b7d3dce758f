"""One round trip: a message starts an Assignment, which asks a question, is answered, and reports."""

import asyncio

from botharness import Ask, Host, LocalEngine, Message, Notice, Report, Turn
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator, SendAssignmentRequest


async def orchestrator(turn: Turn) -> None:
    for item in turn.items:
        match item:
            case Message():
                await turn.call(CreateAssignment(purpose=item.text, cause=item.id))
            case Ask():
                await turn.call(SendAssignmentRequest(session_id=item.session_id, text="blue", answer_to=item.id))
            case Report(state="completed" | "failed") | Notice():
                await turn.call(Reply(to=item.root_id, text=item.text))


async def assignment(turn: Turn) -> None:
    request = turn.items[-1]
    if request.answer_to is None:
        await turn.call(ReportToOrchestrator(state="blocked", summary="Which colour?", expects_reply=True))
    else:
        await turn.call(ReportToOrchestrator(state="completed", summary=f"Painted it {request.text}."))


async def main() -> None:
    engine = LocalEngine(orchestrator=orchestrator, assignment=assignment)
    async with Host.open("profile", engine=engine) as host:
        await host.add_bot("ada")
        sent = await host.send_dm("ada", "Paint the shed", sender="sam")
        print((await host.wait_reply(sent)).text)


asyncio.run(main())
