"""The scripted model server, taught DeepSeek's Messages API too. A script sees both as chat completions."""

import asyncio
import json
from functools import partial

from botharness.engines.dsh import DshEngine
from tests.engines.model_server import ModelServer, _http, text_of

KEY = "sk-test-0123456789abcdef"


class MessagesServer(ModelServer):
    async def _exchange(self, reader, writer):
        start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        assert start.split()[1] == "/v1/messages"
        body = json.dumps(_as_chat(json.loads(await reader.readexactly(int(headers["content-length"]))))).encode()
        head = "".join(f"{name}: {value}\r\n" for name, value in (headers | {"content-length": len(body)}).items())
        translated = asyncio.StreamReader()
        translated.feed_data(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n".encode() + body)
        return await super()._exchange(translated, writer)

    def _completion(self, body, answer):
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": answer.text})] if answer.text else []
        for name, given in answer.calls:
            use = {"type": "tool_use", "id": f"call_{self.port}_{next(self._ids)}", "name": name, "input": {}}
            arguments = given if isinstance(given, str) else json.dumps(given)
            blocks.append((use, {"type": "input_json_delta", "partial_json": arguments}))
        events = [{"type": "message_start", "message": {"id": "m", "usage": {"input_tokens": answer.input_tokens}}}]
        for index, (block, delta) in enumerate(blocks):
            events += [
                {"type": "content_block_start", "index": index, "content_block": block},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        stop = "max_tokens" if answer.finish_reason == "length" else "tool_use" if answer.calls else "end_turn"
        usage = {"output_tokens": answer.output_tokens}
        events += [{"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}, {"type": "message_stop"}]
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return _http(200, stream, {"content-type": "text/event-stream"})


def _as_chat(body):
    messages = [{"role": "system", "content": body.get("system")}]
    for message in body["messages"]:
        blocks = message["content"]
        messages += [
            {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text_of(block)}
            for block in blocks
            if block["type"] == "tool_result"
        ]
        calls = [block for block in blocks if block["type"] == "tool_use"]
        if text_of(message) or calls:
            messages.append({"role": message["role"], "content": text_of(message), "tool_calls": calls})
    tools = [{"function": {**tool, "parameters": tool["input_schema"]}} for tool in body.get("tools", ())]
    return {**body, "messages": messages, "tools": tools}


SERVERS = {"openai": ModelServer, "messages": MessagesServer}


def engine_for(server, **options):
    """A picklable maker of engines that talk to `server`, and to nothing else."""
    api = "messages" if isinstance(server, MessagesServer) else "openai"
    return partial(DshEngine, model="scripted", base_url=server.url, api=api, **{"api_key": KEY, **options})


def news(request):
    """What the model has been given since it last spoke."""
    spoke = max(i for i, message in enumerate(request.messages) if message["role"] not in ("user", "tool"))
    return "\n".join(map(text_of, request.messages[spoke + 1 :]))


def told(request):
    """All the input in the model's history."""
    return "\n".join(text_of(message) for message in request.messages if message["role"] == "user")
