"""botharness, with every default but the Assignment Concurrency Limit."""

from contextlib import asynccontextmanager

import apsw

from botharness import Ask, Host, LocalEngine, Message, Notice, Report
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator, SendAssignmentRequest

from . import ANSWER, QUESTION, Runtime, outcome, pragmas_of


async def orchestrator(turn):
    for item in turn.items:
        match item:
            case Message():
                tool = CreateAssignment(purpose=item.text, cause=item.id)
            case Ask():
                tool = SendAssignmentRequest(session_id=item.session_id, text=ANSWER, answer_to=item.id)
            case Report() | Notice():
                tool = Reply(to=item.root_id, text=item.text)
        await turn.call(tool)


async def assignment(turn):
    request = turn.items[-1]
    if request.answer_to:
        await turn.call(ReportToOrchestrator(state="completed", summary=outcome(turn.purpose, request.text)))
    else:
        await turn.call(ReportToOrchestrator(state="blocked", summary=QUESTION, expects_reply=True))


async def pragmas():
    stores = [connection for connection in apsw.connections() if connection.filename.endswith(".db")]
    return [pragmas_of(connection) for connection in stores if not connection.readonly("main")]


@asynccontextmanager
async def local_engine(folder, bots):
    async with Host.open(folder, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment)) as host:
        await host.configure(assignment_limit=32)
        for bot in bots:
            await host.add_bot(bot)

        async def trip(bot, task):
            return (await host.wait_reply(await host.send_dm(bot, task, sender="sam"))).text

        yield Runtime(trip, pragmas, host.idle)
