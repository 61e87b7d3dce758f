"""A Host's life: opening a profile, watching it, and closing in stages."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from typing import Self

from ..engines.protocol import Engine
from ..errors import Refused
from ..kernel.journal import AuditEntry, Fact, Transition
from ..kernel.kernel import Kernel
from ..memory import Memory
from ..modules.assignments.assignment import GRACE_SECONDS
from ..modules.inbox.policy import Policy
from ..profile import Reader
from ..schema import DATABASE
from ..store.lease import Lease
from ..store.threads import to_its_end
from ..telemetry import reporting
from ..values.clock import Clock, SystemClock, wait
from ..values.items import Actor, ActorKind
from ..values.text import checked_int, checked_name, checked_offset, checked_path
from .engine_link import EngineLink
from .memory_link import MemoryLink
from .pump import Pump

_WATCH_BATCH = 100


def human(field: str, name: str) -> Actor:
    return Actor(checked_name(field, name), ActorKind.HUMAN)


class Core:
    def __init__(self, pump: Pump, link: EngineLink) -> None:
        self.folder = pump.folder
        self._pump = pump
        self._link = link
        self._kernel = pump.kernel
        self._command = pump.command
        self._query = pump.writer.read
        self._resources = AsyncExitStack()
        """What is closed once the Host has halted, and before its store is."""

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        folder: str | os.PathLike[str],
        *,
        engine: Engine,
        clock: Clock | None = None,
        policy: Policy | None = None,
        prepare: Callable[[Self], Awaitable[object]] | None = None,
        prepare_memory: Callable[[Memory], object] | None = None,
    ) -> AsyncIterator[Self]:
        """Take the profile's lease, migrate it, and reconcile what its last Host left unfinished.

        Leaving the block gives running turns 5 s, and then cancels them. They are not lost.
        `prepare` may change grants and settings, and connect providers, before anything runs, is sent or is heard.
        `prepare_memory` is given each `Memory` before its first use, to add listeners that no call can miss.
        """
        path, clock = checked_path("folder", folder).absolute(), clock or SystemClock()
        async with AsyncExitStack() as stack:
            stack.callback(Lease(path).close)
            kernel = await to_its_end(lambda: Kernel(path / DATABASE, clock.now), lambda kernel: kernel.store.close())
            kernel.inbox.policy.rules = policy or Policy()
            pump = Pump(path, kernel, clock)
            await stack.enter_async_context(reporting(path, pump.next_commit))
            stack.push_async_callback(pump.close)
            memories = MemoryLink(pump, prepare_memory)
            stack.push_async_callback(memories.close)
            await memories.recover()
            link = EngineLink(pump, engine, stack.enter_context(closing(Reader(path))), memories)
            host = cls(pump, link)
            await stack.enter_async_context(host._resources)
            await engine.start(link)
            stack.push_async_callback(engine.close)
            stack.push_async_callback(host._halt)
            kernel.assignments.models = engine.models
            kernel.halt()
            await link.restart()
            if prepare:
                await prepare(host)
            await pump.writer.run(kernel.proceed)
            pump.prepared.set()
            stack.push_async_callback(host._wind_down)
            yield host

    async def idle(self) -> None:
        """Wait until all turns, retries and stops are over. A digest that is still gathering does not hold this up."""
        await self._pump.wait_while(self._kernel.is_busy)

    def watch(self, after: int | None = None) -> AsyncIterator[Fact | Transition]:
        """Every fact and transition once it is committed: from now, or after the one with this `seq`.

        It reads the journal at its own pace, so a slow watcher costs the Host nothing. It ends when the Host closes.
        """
        if after is None:
            with closing(Reader(self.folder)) as reader, reader.snapshot() as kernel:
                after = kernel.journal.end()
        return self._watch(checked_offset(after, "after"))

    async def audit(self, *, after: int = 0, limit: int = 1000) -> list[AuditEntry]:
        """Changes to grants, settings and repairs, and refusals, oldest first."""
        after, limit = checked_offset(after, "after"), checked_int("limit", limit, 1, 10_000)
        return await self._query(self._kernel.journal.audit, after, limit)

    async def _watch(self, after: int) -> AsyncIterator[Fact | Transition]:
        with closing(Reader(self.folder)) as reader:
            while True:
                commit, closed = self._pump.next_commit(), self._pump.closed
                with reader.snapshot() as kernel:
                    lines = kernel.journal.after(after, _WATCH_BATCH)
                for line in lines:
                    yield line
                if lines:
                    after = lines[-1].seq
                    await asyncio.sleep(0)  # Let the Host run while a long journal is read.
                elif closed:
                    return
                else:
                    await commit.wait()

    async def _wind_down(self) -> None:
        """Take no new commands and start no new Orchestrator turn, and give what is running its grace."""
        self._pump.closing = self._kernel.orchestrators.halted = True
        await wait(self._pump.clock, GRACE_SECONDS, self._pump.spawn(self._come_to_rest()))

    async def _come_to_rest(self) -> None:
        with suppress(Refused):  # A disk that fails must not keep the Host from closing.
            await self._pump.wait_while(self._kernel.is_running)

    async def _halt(self) -> None:
        self._pump.closing = True
        self._pump.prepared.set()
        self._kernel.halt()
        self._link.disconnect()
        try:
            await self._pump.cancel_tasks()
        finally:
            self._link.close()
