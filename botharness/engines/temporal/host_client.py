"""The worker's side of the requests in a remote turn. `remote_turn` is the Host's side."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any
from uuid import uuid4

from temporalio.client import Client
from temporalio.exceptions import TemporalError

from . import workflows
from .messages import Frame, Part, RpcResponse, Ticket, join, pack

WINDOW = 8
"""Requests in flight. One that overtakes another holds a slot of the Host's while it waits, so they must be few."""

_HOST_LOST = RpcResponse(refusal=["turn-ended", "This turn has lost its Host. Return now."], stop=True)

logger = logging.getLogger("botharness.temporal")


class HostClient:
    """A sender of one turn's requests, which numbers each and repeats it until the Host answers or is given up.

    Use it on the event loop that made it. It calls `on_stop` before it returns a response that says to stop.
    """

    def __init__(self, client: Client, ticket: Ticket, on_stop: Callable[[], None]) -> None:
        self._closed: asyncio.Future[Any] = asyncio.Future()
        self._client = client
        self._ticket = ticket
        self._on_stop = on_stop
        self._id = uuid4().hex
        self._numbers = count()
        self._exchanges = count()
        self._open: set[int] = set()
        self._window = asyncio.Semaphore(WINDOW)

    async def ask(self, parts: list[bytes]) -> RpcResponse:
        """Send a request that is already split. The Host waits for each number in turn, so never cancel this."""
        if self._closed.done():
            return _HOST_LOST
        number = next(self._numbers)
        self._open.add(number)
        trip = asyncio.create_task(self._round_trip(number, parts))
        try:
            await asyncio.wait([trip, self._closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            trip.cancel()
            self._open.remove(number)
        answer = trip.result() if trip.done() else _HOST_LOST
        if answer.stop:
            self._on_stop()
        return answer

    def close(self) -> None:
        if not self._closed.done():
            self._closed.set_result(None)
            self._on_stop()

    async def _round_trip(self, number: int, request: list[bytes]) -> RpcResponse:
        send = partial(self._exchange, number, len(request))
        async with self._window:
            for index, data in enumerate(request):
                first = await send(index, data)
            rest = [await send(len(request) + index, b"") for index in range(first.parts - 1)]
        return _HOST_LOST if self._closed.done() else join((part.data for part in (first, *rest)), RpcResponse)

    async def _exchange(self, number: int, parts: int, index: int, data: bytes) -> Part:
        frame = Frame(self._ticket.line, self._id, number, min(self._open), index, parts)
        while True:
            try:
                payload = await workflows.run_workflow(
                    self._client,
                    workflows.EXCHANGE,
                    pack(frame, data),
                    id=f"botharness/exchange/{self._id}/{next(self._exchanges)}",
                    queue=self._ticket.host_queue,
                    limit=workflows.LONGEST_EXCHANGE,
                )
            except TemporalError as error:
                logger.info("Asking the Host again after %r", error)
                await asyncio.sleep(workflows.RETRY_SECONDS)
                continue
            part = Part.unpacked(payload)
            if not part.parts:
                self.close()
            return part
