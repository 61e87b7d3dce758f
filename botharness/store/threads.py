"""Opening and closing a database on a thread, without a cancellation leaving that thread behind."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


async def to_its_end(work: Callable[[], Result], undo: Callable[[Result], object] = lambda result: None) -> Result:
    """Run `work` on a thread. If cancelled, still wait for it and `undo` it, since the lease is released next."""
    thread = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        await asyncio.wait([thread])
        if not thread.exception():
            undo(thread.result())
        raise
