"""The agents that began the kept work, and that finish it. Their calls must stay as they are: the ledger holds some."""

import re

from botharness import Ask, Message, Notice, Refused, Report
from botharness.tools import (
    CreateAssignment,
    InboxList,
    InboxRead,
    MemoryWrite,
    Reply,
    ReportToOrchestrator,
    SendAssignmentRequest,
)
from tests.engines.dsh.servers import news
from tests.engines.model_server import Answer, call, say, text_of
from tests.messaging.desk import Desk

BRICKS = 200
"""With the create, this is one more than a chain's budget."""
PART_CHARS = 40
LONG = "A message whose reply takes three parts, of which only the first has been sent"


def desks():
    """The bot oda's providers, by name. Only one of them may be sent the same message again."""
    return {"desk": Desk("desk", size=PART_CHARS, window=3600), "pager": Desk("pager")}


async def orchestrator(turn):
    for item in turn.items:
        match item:
            case Message():
                await attend(turn, item)
            case Ask():
                await resume(turn, item, item.id)
            case Notice(kind="interrupted" | "error" | "delivery-failed"):
                await resume(turn, item, item.ask_id)
            case Report(state="completed" | "failed") | Notice():
                await turn.call(Reply(to=item.root_id, text=item.text))


async def attend(turn, message):
    text = message.text
    if text.isdigit():
        if text != "0":
            await turn.call(Reply(to=message.id, text=str(int(text) - 1)))
    elif text.startswith("Paint"):
        await turn.call(CreateAssignment(purpose=text, cause=message.id))
    elif text == "Count the bricks":
        created = await turn.call(CreateAssignment(purpose=text, cause=message.id))
        for n in range(BRICKS):
            brick = SendAssignmentRequest(created.session_id, f"Brick {n}", mode="context-update", cause=message.id)
            await turn.call(brick)
    else:
        if text.startswith("Remember"):
            await turn.call(MemoryWrite(path="notes.md", text=text))
        if text == "Catch up":
            await read_reports(turn)
        await turn.call(Reply(to=message.id, text=f"Re: {text}"))


async def read_reports(turn):
    """Pass on the reports that woke nobody."""
    given = {item.id for item in turn.items}
    for entry in (await turn.call(InboxList())).items:
        if entry.kind == "report" and entry.id not in given:
            await turn.call(Reply(to=entry.root_id, text=(await turn.call(InboxRead(entry.id))).text))


async def resume(turn, item, ask_id):
    text = "blue" if ask_id else "Go on"
    try:
        await turn.call(SendAssignmentRequest(item.session_id, text, answer_to=ask_id, cause=item.id))
    except Refused as refusal:
        if refusal.code not in ("answer-pending", "ask-not-open"):
            raise


async def assignment(turn):
    if colours := [item.text for item in turn.items if item.answer_to]:
        await turn.call(ReportToOrchestrator(state="completed", summary=f"Painted it {colours[-1]}."))
    else:
        await turn.call(ReportToOrchestrator(state="blocked", summary="Which colour?", expects_reply=True))


def model(request):
    """The script of a model that takes every role. It leaves asks to a Human."""
    latest = news(request)
    if speaker(request) == "subagent":
        return say("The wood is dry.")
    if "create_assignment" in request.tools:
        items = re.findall(r"^(Message|Report|Notice|Assignment) (.*)\n> (.*)", latest, re.M)
        calls = [decide(*item) for item in items]
        return sum(calls, Answer()) if calls else say("That is all.")
    if not request.results:
        return call("run_subagent", task=f"Look first. {speaker(request)}")
    if told := re.search(r"^> (.*)", latest, re.M):
        return call("report_to_orchestrator", state="completed", summary=f"Painted it, as told: {told[1]}")
    return call("report_to_orchestrator", state="blocked", summary="Which shade?", expects_reply=True)


def decide(kind, header, text):
    events, sessions = re.findall(r"\be\d+", header), re.findall(r"\bs\d+", header)
    if kind == "Assignment":
        return call("inbox_decide", id=events[-1], decision="handled")
    if kind == "Notice":
        return call("send_assignment_request", session_id=sessions[0], text="Go on", cause=events[0])
    if kind == "Report":
        return call("reply", to=events[0], text=text)
    if text.startswith("Paint"):
        return call("create_assignment", purpose=text, cause=events[0])
    return call("reply", to=events[0], text=f"Re: {text}")


def speaker(request):
    """Whose request it is: an Orchestrator's by its bot, an Assignment's by its purpose, or a `subagent`'s."""
    if "create_assignment" in request.tools:
        return re.search(r"\b(mia|max)\b", request.system)[0]
    return re.search(r"Paint the \w+", request.system)[0] if "report_to_orchestrator" in request.tools else "subagent"


def history(request):
    """What a request holds after its system prompt: each message's role, its text, and its calls."""
    return [
        {
            "role": message["role"],
            "text": text_of(message),
            "calls": [[made["id"], made.get("function", made)["name"]] for made in message.get("tool_calls") or ()],
        }
        for message in request.messages
        if message["role"] not in ("system", "developer")
    ]
