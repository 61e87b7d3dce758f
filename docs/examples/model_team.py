"""A bot run by a model on any OpenAI-style server, with one tool of our own.

python model_team.py http://127.0.0.1:8080/v1 MODEL
"""

import asyncio
import sys

from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from botharness import Host, LocalEngine, ModelAgent


def litres_in_stock(colour: str) -> int:
    """How much paint of this colour the shop has."""
    return {"blue": 12, "red": 3}.get(colour, 0)


async def main(base_url: str, name: str) -> None:
    model = OpenAIChatModel(name, provider=OpenAIProvider(base_url=base_url, api_key="none"))
    engine = LocalEngine(orchestrator=ModelAgent(model), assignment=ModelAgent(model, tools=[litres_in_stock]))
    async with Host.open("profile", engine=engine) as host:
        await host.add_bot("ada", instructions="You run a paint shop. Assignments can look up the stock.")
        await host.send_dm("ada", "How much blue paint is there?", sender="sam")
        await host.idle()
        for message in await host.read_dm("ada", "sam"):
            print(f"{message.sender}: {message.text}")


asyncio.run(main(*sys.argv[1:]))
