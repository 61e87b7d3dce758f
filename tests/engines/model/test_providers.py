"""Models other than OpenAI's chat completions, whose rules for a history differ."""

import json

import httpx2
import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from botharness import Host, LocalEngine, ModelAgent
from tests.engines.model.scripted_app import KEY, relay

pytestmark = pytest.mark.filterwarnings("error::pydantic_ai.exceptions.UnsupportedSettingWarning")


async def replies(folder, model, *texts):
    async with Host.open(folder, engine=LocalEngine(orchestrator=relay, assignment=ModelAgent(model))) as host:
        await host.add_bot("ada", instructions="Be brief.")
        return [(await host.wait_reply(await host.send_dm("ada", text, sender="sam"))).text for text in texts]


async def test_anthropic_gets_alternating_roles_with_results_first_and_its_own_thinking_back(tmp_path):
    bodies = []
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}

    def answer(request):
        bodies.append(json.loads(request.content))
        calls = [("look", {}), ("report_to_orchestrator", {"state": "completed", "summary": "Done."})]
        content = [
            {"type": "tool_use", "id": f"{name}{len(bodies)}", "name": name, "input": given} for name, given in calls
        ]
        message = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "content": []}
        events = [{"type": "message_start", "message": message | {"usage": {"input_tokens": 1, "output_tokens": 1}}}]
        if not bodies[-1].get("stream"):
            return httpx2.Response(200, json=events[0]["message"] | {"content": [thinking, *content]})
        for index, block in enumerate([thinking, *content]):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events.append({"type": "content_block_stop", "index": index})
        events.append({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 1}})
        events.append({"type": "message_stop"})
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})

    client = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    provider = AnthropicProvider(api_key=KEY, base_url="http://127.0.0.1", http_client=client)
    model = AnthropicModel("claude-sonnet-4-6", provider=provider)
    assert await replies(tmp_path, model, "Paint", "Again") == ["completed: Done."] * 2
    assert [
        (message["role"], [block["type"] for block in message["content"]]) for message in bodies[1]["messages"]
    ] == [
        ("user", ["text"]),
        ("assistant", ["thinking", "tool_use", "tool_use"]),
        ("user", ["tool_result", "tool_result", "text"]),
    ]
    assert bodies[1]["messages"][1]["content"][0] == thinking
    assert bodies[1]["system"] == bodies[0]["system"] and "cache_control" in bodies[1]["system"][-1]


async def test_a_function_can_stand_in_for_a_model(tmp_path):
    def think(messages, info):
        return ModelResponse([TextPart(info.instructions.splitlines()[0][:21])])

    assert await replies(tmp_path, FunctionModel(think), "Paint") == ["settled: You are an Assignment"]
