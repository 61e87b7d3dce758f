"""Feishu on loopback: its documented contract, and its failures on request or at random.

    async with FeishuMock(seed=1, chaos=0.3) as feishu:
        ...  # run a provider, in this process or another, with **feishu.options()
        await feishu.deliver(said("Hi", chat="oc_1", thread="omt_1", direct=False))
        await feishu.until(lambda: feishu.posted)

Events go to `webhook_url` if that is set, and otherwise down one of the open long connections.
Where the contract is silent the mock guesses: a repeated uuid returns the first message's id.
"""

import asyncio
import json
import random
import re
import time
from collections import defaultdict, deque
from contextlib import AsyncExitStack, suppress
from uuid import uuid4

import aiohttp
from aiohttp import web

from botharness.providers.feishu.frames import Frame
from botharness.providers.protocol import ReplyRoute
from botharness.testing.provider_kit import Posted

from .feishu_events import APP_ID, APP_SECRET, BOT_ID, ENCRYPT_KEY, VERIFICATION_TOKEN, encrypted, signed
from .loopback import hang_up, serving

FAULTS_BEFORE_POSTING = ("rate-limit", "chat-rate-limit", "token-dropped", "drop-before", "bad-gateway")
FAULTS_AFTER_POSTING = ("lose-answer", "still-sending", "bad-gateway-after", "garbled-answer")
MARKUP = re.compile(r"</?(?:at|b|i|u|s)\b[^>]*>|\[[^\]]*\]\([^)]*\)")


def error(code, message="refused", *, status=400, headers=None):
    return web.json_response({"code": code, "msg": message}, status=status, headers=headers)


class FeishuMock:
    """`chaos` is the chance of a fault in each send and each delivery. `per_second` is one chat's rate limit.

    Append to `faults` to script the next sends: a name from above, "stall", or an error code.
    """

    def __init__(self, *, seed=0, chaos=0.0, per_second=None, now=time.time):
        self.chaos, self.per_second, self.now = chaos, per_second, now
        self.webhook_url = None
        self.faults = deque()
        self.rate_limit_wait = 1
        self.pace = {"PingInterval": 120, "ReconnectInterval": 0.05, "ReconnectCount": -1, "ReconnectNonce": 0}
        self.answers_pings = True
        self.down = set()  # Any of "token", "bot", "endpoint", "socket" and "files", which then fail.
        self.files = {}  # (message id, key, "image" or "file") -> bytes
        self.posted = []
        self.attempts = []
        self.tokens = {}
        self.sockets = []
        self.connections = self.pings = self.downloads = 0
        self.ticket = uuid4().hex
        self.random = random.Random(seed)
        self._messages, self._recalled, self._uuids, self._acks = {}, set(), {}, {}
        self._recent = defaultdict(deque)
        self._changed = asyncio.Event()
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        routes = [
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self._token),
            web.get("/open-apis/bot/v3/info", self._bot),
            web.post("/open-apis/im/v1/messages", self._send),
            web.post("/open-apis/im/v1/messages/{message_id}/reply", self._send),
            web.get("/open-apis/im/v1/messages/{message_id}/resources/{key}", self._download),
            web.post("/callback/ws/endpoint", self._endpoint),
            web.get("/ws/v2", self._socket),
        ]
        self.url = await self._stack.enter_async_context(serving(routes))
        self._client = await self._stack.enter_async_context(aiohttp.ClientSession())
        return self

    async def __aexit__(self, *_):
        self.drop_connections()
        await self._stack.aclose()

    def options(self, ingress="long-connection"):
        """The keyword arguments of a FeishuProvider that talks to this mock."""
        options = {"app_id": APP_ID, "app_secret": APP_SECRET, "domain": self.url, "ingress": ingress}
        if ingress == "webhook":
            options |= {"encrypt_key": ENCRYPT_KEY, "verification_token": VERIFICATION_TOKEN}
        return options

    async def until(self, condition):
        while not condition():
            await self._changed.wait()

    def _notify(self):
        self._changed.set()
        self._changed = asyncio.Event()

    def _strikes(self):
        return self.random.random() < self.chaos

    # Events

    async def deliver(self, event, *, pause=0.05):
        """Push `event` until it is acknowledged. Under chaos, also drop connections and push it again."""
        while True:
            pushing = asyncio.ensure_future(
                self.push(event, pieces=self.random.randint(2, 4) if self._strikes() else 1)
            )
            if self._strikes():
                asyncio.get_running_loop().call_soon(self.drop_connections)
            if await pushing and not self._strikes():
                return
            await asyncio.sleep(pause)

    async def push(self, event, *, pieces=1):
        """One attempt, which first waits for a long connection. True if acknowledged within Feishu's 3 s."""
        self.remember(event)
        if not self.webhook_url:
            await self.until(lambda: self.sockets)
        with suppress(aiohttp.ClientError, OSError):
            async with asyncio.timeout(3):
                return await (self._post(event) if self.webhook_url else self._push_frames(event, pieces))
        return False

    def remember(self, event):
        """Let the bot reply to the event's message, or no longer if it is a recall."""
        body = event.get("event") or {}
        if message := body.get("message"):
            self._messages[message.get("message_id")] = message
        elif "recall_time" in body:
            self._recalled.add(body["message_id"])

    def drop_connections(self):
        for _, request in self.sockets:
            hang_up(request)
        self.sockets.clear()

    async def _post(self, event):
        headers, body = signed(encrypted(event))
        async with self._client.post(self.webhook_url, data=body, headers=headers) as response:
            return response.status == 200

    async def _push_frames(self, event, pieces):
        socket, _ = self.random.choice(self.sockets)
        payload, frame_id = json.dumps(event).encode(), uuid4().hex
        size = -(-len(payload) // pieces)
        acknowledged = self._acks[socket][frame_id] = asyncio.get_running_loop().create_future()
        for seq in self.random.sample(range(pieces), pieces):
            headers = {"type": "event", "message_id": frame_id, "trace_id": frame_id, "sum": pieces, "seq": seq}
            await socket.send_bytes(frame(1, headers, payload[seq * size : (seq + 1) * size]))
        return await acknowledged

    async def _endpoint(self, request):
        if "endpoint" in self.down:
            return web.Response(status=502)
        if await request.json() != {"AppID": APP_ID, "AppSecret": APP_SECRET}:
            return error(1000040345, "app_id or app_secret is invalid", status=200)
        url = f"{self.url.replace('http', 'ws')}/ws/v2?device_id=1&service_id=33&ticket={self.ticket}"
        return web.json_response({"code": 0, "msg": "", "data": {"URL": url, "ClientConfig": self.pace}})

    async def _socket(self, request):
        if request.query.get("ticket") != self.ticket or "socket" in self.down:
            return web.Response(status=403)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        waiting = self._acks[socket] = {}
        self.sockets.append((socket, request))
        self.connections += 1
        self._notify()
        try:
            async for received in socket:
                if received.type is aiohttp.WSMsgType.BINARY:
                    await self._on_frame(socket, Frame.FromString(received.data), waiting)
        except ConnectionError:
            pass
        finally:
            self.sockets[:] = [each for each in self.sockets if each[0] is not socket]
            for acknowledged in waiting.values():
                if not acknowledged.done():
                    acknowledged.set_result(False)
            self._notify()
        return socket

    async def _on_frame(self, socket, received, waiting):
        headers = {header.key: header.value for header in received.headers}
        if (received.method, received.service, headers["type"]) == (0, 33, "ping"):
            if self.answers_pings:
                await socket.send_bytes(frame(0, {"type": "pong"}, json.dumps(self.pace).encode()))
            self.pings += 1
            self._notify()
        elif (acknowledged := waiting.pop(headers.get("message_id"), None)) and not acknowledged.done():
            acknowledged.set_result(json.loads(received.payload)["code"] == 200)

    # The API

    async def _token(self, request):
        if "token" in self.down:
            return web.Response(status=502)
        body = await request.json()
        if (body.get("app_id"), body.get("app_secret")) != (APP_ID, APP_SECRET):
            return error(10014, f"app secret invalid: {body.get('app_secret')}", status=200)
        # A new token is issued only in the last half hour of the one before.
        if max(self.tokens.values(), default=0) - self.now() < 1800:
            self.tokens[f"t-{uuid4().hex}"] = self.now() + 7200
        token = max(self.tokens, key=self.tokens.get)
        expire = int(self.tokens[token] - self.now())
        return web.json_response({"code": 0, "msg": "ok", "tenant_access_token": token, "expire": expire})

    def expire_tokens(self):
        self.tokens = dict.fromkeys(self.tokens, 0)

    def _unauthorized(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.tokens.get(token, 0) <= self.now():
            return error(99991663, f"Invalid access token for authorization: {token}")
        return None

    async def _bot(self, request):
        if "bot" in self.down:
            return web.Response(status=502)
        if (refusal := self._unauthorized(request)) is not None:
            return refusal
        return web.json_response({"code": 0, "msg": "ok", "bot": {"open_id": BOT_ID, "app_name": "Ada"}})

    async def _download(self, request):
        self.downloads += 1
        if "files" in self.down:
            return web.Response(status=502)
        if (refusal := self._unauthorized(request)) is not None:
            return refusal
        kind = request.query.get("type")
        content = self.files.get((request.match_info["message_id"], request.match_info["key"], kind))
        if content is None:
            return error(234003, "File not in msg.")
        return web.Response(body=content, content_type="image/png" if kind == "image" else "application/octet-stream")

    async def _send(self, request):
        raw = await request.read()
        self.attempts.append(body := json.loads(raw))
        self._notify()
        fault = self.faults.popleft() if self.faults else None
        if fault is None and self._strikes():
            fault = self.random.choice(FAULTS_BEFORE_POSTING + FAULTS_AFTER_POSTING)
        if fault == "token-dropped":
            self.expire_tokens()
        if (refusal := self._unauthorized(request)) is not None:
            return refusal
        if fault is None or fault in FAULTS_AFTER_POSTING:
            answer = self._post_message(request, body, len(raw))
        match fault:
            case None:
                return answer
            case "rate-limit":
                headers = {"x-ogw-ratelimit-reset": str(self.rate_limit_wait)}
                return error(99991400, "request trigger frequency limit", status=429, headers=headers)
            case "chat-rate-limit":
                return error(230020, "This operation triggers the frequency limit.")
            case "drop-before" | "lose-answer":
                return hang_up(request)
            case "bad-gateway" | "bad-gateway-after":
                return web.Response(status=502, text="<html>Bad Gateway</html>", content_type="text/html")
            case "still-sending":
                return error(230049, "The message is being sent.")
            case "garbled-answer":
                return web.Response(text='{"code": 0, "data": {"mess')
            case "stall":
                await asyncio.Event().wait()
        return error(fault)

    def _post_message(self, request, body, size):
        uuid = body.get("uuid")
        if len(uuid or "") > 50:
            return error(230001)
        message_id, at = self._uuids.get(uuid, (None, 0))
        if message_id is None or self.now() - at >= 3600:
            if isinstance(route := self._route(request, body), int):
                return error(route)
            if size > (150_000 if body["msg_type"] == "text" else 30_000):
                return error(230025)
            if self._too_fast(route.chat_id):
                return error(230020)
            message_id = f"om_{uuid4().hex}"
            self.posted.append(Posted(message_id, route, shown(body["msg_type"], json.loads(body["content"]))))
            self._messages[message_id] = {"chat_id": route.chat_id, "thread_id": route.thread_id}
            if uuid:
                self._uuids[uuid] = (message_id, self.now())
            self._notify()
        return web.json_response({"code": 0, "msg": "success", "data": {"message_id": message_id}})

    def _route(self, request, body):
        """Where the message lands, or an error code."""
        target = request.match_info.get("message_id")
        if target is None:
            return ReplyRoute(body["receive_id"]) if request.query.get("receive_id_type") == "chat_id" else 230001
        if target in self._recalled:
            return 230011
        if target not in self._messages:
            return 230001
        message = self._messages[target]
        thread = message.get("thread_id") or (f"omt_{uuid4().hex}" if body.get("reply_in_thread") else None)
        return ReplyRoute(message["chat_id"], thread, target)

    def _too_fast(self, chat):
        recent = self._recent[chat]
        while recent and recent[0] <= self.now() - 1:
            recent.popleft()
        if self.per_second is not None and len(recent) >= self.per_second:
            return True
        recent.append(self.now())
        return False


def frame(method, headers, payload):
    pairs = [{"key": key, "value": str(value)} for key, value in headers.items()]
    return Frame(SeqID=1, LogID=2, service=33, method=method, headers=pairs, payload=payload).SerializeToString()


def shown(kind, content):
    """What a reader sees. The mock assumes the worst: that markup is obeyed inside any one node."""
    if kind == "text":
        return MARKUP.sub("⟪markup⟫", content["text"])
    rows = next(iter(content.values()))["content"]
    return "\n".join("".join(MARKUP.sub("⟪markup⟫", node["text"]) for node in row) for row in rows)
