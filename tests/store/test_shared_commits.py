"""Work that shares a commit shares neither its faults nor a frozen event loop."""

import asyncio
import subprocess
import sys
import threading
from contextlib import closing

import apsw
import pytest

from botharness.tools import InboxRead, Reply

from ..team import PATIENCE, refused, texts

# The commit is held up until the Host has closed, or for half a second if the Host rightly waits for it.
INTERRUPTED = """
import asyncio, signal, sys, threading
import apsw
from botharness import Host, LocalEngine

armed, closed, seen = threading.Event(), threading.Event(), []

async def agent(turn): ...

def on_commit():
    if armed.is_set():
        armed.clear()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        closed.wait(0.5)
        seen.append("committed")
    return False

def interrupt(*_):
    raise KeyboardInterrupt

async def main():
    async with Host.open(sys.argv[1], engine=LocalEngine(orchestrator=agent, assignment=agent)) as host:
        for name in "abcde":
            await host.add_bot(name)
        armed.set()
        await host.add_bot("ada")

apsw.connection_hooks.append(lambda connection: connection.set_commit_hook(on_commit))
signal.signal(signal.SIGINT, interrupt)
try:
    asyncio.run(main())
except KeyboardInterrupt:
    print(*seen, "closed")
closed.set()
"""


async def test_write_that_sqlite_rejects_fails_only_the_command_that_made_it(team):
    with closing(apsw.Connection(str(team.folder / "botharness.db"))) as database:
        database.set_busy_timeout(5000)
        await asyncio.to_thread(
            database.execute,
            "CREATE TRIGGER picky BEFORE INSERT ON events WHEN new.text = 'Bad' BEGIN SELECT RAISE(ABORT, 'No'); END",
        )

    first, bad, last = await asyncio.gather(*map(team.send, ["First", "Bad", "Last"]), return_exceptions=True)

    assert isinstance(bad, apsw.ConstraintError)
    assert [(item.id, item.text) for item in await team.heard()] == [(first, "First"), (last, "Last")]
    assert texts(await team.host.read_dm("ada", "sam")) == ["First", "Last"]


async def test_quick_disk_that_stalls_leaves_the_loop_running_and_acknowledges_nothing(disk, team):
    loop, stalled, recovered = asyncio.get_running_loop(), asyncio.Event(), threading.Event()
    for _ in range(20):
        await team.host.configure(assignment_limit=2)

    def stall(operation, name):
        if operation == "sync" and not recovered.is_set():
            loop.call_soon_threadsafe(stalled.set)
            assert recovered.wait(PATIENCE)

    disk.fault = stall
    sending = asyncio.create_task(team.send("Slow"))
    await stalled.wait()
    for _ in range(100):
        await asyncio.sleep(0)

    assert not sending.done()
    recovered.set()
    await sending
    assert texts(await team.heard()) == ["Slow"]


@pytest.mark.parametrize("tool", [InboxRead, lambda id: Reply(id, "Hello")], ids=["read", "reply"])
async def test_item_whose_id_was_guessed_too_early_can_be_used_once_it_comes(team, tool):
    turn = await team.wake()
    for number in range(int(turn.items[0].id[1:]) + 1, 20):
        with refused("not-found"):
            await turn.call(tool(f"e{number}"))

    sent = await team.send("Second")

    assert int(sent[1:]) < 20 and await turn.call(tool(sent))


def test_interrupt_during_a_commit_closes_the_host_only_once_that_is_done(tmp_path):
    ran = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, tmp_path], capture_output=True, text=True, timeout=PATIENCE
    )

    assert (ran.stdout, ran.stderr) == ("committed closed\n", "")
