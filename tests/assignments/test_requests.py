"""The three request modes, and how a turn ends: by a report, in silence, or in an error."""

import asyncio

import pytest

from botharness import Notice
from botharness.tools import CreateAssignment

from ..team import kinds, refused, texts


async def test_context_update_is_durable_wakes_nothing_and_is_in_the_next_turns_input(team):
    session = await team.finished()
    turn = await team.wake()
    await turn.request(session, "The ladder is short", mode="context-update")
    await turn.end()
    await team.crash()
    assert await team.assignment.has_no_turn() and await team.liveness(session) == "idle"

    await (await team.wake()).request(session, "Go on")

    items = (await team.assignment.turn()).items
    assert [(item.mode, item.text) for item in items] == [
        ("context-update", "The ladder is short"),
        ("next-turn", "Go on"),
    ]


@pytest.mark.parametrize("queued", [True, False])
async def test_context_update_to_a_running_session_waits_for_its_next_turn(team, queued):
    work = await team.working()
    turn = await team.wake()
    await turn.request(work.session_id, "Note", mode="context-update")
    assert await work.step() == ()
    if not queued:
        await work.complete()
        assert await team.assignment.has_no_turn()
    await turn.request(work.session_id, "Go on")
    if queued:
        await work.complete()

    assert texts((await team.assignment.turn()).items) == ["Note", "Go on"]


async def test_next_step_arrives_at_the_next_step_and_next_turn_after_the_turn(team):
    work = await team.working()
    turn = await team.wake()
    await turn.request(work.session_id, "Later")
    await turn.request(work.session_id, "Now", mode="next-step")
    await team.advance(60)
    assert not work.over.done() and await team.assignment.has_no_turn()

    assert (texts(await work.step()), await work.step()) == (["Now"], ())
    await work.complete()
    assert texts((await team.assignment.turn()).items) == ["Later"]


async def test_step_waits_for_a_request_that_is_still_on_its_way(team):
    work = await team.working()
    hold = team.engine.hold_next()
    await (await team.wake()).request(work.session_id, "Now", mode="next-step")
    step = asyncio.create_task(work.step())
    await team.pause()

    hold.release()

    assert texts(await step) == ["Now"]


@pytest.mark.parametrize("mode", ["next-step", "next-turn", None])
async def test_both_waking_modes_wake_an_idle_session(team, mode):
    session = await team.finished()

    await (await team.wake()).request(session, "More", mode=mode)

    [request] = (await team.assignment.turn()).items
    assert (request.text, request.mode, request.answer_to) == ("More", mode or "next-turn", None)


async def test_requests_of_one_mode_arrive_in_order_and_each_next_turn_has_its_own_turn(team):
    work = await team.working()
    turn = await team.wake()
    for number in "123":
        for mode in ("next-turn", "next-step", "context-update"):
            await turn.request(work.session_id, f"{mode} {number}", mode=mode)

    inputs = [texts(await work.step())]
    for _ in range(3):
        await work.complete()
        work = await team.assignment.turn()
        inputs.append(texts(work.items))

    assert inputs == [
        ["next-step 1", "next-step 2", "next-step 3"],
        ["context-update 1", "context-update 2", "context-update 3", "next-turn 1"],
        ["next-turn 2"],
        ["next-turn 3"],
    ]


async def test_next_step_request_that_meets_no_step_starts_a_new_turn(team):
    work = await team.working()
    await (await team.wake()).request(work.session_id, "Now", mode="next-step")
    await team.pause()

    await work.complete()

    assert texts((await team.assignment.turn()).items) == ["Now"]


async def test_run_that_ends_with_a_waking_intent_pending_keeps_its_slot_and_is_starting(team):
    await team.host.configure(assignment_limit=1)
    work = await team.working()
    hold = team.engine.hold_next()
    turn = await team.wake()
    await turn.request(work.session_id, "More")

    await work.complete()

    assert await team.liveness(work.session_id) == "starting"
    with refused("assignment-capacity"):
        await turn.create()
    hold.release()
    assert texts((await team.assignment.turn()).items) == ["More"]


@pytest.mark.parametrize("state", ["completed", "failed"])
async def test_terminal_report_ends_the_turn(team, state):
    work = await team.working()
    await work.report(state)

    with refused("turn-ended"):
        await work.report("progress")
    with refused("turn-ended"):
        await work.step()


async def test_terminal_report_is_stored_at_once_and_wakes_when_key_and_slot_are_free(team):
    await team.host.configure(assignment_limit=1)
    work = await team.working(continuity_key="shed")

    id = await work.report("completed")
    assert (await team.row(work.session_id)).latest_report.id == id
    assert await team.orchestrator.has_no_turn()

    await work.end()
    turn = await team.orchestrator.turn()
    assert (await turn.call(CreateAssignment("Again", continuity_key="shed"))).reused


async def test_terminal_report_waits_one_second_at_most_for_its_run(team):
    await (await team.working()).report("completed")
    await team.advance(0.75)
    assert await team.orchestrator.has_no_turn()

    await team.advance(0.25)

    assert kinds(await team.heard()) == ["completed"]


@pytest.mark.parametrize(("words", "told"), [("I gave up", "I gave up"), (None, "without a report")])
async def test_silent_turn_yields_a_settled_notice_with_its_last_words(team, words, told):
    work = await team.working()

    await work.end(words)

    [notice] = await team.heard()
    assert (notice.kind, notice.session_id, notice.ask_id) == ("settled", work.session_id, None)
    assert told in notice.text and await team.liveness(work.session_id) == "idle"


async def test_silence_is_judged_per_request(team):
    await team.host.add_bot("ada", scope="shared")
    work = await team.working()
    turn = await team.wake("And the fence", sender="kim")
    await turn.request(work.session_id)
    await turn.end()

    await work.complete()
    await (await team.assignment.turn()).end()

    report, notice = await team.heard()
    assert (report.state, report.root_id) == ("completed", work.items[0].root_id)
    assert (notice.kind, notice.root_id) == ("settled", turn.items[0].id)


async def test_settled_notice_after_a_terminal_report_is_only_recorded(team):
    await (await team.working()).complete()
    assert kinds(await team.heard()) == ["completed"]

    await team.advance(60)

    assert (await team.heard(), kinds(await team.facts(Notice))) == ([], ["settled"])


async def test_exception_yields_an_error_notice_and_a_request_resumes_the_session(team):
    work = await team.working()
    await work.fail(ValueError("No paint"))
    turn = await team.orchestrator.turn()
    assert (kinds(turn.items), texts(turn.items)) == (["error"], ["ValueError: No paint"])
    assert await team.liveness(work.session_id) == "error"

    await turn.request(work.session_id, "Try again")

    await (await team.assignment.turn()).complete()
    assert await team.liveness(work.session_id) == "idle"


async def test_request_queued_behind_a_turn_that_raises_still_has_its_turn(team):
    work = await team.working()
    await (await team.wake()).request(work.session_id, "Next")

    await work.fail()

    assert texts((await team.assignment.turn()).items) == ["Next"]


@pytest.mark.parametrize("ending", ["crash", "restart"])
async def test_crash_or_shutdown_mid_turn_yields_one_interrupted_notice(team, ending):
    work = await team.working()

    await getattr(team, ending)()

    [notice] = await team.heard()
    assert (notice.kind, notice.root_id) == ("interrupted", work.items[0].root_id)
    assert await team.liveness(work.session_id) == "error" and await team.assignment.has_no_turn()
    await team.crash()
    assert await team.heard() == []
