"""A real Host process under load, killed with SIGKILL again and again, and the count of what came of it."""

import asyncio
import multiprocessing
import random
import signal
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import count, cycle

import apsw
from attrs import Factory, define

from botharness import Host, LocalEngine

from ..team import PATIENCE, assignment, orchestrator

BOTS = ("ada", "bob", "cyd")
SENDERS = 8
"""More than the default limit, so that work is also refused for capacity and deferred."""

# Each life is forked from one server that has done the imports, which would otherwise take most of the time.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])


def open_host(folder):
    return Host.open(folder, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment))


def live(folder, life, pipe):
    """Keep `SENDERS` round trips going. Tell the parent of each acknowledged DM, and with None of each reply."""

    async def keep_sending(host, bot, sender):
        for number in count():
            sent = await host.send_dm(bot, f"{sender} {number}", sender=sender)
            pipe.send((bot, sender, sent))
            await host.wait_reply(sent)
            pipe.send(None)

    async def main():
        async with open_host(folder) as host:
            for bot, scope in zip(BOTS, cycle(("shared", "conversation"))):
                await host.add_bot(bot, scope=scope)
            await asyncio.gather(*(keep_sending(host, BOTS[n % len(BOTS)], f"{life}.{n}") for n in range(SENDERS)))

    asyncio.run(main())


def kill_once(folder, life, replies, seconds):
    """Kill a new Host `seconds` after its nth reply, or its start. Returns the DMs that it acknowledged."""
    reading, writing = _processes.Pipe(duplex=False)
    process = _processes.Process(target=live, args=(folder, life, writing))
    process.start()
    writing.close()
    told = []
    try:
        while told.count(None) < replies:
            assert reading.poll(PATIENCE), f"life {life} made no progress"
            told.append(reading.recv())
        time.sleep(seconds)
    finally:
        process.kill()
        process.join()
    assert process.exitcode == -signal.SIGKILL
    with reading, suppress(EOFError):
        while True:
            told.append(reading.recv())
    process.close()
    return [dm for dm in told if dm]


def kill_repeatedly(folder, kills, seed):
    """Yield what each life acknowledged. One in four may die while it opens; the others first get some work done."""
    chance = random.Random(seed)
    for life in range(kills):
        if life % 4 == 0:
            yield kill_once(folder, life, 0, chance.uniform(0, 0.08))
        else:
            yield kill_once(folder, life, chance.randint(SENDERS, 2 * SENDERS), chance.uniform(0, 0.01))


@define
class Tally:
    """`assignments` and `replies` map a number of them to how many acknowledged DMs have that number."""

    assignments: Counter = Factory(Counter)
    replies: Counter = Factory(Counter)
    leftovers: list = Factory(list)
    """Wrong replies, repairs, open asks, unfinished Assignments and damage."""

    def is_perfect(self, acknowledged):
        return self == Tally(Counter({1: len(acknowledged)}), Counter({1: len(acknowledged)}))


async def tally(host, acknowledged):
    """Count what an idle Host has for each (bot, sender, id)."""
    rows, said, result = [], [], Tally()
    for bot in await host.bots():
        page = None
        while page is None or page.cursor:
            page = await host.assignments(bot, history=True, limit=200, cursor=page and page.cursor)
            rows += page.items
        result.leftovers += (await host.assignments(bot)).items
    for bot, sender in {dm[:2] for dm in acknowledged}:
        said += await host.read_dm(bot, sender, limit=10_000)
    assignments, replies = Counter(row.root_id for row in rows), Counter(message.reply_to for message in said)
    for *_, id in acknowledged:
        result.assignments[assignments[id]] += 1
        result.replies[replies[id]] += 1
    result.leftovers += [message for message in said if message.reply_to and message.text != "Painted it blue."]
    result.leftovers += await host.repairs() + await host.open_asks()
    for path in host.folder.glob("*.db"):
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY)) as database:
            result.leftovers += [line for (line,) in database.execute("PRAGMA integrity_check") if line != "ok"]
    return result


async def finish(folder, acknowledged):
    """Let one last Host run to rest, with no Human's help."""
    async with open_host(folder) as host:
        await host.idle()
        return await tally(host, acknowledged)
