"""The Host's own driver, batcher and reconciler, with every wait taken out so that a move can run them to their end."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import apsw

from ...host.driver import Driver, Reconciler
from ...store.batches import RETRY_SECONDS, Batcher, Job
from ...store.database import Database
from .engine import NamedJob

if TYPE_CHECKING:
    from .world import World

Result = TypeVar("Result")

EARLY = "Nothing is acknowledged or sent before its commit."


class Receipt:
    """What a job's caller was told, and whether a transaction was still open then. It can be awaited once told."""

    def __init__(self, database: Database) -> None:
        self.outcomes: list[Any] = []
        self.was_early = False
        self._database = database

    def done(self) -> bool:
        return bool(self.outcomes)

    def set_result(self, result: Any) -> None:
        self.outcomes.append(result)
        self.was_early |= self._database.connection.in_transaction

    set_exception = set_result

    def __await__(self) -> Generator[None, None, Any]:
        yield from ()
        if isinstance(outcome := self.outcomes[0], Exception):
            raise outcome
        return outcome


class _Cancellable:
    """A step that is waiting its turn."""

    def __init__(self, step: Callable[[], object]) -> None:
        self.step = step

    def cancel(self) -> None:
        self.step = lambda: None


class SteppedBatcher(Batcher):
    """The `Batcher` of a world. Work that the driver gives it becomes a named job of that world."""

    def __init__(self, world: "World", database: Database, *, seal: object, committed: Callable[[bool], None]) -> None:
        super().__init__(database, seal=world.seal, committed=committed)
        self._world = world
        self._steps: deque[_Cancellable] = deque()
        self._fails = False

    def run(self, work: Callable[..., Any], *args: Any) -> Receipt:
        return self._world.transact([NamedJob(work.__name__, args, awaited=True)])[0]

    def submit(self, work: Callable[..., object], *args: Any) -> None:
        self._world.take_from_driver(work.__name__, args)

    def play(self, jobs: list[NamedJob], *, fails: bool) -> tuple[list[Receipt], list[NamedJob]]:
        """Run one batch to its end.

        Returns the receipts of the awaited jobs, and the jobs that are kept for a retry.
        """
        self._fails, receipts = fails, []
        for job in jobs:
            receipt = Receipt(self._database) if job.awaited else None
            receipts += [receipt] if receipt else []
            self._enqueue(Job(self._world.apply, (job,), receipt))
        if not self._busy:
            self._hurry()
        while self._steps:
            self._steps.popleft().step()
        kept = [job.args[0] for job in self._queue]
        self._queue.clear()
        self._timer = None
        return receipts, kept

    def _soon(self, step: Callable[..., None], *args: Any) -> _Cancellable:
        self._steps.append(handle := _Cancellable(partial(step, *args)))
        return handle

    def _later(self, seconds: float, step: Callable[[], None]) -> _Cancellable:
        return self._soon(step) if seconds < RETRY_SECONDS else _Cancellable(step)  # A retry is a move of its own.

    def _offload(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        def on_the_disk() -> None:
            if self._fails:
                return self._fail(apsw.IOError("The disk failed"))
            work()
            return then()

        self._soon(on_the_disk)

    def _time_slice(self) -> Callable[[], bool]:
        return lambda: False

    def _start_over(self) -> None:
        super()._start_over()
        self._world.start_over()


class SteppedDriver(Driver[SteppedBatcher]):
    """The `Driver` of a world. It is its own clock, whose one timer is the world's `alarm`."""

    def __init__(self, world: "World") -> None:
        super().__init__(world.kernel, self, partial(SteppedBatcher, world))
        self.performed: list[object] = []
        self.was_early = False
        self._world = world

    def perform(self, effect: object) -> None:
        self.performed.append(effect)
        self.was_early |= self.kernel.store.connection.in_transaction

    def announce(self) -> None:
        """Nobody watches a world."""

    def put_back(self, alarm_at: float | None) -> None:
        self.alarm_at, self._alarm = alarm_at, None if alarm_at is None else self

    def now(self) -> float:
        return self._world.state.now

    def call_later(self, seconds: float, callback: Callable[[], object]) -> "SteppedDriver":
        self._world.state.alarm = self.now() + seconds
        return self

    def cancel(self) -> None:
        self._world.state.alarm = None


class SteppedReconciler(Reconciler):
    """The `Reconciler` of a world, whose engine never makes it wait."""

    def _time_limit(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    async def _together(self, work: Iterable[Awaitable[Result]]) -> list[Result]:
        return [await each for each in work]


def to_the_end(work: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine that has nothing to wait for."""
    try:
        with quietly():
            work.send(None)
    except StopIteration as stop:
        result: Result = stop.value
        return result
    raise RuntimeError("The driver waited for something that no move can bring about")


@contextmanager
def quietly() -> Iterator[None]:
    """Keep the faults that moves cause on purpose out of the log."""
    loggers = [logging.getLogger(name) for name in ("botharness.host", "botharness.store")]
    before = [logger.disabled for logger in loggers]
    try:
        for logger in loggers:
            logger.disabled = True
        yield
    finally:
        for logger, disabled in zip(loggers, before, strict=True):
            logger.disabled = disabled
