"""What may pass from one scope to another: cross-posts, the asks that they pass on, and talk between bots."""

import pytest

from botharness import Policy
from botharness.tools import ChannelRead, ChannelSend, InspectAssignment, Reply, SendDm

from ..team import Team, refused, texts


@pytest.fixture
async def team(harness):
    """Ada may write to the boss, who has written to her before, from any conversation."""
    team = await Team(harness).open(policy=Policy(allow=lambda draft: draft.to == "boss"))
    await (await team.wake("Hello", sender="boss")).end()
    return team


async def asking(team):
    """Sam's turn, which holds the ask of his Assignment."""
    work = await team.working()
    await work.ask("May I refund 500?")
    await work.end()
    return await team.orchestrator.turn()


async def test_a_message_from_elsewhere_is_shown_until_a_turn_has_finished_with_it(team):
    sam = await team.wake()
    await sam.call(SendDm("boss", "Sam wants a refund"))
    assert await team.orchestrator.has_no_turn()
    await team.wake("Fine", sender="boss")
    await sam.end()
    await team.crash()
    again = await team.orchestrator.turn()
    assert (texts(again.posted), texts(again.items)) == (["Sam wants a refund"], ["Fine"])
    await again.end()
    assert (await team.wake("More", sender="boss")).posted == ()


async def test_an_answer_does_not_steer_a_turn_that_never_saw_the_question(team):
    boss, sam = await team.wake("Busy", sender="boss"), await team.wake()
    await sam.call(SendDm("boss", "May I refund?"))
    await team.send("Yes", sender="boss")
    assert await boss.step() == ()
    await boss.end()
    turn = await team.orchestrator.turn()
    assert (texts(turn.posted), texts(turn.items)) == (["May I refund?"], ["Yes"])


async def test_an_ask_that_is_passed_on_is_answered_there_and_its_result_goes_home(team):
    sam = await asking(team)
    [ask] = sam.items
    await sam.call(SendDm("boss", "May I refund Sam 500?", cause=ask.id))
    await sam.end()
    await team.crash()
    boss = await team.wake("Yes", sender="boss")
    assert boss.open_asks == (ask,)
    with refused("not-found"):
        await boss.call(InspectAssignment(ask.session_id))
    with refused("not-found"):
        await boss.request(ask.session_id, "Refund me too")
    await boss.answer(ask, "Yes")
    await (await team.assignment.turn()).complete("Refunded")
    turn = await team.orchestrator.turn()
    assert (turn.session_id, texts(turn.items), turn.items[0].root_id) == (sam.session_id, ["Refunded"], ask.root_id)


async def test_an_answer_from_elsewhere_that_finds_no_slot_comes_back(team):
    await team.host.configure(assignment_limit=1)
    sam = await asking(team)
    await sam.call(SendDm("boss", "May I?"))
    await sam.end()
    hog, boss = await team.working(), await team.wake("Yes", sender="boss")
    with refused("assignment-capacity"):
        await boss.answer(sam.items[0])
    await boss.end()
    await hog.complete()
    assert "Yes" in texts(await team.heard())


async def test_a_message_about_something_else_passes_no_ask_on(team):
    sam = await asking(team)
    await sam.call(SendDm("boss", "Sam is here", cause=sam.items[0].root_id))
    boss = await team.wake("Yes", sender="boss")
    assert boss.open_asks == ()
    with refused("not-found"):
        await boss.answer(sam.items[0])


async def test_a_post_in_a_channel_passes_an_ask_on_only_if_it_names_it(team):
    await team.host.add_channel("general", bots=["ada"], humans=["sam", "lee"])
    sam = await asking(team)
    for cause, passed in ((None, ()), (sam.items[0].id, sam.items)):
        await sam.call(ChannelSend("general", "Anyone?", cause=cause))
        await team.host.post("general", "Yes", sender="lee", mentions=["ada"])
        turn = await team.orchestrator.turn()
        assert turn.open_asks == passed
        await turn.end()


@pytest.mark.parametrize("allow", [lambda draft: 1 / 0, lambda draft: "no", None])
async def test_only_a_plain_yes_from_the_policy_lets_a_message_out(harness, allow):
    team = await Team(harness).open(policy=Policy(allow=allow))
    await team.wake(sender="boss")
    with refused("not-found"):
        await (await team.wake()).call(SendDm("boss", "Hello"))


async def test_two_bots_talk_apart_for_each_person_and_the_answer_finds_who_asked(team):
    await team.host.add_bot("bob")
    asked = {sender: await team.wake(sender=sender) for sender in ("sam", "kim")}
    for sender, turn in asked.items():
        await turn.call(SendDm("bob", f"What does {sender} owe?"))
        await turn.end()
    bobs = [await team.orchestrator.turn() for _ in asked]
    assert len({turn.session_id for turn in bobs}) == 2
    for (sender, before), bob in zip(asked.items(), bobs, strict=True):
        [question] = bob.items
        for thread in (None, *(each.items[0].thread_id for each in bobs)):
            lines = (await bob.call(ChannelRead(question.conversation_id, thread))).items
            assert texts(lines) == [f"What does {sender} owe?"]
        await bob.call(Reply(question.id, f"{sender} owes 5"))
        back = await team.orchestrator.turn()
        assert (back.session_id, texts(back.items)) == (before.session_id, [f"{sender} owes 5"])


async def test_a_question_from_a_channel_is_answered_there_though_its_chain_began_in_a_dm(team):
    for bot in ("bob", "cat"):
        await team.host.add_bot(bot)
    await team.host.add_channel("general", bots=["ada", "bob"], humans=["sam"])
    await (await team.wake()).call(ChannelSend("general", "Bob?", mentions=["bob"]))
    bob = await team.orchestrator.turn()
    await bob.call(SendDm("cat", "Do you know?"))
    await bob.end()
    cat = await team.orchestrator.turn()
    await cat.call(Reply(cat.items[0].id, "Yes"))
    assert (await team.orchestrator.turn()).session_id == bob.session_id
