import asyncio
import socket

import pytest

from botharness.errors import Refused
from botharness.providers.feishu import FeishuProvider
from botharness.providers.protocol import ReplyRoute, SendAccepted, SendRefused, SendUnknown
from botharness.testing.provider_kit import sample_outgoing

from .feishu_events import id_of, recalled, said
from .feishu_mock import FAULTS_AFTER_POSTING

CHAT = ReplyRoute("oc_1")


@pytest.fixture
async def provider(start_feishu):
    return await start_feishu()


@pytest.mark.parametrize("fault", [*FAULTS_AFTER_POSTING, "drop-before", "bad-gateway", 239999])
async def test_unknown_outcome_repeated_under_its_key_posts_once(provider, feishu, fault):
    outgoing = sample_outgoing(CHAT)
    feishu.faults.append(fault)
    assert isinstance(await provider.send(outgoing), SendUnknown)
    assert len(feishu.attempts) == 1
    outcome = await provider.send(outgoing)
    assert [SendAccepted(posted.message_id) for posted in feishu.posted] == [outcome]


async def test_key_holds_to_the_end_of_the_declared_window(provider, feishu, host):
    outgoing = sample_outgoing(CHAT)
    first = await provider.send(outgoing)
    host.clock.shift = provider.capabilities.idempotency_window + 2 * 120
    assert await provider.send(outgoing) == first
    host.clock.shift = 3600
    assert await provider.send(outgoing) != first


async def test_send_that_stalls_ends_as_unknown_and_holds_up_no_other(start_feishu, feishu):
    provider = await start_feishu(timeout=1)
    feishu.faults.append("stall")
    stalled = asyncio.ensure_future(provider.send(sample_outgoing(CHAT)))
    await feishu.until(lambda: feishu.attempts)
    assert isinstance(await provider.send(sample_outgoing(ReplyRoute("oc_2"))), SendAccepted)
    assert isinstance(await stalled, SendUnknown)


async def test_chat_rate_limit_is_temporary_and_the_reply_is_not_reposted(provider, feishu):
    feishu.remember(event := said())
    frozen = feishu.now()
    feishu.per_second, feishu.now = 5, lambda: frozen
    route = ReplyRoute("oc_1", None, id_of(event))
    *accepted, limited = [await provider.send(sample_outgoing(route)) for _ in range(6)]
    assert all(isinstance(outcome, SendAccepted) for outcome in accepted)
    assert (limited.temporary, limited.retry_after) == (True, 1)
    assert [posted.route for posted in feishu.posted] == [route] * 5


async def test_reply_to_a_recalled_message_fails_for_good(provider, feishu):
    feishu.remember(event := said())
    feishu.remember(recalled(id_of(event)))
    outcome = await provider.send(sample_outgoing(ReplyRoute("oc_1", None, id_of(event))))
    assert (outcome.temporary, "was recalled" in outcome.reason, feishu.posted) == (False, True, [])


@pytest.mark.parametrize("route", [ReplyRoute("oc_1", "omt_1"), ReplyRoute("oc_1", None, "../../x")])
async def test_route_that_feishu_cannot_take_is_not_bent(provider, feishu, route):
    outcome = await provider.send(sample_outgoing(route))
    assert (type(outcome), outcome.temporary, feishu.attempts) == (SendRefused, False, [])


async def test_token_is_shared_and_renewed_before_it_expires(provider, feishu, host):
    for host.clock.shift, tokens in [(0, 1), (6000, 1), (7000, 2), (30_000, 3)]:
        outcomes = await asyncio.gather(*(provider.send(sample_outgoing(CHAT)) for _ in range(5)))
        assert {type(outcome) for outcome in outcomes} == {SendAccepted}
        assert len(feishu.tokens) == tokens


async def test_dropped_token_is_renewed_by_the_next_attempt(provider, feishu):
    outgoing = sample_outgoing(CHAT)
    feishu.faults.append("token-dropped")
    outcome = await provider.send(outgoing)
    assert outcome.temporary and not any(token in outcome.reason for token in feishu.tokens)
    assert isinstance(await provider.send(outgoing), SendAccepted)


async def test_failure_to_get_a_token_proves_that_nothing_was_sent(start_feishu, feishu):
    feishu.down.add("token")
    outcome = await (await start_feishu()).send(sample_outgoing(CHAT))
    assert (type(outcome), outcome.temporary, feishu.attempts) == (SendRefused, True, [])


async def test_wrong_secret_is_named_but_not_shown(start_feishu, caplog):
    provider = await start_feishu(app_secret="not-the-secret")
    outcome = await provider.send(sample_outgoing(CHAT))
    assert "app_secret" in outcome.reason and "10014" in outcome.reason
    assert "not-the-secret" not in outcome.reason + caplog.text


async def test_feishu_being_down_neither_stops_the_start_nor_loses_a_send(start_feishu):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        provider = await start_feishu("long-connection", domain=f"http://127.0.0.1:{ours.getsockname()[1]}")
        outcome = await provider.send(sample_outgoing(CHAT))
        await provider.close()
    assert outcome.temporary and "Connection refused" in outcome.reason


async def test_pasted_options_work_like_clean_ones(start_feishu, feishu):
    pasted = {key: f" {feishu.options()[key]}\r\n" for key in ("app_id", "app_secret")}
    provider = await start_feishu(domain=feishu.url + "/", **pasted)
    assert isinstance(await provider.send(sample_outgoing(CHAT)), SendAccepted)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"app_secret": " "}, "app_secret"),
        ({"app_secret": "hunter2\nhunter2"}, "app_secret"),
        ({"app_id": 7}, "app_id"),
        ({"name": ""}, "name"),
        ({"domain": "hunter2"}, "domain"),
        ({"domain": "http://feishu.example"}, "domain"),
        ({"ingress": "socket"}, "ingress"),
        ({"ingress": "webhook", "verification_token": "hunter2"}, "encrypt_key"),
        ({"ingress": "webhook", "encrypt_key": "hunter2"}, "verification_token"),
        ({"encrypt_key": "hunter2"}, "encrypt_key"),
        ({"timeout": "30"}, "timeout"),
        ({"max_age": float("nan")}, "max_age"),
    ],
)
def test_wrong_option_is_named_and_not_quoted(options, field):
    with pytest.raises(Refused) as refused:
        FeishuProvider(**{"app_id": "cli_1", "app_secret": "hunter2"} | options)
    assert refused.value.details == {"field": field}
    assert "hunter2" not in repr(refused.value)
