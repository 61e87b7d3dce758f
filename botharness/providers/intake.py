"""The step from a verified request to the Host, and the response to it: 200 only after the commit."""

import logging

from ..errors import Refused
from ..values.text import printable
from .payloads import encode
from .protocol import InboundEvent, ProviderHost, WebhookResponse

MAX_BODY_BYTES = 1 << 20

log = logging.getLogger("botharness.providers")

_STATUS = {"invalid-payload": 400, "unsigned": 401, "stale": 401, "wrong-account": 403, "no-webhook": 404}


class Intake:
    """A provider's inbound link to its Host. `host` is None while the provider is not started."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.host: ProviderHost | None = None

    def started(self) -> ProviderHost:
        if self.host is None:
            raise Refused("not-started", f"Provider {self._name!r} is not running. Try again later.", retryable=True)
        return self.host

    def check_size(self, body: bytes) -> None:
        if len(body) > MAX_BODY_BYTES:
            raise Refused("too-large", f"The request is over the limit of {MAX_BODY_BYTES:,} bytes.")

    async def commit(self, event: InboundEvent) -> WebhookResponse:
        host = self.started()
        try:
            await host.ingest(event)
        except Exception as error:
            log.error("%s: an event was not stored", self._name, exc_info=not isinstance(error, Refused))
            # The Host's own words may name its files, so the caller gets only the code.
            cause = error.code if isinstance(error, Refused) else "internal-error"
            raise Refused("not-stored", f"The event was not stored ({cause}). Send it again.", True) from None
        return WebhookResponse(200)

    def decline(self, refusal: Refused) -> WebhookResponse:
        status = 413 if refusal.code == "too-large" else _STATUS.get(refusal.code, 503)
        # Anyone can send these, and must not be able to fill the log.
        level = logging.INFO if refusal.code in ("unsigned", "too-large", "no-webhook") else logging.WARNING
        log.log(level, "%s: not acknowledged: %s", self._name, printable(str(refusal)).replace("\n", " "))
        return WebhookResponse(status, encode({"code": refusal.code, "message": refusal.message}).encode())
