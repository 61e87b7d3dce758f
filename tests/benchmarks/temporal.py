"""Temporal's cost and gain: CPU-bound Assignments on one worker and on two, a long turn, and a long Session.

    python -m tests.benchmarks.temporal [--assignments 8] [--rounds 40000000] [--calls 2500] [--turns 200]

It starts a development server on loopback, with Temporal's default limits on payloads and histories, and with
its one shard allowed to hand out 1,000 tasks a second instead of 20. The workers run this module's agents.
"""

import argparse
import asyncio
import os
import shutil
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from uuid import uuid4

from temporalio.client import Client

from botharness import Host, Message, Notice, Report
from botharness.engines.temporal import TemporalEngine
from botharness.tools import CreateAssignment, InboxList, Reply, ReportToOrchestrator
from tests.engines.temporal.cluster import Server, Workers


async def orchestrator(turn):
    for item in turn.items:
        if isinstance(item, Message) and item.text.startswith("call "):
            for _ in range(int(item.text.split()[1])):
                await turn.call(InboxList())
            await turn.call(Reply(item.id, "Done"))
        elif isinstance(item, Message):
            await turn.call(CreateAssignment(item.text, cause=item.id))
        elif isinstance(item, Report | Notice):
            await turn.call(Reply(item.root_id, item.text))


async def assignment(turn):
    total = 0
    for number in range(int(turn.purpose)):
        total += number * number % 7
    await turn.call(ReportToOrchestrator("completed", str(os.getpid())))


async def replies_to(host, texts):
    sent = [await host.send_dm("ada", text, sender="sam") for text in texts]
    return [(await host.wait_reply(id)).text for id in sent]


@asynccontextmanager
async def fleet(server, count):
    """A Host, one worker for its Orchestrator, and `count` that each run one Assignment at a time."""
    task_queue = uuid4().hex
    with tempfile.TemporaryDirectory() as folder, Workers(server.address, task_queue, __spec__.name) as workers:
        workers.start("--only", "orchestrator")
        workers.start("--only", "assignment", "--max-assignments", "1", count=count)
        engine = TemporalEngine(await Client.connect(server.address), task_queue=task_queue)
        async with Host.open(folder, engine=engine) as host:
            await host.add_bot("ada")
            await host.configure(assignment_limit=32)
            seen = set()
            while len(seen) < count:
                seen.update(await replies_to(host, ["0"] * count))
            await host.idle()
            yield host


async def main(server, options):
    seconds = {}
    for count in 1, 2:
        async with fleet(server, count) as host:
            start = time.perf_counter()
            pids = await replies_to(host, [str(options.rounds)] * options.assignments)
            seconds[count] = time.perf_counter() - start
        shares = " + ".join(map(str, Counter(map(int, pids)).values()))
        print(f"{options.assignments} CPU-bound Assignments on {count} worker(s): {seconds[count]:.2f} s ({shares})")
    print(f"Two workers are {seconds[1] / seconds[2]:.2f} times as fast as one, on {os.cpu_count()} cores")

    async with fleet(server, 1) as host:
        await replies_to(host, ["call 0"])
        start = time.perf_counter()
        await replies_to(host, [f"call {options.calls}"])
        print(f"One turn of {options.calls:,} tool calls: {milliseconds_each(start, options.calls)} a call")
        await host.idle()
        start = time.perf_counter()
        for _ in range(options.turns):
            await replies_to(host, ["call 0"])
            await host.idle()
        print(f"One Session of {options.turns:,} turns of one call: {milliseconds_each(start, options.turns)} a turn")


def milliseconds_each(start, count):
    return f"{(time.perf_counter() - start) * 1000 / count:.1f} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--assignments", type=int, default=8, choices=range(2, 33), metavar="2..32")
    parser.add_argument("--rounds", type=int, default=40_000_000, help="of arithmetic in each Assignment")
    parser.add_argument("--calls", type=int, default=2500)
    parser.add_argument("--turns", type=int, default=200)
    arguments = parser.parse_args()
    with Server(shutil.which("temporal") or parser.error("`temporal` is not on PATH")) as temporal:
        asyncio.run(main(temporal, arguments))
