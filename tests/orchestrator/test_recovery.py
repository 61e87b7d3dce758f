"""Recovery turns: what comes back after an Orchestrator's turn crashed or raised, and what is not done twice."""

import asyncio

import pytest

from botharness import Message
from botharness.tools import InboxDecide, ListAssignments, Reply, StopAssignment

from ..team import assignment, kinds, orchestrator, refused, texts


async def cut_off(team, turn, how):
    """Break the turn, and take the one that recovers it."""
    if how == "raise":
        await turn.fail()
        await team.advance(5)
    else:
        await getattr(team, how)()
    return await team.orchestrator.turn()


async def together(team, *messages):
    await asyncio.gather(*map(team.send, messages))
    return await team.orchestrator.turn()


@pytest.mark.parametrize("how", ["crash", "restart", "raise"])
async def test_items_come_back_in_a_turn_that_is_told_what_was_committed_and_holds_nothing_new(team, how):
    turn = await team.wake("Paint")
    session = await turn.create("Paint")
    if how != "raise":
        await team.send("New")

    again = await cut_off(team, turn, how)
    await team.send("Newer")

    assert (turn.recovery, again.recovery, again.items, await again.step()) == (False, True, turn.items, ())
    [call] = again.committed
    assert (call.tool, call.arguments["purpose"], call.result["session_id"]) == ("create_assignment", "Paint", session)
    await again.end()
    messages = [item for item in await team.heard() if isinstance(item, Message)]
    assert texts(messages) == (["Newer"] if how == "raise" else ["New", "Newer"])


async def test_item_delivered_at_a_step_comes_back_too(team):
    turn = await team.wake("First")
    await team.send("Second")
    await turn.step()

    assert texts((await cut_off(team, turn, "crash")).items) == ["First", "Second"]


async def test_orchestrators_accepted_delivery_is_history_only(team):
    hold = team.engine.hold_next(accepted=True, role="orchestrator")
    await team.send("Paint")
    await hold.reached()

    await team.crash()

    assert texts(await team.heard()) == ["Paint"]


@pytest.mark.parametrize("how", ["crash", "raise"])
async def test_nth_equal_call_returns_the_nth_recorded_result(team, how):
    turn = await team.wake()
    reply = Reply(turn.items[0].id, "On it")
    first = [await turn.create(), await turn.create(), await turn.call(reply)]

    turn = await cut_off(team, turn, how)
    assert await turn.create() == first[0]
    turn = await cut_off(team, turn, how)

    assert [await turn.create(), await turn.create(), await turn.call(reply)] == first
    assert await turn.create() not in first
    assert texts(await team.host.read_dm("ada", "sam")) == ["Paint the shed", "On it"]


async def test_equal_call_for_new_work_is_a_new_change(team):
    turn = await team.wake()
    first = await turn.create()
    await (await cut_off(team, turn, "crash")).end()
    await team.heard()

    assert await (await team.wake()).create() != first


async def test_deferred_item_returns_with_its_recorded_results(team):
    turn = await team.wake("Paint")
    [item] = turn.items
    session = await turn.create(cause=item.id)
    await turn.call(InboxDecide(item.id, "deferred"))
    await turn.end()

    again = await team.wake("Anything")

    assert (again.items[0], await again.create(cause=item.id)) == (item, session)


async def test_call_whose_delivery_has_since_failed_is_made_afresh(team):
    work = await team.working()
    await work.ask()
    await work.end()
    turn = await team.orchestrator.turn()
    team.engine.hold_next()
    first = await turn.answer(turn.items[0])

    again = await cut_off(team, turn, "crash")

    assert await again.answer(again.items[0]) != first
    assert texts((await team.assignment.turn()).items) == ["Blue"]


async def test_failure_that_the_recovery_turn_made_good_is_not_announced_afterwards(team):
    work = await team.working()
    await work.ask()
    await work.end()
    turn = await team.orchestrator.turn()
    team.engine.hold_next()
    await turn.answer(turn.items[0])
    again = await cut_off(team, turn, "crash")

    await again.answer(again.items[0])
    await again.end()

    assert await team.heard() == []


@pytest.mark.parametrize("ending", ["crash", "raise"])
async def test_failed_create_is_made_good_by_its_notice_or_by_the_recovery_turn_but_not_by_both(harness, ending):
    attempts, broken = [], asyncio.Event()

    async def breaks_once(turn):
        await orchestrator(turn)
        attempts.append(turn.id)
        if len(attempts) == 1:
            await broken.wait()
            raise RuntimeError

    host = await harness.open(orchestrator=breaks_once, assignment=assignment)
    await host.add_bot("ada")
    harness.engine.refuse_next()
    await host.send_dm("ada", "Paint the shed", sender="sam")
    await harness.pause()

    if ending == "crash":
        await harness.crash()
    broken.set()
    await harness.settle()

    assert texts(await harness.host.read_dm("ada", "sam")) == ["Paint the shed", "Painted it blue."]


async def test_answer_that_was_accepted_is_not_refused_as_a_second_one(team):
    work = await team.working()
    await work.ask()
    await work.end()
    turn = await team.orchestrator.turn()
    first = await turn.answer(turn.items[0])
    await (await team.assignment.turn()).complete()

    again = await cut_off(team, turn, "crash")

    assert await again.answer(again.items[0]) == first


async def test_reads_run_afresh_and_a_stop_is_never_undone(team):
    turn = await team.wake()
    assert (await turn.call(ListAssignments(history=True))).items == ()
    session = await turn.create(continuity_key="shed")
    await team.host.stop_assignment("ada", session)

    again = await cut_off(team, turn, "crash")

    assert [row.liveness for row in (await again.call(ListAssignments(history=True))).items] == ["stopped"]
    assert await again.create(continuity_key="shed") == session
    assert (await again.call(StopAssignment(session))).liveness == "stopped"
    assert await team.assignment.has_no_turn()


@pytest.mark.parametrize("commits", range(14))
async def test_deterministic_orchestrator_never_creates_or_replies_twice(harness, commits):
    host = await harness.open(orchestrator=orchestrator, assignment=assignment)
    await host.add_bot("ada")
    await host.send_dm("ada", "Paint the shed", sender="sam")
    harness.crash_after(commits=commits)

    await harness.settle()

    assert texts(await harness.host.read_dm("ada", "sam")) == ["Paint the shed", "Painted it blue."]
    assert (len((await harness.host.assignments("ada", history=True)).items), await harness.host.repairs()) == (1, [])


async def test_failed_turn_has_three_attempts_one_and_five_seconds_apart(team):
    sent = await team.send()
    for wait in (1, 5):
        await (await team.orchestrator.turn()).fail()
        await team.advance(wait - 0.25)
        assert await team.orchestrator.has_no_turn()
        await team.advance(0.25)
    waiting = asyncio.create_task(team.host.wait_reply(sent))

    await (await team.orchestrator.turn()).fail(KeyError("colour"))

    with refused("needs-repair", "KeyError"):
        await waiting
    [repair] = await team.host.repairs()
    assert (repair.kind, repair.event_id, repair.bot) == ("needs-repair", sent, "ada")


async def exhaust(team):
    """Fail a turn that made a create, and its retries. Returns that Session and the repair."""
    turn = await team.wake("Bad")
    session = await turn.create()
    await (await team.assignment.turn()).report("progress")
    await team.host.set_wake("ada", "notice", "none")
    for _ in range(2):
        turn = await cut_off(team, turn, "raise")
    await turn.fail()
    [repair] = await team.host.repairs()
    await team.advance(60)
    await team.heard()
    return session, repair


async def test_item_that_needs_repair_enters_no_turn_until_a_human_retries_it(team):
    session, repair = await exhaust(team)
    await team.restart(downtime=3600)
    await team.send("Good")
    assert texts(await team.heard()) == ["Good"]

    await team.host.retry_repair(repair.id, actor="kim")

    turn = await team.orchestrator.turn()
    assert (texts(turn.items), await turn.create(), await team.host.repairs()) == (["Bad"], session, [])
    assert texts((await cut_off(team, turn, "raise")).items) == ["Bad"]


async def test_dismissed_item_is_ignored(team):
    _, repair = await exhaust(team)

    await team.host.dismiss_repair(repair.id)

    with refused("ignored"):
        await team.host.wait_reply(repair.event_id)
    assert (await team.host.repairs(), await team.heard()) == ([], [])


async def test_after_an_exception_each_item_is_tried_alone_so_a_bad_one_harms_no_other(harness):
    async def echo(turn):
        for item in turn.items:
            await turn.call(Reply(item.id, str(100 // int(item.text))))

    host = await harness.open(orchestrator=echo, assignment=echo)
    await host.add_bot("ada")
    sent = await asyncio.gather(*(host.send_dm("ada", text, sender="sam") for text in "205"))

    await harness.settle()

    assert texts(await host.read_dm("ada", "sam"))[3:] == ["50", "20"]
    assert [repair.event_id for repair in await host.repairs()] == [sent[1]]


async def test_item_that_waits_for_its_retry_blocks_no_new_one(team):
    await (await team.wake("Bad")).fail()
    assert texts((await team.wake("Good")).items) == ["Good"]


async def test_crashes_have_their_own_allowance_of_ten_and_recover_as_the_host_opens(team):
    turn = await team.wake()
    for _ in range(2):
        turn = await cut_off(team, turn, "raise")
    for _ in range(9):
        turn = await cut_off(team, turn, "crash")

    await team.crash()

    assert await team.orchestrator.has_no_turn() and len(await team.host.repairs()) == 1


async def test_item_that_crashes_the_host_does_not_take_its_neighbours_to_repair(team):
    turn, served = await together(team, "Before", "Poison", "After"), []
    while turn:
        if "Poison" in texts(turn.items):
            await team.crash()
        else:
            served += texts(turn.items)
            await turn.end()
        turn = None if await team.orchestrator.has_no_turn() else await team.orchestrator.turn()

    assert (served, len(await team.host.repairs())) == (["Before", "After"], 1)


@pytest.mark.parametrize("fault", ["refuse_next", "doubt_next"])
async def test_turn_that_could_not_be_delivered_is_tried_again(team, fault):
    getattr(team.engine, fault)(role="orchestrator")
    await team.send()
    await team.advance(1)
    assert kinds(await team.heard()) == ["message"]


async def test_wait_for_a_retry_survives_a_crash(team):
    await (await team.wake()).fail()
    await team.crash(downtime=0.5)
    assert await team.orchestrator.has_no_turn()
    await team.advance(0.5)
    assert kinds(await team.heard()) == ["message"]
