"""The commands and the inspector work on an application's machine, though they lack its code."""

import asyncio

import pytest

from botharness.operations.backup import backup, restore
from botharness.operations.prune import Retention, prune
from botharness.testing.harness import Harness
from botharness.web.inspector import inspecting, viewing

from ..cli.test_operate import Shell
from ..operations.stage import DAY, problems, sql
from ..team import Team, refused, texts
from ..web.test_inspector import client_of
from .hotel import HOLD_SECONDS, PRICE, Book, Booking, Hotel


@pytest.fixture
async def booked(team):
    turn = await team.wake("A room, please")
    booked = await turn.call(Book("1"))
    await turn.end()
    return booked.id


async def test_a_trace_tells_the_rows_story_and_what_it_awaits(team, booked):
    await team.close()
    told = await Shell(team.folder)("trace", booked)
    assert all(words in told for words in ("A room, please", booked, "held", "`lapse` is due at"))


@pytest.mark.parametrize("served", [True, False])
async def test_the_inspector_shows_the_row_in_its_story(team, booked, served):
    async with client_of(inspecting(team.host) if served else viewing(team.folder)) as client:
        story = (await client.get("/api/trace", params={"id": booked})).raise_for_status().json()
    assert ("booking", "held") in [(subject["machine"], subject["state"]) for subject in story["subjects"]]


@pytest.mark.parametrize(
    ("damage", "check", "words"),
    [
        ("UPDATE app_booking SET room = '1'", "invariants", "room 1 is booked twice"),
        ("UPDATE app_booking SET state = 'paid' WHERE room = '2'", "journal", "the journal leaves it held"),
    ],
)
async def test_the_doctor_holds_rows_to_the_applications_invariants_and_journal(team, booked, damage, check, words):
    await team.host.fire(Booking("2"), "hold")
    await team.close()
    assert problems(team.folder) == {}
    sql(team.folder / "botharness.db", damage)
    assert words in " ".join(problems(team.folder)[check])


async def test_a_command_between_two_hosts_rings_no_timer_and_loses_none(team, booked):
    await team.close()
    await Shell(team.folder)("settings", "--assignment-limit", "5")
    await team.open(modules=[Hotel])
    await team.advance(HOLD_SECONDS)
    assert texts(await team.heard()) == ["Room 1 is lapsed."]


async def test_a_backup_holds_rows_and_timers_which_wait_until_it_is_resumed(team, booked, tmp_path):
    await asyncio.to_thread(backup, team.folder, tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "restored")
    async with Harness(tmp_path / "restored") as harness:
        copy = await Team(harness).open(modules=[Hotel])
        await copy.advance(2 * HOLD_SECONDS)
        assert (await copy.host.row(booked)).state == "held"
        await copy.host.resume(actor="kim")
        assert texts(await copy.heard()) == ["Room 1 is lapsed."]
        assert problems(copy.folder) == {}


async def test_a_restored_backup_knows_its_modules_and_the_keys_that_have_fired(team, booked, tmp_path):
    await team.host.fire(booked, "pay", 30, idempotency_key="card-1")
    await asyncio.to_thread(backup, team.folder, tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "restored")
    assert booked in await Shell(tmp_path / "restored")("trace", booked)
    async with Harness(tmp_path / "restored") as harness:
        copy = await Team(harness).open(modules=[Hotel])
        assert (await copy.host.fire(booked, "pay", 30, idempotency_key="card-1")).paid == 30


@pytest.mark.parametrize("prunable", [False, True])
async def test_pruning_takes_only_ended_rows_of_a_class_that_allows_it(harness, monkeypatch, prunable):
    monkeypatch.setattr(Booking, "prunable", prunable)
    monkeypatch.setattr("tests.applications.hotel.HOLD_SECONDS", 365 * DAY)
    team = await Team(harness).open(modules=[Hotel])
    ended, waiting = await team.host.run(Hotel.book_new_rooms, "8", "9")
    await team.host.fire(ended, "pay", PRICE, idempotency_key="card-1")
    await team.heard()
    team.clock.advance(60 * DAY)
    await team.wake("Good morning")
    await prune(team.host, Retention(older_than=30 * DAY))
    assert [row.room for row in (await team.host.rows(Booking)).items] == (["9"] if prunable else ["9", "8"])
    assert problems(team.folder) == {}
    assert (await team.host.fire(waiting, "pay", PRICE)).state == "paid"
    if prunable:
        with refused("not-found"):
            await team.host.fire(ended, "pay", PRICE, idempotency_key="card-1")
