"""The runtime at usual size and far beyond: `python -m tests.benchmarks.scale [CASE ...] [--size 0.1]`.

Each case runs in a process of its own, on a fresh profile, and prints what it measured. Linux only.
"""

import argparse
import asyncio
import gc
import logging
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from statistics import median

import apsw

from botharness import Ask, Host, LocalEngine, Message, Notice, Report
from botharness.tools import CreateAssignment, InboxList, Reply, ReportToOrchestrator, SendAssignmentRequest

from . import profiles

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


async def orchestrator(turn):
    for item in turn.items:
        match item:
            case Message():
                await turn.call(CreateAssignment(purpose=item.text, cause=item.id))
            case Ask(text="Which colour?"):
                await turn.call(SendAssignmentRequest(session_id=item.session_id, text="blue", answer_to=item.id))
            case Report(state="completed") | Notice():
                await turn.call(Reply(to=item.root_id, text=item.text))


async def assignment(turn):
    if turn.items[-1].answer_to is None:
        question = "For a Human" if turn.purpose == "Wait" else "Which colour?"
        await turn.call(ReportToOrchestrator(state="blocked", summary=question, expects_reply=True))
    else:
        await turn.call(ReportToOrchestrator(state="completed", summary=turn.purpose))


@asynccontextmanager
async def opened(folder, bots=1, *, limit=32, orchestrator=orchestrator, assignment=assignment):
    async with Host.open(folder, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment)) as host:
        await host.configure(assignment_limit=limit)
        await asyncio.gather(*(host.add_bot(f"bot{n}") for n in range(bots)))
        yield host


async def trip(host, bot="bot0", text="Paint the shed"):
    assert (await host.wait_reply(await host.send_dm(bot, text, sender="sam"))).text == text


async def trips(host, bots, each):
    async def one(bot):
        for _ in range(each):
            await trip(host, bot)

    await asyncio.gather(*(one(f"bot{n}") for n in range(bots)))


async def ms(work):
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def typical(work, times):
    return median([await ms(work()) for _ in range(times)])


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@case
async def history(folder, size):
    """A round trip, and opening the Host, with a million stored events and with a thousand."""
    sizes = {"small": 1000, "large": int(1_000_000 * size)}
    for name, events in sizes.items():
        await asyncio.to_thread(profiles.build, folder / name, events=events, open_asks=0)
    os.sync()
    trip_ms, open_ms = {name: [] for name in sizes}, {name: [] for name in sizes}
    for _ in range(9):
        for name in sizes:
            began = time.perf_counter()
            async with opened(folder / name) as host:
                open_ms[name].append((time.perf_counter() - began) * 1000)
                trip_ms[name].append(await typical(lambda: trip(host), 200))
    for name, events in sizes.items():
        print(f"{events:>9,} events: round trip {median(trip_ms[name]):.2f} ms, open {median(open_ms[name]):.1f} ms")


@case
async def waiting(folder, size):
    """100,000 waiting Assignments over 1,000 bots: memory, idle CPU, and an answer."""
    bots = int(1000 * size)

    async def answer(host, ask):
        await host.answer(ask.id, "blue", sender="sam")
        await host.wait_reply(ask.root_id)

    async def leave_waiting(host, bot, count):
        for _ in range(count):
            await host.send_dm(bot, "Wait", sender="sam")

    async with opened(folder, bots) as host:
        alone = []
        for _ in range(200):
            await leave_waiting(host, "bot0", 1)
            await host.idle()
            alone.append(await ms(answer(host, *await host.open_asks())))
        for first in range(0, bots, 10):
            await asyncio.gather(*(leave_waiting(host, f"bot{n}", 100) for n in range(first, min(first + 10, bots))))
            await host.idle()
        megabytes, cpu = resident_mb(), time.process_time()
        await asyncio.sleep(5)
        cpu = time.process_time() - cpu
        sample = [(await host.open_asks(f"bot{n}"))[50] for n in random.Random(0).sample(range(bots), min(bots, 200))]
        among = [await ms(answer(host, ask)) for ask in sample]
        count = len(await host.open_asks()) + len(sample)
    print(f"{count:,} waiting: {megabytes:.0f} MB resident, {cpu * 1000:.1f} ms of CPU in 5 idle s")
    print(f"an answer, to its reply: {median(among):.2f} ms; with one waiting {median(alone):.2f} ms")


@case
async def backlog(folder, size):
    """Progress reports and messages that pile up behind one busy Orchestrator, and then are served."""
    for count in (int(1000 * size), int(10_000 * size)):
        for kind in ("progress reports", "messages, each answered", "messages, each an Assignment at limit 3"):
            took = await ms(_pile_up(folder / f"{kind}{count}", kind, count))
            print(f"{count:>6,} {kind}: {took / 1000:.2f} s, {took / count:.3f} ms each")


async def _pile_up(folder, kind, count):
    free = asyncio.Event()

    async def busy(turn):
        for item in turn.items:
            if kind == "progress reports" and isinstance(item, Message):
                await turn.call(CreateAssignment(purpose="Count"))
            await free.wait()
            if kind == "messages, each answered":
                await turn.call(Reply(to=item.id, text="Done"))
        if "Assignment" in kind:
            await orchestrator(turn)

    async def counting(turn):
        for n in range(count):
            await turn.call(ReportToOrchestrator(state="progress", summary=f"Step {n}"))
        free.set()

    agents = {"orchestrator": busy, "assignment": counting if kind == "progress reports" else assignment}
    async with opened(folder, limit=3, **agents) as host:
        if kind == "progress reports":
            await host.send_dm("bot0", "Count", sender="sam")
        else:
            sent = await asyncio.gather(*(host.send_dm("bot0", f"Task {n}", sender="sam") for n in range(count)))
            free.set()
            await host.wait_reply(sent[-1])
        await host.idle()
        assert not await host.repairs()


@case
async def default_limit(folder, size):
    """More work than slots: bots that compete for 3, and one message that asks for many."""
    for bots in (3, 32):
        async with opened(folder / str(bots), bots, limit=3) as host:
            each = max(int(1000 * size) // bots, 1)
            print(f"{bots:>2} bots: {bots * each * 1000 / await ms(trips(host, bots, each)):.0f} round trips a second")

    async def fan_out(turn):
        for item in turn.items:
            for n in range(int(item.text)) if isinstance(item, Message) else ():
                await turn.call(CreateAssignment(purpose=f"Part {n}", cause=item.id))

    async def finish(turn):
        await turn.call(ReportToOrchestrator(state="completed", summary=turn.purpose))

    for parts in (20, 200):
        async with opened(folder / f"parts{parts}", limit=3, orchestrator=fan_out, assignment=finish) as host:
            await host.send_dm("bot0", str(parts), sender="sam")
            took = await ms(host.idle())
            assert len((await host.assignments("bot0", history=True, limit=200)).items) == parts
        print(f"{parts:>3} creates for one message: {took:.0f} ms")


@case
async def observed(folder, size):
    """Round trips a second with 32 bots: unobserved, with logging at INFO, and with OpenTelemetry's SDK too."""
    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider

    async def measure(name):
        async with opened(folder / name, 32) as host:
            each = max(int(60 * size), 1)
            print(f"{name}: {each * 32_000 / await ms(trips(host, 32, each)):.0f}")

    await measure("unobserved")
    logging.basicConfig(level=logging.INFO, filename=folder / "log")
    await measure("logged")
    trace.set_tracer_provider(TracerProvider())
    metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()]))
    await measure("traced")


@case
async def pages(folder, size):
    """The first and the last pages of a long Directory, Inbox and Channel."""
    count, times = int(100_000 * size), {}

    async def walk(name, read):
        times[name], cursor = [], None
        while True:
            began = time.perf_counter()
            cursor = (await read(cursor)).cursor
            times[name].append((time.perf_counter() - began) * 1000)
            if cursor is None:
                return

    async def listing(turn):
        await walk("Inbox", lambda cursor: turn.call(InboxList(limit=50, cursor=cursor)))

    await asyncio.to_thread(profiles.build, folder, assignments=count, open_asks=0)
    async with opened(folder, orchestrator=listing) as host:
        fullest = max([(len((await host.assignments(bot, history=True)).items), bot) for bot in await host.bots()])[1]
        await walk("Directory", lambda cursor: host.assignments(fullest, history=True, cursor=cursor))
        await host.add_channel("ops", humans=["sam"])
        await host.set_scope("bot0", "shared")  # So that the turn of a DM lists the system events.
        await host.set_wake("bot0", "system", "none")
        for _ in range(count // 1000):
            await asyncio.gather(*(host.post("ops", "Hello", sender="sam") for _ in range(1000)))
            await asyncio.gather(*(host.emit("clock", "Tick", bots=["bot0"]) for _ in range(1000)))
        await walk("Channel", lambda cursor: host.read_channel("ops", limit=50, cursor=cursor))
        await host.send_dm("bot0", "List", sender="sam")
        await host.idle()
    for name, each in times.items():
        print(f"{name}, {len(each):,} pages of 50: first {median(each[:9]):.2f} ms, last {median(each[-10:-1]):.2f} ms")


@case
async def soak(folder, size):
    """100,000 round trips beside a watcher and another process's reads."""
    reads = "import apsw, sys, time\nc = apsw.Connection(sys.argv[1], apsw.SQLITE_OPEN_READONLY)\n"
    reads += "while True:\n c.execute('SELECT * FROM journal ORDER BY seq DESC LIMIT 1000').fetchall(); time.sleep(.02)"

    async def watch(host):
        async for _ in host.watch():
            pass

    async with opened(folder, 32) as host:
        watcher = asyncio.create_task(watch(host))
        with subprocess.Popen([sys.executable, "-c", reads, folder / "botharness.db"]) as reader:
            try:
                each = max(int(100_000 * size) // 160, 1)
                for fifth in range(1, 6):
                    took = await ms(trips(host, 32, each))
                    await host.idle()
                    gc.collect()
                    print(
                        f"{fifth * each * 32:>7,} round trips: {each * 32_000 / took:.0f} a second,"
                        f" {resident_mb():.0f} MB, {len(asyncio.all_tasks())} tasks,"
                        f" {len(os.listdir('/proc/self/fd'))} files,"
                        f" WAL {(folder / 'botharness.db-wal').stat().st_size / 1e6:.1f} MB"
                    )
                assert reader.poll() is None
            finally:
                reader.kill()
        watcher.cancel()


class _SlowDisk(apsw.VFS):
    def __init__(self):
        super().__init__("slow", "unix", makedefault=True)

    def xOpen(self, name, flags):
        return _SlowFile("unix", name, flags)


class _SlowFile(apsw.VFSFile):
    def xSync(self, flags):
        time.sleep(0.02)
        super().xSync(flags)


@case
async def slow_disk(folder, size):
    """A disk whose fsync takes 20 ms: how late a 1 ms timer is, and throughput by the number of bots."""
    disk = _SlowDisk()
    for bots in (1, 8, 32):
        late = []

        async def tick(late=late):
            while True:
                late.append(await ms(asyncio.sleep(0.001)) - 1)

        async with opened(folder / str(bots), bots) as host:
            ticker, each = asyncio.create_task(tick()), max(int(20 * size), 2)
            took = await ms(trips(host, bots, each))
            ticker.cancel()
        late.sort()
        p99 = late[int(len(late) * 0.99)]
        print(
            f"{bots:>2} bots: {bots * each * 1000 / took:.1f} a second; stall p99 {p99:.1f} ms, worst {late[-1]:.1f} ms"
        )
    disk.unregister()


@case
async def texts(folder, size):
    """A round trip whose message, purpose, report and reply are all this long."""
    async with opened(folder) as host:
        for unit in ("paint ", "油漆"):
            for length in (1000, 100_000, 1_000_000):
                text = unit * (length // len(unit.encode()))
                took = await typical(lambda text=text: trip(host, text=text), 9)
                print(f"{length:>9,} bytes of {unit!r}: {took:.1f} ms")


@case
async def start(folder, size):
    """Start-up with bytecode cached, less the interpreter's own."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}

    async def run(*arguments):
        subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)

    bare = await typical(lambda: run("-c", "pass"), 15)
    for code in ("import botharness", "from botharness import Host, LocalEngine"):
        print(f"{code}: {await typical(lambda code=code: run('-c', code), 15) - bare:.0f} ms")
    took = await typical(lambda: run("-m", "botharness", "--help"), 15)
    print(f"botharness --help, interpreter included: {took:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--size", type=float, default=1.0, help="a share of the full size")
    options = parser.parse_args()
    if len(options.cases) == 1:
        print(f"## {options.cases[0]}: {CASES[options.cases[0]].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
            asyncio.run(CASES[options.cases[0]](Path(folder), options.size))
    else:
        for name in options.cases or CASES:
            subprocess.run([sys.executable, "-m", __spec__.name, name, "--size", str(options.size)], check=True)


if __name__ == "__main__":
    main()
