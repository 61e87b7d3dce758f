"""Forgetting beside a Host that works, beside readers, and from the command line."""

import asyncio
from collections import Counter
from contextlib import closing
from itertools import count

import apsw
import pytest
from click.testing import CliRunner

from botharness import Host, LocalEngine
from botharness.cli import main
from botharness.web.inspector import inspecting

from ..generation_1.kept import command
from ..host.killing import tally
from ..team import Team, assignment, orchestrator, refused
from .traces import NAME, SECRET, assert_gone, found, problems


def open_host(folder):
    return Host.open(folder, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment))


@pytest.mark.parametrize("scope", ["conversation", "shared"])
async def test_everyone_elses_work_is_done_once_while_people_are_forgotten(tmp_path, scope):
    acknowledged, is_over = [], False

    async def keep_sending(sender):
        for number in count():
            acknowledged.append(("ada", sender, id := await host.send_dm("ada", str(number), sender=sender)))
            await host.wait_reply(id)
            if is_over:
                return

    async with open_host(tmp_path) as host:
        await host.add_bot("ada", scope=scope)
        others = asyncio.gather(*(keep_sending(f"p{n}") for n in range(6)))
        for commits in range(15):  # She is forgotten at each stage of a round trip.
            await host.send_dm("ada", SECRET, sender=NAME)
            for _ in range(commits):
                await host.driver.next_commit().wait()
            assert (await host.forget(NAME)).messages == 1
        is_over = True
        await others
        await host.idle()

        assert (result := await tally(host, acknowledged)).is_perfect(acknowledged), result
        assert set(Counter(sender for _, sender, _ in acknowledged)) == {f"p{n}" for n in range(6)}
        assert_gone(tmp_path)


async def test_it_waits_for_a_reader_that_holds_old_pages_and_the_host_goes_on(tmp_path):
    async with open_host(tmp_path) as host:
        await host.add_bot("ada")
        await host.wait_reply(await host.send_dm("ada", SECRET, sender=NAME))
        with closing(apsw.Connection(str(tmp_path / "botharness.db"), apsw.SQLITE_OPEN_READONLY)) as reader, reader:
            reader.pragma("schema_version")
            forgetting = asyncio.create_task(host.forget(NAME))
            for _ in range(5):
                await host.wait_reply(await host.send_dm("ada", "Paint", sender="bob"))
            assert not forgetting.done()
        await forgetting
        assert_gone(tmp_path)


@pytest.mark.parametrize("served", [True, False])
async def test_the_command_reaches_a_served_host_or_holds_the_profile(harness, served):
    team = await Team(harness).open()
    turn = await team.wake(SECRET, sender=NAME)
    await turn.create(SECRET)
    await team.assignment.turn()

    foreseen = await asyncio.to_thread(command, team.folder, "forget", NAME, "--dry-run")
    assert found(team.folder)
    if served:
        async with inspecting(team.host):
            gone = await asyncio.to_thread(command, team.folder, "forget", NAME)
    else:
        assert (await asyncio.to_thread(command, team.folder, "forget", NAME))["code"] == "profile-locked"
        await team.close()
        gone = await asyncio.to_thread(command, team.folder, "forget", NAME)

    assert gone["sessions"] == foreseen["sessions"] and gone["assignments"] == foreseen["assignments"] == 1
    assert_gone(team.folder)
    await team.restart()
    assert await team.heard() == [] and await team.rows() == ()


async def test_the_command_says_what_went_and_what_is_out_of_reach(team):
    await team.send(SECRET, sender=NAME)
    await team.close()

    ran = await asyncio.to_thread(CliRunner().invoke, main, ["forget", NAME, "--profile", str(team.folder)])

    assert "Removed 1 message (1 Source Event in all), 1 conversation" in ran.output and "- Backups" in ran.output


async def test_the_command_says_that_it_knows_nobody_by_a_mistyped_name(team):
    await team.send(SECRET, sender=NAME)
    await team.close()

    ran = await asyncio.to_thread(CliRunner().invoke, main, ["forget", NAME.title(), "--profile", str(team.folder)])

    assert ran.exit_code == 0 and ran.output.startswith("Nobody is known by that name.")


async def test_an_engine_that_fails_leaves_the_forget_to_be_repeated(team, monkeypatch):
    async def fail(*_):
        raise OSError("no room")

    await team.wake(SECRET, sender=NAME)
    with monkeypatch.context() as patch, refused("forget-unfinished"):
        patch.setattr(team.engine.inner, "forget", fail)
        await team.host.forget(NAME)
    assert len(problems(team.folder)) == 1

    await team.host.forget(NAME)

    assert_gone(team.folder)
