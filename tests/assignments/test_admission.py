"""Creating Assignments: slots, the limit, and Continuity Keys."""

import pytest

from botharness.tools import CreateAssignment, InspectAssignment, SendAssignmentRequest, StopAssignment

from ..team import kinds, refused, texts


async def test_create_returns_after_durable_admission_and_before_the_run(team):
    team.engine.hold_next()
    turn = await team.wake()
    session = await turn.create("Paint")
    assert await team.assignment.has_no_turn()

    await team.crash()

    work = await team.assignment.turn()
    assert (work.session_id, work.purpose, texts(work.items)) == (session, "Paint", ["Paint"])


async def test_one_turn_starts_several_that_run_side_by_side(team):
    turn = await team.wake()
    sessions = [await turn.create(purpose) for purpose in "ABC"]

    running = [await team.assignment.turn() for _ in sessions]

    assert {work.session_id for work in running} == set(sessions)
    assert [row.liveness for row in await team.rows()] == ["running"] * 3


async def test_default_limit_is_three_across_all_bots(team):
    await team.host.add_bot("bob")
    for purpose in "ABC":
        await team.working(purpose)

    with refused("assignment-capacity"):
        await (await team.wake(bot="bob")).create()


@pytest.mark.parametrize("way", ["create", "reuse", "next-turn", "next-step", "answer"])
async def test_every_way_into_a_slot_is_refused_at_the_limit_and_leaves_nothing(team, way):
    await team.host.configure(assignment_limit=1)
    ask = await team.waiting(continuity_key="shed")
    await team.working("Busy")
    turn = await team.wake()
    tool = {
        "create": CreateAssignment("More"),
        "reuse": CreateAssignment("More", continuity_key="shed"),
        "answer": SendAssignmentRequest(ask.session_id, "Blue", answer_to=ask.id),
    }.get(way, SendAssignmentRequest(ask.session_id, "More", mode=way))
    before = await team.journal(), await team.rows(), len(team.engine.deliveries)

    with refused("assignment-capacity") as caught:
        await turn.call(tool)

    assert (caught.value.retryable, caught.value.details) == (True, {"active": 1, "limit": 1})
    assert (await team.journal(), await team.rows(), len(team.engine.deliveries)) == before
    assert await team.host.open_asks() == [ask]


async def test_request_to_a_running_session_and_a_context_update_need_no_slot(team):
    await team.host.configure(assignment_limit=1)
    idle = await team.finished()
    work = await team.working()
    turn = await team.wake()

    await turn.request(idle, "Note", mode="context-update")
    await turn.request(work.session_id, "Step", mode="next-step")
    await turn.request(work.session_id, "Turn", mode="next-turn")

    assert texts(await work.step()) == ["Step"]
    await work.end()
    assert texts((await team.assignment.turn()).items) == ["Turn"]


async def test_slot_is_held_while_starting_and_after_a_terminal_report_until_the_run_ends(team):
    await team.host.configure(assignment_limit=1)
    hold = team.engine.hold_next()
    turn = await team.wake()
    await turn.create("First")
    with refused("assignment-capacity"):
        await turn.create("Second")

    hold.release()
    work = await team.assignment.turn()
    await work.report("completed")
    with refused("assignment-capacity"):
        await turn.create("Second")

    await work.end()
    assert await turn.create("Second")


async def test_slot_is_held_until_the_stop_converges(team):
    await team.host.configure(assignment_limit=1)
    work = await team.working()
    turn = await team.wake()
    await turn.call(StopAssignment(work.session_id))
    with refused("assignment-capacity"):
        await turn.create()

    await team.advance(5)

    assert await turn.create()


@pytest.mark.parametrize("path", ["silence", "error", "cancel", "refusal", "doubt", "crash", "shutdown"])
async def test_slot_is_freed_on_every_path(team, path):
    await team.host.configure(assignment_limit=1)
    if path in ("refusal", "doubt"):
        (team.engine.refuse_next if path == "refusal" else team.engine.doubt_next)()
        turn = await team.wake()
        await turn.create()
        await turn.end()
    else:
        work = await team.working()
        if path == "cancel":
            work.over.cancel()
        else:
            await {"silence": work.end, "error": work.fail, "crash": team.crash, "shutdown": team.restart}[path]()
    assert len(await team.heard()) == 1

    assert (await team.working("Next")).purpose == "Next"


async def test_lowering_the_limit_cancels_nothing_and_holds_from_the_next_admission(team):
    first, second = await team.working(), await team.working()

    await team.host.configure(assignment_limit=1)
    await team.advance(60)

    assert [row.liveness for row in await team.rows()] == ["running", "running"]
    await first.complete()
    with refused("assignment-capacity"):
        await (await team.orchestrator.turn()).create()
    assert not second.over.done()


async def test_limit_is_stored_and_may_be_32(team):
    await team.host.configure(assignment_limit=32)
    await team.restart()
    turn = await team.wake()
    for number in range(32):
        await turn.create(f"Job {number}")

    with refused("assignment-capacity", "32"):
        await turn.create()


async def test_limit_that_is_not_an_integer_from_1_to_32_is_refused(team):
    for limit in (0, 33, -1, 2.0, "3", True, None):
        with refused("invalid-arguments", "assignment_limit"):
            await team.host.configure(assignment_limit=limit)


@pytest.mark.parametrize("ending", ["complete", "fail"])
async def test_key_of_an_idle_or_failed_session_reuses_it_through_a_request(team, ending):
    first = await team.working("Paint", continuity_key="shed")
    await getattr(first, ending)()

    created = await (await team.orchestrator.turn()).call(CreateAssignment("Repaint", continuity_key="shed"))

    again = await team.assignment.turn()
    assert (created.session_id, created.reused) == (first.session_id, True)
    assert (again.session_id, again.purpose, texts(again.items)) == (first.session_id, "Paint", ["Repaint"])


async def test_key_of_a_starting_running_or_stopping_session_is_busy_and_stopping_frees_it(team):
    hold = team.engine.hold_next()
    turn = await team.wake()
    first = await turn.create(continuity_key="shed")

    async def is_busy_while(liveness):
        assert await team.liveness(first) == liveness
        with refused("key-busy", first):
            await turn.create(continuity_key="shed")

    await is_busy_while("starting")
    hold.release()
    await is_busy_while("running")
    await turn.call(StopAssignment(first))
    await is_busy_while("stopping")
    await team.advance(5)

    created = await turn.call(CreateAssignment("Paint", continuity_key="shed"))
    assert created.session_id != first and not created.reused


async def test_keys_belong_to_one_bot(team):
    await team.host.add_bot("bob")
    adas = await team.finished(continuity_key="shed")

    created = await (await team.wake(bot="bob")).call(CreateAssignment("Paint", continuity_key="shed"))

    assert created.session_id != adas and not created.reused


async def test_reuse_never_changes_workspace_model_or_grants(team, tmp_path):
    narrow = await team.host.grant_workspace("ada", tmp_path)
    wide = await team.host.grant_workspace("ada", tmp_path.parent, write=True)
    session = await team.finished(continuity_key="shed", workspace=narrow.id, model="small")

    await (await team.wake()).create(continuity_key="shed", workspace=wide.id, model="large")

    work, row = await team.assignment.turn(), await team.row(session)
    assert (work.workspace, work.session.workspace, work.session.model) == (tmp_path, narrow, "small")
    assert (row.workspace, row.model) == (narrow.id, "small")


async def test_nothing_but_a_key_selects_a_session(team, tmp_path):
    same = {"workspace": (await team.host.grant_workspace("ada", tmp_path)).id, "model": "small"}
    sessions = {await team.finished("Paint", continuity_key=key, **same) for key in (None, "shed", "Shed")}
    assert len(sessions | {await team.finished("Paint", **same)}) == 4


async def test_another_bots_session_looks_exactly_like_an_unknown_one(team):
    await team.host.add_bot("bob")
    ask = await team.waiting()
    turn = await team.wake(bot="bob")

    def answer(id):
        return SendAssignmentRequest(id, "Red", answer_to=ask.id)

    for tool in (InspectAssignment, StopAssignment, lambda id: SendAssignmentRequest(id, "More"), answer):
        seen = []
        for id in (ask.session_id, "s99999"):
            with refused("not-found") as caught:
                await turn.call(tool(id))
            seen.append(repr(caught.value).replace(id, "ID"))
        assert seen[0] == seen[1]
    with refused("not-found"):
        await team.host.stop_assignment("bob", ask.session_id)
    assert (await team.rows("bob"), turn.open_asks, await team.host.open_asks()) == ((), (), [ask])


@pytest.mark.parametrize("ending", ["end", "fail", "abort"])
async def test_end_of_the_orchestrators_turn_leaves_its_assignments_running(team, ending):
    turn = await team.wake()
    await turn.create()
    work = await team.assignment.turn()

    await (team.host.abort_turn("ada") if ending == "abort" else getattr(turn, ending)())

    await work.complete()
    assert kinds(await team.heard()) == ["completed"]
