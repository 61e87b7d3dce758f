"""A disk that fills up, fails, or loses power."""

import asyncio
import random
from contextlib import suppress
from itertools import count

import apsw
import pytest

from botharness import Refused

from ..host.killing import open_host, tally
from ..team import Team, assignment, kinds, orchestrator, refused, texts


@pytest.fixture
async def team(disk, harness):
    return await Team(harness).open()


@pytest.fixture
async def painters(disk, harness):
    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada")
    return harness


@pytest.mark.parametrize(
    ("error", "operation", "code"),
    [
        (apsw.FullError, "write", "storage-full"),
        (apsw.IOError, "write", "storage-failed"),
        (apsw.IOError, "sync", "storage-failed"),
    ],
)
async def test_failing_disk_fails_the_command_clearly_and_the_host_works_again(team, disk, error, operation, code):
    disk.fail(error, operation=operation)

    with refused(code, "botharness.db") as caught:
        await team.send("Lost")

    assert caught.value.retryable and await team.orchestrator.has_no_turn()
    disk.mend()
    await team.send("Kept")
    assert texts(await team.heard()) == ["Kept"]
    await team.crash()
    assert texts(await team.host.read_dm("ada", "sam")) == ["Kept"]


async def test_tool_call_on_a_full_disk_leaves_no_session_and_holds_no_slot(team, disk):
    await team.host.configure(assignment_limit=1)
    turn = await team.wake()
    await team.pause()
    disk.fail(apsw.FullError, only="botharness.db")

    with refused("storage-full"):
        await turn.create("Lost", continuity_key="shed")

    disk.mend()
    await turn.create("Kept", continuity_key="shed")
    assert [row.purpose for row in await team.rows()] == ["Kept"]


async def end_turn_unrecorded(disk, turn):
    """End a turn while the disk is full, and return once the Host has failed to store that."""
    loop, failed = asyncio.get_running_loop(), asyncio.Event()

    def fault(operation, name):
        if operation == "write" and "botharness.db-wal" in name:
            loop.call_soon_threadsafe(failed.set)
            return apsw.FullError
        return None

    disk.fault = fault
    turn.over.set_result(None)
    await failed.wait()


async def test_turn_that_ends_on_a_full_disk_is_recorded_when_there_is_room_with_no_prompting(team, disk):
    await end_turn_unrecorded(disk, await team.working())

    disk.mend()

    assert kinds((await team.orchestrator.turn()).items) == ["settled"]


async def test_profile_can_be_read_and_a_reply_awaited_while_the_disk_is_full(team, disk):
    work = await team.working("Paint")
    await end_turn_unrecorded(disk, work)

    waiting = asyncio.create_task(team.host.wait_reply(work.items[0].root_id))

    assert texts(await team.host.read_dm("ada", "sam")) == ["Paint"]
    assert (await team.host.repairs(), waiting.done()) == ([], False)
    waiting.cancel()


async def test_host_closes_on_a_full_disk_and_the_next_one_reconciles(team, disk):
    await team.working()
    disk.fail(apsw.FullError, only="-wal")  # Only a Python VFS raises a checkpoint's error on closing.

    await team.close()

    disk.mend()
    await team.restart()
    assert kinds(await team.heard()) == ["interrupted"]


async def test_opening_on_a_full_disk_is_refused_and_works_once_there_is_room(disk, harness):
    disk.fail(apsw.FullError)
    with refused("storage-full"):
        await Team(harness).open()
    disk.mend()
    assert await (await Team(harness).open()).host.bots() == ["ada"]


async def test_full_session_log_is_a_proven_failure_that_keeps_the_ask(team, disk):
    ask = await team.waiting()
    await team.host.set_wake("ada", "notice", "none")
    disk.fail(apsw.FullError, only="sessions.db")
    await team.host.answer(ask.id, "Blue", sender="sam")
    await team.host.idle()

    disk.mend()

    [repair] = await team.host.repairs()
    assert "No room" in repair.text and await team.host.open_asks() == [ask]
    await team.host.retry_repair(repair.id)
    assert texts((await team.assignment.turn()).items) == ["Blue"]


@pytest.mark.parametrize("seed", range(6))
async def test_scattered_io_errors_lose_and_repeat_nothing(painters, disk, seed):
    chance, budget, acknowledged = random.Random(seed), iter(range(2)), []

    def fault(operation, name):
        # Two in all, since a third in a row rightly sends an item to a Human.
        return apsw.IOError if chance.random() < 0.01 and next(budget, None) is not None else None

    disk.fault = fault
    for number in range(6):
        with suppress(Refused):
            acknowledged.append(("ada", "sam", await painters.host.send_dm("ada", f"Shed {number}", sender="sam")))
    while True:
        with suppress(Refused):
            await painters.settle()
            break
    disk.mend()

    # A create that the engine refused may be made afresh. The first Session then stays behind, and never ran.
    result = await tally(painters.host, acknowledged)
    assert [(row.liveness, row.last_run) for row in result.leftovers] == [("error", None)] * len(result.leftovers)
    assert result.replies == {1: len(acknowledged)}
    assert sum(result.assignments.elements()) == len(acknowledged) + len(result.leftovers)


async def test_power_loss_at_any_sync_of_the_first_opening_leaves_a_profile_that_opens(disk, tmp_path):
    for syncs in count():
        left = iter(range(syncs))
        disk.fault = lambda doing, _, left=left: disk.lose_power() if doing == "sync" and next(left, -1) < 0 else None
        async with open_host(tmp_path / str(syncs)):
            pass
        if not disk.is_dead:
            break
        disk.mend()
        disk.regain_power(random.Random(syncs))

        async with open_host(tmp_path / str(syncs)) as host:
            await host.add_bot("ada")
    assert syncs > 4


@pytest.mark.parametrize("seed", range(4))
async def test_power_loss_drops_nothing_that_was_acknowledged(painters, disk, seed):
    chance, acknowledged = random.Random(seed), []

    async def keep_sending(host):
        while True:
            sent = await host.send_dm("ada", "Paint", sender="sam")
            if disk.is_dead:
                return
            acknowledged.append(("ada", "sam", sent))

    for _ in range(3):
        operations = iter(range(chance.randint(50, 500)))
        disk.fault = lambda *_, left=operations: disk.lose_power() if next(left, None) is None else None
        await keep_sending(painters.host)
        await painters.close()
        disk.mend()
        disk.regain_power(chance)
        await painters.restart()
        await painters.settle()

    assert acknowledged and (result := await tally(painters.host, acknowledged)).is_perfect(acknowledged), result
