"""Opening and closing, without a cancellation leaving a thread or a task behind once the lease is gone."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Result = TypeVar("Result")


async def to_its_end(work: Callable[[], Result], undo: Callable[[Result], object] = lambda result: None) -> Result:
    """Run `work` on a thread. If cancelled, still wait for it and `undo` it, since the lease is released next."""
    thread = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        try:
            await wait_out([thread])
        finally:
            if not thread.exception():
                undo(thread.result())
        raise


async def wait_out(futures: Iterable[asyncio.Future[Any]]) -> None:
    """Wait for all of them however often this is cancelled, as anyio does at each await, and only then pass that on."""
    cancellation, waiting = None, list(futures)
    while waiting := [future for future in waiting if not future.done()]:
        try:
            await asyncio.wait(waiting)
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation
