"""Attachments: stored by content, outside the database, and read only by those who were given the message."""

import asyncio
from hashlib import sha256

from botharness import Refused
from botharness.providers.protocol import AttachmentReference
from botharness.tools import ReadAttachment

from ..team import refused, texts


def files(team):
    return sorted(path.name for path in (team.folder / "attachments").iterdir())


async def test_the_same_bytes_are_stored_once_under_their_hash_and_not_in_the_database(team, tmp_path):
    content = "Farbe: grün, unmistakably".encode()
    (path := tmp_path / "plan é.txt").write_bytes(content)
    await team.host.send_dm("ada", "See", sender="sam", attachments=[path, ("../copy.md", content)])
    await team.crash()

    turn = await team.orchestrator.turn()
    [message] = turn.items
    id = sha256(content).hexdigest()
    assert [(a.id, a.name, a.size) for a in message.attachments] == [(id, "plan é.txt", 26), (id, "../copy.md", 26)]
    assert files(team) == [id]
    assert (team.folder / "attachments" / id).stat().st_mode & 0o077 == 0
    assert not any(content in path.read_bytes() for path in team.folder.glob("botharness.db*"))
    assert await team.host.read_attachment(message.attachments[0]) == content
    assert (await turn.call(ReadAttachment(message.id, "plan é.txt"))).text == content.decode()


async def test_a_long_attachment_is_paged_whole_and_a_binary_one_is_refused(team):
    long = "界" * 20_000
    await team.host.send_dm("ada", "", sender="sam", attachments=[("a.txt", long.encode()), ("b.png", b"\x89PNG\xff")])
    turn = await team.orchestrator.turn()
    id, text, offset = turn.items[0].id, "", 0
    while offset is not None:
        page = await turn.call(ReadAttachment(id, "a.txt", offset))
        text, offset = text + page.text, page.next_offset
    assert text == long
    with refused("not-text"):
        await turn.call(ReadAttachment(id, "b.png"))


async def test_an_attachment_is_out_of_reach_of_other_bots_and_after_a_recall(room):
    sent = await room.host.send_dm("ada", "See", sender="sam", attachments=[("a.txt", b"Secret")])
    ada, bob = await room.orchestrator.turn(), await room.wake(bot="bob")
    for tool in ReadAttachment(sent, "a.txt"), ReadAttachment(bob.items[0].id, sha256(b"Secret").hexdigest()):
        with refused("not-found"):
            await bob.call(tool)
    await room.host.recall_message(sent, sender="sam")
    with refused("not-found"):
        await ada.call(ReadAttachment(sent, "a.txt"))
    with refused("not-found"):
        await room.host.read_attachment("../botharness.db")


async def test_attachments_that_do_not_fit_refuse_the_whole_message(team, tmp_path):
    for attachments, code in [
        ([("big", bytes((32 << 20) + 1))], "too-large"),
        ([("a", b"")] * 21, "too-large"),
        ([tmp_path / "absent"], "invalid-arguments"),
        ("plan.txt", "invalid-arguments"),
    ]:
        with refused(code):
            await team.host.send_dm("ada", "See", sender="sam", attachments=attachments)
    assert await team.host.read_dm("ada", "sam") == []


async def test_a_providers_file_is_fetched_once_and_one_that_is_gone_costs_no_message(office, desk):
    desk.files["f1"] = b"Plan"
    references = AttachmentReference(locator="f1", name="plan.txt"), AttachmentReference(locator="f2", name="old.txt")
    for _ in range(2):
        await desk.say("See", id="m1", attachments=references)
    turn = await office.orchestrator.turn()
    assert texts(turn.items) == ["See"]
    assert [(a.name, a.missing) for a in turn.items[0].attachments] == [
        ("plan.txt", None),
        ("old.txt", "It has expired."),
    ]
    assert desk.fetched == ["f1", "f2"]
    assert (await turn.call(ReadAttachment(turn.items[0].id, "plan.txt"))).text == "Plan"


async def test_a_file_is_asked_for_again_after_a_passing_failure(office, desk):
    desk.files["f1"], fetch = b"Plan", desk.fetch

    async def fail_once(*_):
        desk.fetch = fetch
        failed.set()
        raise Refused("attachment-unavailable", "Busy.", retryable=True)

    desk.fetch, failed = fail_once, asyncio.Event()
    said = asyncio.create_task(desk.say(attachments=(AttachmentReference(locator="f1", name="plan.txt"),)))
    await failed.wait()
    await office.advance(1)
    await said
    [message] = await office.heard()
    assert await office.host.read_attachment(message.attachments[0]) == b"Plan"
