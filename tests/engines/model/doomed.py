"""A Host that kills itself in its Assignment's second turn: inside a tool, or before the agent has seen its input."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from botharness import Host, LocalEngine
from botharness.agents.model import ModelAgent
from tests.engines.model.scripted_app import client, relay


def charge(order: int) -> str:
    if order == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return f"Charged {order}."


async def main(folder, url, app):
    agent = ModelAgent(client(url), tools=[charge])

    async def assignment(turn):
        if app == "before-input" and turn.items[-1].text == "Charge both":
            os.kill(os.getpid(), signal.SIGKILL)
        return await agent(turn)

    engine = LocalEngine(orchestrator=relay, assignment=assignment)
    async with Host.open(Path(folder) / "profile", engine=engine) as host:
        await host.add_bot("ada")
        for text in ("Get ready", "Charge both"):
            await host.wait_reply(await host.send_dm("ada", text, sender="sam"))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
