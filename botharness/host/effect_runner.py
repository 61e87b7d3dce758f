"""The driver on asyncio: effects become tasks, and commits wake those who wait."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..kernel.effects import Replied, Unanswered
from ..kernel.kernel import Kernel
from ..machines.host import OPENING
from ..store.threads import wait_out
from ..store.writer import Writer
from ..values.clock import Clock
from ..values.items import Message
from .driver import Driver

logger = logging.getLogger("botharness.host")


class EffectRunner(Driver[Writer]):
    """The `Driver` of a running Host. `effects` holds what acts on each kind of effect."""

    def __init__(self, folder: Path, kernel: Kernel, clock: Clock) -> None:
        super().__init__(kernel, clock, Writer)
        self.folder = folder
        self.effects: dict[type, Callable[[Any], None]] = {
            Replied: lambda effect: self._tell(effect.message.reply_to, effect.message),
            Unanswered: lambda effect: self._tell(effect.event_id, None),
        }
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._commit: asyncio.Event | None = None
        self._listeners: dict[str, list[asyncio.Future[Message | None]]] = {}

    def perform(self, effect: object) -> None:
        """Act on an effect, unless nothing here can. It then stays in the database, for the next Host to reconcile."""
        if act := self.effects.get(type(effect)):
            act(effect)

    def announce(self) -> None:
        if self._commit:
            self._commit.set()
            self._commit = None

    async def opened(self) -> None:
        """Wait until the application has prepared the Host."""
        while self.kernel.life.state == OPENING:
            await self.next_commit().wait()

    def next_commit(self) -> asyncio.Event:
        """An event that the next commit or closing sets. Take it before looking, and no change can be missed."""
        self._commit = self._commit or asyncio.Event()
        return self._commit

    async def wait_while(self, query: Callable[..., bool], *args: Any) -> None:
        while True:
            commit = self.next_commit()
            if not await self.writer.read(query, *args):
                return
            await commit.wait()

    @contextmanager
    def listening(self, event_id: str) -> Iterator[asyncio.Future[Message | None]]:
        """The next reply to a message, or None when it is time to look again."""
        listeners = self._listeners.setdefault(event_id, [])
        listeners.append(future := self._loop.create_future())
        try:
            yield future
        finally:
            listeners.remove(future)
            if not listeners:
                del self._listeners[event_id]

    def rouse_listeners(self) -> None:
        for event_id in self._listeners:
            self._tell(event_id, None)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await wait_out(self._tasks)

    async def close(self) -> None:
        self.advance("cut_off")
        try:
            await self.writer.close()
        finally:
            self.advance("close")
            self.rouse_listeners()
            await self.cancel_tasks()

    def _tell(self, event_id: str, reply: Message | None) -> None:
        for listener in self._listeners.get(event_id, ()):
            if not listener.done():
                listener.set_result(reply)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            logger.error("An effect failed", exc_info=task.exception())
