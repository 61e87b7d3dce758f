"""A person's own conversations and work go, and leave no byte behind."""

import asyncio

import pytest
from attrs import evolve

from botharness import Forgotten
from botharness.operations import listings
from botharness.operations.access import reading
from botharness.operations.prune import Retention, prune
from botharness.tools import Reply
from botharness.tools.memory import MemoryWrite

from ..team import Team, assignment, orchestrator, refused, texts
from .traces import NAME, SECRET, assert_gone, found


@pytest.mark.parametrize("scope", ["conversation", "shared"])
async def test_finished_work_goes_and_other_peoples_stays(harness, scope):
    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada", scope=scope)
    for sender, text in ("bob", "Paint the shed"), (NAME, f"Paint {SECRET}"):
        await host.wait_reply(await host.send_dm("ada", text, sender=sender, idempotency_key=text))
    await host.idle()
    bobs = await host.read_dm("ada", "bob")
    assert found(host.folder)

    foreseen = await host.forget(NAME, dry_run=True)
    assert found(host.folder)
    gone = await host.forget(NAME)

    assert gone == foreseen and (gone.messages, gone.conversations, gone.assignments) == (1, 1, 1)
    assert_gone(host.folder)
    assert await host.read_dm("ada", NAME) == [] and await host.read_dm("ada", "bob") == bobs
    assert [row.purpose for row in (await host.assignments("ada", history=True)).items] == ["Paint the shed"]
    assert await host.forget(NAME) == Forgotten()
    await host.wait_reply(await host.send_dm("ada", "Again", sender="bob"))


async def test_an_unknown_sender_changes_nothing(team):
    await team.finished()
    await team.host.renew_orchestrator("ada")
    await team.host.add_channel("general", humans=["sam smith"])
    await team.host.set_scope("ada", "shared")
    with refused("not-found"):
        await team.host.stop_assignment("s999")
    before = await team.host.audit(), await team.journal()

    for sender in "nobody", "ada", "desk:sam", "general", "smith", "shared", "application", "Assignment":
        assert await team.host.forget(sender) == await team.host.forget(sender, dry_run=True) == Forgotten()

    assert (await team.host.audit(), await team.journal()) == before


@pytest.mark.parametrize("arguments", [{"sender": " "}, {"sender": None}, {"sender": "sam", "dry_run": "no"}])
async def test_wrong_arguments_are_refused(team, arguments):
    with refused("invalid-arguments"):
        await team.host.forget(**arguments)


async def test_running_work_ends_and_whoever_waits_is_told(team):
    turn = await team.wake(SECRET, sender=NAME)
    await turn.create(SECRET, continuity_key=NAME)
    work = await team.assignment.turn()
    work.state["note"] = SECRET
    await work.step()
    waiting = asyncio.create_task(team.host.wait_reply(await team.send(f"{SECRET}?", sender=NAME)))
    await team.pause()

    await team.host.forget(NAME)

    with refused("not-found"):
        await waiting
    await team.settle()
    assert turn.over.cancelled() and work.over.cancelled()
    assert await team.heard() == [] and await team.rows() == ()
    assert_gone(team.folder)


async def test_a_request_on_its_way_to_the_engine_is_wiped_after_it_arrives(team):
    turn, hold = await team.wake(SECRET, sender=NAME), team.engine.hold_next()
    await turn.create(SECRET)
    await hold.reached()

    forgetting = asyncio.create_task(team.host.forget(NAME))
    await team.pause()
    hold.release()
    await forgetting

    assert await team.rows() == ()
    assert_gone(team.folder)


async def test_repairs_and_refusals_go(team):
    turn = await team.wake(SECRET, sender=NAME)
    with refused("not-found"):
        await turn.call(Reply(to=SECRET, text="?"))
    with refused("not-found"):
        await team.host.send_dm(SECRET, "Hello", sender=NAME)
    for seconds in 1, 5, 0:
        await turn.fail(RuntimeError(f"cannot {SECRET}"))
        await team.advance(seconds)
        turn = seconds and await team.orchestrator.turn()
    assert await team.host.repairs()

    await team.host.forget(NAME, actor=NAME)

    assert await team.host.repairs() == []
    assert [line.code for line in await team.host.audit()] == ["not-found", "not-found", None]
    assert_gone(team.folder)


async def test_a_redelivery_stays_dropped_and_a_new_message_starts_afresh(team):
    def send():
        return team.host.send_dm("ada", SECRET, sender=NAME, idempotency_key=NAME, attachments={"a": SECRET.encode()})

    id = await send()
    old = await team.orchestrator.turn()
    old.state["seen"] = True
    await old.end()
    await team.host.forget(NAME)
    await team.restart()

    assert await send() == id
    assert await team.orchestrator.has_no_turn()
    assert_gone(team.folder)
    new = await team.wake("Hello again", sender=NAME)
    assert new.state == {} and new.session.scope != old.session.scope
    await new.end()
    assert (await team.host.forget(NAME)).conversations == 1
    with reading(team.folder) as kernel:
        assert [each.kind for each in listings.conversations(kernel).items] == ["system"]


async def test_an_attachment_stays_only_if_someone_else_sent_it_too(team):
    await team.host.send_dm("ada", "Look", sender="bob", attachments={"menu": b"soup"})
    await team.host.send_dm("ada", "Look", sender=NAME, attachments={f"{NAME}.txt": SECRET.encode(), "m": b"soup"})

    assert (await team.host.forget(NAME, dry_run=True)).attachments == (await team.host.forget(NAME)).attachments == 1

    [message] = await team.host.read_dm("ada", "bob")
    assert await team.host.read_attachment(message.attachments[0]) == b"soup"
    assert_gone(team.folder)


async def test_their_memory_folder_goes_and_git_history_is_reported(team, tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    await team.host.attach_memory("ada", folder)
    for sender, text in (NAME, SECRET), ("bob", "sheds"):
        turn = await team.wake(sender=sender)
        await turn.call(MemoryWrite("likes.md", text))
        await turn.end()

    foreseen, gone = await team.host.forget(NAME, dry_run=True), await team.host.forget(NAME)

    assert gone == foreseen and gone.memory_files == 1 and any("Git history" in place for place in gone.unreached)
    assert ["sheds" in path.read_text("utf-8") for path in folder.rglob("likes.md")] == [True]
    assert_gone(team.folder)


async def test_a_grant_for_their_conversation_ends(team, tmp_path_factory):
    folder = tmp_path_factory.mktemp(NAME)
    await team.host.grant_workspace("ada", folder, conversation=f"human:{NAME}")

    gone = await team.host.forget(NAME)

    assert await team.host.workspaces("ada") == () and any(str(folder) in place for place in gone.unreached)
    assert_gone(team.folder)


async def test_a_log_is_wiped_though_its_events_were_pruned(team):
    await team.host.set_scope("ada", "shared")
    await team.host.add_channel("general", bots=["ada"], humans=[NAME])
    await team.host.post("general", SECRET, sender=NAME, mentions=["ada"], idempotency_key="k")
    await team.heard()
    await team.host.leave_channel("general", humans=[NAME])
    await team.advance(10)
    await (await team.wake("Hello", sender="bob")).end()
    assert (await prune(team.host, Retention(older_than=5))).stories == 1

    gone = await team.host.forget(NAME)

    assert evolve(gone, sessions=(), unreached=()) == Forgotten() and len(gone.sessions) == 1
    assert_gone(team.folder)
    assert texts(await team.host.read_dm("ada", "bob")) == ["Hello"]


async def test_no_stale_copy_is_left_in_a_database_that_has_split_its_pages(harness):
    async def echo(turn):
        turn.state["said"] = texts(turn.items)

    host = await harness.open(orchestrator=echo, assignment=echo)
    await host.add_bot("ada")
    senders = [f"{'z' * (n % 3)}{n * 7919 % 1000}" for n in range(600)]
    await asyncio.gather(*(host.send_dm("ada", SECRET if s == NAME else s, sender=s) for s in [NAME, *senders, NAME]))
    await host.idle()

    await host.forget(NAME)

    assert_gone(host.folder)


async def test_a_watcher_misses_nothing_that_follows(harness):
    team = await Team(harness).open()
    await (await team.wake(SECRET, sender=NAME)).end()
    last = (await team.journal())[-1].seq

    await team.host.forget(NAME)
    await team.send("Hello", sender="bob")

    said = [line.item.text for line in await team.journal() if line.seq > last and hasattr(line, "item")]
    assert said == ["A person was forgotten.", "Hello"]


async def test_someone_whom_only_the_audit_trail_knows_is_forgotten(team):
    await team.host.add_channel("general", humans=[NAME, "bob"])
    await team.host.leave_channel("general", humans=[NAME])

    await team.host.forget(NAME)

    assert_gone(team.folder)
