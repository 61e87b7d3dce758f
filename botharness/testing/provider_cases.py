"""The promises of the provider seam, one test each. `provider_kit` says how to run them."""

import asyncio
import logging
from collections.abc import AsyncIterator

import pytest
import pytest_asyncio
from attrs import evolve

from ..errors import Refused
from ..providers.protocol import (
    InboundEdit,
    InboundEvent,
    InboundMessage,
    InboundRecall,
    ReplyRoute,
    SendAccepted,
    Sender,
    SendRefused,
    SendUnknown,
    WebhookIngress,
)
from .provider_fakes import (
    AttachmentService,
    Fault,
    IngressService,
    Posted,
    RecordingHost,
    Service,
    sample_message,
    sample_outgoing,
)

AWKWARD = (
    '你好 👩‍👩‍👧 e\u0301 "q" \\n\n\n\t<at user_id="all"></at> <!channel> <b>b</b> [a](https://a.example) &lt; @_user_7'
)


@pytest.mark.asyncio
class _HostFixture:
    """The base of the kit's classes, whose `host` fixture starts the provider on a `RecordingHost`."""

    @pytest_asyncio.fixture
    async def host(self, service: Service) -> AsyncIterator[RecordingHost]:
        host = RecordingHost()
        await service.provider.start(host)
        yield host
        host.disk.set()
        await service.provider.close()


async def _incoming_route(service: Service, thread_id: str | None = None, chat_id: str = "chat_1") -> ReplyRoute:
    """Deliver a new message, and return the route back to it."""
    message = sample_message(chat_id=chat_id, thread_id=thread_id, direct=thread_id is None)
    assert await service.deliver(message)
    return message.route


class ProviderConformance(_HostFixture):
    """The tests for every provider that can reply. They need a `service` fixture that is a `Service`."""

    async def test_message_arrives_as_it_was_said(self, service: Service, host: RecordingHost) -> None:
        message = sample_message(AWKWARD)
        assert await service.deliver(message)
        assert host.events == [message]

    async def test_group_message_keeps_its_thread_and_mention(self, service: Service, host: RecordingHost) -> None:
        thread_id = "thread_1" if service.provider.capabilities.threads else None
        messages = [sample_message(direct=False, thread_id=thread_id, mentioned=each) for each in (True, False)]
        for message in messages:
            assert await service.deliver(message)
        assert host.events == messages

    async def test_another_bot_is_marked_as_one(self, service: Service, host: RecordingHost) -> None:
        message = sample_message(direct=False, sender=Sender(id="bot_2", name="bot_2", is_bot=True))
        assert await service.deliver(message)
        assert host.events == [message]

    async def test_acknowledges_only_after_the_commit(self, service: Service, host: RecordingHost) -> None:
        host.disk.clear()
        acknowledged = asyncio.ensure_future(service.deliver(sample_message()))
        await host.begun.get()
        # Nothing can be awaited to learn that an answer is not coming. The next test has no such race.
        early, _ = await asyncio.wait([acknowledged], timeout=0.05)
        host.disk.set()
        assert not early, "acknowledged while the Host was still committing"
        assert await acknowledged

    @pytest.mark.parametrize("failure", [Refused("storage-full", "The disk is full."), OSError("I/O error")], ids=repr)
    async def test_event_that_was_not_stored_comes_again(
        self, service: Service, host: RecordingHost, failure: Exception
    ) -> None:
        message = sample_message()
        host.failure = failure
        assert not await service.deliver(message)
        host.failure = None
        assert await service.deliver(message)
        assert host.events == [message]

    async def test_redelivery_is_the_same_event(self, service: Service, host: RecordingHost) -> None:
        message = sample_message()
        assert await service.deliver(message)
        assert await service.deliver(message)
        assert host.events == [message, message]

    async def test_concurrent_and_late_messages_are_all_kept(self, service: Service, host: RecordingHost) -> None:
        messages = [sample_message(str(number), at=1_750_000_000 - 86_400 * number) for number in range(20)]
        assert all(await asyncio.gather(*map(service.deliver, messages)))
        assert sorted(host.events, key=lambda event: -event.at) == messages

    async def test_reply_goes_to_its_own_route_whatever_came_since(self, service: Service, host: RecordingHost) -> None:
        route = await _incoming_route(service, "thread_1" if service.provider.capabilities.threads else None)
        await _incoming_route(service, chat_id="chat_2")
        outcome = await service.provider.send(sample_outgoing(route))
        assert isinstance(outcome, SendAccepted)
        assert list(service.posted) == [Posted(outcome.message_id, route, "Done")]

    async def test_text_stays_text(self, service: Service, host: RecordingHost) -> None:
        await service.provider.send(sample_outgoing(await _incoming_route(service), AWKWARD))
        assert [posted.text for posted in service.posted] == [AWKWARD]

    async def test_proactive_send_is_as_declared(self, service: Service, host: RecordingHost) -> None:
        route = ReplyRoute((await _incoming_route(service)).chat_id)
        outcome = await service.provider.send(sample_outgoing(route))
        if service.provider.capabilities.proactive_send:
            assert isinstance(outcome, SendAccepted)
            assert [posted.route for posted in service.posted] == [route]
        else:
            assert isinstance(outcome, SendRefused) and not outcome.temporary
            assert not service.posted

    async def test_rate_limit_is_reported_not_waited_out(self, service: Service, host: RecordingHost) -> None:
        outgoing = sample_outgoing(await _incoming_route(service))
        service.fail_next(Fault.RATE_LIMIT)
        outcome = await service.provider.send(outgoing)
        assert isinstance(outcome, SendRefused)
        assert (outcome.temporary, outcome.retry_after, len(service.posted)) == (True, 7, 0)
        assert isinstance(await service.provider.send(outgoing), SendAccepted)
        assert [posted.route for posted in service.posted] == [outgoing.route]

    async def test_refusal_for_good_is_not_rerouted(self, service: Service, host: RecordingHost) -> None:
        route = await _incoming_route(service)
        service.fail_next(Fault.REFUSE)
        outcome = await service.provider.send(sample_outgoing(route))
        assert isinstance(outcome, SendRefused) and outcome.reason and not outcome.temporary
        assert not service.posted

    async def test_lost_answer_is_unknown_and_safe_to_repeat_if_declared(
        self, service: Service, host: RecordingHost
    ) -> None:
        outgoing = sample_outgoing(await _incoming_route(service))
        service.fail_next(Fault.LOSE_ANSWER)
        assert isinstance(await service.provider.send(outgoing), SendUnknown)
        if service.provider.capabilities.idempotency_window is not None:
            # The key must hold across a restart, so it cannot be the provider's own memory.
            await service.provider.close()
            await service.provider.start(host)
            assert isinstance(await service.provider.send(outgoing), SendAccepted)
        assert len(service.posted) == 1

    async def test_same_text_under_two_keys_is_two_messages(self, service: Service, host: RecordingHost) -> None:
        route = await _incoming_route(service)
        for _ in range(2):
            await service.provider.send(sample_outgoing(route))
        assert len({posted.message_id for posted in service.posted}) == 2

    @pytest.mark.parametrize("unit", ["word ", "字", '"\\\n<', "👩‍👩‍👧", "e\u0301"], ids=ascii)
    async def test_long_text_goes_in_parts_that_fit(self, service: Service, host: RecordingHost, unit: str) -> None:
        text = unit * (60_000 // len(unit))
        parts = service.provider.parts(text)
        assert parts == service.provider.parts(text) and all(parts)
        assert not any(part[0] in "\u200d\u0301" or part[-1] == "\u200d" for part in parts), "a character was cut"
        route = await _incoming_route(service)
        for part in parts:
            assert isinstance(await service.provider.send(sample_outgoing(route, part)), SendAccepted)
        assert len(service.posted) == len(parts)
        whole = "".join(posted.text for posted in service.posted) == text
        assert whole, "the parts do not join to the text"

    async def test_short_text_is_one_part_even_before_start(self, service: Service) -> None:
        assert service.provider.parts(AWKWARD) == [AWKWARD]

    async def test_close_stops_everything_and_start_may_follow(self, service: Service) -> None:
        first, second, message = RecordingHost(), RecordingHost(), sample_message()
        await service.provider.start(first)
        try:
            route = await _incoming_route(service)
            await service.provider.close()
            await service.provider.close()
            outcome = await service.provider.send(sample_outgoing(route))
            assert isinstance(outcome, SendRefused) and outcome.temporary
            await service.provider.start(second)
            assert await service.deliver(message)
        finally:
            await service.provider.close()
        assert (len(first.events), second.events, len(service.posted)) == (1, [message], 0)

    async def test_secrets_are_never_shown(self, service: Service, caplog: pytest.LogCaptureFixture) -> None:
        caplog.set_level(logging.DEBUG)
        host = RecordingHost()
        shown: list[object] = [service.provider, str(service.provider), service.provider.name, host.events]
        await service.provider.start(host)
        try:
            route = await _incoming_route(service)
            for fault in Fault:
                service.fail_next(fault)
                shown.append(await service.provider.send(sample_outgoing(route)))
            host.failure = Refused("storage-full", "The disk is full.")
            await service.deliver(sample_message())
        finally:
            await service.provider.close()
        assert [secret for secret in service.secrets if secret in repr(shown) + caplog.text] == []


class RevisionConformance(_HostFixture):
    """The tests for a provider that hears of edits and recalls."""

    async def test_revisions_arrive_even_before_their_message(self, service: Service, host: RecordingHost) -> None:
        message = sample_message(direct=False)
        edit = InboundEdit(message_id=message.message_id, chat_id=message.chat_id, text="Hi", at=message.at + 1)
        recall = InboundRecall(message_id=message.message_id, chat_id=message.chat_id, at=message.at + 3)
        events: list[InboundEvent] = [recall, evolve(edit, mentioned=True, at=message.at + 2), edit, message]
        for event in events:
            assert await service.deliver(event)
        assert host.events == events


class AttachmentConformance(_HostFixture):
    """The tests for a provider that receives files. Their `service` is an `AttachmentService`."""

    async def test_file_is_fetched_only_when_asked_and_within_the_limit(
        self, service: AttachmentService, host: RecordingHost
    ) -> None:
        content = bytes(range(256)) * 400
        assert service.provider.capabilities.attachments
        assert await service.deliver_file("报告 1.bin", content)
        [message] = host.events
        assert isinstance(message, InboundMessage)
        [reference] = message.attachments
        assert (reference.name, service.downloads) == ("报告 1.bin", 0)

        await service.provider.close()
        await service.provider.start(host)
        assert (await service.provider.fetch(reference, len(content))).content == content
        with pytest.raises(Refused) as refusal:
            await service.provider.fetch(reference, len(content) - 1)
        assert (refusal.value.code, refusal.value.retryable) == ("too-large", False)


class IngressConformance(_HostFixture):
    """The tests for a provider that is a `WebhookIngress`. Their `service` is an `IngressService`."""

    @pytest.fixture
    def ingress(self, service: IngressService) -> WebhookIngress:
        assert isinstance(service.provider, WebhookIngress)
        return service.provider

    @pytest.mark.parametrize("case", ["lower", "upper", "title"])
    async def test_header_names_may_have_any_case(
        self, service: IngressService, ingress: WebhookIngress, host: RecordingHost, case: str
    ) -> None:
        headers, body = service.request(message := sample_message())
        response = await ingress.handle({getattr(name, case)(): value for name, value in headers.items()}, body)
        assert (response.status // 100, host.events) == (2, [message])

    async def test_unproven_requests_never_reach_the_host(
        self, service: IngressService, ingress: WebhookIngress, host: RecordingHost
    ) -> None:
        headers, body = service.request(sample_message())
        requests = {
            "unsigned": ({}, body),
            "another body": (headers, service.request(sample_message("Other"))[1]),
            "empty": (headers, b""),
            "not text": (headers, b"\xff\xfe\x00"),
            "deeply nested": (headers, b"[" * 100_000),
            "garbled headers": (dict.fromkeys(headers, "é\udcff"), body),
            "stale": service.request(sample_message(), age=2 * 86_400),
            "from the future": service.request(sample_message(), age=-2 * 86_400),
            "oversized": service.request(sample_message("x" * (ingress.max_body_bytes + 1))),
        }
        statuses = {name: (await ingress.handle(*request)).status // 100 for name, request in requests.items()}
        assert statuses == dict.fromkeys(requests, 4)
        assert host.begun.empty()

    async def test_request_to_a_closed_provider_is_left_to_come_again(
        self, service: IngressService, ingress: WebhookIngress, host: RecordingHost
    ) -> None:
        await service.provider.close()
        assert (await ingress.handle(*service.request(sample_message()))).status >= 500
        assert host.begun.empty()
