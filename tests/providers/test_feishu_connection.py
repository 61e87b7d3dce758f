import asyncio
import logging

import pytest

from botharness.providers.feishu.frames import Frame, Reassembler, ping
from botharness.providers.protocol import SendAccepted, SendRefused
from botharness.testing.provider_kit import sample_outgoing

from .feishu_events import BOT_ID, id_of, said
from .feishu_mock import frame


@pytest.fixture
def warned():
    """A queue of the provider's warnings."""
    queue = asyncio.Queue()
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: queue.put_nowait(record.getMessage())
    logging.getLogger("botharness.providers").addHandler(handler)
    yield queue
    logging.getLogger("botharness.providers").removeHandler(handler)


def test_frames_are_those_of_the_official_sdk():
    # Both were serialized by lark-oapi 1.7.5. The second has fields that our schema leaves out.
    assert ping(33) == bytes.fromhex("08001000182120002a0c0a0474797065120470696e67")
    theirs = bytes.fromhex("08011002182120012a0d0a047479706512056576656e743a046a736f6e42027b7d4a0774726163652d39")
    ours = Frame.FromString(theirs)
    assert (ours.method, ours.headers[0].value, ours.payload) == (1, "event", b"{}")
    assert b"trace-9" in ours.SerializeToString()


async def test_event_in_shuffled_pieces_arrives_whole(start_feishu, feishu, host):
    await start_feishu("long-connection")
    assert await feishu.push(said("字" * 5000), pieces=7)
    assert [event.text for event in host.events] == ["字" * 5000]


def test_unfinished_events_are_bounded():
    pieces = Reassembler()
    for number in range(100):
        assert pieces.add({"message_id": str(number), "sum": "2", "seq": "0"}, b"a") is None
    assert pieces.add({"message_id": "99", "sum": "2", "seq": "1"}, b"b") == b"ab"
    assert pieces.add({"message_id": "0", "sum": "2", "seq": "1"}, b"b") is None
    with pytest.raises(ValueError, match="too large"):
        pieces.add({"message_id": "98", "sum": "2", "seq": "1"}, bytes(1 << 20))


async def test_frames_that_cannot_be_read_do_not_end_the_connection(start_feishu, feishu, host):
    await start_feishu("long-connection")
    await feishu.until(lambda: feishu.sockets)
    [(socket, _)] = feishu.sockets
    await socket.send_str("text")
    for garbage in [
        b"\xff\xff",
        frame(1, {"type": "event", "sum": "x"}, b""),
        frame(1, {"type": "event", "sum": 2, "seq": 2}, b""),
        frame(1, {"type": "event"}, b"not JSON"),
        frame(1, {"type": "card"}, b"{}"),
        frame(0, {"type": "pong"}, b"[]"),
    ]:
        await socket.send_bytes(garbage)
    assert await feishu.push(said())
    assert (len(host.events), feishu.connections) == (1, 1)


async def test_event_is_stored_even_if_its_connection_drops_first(start_feishu, feishu, host):
    await start_feishu("long-connection")
    host.disk.clear()
    pushed = asyncio.ensure_future(feishu.push(said("First")))
    await host.begun.get()
    feishu.drop_connections()
    assert not await pushed
    await feishu.until(lambda: feishu.connections == 2)
    host.disk.set()
    assert await feishu.push(said("Second"))
    assert [event.text for event in host.events] == ["First", "Second"]


@pytest.mark.parametrize("part", ["endpoint", "socket"])
async def test_keeps_trying_while_feishu_is_down(start_feishu, feishu, warned, part):
    feishu.down.add(part)
    await start_feishu("long-connection")
    warning = await warned.get()
    assert "no long connection" in warning and "HTTP" in warning and feishu.ticket not in warning
    feishu.down.clear()
    assert await feishu.push(said())


async def test_connection_that_falls_silent_is_replaced(start_feishu, feishu, warned):
    feishu.pace["PingInterval"], feishu.answers_pings = 0.01, False
    await start_feishu("long-connection")
    assert "stopped answering pings" in await warned.get()
    feishu.pace["PingInterval"] = 120
    await feishu.until(lambda: feishu.connections >= 2)


async def test_connection_that_answers_is_kept_past_the_request_timeout(start_feishu, feishu):
    feishu.pace["PingInterval"] = 0.25
    await start_feishu("long-connection", timeout=1)
    await feishu.until(lambda: feishu.pings >= 6)
    assert feishu.connections == 1


async def test_close_during_a_commit_acknowledges_nothing_and_leaves_no_task(start_feishu, feishu, host):
    provider = await start_feishu("long-connection")
    host.disk.clear()
    pushed = asyncio.ensure_future(feishu.push(said()))
    await host.begun.get()
    await provider.close()
    assert not await pushed
    assert [task for task in asyncio.all_tasks() if "botharness/providers" in repr(task.get_coro().cr_code)] == []


@pytest.mark.parametrize("seed", range(3))
async def test_each_message_gets_one_reply_in_its_thread_under_chaos(start_feishu, feishu, host, seed):
    feishu.chaos = 0.25
    feishu.random.seed(seed)
    provider = await start_feishu("long-connection")
    events = [
        said(f"Ask {n}", chat=f"oc_{n % 3}", thread=f"omt_{n % 7}", direct=False, mentions=[(BOT_ID, "Ada")])
        for n in range(30)
    ]
    await asyncio.gather(*(feishu.deliver(event, pause=0.01) for event in events))
    messages = set(host.events)
    assert {message.message_id for message in messages} == set(map(id_of, events))

    async def reply(message):
        outgoing = sample_outgoing(message.route, f"Re: {message.text}")
        while not isinstance(outcome := await provider.send(outgoing), SendAccepted):
            assert not isinstance(outcome, SendRefused) or outcome.temporary

    await asyncio.gather(*map(reply, messages))
    assert len(host.events) > 30 == len(feishu.posted) < len(feishu.attempts)
    assert {(each.route, each.text) for each in feishu.posted} == {(m.route, f"Re: {m.text}") for m in messages}
