"""A bot that notes what it is told, and gets a new persona without losing its notes."""

import asyncio

from botharness import Host, LocalEngine, Turn
from botharness.tools import MemoryList, MemoryWrite, Reply


async def take_notes(turn: Turn) -> None:
    for item in turn.items:
        await turn.call(MemoryWrite(f"notes/{item.id}.md", item.text))
        notes = await turn.call(MemoryList(folder="notes"))
        await turn.call(Reply(to=item.id, text=f"{turn.persona} Notes so far: {len(notes.items)}"))


async def main() -> None:
    async with Host.open("profile", engine=LocalEngine(orchestrator=take_notes, assignment=take_notes)) as host:
        await host.add_bot("ada")
        memory = await host.attach_memory("ada", "memory", persona="You are Ada.")
        print((await host.wait_reply(await host.send_dm("ada", "I like blue", sender="sam"))).text)

        await memory.write("persona.md", "You are Countess Ada.")
        await host.renew_orchestrator("ada")
        print((await host.wait_reply(await host.send_dm("ada", "And green", sender="sam"))).text)


asyncio.run(main())
