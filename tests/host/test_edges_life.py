"""A Host among other things: a second Host, other threads, cancellations that repeat, and Ctrl-C."""

import asyncio
import sys
import threading
from contextlib import AsyncExitStack
from contextvars import ContextVar

import pytest

from botharness import Host, LocalEngine, Refused
from botharness.tools import Reply

from ..team import PATIENCE, assignment, orchestrator, refused, texts

# A Trigger runs in the middle of a transaction, which is the worst place for a signal to land.
INTERRUPTED = """
import asyncio, signal, sys
from botharness import Host, LocalEngine, Policy

async def agent(turn): ...

def interrupt(arrival):
    signal.raise_signal(signal.SIGINT)
    signal.raise_signal(signal.SIGINT)

async def main():
    engine = LocalEngine(orchestrator=agent, assignment=agent)
    async with Host.open(sys.argv[1], engine=engine, policy=Policy(triggers=[interrupt])) as host:
        await host.add_bot("ada")
        await host.send_dm("ada", "Cut off", sender="sam")

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    asyncio.run(main())
except KeyboardInterrupt:
    print("interrupted")
"""


async def echo(turn):
    for item in turn.items:
        await turn.call(Reply(to=item.id, text=item.text))


def echoing():
    return LocalEngine(orchestrator=echo, assignment=echo)


async def heard_back(folder, engine, text):
    async with asyncio.timeout(PATIENCE), Host.open(folder, engine=engine) as host:
        await host.add_bot("ada")
        return (await host.wait_reply(await host.send_dm("ada", text, sender="sam"))).text


async def cancel_until_done(task):
    """As anyio does it: again at every await."""
    while task.cancel():
        await asyncio.sleep(0)


def writers():
    return {thread for thread in threading.enumerate() if thread.name == "botharness-writer"}


async def test_two_hosts_on_two_profiles_share_a_loop_and_nothing_else(tmp_path):
    names = ["one", "two"]
    assert await asyncio.gather(*(heard_back(tmp_path / name, echoing(), name) for name in names)) == names


async def test_of_two_hosts_that_open_together_only_one_gets_the_engine(tmp_path):
    engine = echoing()
    async with AsyncExitStack() as stack:
        openings = [stack.enter_async_context(Host.open(tmp_path / name, engine=engine)) for name in "ab"]
        outcomes = await asyncio.gather(*openings, return_exceptions=True)
        assert [outcome.code for outcome in outcomes if isinstance(outcome, Refused)] == ["engine-in-use"]

    assert await heard_back(tmp_path / "c", engine, "Free again") == "Free again"


async def test_agents_see_the_context_in_which_the_host_was_opened(tmp_path):
    tenant = ContextVar("tenant")

    async def agent(turn):
        await turn.call(Reply(to=turn.items[0].id, text=tenant.get("nobody")))

    tenant.set("the application")
    async with Host.open(tmp_path, engine=LocalEngine(orchestrator=agent, assignment=agent)) as host:
        tenant.set("one caller")
        await host.add_bot("ada")
        reply = await host.wait_reply(await host.send_dm("ada", "Whose are you?", sender="sam"))
    assert reply.text == "the application"


async def test_command_from_another_loop_is_refused_and_stores_nothing(team):
    with refused("wrong-loop", "run_coroutine_threadsafe"):
        await asyncio.to_thread(asyncio.run, team.send())

    assert await team.host.read_dm("ada", "sam") == []


async def test_closed_host_stores_no_attachment(team):
    host = team.host
    await team.close()

    with refused("host-closed"):
        await host.send_dm("ada", "Late", sender="sam", attachments=[("late.txt", b"late")])
    assert list(team.folder.glob("attachments/*")) == []


async def test_host_that_is_cancelled_at_every_await_leaves_no_agent_or_writer_behind(tmp_path):
    agents, began, before = [], asyncio.Event(), writers()

    async def agent(turn):
        agents.append(asyncio.current_task())
        began.set()
        await asyncio.Event().wait()

    life = asyncio.create_task(heard_back(tmp_path, LocalEngine(orchestrator=agent, assignment=agent), "Hello"))
    await began.wait()
    own = writers() - before
    await cancel_until_done(life)

    assert [task.done() for task in agents] == [True]
    for thread in own:
        thread.join(PATIENCE)
    assert own and not own & writers()


@pytest.mark.parametrize("lines", range(0, 28, 4))
async def test_host_cancelled_in_the_middle_of_a_round_trip_reopens_and_replies_once(tmp_path, lines):
    engine, reached = LocalEngine(orchestrator=orchestrator, assignment=assignment), asyncio.Event()

    async def live():
        async with Host.open(tmp_path, engine=engine) as host:
            await host.add_bot("ada")
            await host.send_dm("ada", "Paint", sender="sam")
            async for line in host.watch(0):
                if line.seq > lines:
                    reached.set()

    life = asyncio.create_task(live())
    await reached.wait()
    await cancel_until_done(life)

    async with Host.open(tmp_path, engine=engine) as host:
        await host.idle()
        assert texts(await host.read_dm("ada", "sam")) == ["Paint", "Painted it blue."]


async def test_second_ctrl_c_in_a_transaction_ends_the_process_and_stores_none_of_it(tmp_path):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", INTERRUPTED, tmp_path, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), PATIENCE)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()

    assert output.split() == [b"interrupted"]
    async with Host.open(tmp_path, engine=echoing()) as host:
        assert await host.read_dm("ada", "sam") == []
