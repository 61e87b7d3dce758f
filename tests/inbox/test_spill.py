"""Long bodies and artifacts: what is passed by reference, and how it is read."""

import os
from contextlib import closing

import apsw
import pytest

from botharness.tools import TOOLS, InboxRead, ReadArtifact

from ..team import refused

LONG = "".join(f"{number}字👩‍👩‍👧\r\n\0" for number in range(5000)) + "THE-END"


def copies(path, text):
    """How many values in a database hold `text`."""
    with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY)) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        rows = [row for table in tables for row in database.execute(f'SELECT * FROM "{table}"')]
    return sum(text in value for row in rows for value in row if isinstance(value, str))


async def paged(turn, tool):
    pages = [await turn.call(tool(0))]
    while pages[-1].next_offset is not None:
        pages.append(await turn.call(tool(pages[-1].next_offset)))
    assert len(pages) > 1
    return "".join(page.text for page in pages)


async def test_content_is_stored_once(team):
    turn = await team.wake("A unique message")
    await turn.create("A unique purpose")
    await turn.end()
    await (await team.assignment.turn()).complete("A unique report")
    await team.heard()

    counts = [copies(team.folder / "botharness.db", f"A unique {kind}") for kind in ("message", "purpose", "report")]
    assert counts == [1, 1, 1]


@pytest.mark.parametrize("how", ["complete", "ask"])
async def test_oversized_body_is_spilled_whole_on_the_item_and_paged_back_exact(team, how):
    await getattr(await team.working(), how)(LONG)
    turn = await team.orchestrator.turn()
    [item] = turn.items

    assert item.text == LONG and item.preview.startswith(LONG[:400]) and len(item.preview) < 500
    assert all(hint in item.preview for hint in ("cut", "inbox_read", item.locator))
    assert await paged(turn, lambda offset: InboxRead(item.locator, offset)) == LONG
    await turn.end()
    assert copies(team.folder / "sessions.db", "THE-END") == 0
    assert (await team.row(item.session_id)).latest_report.preview == item.preview


@pytest.mark.parametrize(("letter", "most"), [("x", 2048), ("é", 1024)])
@pytest.mark.parametrize("spilled", [False, True])
async def test_spill_begins_above_2048_bytes(team, letter, most, spilled):
    text = letter * (most + spilled)
    await (await team.working()).complete(text)
    [report] = await team.heard()
    assert (report.locator is not None, report.preview != text) == (spilled, spilled)


async def test_offset_outside_the_text_is_refused(team):
    turn = await team.wake("Short")
    for offset in (-1, 6):
        with refused("invalid-arguments", "offset"):
            await turn.call(InboxRead(turn.items[0].id, offset))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shed").mkdir()
    (tmp_path / "shed/plan.txt").write_bytes(LONG.encode())
    (tmp_path / "private.txt").write_text("Private")
    return tmp_path / "shed"


async def reported(team, grant, *artifacts):
    """The Orchestrator's turn for a report that lists these."""
    await (await team.working(workspace=grant and grant.id)).complete(artifacts=artifacts)
    turn = await team.orchestrator.turn()
    return turn, turn.items[0]


async def test_model_can_name_a_grant_but_not_make_one(team, folder):
    await team.host.add_bot("bob")
    bobs = await team.host.grant_workspace("bob", folder)
    revoked = await team.host.grant_workspace("ada", folder)
    await team.host.revoke_workspace(revoked)
    turn = await team.wake()

    for name in (str(folder), bobs.id, revoked.id):
        with refused("grant-required"):
            await turn.create(workspace=name)
    assert not [name for name in TOOLS if "grant" in name]

    await turn.create(workspace=(await team.host.grant_workspace("ada", folder)).id)
    assert (await team.assignment.turn()).workspace == folder


async def test_artifact_is_a_reference_that_is_paged_under_its_grant(team, folder):
    turn, report = await reported(team, await team.host.grant_workspace("ada", folder), "plan.txt")

    assert report.artifacts == ("plan.txt",) and copies(team.folder / "botharness.db", "THE-END") == 0
    assert await paged(turn, lambda offset: ReadArtifact(report.id, "plan.txt", offset)) == LONG


async def test_artifact_needs_the_very_grant_that_its_assignment_ran_in(team, folder):
    grant = await team.host.grant_workspace("ada", folder)
    turn, report = await reported(team, grant, "plan.txt")

    await team.host.revoke_workspace(grant)
    await team.host.grant_workspace("ada", folder)

    with refused("grant-required"):
        await turn.call(ReadArtifact(report.id, "plan.txt"))


async def test_artifact_of_an_assignment_without_a_workspace_cannot_be_read(team, folder):
    await team.host.grant_workspace("ada", folder)
    turn, report = await reported(team, None, str(folder / "plan.txt"))
    with refused("grant-required"):
        await turn.call(ReadArtifact(report.id, report.artifacts[0]))


async def test_path_that_leaves_the_workspace_is_refused(team, folder):
    (folder / "link.txt").symlink_to("../private.txt")
    (folder / "up").symlink_to("..")
    paths = ("../private.txt", "link.txt", "up/private.txt", str(folder.parent / "private.txt"))
    turn, report = await reported(team, await team.host.grant_workspace("ada", folder), *paths)

    for path in paths:
        with refused("outside-workspace"):
            await turn.call(ReadArtifact(report.id, path))


async def test_profile_inside_a_workspace_is_no_artifact(team):
    grant = await team.host.grant_workspace("ada", team.folder.parent)
    turn, report = await reported(team, grant, "profile/botharness.db")
    with refused("outside-workspace"):
        await turn.call(ReadArtifact(report.id, report.artifacts[0]))


async def test_artifact_that_is_no_readable_text_is_refused_with_the_cause(team, folder):
    (folder / "photo.png").write_bytes(b"\x89PNG\xff")
    os.mkfifo(folder / "pipe")
    codes = {"photo.png": "not-text", "pipe": "not-text", "gone.txt": "not-found", "a\0b": "invalid-arguments"}
    turn, report = await reported(team, await team.host.grant_workspace("ada", folder), *codes)

    for path, code in {**codes, "plan.txt": "not-found"}.items():
        with refused(code):
            await turn.call(ReadArtifact(report.id, path))


async def test_coalescing_loses_no_artifact(team, folder):
    work = await team.working(workspace=(await team.host.grant_workspace("ada", folder)).id)
    await work.report("progress", "Drew the plan", artifacts=["plan.txt"])
    await work.complete()

    assert [path for report in await team.heard() for path in report.artifacts] == ["plan.txt"]
