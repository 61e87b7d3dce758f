"""One measurement of one form, in this process. Every form is timed and counted in the same way, from outside."""

import asyncio
import inspect
import itertools
import os
import pkgutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from attrs import frozen

from . import ANSWER, outcome

DURABLE = ("wal", 2)
"""journal_mode=WAL, synchronous=FULL."""
WARM_UP_SECONDS = 0.3


@frozen
class Figures:
    """Times are seconds. `cpu`, `commits` and `written` (bytes) are for one round trip."""

    trips: int
    rate: float
    p50: float
    p99: float
    cpu: float
    commits: float
    written: float


def measure(form, folder, bot_count, seconds):
    return asyncio.run(_measure(pkgutil.resolve_name(form), Path(folder), bot_count, seconds))


async def _measure(form, folder, bot_count, seconds):
    bots, numbers = [f"bot-{n}" for n in range(bot_count)], itertools.count()
    async with form(folder, bots) as runtime:
        await _drive(runtime, bots, numbers, WARM_UP_SECONDS)
        # These stay open: closing any descriptor of a file drops the locks that SQLite holds on it.
        indexes = [os.open(path, os.O_RDONLY) for path in folder.glob("*-shm")]
        before = _counters(indexes)
        latencies = await _drive(runtime, bots, numbers, seconds)
        elapsed, *costs = (now - then for now, then in zip(_counters(indexes), before, strict=True))
        found = set(await runtime.pragmas())
    if found != {DURABLE}:
        raise AssertionError(f"Not durable: (journal_mode, synchronous) is {found}, and should be {DURABLE}.")
    trips, latencies = len(latencies), sorted(latencies)
    p50, p99 = statistics.median(latencies), latencies[int(0.99 * trips)]
    return Figures(trips, trips / elapsed, p50, p99, *(cost / trips for cost in costs))


def _counters(indexes):
    # Bytes 8 to 11 of a WAL index count its database's transactions: https://sqlite.org/walformat.html
    commits = sum(int.from_bytes(os.pread(index, 4, 8), sys.byteorder) for index in indexes)
    io = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return time.perf_counter(), time.process_time(), commits, int(io["wchar"])


async def _drive(runtime, bots, numbers, seconds):
    """Have each bot make round trips, one after another, until the time is up. Returns their latencies."""
    latencies, deadline = [], time.perf_counter() + seconds

    def tasks():
        while (began := time.perf_counter()) < deadline:
            yield f"Paint shed {next(numbers)}"
            latencies.append(time.perf_counter() - began)

    def verify(task, reply):
        if reply != outcome(task, ANSWER):
            raise AssertionError(f"The reply to {task!r} was {reply!r}.")

    async def as_task(bot):
        for task in tasks():
            verify(task, await runtime.trip(bot, task))

    def on_thread(bot):
        for task in tasks():
            verify(task, runtime.trip(bot, task))

    if inspect.iscoroutinefunction(runtime.trip):
        await asyncio.gather(*map(as_task, bots))
    else:
        with ThreadPoolExecutor(len(bots)) as pool:
            await asyncio.gather(*(asyncio.wrap_future(pool.submit(on_thread, bot)) for bot in bots))
    if runtime.settle:
        await runtime.settle()
    return latencies
