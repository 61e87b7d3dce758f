import asyncio
import json
import os
import stat

import pytest

from botharness import Host, LocalEngine
from botharness.operations.backup import backup, restore
from botharness.operations.prune import Retention, prune
from botharness.providers.protocol import SendRefused, SendUnknown
from botharness.store.database import Database
from botharness.testing.harness import Harness
from botharness.tools import Reply

from ..team import Team, assignment, orchestrator, refused, texts
from .stage import Chat, problems, sql


def front_door(folder):
    return Host.open(folder, engine=LocalEngine(orchestrator=orchestrator, assignment=assignment))


@pytest.fixture
async def copy(tmp_path):
    """A team on the profile that a test restores."""
    async with Harness(tmp_path / "restored") as harness:
        yield Team(harness)


async def restore_into(copy, source):
    restore(source, copy.folder, actor="kim")
    return await copy.open()


async def test_backups_under_load_restore_to_consistent_profiles_that_finish_their_work(tmp_path):
    acknowledged, taken = [], []

    async def load(host, human):
        while True:
            acknowledged.append(sent := await host.send_dm("ada", "Paint the shed", sender=human))
            await host.wait_reply(sent)

    async with front_door(tmp_path / "live") as host:
        await host.add_bot("ada")
        await host.configure(assignment_limit=8)
        async with asyncio.TaskGroup() as group:
            loads = [group.create_task(load(host, f"human-{n}")) for n in range(6)]
            for n in range(3):
                await host.wait_reply(await host.send_dm("ada", "Paint the gate", sender="sam"))
                taken.append(list(acknowledged))
                await asyncio.to_thread(backup, host.folder, tmp_path / f"backup-{n}")
            for task in loads:
                task.cancel()
    unfinished = 0
    for n, before in enumerate(taken):
        restore(tmp_path / f"backup-{n}", folder := tmp_path / f"restored-{n}")
        assert problems(folder) == {}
        # The people go in step, so at some moments all their work is with Orchestrators, and none with Assignments.
        for work in ("assignments WHERE active", "admissions WHERE lane IS NOT NULL"):
            unfinished += sql(folder / "botharness.db", f"SELECT count() FROM {work}")[0][0]
        async with front_door(folder) as host:
            await host.resume()
            await host.idle()
            assert [bool(await host.wait_reply(sent)) for sent in before] == [True] * len(before)
            assert await host.repairs() == []
        assert problems(folder) == {}
    assert unfinished, "no backup caught work under way"


async def test_a_backup_holds_spills_attachments_and_session_state(team, copy, tmp_path):
    await team.host.send_dm("ada", "See this", sender="sam", attachments=[("plan.txt", b"north wall")])
    await team.heard()
    work = await team.working()
    work.state["coats"] = 2
    await work.ask(long := "Which? " * 1000)
    await work.end()
    await team.heard()
    backup(team.folder, tmp_path / "backup")

    await restore_into(copy, tmp_path / "backup")
    await copy.host.resume()
    [ask] = await copy.host.open_asks()
    assert (ask.text, ask.locator) == (long, ask.id)
    [file] = (await copy.host.read_dm("ada", "sam"))[0].attachments
    assert await copy.host.read_attachment(file) == b"north wall"
    await copy.host.answer(ask.id, "Blue", sender="sam")
    assert (await copy.assignment.turn()).state == {"coats": 2}


async def test_a_restored_profile_runs_nothing_until_it_is_resumed(team, copy, tmp_path):
    ask = await team.waiting()
    await team.wake("Paint the gate")
    backup(team.folder, tmp_path / "backup")

    await restore_into(copy, tmp_path / "backup")
    await copy.host.answer(ask.id, "Blue", sender="sam")
    await copy.restart()
    assert await copy.orchestrator.has_no_turn() and await copy.assignment.has_no_turn()
    await copy.host.resume(actor="kim")
    assert texts((await copy.orchestrator.turn()).items) == ["Paint the gate"]
    assert texts((await copy.assignment.turn()).items) == ["Blue"]
    assert [entry.action for entry in await copy.host.audit() if entry.actor == "kim"] == ["restore", "configure"]


async def test_a_host_opened_on_the_backup_itself_is_paused_too(team, copy):
    await team.wake()
    backup(team.folder, copy.folder)
    await copy.open()
    assert await copy.orchestrator.has_no_turn()


async def test_a_resumed_copy_does_not_send_what_the_original_may_have_sent(team, chat, copy, tmp_path):
    await chat.say("m1", "Hello")
    turn = await team.orchestrator.turn()
    backup(team.folder, tmp_path / "backup")
    await turn.call(Reply(turn.items[0].id, "Hello, Kim"))
    await turn.end()
    await team.settle()

    await restore_into(copy, tmp_path / "backup")
    far = await Chat().connect(copy.host)
    await copy.host.resume()
    for said, reply in ((None, "Hello, Kim"), ("Are you back?", "I am")):
        if said:
            await far.say("m2", said)
        turn = await copy.orchestrator.turn()
        await turn.call(Reply(turn.items[0].id, reply))
        await turn.end()
    await copy.settle()
    assert (chat.posted, far.posted) == (["Hello, Kim"], ["I am"])
    assert [repair.kind for repair in await copy.host.repairs()] == ["unknown-outcome"]


async def test_a_retry_that_was_approved_in_the_original_is_not_approved_in_the_copy(team, chat, copy, tmp_path):
    chat.outcomes = [SendUnknown("The line dropped."), SendRefused("Busy.", temporary=True, retry_after=60)]
    await chat.say("m1", "Hello")
    turn = await team.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, "Hello, Kim"))
    await turn.end()
    await team.host.retry_repair((await team.host.repairs())[0].id)
    await team.pause()
    assert not chat.outcomes
    backup(team.folder, tmp_path / "backup")

    await restore_into(copy, tmp_path / "backup")
    far = await Chat().connect(copy.host)
    await copy.host.resume()
    await copy.advance(120)
    assert (far.posted, [repair.kind for repair in await copy.host.repairs()]) == ([], ["unknown-outcome"])


@pytest.fixture
async def source(team, tmp_path):
    await team.host.send_dm("ada", "See this", sender="sam", attachments=[("plan.txt", b"north wall")])
    await team.heard()
    backup(team.folder, tmp_path / "backup")
    return tmp_path / "backup"


async def test_copies_are_private_whole_files_and_restoring_leaves_the_backup_as_it_was(source, tmp_path):
    before = {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}
    restore(source, tmp_path / "new")
    assert before == {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}
    assert sorted(name for name in os.listdir(source) if ".db" in name) == ["botharness.db", "sessions.db"]
    for path in (source, *source.rglob("*"), tmp_path / "new", *(tmp_path / "new").rglob("*")):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path


async def test_nothing_is_overwritten(team, source, tmp_path):
    (tmp_path / "file").write_text("mine")
    for taken in (team.folder, source, tmp_path / "file"):
        with refused("destination-exists"):
            restore(source, taken)
    with refused("destination-exists"):
        backup(team.folder, source)
    with refused("inside-profile"):
        backup(team.folder, team.folder / "copy")
    assert (problems(team.folder), (tmp_path / "file").read_text()) == ({}, "mine")
    (tmp_path / "empty").mkdir()
    restore(source, tmp_path / "empty")
    assert problems(tmp_path / "empty") == {}


@pytest.mark.parametrize("pattern", ["botharness.db", "sessions.db", "attachments/*", "backup.json"])
async def test_a_damaged_backup_is_refused_and_leaves_nothing(source, tmp_path, pattern):
    [path] = source.glob(pattern)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with refused("backup-damaged", path.name):
        restore(source, tmp_path / "new")
    assert not (tmp_path / "new").exists()


async def test_a_manifest_names_only_a_profiles_own_files(team, source, tmp_path):
    manifest = json.loads((source / "backup.json").read_text())
    manifest["files"]["../outside"] = "0" * 64
    (source / "backup.json").write_text(json.dumps(manifest))
    with refused("backup-damaged", "manifest"):
        restore(source, tmp_path / "new")
    with refused("not-a-backup"):
        restore(team.folder, tmp_path / "new")


async def test_a_lost_attachment_is_reported_and_does_not_stop_a_backup(team, source, tmp_path):
    [path] = (team.folder / "attachments").iterdir()
    path.unlink()
    assert backup(team.folder, tmp_path / "second").missing == (path.name,)


async def test_a_prune_during_a_backup_takes_no_session_log_out_of_it(team, tmp_path, monkeypatch):
    session = await team.finished()
    await team.advance(60)
    await team.send("Good morning")
    await team.heard()
    loop, copy_to, pruned = asyncio.get_running_loop(), Database.copy_to, []

    def copy_and_prune(database, path):
        copy_to(database, path)
        everything = prune(team.host, Retention(older_than=0, finished_assignments=True))
        pruned.append(asyncio.run_coroutine_threadsafe(everything, loop).result().assignments)

    monkeypatch.setattr(Database, "copy_to", copy_and_prune)
    await asyncio.to_thread(backup, team.folder, tmp_path / "backup")
    assert pruned == [1, 0]
    assert sql(tmp_path / "backup/sessions.db", "SELECT 1 FROM log WHERE session = ?", (session,))
    assert problems(tmp_path / "backup") == {}


async def test_paths_may_begin_with_a_tilde_and_may_not_be_empty(team, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    backup(team.folder, "~/backup")
    restore("~/backup", "~/new")
    assert problems("~/new") == problems(tmp_path / "new") == {}
    with refused("invalid-arguments", "profile"):
        restore("~/backup", "")
