"""Provenance, and the limits that end talk between bots whatever their agents do."""

import pytest

from botharness import Message, Report
from botharness.providers.protocol import Sender, SendRefused
from botharness.tools import (
    ChannelSend,
    CreateAssignment,
    Reply,
    ReportToOrchestrator,
    SendAssignmentRequest,
    SendDm,
)

from ..team import refused, texts
from .desk import stored

OTHER = {"ada": "bob", "bob": "ada"}
ROBOT = Sender(id="robot", name="Robot", is_bot=True)


async def finish(turn):
    await turn.call(ReportToOrchestrator("completed", "Done"))


@pytest.fixture
def play(harness, desk):
    """Opens ada and bob on an agent of one item. The list that it returns collects what they are given."""

    async def play(on_item):
        given = []

        async def orchestrator(turn):
            for item in turn.items:
                given.append(item)
                if item.text == "Still there?":
                    await turn.call(Reply(item.id, "Yes"))
                else:
                    await on_item(turn, item)

        async def prepare(host):
            for bot in OTHER:
                await host.add_bot(bot)
            await host.add_channel("general", bots=OTHER, humans=["sam"])
            await host.connect(desk, bot="ada")
            await host.allow("desk", chat="c1")

        await harness.open(orchestrator=orchestrator, assignment=finish, prepare=prepare)
        return given

    return play


async def stopped_by(harness, limit):
    """The one repair, after which a Human must still get an answer."""
    await harness.settle()
    [repair] = await harness.host.repairs()
    assert (repair.kind, limit in repair.text) == ("loop-limit", True), repair
    for bot in OTHER:
        assert (await harness.host.wait_reply(await harness.host.send_dm(bot, "Still there?", sender="sam"))).text
    await harness.settle()
    return repair


def hops(given):
    return [item.hops for item in given if isinstance(item, Message) and item.text != "Still there?"]


async def pass_on(turn, item):
    await turn.call(SendDm(OTHER[turn.bot], "You", cause=item.id))


async def test_every_event_carries_its_cause_root_chain_and_hops(room):
    ada = await room.wake("Ask bob")
    await ada.call(SendDm("bob", "Paint"))
    await ada.end()
    bob = await room.orchestrator.turn()
    await bob.create("Work")
    await bob.end()
    await (await room.assignment.turn()).complete("Done")
    bob = await room.orchestrator.turn()
    await bob.call(Reply(bob.items[0].id, "Painted"))

    text_of = "(SELECT text FROM events WHERE id = e.{})".format
    rows = stored(room, f"SELECT text, {text_of('cause')}, {text_of('chain')}, hops FROM events AS e ORDER BY id")
    assert rows[:5] == [
        ("Ask bob", None, "Ask bob", 0),
        ("Paint", "Ask bob", "Ask bob", 1),
        ("Work", "Paint", "Ask bob", 1),
        ("Done", "Work", "Ask bob", 1),
        *rows[4:5],
    ]
    assert rows[-1] == ("Painted", "Done", "Ask bob", 2)
    [paint] = [fact for fact in await room.facts(Message) if fact.text == "Paint"]
    assert bob.items[0].root_id == paint.id
    assert (await bob.call_json("send_dm", {"to": "ada", "text": "Hi", "hops": 0}))["code"] == "invalid-arguments"


async def test_hops_count_from_the_highest_in_the_turn_whatever_the_cause(room):
    await room.host.add_bot("bob", scope="shared")
    ada = await room.wake()
    await ada.call(SendDm("bob", "One"))
    await ada.end()
    bob = await room.orchestrator.turn()
    human = await room.send("From a Human", bot="bob")
    await bob.step()
    await bob.call(Reply(human, "To the Human"))
    await bob.call(SendDm("ada", "Two", cause=human))
    assert (await room.host.wait_reply(human)).hops == 1
    assert hops((await room.orchestrator.turn()).items) == [2]


async def test_two_bots_stop_at_the_hop_limit_and_a_human_lets_them_go_on(harness, play):
    given = await play(pass_on)
    await harness.host.send_dm("ada", "Go", sender="sam")
    repair = await stopped_by(harness, "8 hops")
    assert hops(given) == list(range(9))

    await harness.crash()
    await harness.host.retry_repair(repair.id, actor="kim")
    repair = await stopped_by(harness, "8 hops")
    assert hops(given) == list(range(18))
    await harness.host.dismiss_repair(repair.id)
    await harness.settle()
    assert (len(hops(given)), await harness.host.repairs()) == (18, [])


async def test_naming_an_old_humans_message_as_the_cause_resets_nothing(harness, play):
    first = {}

    async def blame_the_first(turn, item):
        await turn.call(SendDm(OTHER[turn.bot], "You", cause=first.setdefault(turn.bot, item.id)))

    given = await play(blame_the_first)
    await harness.host.send_dm("ada", "Go", sender="sam")
    await stopped_by(harness, "8 hops")
    assert hops(given) == list(range(9))


async def test_a_loop_through_assignments_stops(harness, play):
    async def delegate_then_pass_on(turn, item):
        await (pass_on(turn, item) if isinstance(item, Report) else turn.call(CreateAssignment("Work", cause=item.id)))

    given = await play(delegate_then_pass_on)
    await harness.host.send_dm("ada", "Go", sender="sam")
    await stopped_by(harness, "8 hops")
    assert hops(given) == list(range(9))


async def test_a_widening_loop_stops_at_the_chains_budget_of_messages(harness, play):
    async def treble(turn, item):
        for _ in range(3):
            await pass_on(turn, item)

    given = await play(treble)
    await harness.host.send_dm("ada", "Go", sender="sam")
    await stopped_by(harness, "64 messages")
    assert len(hops(given)) == 1 + 64


@pytest.mark.parametrize("by", ["requests", "creates"])
async def test_an_orchestrator_and_its_own_assignment_stop_at_the_chains_budget(harness, play, by):
    async def never_content(turn, item):
        again = by == "requests" and isinstance(item, Report)
        await turn.call(SendAssignmentRequest(item.session_id, "Again") if again else CreateAssignment("Work"))

    given = await play(never_content)
    await harness.host.send_dm("ada", "Go", sender="sam")
    repair = await stopped_by(harness, "creates and requests")
    assert sum(isinstance(item, Report) for item in given) == 200
    assert repair.event_id == [item for item in given if isinstance(item, Report)][-1].id


async def test_a_human_lets_work_that_ran_out_of_budget_go_on(team):
    work = await team.working()
    await work.complete()
    turn = await team.orchestrator.turn()
    for number in range(199):
        await turn.request(work.session_id, str(number), mode="context-update")
    with refused("chain-budget"):
        await turn.create()
    await turn.end()
    await team.host.retry_repair((await team.host.repairs())[0].id)
    again = await team.orchestrator.turn()
    assert again.items == turn.items
    await again.create()


async def test_a_channel_cools_down_after_its_rate_limit_and_humans_get_through(harness, play):
    async def tell_bob(turn, item):
        if turn.bot == "ada":
            await turn.call(ChannelSend("general", item.text, mentions=["bob"], cause=item.id))

    async def reaches_bob(text):
        await harness.host.send_dm("ada", text, sender="sam")
        await harness.settle()
        return texts(given).count(text) == 2

    given = await play(tell_bob)
    assert [await reaches_bob(str(number)) for number in range(31)] == [True] * 30 + [False]
    await stopped_by(harness, "30 messages")
    asked = await harness.host.post("general", "Still there?", sender="sam", mentions=["bob"])
    assert (await harness.host.wait_reply(asked)).text == "Yes"
    await harness.restart(downtime=119)
    assert not await reaches_bob("Cooling")
    await harness.advance(1)
    assert await reaches_bob("Cool")


async def reply(turn, item):
    await turn.call(Reply(item.id, "Indeed"))


@pytest.mark.parametrize("burst", [1, 2])
async def test_a_loop_through_a_provider_stops_and_a_human_gets_through(harness, play, desk, burst):
    await play(reply)
    await desk.say("Go")
    answered = 0
    while await harness.settle() or len(desk.posted) > answered:
        answered = len(desk.posted)
        assert answered < 70
        for _ in range(burst):
            await desk.say("Quite", sender=ROBOT)
    await stopped_by(harness, "8 hops")
    await desk.say("Still there?")
    await harness.settle()
    assert desk.posted[-1].text == "Yes"


async def test_a_loop_stops_though_the_outside_bot_answers_in_a_new_chat_each_time(harness, play, desk):
    await play(reply)
    await harness.host.allow("desk", sender=ROBOT.id)
    for number in range(20):
        await desk.say("Out of office", chat=f"ticket-{number}", sender=ROBOT)
        await harness.settle()
        if len(desk.posted) == number:
            break
    await stopped_by(harness, "8 hops")


async def test_a_bot_that_answers_each_failed_send_stops(harness, play, desk):
    await play(reply)
    desk.script["c1"].extend([SendRefused("Not in the chat")] * 1000)
    await desk.say("Go")
    await stopped_by(harness, "64 messages")
    assert len(desk.attempts) == 65


@pytest.mark.parametrize(("answers", "seconds"), [(False, 10), (True, 86_400)])
async def test_an_outside_bots_announcements_are_no_loop(harness, play, desk, answers, seconds):
    async def take_note(turn, item):
        if answers:
            await reply(turn, item)

    given = await play(take_note)
    for _ in range(12):
        await desk.say("Build failed", sender=ROBOT)
        await harness.advance(seconds)
    assert (len(given), await harness.host.repairs()) == (12, [])


async def test_announcements_after_one_answer_are_no_loop_either(harness, play, desk):
    async def answer_the_first(turn, item):
        if len(given) == 1:
            await reply(turn, item)

    given = await play(answer_the_first)
    for _ in range(70):
        await desk.say("Build failed", sender=ROBOT)
        await harness.advance(600)
    assert (len(given), await harness.host.repairs()) == (70, [])
