"""What a new Host makes of the deliveries and turns that the last one left unfinished."""

import pytest

from ..team import kinds, texts


async def create(team):
    turn = await team.wake()
    session = await turn.create("Paint")
    await turn.end()
    return session


async def test_answer_found_in_the_engine_is_accepted_with_all_that_follows(team):
    ask = await team.waiting()
    hold = team.engine.hold_next(accepted=True)
    await team.host.answer(ask.id, "Blue", sender="sam")
    delivery = await hold.reached()

    await team.crash()

    assert (await team.states("ask"), kinds(await team.heard())) == (["answering", "answered"], ["interrupted"])
    assert (team.engine.deliveries.count(delivery), await team.host.repairs()) == (1, [])


@pytest.mark.parametrize("mode", ["create", "next-turn", "context-update"])
async def test_absent_create_or_plain_request_is_delivered_under_the_same_id(team, mode):
    session = await team.finished()
    hold = team.engine.hold_next()
    turn = await team.wake()
    await (turn.create() if mode == "create" else turn.request(session, mode=mode))
    await turn.end()
    delivery = await hold.reached()

    await team.crash()

    assert (await team.heard(), team.engine.deliveries.count(delivery)) == ([], 2)
    assert "accepted" in await team.states("delivery", delivery.id)


async def test_absent_request_is_delivered_a_bounded_number_of_times(team):
    holds = [team.engine.hold_next() for _ in range(5)]
    session = await create(team)

    for hold in holds:
        delivery = await hold.reached()
        await team.crash()

    assert (kinds(await team.heard()), await team.liveness(session)) == (["delivery-failed"], "error")
    assert team.engine.deliveries.count(delivery) == 5


async def test_absent_answer_is_not_replayed_and_its_ask_stays_open(team):
    ask = await team.waiting()
    hold = team.engine.hold_next()
    await team.host.answer(ask.id, "Blue", sender="sam")
    await hold.reached()

    await team.crash()

    [notice], [repair] = await team.heard(), await team.host.repairs()
    assert (notice.kind, notice.ask_id, repair.kind, repair.ask_id) == ("delivery-failed", ask.id) * 2
    assert (await team.host.open_asks(), await team.liveness(ask.session_id)) == ([ask], "error")
    assert await team.assignment.has_no_turn()
    await team.host.retry_repair(repair.id)
    assert texts((await team.assignment.turn()).items) == ["Blue"]


async def test_delivery_that_the_engine_knows_nothing_of_is_uncertain(team):
    hold = team.engine.hold_next()
    session = await create(team)
    delivery = await hold.reached()
    team.engine.blind = True

    await team.crash()

    assert (await team.states("delivery", delivery.id))[-1] == "uncertain"
    assert ([repair.kind for repair in await team.host.repairs()], await team.liveness(session)) == (
        ["uncertain"],
        "error",
    )
    assert kinds(await team.heard()) == ["delivery-failed"] and await team.assignment.has_no_turn()


@pytest.mark.parametrize("ending", ["crash", "restart"])
@pytest.mark.parametrize("last", ["ask", "completed"])
async def test_session_that_had_committed_its_ask_or_terminal_report_is_idle(team, last, ending):
    work = await team.working()
    await (work.ask() if last == "ask" else work.report(last))

    await getattr(team, ending)()

    assert (kinds(await team.heard()), await team.liveness(work.session_id)) == ([last], "idle")


async def test_accepted_but_unstarted_request_is_interrupted_and_leads_the_resuming_turn(team):
    await team.host.add_bot("ada", scope="shared")
    work = await team.working()
    turn = await team.wake(sender="kim")
    await turn.request(work.session_id, "Queued")
    await turn.end()
    await work.report("completed")

    await team.crash()

    report, notice = await team.heard()
    assert (report.state, notice.kind, notice.root_id) == ("completed", "interrupted", turn.items[0].id)
    assert await team.liveness(work.session_id) == "error" and await team.assignment.has_no_turn()
    await (await team.wake()).request(work.session_id, "Go on")
    assert texts((await team.assignment.turn()).items) == ["Queued", "Go on"]


async def test_answer_accepted_behind_the_asking_turn_survives_a_crash(team):
    work = await team.working()
    await team.host.answer(await work.ask(), "Blue", sender="sam")
    await team.pause()
    await team.crash()
    await team.heard()

    await (await team.wake()).request(work.session_id, "Go on")

    assert texts((await team.assignment.turn()).items) == ["Blue", "Go on"]
