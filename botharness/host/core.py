"""A Host's life: opening a profile, watching it, and closing in stages."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Self

from ..engines.protocol import Engine, ForgetfulEngine
from ..errors import Refused
from ..kernel.journal import AuditEntry, Fact, Transition
from ..kernel.kernel import DATABASE
from ..kernel.module import Module
from ..machines.host import CLOSED
from ..memory import Memory
from ..modules.applications.installed import checked_modules
from ..modules.assignments.assignment import GRACE_SECONDS
from ..modules.assignments.runtime import Assignments
from ..modules.inbox.policy import Policy, PolicyInForce
from ..modules.orchestrator.runtime import HIGHEST_MAX_TURNS, MAX_TURNS, Orchestrators
from ..profile import Reader, open_kernel
from ..store.lease import Lease
from ..store.threads import to_its_end
from ..telemetry import reporting
from ..values.clock import Clock, SystemClock, wait
from ..values.items import Actor, ActorKind
from ..values.text import checked_int, checked_name, checked_offset, checked_path
from .effect_runner import EffectRunner
from .engine_link import EngineLink
from .erasing import Erasing
from .memory_link import MemoryLink

_WATCH_BATCH = 100


def human(field: str, name: str) -> Actor:
    return Actor(checked_name(field, name), ActorKind.HUMAN)


def optional_name(field: str, name: str | None) -> str | None:
    return None if name is None else checked_name(field, name)


class Core:
    """The part of `Host` that the others build on."""

    def __init__(self, runner: EffectRunner, memories: MemoryLink, erasing: Erasing) -> None:
        self.folder = runner.folder
        self.clock = runner.clock
        self.driver = runner
        """What gives the kernel its work. It is for this library's own tools, such as the test harness."""
        self._memories = memories
        self._erasing = erasing
        self._kernel = runner.kernel
        self._command = runner.command
        self._query = runner.writer.read
        self._resources = AsyncExitStack()
        """What is closed once the Host has been cut off, and before its store is."""

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        folder: str | os.PathLike[str],
        *,
        engine: Engine,
        clock: Clock | None = None,
        policy: Policy | None = None,
        modules: Iterable[type[Module]] = (),
        max_turns: int = MAX_TURNS,
        prepare: Callable[[Self], Awaitable[object]] | None = None,
        prepare_memory: Callable[[Memory], object] | None = None,
    ) -> AsyncIterator[Self]:
        """Take the profile's lease, migrate it, and reconcile what its last Host left unfinished.

        Leaving the block gives running turns 5 s, and then cancels them. They are not lost.
        `modules` are the application's own machines. Their tables are made or migrated first.
        `max_turns` is how many Orchestrator turns run at once. The rest queue, and the bots take turns.
        `prepare` may change grants and settings, and connect providers, before anything runs, is sent or is heard.
        `prepare_memory` is given each `Memory` before its first use, to add listeners that no call can miss.
        """
        path, clock = checked_path("folder", folder).absolute(), clock or SystemClock()
        own, max_turns = checked_modules(modules), checked_int("max_turns", max_turns, 1, HIGHEST_MAX_TURNS)
        async with AsyncExitStack() as stack:
            stack.callback(Lease(path).close)
            kernel = await to_its_end(lambda: open_kernel(path / DATABASE, clock.now, own), lambda k: k.store.close())
            kernel[PolicyInForce].rules = policy or Policy()
            kernel[Orchestrators].max_turns = max_turns
            runner = EffectRunner(path, kernel, clock)
            await stack.enter_async_context(reporting(path, runner.next_commit))
            stack.push_async_callback(runner.close)
            memories = MemoryLink(runner, prepare_memory)
            stack.push_async_callback(memories.close)
            await memories.recover()
            link = EngineLink(runner, engine, stack.enter_context(closing(Reader(path))), memories)
            host = cls(runner, memories, Erasing(runner, engine, link))
            await stack.enter_async_context(host._resources)
            await engine.start(link)
            stack.push_async_callback(engine.close)
            stack.push_async_callback(host._cut_off, link)
            kernel[Assignments].models = engine.models
            await link.recover()
            if prepare:
                await prepare(host)
            await runner.start()
            stack.push_async_callback(host._wind_down)
            yield host

    @classmethod
    @asynccontextmanager
    async def unattended(cls, folder: Path, logs: ForgetfulEngine | None = None) -> AsyncIterator[Self]:
        """Hold a profile with no engine. It never starts, so what its commands set off waits for a Host that does.

        `logs` stands in for the engine when a person is forgotten.
        """
        with closing(Lease(folder)):
            runner = EffectRunner(folder, open_kernel(folder / DATABASE, time.time), SystemClock())
            memories = MemoryLink(runner, None)
            try:
                yield cls(runner, memories, Erasing(runner, logs, None))
            finally:
                await memories.close()
                await runner.close()

    async def idle(self) -> None:
        """Wait until all turns, retries and stops are over. A digest that is still gathering does not hold this up."""
        await self.driver.wait_while(self._kernel.is_busy)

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
        return await self._query(self._kernel.journal.audit_after, after, limit)

    async def _watch(self, after: int) -> AsyncIterator[Fact | Transition]:
        with closing(Reader(self.folder)) as reader:
            while True:
                commit, closed = self.driver.next_commit(), self._kernel.life.state == CLOSED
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
        self.driver.advance("wind_down")
        await wait(self.driver.clock, GRACE_SECONDS, self.driver.spawn(self._come_to_rest()))

    async def _come_to_rest(self) -> None:
        with suppress(Refused):  # A disk that fails must not keep the Host from closing.
            await self.driver.wait_while(self._kernel.is_running)

    async def _cut_off(self, link: EngineLink) -> None:
        self.driver.advance("cut_off")
        link.disconnect()
        await self.driver.cancel_tasks()
