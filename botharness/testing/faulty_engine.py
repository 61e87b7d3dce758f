"""An engine that wraps a real one, and breaks the deliveries that a test tells it to."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any, cast

from ..engines.protocol import (
    NO_FORGETTING,
    Delivery,
    Engine,
    EngineEvent,
    EngineHost,
    Finding,
    ForgetfulEngine,
    NotAccepted,
    Role,
    Snapshot,
    ToolCall,
)
from ..values.sessions import LogEntry

_Fault = Callable[[Snapshot, Delivery], Awaitable[None]]


class Hold:
    """A delivery that is stopped on its way, until the test lets it go or crashes the Host."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self._delivery: asyncio.Future[Delivery] = loop.create_future()
        self._verdict: asyncio.Future[bool] = loop.create_future()

    async def reached(self) -> Delivery:
        """Wait until a delivery is stopped here, and return it."""
        return await asyncio.shield(self._delivery)

    def release(self) -> None:
        self._verdict.set_result(True)

    def refuse(self) -> None:
        """End the delivery as a proven failure. Only for one that was stopped before its acceptance."""
        self._verdict.set_result(False)

    async def _wait(self, delivery: Delivery) -> None:
        self._delivery.set_result(delivery)
        if not await asyncio.shield(self._verdict):
            raise NotAccepted("the test refused it")


class FaultyEngine:
    """An engine that breaks deliveries on request. Each `*_next` call claims the next to a Session of its role.

    `deliveries` lists every attempt. While `blind` is true, every lookup answers `unknown`.
    """

    def __init__(self, inner: Engine) -> None:
        self.inner = inner
        self.deliveries: list[Delivery] = []
        self.blind = False
        self._faults: dict[Role, deque[_Fault]] = {role: deque() for role in Role}
        self._doubted: set[str] = set()

    def refuse_next(self, *, role: str = Role.ASSIGNMENT) -> None:
        """Make the next delivery a proven failure: the engine says that it did not accept it."""
        self.hold_next(role=role).refuse()

    def doubt_next(self, *, accepted: bool = False, role: str = Role.ASSIGNMENT) -> None:
        """Break the next delivery so that the engine cannot say what it got. `accepted` is what really happened."""
        self._faults[Role(role)].append(partial(self._doubt, accepted))

    def hold_next(self, *, accepted: bool = False, role: str = Role.ASSIGNMENT) -> Hold:
        """Stop a delivery before the engine has it or, with `accepted`, before the Host hears that it has."""
        hold = Hold()
        self._faults[Role(role)].append(partial(self._hold, hold, accepted))
        return hold

    @property
    def models(self) -> Collection[str] | None:
        return self.inner.models

    async def start(self, host: EngineHost) -> None:
        self._host = _GatedHost(host)
        await self.inner.start(cast(EngineHost, self._host))

    async def deliver(self, session: Snapshot, delivery: Delivery) -> None:
        self.deliveries.append(delivery)
        self._doubted.discard(delivery.id)
        faults = self._faults[session.role]
        await (faults.popleft() if faults else self.inner.deliver)(session, delivery)

    async def lookup(self, session_id: str, delivery_id: str) -> Finding:
        if self.blind or delivery_id in self._doubted:
            return Finding.UNKNOWN
        return await self.inner.lookup(session_id, delivery_id)

    async def cancel(self, session_id: str, grace: float) -> None:
        await self.inner.cancel(session_id, grace)

    async def read(self, session_id: str, before: int | None, limit: int) -> list[LogEntry]:
        return await self.inner.read(session_id, before, limit)

    async def close(self) -> None:
        await self.inner.close()

    @property
    def unreached(self) -> tuple[str, ...]:
        return self.inner.unreached if isinstance(self.inner, ForgetfulEngine) else (NO_FORGETTING,)

    async def forget(self, session_ids: Collection[str], spared: Collection[str]) -> None:
        if isinstance(self.inner, ForgetfulEngine):
            await self.inner.forget(session_ids, spared)

    async def scrub(self) -> None:
        if isinstance(self.inner, ForgetfulEngine):
            await self.inner.scrub()

    async def _hold(self, hold: Hold, accepted: bool, session: Snapshot, delivery: Delivery) -> None:
        if not accepted:
            await hold._wait(delivery)
            return await self.inner.deliver(session, delivery)
        self._host.disconnect(session.session_id)
        await self.inner.deliver(session, delivery)
        await hold._wait(delivery)
        for event in self._host.reconnect(session.session_id):
            self._host.emit(event)
        return None

    async def _doubt(self, accepted: bool, session: Snapshot, delivery: Delivery) -> None:
        self._doubted.add(delivery.id)
        if accepted:
            self._host.disconnect(session.session_id)
            await self.inner.deliver(session, delivery)
            await self.inner.cancel(session.session_id, 0)
            self._host.reconnect(session.session_id)
        raise ConnectionError("the test broke the connection")


class _GatedHost:
    """The Host as the wrapped engine sees it. Nothing from a disconnected Session gets through."""

    def __init__(self, host: EngineHost) -> None:
        self._host = host
        self._disconnected: dict[str, tuple[list[EngineEvent], asyncio.Event]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)

    def disconnect(self, session_id: str) -> None:
        self._disconnected[session_id] = [], asyncio.Event()

    def reconnect(self, session_id: str) -> list[EngineEvent]:
        """Let the Session through again, and return the events that were kept back."""
        events, reconnected = self._disconnected.pop(session_id)
        reconnected.set()
        return events

    def emit(self, event: EngineEvent) -> None:
        if event.session_id in self._disconnected:
            self._disconnected[event.session_id][0].append(event)
        else:
            self._host.emit(event)

    async def call(self, call: ToolCall) -> Any:
        await self._connected(call.session_id)
        return await self._host.call(call)

    async def ensure_running(self, session_id: str, turn_id: str) -> None:
        await self._connected(session_id)
        await self._host.ensure_running(session_id, turn_id)

    async def boundary(self, session_id: str, turn_id: str) -> Delivery | None:
        await self._connected(session_id)
        return await self._host.boundary(session_id, turn_id)

    async def _connected(self, session_id: str) -> None:
        if session_id in self._disconnected:
            await self._disconnected[session_id][1].wait()
