"""Ask and answer."""

import asyncio

import pytest

from botharness import Actor, Ask, Refused

from ..team import kinds, refused, texts


async def answer(team, ask, text="Blue", sender="sam"):
    await team.host.answer(ask.id, text, sender=sender)
    await team.pause()


async def resumed(team, session_id):
    """A turn of the Session for a request that answers nothing."""
    turn = await team.wake()
    await turn.request(session_id, "Meanwhile")
    await turn.end()
    return await team.assignment.turn()


@pytest.mark.parametrize("state", ["blocked", "waiting-human"])
async def test_ask_returns_at_once_and_ends_the_turn(team, state):
    work = await team.working()

    id = await work.report(state, "Which colour?", expects_reply=True)

    for late in (work.report("progress"), work.ask(), work.step()):
        with refused("turn-ended"):
            await late
    await work.end()
    [ask] = await team.heard()
    assert (type(ask), ask.id, ask.state, ask.text) == (Ask, id, state, "Which colour?")


@pytest.mark.parametrize("state", ["progress", "completed", "failed"])
async def test_expects_reply_with_another_state_is_refused_with_the_fix(team, state):
    work = await team.working()

    with refused("invalid-arguments", "blocked or waiting-human"):
        await work.report(state, expects_reply=True)

    assert await work.ask()


async def test_blocked_without_expects_reply_is_no_ask_and_the_turn_goes_on(team):
    work = await team.working()
    await work.report("blocked")
    assert (kinds(await team.heard()), await team.host.open_asks(), await work.step()) == (["blocked"], [], ())


async def test_waiting_assignments_hold_no_slot_and_no_task(team):
    await team.host.configure(assignment_limit=1)
    tasks = asyncio.all_tasks()

    asks = [await team.waiting() for _ in range(5)]

    assert (await team.host.open_asks(), asyncio.all_tasks()) == (asks, tasks)


@pytest.mark.parametrize("cold", [False, True])
async def test_answer_resumes_an_idle_or_cold_session(team, cold):
    ask = await team.waiting("Paint")
    if cold:
        await team.restart()

    await (await team.wake()).answer(ask, "Blue")

    work = await team.assignment.turn()
    assert (work.session_id, work.purpose) == (ask.session_id, "Paint")
    assert [(item.text, item.answer_to) for item in work.items] == [("Blue", ask.id)]


@pytest.mark.parametrize("mode", [None, "next-turn", "next-step"])
async def test_answer_reaches_a_running_session_at_its_next_step(team, mode):
    ask = await team.waiting()
    work = await resumed(team, ask.session_id)

    await (await team.wake()).request(ask.session_id, "Blue", answer_to=ask.id, mode=mode)

    assert [item.answer_to for item in await work.step()] == [ask.id]


async def test_ask_is_settled_on_acceptance_not_scheduling_and_stays_so_if_the_turn_fails(team):
    ask = await team.waiting()
    hold = team.engine.hold_next()

    await answer(team, ask)
    assert (await team.row(ask.session_id)).ask_id == ask.id

    hold.release()
    await (await team.assignment.turn()).fail()
    [notice] = await team.heard()
    assert (notice.kind, notice.ask_id, await team.states("ask")) == ("error", None, ["answering", "answered"])


@pytest.mark.parametrize("accepted_first", [True, False])
async def test_answer_that_arrives_before_the_asking_turn_has_ended_is_not_lost(team, accepted_first):
    work = await team.working()
    id = await work.ask()
    hold = team.engine.hold_next(accepted=accepted_first)
    await team.host.answer(id, "Blue", sender="sam")
    await team.pause()

    await work.end()
    hold.release()

    again = await team.assignment.turn()
    assert [item.answer_to for item in again.items] == [id]
    await again.complete()
    assert kinds(await team.heard())[-1] == "completed" and await team.liveness(work.session_id) == "idle"


async def test_proven_failure_undoes_its_wake_keeps_the_ask_and_sends_a_notice(team, tmp_path):
    await team.host.configure(assignment_limit=1)
    grant = await team.host.grant_workspace("ada", tmp_path)
    ask = await team.waiting(workspace=grant.id, model="small")
    team.engine.refuse_next()

    await answer(team, ask)

    [notice], [repair], row = await team.heard(), await team.host.repairs(), await team.row(ask.session_id)
    assert (notice.kind, notice.ask_id, notice.root_id) == ("delivery-failed", ask.id, ask.root_id)
    assert (repair.kind, repair.ask_id, repair.session_id) == ("delivery-failed", ask.id, ask.session_id)
    assert (row.liveness, row.workspace, row.model) == ("idle", grant.id, "small")
    await team.restart(downtime=3600)
    assert await team.assignment.has_no_turn() and await team.host.open_asks() == [ask]
    assert await team.working("Takes the free slot")


async def test_proven_failure_leaves_a_running_session_running(team):
    ask = await team.waiting()
    work = await resumed(team, ask.session_id)
    team.engine.refuse_next()

    await answer(team, ask)

    assert (kinds(await team.heard()), await team.liveness(ask.session_id)) == (["delivery-failed"], "running")
    assert (await work.step(), await team.host.open_asks()) == ((), [ask])


async def test_proven_failure_leaves_the_wake_of_a_request_behind_it(team):
    ask = await team.waiting()
    hold = team.engine.hold_next()
    turn = await team.wake()
    await turn.answer(ask)
    await turn.request(ask.session_id, "Behind")

    hold.refuse()

    assert texts((await team.assignment.turn()).items) == ["Behind"]


async def test_failed_answer_is_a_repair_until_the_orchestrators_retry_is_accepted(team):
    ask = await team.waiting()
    team.engine.refuse_next()
    hold = team.engine.hold_next()
    await answer(team, ask)

    await (await team.orchestrator.turn()).answer(ask)
    assert len(await team.host.repairs()) == 1
    hold.release()
    await team.pause()

    assert await team.host.repairs() == []


async def test_humans_retry_uses_the_original_ask_and_latest_human_response_once(team):
    ask = await team.waiting()
    for _ in range(3):
        team.engine.refuse_next()
    await answer(team, ask, "Red")
    await answer(team, ask, "Green")
    await (await team.orchestrator.turn()).answer(ask, "Blue")
    await team.pause()
    [repair] = await team.host.repairs()

    both = [team.host.retry_repair(repair.id, actor="kim") for _ in range(2)]
    first, second = await asyncio.gather(*both, return_exceptions=True)

    assert first is None and isinstance(second, Refused)
    work = await team.assignment.turn()
    assert ([(item.text, item.answer_to) for item in work.items], await work.step()) == ([("Green", ask.id)], ())
    with refused("repair-closed"):
        await team.host.retry_repair(repair.id)


async def test_retry_that_is_refused_for_capacity_is_not_consumed(team):
    await team.host.configure(assignment_limit=1)
    ask = await team.waiting()
    team.engine.refuse_next()
    await answer(team, ask)
    await team.heard()
    await team.working()
    [repair] = await team.host.repairs()

    with refused("assignment-capacity"):
        await team.host.retry_repair(repair.id)

    assert await team.host.repairs() == [repair]


async def test_dismissing_a_failed_answer_leaves_the_ask_open(team):
    ask = await team.waiting()
    team.engine.refuse_next()
    await answer(team, ask)

    await team.host.dismiss_repair((await team.host.repairs())[0].id)

    assert (await team.host.repairs(), await team.host.open_asks()) == ([], [ask])


@pytest.fixture
async def doubted(team):
    """An ask whose answer may or may not have arrived."""
    ask = await team.waiting(continuity_key="shed")
    team.engine.doubt_next()
    await answer(team, ask)
    return ask


async def test_uncertain_answer_is_never_replayed_and_blocks_further_requests(team, doubted):
    await team.heard()
    sent = list(team.engine.deliveries)
    await team.restart(downtime=3600)

    [repair] = await team.host.repairs()
    assert (repair.kind, repair.ask_id, await team.liveness(doubted.session_id)) == ("uncertain", doubted.id, "error")
    assert (await team.host.open_asks(), team.engine.deliveries) == ([doubted], sent)
    turn = await team.wake()
    requests = [turn.request(doubted.session_id, mode=mode) for mode in ("next-turn", "next-step", "context-update")]
    for request in (*requests, turn.answer(doubted), turn.create(continuity_key="shed"), answer(team, doubted)):
        with refused("needs-repair"):
            await request


async def test_human_may_retry_an_uncertain_answer(team, doubted):
    await team.host.retry_repair((await team.host.repairs())[0].id)

    assert [item.answer_to for item in (await team.assignment.turn()).items] == [doubted.id]
    assert (await team.host.repairs(), await team.host.open_asks()) == ([], [])


async def test_retry_of_an_uncertain_answer_that_did_arrive_delivers_nothing_twice(team):
    ask = await team.waiting()
    team.engine.doubt_next(accepted=True)
    await answer(team, ask)
    await team.heard()

    await team.host.retry_repair((await team.host.repairs())[0].id)

    assert kinds(await team.heard()) == ["interrupted"] and await team.host.open_asks() == []
    log = await team.engine.read(ask.session_id, None, 50)
    assert sum("Blue" in entry.text for entry in log if entry.kind == "input") == 1


async def test_human_may_dismiss_an_uncertain_answer_and_answer_anew(team, doubted):
    await team.host.dismiss_repair((await team.host.repairs())[0].id)

    await answer(team, doubted, "Red")

    assert texts((await team.assignment.turn()).items) == ["Red"]


async def test_stop_closes_the_repair_of_an_uncertain_answer(team, doubted):
    await team.host.stop_assignment("ada", doubted.session_id)
    assert (await team.host.repairs(), await team.liveness(doubted.session_id)) == ([], "stopped")


async def test_newer_ask_supersedes_the_older_whose_answer_is_refused_naming_the_newer(team):
    older = await team.waiting()
    work = await resumed(team, older.session_id)

    newer = await work.ask("Matt or gloss?")

    assert [ask.id for ask in await team.host.open_asks()] == [newer]
    turn = await team.orchestrator.turn()
    for late in (answer(team, older), turn.answer(older), turn.request(older.session_id, answer_to=older.root_id)):
        with refused("ask-not-open", newer):
            await late


async def test_answer_already_on_its_way_never_settles_the_newer_ask(team):
    older = await team.waiting()
    work = await resumed(team, older.session_id)
    hold = team.engine.hold_next()
    await answer(team, older)
    newer = await work.ask("Matt or gloss?")

    hold.release()
    await team.pause()

    assert [ask.id for ask in await team.host.open_asks()] == [newer]
    assert await team.states("ask", older.id) == ["answering", "superseded"]


async def test_ask_of_another_assignment_cannot_be_answered_through_this_one(team):
    mine, other = await team.waiting(), await team.waiting()
    with refused("ask-not-open", mine.id):
        await (await team.wake()).request(mine.session_id, answer_to=other.id)


async def test_of_two_answers_one_is_delivered_and_the_other_refused(team):
    ask = await team.waiting()
    turn = await team.wake()

    outcomes = await asyncio.gather(answer(team, ask, "Red"), turn.answer(ask, "Blue"), return_exceptions=True)

    assert [isinstance(outcome, Refused) for outcome in outcomes] == [False, True]
    work = await team.assignment.turn()
    assert (texts(work.items), await work.step()) == (["Red"], ())
    with refused("ask-not-open"):
        await turn.answer(ask)


async def test_ask_is_not_closed_by_time_a_restart_a_dm_progress_or_a_plain_request(team):
    ask = await team.waiting()

    await team.advance(365 * 86_400)
    await team.crash()
    work = await resumed(team, ask.session_id)
    await work.report("progress")
    await work.end()

    assert await team.host.open_asks() == [ask]
    assert (await team.heard())[-1].ask_id == ask.id


@pytest.mark.parametrize("state", ["completed", "failed"])
async def test_terminal_report_withdraws_the_ask(team, state):
    ask = await team.waiting()

    await (await resumed(team, ask.session_id)).report(state)

    assert (await team.host.open_asks(), await team.states("ask")) == ([], ["withdrawn"])


async def test_humans_answer_takes_the_orchestrators_path_and_says_who_answered(team):
    first, second = await team.waiting(), await team.waiting()

    await answer(team, first, sender="kim")
    [humans] = (await team.assignment.turn()).items
    await (await team.wake()).answer(second)
    [bots] = (await team.assignment.turn()).items

    assert (humans.actor, bots.actor) == (Actor("kim", "human"), Actor("ada", "bot"))
    assert (humans.mode, humans.cause_id, humans.root_id) == (bots.mode, first.id, first.root_id)
    assert await team.states("ask", first.id) == await team.states("ask", second.id) == ["answering", "answered"]


async def test_ask_that_a_human_answered_first_does_not_reach_the_orchestrator(team):
    work = await team.working()
    busy = await team.wake()
    id = await work.ask()
    await work.end()

    await team.host.answer(id, "Red", sender="sam")
    await busy.end()

    assert await team.heard() == []
