"""Worker processes, Hosts and the server, killed and frozen in the middle of a turn."""

import asyncio
import multiprocessing
import shutil
import signal
from contextlib import AsyncExitStack

import pytest
from temporalio.client import Client

from botharness import Host
from botharness.testing.clock import VirtualClock
from tests.programs import require
from tests.team import refused

from .agents import note
from .cluster import Server, engine_at, eventually
from .conftest import Site

TIMEOUT = 4


class Diary:
    """What a `hold` Assignment notes: its process id, and then `cancelled` or `resumed`."""

    def __init__(self, folder):
        self.path = folder / "diary"
        self.path.touch()
        self.request = f"hold {self.path}"

    async def words(self, at_least=0):
        async def is_long_enough():
            return len(self.path.read_text().split()) >= at_least

        await eventually(is_long_enough)
        return self.path.read_text().split()

    async def pid(self):
        return int((await self.words(1))[0])


@pytest.fixture
def diary(tmp_path):
    return Diary(tmp_path)


async def outcome(host, sent):
    """The kinds of the notices that came first, and the process id and turn count in the report."""
    notices, replies = [], host.replies(sent)
    while not (text := (await anext(replies)).text)[0].isdigit():
        notices.append(text)
    return notices, *map(int, text.split())


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM], ids=lambda blow: blow.name)
async def test_session_of_a_lost_worker_is_interrupted_and_resumes_on_the_other(site, diary, blow):
    site.processes.start(count=2)
    host = await site.open(timeout=TIMEOUT)
    sent = await host.send_dm("ada", diary.request, sender="sam")
    lost = site.processes.by_pid[await diary.pid()]
    lost.send_signal(blow)
    (other,) = site.processes.by_pid.keys() - {lost.pid}
    assert await outcome(host, sent) == (["interrupted"], other, 2)
    assert await asyncio.to_thread(lost.wait) == (0 if blow == signal.SIGTERM else -blow)
    assert (await diary.words())[1:] == (["cancelled", "resumed"] if blow == signal.SIGTERM else ["resumed"])


async def test_frozen_worker_that_wakes_late_changes_nothing(site, diary):
    site.work(only="orchestrator")
    frozen = site.processes.start("--only", "assignment")
    host = await site.open(timeout=TIMEOUT)
    sent = await host.send_dm("ada", diary.request, sender="sam")
    await diary.pid()
    frozen.send_signal(signal.SIGSTOP)
    other = site.processes.start("--only", "assignment")
    assert await outcome(host, sent) == (["interrupted"], other.pid, 2)
    note(diary.path, "go")
    frozen.send_signal(signal.SIGCONT)
    frozen.terminate()
    await asyncio.to_thread(frozen.wait)
    await host.idle()
    assert len(await host.read_dm("ada", "sam")) == 3


async def test_agent_that_computes_keeps_its_heartbeat_and_a_full_worker_is_waited_for(site):
    site.work(only="orchestrator")
    worker = site.processes.start("--only", "assignment", "--max-assignments", "1")
    async with site.opening("warm-up") as host:
        await host.add_bot("ada")
        await outcome(host, await host.send_dm("ada", "compute 0", sender="sam"))
    host = await site.open(timeout=TIMEOUT, worker_wait=TIMEOUT)
    sent = [await host.send_dm("ada", f"compute {seconds}", sender="sam") for seconds in (TIMEOUT * 1.5, 0)]
    assert [await outcome(host, each) for each in sent] == [([], worker.pid, 1)] * 2


async def test_stop_cancels_the_turn_on_its_worker(site, diary):
    site.work()
    host = await site.open(clock=(clock := VirtualClock()))
    sent = await host.send_dm("ada", diary.request, sender="sam")
    await diary.pid()
    (row,) = (await host.assignments("ada")).items
    await host.stop_assignment(row.session_id)

    async def grace_has_passed():
        clock.advance(1)
        return "cancelled" in await diary.words()

    await eventually(grace_has_passed)
    assert (await host.wait_reply(sent)).text == "stopped"
    assert (await diary.words())[1:] == ["cancelled"]


def doomed_host(folder, address, task_queue, request):
    async def live():
        async with Host.open(folder, engine=engine_at(address, task_queue=task_queue, timeout=TIMEOUT)) as host:
            await host.add_bot("ada")
            await host.send_dm("ada", request, sender="sam")
            await asyncio.Future()

    asyncio.run(live())


async def test_turn_of_a_killed_host_stops_before_its_session_resumes(site, diary):
    site.processes.start(count=2)
    arguments = (site.folder / "profile", site.address, site.task_queue, diary.request)
    doomed = multiprocessing.get_context("spawn").Process(target=doomed_host, args=arguments)
    doomed.start()
    try:
        await diary.pid()
    finally:
        doomed.kill()
        doomed.join()
    host = await site.open(timeout=TIMEOUT)
    sent = (await host.read_dm("ada", "sam"))[0].id
    notices, _, turns = await outcome(host, sent)
    assert (notices, turns) == (["interrupted"], 2)
    assert (await diary.words())[1:] == ["cancelled", "resumed"]


async def test_restored_copy_runs_beside_its_original_and_leaves_its_turn_alone(site, diary):
    site.work()
    original = await site.open(timeout=TIMEOUT)
    sent = await original.send_dm("ada", diary.request, sender="sam")
    await diary.pid()
    await original.bots()
    shutil.copytree(site.folder / "profile", site.folder / "copy")
    copy = await site.open("copy", timeout=TIMEOUT)
    notices, _, turns = await outcome(copy, sent)
    assert (notices, turns) == (["interrupted"], 2)
    note(diary.path, "go")
    notices, _, turns = await outcome(original, sent)
    assert (notices, turns) == ([], 1)
    assert "cancelled" not in await diary.words()


async def test_message_fails_aloud_when_there_is_no_worker_and_can_be_retried(site, harness):
    host = await harness.open(engine=lambda: engine_at(site.address, task_queue=site.task_queue, worker_wait=3))
    await host.add_bot("ada")
    sent = await host.send_dm("ada", "compute 0", sender="sam")
    await harness.settle()
    with refused("needs-repair"):
        await host.wait_reply(sent)
    (repair,) = await host.repairs()
    assert "no-worker" in str(repair) and site.task_queue in str(repair)
    site.work()
    await host.retry_repair(repair.id)
    assert (await outcome(host, sent))[0] == []


@pytest.fixture
async def own_server(tmp_path):
    """A site on a server that a test may kill."""
    async with AsyncExitStack() as stack:
        server = stack.enter_context(Server(require("temporal"), database=tmp_path / "temporal.db"))
        yield server, Site(server.address, await Client.connect(server.address), tmp_path, stack)


async def test_turn_rides_out_a_short_restart_of_the_server(own_server, diary):
    server, site = own_server
    site.processes.start(count=2)
    host = await site.open(timeout=60)
    sent = await host.send_dm("ada", diary.request, sender="sam")
    pid = await diary.pid()
    server.kill()
    note(diary.path, "go")
    during = await host.send_dm("ada", "compute 0", sender="sam")
    await asyncio.to_thread(server.start)
    assert await outcome(host, sent) == ([], pid, 1)
    assert (await outcome(host, during))[0] == []


async def test_long_outage_of_the_server_stops_the_turn_and_the_session_resumes_after_it(own_server, diary):
    server, site = own_server
    site.processes.start(count=2)
    host = await site.open(timeout=TIMEOUT)
    sent = await host.send_dm("ada", diary.request, sender="sam")
    await diary.pid()
    server.kill()
    assert (await diary.words(2))[1] == "cancelled"
    await asyncio.to_thread(server.start)
    notices, _, turns = await outcome(host, sent)
    assert (notices, turns) == (["interrupted"], 2)


async def test_host_and_worker_close_while_the_server_is_down(own_server, diary):
    server, site = own_server
    worker = site.processes.start()
    async with site.opening(timeout=TIMEOUT) as host:
        await host.add_bot("ada")
        await host.send_dm("ada", diary.request, sender="sam")
        await diary.pid()
        server.kill()
        worker.terminate()
    assert await asyncio.to_thread(worker.wait) == 0
    assert (await diary.words())[1:] == ["cancelled"]
