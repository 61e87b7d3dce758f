"""Time what is reached over HTTP: `python -m tests.benchmarks.web`.

The round trip comes in and goes out as signed webhooks, with its client in another process. The inspector's views,
and an answer through it, are timed on a profile and on one ten times as large.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import aiohttp
from aiohttp import web

from botharness.providers.webhook import WebhookProvider
from botharness.web.ingress import ingress
from botharness.web.inspector import inspecting
from botharness.web.server import serving

from ..cli.test_serve import SECRET, created, signed
from . import profiles
from .scale import ms, opened, typical

SECONDS = 3.0


async def _client(bots, pipe):
    """Tells the Host where replies go, and learns where to post. Returns round trips a second."""
    replies = [asyncio.Queue() for _ in range(bots)]

    async def receive(request):
        data = (await request.json())["data"]
        replies[int(data["account"].removeprefix("desk"))].put_nowait(data["text"])
        return web.Response()

    async def talk(n):
        count = 0
        while perf_counter() < began + SECONDS:
            text, count = f"Paint shed {count}", count + 1
            async with client.post(f"{url}/desk{n}", **signed(created(text))) as response:
                await response.read()
            assert await replies[n].get() == text
        return count

    app = web.Application()
    app.add_routes([web.post("/", receive)])
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    pipe.send(f"http://127.0.0.1:{runner.addresses[0][1]}/")
    url = pipe.recv()
    async with aiohttp.ClientSession(raise_for_status=True) as client:
        began = perf_counter()
        rate = sum(await asyncio.gather(*map(talk, range(bots)))) / (perf_counter() - began)
    await runner.cleanup()
    return rate


def client(bots, pipe):
    return asyncio.run(_client(bots, pipe))


async def round_trips(folder, bots):
    here, there = get_context("spawn").Pipe()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        rate, reply_url = pool.submit(client, bots, there), here.recv()
        desks = [WebhookProvider(name=f"desk{n}", secret=SECRET, url=reply_url) for n in range(bots)]
        async with opened(folder, bots) as host, serving(ingress(desks)) as url:
            for n, desk in enumerate(desks):
                await host.connect(desk, bot=f"bot{n}")
                await host.allow(desk.name, sender="sam")
            here.send(url)
            print(f"{bots:>2} bots, by webhooks both ways: {await asyncio.wrap_future(rate):.0f} round trips a second")


async def inspector(folder, events):
    await asyncio.to_thread(profiles.build, folder, events=events, open_asks=10)
    async with opened(folder) as host, inspecting(host) as link:
        url, _, token = link.partition("/#token=")
        headers, asks = {"Authorization": f"Bearer {token}"}, await host.open_asks()
        async with aiohttp.ClientSession(url, headers=headers, raise_for_status=True) as session:

            async def get(view):
                async with session.get(f"/api/{view}") as response:
                    await response.read()

            async def by_http(ask):
                body = json.dumps({"actor": "sam", "ask_id": ask.id, "text": "blue"})
                async with session.post("/api/changes/Answer", data=body, headers={"Content-Type": "application/json"}):
                    await host.wait_reply(ask.root_id)

            async def by_command(ask):
                command = ("-m", "botharness", "answer", ask.id, "blue", "--profile", folder)
                process = await asyncio.create_subprocess_exec(
                    sys.executable, *command, stdout=asyncio.subprocess.DEVNULL
                )
                assert await process.wait() == 0
                await host.wait_reply(ask.root_id)

            print(f"{events:,} Source Events; ms at first, and from then on")
            for view in (
                *("status", "census", "tree", "recent", "asks", "repairs", "grants", "conversations", "tokens"),
                *("assignments", "assignments?history", "assignments?liveness=stopped", "messages?bot=ada&human=sam"),
                f"trace?id={asks[0].id}",
            ):
                print(f"  {view:30} {await ms(get(view)):7.1f} {await typical(lambda view=view: get(view), 5):7.1f}")
            for name, answer in ("HTTP", by_http), ("the command", by_command):
                took = await typical(lambda answer=answer: answer(asks.pop()), 5)
                print(f"  an answer by {name}, to its reply: {took:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    events = parser.parse_args().events
    for measure, size in (round_trips, 1), (round_trips, 32), (inspector, events // 10), (inspector, events):
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(Path(folder), size))


if __name__ == "__main__":
    main()
