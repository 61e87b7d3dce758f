"""The long connection: a WebSocket that we open to Feishu, keep alive, and open again whenever it is lost."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import aiohttp
from google.protobuf.message import DecodeError
from yarl import URL

from ...errors import Refused
from ...values.clock import Clock, wait
from ..http_client import NoResponse, kind_of
from ..intake import MAX_BODY_BYTES, log
from ..options import checked_url
from ..payloads import encode, parse
from .api import FeishuApi, Intervals
from .frames import DATA, Frame, Reassembler, ping

_MAX_IN_FLIGHT = 256
_MAX_BACKOFF = 30.0
_SILENT_PINGS = 2


class LongConnection:
    """A WebSocket to Feishu that reopens itself. `take` gets each event, and returns whether to acknowledge it."""

    def __init__(self, name: str, api: FeishuApi, clock: Clock, take: Callable[[bytes], Awaitable[bool]]) -> None:
        self._name = name
        self._api = api
        self._clock = clock
        self._take = take
        self._intervals = Intervals()
        self._backoff = 0.0
        self._unanswered = 0
        self._room = asyncio.Semaphore(_MAX_IN_FLIGHT)

    async def run(self) -> None:
        """Receive until cancelled."""
        # Events outlive their connection: one that has arrived is stored even if it cannot be acknowledged.
        async with asyncio.TaskGroup() as events:
            while True:
                try:
                    await self._connect(events)
                    problem = "it was closed"
                except (NoResponse, Refused) as error:
                    problem = str(error)
                except Exception as error:
                    # Whatever went wrong, a bot that has stopped listening for good is worse.
                    problem = kind_of(error)
                self._backoff = min(
                    self._backoff * 2 or 0.5, max(self._intervals.ReconnectInterval, 0.01), _MAX_BACKOFF
                )
                log.warning("%s: no long connection (%s); next try within %.1f s", self._name, problem, self._backoff)
                await wait(self._clock, self._backoff * random.uniform(0.5, 1))

    async def _connect(self, events: asyncio.TaskGroup) -> None:
        endpoint = await self._api.endpoint()
        self._intervals = endpoint.ClientConfig or self._intervals
        url = checked_url("the long connection's URL", endpoint.URL, scheme="ws")
        hello = ping(int(URL(url).query.get("service_id", 0)))
        socket = await self._api.http.websocket(url, limit=2 * MAX_BODY_BYTES)
        log.info("%s: the long connection is open", self._name)
        self._unanswered = 0
        tasks = [asyncio.create_task(self._listen(socket, events)), asyncio.create_task(self._ping(socket, hello))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await socket.close()

    async def _ping(self, socket: aiohttp.ClientWebSocketResponse, hello: bytes) -> None:
        while self._unanswered < _SILENT_PINGS:
            self._unanswered += 1
            await socket.send_bytes(hello)
            await wait(
                self._clock,
                self._intervals.PingInterval if self._intervals.PingInterval > 0 else Intervals().PingInterval,
            )
        raise NoResponse("Feishu stopped answering pings")

    async def _listen(self, socket: aiohttp.ClientWebSocketResponse, events: asyncio.TaskGroup) -> None:
        pieces = Reassembler()
        async for received in socket:
            if received.type is not aiohttp.WSMsgType.BINARY:
                continue
            self._unanswered, self._backoff = 0, 0.0
            try:
                frame = Frame.FromString(received.data)
                headers = {header.key: header.value for header in frame.headers}
                if headers.get("type") == "pong" and frame.payload:
                    self._intervals = parse(frame.payload, Intervals)
                if frame.method != DATA or headers.get("type") != "event":
                    continue
                event = pieces.add(headers, frame.payload)
            except (DecodeError, ValueError, Refused) as error:
                log.warning("%s: a frame that cannot be read was dropped (%s)", self._name, kind_of(error))
                continue
            if event is not None:
                await self._room.acquire()
                events.create_task(self._answer(socket, frame, event))

    async def _answer(self, socket: aiohttp.ClientWebSocketResponse, frame: Any, event: bytes) -> None:
        began = self._clock.now()
        try:
            frame.payload = encode({"code": 200 if await self._take(event) else 500}).encode()
            frame.headers.add(key="biz_rt", value=str(round((self._clock.now() - began) * 1000)))
            with suppress(aiohttp.ClientError, OSError):
                await socket.send_bytes(frame.SerializePartialToString())
        except Exception:
            log.exception("%s: an event was not acknowledged", self._name)
        finally:
            self._room.release()
