"""The path between the event loop and the kernel: events in, and after each commit, effects out."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ..errors import Refused
from ..kernel.effects import Alarm, Replied, Unanswered
from ..kernel.kernel import Kernel
from ..store.threads import wait_out
from ..store.writer import Writer
from ..values.clock import Clock, Timer
from ..values.items import Message

Result = TypeVar("Result")

logger = logging.getLogger("botharness.host")


class Pump:
    def __init__(self, folder: Path, kernel: Kernel, clock: Clock) -> None:
        self.folder = folder
        self.kernel = kernel
        self.clock = clock
        self.writer = Writer(kernel.store, seal=kernel.seal, committed=self._committed)
        self.closing = self.closed = False
        self.prepared = asyncio.Event()
        self.effects: dict[type, Callable[[Any], None]] = {
            Alarm: self._set_alarm,
            Replied: lambda effect: self._tell(effect.message.reply_to, effect.message),
            Unanswered: lambda effect: self._tell(effect.event_id, None),
        }
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._commit: asyncio.Event | None = None
        self._listeners: dict[str, list[asyncio.Future[Message | None]]] = {}
        self._alarm: tuple[float, Timer] | None = None

    def command(self, actor: str, work: Callable[..., Result], *args: Any) -> asyncio.Future[Result]:
        """A change that the application asks for. If it is refused, that is audited."""
        if self.closing:
            raise Refused("host-closed", "The Host is closed. Open the profile again.")
        future: asyncio.Future[Any] = self.writer.run(self.kernel.command, actor, work, *args)
        return future

    def next_commit(self) -> asyncio.Event:
        """Set by the next commit, or by closing. Take it before looking, and no change can be missed."""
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
        try:
            await self.writer.close()
        finally:
            self.closing = self.closed = True
            if self._alarm:
                self._alarm[1].cancel()
            self.rouse_listeners()
            self._pulse()
            await self.cancel_tasks()

    def _committed(self, wrote: bool) -> None:
        for effect in self.kernel.store.take_effects():
            self.effects[type(effect)](effect)
        if wrote:
            self._pulse()

    def _pulse(self) -> None:
        if self._commit:
            self._commit.set()
            self._commit = None

    def _tell(self, event_id: str, reply: Message | None) -> None:
        for listener in self._listeners.get(event_id, ()):
            if not listener.done():
                listener.set_result(reply)

    def _set_alarm(self, alarm: Alarm) -> None:
        if self._alarm is None or alarm.at < self._alarm[0]:
            if self._alarm:
                self._alarm[1].cancel()
            self._alarm = alarm.at, self.clock.call_later(max(alarm.at - self.clock.now(), 0), self._ring)

    def _ring(self) -> None:
        self._alarm = None
        self.writer.ride(self.kernel.tick)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            logger.error("An effect failed", exc_info=task.exception())
