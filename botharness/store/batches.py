"""Shared commits: all work that is waiting goes into one transaction, and nobody hears before its commit.

This file decides what happens in which order, and waits for nothing itself. `Writer` runs it on asyncio, and the model
checker runs it step by step.
"""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import apsw
from attrs import define

from ..errors import Refused
from ..values.clock import Timer
from .database import STORAGE_ERRORS, Database, storage_refusal

Result = TypeVar("Result")

LINGER_SECONDS = 0.002
"""How long work that nobody awaits may wait for a commit to share."""
RETRY_SECONDS = 0.25
MAX_BATCH = 500

logger = logging.getLogger("botharness.store")


class Waiter(Protocol):
    """The part of a future through which a job's caller is told its outcome."""

    def done(self) -> bool: ...
    def set_result(self, result: Any, /) -> None: ...
    def set_exception(self, error: Exception, /) -> None: ...


@define
class Job:
    """One piece of work for a batch. If it only `reads` and its batch fails, it reads what was last committed."""

    work: Callable[..., Any]
    args: Sequence[Any]
    waiter: Waiter | None = None
    reads: bool = False
    outcome: Any = None
    is_faulty: bool = False
    """Whether it raised after it may have written. Its batch is then run again without it."""

    def resolve(self, outcome: object) -> None:
        if self.waiter is None or self.waiter.done():
            return
        if isinstance(outcome, Exception):
            self.waiter.set_exception(outcome)
        else:
            self.waiter.set_result(outcome)


class Batcher(ABC):
    """A queue of work on one database, which it runs and commits in batches.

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
        self._queue: deque[Job] = deque()
        self._batch: list[Job] = []
        self._open = self._awaited = self._careful = self._busy = self._closed = False
        self._timer: Timer | None = None

    @abstractmethod
    def run(self, work: Callable[..., Result], *args: Any) -> Any:
        """Something to await for the result of `work`, once it is committed. A `Refused` that it returns is raised."""

    @abstractmethod
    def _soon(self, step: Callable[..., None], *args: Any) -> Timer:
        """Take a step once all else that is ready has run."""

    @abstractmethod
    def _later(self, seconds: float, step: Callable[[], None]) -> Timer: ...

    @abstractmethod
    def _offload(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        """Run what may wait on the disk or on a lock. Then take the step `then`, or call `_fail` if it raised."""

    @abstractmethod
    def _time_slice(self) -> Callable[[], bool]:
        """Begin a stretch of work, and return the function that says whether it has gone on long enough."""

    def submit(self, work: Callable[..., object], *args: Any) -> None:
        """Commit `work` with whatever comes next, within 2 ms. If the disk fails, it is kept and tried again."""
        if not self._closed:
            self._enqueue(Job(work, args))

    def _enqueue(self, job: Job) -> None:
        self._queue.append(job)
        if not self._busy:
            self._schedule()

    def _schedule(self) -> Timer:
        self._busy = True
        return self._soon(self._drain)

    def _drain(self, again: bool = False) -> None:
        """Run what is queued.

        After a fault it is run `again`, each job's writes made at once, to learn whose it was.
        """
        try:
            if again:
                self._start_over()
            if not self._open:
                try:
                    self._database.begin()
                except apsw.BusyError:
                    return self._offload(self._database.begin_patiently, self._began)
                self._open = True
            queue, batch, is_over = self._queue, self._batch, self._time_slice()
            while queue and len(batch) < MAX_BATCH:
                self._apply(queue.popleft())
                if is_over():
                    self._soon(self._drain)
                    return None
            if self._seal() or self._awaited or queue or not self._database.changed:
                return self._commit()
        except Exception as error:
            if self._careful or isinstance(error, STORAGE_ERRORS):
                return self._fail(error)
            self._careful = True
            self._soon(self._drain, True)
            return None
        self._busy = False
        self._timer = self._timer or self._later(LINGER_SECONDS, self._hurry)
        return None

    def _apply(self, job: Job) -> None:
        self._batch.append(job)
        if job.waiter:
            self._awaited, mark = True, self._database.mark()
        if self._careful and job.is_faulty:
            return
        try:
            job.outcome = job.work(*job.args)
            if self._careful:
                self._database.flush()
        except STORAGE_ERRORS:
            raise
        except Exception as error:
            job.outcome = error
            if isinstance(error, Refused) and job.waiter and mark == self._database.mark():
                return
            if not self._careful:
                raise
            if job.waiter is None:
                logger.exception("An event could not be applied, and was dropped")
            job.is_faulty = True
            self._start_over()

    def _start_over(self) -> None:
        """Take the batch back, and queue it again. A savepoint for every job would cost more, as faults are rare."""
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
            self._offload(self._database.commit, self._announce)
        else:
            self._database.commit()
            self._announce(wrote=False)

    def _announce(self, wrote: bool = True) -> None:
        self.commits += wrote
        try:
            self._committed(wrote)
        finally:
            for job in self._end_batch():
                job.resolve(job.outcome)
            if self._queue and not self._busy:
                self._schedule()

    def _fail(self, error: Exception) -> None:
        """Tell the callers that nothing of the batch was stored. Work that nobody awaits must not be lost."""
        logger.error("A commit to %s failed: %r", self._database.path, error)
        try:
            self._database.rollback()
        finally:
            self._cancel_timer()
            jobs = [*self._end_batch(), *self._queue]
            self._queue = deque(Job(job.work, job.args) for job in jobs if job.waiter is None)
            for job in jobs:
                outcome = _attempt(job) if job.reads else error
                if isinstance(outcome, STORAGE_ERRORS):
                    outcome = storage_refusal(outcome, self._database.path)
                job.resolve(outcome)
            if self._queue and not self._closed:
                self._timer = self._later(RETRY_SECONDS, self._hurry)

    def _end_batch(self) -> list[Job]:
        batch, self._batch = self._batch, []
        self._open = self._awaited = self._careful = self._busy = False
        return batch

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


def _attempt(job: Job) -> object:
    try:
        return job.work(*job.args)
    except Exception as error:
        return error
