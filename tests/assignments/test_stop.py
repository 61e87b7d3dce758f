import pytest

from botharness import Notice
from botharness.tools import StopAssignment

from ..team import kinds, refused


async def test_stop_fences_at_once_and_cancels_the_run_after_five_seconds(team):
    work = await team.working()

    await team.host.stop_assignment("ada", work.session_id)

    for late in (work.report("completed"), work.step()):
        with refused("assignment-stopped"):
            await late
    await team.advance(4.75)
    assert not work.over.done() and await team.heard() == []
    await team.advance(0.25)
    assert work.over.cancelled() and kinds(await team.heard()) == ["stopped"]
    assert await team.liveness(work.session_id) == "stopped"


@pytest.mark.parametrize("ending", ["end", "fail"])
async def test_turn_that_ends_within_its_grace_yields_only_the_stopped_notice(team, ending):
    work = await team.working()
    turn = await team.wake()
    await turn.request(work.session_id, "Queued")
    await turn.call(StopAssignment(work.session_id))
    await turn.end()

    await getattr(work, ending)()

    assert kinds(await team.heard()) == ["stopped"] and await team.assignment.has_no_turn()


async def test_stop_supersedes_pending_intents(team):
    work = await team.working()
    hold = team.engine.hold_next()
    turn = await team.wake()
    for text in ("In flight", "Pending"):
        await turn.request(work.session_id, text)

    await turn.call(StopAssignment(work.session_id))
    hold.release()
    await team.advance(5)

    assert "Pending" not in [delivery.items[0].text for delivery in team.engine.deliveries]
    assert (await team.states("delivery")).count("superseded") == 1


async def test_stop_withdraws_the_ask(team):
    ask = await team.waiting()

    await team.host.stop_assignment("ada", ask.session_id)

    assert (await team.host.open_asks(), await team.states("ask")) == ([], ["withdrawn"])
    [notice] = await team.heard()
    assert (notice.kind, notice.ask_id) == ("stopped", None)
    with refused("ask-not-open"):
        await team.host.answer(ask.id, "Blue", sender="sam")


@pytest.mark.parametrize("ending", ["crash", "restart"])
async def test_restart_completes_a_stop_with_exactly_one_notice(team, ending):
    work = await team.working()
    await team.host.stop_assignment("ada", work.session_id)

    await getattr(team, ending)()
    assert kinds(await team.heard()) == ["stopped"]
    await team.crash()

    assert kinds(await team.facts(Notice)) == ["stopped"] and await team.liveness(work.session_id) == "stopped"


async def test_answer_in_flight_at_a_stop_is_recorded_settles_nothing_and_is_cancelled(team):
    ask = await team.waiting()
    hold = team.engine.hold_next()
    await team.host.answer(ask.id, "Blue", sender="sam")
    delivery = await hold.reached()

    await team.host.stop_assignment("ada", ask.session_id)
    hold.release()
    await team.advance(5)

    assert "accepted" in await team.states("delivery", delivery.id)
    assert await team.states("ask") == ["answering", "withdrawn"]
    assert await team.assignment.has_no_turn() and kinds(await team.heard()) == ["stopped"]


async def test_delivery_that_fails_after_a_stop_tells_no_one(team):
    ask = await team.waiting()
    hold = team.engine.hold_next()
    await team.host.answer(ask.id, "Blue", sender="sam")
    await team.host.stop_assignment("ada", ask.session_id)

    hold.refuse()

    assert (kinds(await team.heard()), await team.host.repairs()) == (["stopped"], [])


async def test_stopping_twice_is_harmless_and_later_requests_are_refused(team):
    work = await team.working()
    turn = await team.wake()

    for liveness in ("stopping", "stopped"):
        for _ in range(2):
            assert (await turn.call(StopAssignment(work.session_id))).liveness == liveness
        for mode in ("next-turn", "next-step", "context-update"):
            with refused("assignment-stopped"):
                await turn.request(work.session_id, mode=mode)
        await team.advance(5)

    assert kinds(await team.facts(Notice)) == ["stopped"]
