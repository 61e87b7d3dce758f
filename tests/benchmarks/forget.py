"""Times `forget` for one person among many conversations: `python -m tests.benchmarks.forget`."""

import argparse
import asyncio
import tempfile
from pathlib import Path
from time import perf_counter

from botharness import Host, LocalEngine, Message
from botharness.tools import Reply

from ..forgetting.traces import NAME, SECRET, found

AT_ONCE = 250


async def echo(turn):
    for item in turn.items:
        if isinstance(item, Message):
            await turn.call(Reply(item.id, f"You said: {item.text}"))


def open_host(folder):
    return Host.open(folder, engine=LocalEngine(orchestrator=echo, assignment=echo))


async def round_trip(host, sender, text="What time do you open on Saturdays?"):
    began = perf_counter()
    await host.wait_reply(await host.send_dm("ada", text, sender=sender))
    return perf_counter() - began


async def fill(folder, conversations):
    async with open_host(folder) as host:
        await host.add_bot("ada")
        for start in range(0, conversations, AT_ONCE):
            await asyncio.gather(*(round_trip(host, f"person-{start + n}") for n in range(AT_ONCE)))
        await host.idle()


async def time_forget(host, *, busy):
    for number in range(10):
        await round_trip(host, NAME, f"{SECRET} {number}")
    began = perf_counter()
    await host.forget(NAME, dry_run=True)
    dry, began, waits = perf_counter() - began, perf_counter(), []
    forgetting = asyncio.create_task(host.forget(NAME))
    while busy and not forgetting.done():
        waits.append(await round_trip(host, "person-1"))
    await forgetting
    seconds = perf_counter() - began
    beside = f"; the slowest of {len(waits)} round trips meanwhile took {max(waits):.2f} s" if waits else ""
    print(f"forget: {seconds:.2f} s, dry run {dry:.2f} s; found afterwards: {found(host.folder) or 'nothing'}{beside}")


async def main(folder, conversations, rounds):
    if not (folder / "botharness.db").exists():
        await fill(folder, conversations)
    print(", ".join(f"{path.name} {path.stat().st_size / 1e6:.0f} MB" for path in sorted(folder.glob("*.db"))))
    async with open_host(folder) as host:
        for busy in [False] * rounds + [True] * rounds:
            await time_forget(host, busy=busy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--profile", type=Path, help="A folder to fill and keep, or to use again.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(options.profile or Path(scratch), options.conversations, options.rounds))
