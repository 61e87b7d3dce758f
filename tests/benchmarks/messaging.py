"""Time ingest from concurrent senders, through the library and through HTTP, and fan-out to 100 bots.

    python -m tests.benchmarks.messaging

An event counts once it is acknowledged, which is after its commit. Each figure is the median of three runs on new
profiles, and each run is verified from the profile. "Host CPU" is the rate that the Host's process would reach with
a core to itself and an instant disk; on a busy machine it is the steadier figure. HTTP senders have their own process.
The bot is shared, so that a turn takes many senders' events and the figure is that of ingest.
"""

import asyncio
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from multiprocessing import get_context

import aiohttp

from botharness import Host, LocalEngine
from botharness.providers.webhook import WebhookProvider
from botharness.web.ingress import ingress
from botharness.web.server import serving

from ..cli.test_serve import SECRET, created, signed
from ..messaging.desk import Desk, stored

EVENTS, SENDERS, BOTS, POSTS, RUNS = 6400, 64, 100, 20, 3
TEXT = "Please paint the shed blue before the weekend, and tell me when it is dry."


@asynccontextmanager
async def fresh_host(provider=None):
    """A Host whose bots are woken for real, and a list of the items that they are given."""
    given = []

    async def note(turn):
        given.extend(turn.items)

    with tempfile.TemporaryDirectory(prefix="messaging-") as folder:
        async with Host.open(folder, engine=LocalEngine(orchestrator=note, assignment=note)) as host:
            await host.add_bot("ada", scope="shared")
            if provider:
                await host.connect(provider, bot="ada")
                await host.allow(provider.name, sender="sam")
            yield host, given


@contextmanager
def timing():
    seconds, wall, cpu = [], time.perf_counter(), time.process_time()
    yield seconds
    seconds += time.perf_counter() - wall, time.process_time() - cpu


async def concurrently(send, senders):
    async def sender(number):
        for event in range(number, EVENTS, senders):
            await send(number, event)

    await asyncio.gather(*map(sender, range(senders)))


async def verify(host, given, items):
    await host.idle()
    assert stored(host, "SELECT count() FROM admissions WHERE state = 'handled'") == [(items,)] == [(len(given),)]


async def through_send_dm():
    async with fresh_host() as (host, given):
        with timing() as seconds:
            await concurrently(
                lambda who, n: host.send_dm("ada", TEXT, sender=f"h{who}", idempotency_key=str(n)), SENDERS
            )
        await verify(host, given, EVENTS)
    return seconds


async def through_a_provider():
    async with fresh_host(desk := Desk()) as (host, given):
        with timing() as seconds:
            await concurrently(lambda who, _: desk.say(TEXT, chat=f"c{who}"), SENDERS)
        await verify(host, given, EVENTS)
    return seconds


async def post_all(url):
    requests = [signed(created(TEXT, chat_id=f"c{number % SENDERS}")) for number in range(EVENTS)]
    async with aiohttp.ClientSession(raise_for_status=True) as client:

        async def post(_, number):
            async with client.post(url, **requests[number]) as response:
                await response.read()

        with timing() as seconds:
            await concurrently(post, SENDERS)
    return seconds[0]


def send_from_this_process(url):
    return asyncio.run(post_all(url))


async def through_http():
    desk = WebhookProvider(name="desk", secret=SECRET)
    async with fresh_host(desk) as (host, given), serving(ingress([desk])) as url:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool, timing() as seconds:
            wall = await asyncio.wrap_future(pool.submit(send_from_this_process, f"{url}/desk"))
        await verify(host, given, EVENTS)
    return wall, seconds[1]


async def fan_out():
    """The seconds from a post until it is durable, and until every turn has ended; and the CPU for the latter."""
    async with fresh_host() as (host, given):
        bots, times = [f"bot{number}" for number in range(BOTS)], []
        await asyncio.gather(*map(host.add_bot, bots))
        await host.add_channel("all", bots=bots, humans=["sam"], mode="all")
        for _ in range(POSTS):
            with timing() as handled:
                with timing() as durable:
                    await host.post("all", TEXT, sender="sam")
                await host.idle()
            times.append((durable[0], *handled))
        await verify(host, given, BOTS * POSTS)
        assert stored(host, "SELECT count() FROM events") == [(POSTS,)]
    return map(statistics.median, zip(*times, strict=True))


def median_of_runs(measure):
    return map(statistics.median, zip(*(asyncio.run(measure()) for _ in range(RUNS)), strict=True))


def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; {EVENTS:,} events from {SENDERS} senders to one bot")
    for name, measure in ("send_dm", through_send_dm), ("a provider", through_a_provider), ("HTTP", through_http):
        wall, cpu = median_of_runs(measure)
        print(f"through {name:<10} {EVENTS / wall:7,.0f} events/s   Host CPU: {EVENTS / cpu:7,.0f} events/s")
    durable, handled, cpu = (f"{seconds * 1000:.1f} ms" for seconds in median_of_runs(fan_out))
    print(f"one post to {BOTS} bots: durable in {durable}, every turn ended in {handled} (CPU: {cpu})")


if __name__ == "__main__":
    main()
