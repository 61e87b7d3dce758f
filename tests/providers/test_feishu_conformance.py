import pytest
from aiohttp import web

from botharness.providers.feishu import FeishuProvider
from botharness.providers.protocol import InboundEdit, InboundRecall
from botharness.testing.provider_kit import (
    AttachmentConformance,
    Fault,
    IngressConformance,
    ProviderConformance,
    RevisionConformance,
)

from .feishu_events import APP_SECRET, BOT_ID, ENCRYPT_KEY, VERIFICATION_TOKEN, encrypted, id_of, recalled, said, signed
from .loopback import serving


class FeishuService:
    def __init__(self, feishu, ingress):
        self.feishu = feishu
        self.provider = FeishuProvider(**feishu.options(ingress))
        self.posted = feishu.posted

    @property
    def secrets(self):
        return [APP_SECRET, ENCRYPT_KEY, VERIFICATION_TOKEN, self.feishu.ticket, *self.feishu.tokens]

    @property
    def downloads(self):
        return self.feishu.downloads

    def fail_next(self, fault):
        self.feishu.rate_limit_wait = 7
        self.feishu.faults.append(230002 if fault is Fault.REFUSE else str(fault))

    async def deliver(self, event):
        return await self.feishu.push(payload_of(event))

    async def deliver_file(self, name, content):
        event = said({"file_key": "file_v3_1-a", "file_name": name}, kind="file")
        self.feishu.files[id_of(event), "file_v3_1-a", "file"] = content
        return await self.feishu.push(event)

    def request(self, event, *, age=0):
        return signed(encrypted(payload_of(event)), age=age)


def payload_of(event):
    if isinstance(event, InboundRecall):
        return recalled(event.message_id, chat=event.chat_id, at=event.at)
    mentions = [(BOT_ID, "Ada")] if event.mentioned else []
    common = {"message_id": event.message_id, "chat": event.chat_id, "mentions": mentions}
    if isinstance(event, InboundEdit):
        return said(event.text, edited_at=event.at, **common)
    who = {"sender": event.sender.id, "sender_type": "bot" if event.sender.is_bot else "user"}
    return said(event.text, direct=event.direct, thread=event.thread_id, at=event.at, **who, **common)


class TestLongConnection(ProviderConformance, RevisionConformance, AttachmentConformance):
    @pytest.fixture
    def service(self, feishu):
        return FeishuService(feishu, "long-connection")


class TestWebhook(ProviderConformance, RevisionConformance, AttachmentConformance, IngressConformance):
    @pytest.fixture
    async def service(self, feishu):
        service = FeishuService(feishu, "webhook")

        async def ingress(request):
            response = await service.provider.handle(request.headers, await request.read())
            return web.Response(status=response.status, body=response.body)

        async with serving([web.post("/", ingress)]) as feishu.webhook_url:
            yield service
