import asyncio
import base64
import hmac
import json
import socket
import time
from collections import deque
from datetime import UTC, datetime
from email.utils import formatdate

import pytest
from aiohttp import web
from attrs import asdict

from botharness.errors import Refused
from botharness.providers.protocol import (
    InboundEdit,
    InboundMessage,
    InboundRecall,
    ReplyRoute,
    SendAccepted,
    Sender,
    SendRefused,
    SendUnknown,
)
from botharness.providers.webhook import WebhookProvider
from botharness.testing.provider_kit import (
    Fault,
    IngressConformance,
    Posted,
    ProviderConformance,
    RevisionConformance,
    sample_outgoing,
)

from .loopback import hang_up, serving

KEY, OTHER_KEY = b"k" * 32, b"o" * 32
CHAT = ReplyRoute("chat_1")
HELLO = {"chat_id": "chat_1", "sender": {"id": "sam"}, "text": "Hello"}
TYPES = {InboundMessage: "message.created", InboundEdit: "message.edited", InboundRecall: "message.recalled"}


def secret(key):
    return "whsec_" + base64.b64encode(key).decode()


def signature(key, webhook_id, timestamp, body):
    """By the specification, not by the library that the provider uses."""
    return "v1," + base64.b64encode(hmac.digest(key, f"{webhook_id}.{timestamp}.".encode() + body, "sha256")).decode()


def signed(body, *, key=KEY, age=0, webhook_id="msg_1"):
    timestamp = str(int(time.time() - age))
    proof = signature(key, webhook_id, timestamp, body)
    return {"webhook-id": webhook_id, "webhook-timestamp": timestamp, "webhook-signature": proof}, body


def payload(data=HELLO, **fields):
    return json.dumps({"type": "message.created", "timestamp": "2026-01-31T09:30:00Z", "data": data} | fields).encode()


class Peer:
    """The application at the other end."""

    def __init__(self):
        self.key, self.drops_repeats = KEY, False
        self.secrets = [secret(KEY).removeprefix("whsec_"), "url-token"]
        self.posted, self.requests, self.answers = [], [], deque()

    async def receive(self, request):
        body, headers = await request.read(), request.headers
        self.requests.append((dict(headers), body))
        expected = signature(self.key, headers["webhook-id"], headers["webhook-timestamp"], body)
        if headers["webhook-signature"] != expected or abs(time.time() - int(headers["webhook-timestamp"])) > 300:
            return web.Response(status=401)
        answer = self.answers.popleft() if self.answers else None
        if isinstance(answer, web.Response):
            return answer
        if answer == "stall":
            await asyncio.Event().wait()
        data = json.loads(body)["data"]
        if not (self.drops_repeats and headers["webhook-id"] in [posted.message_id for posted in self.posted]):
            route = ReplyRoute(data["chat_id"], data["thread_id"], data["reply_to"])
            self.posted.append(Posted(headers["webhook-id"], route, data["text"]))
        return hang_up(request) if answer is Fault.LOSE_ANSWER else web.Response(status=204)

    def fail_next(self, fault):
        answers = {
            Fault.RATE_LIMIT: web.Response(status=429, headers={"Retry-After": "7"}),
            Fault.REFUSE: web.Response(status=410),
        }
        self.answers.append(answers.get(fault, fault))

    def request(self, event, *, age=0):
        data = asdict(event, filter=lambda field, _: field.name not in ("at", "attachments", "is_self"))
        data["id"] = data.pop("message_id")
        timestamp = datetime.fromtimestamp(event.at, UTC).isoformat()
        return signed(payload(data, type=TYPES[type(event)], timestamp=timestamp), age=age)

    async def deliver(self, event):
        return (await self.provider.handle(*self.request(event))).status == 200


@pytest.fixture
async def peer():
    peer = Peer()
    async with serving([web.post("/{path}", peer.receive)]) as url:
        peer.url = f"{url}/hook?token=url-token"
        yield peer


@pytest.fixture
async def start(peer, host):
    started = []

    async def start(**options):
        started.append(WebhookProvider(**{"secret": secret(KEY), "url": peer.url} | options))
        await started[-1].start(host)
        return started[-1]

    yield start
    for provider in started:
        await provider.close()


class TestConformance(ProviderConformance, RevisionConformance, IngressConformance):
    @pytest.fixture(params=[None, 600], ids=["plain", "idempotent"])
    def service(self, peer, request):
        peer.drops_repeats = request.param is not None
        peer.provider = WebhookProvider(secret=secret(KEY), url=peer.url, idempotency_window=request.param)
        return peer


async def test_least_payload_is_a_direct_message_under_its_webhook_id(start, host):
    provider = await start()
    assert (await provider.handle(*signed(b"\xef\xbb\xbf" + payload(HELLO | {"chat_id": 42})))).status == 200
    sender = Sender(id="sam", name="sam")
    assert host.events == [
        InboundMessage(message_id="msg_1", chat_id="42", direct=True, sender=sender, text="Hello", at=1769851800)
    ]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"hello", "not JSON"),
        (b"[]", "JSON object"),
        (payload(type="message.create"), "`type`"),
        (payload(timestamp="2026-01-31T09:30:00"), "$.timestamp"),
        (payload(timestamp=1769851800), "$.timestamp"),
        (payload(None), "expected an object @ $.data"),
        (payload([]), "expected an object @ $.data"),
        (payload({"chat_id": "c", "sender": {"id": "s"}}), "$.data.text"),
        (payload(HELLO | {"text": None}), "$.data.text"),
        (payload(HELLO | {"chat_id": " "}), "$.data.chat_id"),
        (payload(HELLO | {"sender": "sam"}), "expected an object @ $.data.sender"),
        (payload(HELLO | {"direct": "false"}), "$.data.direct"),
        (payload(HELLO | {"thread": "t"}), "thread"),
        (payload(HELLO | {"\ud800": 1}), "extra fields"),
        (payload(HELLO | {"sender": {"id": "s", "is_self": True}}), "is_self"),
    ],
)
async def test_wrong_payload_is_refused_by_its_field(start, host, body, named):
    response = await (await start()).handle(*signed(body))
    assert (response.status, host.events) == (400, [])
    assert named in json.loads(response.body)["message"]


async def test_payload_cannot_name_where_replies_go(start, peer, host):
    provider, elsewhere = await start(), Peer()
    async with serving([web.post("/", elsewhere.receive)]) as url:
        assert (await provider.handle(*signed(payload(HELLO | {"reply_url": url})))).status == 400
        await provider.handle(*signed(payload(HELLO | {"chat_id": url}, url=url)))
        await provider.send(sample_outgoing(host.events[0].route))
        for status in (302, 307):
            peer.answers.append(web.Response(status=status, headers={"Location": url}))
            assert not isinstance(await provider.send(sample_outgoing(CHAT)), SendAccepted)
    assert (len(peer.posted), elsewhere.requests) == (1, [])


async def test_own_reply_played_back_is_not_a_message(start, peer, host):
    provider = await start()
    await provider.send(sample_outgoing(CHAT))
    assert ((await provider.handle(*peer.requests[0])).status, host.events) == (400, [])


async def test_stale_request_is_told_why(start):
    response = await (await start()).handle(*signed(payload(), age=310))
    assert response.status == 401 and b"too old" in response.body


async def test_secrets_can_be_rotated_and_differ_by_direction(start, peer):
    peer.key = b"s" * 32
    provider = await start(previous_secret=secret(OTHER_KEY), send_secret=secret(peer.key))
    statuses = [(await provider.handle(*signed(payload(), key=key))).status for key in (KEY, OTHER_KEY, peer.key)]
    assert statuses == [200, 200, 401]
    assert isinstance(await provider.send(sample_outgoing(CHAT)), SendAccepted)


@pytest.mark.parametrize("typed", [f" {secret(KEY)}\r\n", secret(KEY).rstrip("="), secret(KEY)[6:]])
async def test_secret_as_typed_works_like_a_clean_one(start, typed):
    assert (await (await start(secret=typed)).handle(*signed(payload()))).status == 200


@pytest.mark.parametrize(
    ("status", "kind", "temporary"),
    [
        (202, SendAccepted, None),
        (303, SendUnknown, None),
        (308, SendRefused, False),
        (401, SendRefused, False),
        (408, SendRefused, True),
        (409, SendUnknown, None),
        (500, SendUnknown, None),
        (503, SendUnknown, None),
    ],
)
async def test_status_counts_only_for_what_it_proves(start, peer, status, kind, temporary):
    peer.answers.append(web.Response(status=status))
    outcome = await (await start()).send(sample_outgoing(CHAT))
    assert (type(outcome), getattr(outcome, "temporary", None), len(peer.requests)) == (kind, temporary, 1)


@pytest.mark.parametrize(("header", "wait"), [("date", 600), ("-1", 0), ("1e99", 86_400), ("nan", None), ("", None)])
async def test_receivers_wait_is_read_within_bounds(start, peer, header, wait):
    header = formatdate(time.time() + 600, usegmt=True) if header == "date" else header
    peer.answers.append(web.Response(status=429, headers={"Retry-After": header}))
    outcome = await (await start()).send(sample_outgoing(CHAT))
    assert outcome.retry_after == (wait and pytest.approx(wait, abs=60))


async def test_silent_receiver_is_unknown_and_absent_one_is_not(start, peer):
    peer.answers.append("stall")
    assert isinstance(await (await start(timeout=0.5)).send(sample_outgoing(CHAT)), SendUnknown)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        provider = await start(url=f"http://127.0.0.1:{ours.getsockname()[1]}/url-token")
        outcome = await provider.send(sample_outgoing(CHAT))
    assert outcome.temporary and "url-token" not in outcome.reason


async def test_without_a_url_it_only_listens(start):
    provider = await start(url=None)
    assert not provider.capabilities.reply and not provider.capabilities.proactive_send
    assert (await provider.send(sample_outgoing(CHAT))).temporary is False


@pytest.mark.parametrize(
    "options",
    [
        {"secret": "hunter2 is my long pass phrase, honestly it is"},
        {"secret": secret(b"short")},
        {"send_secret": ""},
        {"url": "http://app.example/hunter2"},
        {"url": "app.example/hunter2"},
        {"url": "https://app.example:hunter2/"},
        {"url": "ftp://app.example/hunter2"},
        {"allow_http": "false"},
        {"idempotency_window": 0},
        {"timeout": True},
    ],
)
def test_wrong_option_is_named_and_not_quoted(options):
    with pytest.raises(Refused) as refused:
        WebhookProvider(**{"secret": secret(KEY)} | options)
    assert [refused.value.details["field"]] == list(options)
    assert "hunter2" not in repr(refused.value) + repr(refused.value.__context__)


def test_plain_http_can_be_chosen():
    assert WebhookProvider(secret=secret(KEY), url="http://app.example/", allow_http=True).capabilities.reply
