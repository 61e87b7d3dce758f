"""Wake Policy, Attention Units, Observation and Attention Decisions."""

import pytest

from botharness import Message, Transition
from botharness.tools import TOOLS, InboxDecide, InboxList, InboxRead

from ..team import kinds, refused, texts


async def test_event_placement_and_admission_are_one_commit(team):
    team.crash_after(commits=1)
    sent = await team.send("Paint")
    await team.pause()

    assert team.crashes == 1
    assert [message.id for message in await team.host.read_dm("ada", "sam")] == [sent]
    assert texts(await team.heard()) == texts(await team.facts(Message)) == ["Paint"]


@pytest.mark.parametrize("state", ["completed", "failed", "blocked", "waiting-human"])
async def test_report_other_than_progress_starts_a_turn_at_once(team, state):
    work = await team.working()
    await work.report(state)
    if state in ("completed", "failed"):
        await work.end()
    assert kinds(await team.heard()) == [state]


async def test_progress_wakes_thirty_seconds_after_the_first(team):
    work = await team.working()
    await work.report("progress", "Sanded")
    await team.advance(29)
    await work.report("progress", "Primed")
    assert await team.heard() == []

    await team.advance(1)

    assert texts(await team.heard()) == ["Primed"]


@pytest.mark.parametrize("sessions", [1, 3])
async def test_progress_wakes_at_the_fifth_event(team, sessions):
    running = [await team.working() for _ in range(sessions)]
    for number in range(5):
        assert await team.orchestrator.has_no_turn()
        await running[number % sessions].report("progress")

    turn = await team.orchestrator.turn()

    assert (len(turn.items), sum(item.repeat_count for item in turn.items)) == (sessions, 5)
    await turn.end()
    await team.advance(60)
    assert await team.heard() == []


async def test_digest_deadline_survives_a_crash(team):
    await team.host.set_wake("ada", "dm", "digest")
    await team.send("Later")
    await team.crash(downtime=29)
    assert await team.heard() == []
    await team.advance(1)
    assert texts(await team.heard()) == ["Later"]


async def test_digest_that_fell_due_while_the_host_was_down_fires_as_it_opens(team):
    await team.host.set_wake("ada", "dm", "digest")
    await team.send("Later")
    await team.crash(downtime=31)
    assert texts(await team.heard()) == ["Later"]


async def test_human_overrides_the_wake_per_bot_and_source(team):
    await team.host.add_bot("bob")
    work = await team.working()
    await team.host.set_wake("ada", "progress", "immediate")
    await team.host.set_wake("ada", "dm", "none")

    await team.send("Silenced")
    await team.send("For bob", bot="bob")
    await team.advance(60)
    assert texts(await team.heard()) == ["For bob"]
    await work.report("progress")
    assert "progress" in kinds(await team.heard())

    await team.host.set_wake("ada", "progress", None)
    await work.report("progress")
    assert await team.heard() == []


async def test_model_cannot_choose_a_wake_class_or_an_engine_primitive(team):
    arguments = {name for tool in TOOLS.values() for name in tool.json_schema()["properties"]}
    assert not arguments & {"wake", "wake_class", "priority", "primitive"}
    work = await team.working()
    with refused("invalid-arguments", "mode"):
        await (await team.wake()).request(work.session_id, mode="steer")


async def test_unobserved_events_of_one_assignment_are_one_unit(team):
    work, other = await team.working(), await team.working()
    busy = await team.wake()
    for number in range(12):
        await work.report("progress", f"Coat {number}")
    await other.report("progress", "Other")
    await work.report("blocked", "Rain")
    await busy.end()

    turn = await team.orchestrator.turn()

    assert [(item.text, item.repeat_count) for item in turn.items] == [("Other", 1), ("Rain", 13)]
    await turn.end()
    await team.advance(60)
    assert await team.heard() == []


async def test_progress_after_an_immediate_report_does_not_put_off_its_wake(team):
    work = await team.working()
    busy = await team.wake()
    await work.report("blocked")
    await work.report("progress", "Going again")
    await busy.end()
    assert texts(await team.heard()) == ["Going again"]


@pytest.mark.parametrize("state", ["progress", "blocked", "waiting-human"])
@pytest.mark.parametrize(("ending", "notice"), [("end", "settled"), ("fail", "error")])
async def test_notice_does_not_swallow_the_units_latest_summary(team, state, ending, notice):
    work = await team.working()
    busy = await team.wake()
    await work.report(state, "The shed is locked")
    await getattr(work, ending)()
    await busy.end()

    items = (await team.orchestrator.turn()).items

    assert kinds(items) == [state, notice] and items[0].text == "The shed is locked"


@pytest.mark.parametrize("first", ["ask", "completed", "settled", "error"])
async def test_coalescing_never_hides_an_open_ask_a_terminal_report_or_a_waking_notice(team, first):
    work = await team.working()
    busy = await team.wake()
    await busy.request(work.session_id)
    if first in ("ask", "completed"):
        await (work.ask() if first == "ask" else work.report(first))
    await (work.fail() if first == "error" else work.end())
    later = await team.assignment.turn()
    for _ in range(6):
        await later.report("progress")
    await team.advance(1)
    await busy.end()

    assert kinds(await team.heard()) == [first, "progress"]


async def test_report_for_one_root_is_not_folded_into_one_for_another(team):
    await team.host.add_bot("ada", scope="shared")
    work = await team.working()
    busy = await team.wake(sender="kim")
    await busy.request(work.session_id)
    await work.report("blocked", "For sam")
    await work.end()
    await (await team.assignment.turn()).report("progress", "For kim")
    await busy.end()

    assert {"For sam", "For kim"} <= set(texts(await team.heard()))


async def test_unobserved_ask_gives_way_to_the_one_that_supersedes_it(team):
    work = await team.working()
    busy = await team.wake()
    await busy.request(work.session_id)
    await work.ask("Older")
    await work.end()
    await (await team.assignment.turn()).ask("Newer")
    await busy.end()

    assert [(ask.text, ask.repeat_count) for ask in await team.heard()] == [("Newer", 2)]


async def test_report_after_observation_is_new_attention(team):
    work = await team.working()
    await work.report("blocked", "Rain")
    turn = await team.orchestrator.turn()
    await work.report("blocked", "Rain")
    await turn.end()
    assert [(item.text, item.repeat_count) for item in await team.heard()] == [("Rain", 1)]


async def test_listing_and_a_humans_viewing_are_not_observation(team):
    work = await team.working()
    turn = await team.wake()
    await work.ask("Secret question")
    await team.send("Secret message")

    listing = await turn.call_json("inbox_list", {})
    await team.host.read_dm("ada", "sam"), await team.host.open_asks(), await team.rows(), await team.journal()
    await turn.end()

    assert [entry["state"] for entry in listing["items"]] == ["observed", "pending", "pending"]
    assert "Secret" not in str(listing)
    assert texts(await team.heard()) == ["Secret question", "Secret message"]


async def test_explicit_read_is_observation_and_the_item_causes_no_further_turn(team):
    work = await team.working()
    turn = await team.wake()
    id = await work.complete("Painted")

    assert (await turn.call(InboxRead(id))).text == "Painted"

    await turn.end()
    await team.advance(60)
    assert await team.heard() == []


async def test_item_read_by_a_turn_that_crashes_comes_back(team):
    turn = await team.wake("First")
    await turn.call(InboxRead(await team.send("Second")))
    await team.crash()
    assert texts(await team.heard()) == ["First", "Second"]


async def test_observed_items_are_handled_unless_ignored_or_deferred(team):
    turn = await team.wake("Handled")
    ignored, deferred = await team.send("Ignored"), await team.send("Deferred")
    await turn.step()
    await turn.call(InboxDecide(ignored, "ignored"))
    await turn.call(InboxDecide(deferred, "deferred"))
    await turn.end()

    moves = [line for line in await team.journal() if isinstance(line, Transition) and line.machine == "admission"]
    assert {move.root_id: move.dest for move in moves} == {
        turn.items[0].id: "handled",
        ignored: "ignored",
        deferred: "deferred",
    }
    with refused("ignored"):
        await team.host.wait_reply(ignored)


async def test_deferred_item_wakes_nothing_survives_a_crash_and_returns_with_the_next_wake(team):
    turn = await team.wake("Later")
    await turn.call(InboxDecide(turn.items[0].id, "deferred"))
    await turn.end()
    await team.crash(downtime=3600)
    assert await team.heard() == []

    await team.send("Now")

    assert texts(await team.heard()) == ["Later", "Now"]


async def test_inbox_pages_give_every_unfinished_item_once(team):
    turn = await team.wake()
    sent = [turn.items[0].id] + [await team.send() for _ in range(4)]

    first = await turn.call(InboxList(limit=3))
    second = await turn.call(InboxList(limit=3, cursor=first.cursor))

    assert ([entry.id for entry in first.items + second.items], second.cursor) == (sent, None)


async def test_every_turn_sees_its_bots_open_asks(team):
    asks = (await team.waiting(), await team.waiting())
    await team.restart()
    assert (await team.wake()).open_asks == asks
