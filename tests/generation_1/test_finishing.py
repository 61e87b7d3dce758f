"""The profile `team` of release 0.1.0, read back and finished: as it crashed, from its backup, and after a kill.

Each way is lived through once, and each test looks at one side of what came of it.
"""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from botharness import Message, Request

from . import agents, doomed, kept
from .later import living

KILLS = {"killed early": 1 / 3, "killed late": 2 / 3, "killed once open": 1}
"""How far through the moments that are worth a kill."""
OWED = {
    "Buy bred": "Re: Buy bread",
    "Rain tomorrow": "Re: Rain tomorrow",
    "And another": "Re: And another",
    "Just starting": "Re: Just starting",
    "Aborted too soon": "Re: Aborted too soon",
    "No hurry": "Re: No hurry",
    "Put off again and again": "Re: Put off again and again",
    "Paint the attic": "Painted it quietly.",
    "Paint the window": "Painted the window.",
    "Paint the door": "Painted the door.",
    "Paint the pond": "The Assignment was stopped.",
    "Paint the boat": "Painted it yellow.",
    "Paint the step": "Painted it green.",
    "Paint the shed": "Painted it teal.",
    "Count the bricks": "Painted it teal.",
    "Paint the gate": "Painted it, as told: teal",
    "Paint the porch": "Painted it, as told: Go on",
    "Then the frame": "Painted it blue.",
    **{f"Paint the {what}": "Painted it blue." for what in ("barn", "fence", "hall", "mast", "post", "roof", "sill")},
    **{f"Paint the {what}": "Painted it blue." for what in ("stairs", "first pole", "second pole", "third pole")},
}
"""Each message that had no reply at the crash, and the one that it is to get."""
NEVER_ANSWERED = {"Buy gold", "Never mind", "Paint the kennel", "Tulips, surely"}
"""One recalled, one aborted, one to a bot that was removed, and one that woke nobody."""


@pytest.fixture(scope="module", params=["crashed", "restored", *KILLS])
def end(request, tmp_path_factory):
    home = kept.move_in(tmp_path_factory.mktemp("finished"))
    profile = kept.restored(home, "team") if request.param == "restored" else home / "team"
    if request.param in KILLS:
        chosen = doomed.worth_a_kill(request.getfixturevalue("moments"))
        doomed.kill_at(profile, chosen[round((len(chosen) - 1) * KILLS[request.param])])
    return asyncio.run(finish(profile, is_restored=request.param == "restored"))


async def finish(profile, **known):
    async with living(profile, reading=True) as life:
        await life.run_on()
        unasked = [
            (sent, at) for desk in life.desks.values() for sent, at in zip(desk.attempts, desk.times, strict=True)
        ]
        await life.see_it_out()
        host, memory = life.host, await life.host.memory("ada")
        return SimpleNamespace(
            **known,
            profile=profile,
            life=life,
            unasked=unasked,
            facts=await life.facts(),
            rows=[row for bot in await host.bots() for row in (await host.assignments(bot, history=True)).items],
            notes=(await memory.history(path="notes.md")).items,
            persona=await memory.persona(),
        )


def replies(facts):
    """The texts of the replies to each message from a Human or the application, by its own text and id."""
    said = [item for item in facts if isinstance(item, Message)]
    return {
        (message.text, message.id): [
            reply.text for reply in said if reply.reply_to == message.id and reply.actor.kind == "bot"
        ]
        for message in said
        if message.actor.kind != "bot"
    }


def test_all_that_was_stored_is_read_back(end):
    assert kept.losses(end.life.read, kept.expected()["team"]["read"]) == []


def test_each_unfinished_message_gets_the_reply_that_it_was_owed(end):
    said = kept.messages(kept.expected()["team"]["read"]["journal"])
    answered = {message["reply_to"] for message in said if message["actor"]["kind"] == "bot"}
    waiting = {m["text"]: m["id"] for m in said if m["actor"]["kind"] != "bot" and m["id"] not in answered}
    got = replies(end.facts)
    assert {text: got[text, id] for text, id in waiting.items()} == {
        **{text: [reply] for text, reply in OWED.items()},
        **{text: [] for text in NEVER_ANSWERED},
    }


def test_no_message_is_replied_to_twice(end):
    counts = {message: len(texts) for message, texts in replies(end.facts).items() if message[0] not in NEVER_ANSWERED}
    assert set(counts.values()) == {1}, counts


def test_no_assignment_is_created_twice(end):
    asked = [text for text, _ in replies(end.facts) if text.startswith("Paint") and text != "Paint the kennel"]
    assert sorted(row.purpose for row in end.rows) == sorted([*asked, "Count the bricks"])


@pytest.mark.parametrize(
    ("text", "tools"),
    [
        ("Remember the milk", ["memory_write", "reply"]),
        ("Are you there?", ["reply"]),
        ("Try once more", ["reply", "create_assignment"]),  # It shares its turn with the next.
        ("Paint the barn", ["reply", "create_assignment"]),
        ("Third time lucky", ["reply"]),
        ("A hard question", ["reply"]),
    ],
)
def test_a_recovery_turn_is_told_what_the_earlier_attempts_did(end, text, tools):
    turn = end.life.given(text).turn
    assert turn.recovery
    assert [call.tool for call in turn.committed] == tools


def test_a_write_to_memory_is_not_made_again(end):
    assert len(end.notes) == 1


def test_each_request_that_was_waiting_enters_one_turn(end):
    entered = [seen.item for seen in end.life.seen if isinstance(seen.item, Request)]
    assert max(Counter(request.id for request in entered).values()) == 1
    waiting = ["Use the ladder", "Two coats", "And its ceiling", "Mind the lamp", "It is wet", "green"]
    waiting += ["Paint the fence", "Paint the mast", "Then the frame, slowly"]
    assert sorted(request.text for request in entered if request.text in waiting) == sorted(waiting)
    assert "white" not in [request.text for request in entered]  # It had entered the turn that was cut off.


def test_work_that_a_loop_limit_stopped_goes_on_from_there(end):
    bricks = [seen.item.text for seen in end.life.seen if seen.item.text.startswith("Brick")]
    assert bricks == [f"Brick {n}" for n in range(agents.BRICKS)]
    assert [int(item.text) for item in end.facts if item.text.isdigit()] == list(range(20, -1, -1))


@pytest.mark.parametrize(
    "text", ["Painted the door.", "Third time lucky", "No hurry"], ids=["hold", "backoff", "digest"]
)
def test_an_item_wakes_its_bot_at_its_stored_time(end, untouched, text):
    query = f"SELECT due_at FROM admissions JOIN events ON events.id = event WHERE text = '{text}'"
    [due_at] = kept.column(untouched / "team/botharness.db", query)
    assert end.life.given(text).at == due_at > kept.expected()["team"]["at"]


def test_a_held_report_whose_run_the_crash_ended_comes_at_once(end):
    assert end.life.given("Painted the window.").at == kept.expected()["team"]["at"]


def test_a_progress_report_still_stands_for_the_one_before_it(end):
    assert end.life.given("Two walls").item.repeat_count == 2
    assert "One wall" not in [seen.item.text for seen in end.life.seen]


def test_a_send_that_was_backing_off_goes_at_its_stored_time_unless_it_was_restored(end, untouched):
    query = "SELECT name, due_at FROM outbox JOIN conversations ON conversations.id = conversation WHERE due_at"
    due = dict(kept.sql(untouched / "team/botharness.db", query))
    first = {sent.route.chat_id: at for sent, at in reversed(end.unasked)}
    if end.is_restored:
        assert first == {}
    else:
        assert {chat: first[chat] for chat in due} == due


def test_each_chat_gets_what_it_was_owed_once_and_in_order(end):
    was = kept.expected()["team"]["posted"]
    posted = {}
    for name, desk in end.life.desks.items():
        for chat, text in was[name] + [(sent.route.chat_id, sent.text) for sent in desk.attempts]:
            posted.setdefault(chat, []).append(text)
    assert posted == {
        "done": ["Re: Two files"],
        "lobby": ["Re: Beep"],
        "recalled": ["Re: Ahead of it"],
        "news": ["The word"],
        "backoff": ["Re: Backing off"],
        "half": end.life.desks["desk"].parts(f"Re: {agents.LONG}"),
        "doubted": ["Re: In doubt"],
        "flying": ["Re: In flight", "Re: Next in line"],
        "unknown": ["Re: Nobody knows"],
        "approved": ["Re: Approved by a Human"],
        "lost": ["Re: In flight, with no window"],
    }


def test_a_send_is_repeated_under_its_old_key_and_to_its_old_place(end):
    first = {sent.route.chat_id: sent for sent in reversed(end.life.desks["desk"].attempts)}
    keys = kept.expected()["team"]["last_keys"]
    assert {chat: sent.key for chat, sent in first.items()} == {chat: keys[chat] for chat in first}
    assert (first["flying"].route.message_id, first["news"].route.message_id) == ("In flight", None)


def test_a_send_that_may_have_been_posted_waits_for_a_human(end):
    assert not {"unknown", "lost"} & {sent.route.chat_id for sent, _ in end.unasked}


def test_a_session_resumes_with_its_state_and_all_that_it_was_created_with(end):
    seen = end.life.given("Use the ladder")
    turn = seen.turn
    assert seen.state == {"sanded": True}
    assert (turn.purpose, turn.session.model, turn.session.dependencies) == ("Paint the shed", "large", ("ladder",))
    assert turn.workspace == end.profile.parent / "shed"
    assert {"channel_read", "memory_read"} <= set(turn.session.tools) and "memory_write" not in turn.session.tools
    assert (turn.persona, end.persona) == ("You are Ada.", "You are Countess Ada.")


def test_an_orchestrator_resumes_with_its_state_and_its_persona(end):
    seen = end.life.given("Buy bread")
    assert seen.item.revised == "edit"
    assert seen.state == {"favourite": {"colour": "青", "coats": [1, 2.5, None]}}
    assert (seen.turn.persona, seen.turn.session.instructions) == ("You are Ada.", "Be brief.")


def test_an_orchestrator_that_was_due_a_renewal_starts_afresh(end):
    [seen] = [seen for seen in end.life.seen if seen.turn.bot == "eve"]
    assert (seen.item.text, seen.state, seen.turn.session.instructions) == ("Catch up", {}, "Start afresh.")


@pytest.mark.parametrize("speaker", ["mia", "max", "Paint the gate", "Paint the porch"])
def test_a_models_next_request_holds_its_earlier_history(end, speaker):
    earlier = kept.expected()["team"]["histories"][speaker]
    request = next(request for request in end.life.server.requests if agents.speaker(request) == speaker)
    assert agents.history(request)[: len(earlier)] == earlier
    assert any(message["calls"] for message in agents.history(request))


def test_nothing_is_left_but_talk_that_woke_nobody(end):
    status = kept.command(end.profile, "status")
    assert [status[name] for name in ("slots_held", "open_asks", "repairs", "unsent")] == [0, 0, 0, 0]
    assert {bot["orchestrator"] for bot in status["bots"]} == {"idle"}
    waiting = {bot["name"]: sum(lane["count"] for lane in bot["inbox"]) for bot in status["bots"] if bot["inbox"]}
    assert waiting == {"cat": 1, "eve": 3, "toc": 2}


def test_the_doctor_finds_nothing_afterwards(end):
    assert kept.problems(end.profile) == []
