"""A thread for what may wait on the disk, and the quickest way there and back that cannot freeze the event loop.

A good disk commits in about the time that it takes to wake a sleeping loop. So the loop waits for
the thread, though only for a moment, and only while the disk has been that quick.
"""

import asyncio
import threading
from collections.abc import Callable
from contextvars import Context
from functools import partial
from queue import SimpleQueue
from time import perf_counter

MOMENT_SECONDS = 0.0005


class _Errand:
    __slots__ = ("done", "settled", "then", "work")

    def __init__(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        self.work = work
        self.then = then
        self.done = threading.Lock()
        self.done.acquire()
        self.settled = threading.Lock()
        """Taken by whichever comes first: the thread as it finishes, or the loop as it gives up waiting."""


class Courier:
    """What follows an errand is run through `step`, in `context`. `failed` is told what an errand raised."""

    def __init__(self, step: Callable[..., None], failed: Callable[[Exception], None], context: Context) -> None:
        self._step = step
        self._failed = failed
        self._context = context
        self._loop = asyncio.get_running_loop()
        self._errands: SimpleQueue[_Errand | None] = SimpleQueue()
        self._is_quick = True
        self._thread = threading.Thread(target=self._serve, name="botharness-writer", daemon=True)
        self._thread.start()

    def send(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        """Run `work` on the thread, and then `then` on the loop."""
        self._errands.put(errand := _Errand(work, then))
        # Whatever else is ready on the loop runs first, beside the errand.
        self._loop.call_soon(self._collect, errand, context=self._context)

    def close(self) -> None:
        """Block until the errand in hand is done."""
        self._errands.put(None)
        self._thread.join()

    def _collect(self, errand: _Errand) -> None:
        try:
            if self._is_quick:
                errand.done.acquire(timeout=MOMENT_SECONDS)
        finally:  # Ctrl-C often lands in that wait, where it has cut nothing short.
            if not errand.settled.acquire(False):
                self._step(errand.then)

    def _serve(self) -> None:
        while errand := self._errands.get():
            began = perf_counter()
            try:
                errand.work()
            except Exception as error:
                errand.then = partial(self._failed, error)
            self._is_quick = perf_counter() - began < MOMENT_SECONDS
            if errand.settled.acquire(False):
                errand.done.release()
            else:
                self._loop.call_soon_threadsafe(self._step, errand.then, context=self._context)
