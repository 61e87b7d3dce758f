import asyncio

import pytest

from botharness.kernel.module import MAX_STORY_ROWS
from botharness.machines import MACHINES
from botharness.modules.inbox.admission import Admission
from botharness.operations import listings
from botharness.operations.access import reading
from botharness.operations.sequence import to_sequence
from botharness.operations.trace import Said
from botharness.providers.protocol import SendRefused
from botharness.tools import Reply, SendDm

from ..team import Team, refused
from .stage import story


def talk(told):
    return [(line.sender.name, line.recipient.name, line.text) for line in told.lines if isinstance(line, Said)]


def waits(told):
    return [(each.machine, each.awaits, each.reason) for each in told.subjects if each.awaits]


async def test_every_id_of_a_story_leads_to_all_of_it_across_bots_and_to_nothing_else(team):
    await team.host.add_bot("bea")
    turn = await team.wake("Ask Bea to paint")
    await turn.call(SendDm("bea", "Please paint"))
    await turn.end()
    turn = await team.orchestrator.turn()
    session = await turn.create("Paint")
    await turn.end()
    await (work := await team.assignment.turn()).ask()
    await work.end()
    await team.heard()
    await team.finished("Something else")

    told = story(team.folder, session)
    assert talk(told) == [
        ("sam", "ada", "Ask Bea to paint"),
        ("ada", "bea", "Please paint"),
        ("bea", session, "Paint"),
        (session, "bea", "Which colour?"),
    ]
    assert waits(told) == [("ask", "waiting for an answer", None)]
    ids = [line.id for line in told.lines if isinstance(line, Said)]
    for id in ids + [each.id for each in told.subjects if each.machine != "orchestrator"]:
        assert story(team.folder, id).lines == told.lines
    assert "Please paint" in [text for *_, text in talk(story(team.folder, turn.session_id))]


async def test_a_story_says_what_it_waits_for_even_where_nothing_has_moved_yet(team):
    await team.host.add_channel("yard", bots=["ada"], humans=["sam"], mode="digest")
    sent = await team.host.post("yard", "Nice weather", sender="sam")
    assert talk(story(team.folder, sent)) == [("sam", "#yard", "Nice weather")]
    assert waits(story(team.folder, sent)) == [("admission", "waiting for a digest", None)]


async def test_a_story_says_why_an_answer_or_a_send_failed(team, chat):
    ask = await team.waiting()
    team.engine.refuse_next()
    await team.host.answer(ask.id, "Blue", sender="sam")
    await team.heard()
    [(_, _, why)] = waits(story(team.folder, (await team.host.repairs())[0].id))
    assert "the test refused it" in why

    chat.outcomes = [SendRefused("Slow down.", temporary=True, retry_after=60)]
    await chat.say("m1", "Hello")
    turn = await team.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, "Hello, Kim"))
    await turn.end()
    told = story(team.folder, turn.items[0].id)
    assert waits(told) == [("outbox", "waiting to be sent through its provider", "Slow down.")]


async def test_a_long_story_is_cut_to_its_latest_lines_and_says_so(team):
    work = await team.working()
    await asyncio.gather(*(work.report("progress", f"Step {n}") for n in range(MAX_STORY_ROWS // 2)))
    await work.report("progress", "The last step")
    told = story(team.folder, work.session_id)
    assert (told.cut, len(told.lines), talk(told)[-1][2]) == (True, MAX_STORY_ROWS, "The last step")


@pytest.mark.parametrize("id", ["", "e", "e999", "s1", "d1", "x5", "e" + "9" * 30, "е5", "e-1"])
async def test_an_unknown_id_is_refused(team, id):
    with refused("not-found", "listings"):
        story(team.folder, id)


async def test_text_cannot_become_mermaid_syntax(team):
    sent = await team.send('a;b\nNote over p1: <b>%%{init}%% "x" #1', sender="end;\nloop")
    assert to_sequence(story(team.folder, sent)).splitlines() == [
        "sequenceDiagram",
        "    actor p1 as end#59; loop",
        "    participant p2 as ada",
        f"    p1->>p2: {sent} message<br/>a#59;b Note over p1#58; "
        "#60;b#62;#37;#37;#123;init#125;#37;#37; #34;x#34; #35;1",
    ]


async def test_pages_of_assignments_cover_all_bots_once_and_a_cursor_fits_only_its_listing(team):
    await team.host.add_bot("bea")
    made = []
    for n in range(7):
        turn = await team.wake(bot=("ada", "bea")[n % 2])
        made.append(await turn.create())
        await turn.end()
        await (await team.assignment.turn()).complete()
        await team.heard()
        team.clock.advance(n % 2)
    await team.host.stop_assignment(made[0])
    listed, cursor = [], None
    with reading(team.folder) as kernel:
        while not listed or cursor:
            page = listings.assignments(kernel, history=True, limit=2, cursor=cursor)
            listed, first, cursor = listed + list(page.items), cursor, page.cursor
        assert sorted(row.session_id for row in listed) == sorted(made)
        assert [row.updated_at for row in listed] == sorted((row.updated_at for row in listed), reverse=True)
        assert [row.session_id for row in listings.assignments(kernel, liveness="stopped").items] == made[:1]
        assert listings.assignments(kernel).items == ()
        with refused("invalid-cursor"):
            listings.assignments(kernel, bot="ada", history=True, cursor=first)


def test_every_lane_has_its_words():
    admission = MACHINES["admission"]
    assert set(Admission.outline.awaits) == set(admission.states) - set(admission.final)


async def test_a_queued_turn_is_awaited_only_in_the_story_that_waits_for_it(harness):
    def awaited(id):
        return [
            each.state for each in story(team.folder, id).subjects if each.machine == "orchestrator" and each.awaits
        ]

    team = await Team(harness).open(max_turns=1)
    earlier = await team.wake("Earlier")
    await earlier.end()
    await team.wake("Kim's", sender="kim")
    later = await team.send("Later")

    assert (awaited(earlier.items[0].id), awaited(later)) == ([], ["queued"])
    [orchestrator] = [each.id for each in story(team.folder, later).subjects if each.machine == "orchestrator"]
    for id in orchestrator, earlier.session_id:
        assert [text for *_, text in talk(story(team.folder, id))] == ["Earlier", "Later"]
