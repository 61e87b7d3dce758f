"""A scripted OpenAI chat-completions server on loopback, streaming and not.

    async def script(request):                # or a plain function, or a list of answers
        return call("reply", to="m1", text="Hi") if request.last["role"] == "user" else say("Done.")

    async with ModelServer(script) as server:
        ...                                   # point a client at server.url; then look at server.requests

Like a real provider, it refuses a history in which a tool call and its result are not together.
"""

import asyncio
import inspect
import itertools
import json
from contextlib import suppress

from attrs import field, frozen


@frozen
class Answer:
    """What the model says. `calls` are (name, arguments); arguments that are a string are sent as they are."""

    text: str | None = None
    calls: tuple = ()
    input_tokens: int = 10
    output_tokens: int = 5
    finish_reason: str | None = None

    def __add__(self, other):
        return Answer(self.text or other.text, self.calls + other.calls)


@frozen
class Failure:
    status: int
    message: str = "scripted failure"
    headers: dict = field(factory=dict)
    type: str | None = None


DROP = object()
"""An answer that closes the connection instead."""


def say(text):
    return Answer(text)


def call(name, /, **arguments):
    return Answer(calls=((name, arguments),))


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@frozen
class ModelRequest:
    path: str
    headers: dict
    body: dict

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def last(self):
        return self.messages[-1]

    @property
    def text(self):
        """The text of the last message."""
        return text_of(self.last)

    @property
    def system(self):
        return "\n".join(text_of(message) for message in self.messages if message["role"] in ("system", "developer"))

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def results(self):
        """The text of every tool result, oldest first."""
        return [text_of(message) for message in self.messages if message["role"] == "tool"]


def pairing_fault(messages):
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return f"result {message['tool_call_id']} follows no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {made["id"] for made in message.get("tool_calls") or ()}
    return f"calls {sorted(waiting)} have no result" if waiting else None


class ModelServer:
    """`script` maps a ModelRequest to an Answer, a Failure or DROP. Its own errors are raised on leaving."""

    def __init__(self, script):
        answers = None if callable(script) else iter(script)
        self.script = script if answers is None else lambda _: next(answers, say("The script is over."))
        self.requests = []
        self._errors = []
        self._connections = set()
        self._ids = itertools.count(1)

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)
        if self._errors:
            raise self._errors[0]

    async def _serve(self, reader, writer):
        self._connections.add(asyncio.current_task())
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
                while await self._exchange(reader, writer):
                    await writer.drain()
        except Exception as error:
            self._errors.append(error)
        finally:
            writer.close()
            self._connections.discard(asyncio.current_task())

    async def _exchange(self, reader, writer):
        start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        path, body = start.split()[1], await reader.readexactly(int(headers.get("content-length", 0)))
        if not path.endswith("/chat/completions"):
            listing = path.endswith("/models")
            writer.write(_http(200 if listing else 404, json.dumps({"object": "list", "data": []})))
            return True
        request = ModelRequest(path, headers, json.loads(body))
        self.requests.append(request)
        if fault := pairing_fault(request.messages):
            self._errors.append(AssertionError(fault))
        answer = Failure(400, fault) if fault else self.script(request)
        if inspect.isawaitable(answer):
            answer = await answer
        if answer is DROP:
            return False
        if isinstance(answer, Failure):
            writer.write(
                _http(
                    answer.status,
                    json.dumps({"error": {"message": answer.message, "type": answer.type}}),
                    answer.headers,
                )
            )
        else:
            writer.write(self._completion(request.body, answer))
        return True

    def _completion(self, body, answer):
        message = {"role": "assistant", "content": answer.text}
        if answer.calls:
            message["tool_calls"] = [
                {
                    "index": index,
                    "id": f"call_{self.port}_{next(self._ids)}",
                    "type": "function",
                    "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
                }
                for index, (name, given) in enumerate(answer.calls)
            ]
        finish = answer.finish_reason or ("tool_calls" if answer.calls else "stop")
        usage = {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
        }
        head = {"id": f"chatcmpl-{next(self._ids)}", "created": 1, "model": body["model"]}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return _http(200, json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage}))
        chunks = [
            {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage},
        ]
        events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks] + ["[DONE]"]
        return _http(200, "".join(f"data: {event}\n\n" for event in events), {"content-type": "text/event-stream"})


def _http(status, body, headers=()):
    data = body.encode()
    fields = {"content-type": "application/json", "content-length": len(data), **dict(headers)}
    return f"HTTP/1.1 {status} Scripted\r\n{''.join(f'{k}: {v}{_CRLF}' for k, v in fields.items())}\r\n".encode() + data


_CRLF = "\r\n"
