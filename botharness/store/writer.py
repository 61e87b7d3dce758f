"""Shared commits on asyncio.

Work runs on the event loop, against SQLite's page cache. Only what can wait on the disk or on a
lock runs on the `CommitThread`, so the two never compete for the interpreter.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from time import perf_counter
from typing import Any, TypeVar

from ..errors import Refused
from ..values.clock import Timer
from .batches import Batcher, Job
from .commit_thread import CommitThread
from .database import Database
from .threads import to_its_end, wait_out

Result = TypeVar("Result")

SLICE_SECONDS = 0.001


class Writer(Batcher):
    """The `Batcher` of an event loop."""

    def __init__(self, database: Database, **hooks: Any) -> None:
        super().__init__(database, **hooks)
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()  # Else work, and the agents that it starts, would run in the thread's.
        self._interrupted = False
        self._unasked: Timer | None = None
        """A drain that is yet to begin, and that no caller has asked for."""
        self._chores: deque[Callable[[], None]] = deque()
        """What waits to have the connection to itself."""
        self._thread = CommitThread(self._step, self._fail, self._context)

    def run(self, work: Callable[..., Result], *args: Any) -> asyncio.Future[Result]:
        return self._awaited_job(work, args, False)

    def read(self, query: Callable[..., Result], *args: Any) -> asyncio.Future[Result]:
        """Like `run`, for work that only reads. If the commit before it fails, it reads what was last committed."""
        return self._awaited_job(query, args, True)

    async def between_commits(self, work: Callable[[], Result]) -> Result:
        """Run blocking `work` on the commit thread while no transaction is open. All other work waits for it."""
        outcome: Future[Result] = Future()

        def chore() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        self._chores.append(chore)
        while not outcome.done():  # The first round may only end the batch that is open.
            await self.run(lambda: None)
        return outcome.result()

    async def close(self) -> None:
        """Commit what is waiting, if the disk allows, and close the database."""
        last: asyncio.Future[None] = self._loop.create_future()
        if self._interrupted:
            last.set_result(None)
        else:
            self._enqueue(Job(lambda: None, (), last))
        self._closed = True
        try:
            await wait_out([last])
        finally:
            last.exception()
            self._queue.clear()
            self._busy = True
            await to_its_end(self._shut)

    def _drain(self, again: bool = False) -> None:
        if self._chores and not self._open and not again:
            return self._offload(self._chores.popleft(), self._drain)
        return super()._drain(again)

    def _shut(self) -> None:
        self._thread.close()
        self._database.close()

    def _awaited_job(self, work: Callable[..., Result], args: Sequence[Any], reads: bool) -> asyncio.Future[Result]:
        if self._closed:
            raise Refused("host-closed", "The Host is closed. Open the profile again.")
        if asyncio.get_running_loop() is not self._loop:
            raise Refused("wrong-loop", "Call the Host on the loop that opened it, with run_coroutine_threadsafe.")
        if self._unasked:
            # Go to the back of the loop's line. Those who are ahead in it may want to share this commit.
            self._unasked.cancel()
            self._unasked, self._busy = None, False
        future = self._loop.create_future()
        self._enqueue(Job(work, args, future, reads))
        return future

    def _enqueue(self, job: Job) -> None:
        self._queue.append(job)
        if not self._busy:
            drain = self._schedule()
            self._unasked = None if job.waiter else drain

    def _soon(self, step: Callable[..., None], *args: Any) -> Timer:
        return self._loop.call_soon(self._step, step, *args, context=self._context)

    def _later(self, seconds: float, step: Callable[[], None]) -> Timer:
        return self._loop.call_later(seconds, step)

    def _offload(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        self._thread.send(work, then)

    def _time_slice(self) -> Callable[[], bool]:
        deadline = perf_counter() + SLICE_SECONDS
        return lambda: perf_counter() > deadline

    def _step(self, step: Callable[..., None], *args: Any) -> None:
        """Take a step.

        Ctrl-C can land anywhere in one, and nothing after it can be trusted, so it counts as a crash.
        """
        self._unasked = None
        try:
            if not self._interrupted:
                step(*args)
        except (KeyboardInterrupt, SystemExit):
            self._interrupted = self._closed = True
            for job in [*self._batch, *self._queue]:
                job.resolve(Refused("host-closed", "The Host was interrupted. Open the profile again."))
            raise
