"""The ways in which people spell a call before they have read about it."""

from pathlib import Path

import pytest

import botharness
from botharness.tools import CreateAssignment, ReadArtifact

from ..team import refused


@pytest.mark.parametrize(
    "stop",
    [
        lambda host, id: host.stop_assignment(id),
        lambda host, id: host.stop_assignment("ada", id),
        lambda host, id: host.stop_assignment(session_id=id),
        lambda host, id: host.stop_assignment("ada", session_id=id),
        lambda host, id: host.stop_assignment(id, bot="ada"),
        lambda host, id: host.stop_assignment(bot="ada", session_id=id),
    ],
)
async def test_assignment_is_stopped_by_position_or_by_keyword(team, stop):
    session_id = await team.finished()
    await stop(team.host, session_id)
    assert await team.liveness(session_id) == "stopped"


async def test_dict_of_attachments_sends_its_bytes_and_not_the_files_of_those_names(team, tmp_path):
    (private := tmp_path / "notes.txt").write_text("On disk")

    await team.host.send_dm("ada", "Look", sender="sam", attachments={str(private): b"Uploaded"})

    [message] = await team.heard()
    assert [await team.host.read_attachment(file) for file in message.attachments] == [b"Uploaded"]


@pytest.mark.parametrize("name", [lambda g: g, lambda g: g.id, lambda g: g.folder, lambda g: str(g.folder)])
async def test_workspace_is_named_by_its_grant_id_or_folder_and_an_artifact_by_a_path(team, tmp_path_factory, name):
    grant = await team.host.grant_workspace("ada", tmp_path_factory.mktemp("shed"))
    work = await team.working(workspace=name(grant))
    (work.workspace / "paint.txt").write_text("Blue")

    report = await work.complete(artifacts=[Path("paint.txt")])

    turn = await team.orchestrator.turn()
    assert (await turn.call(ReadArtifact(report, "paint.txt"))).text == "Blue"


async def test_what_the_host_returns_has_a_name_to_annotate_it_with(team):
    session_id = await team.finished()
    await team.host.configure(assignment_limit=2)
    page = await team.host.assignments("ada", history=True)

    for value in (page, *page.items, await team.host.tokens(session_id), *await team.host.audit()):
        assert getattr(botharness, type(value).__name__) is type(value)


@pytest.mark.parametrize("id", ["ada", None])
async def test_tokens_of_what_is_no_id_are_refused(team, id):
    with refused("invalid-arguments", "`id`"):
        await team.host.tokens(id)


async def test_json_result_holds_plain_strings(team):
    turn = await team.wake()
    await turn.call(CreateAssignment("Paint"))

    [row] = (await turn.call_json("list_assignments", {}))["items"]
    assert type(row["liveness"]) is str
