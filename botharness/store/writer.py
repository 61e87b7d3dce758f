"""Shared commits: all work that is waiting goes into one transaction, and nobody hears before its commit.

Work runs on the event loop, against SQLite's page cache. Only what can wait on the disk or on a
lock runs on the Courier's thread, so the two never compete for the interpreter.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from time import perf_counter
from typing import Any, TypeVar

import apsw
from attrs import define

from ..errors import Refused
from .courier import Courier
from .database import STORAGE_ERRORS, Database, storage_refusal
from .threads import to_its_end, wait_out

Result = TypeVar("Result")

RIDE_SECONDS = 0.002
SLICE_SECONDS = 0.001
RETRY_SECONDS = 0.25
MAX_BATCH = 500

logger = logging.getLogger("botharness.store")


@define
class _Job:
    work: Callable[..., Any]
    args: Sequence[Any]
    future: asyncio.Future[Any] | None
    reads: bool = False
    outcome: Any = None


@define
class _Faulty:
    """The outcome of work that raised after it may have written. Its batch is run again without it."""

    error: Exception


class Writer:
    """Serialises work on a database.

    `seal` runs last in each batch, and says whether anyone waits for it. `committed` runs after each
    commit, before the callers resume, and is told whether anything was written.
    """

    def __init__(
        self,
        database: Database,
        *,
        seal: Callable[[], bool] = lambda: False,
        committed: Callable[[bool], None] = lambda wrote: None,
    ) -> None:
        self.commits = 0
        self._database = database
        self._seal = seal
        self._committed = committed
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()  # Else work, and the agents that it starts, would run in the thread's.
        self._queue: deque[_Job] = deque()
        self._batch: list[_Job] = []
        self._open = self._awaited = self._careful = self._busy = self._closed = self._broken = False
        self._timer: asyncio.TimerHandle | None = None
        self._for_rides: asyncio.Handle | None = None
        """A drain that is yet to begin, and that no caller has asked for."""
        self._courier = Courier(self._step, self._fail, self._context)

    def run(self, work: Callable[..., Result], *args: Any) -> asyncio.Future[Result]:
        """The result of `work`, once committed. A `Refused` that it returns is raised, and keeps what it wrote."""
        return self._awaited_job(work, args, False)

    def read(self, query: Callable[..., Result], *args: Any) -> asyncio.Future[Result]:
        """Like `run`, for work that only reads. If the commit before it fails, it reads what was last committed."""
        return self._awaited_job(query, args, True)

    def ride(self, work: Callable[..., object], *args: Any) -> None:
        """Commit `work` with whatever comes next, within 2 ms. If the disk fails, it is kept and tried again."""
        if not self._closed:
            self._submit(_Job(work, args, None))

    async def close(self) -> None:
        """Commit what is waiting, if the disk allows, and close the database."""
        last: asyncio.Future[None] = self._loop.create_future()
        if self._broken:
            last.set_result(None)
        else:
            self._submit(_Job(lambda: None, (), last))
        self._closed = True
        try:
            await wait_out([last])
        finally:
            last.exception()
            self._queue.clear()
            self._busy = True
            await to_its_end(self._shut)

    def _shut(self) -> None:
        self._courier.close()
        self._database.close()

    def _awaited_job(self, work: Callable[..., Result], args: Sequence[Any], reads: bool) -> asyncio.Future[Result]:
        if self._closed:
            raise Refused("host-closed", "The Host is closed. Open the profile again.")
        if asyncio.get_running_loop() is not self._loop:
            raise Refused("wrong-loop", "Call the Host on the loop that opened it, with run_coroutine_threadsafe.")
        if self._for_rides:
            # Go to the back of the loop's line. Those who are ahead in it may want to share this commit.
            self._for_rides.cancel()
            self._for_rides, self._busy = None, False
        future = self._loop.create_future()
        self._submit(_Job(work, args, future, reads))
        return future

    def _submit(self, job: _Job) -> None:
        self._queue.append(job)
        if not self._busy:
            drain = self._schedule()
            self._for_rides = None if job.future else drain

    def _schedule(self) -> asyncio.Handle:
        self._busy = True
        return self._loop.call_soon(self._step, self._drain, context=self._context)

    def _step(self, step: Callable[..., None], *args: Any) -> None:
        """Ctrl-C can land anywhere in a step, and nothing after it can be trusted, so it counts as a crash."""
        try:
            if not self._broken:
                step(*args)
        except (KeyboardInterrupt, SystemExit):
            self._broken = self._closed = True
            for job in [*self._batch, *self._queue]:
                _resolve(job.future, Refused("host-closed", "The Host was interrupted. Open the profile again."))
            raise

    def _drain(self, again: bool = False) -> None:
        """After a fault the batch is run `again`, with each job's writes made at once, to learn whose it was."""
        self._for_rides = None
        try:
            if again:
                self._start_over()
            if not self._open:
                try:
                    self._database.begin()
                except apsw.BusyError:
                    return self._courier.send(self._database.begin_patiently, self._began)
                self._open = True
            queue, batch, deadline = self._queue, self._batch, perf_counter() + SLICE_SECONDS
            while queue and len(batch) < MAX_BATCH:
                self._apply(queue.popleft())
                if perf_counter() > deadline:
                    self._loop.call_soon(self._step, self._drain, context=self._context)
                    return None
            if self._seal() or self._awaited or queue or not self._database.changed:
                return self._commit()
        except Exception as error:
            if self._careful or isinstance(error, STORAGE_ERRORS):
                return self._fail(error)
            self._careful = True
            self._loop.call_soon(self._step, self._drain, True, context=self._context)
            return None
        self._busy = False
        self._timer = self._timer or self._loop.call_later(RIDE_SECONDS, self._hurry)
        return None

    def _apply(self, job: _Job) -> None:
        self._batch.append(job)
        if job.future:
            self._awaited, mark = True, self._database.mark()
        if self._careful and isinstance(job.outcome, _Faulty):
            return
        try:
            job.outcome = job.work(*job.args)
            if self._careful:
                self._database.flush()
        except STORAGE_ERRORS:
            raise
        except Exception as error:
            job.outcome = error
            if isinstance(error, Refused) and job.future and mark == self._database.mark():
                return
            if not self._careful:
                raise
            if job.future is None:
                logger.exception("An event could not be applied, and was dropped")
            job.outcome = _Faulty(error)
            self._start_over()

    def _start_over(self) -> None:
        """A savepoint for every job would cost more than this, which only a fault can cause."""
        self._database.rollback()
        self._database.begin()
        self._queue.extendleft(reversed(self._batch))
        self._batch.clear()

    def _began(self) -> None:
        self._open = True
        self._drain()

    def _hurry(self) -> None:
        self._timer = None
        self._awaited = True
        if not self._busy:
            self._schedule()

    def _commit(self) -> None:
        self._cancel_timer()
        if self._database.changed:
            self._courier.send(self._database.commit, self._announce)
        else:
            self._database.commit()
            self._announce(wrote=False)

    def _announce(self, wrote: bool = True) -> None:
        self.commits += wrote
        try:
            self._committed(wrote)
        finally:
            self._release()

    def _release(self) -> None:
        for job in self._end_batch():
            if job.future:
                _resolve(job.future, job.outcome)
        if self._queue and not self._busy:
            self._schedule()

    def _fail(self, error: Exception) -> None:
        """Nothing of the batch was stored. Callers are told so; work that nobody awaits must not be lost."""
        logger.error("A commit to %s failed: %r", self._database.path, error)
        try:
            self._database.rollback()
        finally:
            self._cancel_timer()
            jobs = [*self._end_batch(), *self._queue]
            self._queue = deque(job for job in jobs if job.future is None)
            for job in jobs:
                outcome = _attempt(job) if job.reads else error
                if isinstance(outcome, STORAGE_ERRORS):
                    outcome = storage_refusal(outcome, self._database.path)
                _resolve(job.future, outcome)
            if self._queue and not self._closed:
                self._timer = self._loop.call_later(RETRY_SECONDS, self._hurry)

    def _end_batch(self) -> list[_Job]:
        batch, self._batch = self._batch, []
        self._open = self._awaited = self._careful = self._busy = False
        return batch

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


def _attempt(job: _Job) -> object:
    try:
        return job.work(*job.args)
    except Exception as error:
        return error


def _resolve(future: asyncio.Future[Any] | None, outcome: object) -> None:
    if future is None or future.done():
        return
    if isinstance(outcome, _Faulty):
        future.set_exception(outcome.error)
    elif isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
