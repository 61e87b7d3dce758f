"""Agents for a worker: the Orchestrator writes a note, and an Assignment reads it back under its own persona."""

from botharness import Message
from botharness.tools import CreateAssignment, MemoryRead, MemoryWrite, Reply, ReportToOrchestrator


async def orchestrator(turn):
    for item in turn.items:
        if isinstance(item, Message):
            await turn.call(MemoryWrite("note.md", item.text))
            await turn.call(CreateAssignment("note.md", memory="read"))
        else:
            await turn.call(Reply(item.id, f"{turn.persona} {item.text}"))


async def assignment(turn):
    note = await turn.call(MemoryRead(turn.purpose))
    await turn.call(ReportToOrchestrator("completed", f"{turn.persona} {note.text}"))
