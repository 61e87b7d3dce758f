"""Many people on one bot: `python -m tests.benchmarks.crowds [--people N] [--conversations N]`.

First, people write at once to a `ModelAgent` whose mock OpenAI server, in a process of its own, takes 1 s for each
request and 20 s for one person's. Then a function bot gets its conversations, and a new process opens that profile.
"""

import argparse
import asyncio
import multiprocessing
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

from botharness import Host, LocalEngine
from botharness.tools import Reply

PROCESSES = multiprocessing.get_context("spawn")


def serve_model(pipe):
    from tests.engines.model_server import ModelServer, call, say

    async def script(request):
        is_first = request.last["role"] == "user"
        await asyncio.sleep(20 if is_first and "slowly" in request.text else 1)
        return call("reply", to=request.text.split()[1], text="Noted.") if is_first else say("")

    async def serve():
        async with ModelServer(script) as server:
            pipe.send(server.url)
            await asyncio.to_thread(pipe.recv)
            pipe.send([len({*re.findall(r"secret-\d+", str(request.body))}) for request in server.requests])

    asyncio.run(serve())


async def answered(host, sender, text):
    began = time.perf_counter()
    await host.wait_reply(await host.send_dm("ada", text, sender=sender))
    return time.perf_counter() - began


async def at_once(folder, people):
    from botharness import ModelAgent
    from tests.engines.model.scripted_app import client

    ours, theirs = PROCESSES.Pipe()
    (server := PROCESSES.Process(target=serve_model, args=(theirs,))).start()
    agent = ModelAgent(client(ours.recv()))
    async with Host.open(folder, engine=LocalEngine(orchestrator=agent, assignment=agent)) as host:
        await host.add_bot("ada")
        await answered(host, "first", "secret-0")
        for name, slow in (("all at 1 s", []), ("one at 20 s", ["secret-0 slowly"])):
            await host.idle()
            texts = [*slow, *(f"secret-{n}" for n in range(1, people + 1))]
            waits = await asyncio.gather(*(answered(host, f"{name} {text}", text) for text in texts))
            rest = waits[len(slow) :]
            print(f"{people} people, {name}: median {statistics.median(rest):.2f} s, last {max(rest):.2f} s")
        await host.idle()
    ours.send(None)
    marks = ours.recv()
    server.join()
    print(f"{sum(count > 1 for count in marks)} of {len(marks)} requests held the text of two people")


async def echo(turn):
    for item in turn.items:
        await turn.call(Reply(item.id, "Noted."))


def opened(folder):
    return Host.open(folder, engine=LocalEngine(orchestrator=echo, assignment=echo))


def resident_mb():
    return int(re.search(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


async def fill(folder, conversations):
    async with opened(folder) as host:
        await host.add_bot("ada")
        for start in range(0, conversations, 1000):
            people = range(start, min(start + 1000, conversations))
            await asyncio.gather(*(answered(host, f"person-{n}", f"Hello from {n}") for n in people))
        await host.idle()
        return f"{resident_mb():.0f} MB and {len(asyncio.all_tasks())} task(s) once it has served them all"


async def reopen(folder, conversations):
    began, chance = time.perf_counter(), Random(0)
    async with opened(folder) as host:
        opening = time.perf_counter() - began
        waits = [await answered(host, f"person-{chance.randrange(conversations)}", "Again") for _ in range(1000)]
        median, slow = (statistics.quantiles(waits, n=100)[n] * 1000 for n in (49, 98))
        return f"opens in {opening:.2f} s, {resident_mb():.0f} MB, a reply in {median:.2f} ms (p99 {slow:.2f})"


def run(work, *args):
    return asyncio.run(work(*args))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=200)
    parser.add_argument("--conversations", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, PROCESSES, max_tasks_per_child=1) as apart:
        asyncio.run(at_once(Path(scratch, "crowd"), options.people))
        for count in (10, options.conversations):
            for work in (fill, reopen):
                print(f"{count:,} conversations: {apart.submit(run, work, Path(scratch, str(count)), count).result()}")


if __name__ == "__main__":
    main()
