"""Agents fire an application's machine through its tools."""

import pytest
from attrs import frozen

from botharness import Host, LocalEngine, Module, handles, tools
from botharness.tools import ModuleTool, Reply

from ..team import refused, texts
from .hotel import PRICE, Book, Booked, Booking, Hotel, Pay


async def test_two_people_in_one_turn_each_hear_of_their_own_booking(team):
    await team.host.add_bot("ada", scope="shared")
    first = await team.wake()
    sam, kim = await team.send("1", sender="sam"), await team.send("2", sender="kim")
    await first.end()
    turn = await team.orchestrator.turn()
    with refused("cause-required"):
        await turn.call(Book("1"))
    for item in turn.items:
        booked = await turn.call(Book(item.text, cause=item.id))
        assert booked == Booked(booked.id, "held")
        await team.host.fire(booked.id, "pay", PRICE)
    await turn.end()
    turn = await team.orchestrator.turn()
    assert [(item.root_id, item.text) for item in turn.items] == [(sam, "Room 1 is paid."), (kim, "Room 2 is paid.")]
    await turn.call(Reply(turn.items[1].id, "Welcome"))
    assert texts(await team.host.read_dm("ada", "kim")) == ["2", "Welcome"]


@pytest.mark.parametrize("ending", ["crash", "fail"])
async def test_an_orchestrators_calls_are_replayed_and_not_fired_again(team, ending):
    async def book_and_pay_twice(turn):
        booked = await turn.call(Book("1"))
        return booked, await turn.call(Pay(booked.id, 10)), await turn.call(Pay(booked.id, 10))

    before = await book_and_pay_twice(turn := await team.wake())
    await (team.crash() if ending == "crash" else turn.fail())
    await team.advance(1)
    turn = await team.orchestrator.turn()
    assert [call.tool for call in turn.committed] == ["book", "pay", "pay"]
    assert await book_and_pay_twice(turn) == before == (before[0], 10, 20)
    assert await turn.call(Pay(before[0].id, 10)) == 30


async def test_an_assignments_calls_are_replayed_when_it_is_resumed_and_not_after_it_has_finished(team):
    work = await team.working()
    booked = await work.call(Book("1"))
    await work.call(Pay(booked.id, 10))
    await team.crash()
    for paid in (10, 20):
        turn = await team.orchestrator.turn()
        await turn.request(work.session_id)
        await turn.end()
        again = await team.assignment.turn()
        assert await again.call(Pay(booked.id, 10)) == paid
        await again.complete()


async def test_another_bots_row_looks_like_none(team):
    await team.host.add_bot("bea")
    await team.host.add_bot("ada", scope="shared")
    hers = await team.host.fire(Booking("1"), "hold", bot="bea")
    turn = await team.wake()
    for id in (hers.public_id, "booking-999", "b1", ""):
        with refused("not-found", "There is no booking"):
            await turn.call(Pay(id, 10))
    assert await team.host.row(hers.public_id) == hers


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({}, "invalid-arguments"),
        ({"room": 1}, "invalid-arguments"),
        ({"room": "1", "state": "paid"}, "invalid-arguments"),
        ("room 1", "invalid-arguments"),
        ({"room": "1", "cause": "e999"}, "not-found"),
        ({"room": "1' OR '1'='1"}, "room-taken"),
    ],
)
async def test_a_sloppy_call_is_refused_and_stores_nothing(team, arguments, code):
    assert (await (await team.wake()).call_json("book", arguments))["code"] == code
    assert (await team.host.rows(Booking)).items == ()


async def test_a_number_that_sqlite_cannot_hold_is_refused(team):
    outcome = await (await team.wake()).call_json("pay", {"booking": "booking-1", "euros": 2**63})
    assert outcome["message"].endswith("must be an integer of at most 64 bits, not int.")


async def test_a_model_that_calls_without_end_meets_its_chains_budget(team):
    turn = await team.wake()
    booked = await turn.call(Book("1"))
    with refused("chain-budget"):
        for _ in range(200):
            await turn.call(Pay(booked.id, 0))


async def test_a_tool_belongs_to_the_hosts_that_were_given_its_module(team, tmp_path):
    async def agent(turn):
        await turn.call(Reply(turn.items[0].id, (await turn.call_json("book", {"room": "1"}))["code"]))

    assert "book" in (await team.wake()).session.tools
    async with Host.open(tmp_path / "other", engine=LocalEngine(orchestrator=agent, assignment=agent)) as other:
        await other.add_bot("ada")
        assert (await other.wait_reply(await other.send_dm("ada", "Hi", sender="sam"))).text == "unknown-tool"


async def test_a_tool_named_reply_does_not_replace_the_built_in_one(team, tmp_path):
    @frozen
    class Reply(ModuleTool[str]):
        """Something else."""

    class Desk(Module):
        @handles(Reply)
        def reply(self, caller, call):
            return ""

    turn = await team.wake()
    await turn.call(tools.Reply(turn.items[0].id, "Hello"))
    assert texts(await team.host.read_dm("ada", "sam"))[-1] == "Hello"
    engine = LocalEngine(orchestrator=team.orchestrator, assignment=team.assignment)
    with refused("invalid-arguments", "a second tool named reply"):
        async with Host.open(tmp_path / "other", engine=engine, modules=[Hotel, Desk]):
            pass
