"""A timeout for calls that nearly always end at once, where `asyncio.timeout` would cost more than the call."""

import asyncio
from typing import Any


class Patience:
    """Raises `TimeoutError` in a `with` block that awaits for longer than `seconds`. One timer serves all tasks."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._deadlines: dict[Any, float] = {}
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        deadline = self._deadlines[asyncio.current_task(self._loop)] = self._loop.time() + self._seconds
        self._timer = self._timer or self._loop.call_at(deadline, self._run_out)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task: Any = asyncio.current_task(self._loop)
        ran_out = self._deadlines.pop(task, None) is None
        if ran_out and task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _run_out(self) -> None:
        self._timer = None
        for task, deadline in list(self._deadlines.items()):
            if deadline > self._loop.time():
                self._timer = self._loop.call_at(deadline, self._run_out)
                return
            del self._deadlines[task]
            task.cancel()
