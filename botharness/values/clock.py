"""The time source. Every deadline goes through it, so tests can swap in a virtual one."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol


class Timer(Protocol):
    """A callback that is waiting for its time."""

    def cancel(self) -> None: ...


class Clock(Protocol):
    """A Host's source of time and of timers."""

    def now(self) -> float:
        """Seconds since the Unix epoch."""

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Run `callback` on the event loop once `seconds` have passed."""


class SystemClock:
    """The real clock."""

    now = staticmethod(time.time)

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)


async def wait(clock: Clock, seconds: float, until: asyncio.Future[Any] | None = None) -> None:
    """Return after `seconds` on `clock`, or as soon as `until` is done. `until` is never cancelled."""
    elapsed = asyncio.get_running_loop().create_future()
    timer = clock.call_later(seconds, elapsed.cancel)
    try:
        await asyncio.wait([elapsed] if until is None else [elapsed, until], return_when=asyncio.FIRST_COMPLETED)
    finally:
        timer.cancel()
