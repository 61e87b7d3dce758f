"""The provider for signed webhooks, in and out, by the Standard Webhooks specification.

Replies go to the one URL in the options. No payload can name another: the format has no field for
it, and redirects are not followed.
"""

import base64
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Generic, NewType, TypeVar

from attrs import frozen
from cattrs.gen import make_dict_structure_fn

from ..errors import Refused, invalid, needs_extra
from ..values.text import MAX_NAME_CHARS, checked_name
from .intake import MAX_BODY_BYTES, Intake
from .payloads import InvalidValue, converter, encode, parse, unreadable
from .protocol import (
    AttachmentReference,
    Capabilities,
    FetchedFile,
    InboundEdit,
    InboundEvent,
    InboundMessage,
    InboundRecall,
    Outgoing,
    ProviderHost,
    SendAccepted,
    Sender,
    SendOutcome,
    SendRefused,
    SendUnknown,
    WebhookResponse,
)

with needs_extra("webhooks"):
    from standardwebhooks import Webhook, WebhookVerificationError

    from .http_client import HttpClient, HttpResponse, NoResponse, NotSent
    from .options import checked_seconds, checked_secret, checked_url

Id = NewType("Id", str)
Timestamp = NewType("Timestamp", float)
Data = TypeVar("Data")


@frozen
class _SenderData:
    """The `sender` of a new message."""

    id: Id
    name: str | None = None
    is_bot: bool = False


@frozen
class _CreatedData:
    """The `data` of `message.created`."""

    chat_id: Id
    sender: _SenderData
    text: str
    id: Id | None = None
    direct: bool = True
    thread_id: Id | None = None
    reply_to: Id | None = None
    mentioned: bool = False


@frozen
class _EditedData:
    """The `data` of `message.edited`."""

    id: Id
    chat_id: Id
    text: str
    mentioned: bool = False


@frozen
class _RecalledData:
    """The `data` of `message.recalled`."""

    id: Id
    chat_id: Id


@frozen
class _Typed:
    """A payload read for its `type` alone, which says how to read the rest."""

    type: str


@frozen
class _Payload(Generic[Data]):
    """A payload whose type is known."""

    timestamp: Timestamp
    data: Data


def _id(value: object, _: object) -> str:
    text = converter.structure(value, str)
    if not text.strip() or len(text) > MAX_NAME_CHARS:
        raise InvalidValue(f"expected an id of 1 to {MAX_NAME_CHARS} characters")
    return text


def _timestamp(value: object, _: object) -> float:
    with suppress(ValueError):
        if isinstance(value, str) and (moment := datetime.fromisoformat(value)).tzinfo:
            return moment.timestamp()
    raise InvalidValue("expected an ISO 8601 time with its offset, such as 2026-01-31T09:30:00Z")


converter.register_structure_hook(Id, _id)
converter.register_structure_hook(Timestamp, _timestamp)
for _kind in (_SenderData, _CreatedData, _EditedData, _RecalledData):
    # A misspelt `thread_id` that was let through would send the reply to the wrong place.
    converter.register_structure_hook(_kind, make_dict_structure_fn(_kind, converter, _cattrs_forbid_extra_keys=True))


class WebhookProvider:
    """An account that hears signed POSTs, and answers with signed POSTs to `url`. Without `url` it only listens.

    `secret` verifies what comes in, as does `previous_secret` during a rotation. `send_secret`, by
    default `secret`, signs what goes out. Set `idempotency_window` only if the receiver drops a
    `webhook-id` that it saw within that many seconds.
    """

    max_body_bytes = MAX_BODY_BYTES

    def __init__(
        self,
        *,
        secret: str,
        url: str | None = None,
        name: str = "webhook",
        send_secret: str | None = None,
        previous_secret: str | None = None,
        idempotency_window: float | None = None,
        timeout: float = 30,
        allow_http: bool = False,
    ) -> None:
        self.name = checked_name("name", name)
        self._verifiers = [_key("secret", secret)]
        if previous_secret is not None:
            self._verifiers.append(_key("previous_secret", previous_secret))
        self._signer = self._verifiers[0] if send_secret is None else _key("send_secret", send_secret)
        if not isinstance(allow_http, bool):
            raise invalid("allow_http", "must be true or false")
        self._url = None if url is None else checked_url("url", url, allow_plain=allow_http)
        self._timeout = checked_seconds("timeout", timeout, 120)
        if idempotency_window is not None:
            idempotency_window = checked_seconds("idempotency_window", idempotency_window, 365 * 86_400)
        sends = url is not None
        self.capabilities = Capabilities(
            reply=sends, proactive_send=sends, threads=True, idempotency_window=idempotency_window
        )
        self._intake = Intake(self.name)
        self._http: HttpClient | None = None

    def __repr__(self) -> str:
        return f"WebhookProvider(name={self.name!r})"

    def parts(self, text: str) -> list[str]:
        return [text]

    async def start(self, host: ProviderHost) -> None:
        await self.close()
        # A kept connection that the receiver has just closed makes a send's outcome unknown, which
        # without idempotency takes a Human to settle.
        reuse = self.capabilities.idempotency_window is not None
        self._http = HttpClient(timeout=self._timeout, reuse_connections=reuse)
        self._intake.host = host

    async def close(self) -> None:
        self._intake.host = None
        if self._http:
            await self._http.close()

    async def handle(self, headers: Mapping[str, str], body: bytes) -> WebhookResponse:
        try:
            self._intake.check_size(body)
            headers = {name.lower(): value for name, value in headers.items()}
            self._verify(headers, body)
            return await self._intake.commit(_event(headers["webhook-id"], body))
        except Refused as refusal:
            return self._intake.decline(refusal)

    async def send(self, outgoing: Outgoing) -> SendOutcome:
        if self._url is None:
            return SendRefused(f"Provider {self.name!r} has no `url` to send to.")
        if self._http is None:
            return SendRefused(f"Provider {self.name!r} is not started.", temporary=True)
        # Not the Host's clock: the receiver checks this against the real time.
        now, route = datetime.now(UTC), outgoing.route
        data = {
            "id": outgoing.key,
            "account": self.name,
            "chat_id": route.chat_id,
            "thread_id": route.thread_id,
            "reply_to": route.message_id,
            "text": outgoing.text,
        }
        body = encode({"type": "bot.message", "timestamp": now.isoformat(), "data": data}).encode()
        headers = {
            "webhook-id": outgoing.key,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(outgoing.key, now, body),
        }
        try:
            answer = await self._http.request(self._url, body=body, headers=headers, limit=None)
        except NotSent as error:
            return SendRefused(f"The receiver was not reached: {error}.", temporary=True)
        except NoResponse as error:
            return SendUnknown(f"The receiver was called, but {error}.")
        return _outcome(outgoing.key, answer)

    async def fetch(self, reference: AttachmentReference, limit: int) -> FetchedFile:
        raise Refused("attachment-unavailable", f"Provider {self.name!r} carries no attachments.")

    def _verify(self, headers: dict[str, str], body: bytes) -> None:
        problem = ""
        for verifier in self._verifiers:
            try:
                verifier.verify(body, headers, json_parse=False)
            except WebhookVerificationError as error:
                problem = str(error)
            except UnicodeError:
                problem = "A header is not text"
            else:
                return
        raise Refused("unsigned", f"{problem}. Sign each attempt anew, as Standard Webhooks specifies.")


def _key(field: str, value: object) -> Webhook:
    encoded = checked_secret(field, value).removeprefix("whsec_").rstrip("=")
    # The library skips what is not base64, which would turn a pass phrase into a short key in silence.
    with suppress(ValueError):
        if len(key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)) >= 24:
            return Webhook(key)
    raise invalid(field, "must be `whsec_` and then at least 24 random bytes in base64 (`openssl rand -base64 32`)")


def _event(webhook_id: str, body: bytes) -> InboundEvent:
    match parse(body, _Typed).type:
        case "message.created":
            created = parse(body, _Payload[_CreatedData])
            said, sender = created.data, created.data.sender
            if said.id is None and len(webhook_id) > MAX_NAME_CHARS:
                raise unreadable(f"`webhook-id` is over {MAX_NAME_CHARS} characters, and there is no `data.id`")
            return InboundMessage(
                message_id=said.id or webhook_id,
                chat_id=said.chat_id,
                direct=said.direct,
                sender=Sender(id=sender.id, name=_shown(sender), is_bot=sender.is_bot),
                text=said.text,
                at=created.timestamp,
                thread_id=said.thread_id,
                reply_to=said.reply_to,
                mentioned=said.mentioned,
            )
        case "message.edited":
            edited = parse(body, _Payload[_EditedData])
            new = edited.data
            return InboundEdit(
                message_id=new.id, chat_id=new.chat_id, text=new.text, at=edited.timestamp, mentioned=new.mentioned
            )
        case "message.recalled":
            recalled = parse(body, _Payload[_RecalledData])
            return InboundRecall(message_id=recalled.data.id, chat_id=recalled.data.chat_id, at=recalled.timestamp)
    raise unreadable("`type` must be message.created, message.edited or message.recalled")


def _shown(sender: _SenderData) -> str:
    return (sender.name or "").strip()[:MAX_NAME_CHARS] or sender.id


def _outcome(key: str, answer: HttpResponse) -> SendOutcome:
    status = answer.status
    reason = f"The receiver answered HTTP {status}."
    if 200 <= status < 300:
        return SendAccepted(key)
    if status in (408, 425, 429):
        return SendRefused(reason, temporary=True, retry_after=answer.wait("Retry-After"))
    if status in (301, 307, 308):
        return SendRefused(f"{reason} Redirects are not followed: set `url` to the new address.")
    if 400 <= status < 500 and status != 409:
        return SendRefused(reason)
    # A 5xx can come from a proxy after the receiver acted, a 302 or 303 after success, a 409 for a duplicate.
    return SendUnknown(reason)
