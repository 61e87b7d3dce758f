"""Our own time per model step as a Session's history grows, with the model mocked.

    python -m tests.benchmarks.model_step

One Assignment on a real profile takes turns of five steps, each a call and its result, until it has over
10,000 messages. A step is the time from one response to the next request: two commits, the tool call
and the step boundary. A turn's start is the time to its first request: reading the window, and one commit.
The last two rows go through the real OpenAI client too, on a transport that answers at once.
"""

import asyncio
import json
import statistics
import tempfile
import time

import httpx2
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from botharness import Host, LocalEngine, ModelAgent
from tests.engines.model.scripted_app import relay

# Each size, and how far either side of it the samples lie. The wide ones span a whole cycle of the window.
SIZES = {10: 8, 100: 20, 1000: 200, 10_000: 200}
STEPS_A_TURN = 5


def look_up() -> str:
    return "word " * 40


class Stopwatch:
    def __init__(self):
        self.messages = 0
        self.steps, self.starts = [], []

    def turn_began(self):
        self.messages += 1
        self._step, self._since = 0, time.perf_counter()

    def next_call(self):
        (self.steps if self._step else self.starts).append((self.messages, time.perf_counter() - self._since))
        self.messages += 2
        self._step, self._since = self._step + 1, time.perf_counter()
        if self._step < STEPS_A_TURN:
            return "look_up", "{}", f"call-{self.messages}"
        return "report_to_orchestrator", '{"state":"completed","summary":"Done."}', f"call-{self.messages}"


class Instant(Model):
    model_name = system = "instant"

    def __init__(self, stopwatch):
        super().__init__()
        self._stopwatch = stopwatch

    async def request(self, messages, model_settings, model_request_parameters):
        return ModelResponse([ToolCallPart(*self._stopwatch.next_call())])


def through_openai_client(stopwatch):
    def answer(_):
        name, arguments, id = stopwatch.next_call()
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        choice = {"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}
        body = {"id": id, "created": 1, "model": "instant", "object": "chat.completion", "choices": [choice]}
        return httpx2.Response(200, content=json.dumps(body), headers={"content-type": "application/json"})

    client = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    provider = OpenAIProvider(base_url="http://127.0.0.1/v1", api_key="none", http_client=client)
    return OpenAIChatModel("instant", provider=provider)


async def measure(make_model):
    stopwatch = Stopwatch()
    agent = ModelAgent(make_model(stopwatch), tools=[look_up])

    async def assignment(turn):
        stopwatch.turn_began()
        return await agent(turn)

    with tempfile.TemporaryDirectory() as folder:
        async with Host.open(folder, engine=LocalEngine(orchestrator=relay, assignment=assignment)) as host:
            await host.add_bot("ada")
            while stopwatch.messages < max(size + reach for size, reach in SIZES.items()):
                reply = await host.wait_reply(await host.send_dm("ada", "Look it up", sender="sam"))
                assert reply.text == "completed: Done.", reply.text
    return stopwatch


def medians(samples):
    near = ([seconds for at, seconds in samples if abs(at - size) <= reach] for size, reach in SIZES.items())
    return "".join(f"{statistics.median(times) * 1000:10.1f}" for times in near)


async def main():
    print(f"{'median ms, at past messages':36}" + "".join(f"{size:10,}" for size in SIZES))
    for name, make_model in ("ours alone", Instant), ("with the OpenAI client", through_openai_client):
        stopwatch = await measure(make_model)
        print(f"{'step, ' + name:36}{medians(stopwatch.steps)}")
        print(f"{'turn start, ' + name:36}{medians(stopwatch.starts)}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
