"""A clock that moves only when it is told to."""

import asyncio
import heapq
from collections.abc import Callable
from itertools import count

from attrs import define


@define
class _Timer:
    """A timer of a `VirtualClock`. It has no callback once it is cancelled."""

    callback: Callable[[], object] | None

    def cancel(self) -> None:
        self.callback = None


class VirtualClock:
    """A clock for `Host.open(..., clock=)`. Digests, retries and the grace of a stop then wait for `advance`."""

    def __init__(self, start: float = 1_800_000_000.0) -> None:
        self._now = start
        self._timers: list[tuple[float, int, _Timer]] = []
        self._order = count()

    def now(self) -> float:
        return self._now

    def call_later(self, seconds: float, callback: Callable[[], object]) -> _Timer:
        timer = _Timer(callback)
        if seconds <= 0:
            asyncio.get_running_loop().call_soon(lambda: timer.callback and timer.callback())
        else:
            heapq.heappush(self._timers, (self._now + seconds, next(self._order), timer))
        return timer

    def advance(self, seconds: float) -> None:
        """Move time on, and fire the timers that come due, in order."""
        end = self._now + seconds
        while self._timers and self._timers[0][0] <= end:
            self._now, _, timer = heapq.heappop(self._timers)
            if timer.callback:
                timer.callback()
        self._now = end

    def next_timer(self) -> float | None:
        """Return the seconds until the next timer, or None if none is set."""
        while self._timers and self._timers[0][2].callback is None:
            heapq.heappop(self._timers)
        return self._timers[0][0] - self._now if self._timers else None
