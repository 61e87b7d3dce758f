import asyncio
import os
import random

import pytest

from botharness import Refused
from botharness.operations import listings
from botharness.operations.access import reading
from botharness.operations.census import Census
from botharness.operations.prune import Retention, dry_run, prune
from botharness.operations.status import status
from botharness.operations.usage import token_use
from botharness.providers.protocol import SendRefused, SendUnknown
from botharness.tools import InboxDecide, Reply, SendDm

from ..team import refused, texts
from .stage import DAY, problems, sql, story

MONTH = Retention(older_than=30 * DAY)
THOROUGH = Retention(older_than=30 * DAY, finished_assignments=True)


async def age(team):
    """Let all so far grow old, and have a new story after it."""
    await team.pause()
    team.clock.advance(60 * DAY)
    await team.send("Good morning")
    await team.heard()


async def said(team):
    return texts(await team.host.read_dm("ada", "sam"))


async def assert_sound(team):
    await team.pause()
    assert problems(team.folder) == {}
    lines = await team.journal()
    with reading(team.folder) as kernel:
        status(kernel, team.folder), token_use(kernel), listings.conversations(kernel), listings.asks(kernel)
        sessions = [row.session_id for row in listings.assignments(kernel, history=True).items]
    for id in {*sessions, *(line.root_id for line in lines if line.root_id)}:
        assert story(team.folder, id).lines


async def test_old_finished_stories_go_and_recent_ones_stay(team):
    turn = await team.wake("A secret of the past")
    await turn.call(Reply(turn.items[0].id, "Noted"))
    await turn.end()
    await team.host.renew_orchestrator("ada")
    await age(team)
    steps = []
    pruned = await prune(team.host, MONTH, actor="kim", progress=lambda *step: steps.append(step))
    assert (pruned.stories, pruned.events, steps) == (1, 2, [(0, 2), (2, 2)])
    assert await said(team) == ["Good morning"]
    assert ("kim", "prune") in [(entry.actor, entry.action) for entry in await team.host.audit()]
    assert problems(team.folder) == {}
    await team.close()
    assert not [path.name for path in team.folder.glob("*.db*") if b"secret of the past" in path.read_bytes()]


async def test_a_finished_assignment_can_still_be_resumed_unless_it_was_let_go(team):
    session = await team.finished("Paint the shed")
    await age(team)
    pruned = await prune(team.host, MONTH)
    assert (pruned.events, pruned.resumable) == (0, 1)
    assert (await prune(team.host, THOROUGH)).assignments == 1
    assert await team.rows() == ()
    assert sql(team.folder / "sessions.db", "SELECT count() FROM log WHERE session = ?", (session,)) == [(0,)]
    turn = await team.wake("Go on")
    with refused("not-found"):
        await turn.request(session)
    await turn.end()
    await assert_sound(team)


async def test_a_key_holder_keeps_its_purpose_and_its_last_work_and_loses_the_work_between(team):
    session = await team.finished("First", continuity_key="shed")
    for purpose in ("Second", "Third"):
        await team.finished(purpose, continuity_key="shed")
    await age(team)
    await prune(team.host, THOROUGH)
    assert await said(team) == ["First", "Third", "Good morning"]
    await assert_sound(team)
    work = await team.working("Fourth", continuity_key="shed")
    assert (work.session_id, work.purpose) == (session, "First")


async def test_all_that_open_work_refers_to_is_kept(team, chat):
    ask = await team.waiting("Has an open ask")
    running = await team.working("Is running")
    chat.outcomes = [SendUnknown("The line dropped.")]
    await chat.say("m1", "Has a reply in doubt")
    turn = await team.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, "In doubt"))
    await turn.end()
    await team.host.add_bot("bea")
    turn = await team.wake("Is deferred", bot="bea")
    await turn.call(InboxDecide(turn.items[0].id, "deferred"))
    await turn.end()
    await age(team)
    assert (await prune(team.host, THOROUGH)).events == 0

    await team.host.retry_repair((await team.host.repairs())[0].id)
    await running.complete()
    await team.host.answer(ask.id, "Blue", sender="sam")
    assert (await team.assignment.turn()).purpose == "Has an open ask"
    await team.pause()
    assert chat.posted == ["In doubt"]


async def test_a_redelivery_is_still_known_and_no_id_is_given_twice(team, chat):
    first = await team.host.send_dm("ada", "Once", sender="sam", idempotency_key="k")
    await chat.say("m1", "Once")
    await team.heard()
    await age(team)
    end = (await team.journal())[-1].seq
    team.clock.advance(DAY)
    assert (await prune(team.host, Retention(older_than=0))).stories == 2
    await chat.say("m1", "Once")
    assert await team.host.send_dm("ada", "Once", sender="sam", idempotency_key="k") == first
    assert await team.orchestrator.has_no_turn()
    await team.restart()
    watch = team.host.watch(after=end)
    sent = await team.send("New")
    assert (await anext(watch)).item.id == sent and int(sent[1:]) > int(first[1:])
    await watch.aclose()


async def test_a_prune_just_after_a_restart_does_not_lower_the_next_id(team):
    await team.send()
    await team.heard()
    await age(team)
    await team.close()
    sql(team.folder / "botharness.db", "UPDATE settings SET value = 5000 WHERE name = 'id_floor'")  # As a restore does.
    await team.restart()
    assert (await prune(team.host, MONTH)).stories == 1
    await team.restart()
    assert int((await team.send())[1:]) > 5000


async def test_channel_talk_that_woke_nobody_is_pruned(team):
    await team.host.add_channel("yard", bots=["ada"], humans=["sam"])
    sent = await team.host.post("yard", "Nice weather", sender="sam")
    await team.host.edit_message(sent, "Fine weather", sender="sam")
    await age(team)
    assert (await prune(team.host, MONTH)).events == 2
    assert (await team.host.read_channel("yard")).items == ()
    assert sql(team.folder / "botharness.db", "SELECT count() FROM admissions WHERE lane IS NOT NULL") == [(0,)]
    await assert_sound(team)


async def test_only_attachments_that_no_kept_message_names_are_removed(team):
    files = {name: (name, name.encode()) for name in ("old", "shared", "uploading")}
    await team.host.send_dm("ada", "Old", sender="sam", attachments=files.values())
    await team.heard()
    await age(team)
    await team.host.send_dm("ada", "New", sender="sam", attachments=[files["shared"]])
    for path in (team.folder / "attachments").iterdir():
        if path.read_text() != "uploading":
            os.utime(path, (0, 0))
    assert (await prune(team.host, MONTH)).attachments == 1
    assert {path.read_text() for path in (team.folder / "attachments").iterdir()} == {"shared", "uploading"}


async def test_old_work_that_is_taken_up_during_a_prune_is_spared(team, monkeypatch):
    monkeypatch.setattr("botharness.operations.prune._BATCH_EVENTS", 1)
    sessions = [await team.finished(purpose) for purpose in ("Let go", "Let go", "Taken up")]
    await age(team)
    turn, requests = await team.wake("Go on"), []

    def progress(done, total):
        if not requests:
            requests.append(asyncio.create_task(turn.request(sessions[-1])))

    assert (await prune(team.host, THOROUGH, progress=progress)).assignments == 2
    assert (await requests[0]).session_id == sessions[-1]
    assert (await team.assignment.turn()).purpose == "Taken up"
    await assert_sound(team)


async def test_a_prune_that_stops_after_any_batch_leaves_a_sound_profile(team, monkeypatch):
    monkeypatch.setattr("botharness.operations.prune._BATCH_EVENTS", 1)
    for purpose in ("First", "Second", "Third", "Fourth"):
        session = await team.finished(purpose, continuity_key="shed")
    await team.host.stop_assignment(session)
    await team.heard()
    await age(team)
    found = []
    pruned = await prune(team.host, MONTH, progress=lambda *_: found.append(problems(team.folder)))
    assert (pruned.stories, pruned.assignments, found) == (4, 1, [{}] * 4)


async def test_a_dry_run_says_what_a_prune_does_and_changes_nothing(team):
    team.clock.advance(-400 * DAY)
    await team.finished()
    await team.finished()
    await team.send("Good morning")
    await team.heard()
    before, retention = await team.journal(), Retention(older_than=0, finished_assignments=True)
    foreseen = dry_run(team.folder, retention)
    assert await team.journal() == before
    team.clock.advance(1)
    assert await prune(team.host, retention) == foreseen and foreseen.assignments == 2


async def test_every_table_that_grows_with_history_is_pruned_or_kept_on_purpose(team):
    pruned = (
        "admissions asks assignments audit chains cross_posts events intents journal outbox personas sessions"
        " subagents tokens witnesses"
    )
    # These hold what is in force or unfinished, so they do not grow with history.
    current = (
        "accounts allowed bot_members bots calls channel_rates early_revisions human_members memories modules"
        " refused_work settings strangers timers wake_overrides"
    )
    kept = (
        "conversations direct_chats fire_keys grants idempotency_keys orchestrators replies_to_bots service_grants"
        " tombstones"
    )
    tables = sql(team.folder / "botharness.db", "SELECT name FROM sqlite_schema WHERE type = 'table'")
    assert {name for (name,) in tables} == {*pruned.split(), *current.split(), *kept.split()}


async def test_a_prune_spares_what_waits_for_a_timer_and_no_timer_outlives_its_work(team, chat):
    def timers():
        return sql(team.folder / "botharness.db", "SELECT machine FROM timers ORDER BY machine")

    everything = Retention(older_than=0)
    chat.outcomes = [SendRefused("Slow down.", temporary=True, retry_after=20)]
    await chat.say("m1", "Has a reply that backs off")
    turn = await team.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, "Late"))
    await turn.end()
    await team.host.set_wake("ada", "dm", "digest")
    await team.send("Gathers in a digest")
    await team.send("Is the newest story")
    await team.advance(1)
    assert (await prune(team.host, everything)).events == 0
    assert set(timers()) == {("admission",), ("outbox",)}

    await team.advance(30)
    assert texts(await team.heard()) == ["Gathers in a digest", "Is the newest story"] and chat.posted == ["Late"]
    await team.advance(1)
    assert (await prune(team.host, everything)).stories == 2
    assert timers() == []
    await assert_sound(team)


@pytest.mark.parametrize("age", [-1, float("nan"), "30d", True, None])
def test_an_age_is_a_number_of_seconds(age):
    with refused("invalid-arguments", "older_than"):
        Retention(older_than=age)


@pytest.mark.parametrize("seed", range(4))
async def test_pruning_at_random_moments_leaves_a_sound_profile_and_a_true_census(team, seed):
    dice, census, sessions = random.Random(seed), Census(), []
    await team.host.add_bot("bea")
    await team.host.configure(assignment_limit=32)

    async def play():
        while not (await team.orchestrator.has_no_turn() and await team.assignment.has_no_turn()):
            await team.heard()
            if not await team.assignment.has_no_turn():
                work = await team.assignment.turn()
                if dice.random() < 0.5:
                    await work.report("progress")
                if (roll := dice.random()) < 0.8:
                    await (work.ask() if roll < 0.4 else work.report("completed"))
                await (work.fail() if roll > 0.9 else work.end())

    for _ in range(14):
        turn = await team.wake("Do something")
        cause, asks = next(item.id for item in turn.items if item.text == "Do something"), await team.host.open_asks()
        try:
            match dice.choice(["create", "create", "request", "answer", "stop", "tell"]):
                case "request" if sessions:
                    await turn.request(dice.choice(sessions), cause=cause)
                case "answer" if asks:
                    await turn.request(asks[0].session_id, answer_to=asks[0].id, cause=cause)
                case "stop" if sessions:
                    await team.host.stop_assignment(dice.choice(sessions))
                case "tell":
                    await turn.call(SendDm("bea", "Hello", cause=cause))
                case _:
                    sessions.append(await turn.create(cause=cause, continuity_key=dice.choice([None, None, "k"])))
        except Refused as refusal:
            assert refusal.code in ("not-found", "assignment-stopped")
        await turn.end()
        await play()
        await team.advance(DAY)
        await play()
        if dice.random() < 0.5:
            asks = await team.host.open_asks()
            await prune(team.host, Retention(older_than=dice.choice([0, 3]) * DAY, finished_assignments=True))
            assert await team.host.open_asks() == asks
            await assert_sound(team)
        with reading(team.folder) as kernel:
            assert census.take(kernel) == Census().take(kernel)
    assert sql(team.folder / "botharness.db", "SELECT count() FROM events WHERE text = 'Do something'") < [(14,)]


async def test_no_pruned_text_is_left_in_pages_that_had_split(team):
    for n in range(12):
        await team.finished(f"A secret of the past, {n}: " + "x" * 500)
    await team.host.renew_orchestrator("ada")
    await age(team)
    assert (await prune(team.host, Retention(older_than=DAY, finished_assignments=True))).assignments == 12
    await team.close()
    assert not [path.name for path in team.folder.glob("*.db*") if b"secret of the past" in path.read_bytes()]
