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


class _Task:
    """Work for the thread, and what follows it on the loop."""

    __slots__ = ("done", "settled", "then", "work")

    def __init__(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        self.work = work
        self.then = then
        self.done = threading.Lock()
        self.done.acquire()
        self.settled = threading.Lock()
        """Taken by whichever comes first: the thread as it finishes, or the loop as it gives up waiting."""


class CommitThread:
    """The thread of one writer. What follows a task runs through `step`, in `context`; `failed` gets its errors."""

    def __init__(self, step: Callable[..., None], failed: Callable[[Exception], None], context: Context) -> None:
        self._step = step
        self._failed = failed
        self._context = context
        self._loop = asyncio.get_running_loop()
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._is_quick = True
        self._thread = threading.Thread(target=self._serve, name="botharness-writer", daemon=True)
        self._thread.start()

    def send(self, work: Callable[[], None], then: Callable[[], None]) -> None:
        """Run `work` on the thread, and then `then` on the loop."""
        self._tasks.put(task := _Task(work, then))
        # Whatever else is ready on the loop runs first, beside the task.
        self._loop.call_soon(self._collect, task, context=self._context)

    def close(self) -> None:
        """Block until the task in hand is done."""
        self._tasks.put(None)
        self._thread.join()

    def _collect(self, task: _Task) -> None:
        try:
            if self._is_quick:
                task.done.acquire(timeout=MOMENT_SECONDS)
        finally:  # Ctrl-C often lands in that wait, where it has cut nothing short.
            if not task.settled.acquire(False):
                self._step(task.then)

    def _serve(self) -> None:
        while task := self._tasks.get():
            began = perf_counter()
            try:
                task.work()
            except Exception as error:
                task.then = partial(self._failed, error)
            self._is_quick = perf_counter() - began < MOMENT_SECONDS
            if task.settled.acquire(False):
                task.done.release()
            else:
                self._loop.call_soon_threadsafe(self._step, task.then, context=self._context)
