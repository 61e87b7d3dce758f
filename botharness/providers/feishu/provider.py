"""The home of `FeishuProvider`: its options, its start and close, and its two ways to receive events."""

import asyncio
from collections.abc import Mapping

from ...errors import Refused, invalid
from ...values.text import checked_name
from ..http_client import HttpClient, NoResponse
from ..intake import MAX_BODY_BYTES, Intake, log
from ..options import checked_seconds, checked_secret, checked_url
from ..payloads import encode, parse
from ..protocol import (
    AttachmentReference,
    Capabilities,
    FetchedFile,
    Outgoing,
    ProviderHost,
    SendOutcome,
    SendRefused,
    WebhookResponse,
)
from .api import FeishuApi
from .connection import LongConnection
from .content import parts_of
from .events import Envelope, event_of
from .verifier import WebhookVerifier

_DOMAINS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}


class FeishuProvider:
    """A provider for the bot of a self-built Feishu or Lark app. `domain` is "feishu", "lark" or a URL.

    `ingress` is "long-connection", which needs no public address, or "webhook", which needs
    `encrypt_key` and `verification_token`. `max_age` is the seconds for which a signed webhook is good.
    Its default outlasts Feishu's last redelivery, about 7 hours on, which may not be signed anew.
    """

    max_body_bytes = MAX_BODY_BYTES
    # Feishu remembers a uuid for an hour. The margin lets an attempt that starts in time also arrive in time.
    capabilities = Capabilities(proactive_send=True, threads=True, attachments=True, idempotency_window=3300)

    def __init__(
        self,
        *,
        app_id: str,
        app_secret: str,
        name: str = "feishu",
        domain: str = "feishu",
        ingress: str = "long-connection",
        encrypt_key: str | None = None,
        verification_token: str | None = None,
        max_age: float = 8 * 3600,
        timeout: float = 30,
    ) -> None:
        self.name = checked_name("name", name)
        self._app_id = checked_secret("app_id", app_id)
        self._app_secret = checked_secret("app_secret", app_secret)
        self._domain = _checked_domain(domain)
        self._timeout = checked_seconds("timeout", timeout, 120)
        max_age = checked_seconds("max_age", max_age, 86_400)
        if ingress not in ("long-connection", "webhook"):
            raise invalid("ingress", 'must be "long-connection" or "webhook"')
        for field, value in (("encrypt_key", encrypt_key), ("verification_token", verification_token)):
            if ingress == "webhook" and value is None:
                raise invalid(field, "is needed to prove that a webhook is Feishu's: copy it from the app's console")
            if ingress != "webhook" and value is not None:
                raise invalid(field, 'is only for webhooks: remove it, or set `ingress` to "webhook"')
        self._verifier = None
        if ingress == "webhook":
            self._verifier = WebhookVerifier(
                encrypt_key=checked_secret("encrypt_key", encrypt_key),
                verification_token=checked_secret("verification_token", verification_token),
                max_age=max_age,
            )
        self._intake = Intake(self.name)
        self._api: FeishuApi | None = None
        self._tasks: list[asyncio.Task[None]] = []

    def __repr__(self) -> str:
        return f"FeishuProvider(name={self.name!r})"

    def parts(self, text: str) -> list[str]:
        return parts_of(text)

    async def start(self, host: ProviderHost) -> None:
        await self.close()
        http = HttpClient(timeout=self._timeout)
        api = FeishuApi(http, host.clock, domain=self._domain, app_id=self._app_id, app_secret=self._app_secret)
        self._api, self._intake.host = api, host
        self._tasks = [asyncio.create_task(self._prefetch_own_id())]
        if self._verifier is None:
            self._tasks.append(asyncio.create_task(LongConnection(self.name, api, host.clock, self._take).run()))

    async def close(self) -> None:
        api, self._api, self._intake.host = self._api, None, None
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        try:
            await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            if api:
                await api.http.close()

    async def handle(self, headers: Mapping[str, str], body: bytes) -> WebhookResponse:
        try:
            if self._verifier is None:
                raise Refused("no-webhook", f"Provider {self.name!r} listens on a long connection, not here.")
            self._intake.check_size(body)
            envelope = self._verifier.open(headers, body, self._intake.started().clock.now())
            if envelope.type == "url_verification":
                return WebhookResponse(200, encode({"challenge": envelope.challenge}).encode())
            return await self._accept(envelope)
        except Refused as refusal:
            return self._intake.decline(refusal)

    async def send(self, outgoing: Outgoing) -> SendOutcome:
        if self._api is None:
            return SendRefused(f"Provider {self.name!r} is not started.", temporary=True)
        return await self._api.send(outgoing)

    async def fetch(self, reference: AttachmentReference, limit: int) -> FetchedFile:
        return await self._running().download(reference.locator, limit)

    def _running(self) -> FeishuApi:
        self._intake.started()
        assert self._api is not None
        return self._api

    async def _take(self, event: bytes) -> bool:
        try:
            self._intake.check_size(event)
            await self._accept(parse(event, Envelope))
        except Refused as refusal:
            self._intake.decline(refusal)
            return False
        return True

    async def _accept(self, envelope: Envelope) -> WebhookResponse:
        if envelope.header is None:
            log.warning("%s: an event of schema 1.0 was ignored; subscribe to version 2.0 in the console", self.name)
        elif envelope.header.app_id != self._app_id:
            raise Refused("wrong-account", "The event is for another app. Check `app_id` and the request URL.")
        event = await event_of(envelope, self._own_id)
        return WebhookResponse(200) if event is None else await self._intake.commit(event)

    async def _own_id(self) -> str:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._running().own_id()
        except (NoResponse, TimeoutError) as error:
            # A guess would store a mention as none, for good. Unacknowledged, the event comes again.
            problem = str(error) or "no answer came in time"
            raise Refused("bot-unknown", f"The bot's own id is not known yet: {problem}.", True) from None

    async def _prefetch_own_id(self) -> None:
        """Look up the bot's id ahead of the first mention, which also shows wrong credentials at once."""
        try:
            await self._own_id()
        except Refused as refusal:
            log.warning("%s: %s", self.name, refusal.message)


def _checked_domain(value: object) -> str:
    domain = checked_secret("domain", value)
    if "://" in domain:
        return checked_url("domain", domain).rstrip("/")
    if domain.lower() not in _DOMAINS:
        raise invalid("domain", 'must be "feishu", "lark" or a URL that begins with https://')
    return _DOMAINS[domain.lower()]
