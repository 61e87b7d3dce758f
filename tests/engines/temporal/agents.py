"""Agents for worker processes. An Assignment's first word is what it does, and it reports its process id."""

import asyncio
import os
import time
from pathlib import Path

from botharness import Message, Notice, Report
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator, SendAssignmentRequest


async def orchestrator(turn):
    """Passes on every outcome, and resumes what was interrupted."""
    for item in turn.items:
        match item:
            case Message():
                await turn.call(CreateAssignment(item.text, cause=item.id))
            case Notice():
                await turn.call(Reply(item.root_id, item.kind))
                if item.kind == "interrupted":
                    await turn.call(SendAssignmentRequest(item.session_id, "resume", cause=item.id))
            case Report(state="completed"):
                await turn.call(Reply(item.root_id, item.text))


async def assignment(turn):
    verb, _, argument = turn.items[-1].text.partition(" ")
    turn.state["turns"] = turn.state.get("turns", 0) + 1
    if verb == "hold":
        await hold(turn, Path(argument))
    elif verb == "compute":
        until = time.monotonic() + float(argument)
        while time.monotonic() < until:
            pass
    elif verb == "resume":
        note(Path(turn.purpose.removeprefix("hold ")), "resumed")
    await turn.call(ReportToOrchestrator("completed", f"{os.getpid()} {turn.state['turns']}"))


async def hold(turn, diary):
    """Work, with no word to the Host, until the diary says `go`."""
    await turn.call(ReportToOrchestrator("progress", "Holding"))
    note(diary, str(os.getpid()))
    try:
        while "go" not in diary.read_text().split():
            await asyncio.sleep(0.05)
    except asyncio.CancelledError:
        note(diary, "cancelled")
        raise


def note(diary, word):
    with diary.open("a") as file:
        print(word, file=file)
