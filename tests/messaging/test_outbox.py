"""What goes out: where to, under whose leave, in what order, and what happens when a send goes wrong."""

from itertools import pairwise

import pytest
from attrs import evolve

from botharness import Undelivered
from botharness.providers.protocol import ReplyRoute, SendRefused, SendUnknown
from botharness.tools import ChannelRead, ChannelSend, Reply

from ..team import refused, texts
from .desk import HANG, Desk, is_on_disk

BUSY, GONE, LOST = SendRefused("Busy", temporary=True), SendRefused("Not in the chat"), SendUnknown("Timed out")
with_a_window = pytest.mark.parametrize("desk", ["idempotent"], indirect=True)


@pytest.fixture
def desk(request):
    return Desk(size=10, window=600 if hasattr(request, "param") else None)


@pytest.fixture
def answer(office, desk):
    """Sam writes in a chat, and ada replies with these texts."""

    async def answer(*replies, chat="c1"):
        await desk.say(chat=chat)
        turn = await office.orchestrator.turn()
        sent = [await turn.call(Reply(turn.items[0].id, text)) for text in replies]
        await turn.end()
        return sent

    return answer


@pytest.fixture
async def queued(office, desk):
    """A Service Action that waits for its second attempt, ten seconds on. The value is its grant."""
    await office.host.add_bot("ada", scope="shared")
    grant = await office.host.grant_service("desk", "news")
    desk.script["news"].append(evolve(BUSY, retry_after=10))
    turn = await office.wake()
    await turn.call(ChannelSend(grant.channel, "News"))
    await turn.end()
    return grant


async def test_a_reply_goes_to_the_chat_and_thread_captured_with_its_event(office, desk):
    await office.host.add_bot("ada", scope="shared")
    first = await desk.say(chat="group", thread_id="t1", direct=False, mentioned=True)
    turn = await office.orchestrator.turn()
    second = await desk.say(chat="group", thread_id="t2", direct=False, mentioned=True)
    third = await desk.say(chat="other")
    for item in [*await turn.step(), *turn.items]:
        await turn.call(Reply(item.id, "Yes"))
        await office.pause()
    assert [sent.route for sent in desk.posted] == [
        ReplyRoute("group", "t2", second),
        ReplyRoute("other", None, third),
        ReplyRoute("group", "t1", first),
    ]


@pytest.mark.parametrize("ending", ["report", "notice"])
async def test_a_reply_to_a_report_or_notice_goes_to_its_root(office, desk, ending):
    asked = await desk.say(thread_id="t1")
    turn = await office.orchestrator.turn()
    await turn.create()
    await turn.end()
    await desk.say(chat="other")
    await office.heard()
    work = await office.assignment.turn()
    await (work.complete() if ending == "report" else work.fail())

    turn = await office.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, "Over"))
    await turn.end()
    assert [sent.route for sent in desk.posted] == [ReplyRoute("c1", "t1", asked)]


async def test_a_bot_replies_only_to_an_event_that_it_was_given(office, desk, answer):
    await office.host.add_bot("ada", scope="shared")
    [own] = await answer("Mine")
    turn = await office.wake()
    for id in own.id, "e999999", "m1", "c1":
        with refused("not-found"):
            await turn.call(Reply(id, "Hi"))
    assert (await turn.call_json("reply", {"to": turn.items[0].id, "text": "Hi", "chat_id": "c1"}))["ok"] is False
    assert texts(desk.attempts) == ["Mine"]


async def test_nothing_is_sent_before_its_commit(office, desk):
    await desk.say()
    turn = await office.orchestrator.turn()
    await office.pause()
    office.crash_after(commits=0)
    assert (await turn.call_json("reply", {"to": turn.items[0].id, "text": "Lost"}))["ok"] is False
    await office.pause()
    assert desk.attempts == []


async def test_writing_first_needs_a_service_grant_for_that_chat(office, desk, answer):
    await office.host.add_bot("ada", scope="shared")
    await answer("A reply")
    grant = await office.host.grant_service("desk", "news", actor="kim")
    turn = await office.wake()
    with refused("grant-required"):
        await turn.call(ChannelSend("desk:c1", "News"))
    await turn.call(ChannelSend(grant.channel, "News"))
    await office.host.revoke_service(grant, actor="kim")
    with refused("grant-required"):
        await turn.call(ChannelSend(grant.channel, "More"))

    assert [(sent.text, sent.route) for sent in desk.posted][1:] == [("News", ReplyRoute("news"))]
    assert texts((await turn.call(ChannelRead(grant.channel))).items) == ["News"]
    assert [e.action for e in await office.host.audit() if e.actor == "kim"] == ["grant_service", "revoke_service"]


async def test_sending_needs_the_providers_capability(office, desk):
    desk.capabilities = evolve(desk.capabilities, reply=False, proactive_send=False)
    await office.restart()
    await office.host.grant_service("desk", "c1")
    await desk.say()
    turn = await office.orchestrator.turn()
    for tool in ChannelSend("desk:c1", "News"), Reply(turn.items[0].id, "Hi"):
        with refused("not-supported"):
            await turn.call(tool)


@pytest.mark.parametrize("change", ["revoked", "granted anew", "capability lost"])
async def test_grant_and_capability_are_checked_again_before_the_send(office, desk, queued, change):
    if change == "capability lost":
        desk.capabilities = evolve(desk.capabilities, proactive_send=False)
        await office.restart()
    else:
        await office.host.revoke_service(queued)
    if change == "granted anew":
        await office.host.grant_service("desk", "news")
    await office.advance(60)
    assert (len(desk.attempts), desk.posted) == (1, [])
    assert [type(item) for item in await office.heard()] == [Undelivered]


async def test_a_removed_bot_sends_nothing_more(office, desk, queued):
    await office.host.remove_bot("ada")
    await office.advance(60)
    assert desk.posted == []


@with_a_window
async def test_a_send_in_doubt_is_neither_repeated_nor_called_undelivered_after_a_revocation(office, desk):
    await office.host.add_bot("ada", scope="shared")
    grant = await office.host.grant_service("desk", "news")
    desk.script["news"].append(LOST)
    turn = await office.wake()
    await turn.call(ChannelSend(grant.channel, "News"))
    await turn.end()
    await office.host.revoke_service(grant)
    await office.advance(60)
    [repair] = await office.host.repairs()
    assert (repair.kind, await office.heard()) == ("unknown-outcome", [])
    await office.host.retry_repair(repair.id)
    await office.advance(60)
    assert len(desk.attempts) == 1


async def test_a_chat_keeps_its_order_and_holds_up_no_other(office, desk, answer):
    desk.script["c1"].extend([BUSY, BUSY])
    held = desk.hold("c2")
    await answer("1a", "1b", "1c")
    await answer("2a", "2b", chat="c2")
    await answer("3a", "3b", chat="c3")
    assert texts(desk.posted) == ["3a", "3b"]
    await office.advance(10)
    held.set_result(None)
    await office.settle()
    assert texts(desk.posted) == ["3a", "3b", "1a", "1b", "1c", "2a", "2b"]


async def test_a_temporary_refusal_is_retried_with_growing_waits(office, desk, answer):
    desk.script["c1"].extend([BUSY] * 5)
    await answer("Hi")
    await office.settle()
    assert [later - earlier for earlier, later in pairwise(desk.times)] == [0.5, 1, 2, 4, 8]
    assert (texts(desk.posted), await office.heard()) == (["Hi"], [])


async def test_the_providers_wait_is_honoured_across_a_crash(office, desk, answer):
    desk.script["c1"].append(evolve(BUSY, retry_after=900))
    await answer("Hi")
    await office.crash(downtime=100)
    await office.advance(799)
    assert len(desk.attempts) == 1
    await office.advance(1)
    assert texts(desk.posted) == ["Hi"]


async def test_temporary_refusals_end_after_a_day(office, desk, answer):
    desk.script["c1"].extend([evolve(BUSY, retry_after=50_000)] * 9)
    await answer("Hi")
    await office.advance(200_000)
    assert len(desk.attempts) == 3
    assert [type(item) for item in await office.heard()] == [Undelivered]


async def test_the_orchestrator_learns_of_a_send_that_failed_for_good_and_it_is_not_rerouted(office, desk, answer):
    await office.host.grant_service("desk", "c1")
    desk.script["c1"].append(GONE)
    failed, _ = await answer("First", "Second")
    [notice] = await office.heard()
    assert (type(notice), notice.message_id) == (Undelivered, failed.id)
    assert "Not in the chat" in notice.text
    await office.advance(86_400)
    assert [(sent.text, sent.route.message_id) for sent in desk.attempts] == [("First", "m1"), ("Second", "m1")]


@pytest.mark.parametrize("outcome", [LOST, RuntimeError("https://hook.test/?token=hush"), HANG])
async def test_an_unknown_outcome_without_idempotency_is_a_repair(office, desk, answer, outcome):
    desk.script["c1"].append(outcome)
    [sent] = await answer("Hi")
    await office.crash()
    await office.advance(86_400)
    [repair] = await office.host.repairs()
    assert (repair.kind, repair.event_id, len(desk.attempts)) == ("unknown-outcome", sent.id, 1)
    assert not is_on_disk(office, "hush")

    await office.host.retry_repair(repair.id)
    with refused("repair-closed"):
        await office.host.retry_repair(repair.id)
    await office.settle()
    assert (texts(desk.posted), await office.host.repairs()) == (["Hi"], [])


async def test_a_dismissed_send_stays_unsent_and_its_chat_goes_on(office, desk, answer):
    desk.script["c1"].append(LOST)
    await answer("First", "Second")
    await office.host.dismiss_repair((await office.host.repairs())[0].id)
    await office.restart()
    await office.settle()
    assert (texts(desk.attempts), await office.host.repairs()) == (["First", "Second"], [])


@with_a_window
@pytest.mark.parametrize("outcome", [LOST, HANG])
async def test_an_unknown_outcome_is_repeated_under_the_same_key(office, desk, answer, outcome):
    desk.script["c1"].append(outcome)
    await answer("Hi", "Hi")
    await office.crash(downtime=60)
    await office.settle()
    first, again, other = desk.attempts
    assert first == again and other.key != first.key
    assert await office.host.repairs() == []


@with_a_window
@pytest.mark.parametrize(
    ("script", "downtime"),
    [([HANG], 600), ([LOST], 600), ([LOST] * 99, 0), ([LOST, evolve(BUSY, retry_after=600)], 0), ([LOST, GONE], 0)],
    ids=["crash", "downtime", "lost again and again", "told to wait", "then refused"],
)
async def test_an_unknown_outcome_is_not_repeated_outside_the_window(office, desk, answer, script, downtime):
    desk.script["c1"].extend(script)
    await answer("Hi")
    await office.crash(downtime=downtime)
    await office.advance(3600)
    assert desk.times[-1] - desk.times[0] < 600
    assert [repair.kind for repair in await office.host.repairs()] == ["unknown-outcome"]
    assert (desk.posted, await office.heard()) == ([], [])


@with_a_window
async def test_each_part_has_its_own_window_and_its_own_doubt(office, desk, answer):
    desk.script["c1"].extend([evolve(BUSY, retry_after=3600), None, LOST, None, GONE])
    await answer("a" * 10 + "b" * 10 + "c")
    await office.advance(3610)
    assert texts(desk.posted) == ["a" * 10, "b" * 10]
    assert [type(item) for item in await office.heard()] == [Undelivered]


async def test_a_long_text_goes_in_ordered_parts_each_under_its_own_key(office, desk, answer):
    desk.script["c1"].extend([None, BUSY])
    await answer("a" * 10 + "界" * 10 + "c" * 5, "Next")
    await office.settle()
    assert texts(desk.posted) == ["a" * 10, "界" * 10, "c" * 5, "Next"]
    assert len({sent.key for sent in desk.posted}) == 4


async def test_a_long_text_is_not_split_again_whole_for_each_part(office, desk):
    desk.size = 2000
    text, sizes, parts = "0123456789" * 10_000, [], desk.parts
    desk.parts = lambda rest: sizes.append(len(rest)) or parts(rest)
    await desk.say()
    turn = await office.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, text))
    await turn.end()
    await office.settle()
    assert [part.text for part in desk.posted] == parts(text)
    assert sum(sizes) < 10 * len(text)


async def test_a_crash_between_parts_repeats_none(office, desk, answer):
    desk.script["c1"].extend([None, BUSY])
    await answer("a" * 10 + "b" * 10 + "c")
    await office.crash()
    await office.settle()
    assert texts(desk.posted) == ["a" * 10, "b" * 10, "c"]


async def test_a_part_that_fails_for_good_ends_the_text_and_says_how_far_it_got(office, desk, answer):
    desk.script["c1"].extend([None, GONE])
    await answer("a" * 10 + "b" * 10 + "c")
    [notice] = await office.heard()
    assert (texts(desk.posted), "first 10 characters" in notice.text) == (["a" * 10], True)


@pytest.mark.parametrize("window", [None, 600])
@pytest.mark.parametrize("commits", range(9))
async def test_a_crash_at_any_commit_doubles_no_part(harness, window, commits):
    desk = Desk(size=2, window=window)

    async def echo(turn):
        await turn.call(Reply(turn.items[0].id, "aabbcc"))

    async def prepare(host):
        await host.add_bot("ada")
        await host.connect(desk, bot="ada")
        await host.allow("desk", sender="sam")

    await harness.open(orchestrator=echo, assignment=echo, prepare=prepare)
    await desk.say()
    harness.crash_after(commits=commits)
    await harness.settle()
    shown = list({sent.key: sent for sent in desk.posted}.values()) if window else desk.posted
    repairs = [repair.kind for repair in await harness.host.repairs()]
    if repairs:
        assert (window, repairs, texts(shown)) == (None, ["unknown-outcome"], ["aa", "bb", "cc"][: len(shown)])
    else:
        assert texts(shown) == ["aa", "bb", "cc"]


async def test_a_reply_waits_for_its_provider_to_be_connected_again(team):
    await team.host.connect(desk := Desk(), bot="ada")
    await team.host.allow("desk", sender="sam")
    await desk.say()
    await team.crash()
    turn = await team.orchestrator.turn()
    await turn.call(Reply(turn.items[0].id, "Hi"))
    await turn.end()
    await team.advance(3 * 86_400)
    await team.host.connect(desk, bot="ada")
    await team.settle()
    assert texts(desk.posted) == ["Hi"]


async def test_a_blank_text_is_refused_before_it_is_queued(office, desk):
    await desk.say()
    turn = await office.orchestrator.turn()
    with refused("invalid-arguments", "text"):
        await turn.call(Reply(turn.items[0].id, " \n"))
    assert texts((await turn.call(ChannelRead("desk:c1"))).items) == ["Hello"]
