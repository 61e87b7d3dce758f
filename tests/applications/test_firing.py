"""An application's code fires its own machine."""

import asyncio
from datetime import timedelta

import pytest

from botharness import Transition
from botharness.tools import Reply

from ..operations.stage import problems
from ..team import Team, refused, texts
from .hotel import HOLD_SECONDS, PAY, PRICE, Board, Booking, Hotel


async def states(host):
    return [booking.state for booking in (await host.rows(Booking)).items]


async def test_a_row_is_stored_with_its_first_edge_and_comes_back_as_it_was(team):
    note = "'); DROP TABLE app_booking; -- 蓝"
    held = await team.host.fire(Booking("1", board="half", note=note), "hold", bot="ada")
    assert (await team.host.fire(held, PAY, 30)).paid == 30
    await team.crash()
    booking = await team.host.row(held.public_id)
    assert (booking.state, booking.room, booking.paid, booking.note) == ("held", "1", 30, note)
    assert booking.board is Board.HALF
    moves = [line for line in await team.journal() if isinstance(line, Transition) and line.machine == "booking"]
    assert [(move.subject_id, move.trigger, move.dest, move.bot) for move in moves] == [
        (held.public_id, "hold", "held", "ada"),
        (held.public_id, "pay", "held", "ada"),
    ]


async def test_a_guard_sees_the_commands_that_share_its_commit(team):
    firings = [team.host.fire(Booking("1"), "hold") for _ in range(5)]
    first, *others = await asyncio.gather(*firings, return_exceptions=True)
    assert [refusal.code for refusal in others] == ["room-taken"] * 4
    assert (await team.host.rows(Booking)).items == (first,)
    assert problems(team.folder) == {}


async def test_a_method_runs_whole_or_not_at_all(team):
    with refused("room-taken", "That room is not free."):
        await team.host.run(Hotel.book_new_rooms, "8", "9", "8")
    assert await team.host.run(Hotel.query, "SELECT count() FROM app_rooms") == [(3,)]
    await team.advance(2 * HOLD_SECONDS)
    assert await states(team.host) == [] and await team.heard() == []
    assert [booking.room for booking in await team.host.run(Hotel.book_new_rooms, "8", "9")] == ["8", "9"]


async def test_an_action_that_raises_leaves_nothing_and_spares_those_that_share_its_commit(team, monkeypatch):
    one, two = await team.host.run(Hotel.book_new_rooms, "8", "9")
    monkeypatch.setattr(Booking, "tell_bot", lambda self: 1 / (self.room == "9"))
    failed, paid = await asyncio.gather(
        team.host.fire(one, PAY, PRICE), team.host.fire(two, PAY, PRICE), return_exceptions=True
    )
    assert isinstance(failed, ZeroDivisionError) and paid.state == "paid"
    assert await team.host.row(one.public_id) == one
    assert problems(team.folder) == {}


@pytest.mark.parametrize(("field", "value"), [("paid", "80"), ("paid", None), ("board", "full"), ("note", 1)])
async def test_an_action_that_assigns_what_its_column_cannot_hold_is_refused(team, monkeypatch, field, value):
    held = await team.host.fire(Booking("1"), "hold")
    monkeypatch.setattr(Booking, "take_payment", lambda self, euros: setattr(self, field, value))
    with refused("invalid-arguments", field):
        await team.host.fire(held, PAY, 1)
    assert await team.host.row(held.public_id) == held


async def test_a_copy_cannot_change_the_stored_row(team):
    [copy] = await team.host.run(Hotel.book_new_rooms, "8")
    copy.paid = PRICE
    with pytest.raises(TypeError, match=r"host\.fire"):
        copy.fire("lapse")
    with pytest.raises(TypeError, match=r"tell from an action, or through host\.run"):
        copy.tell("Hello")
    with pytest.raises(TypeError, match=r"set_timer from an action, or through host\.run"):
        copy.set_timer("lapse", 1)
    assert (await team.host.fire(copy, PAY, 1)).paid == 1


async def test_an_action_is_told_of_a_trigger_that_it_misspells(team, monkeypatch):
    monkeypatch.setattr(Booking, "await_payment", lambda self: self.fire("laps"))
    with pytest.raises(TypeError, match="'laps' is not one of the triggers of booking, which are hold, pay"):
        await team.host.fire(Booking("1"), "hold")


async def test_a_timer_takes_only_a_number_of_seconds(team, monkeypatch):
    monkeypatch.setattr(Booking, "await_payment", lambda self: self.set_timer("lapse", timedelta(days=1)))
    with refused("invalid-arguments", "`seconds` must be a number"):
        await team.host.fire(Booking("1"), "hold")


@pytest.mark.parametrize(
    "statement", ["UPDATE app_booking SET state = 'paid'", "update APP_BOOKING set paid = 80", "COMMIT"]
)
async def test_no_statement_goes_around_the_machine_or_its_transaction(team, statement):
    held = await team.host.fire(Booking("1"), "hold")
    with pytest.raises(ValueError, match=r"fire it|transactions"):
        await team.host.run(Hotel.query, statement)
    assert await team.host.row(held.public_id) == held


async def test_a_key_fires_once_also_across_a_crash(team):
    held = await team.host.fire(Booking("1"), "hold", idempotency_key="form-1")
    for _ in range(2):
        assert (await team.host.fire(Booking("1"), "hold", idempotency_key="form-1")).id == held.id
        assert (await team.host.fire(held, PAY, 30, idempotency_key="card-1")).paid == 30
        await team.crash()
    assert (await team.host.fire(held.public_id, "pay", 30, idempotency_key="card-1")).paid == 30
    with refused("idempotency-conflict"):
        await team.host.fire(held, PAY, 31, idempotency_key="card-1")


async def test_a_row_cannot_lead_a_bot_into_the_conversation_of_another(team):
    await team.host.add_bot("bea")
    with refused("not-found", "never reached bea"):
        await team.host.fire(Booking("1"), "hold", bot="bea", cause=await team.send("1"))


async def test_a_timer_rings_once_across_downtime_and_the_reply_goes_to_who_began_the_work(team):
    await team.host.add_bot("ada", scope="shared")
    for sender, room in (("sam", "1"), ("kim", "2")):
        await team.host.fire(Booking(room), "hold", bot="ada", cause=await team.send(room, sender=sender))
    await team.heard()
    await team.advance(HOLD_SECONDS - 1)
    assert await states(team.host) == ["held", "held"]
    await team.crash(downtime=86_400)
    turn = await team.orchestrator.turn()
    for item in turn.items:
        await turn.call(Reply(item.id, item.text))
    await turn.end()
    await team.crash(downtime=86_400)
    assert await team.heard() == []
    assert texts(await team.host.read_dm("ada", "sam")) == ["1", "Room 1 is lapsed."]
    assert texts(await team.host.read_dm("ada", "kim")) == ["2", "Room 2 is lapsed."]


async def test_a_timer_is_replaced_by_setting_it_and_ends_when_its_row_moves_on(team):
    paid, extended = await team.host.run(Hotel.book_new_rooms, "8", "9")
    await team.advance(HOLD_SECONDS - 1)
    await team.host.fire(paid, PAY, PRICE)
    await team.host.fire(extended, "extend")
    await team.advance(HOLD_SECONDS - 1)
    assert texts(await team.heard()) == ["Room 8 is paid."]
    await team.advance(1)
    assert texts(await team.heard()) == ["Room 9 is lapsed."]
    assert await team.host.run(Hotel.query, "SELECT code FROM audit WHERE actor = 'timer'") == []


async def test_a_timer_that_fails_is_audited_and_tried_again_and_holds_up_no_other(team, monkeypatch):
    await team.host.run(Hotel.book_new_rooms, "8", "9")
    with monkeypatch.context() as patch:
        patch.setattr(Booking, "tell_bot", lambda self: 1 / (self.room == "9"))
        await team.advance(HOLD_SECONDS)
    assert await states(team.host) == ["lapsed", "held"]
    assert await team.host.run(Hotel.query, "SELECT code FROM audit WHERE actor = 'timer'") == [("timer-failed",)]
    await team.advance(60)
    assert await states(team.host) == ["lapsed", "lapsed"]


@pytest.mark.parametrize("commits", range(4))
async def test_the_edge_and_what_it_tells_commit_together(harness, commits):
    team = await Team(harness).open(modules=[Hotel])
    [_booking] = await team.host.run(Hotel.book_new_rooms, "8")
    team.crash_after(commits=commits)
    await team.advance(HOLD_SECONDS)
    await team.advance(1)
    assert await states(team.host) == ["lapsed"]
    assert len({item.id for item in await team.heard()}) == 1


async def test_rows_come_in_pages_and_by_state(team):
    made = await team.host.run(Hotel.book_new_rooms, *"abcde")
    await team.host.fire(made[2], "lapse")
    first = await team.host.rows(Booking, state="held", limit=3)
    last = await team.host.rows(Booking, state="held", limit=3, cursor=first.cursor)
    assert ([booking.room for booking in (*first.items, *last.items)], last.cursor) == ([*"edba"], None)


@pytest.mark.parametrize(
    ("code", "words", "mistake"),
    [
        ("invalid-arguments", "must be one of hold, pay", lambda host, row: host.fire(row, "cancel")),
        ("invalid-arguments", "payload of type int", lambda host, row: host.fire(row, "pay")),
        ("invalid-arguments", "payload of type int", lambda host, row: host.fire(row, "pay", "80")),
        ("invalid-arguments", "payload of type int", lambda host, row: host.fire(row, "pay", True)),
        ("invalid-arguments", "no payload", lambda host, row: host.fire(row, "lapse", 1)),
        ("invalid-arguments", "paid", lambda host, row: host.fire(row, "pay", -(2**70))),
        ("invalid-arguments", "room", lambda host, row: host.fire(Booking(2), "hold")),
        ("invalid-arguments", "none, half", lambda host, row: host.fire(Booking("2", board="full"), "hold")),
        ("invalid-arguments", "must be new", lambda host, row: host.fire(Booking("2", state="held"), "pay", 80)),
        ("invalid-arguments", "only with a new row", lambda host, row: host.fire(row, "lapse", bot="ada")),
        ("invalid-arguments", "must be a Row", lambda host, row: host.fire(row.id, "lapse")),
        ("invalid-arguments", "new, held", lambda host, row: host.rows(Booking, state="open")),
        ("invalid-arguments", "method", lambda host, row: host.run(print)),
        ("not-found", "booking-999", lambda host, row: host.fire("booking-999", "lapse")),
        ("not-found", "b1", lambda host, row: host.fire("b1", "retire")),
        ("not-found", "e999", lambda host, row: host.fire(Booking("2"), "hold", cause="e999")),
        ("not-found", "bea", lambda host, row: host.fire(Booking("2"), "hold", bot="bea")),
        ("not-held", "This booking is new", lambda host, row: host.fire(Booking("2"), "lapse")),
    ],
)
async def test_a_mistake_is_refused_by_name_and_changes_nothing(team, code, words, mistake):
    held = await team.host.fire(Booking("1"), "hold")
    with refused(code, words):
        await mistake(team.host, held)
    assert (await team.host.rows(Booking)).items == (held,)
