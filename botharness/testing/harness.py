"""A real Host for tests, on a virtual clock, that can be crashed and restarted inside the test's own process."""

import asyncio
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import apsw

from ..engines.local import LocalEngine
from ..engines.protocol import Engine
from ..engines.turn import Agent
from ..errors import Refused, invalid
from ..host import Host
from ..modules.assignments.assignment import GRACE_SECONDS
from ..values.clock import Timer
from ..values.text import checked_int
from .clock import VirtualClock
from .faulty_engine import FaultyEngine

_SPINS = 20
"""Turns of the event loop that carry any chain of callbacks from one commit to the next."""


class _Power:
    """One life of a Host. Once it is cut, SQLite rolls back every commit to a database in the profile.

    It is also that Host's clock, so that what is left of a dead one is cleared away with no grace.
    """

    def __init__(self, folder: Path, clock: VirtualClock, on_cut: Callable[[], object]) -> None:
        self.commits = 0
        self.last_commit: int | None = None
        self.is_cut = False
        self._folder = folder.resolve()
        self._clock = clock
        self._on_cut = on_cut
        self._lock = threading.Lock()  # Each database commits on a thread of its own.
        self._log_floor = logging.root.manager.disable

    def __enter__(self) -> None:
        apsw.connection_hooks.append(self._wire)

    def __exit__(self, *_: object) -> None:
        apsw.connection_hooks.remove(self._wire)
        if self.is_cut:
            logging.disable(self._log_floor)

    def now(self) -> float:
        return self._clock.now()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return self._clock.call_later(0 if self.is_cut else seconds, callback)

    def cut(self) -> None:
        if not self.is_cut:
            self.is_cut = True
            logging.disable()  # A dead process does not complain of the commits that it cannot make.
            self._on_cut()

    def _wire(self, connection: apsw.Connection) -> None:
        if not connection.filename or not Path(connection.filename).is_relative_to(self._folder):
            return
        changes = 0

        def before_commit() -> bool:
            nonlocal changes
            with self._lock:
                wrote = changes != (changes := connection.total_changes())
                if wrote and self.commits == self.last_commit:
                    self.cut()
                if self.is_cut:
                    raise Refused(
                        "host-closed", "The test crashed this Host. Use `harness.host`, which is the new one."
                    )
                self.commits += wrote
            return False

        connection.set_commit_hook(before_commit)


class Harness:
    """Use it with `async with`, or take the `harness` fixture. `host` is a new object after every restart."""

    host: Host
    engine: FaultyEngine

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.clock = VirtualClock()
        self.crashes = 0
        self._life: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(
        self,
        *,
        orchestrator: Agent | None = None,
        assignment: Agent | None = None,
        engine: Callable[[], Engine] | None = None,
        **options: Any,
    ) -> Host:
        """Open a Host on two agents, or on what `engine` makes for each life. `options` go to `Host.open`."""
        if self._life:
            raise Refused("profile-locked", "The harness has a Host open. Call `close` or `restart`.")
        if orchestrator and assignment and not engine:
            engine = partial(LocalEngine, orchestrator=orchestrator, assignment=assignment)
        elif orchestrator or assignment or not engine:
            raise invalid("engine", "must be given alone, or left out for both `orchestrator` and `assignment`")
        self._make_engine, self._options = engine, options
        self.engine = FaultyEngine(engine())
        return await self._begin()

    async def close(self) -> None:
        """Close the Host as an application does. A turn that waits for something has its grace skipped."""
        if self._life:
            await self._end()

    async def restart(self, *, downtime: float = 0) -> Host:
        """Close the Host, let `downtime` seconds pass, and open a new one."""
        await self.close()
        self.clock.advance(downtime)
        self.engine.inner = self._make_engine()
        return await self._begin()

    async def crash(self, *, downtime: float = 0) -> Host:
        """Lose all that is not committed now, as `kill -9` does, and open a new Host."""
        self._power.cut()
        return await self.restart(downtime=downtime)

    def crash_after(self, *, commits: int) -> None:
        """Let this many more commits through, and crash at the next. `pause`, `advance` and `settle` reopen."""
        self._power.last_commit = self._power.commits + checked_int("commits", commits, 0, 2**62)

    async def pause(self) -> None:
        """Return once nothing more is being committed. The clock stands still, and turns may be waiting."""
        await self._surviving(self._pause)

    async def advance(self, seconds: float) -> None:
        """Move the clock on, one timer at a time, and let each take effect."""
        end = self.clock.now() + seconds
        await self.pause()
        while (step := self.clock.next_timer()) is not None and self.clock.now() + step <= end:
            self.clock.advance(step)
            await self.pause()
        self.clock.advance(max(end - self.clock.now(), 0))

    async def settle(self) -> None:
        """`host.idle()`, with the waits between retries skipped. The clock never moves while a turn runs."""
        await self._surviving(self._settle)

    async def _pause(self) -> None:
        commits = None
        while commits != (commits := self._power.commits):
            await self._flush()
            for _ in range(_SPINS):
                await asyncio.sleep(0)
            await self._flush()

    async def _flush(self) -> None:
        """Work is answered only after all that was queued before it is committed."""
        await self.host.driver.writer.run(lambda: None)
        await self.engine.inner.lookup("s0", "d0")

    async def _settle(self) -> None:
        driver, kernel = self.host.driver, self.host.driver.kernel
        while True:
            await driver.wait_while(kernel.is_running)
            await self._pause()
            running, busy = await driver.writer.run(lambda: (kernel.is_running(), kernel.is_busy()))
            if not busy:
                return
            if not running:
                self.clock.advance(self.clock.next_timer() or 0)

    async def _surviving(self, wait: Callable[[], Awaitable[None]]) -> None:
        """Wait on whichever Host is alive."""
        while True:
            try:
                await wait()
            except Refused:
                if not self._power.is_cut:
                    raise
            if not self._power.is_cut:
                return
            await self.restart()

    async def _begin(self) -> Host:
        loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        self._power = _Power(self.folder, self.clock, partial(loop.call_soon_threadsafe, self._closing.set))
        opened: asyncio.Future[Host] = loop.create_future()
        # One task enters and leaves the Host, as agents that hold resources require.
        self._life = life = loop.create_task(self._live(opened))
        either: list[asyncio.Future[Any]] = [opened, life]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if life.done():
            self._life = None
            life.result()
        self.host = opened.result()
        return self.host

    async def _live(self, opened: asyncio.Future[Host]) -> None:
        with self._power:
            async with Host.open(self.folder, engine=self.engine, clock=self._power, **self._options) as host:
                opened.set_result(host)
                await self._closing.wait()
        self.crashes += self._power.is_cut

    async def _end(self) -> None:
        life, self._life = self._life, None
        assert life
        self._closing.set()
        if not self._power.is_cut:
            with suppress(Refused):  # The Host has closed, so it needed no more.
                await self._skip_grace()
        await life

    async def _skip_grace(self) -> None:
        end = self.clock.now() + GRACE_SECONDS
        while self.clock.now() < end:
            with suppress(Refused):  # A disk that fails must not keep the Host from closing.
                await self._pause()
            if not await self.host.driver.writer.read(self.host.driver.kernel.is_running):
                return
            self.clock.advance(self.clock.next_timer() or 0)
