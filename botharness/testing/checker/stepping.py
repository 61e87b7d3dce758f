"""The Host's own driver, batcher and reconciler, with every wait taken out so that a move can run them to their end."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import apsw

from ...host.driver import Driver, Reconciler
from ...store.batches import RETRY_SECONDS, Batcher, Job
from ...store.database import Database

if TYPE_CHECKING:
    from .world import World

Result = TypeVar("Result")

_LOGGERS = [logging.getLogger(f"botharness.{name}") for name in ("host", "store", "policy")]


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


class _Callback:
    """A call that waits its turn, and can be cancelled."""

    def __init__(self, run: Callable[[], object]) -> None:
        self.run = run

    def cancel(self) -> None:
        self.run = lambda: None


class SteppedBatcher(Batcher):
    """The `Batcher` of a world. Work that the driver gives it goes to that world, which says when a batch is run."""

    def __init__(self, world: "World", database: Database, *, seal: Callable[[], bool], **options: Any) -> None:
        super().__init__(database, seal=lambda: bool(world.committer.run(world.named(seal))), **options)
        self._world = world
        self._ready: deque[_Callback] = deque()
        self._fails = self._is_slow = self.has_failed = False

    def run(self, work: Callable[..., Any], *args: Any) -> Any:
        return self._world.submit(self._world.named(work, *args)._replace(awaited=True))

    def submit(self, work: Callable[..., object], *args: Any) -> None:
        self._world.post_for_driver(self._world.named(work, *args))

    def play(self, jobs: list[Job], *, fails: bool, slowly: bool) -> list[Job]:
        """Run one batch to its end, and return the jobs that it will try again.

        If it `fails`, the disk refuses its commit. `slowly`, each job uses up a slice of time.
        """
        self._fails, self._is_slow, self.has_failed, self._timer = fails, slowly, False, None
        self._ready.clear()
        try:
            for job in jobs:
                self._enqueue(job)
            if not jobs:
                self._hurry()
            while self._ready:
                self._ready.popleft().run()
            return list(self._queue) if self._timer else []
        finally:
            self._queue.clear()
            self._end_batch()

    def _soon(self, step: Callable[..., None], *args: Any) -> _Callback:
        self._ready.append(callback := _Callback(partial(step, *args)))
        return callback

    def _later(self, seconds: float, step: Callable[[], None]) -> _Callback:
        return self._soon(step) if seconds < RETRY_SECONDS else _Callback(step)  # A retry is a move of its own.

    def _offload(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        def on_the_disk() -> None:
            if self._fails:
                self.has_failed = True
                return self._fail(apsw.IOError("The disk failed"))
            work()
            return then()

        self._soon(on_the_disk)

    def _time_slice(self) -> Callable[[], bool]:
        return lambda: self._is_slow

    def _start_over(self) -> None:
        super()._start_over()
        self._world.committer.start_over()


class SteppedDriver(Driver[SteppedBatcher]):
    """The `Driver` of a world. It is its own clock, whose one timer is the world's `alarm`.

    `told` lists the effects that it has acted on, and None for each announcement, with whether a transaction was open.
    """

    def __init__(self, world: "World") -> None:
        super().__init__(world.kernel, self, partial(SteppedBatcher, world))
        self.told: list[tuple[object, bool]] = []
        self._world = world

    def perform(self, effect: object) -> None:
        self.told.append((effect, self.kernel.store.connection.in_transaction))

    def announce(self) -> None:
        self.perform(None)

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
        work.send(None)
    except StopIteration as stop:
        result: Result = stop.value
        return result
    raise RuntimeError("The driver waited for something that no move can bring about")


def quietly(work: Callable[..., object], *args: object) -> None:
    """Run `work`, and keep the faults that it causes on purpose out of the log."""
    enabled = [logger for logger in _LOGGERS if not logger.disabled]
    try:
        for logger in enabled:
            logger.disabled = True
        work(*args)
    finally:
        for logger in enabled:
            logger.disabled = False
