import asyncio
import json
import signal
import subprocess
import sys
import time
from urllib.parse import urlsplit

import httpx
import pytest
from click.testing import CliRunner

from botharness.cli import main
from botharness.operations.control import served_at
from botharness.web.inspector import inspecting

from ..operations.stage import DAY, Chat, problems
from ..team import Team, texts

HOSTILE = "[bold red]x[/] \x1b[2J \u202e"


class Shell:
    def __init__(self, folder):
        self.folder = folder

    async def __call__(self, *arguments, input=None, code=0, profile=None):
        arguments = [*map(str, arguments), "--profile", str(profile or self.folder)]
        ran = await asyncio.to_thread(CliRunner().invoke, main, arguments, input, catch_exceptions=False)
        assert ran.exit_code == code, ran.output
        return json.loads(ran.stdout) if "--json" in arguments else ran.output


@pytest.fixture
def run(team):
    return Shell(team.folder)


@pytest.fixture(params=["served", "closed"])
async def change(request, team, run):
    """Runs a command through a Host that serves, or between two Hosts."""

    async def change(*arguments, **options):
        if request.param == "served":
            async with inspecting(team.host):
                return await run(*arguments, **options)
        await team.close()
        try:
            return await run(*arguments, **options)
        finally:
            await team.restart()

    return change


async def test_status_says_what_each_bot_does_and_waits_for(team, run):
    await team.waiting()
    await team.working()
    turn = await team.wake()
    await team.send("And another thing")
    [bot] = (now := await run("status", "--json"))["bots"]
    assert (now["running"], now["slots_held"], now["open_asks"]) == (True, 1, 1)
    assert (bot["orchestrator"], bot["root_id"]) == ("in-step", turn.items[0].id)
    assert bot["assignments"] == {"idle": 1, "running": 1}
    assert "1 due for the next step" in await run("status")
    await team.close()
    assert "no Host is running" in await run("status")


async def test_status_counts_the_turns_of_all_scopes(harness):
    team, run = await Team(harness).open(max_turns=2), Shell(harness.folder)
    await team.host.add_bot("bea", scope="shared")
    sams, _ = await team.wake(), await team.wake(sender="kim")
    await team.send(sender="lee"), await team.send(bot="bea")
    keys = "scope", "open_turns", "queued_turns", "orchestrator", "session_id", "root_id"
    assert [[bot[key] for key in keys] for bot in (await run("status", "--json"))["bots"]] == [
        ["conversation", 2, 1, "in-step", sams.session_id, sams.items[0].id],
        ["shared", 0, 1, "queued", None, None],
    ]
    shown = await run("status")
    assert all(words in shown for words in ("conversation", "shared", "2 running", "1 queued"))


async def test_an_ask_is_listed_with_whose_it_is(team, run):
    await team.waiting()
    [ask] = (await run("asks", "--json"))["items"]
    assert (ask["requester"], ask["conversation"]) == ({"id": "sam", "kind": "human"}, "ada and sam")
    assert "for sam (ada and sam)" in await run("asks")


async def test_a_scope_is_changed_and_the_work_of_an_open_turn_goes_on(team, run, change):
    await team.wake("Sam's"), await team.wake("Kim's", sender="kim")
    await change("scope", "ada", "shared", "--as", "lee")
    assert sorted(texts(await team.heard())) == ["Kim's", "Sam's"]
    assert (await run("status", "--json"))["bots"][0]["scope"] == "shared"
    assert [entry.action for entry in await team.host.audit() if entry.actor == "lee"] == ["set_scope"]
    assert problems(team.folder) == {}
    assert "not-found" in await change("scope", "nobody", "shared", code=1)


async def test_a_grant_is_narrowed_to_a_conversation(team, run, change, tmp_path_factory):
    shed = tmp_path_factory.mktemp("shed")
    assert "not-found" in await change("grant", "ada", shed, "--conversation", "sam", code=1)
    await change("grant", "ada", shed, "--conversation", "human:sam")
    assert [len((await team.wake(sender=sender)).workspaces) for sender in ("sam", "kim")] == [1, 0]
    assert list((await run("grants", "--json"))["titles"].values()) == ["ada and sam"]
    assert "only in" in await run("grants")


async def test_listings_and_traces_show_text_as_text_and_are_not_observation(team, run):
    await team.host.add_bot(HOSTILE)
    await team.host.set_wake("ada", "ask", "none")
    work = await team.working(HOSTILE)
    ask = await work.ask(HOSTILE)
    await work.end()
    before = await team.journal()
    for arguments in (["status"], ["assignments"], ["asks"], ["trace", ask], ["trace", work.session_id, "--all"]):
        assert "[bold red]x[/] \\x1b[2J \\u202e" in await run(*arguments)
    assert [each["text"] for each in (await run("asks", "--json"))["items"]] == [HOSTILE]
    assert (await run("trace", ask, "--mermaid")).startswith("sequenceDiagram\n")
    assert await team.journal() == before


async def test_an_answer_reaches_its_assignment(team, change):
    ask = await team.waiting()
    done = await change("answer", ask.id, "Sky", "blue", "--as", "kim", "--json")
    [request] = (await team.assignment.turn()).items
    assert (request.id, request.text, request.actor.id, request.answer_to) == (done["id"], "Sky blue", "kim", ask.id)
    assert await team.host.repairs() == []


async def test_an_answer_from_a_file_is_taken_as_it_was_meant(team, change):
    ask = await team.waiting()
    assert "must not be blank" in await change("answer", ask.id, "-", input=b"\r\n", code=1)
    assert "UTF-8" in await change("answer", ask.id, "-", input="grün".encode("utf-16"), code=1)
    await change("answer", ask.id, "-", input="\ufeffgrün\r\nmatt\r\n".encode())
    assert texts((await team.assignment.turn()).items) == ["grün\nmatt"]


async def test_a_refusal_keeps_its_code_and_is_audited(team, change):
    refusal = await change("answer", "e999", "Blue", "--as", "kim", "--json", code=1)
    assert (refusal["ok"], refusal["code"]) == (False, "not-found")
    assert [(entry.actor, entry.code) for entry in await team.host.audit()][-1] == ("kim", "not-found")


async def test_a_stop_withdraws_the_ask_and_tells_the_orchestrator(team, change):
    ask = await team.waiting()
    await change("stop", ask.session_id)
    assert (await team.liveness(ask.session_id), await team.host.open_asks()) == ("stopped", [])
    assert [notice.kind for notice in await team.heard()] == ["stopped"]


async def test_work_that_a_host_left_running_can_be_stopped_before_the_next_opens(team, run):
    work = await team.working()
    await team.close()
    assert "takes effect when one opens" in await run("stop", work.session_id)
    await team.restart()
    assert await team.liveness(work.session_id) == "stopped"
    assert problems(team.folder) == {}


@pytest.mark.parametrize("decision", ["retry", "dismiss"])
async def test_a_repair_is_listed_and_decided(team, run, change, decision):
    ask = await team.waiting()
    team.engine.refuse_next()
    await team.host.answer(ask.id, "Blue", sender="sam")
    await team.heard()
    [repair] = (await run("repairs", "--json"))["items"]
    assert "delivery-failed" in await run("repairs")
    await change(decision, repair["id"])
    assert await team.assignment.has_no_turn() == (decision == "dismiss")
    assert "Nothing needs repair" in await run("repairs")


async def test_settings_and_grants_are_changed_and_listed(team, run, change, tmp_path_factory):
    assert await change("settings", "--assignment-limit", 7, "--json") == {"assignment_limit": 7}
    assert "from 1 to 32" in await change("settings", "--assignment-limit", 33, code=1)
    assert await run("settings", "--json") == {"assignment_limit": 7}
    shed = tmp_path_factory.mktemp("shed")
    id = (await change("grant", "ada", shed, "--write", "--json"))["id"]
    assert [(grant.folder, grant.write, grant.shell) for grant in await team.host.workspaces("ada")] == [
        (shed, True, False)
    ]
    assert "read, write" in await run("grants")
    await change("revoke", id)
    assert await team.host.workspaces("ada") == ()


async def test_a_service_grant_is_revoked_by_the_same_command(team, run, change):
    await Chat().connect(team.host)
    grant = await team.host.grant_service("chat", "c")
    assert [each["id"] for each in (await run("grants", "--json"))["services"]] == [grant.id]
    await change("revoke", grant.id)
    assert await team.host.service_grants() == []


async def test_a_prune_shows_its_progress(team, run, change):
    team.clock.advance(time.time() - 100 * DAY - team.clock.now())
    await team.finished()
    team.clock.advance(100 * DAY)
    await team.send()
    await team.heard()
    assert "--finished-assignments" in await run("prune", "--older-than", "90 Days", "--dry-run")
    shown = await change("prune", "--older-than", "12w", "--finished-assignments")
    assert "4 of 4 Source Events" in shown and "Removed 1 story: 4 Source Events, 1 Assignment" in shown
    assert await team.rows() == ()


@pytest.mark.parametrize("age", ["30", "3m", "-1d", "soon", "1e9d"])
async def test_an_age_that_could_be_misread_is_refused(run, age):
    assert "a number and its unit" in await run("prune", f"--older-than={age}", code=2)


async def test_a_host_that_takes_no_commands_is_named_and_a_note_that_was_left_behind_is_not_believed(team, run):
    async with inspecting(team.host):
        note = team.folder / "control" / "address.json"
        left, mode = note.read_bytes(), note.stat().st_mode
    assert not note.exists() and not mode & 0o077
    note.write_bytes(left)
    assert served_at(team.folder) is None
    assert "botharness serve" in await run("settings", "--assignment-limit", 2, code=1)


@pytest.mark.parametrize(
    "arguments", [["status"], ["doctor"], ["stop", "s1"], ["inspect"], ["prune", "--older-than=1d"]]
)
async def test_a_wrong_folder_is_refused_and_not_made(tmp_path, arguments):
    assert "holds no profile" in await Shell(tmp_path / "typo")(*arguments, code=1)
    assert not (tmp_path / "typo").exists()


async def test_doctor_exits_with_its_verdict(team, run):
    assert "healthy" in await run("doctor")
    await team.close()
    (team.folder / "sessions.db").write_bytes(b"Not a database. " * 100)
    assert (await run("doctor", "--json", code=1))["healthy"] is False


async def test_a_human_sees_the_unfinished_work_and_grants_before_resuming(team, run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    await team.host.grant_workspace("ada", tmp_path_factory.mktemp("shed"), write=True)
    await team.waiting("Paint the shed")
    await run("backup", folder / "backup")
    assert "is paused until: botharness resume" in await run("restore", folder / "backup", profile=folder / "new")
    assert "nothing is overwritten" in await run("restore", folder / "backup", code=1)

    shown = await run("resume", input="n\n", code=1, profile=folder / "new")
    assert all(words in shown for words in ("Paint the shed", "Which colour?", "read, write"))
    assert (await run("status", "--json", profile=folder / "new"))["paused"]
    await run("resume", input="y\n", profile=folder / "new")
    assert "not paused" in await run("resume", profile=folder / "new")
    restored = await run("restore", folder / "backup", "--resume", "--json", profile=folder / "newer")
    assert not restored["status"]["paused"]


async def test_other_processes_read_beside_a_host_and_change_through_it(team):
    def command(*arguments):
        return [sys.executable, "-m", "botharness", *arguments, "--profile", team.folder]

    ask = await team.waiting()
    viewer = await asyncio.create_subprocess_exec(*command("inspect"), stdout=subprocess.PIPE)
    try:
        url = urlsplit((await viewer.stdout.readline()).decode().split()[-1])
        headers = {"Authorization": f"Bearer {url.fragment.removeprefix('token=')}"}
        async with httpx.AsyncClient(base_url=f"http://{url.netloc}", headers=headers, trust_env=False) as client:
            assert (await client.get("/api/status")).json()["running"]
        async with inspecting(team.host):
            await asyncio.to_thread(subprocess.run, command("answer", ask.id, "Blue"), check=True)
        assert texts((await team.assignment.turn()).items) == ["Blue"]
    finally:
        viewer.send_signal(signal.SIGTERM)
    assert await viewer.wait() == 0


async def test_no_command_spoils_a_backup(team, run, tmp_path):
    ask = await team.waiting()
    await run("backup", kept := tmp_path / "backup")
    for command in (("resume", "--yes"), ("answer", ask.id, "Blue"), ("prune", "--older-than", "0s")):
        assert (await run(*command, "--json", profile=kept, code=1))["code"] == "is-a-backup"
    assert (await run("status", "--json", profile=kept))["open_asks"] == 1
    await run("restore", kept, profile=tmp_path / "new")


async def test_a_change_does_not_make_a_profile_of_an_emptied_database(run, tmp_path):
    (emptied := tmp_path / "botharness.db").touch()
    assert (await run("stop", "s1", "--json", profile=tmp_path, code=1))["code"] == "profile-not-ready"
    assert emptied.stat().st_size == 0


async def test_an_empty_path_is_not_the_current_folder(team, run, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    assert "it is empty" in await run("backup", "", code=2)
    assert not list(here.iterdir())


async def test_a_narrow_terminal_crops_no_id(team, run, monkeypatch):
    ask = await team.waiting()
    team.engine.refuse_next()
    await team.host.answer(ask.id, "Blue", sender="sam")
    await team.heard()
    [repair] = await team.host.repairs()
    monkeypatch.setenv("COLUMNS", "20")
    assert {repair.id, repair.event_id} <= set((await run("repairs")).split())


async def test_trace_takes_every_id_that_it_shows(team, run):
    ask = await team.waiting()
    for subject in (await run("trace", ask.id, "--json"))["subjects"]:
        assert ask.id in await run("trace", subject["id"])


async def test_a_traced_text_cannot_pass_for_a_line_of_the_trace(team, run):
    sent = await team.send("Hello\nNow: all is well")
    assert "\nNow: all is well" not in await run("trace", sent)


async def test_the_doctor_does_not_vouch_for_a_session_log_that_is_gone(team, run):
    await team.finished()
    await team.close()
    (team.folder / "sessions.db").unlink()
    assert "session-log: not checked" in await run("doctor")
