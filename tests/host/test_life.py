"""Closing, watchers, and callers that go away."""

import asyncio
import threading
from contextlib import suppress

import pytest

from botharness import Fact, Host, LocalEngine, Transition
from botharness.tools import Reply

from ..team import Team, kinds, refused, texts
from .killing import open_host


async def test_closing_gives_a_turn_five_seconds_and_then_cancels_it(team):
    work = await team.working()
    began, cancelled_at = team.clock.now(), []
    work.over.add_done_callback(lambda _: cancelled_at.append(team.clock.now()))

    await team.close()

    assert work.over.cancelled() and cancelled_at == [began + 5]


async def test_turn_that_finishes_within_the_grace_is_kept_and_no_new_turn_starts(harness):
    team = Team(harness)
    engine = LocalEngine(orchestrator=team.orchestrator, assignment=team.assignment)
    opening = Host.open(team.folder, engine=engine, clock=team.clock)
    host = await opening.__aenter__()
    await host.add_bot("ada")
    await host.send_dm("ada", "Paint", sender="sam")
    turn = await team.orchestrator.turn()

    closing = asyncio.create_task(opening.__aexit__(None, None, None))
    await turn.create()
    turn.over.set_result(None)
    work = await team.assignment.turn()
    with refused("host-closed"):
        await host.send_dm("ada", "Too late", sender="sam")
    await work.report("completed")
    work.over.set_result(None)
    await closing

    await team.open()
    turn = await team.orchestrator.turn()
    assert (kinds(turn.items), turn.recovery) == (["completed"], False)


async def test_closed_host_refuses_commands_and_queries(team):
    host = team.host
    await team.close()
    for late in (host.send_dm("ada", "Hi", sender="sam"), host.read_dm("ada", "sam"), host.idle()):
        with refused("host-closed"):
            await late


async def test_error_in_the_block_closes_the_host_and_leaves_no_task_or_writer_thread(tmp_path):
    tasks, threads = asyncio.all_tasks(), set(threading.enumerate())
    with pytest.raises(KeyError):
        async with open_host(tmp_path) as host:
            await host.add_bot("ada")
            sent = await host.send_dm("ada", "Paint", sender="sam")
            raise KeyError

    for thread in set(threading.enumerate()) - threads:
        if thread.name.startswith("botharness"):
            thread.join(10)
            assert not thread.is_alive()
    assert asyncio.all_tasks() == tasks
    async with open_host(tmp_path) as host:
        assert (await host.wait_reply(sent)).text == "Painted it blue."


async def test_open_that_is_cancelled_at_any_moment_leaves_the_profile_free(tmp_path):
    async def hold(opened):
        async with open_host(tmp_path):
            opened.set()
            await asyncio.Event().wait()

    for spins in (1, 2, 4, 16, 64, 256, 1024):
        task = asyncio.create_task(hold(asyncio.Event()))
        for _ in range(spins):
            await asyncio.sleep(0)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

        async with open_host(tmp_path) as host:
            await host.add_bot("ada")
            assert await host.bots() == ["ada"]


async def test_watch_gives_facts_and_transitions_from_now_and_resumes_after_a_restart(team):
    await team.finished("Before")
    watch = team.host.watch()
    sent = await team.send("After")

    first = await anext(watch)
    await team.close()
    rest = [line async for line in watch]

    assert (type(first), first.item.id, first.bot, first.root_id) == (Fact, sent, "ada", sent)
    assert {type(line) for line in rest} == {Transition}
    await team.restart()
    resumed = team.host.watch(after=first.seq)
    assert [await anext(resumed) for _ in rest] == rest
    await resumed.aclose()


async def test_watcher_hears_nothing_that_was_not_committed(team):
    watch = team.host.watch()
    team.crash_after(commits=0)
    with refused("host-closed"):
        await team.send()
    await team.close()
    assert [line async for line in watch] == []


async def test_slow_or_failing_watcher_blocks_nothing_and_misses_nothing(team):
    slow, failing = team.host.watch(), team.host.watch()
    await team.send("0")
    first = await anext(slow)
    await anext(failing)
    with pytest.raises(RuntimeError):
        await failing.athrow(RuntimeError())

    await asyncio.gather(*(team.send(str(number)) for number in range(1, 300)))
    await team.close()

    lines = [first, *[line async for line in slow]]
    assert [line.item.text for line in lines if isinstance(line, Fact)] == [str(number) for number in range(300)]


async def test_cancelled_caller_harms_no_other(team):
    turn = await team.wake("Paint")
    sent = turn.items[0].id
    waits = [asyncio.create_task(team.host.wait_reply(sent)) for _ in range(2)]
    await team.pause()
    sends = [asyncio.create_task(team.send(text)) for text in "ABC"]
    await asyncio.sleep(0)

    waits[0].cancel(), sends[1].cancel()

    await asyncio.gather(sends[0], sends[2], turn.call(Reply(sent, "Done")))
    assert (await waits[1]).text == "Done"
    assert {"A", "C"} <= set(texts(await turn.step()))
