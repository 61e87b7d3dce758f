"""The provider seam: all that a Host and a messaging provider know of each other.

A provider translates, and decides nothing. Inbound, it proves who is calling, turns the payload
into a value, and acknowledges only once the Host has committed it. Outbound, it makes one attempt
and says what that attempt proved. Duplicates, order, retries and who may talk are the Host's.

Ids are the provider's own and mean something only within one account; a message's id, only within
its chat. No value here holds a secret.
"""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from attrs import field, frozen

from ..values.clock import Clock


@frozen(kw_only=True)
class Capabilities:
    """The Provider Capabilities of one account. `attachments` is about receiving them.

    `idempotency_window` is the seconds, from a key's first attempt, in which sending it again cannot
    post twice. None promises nothing, so a send whose outcome is unknown must not be repeated.
    """

    reply: bool = True
    proactive_send: bool = False
    threads: bool = False
    attachments: bool = False
    idempotency_window: float | None = None


@frozen
class ReplyRoute:
    """The address of a text: a message in its chat and thread or, for a proactive send, a chat alone."""

    chat_id: str
    thread_id: str | None = None
    message_id: str | None = None


@frozen(kw_only=True)
class Sender:
    """The author of a message. `name` is for display only. `is_self` marks an echo of this account, a bot too."""

    id: str
    name: str
    is_bot: bool = False
    is_self: bool = False


@frozen(kw_only=True)
class AttachmentReference:
    """A file that the provider still holds. `locator` means something only to that provider's `fetch`."""

    locator: str
    name: str


@frozen(kw_only=True)
class InboundMessage:
    """A message that was said in a chat. `message_id` is the same on every redelivery.

    `at` is the provider's time in Unix seconds, and gives the order within a chat. `reply_to` is
    the message that this one quotes. `mentioned` is true only if it names this account.
    """

    message_id: str
    chat_id: str
    direct: bool
    sender: Sender
    text: str
    at: float
    thread_id: str | None = None
    reply_to: str | None = None
    mentioned: bool = False
    attachments: tuple[AttachmentReference, ...] = ()

    @property
    def route(self) -> ReplyRoute:
        return ReplyRoute(self.chat_id, self.thread_id, self.message_id)


@frozen(kw_only=True)
class InboundEdit:
    """A message's whole new text. It may come before the message; the edit with the latest `at` stands."""

    message_id: str
    chat_id: str
    text: str
    at: float
    mentioned: bool = False


@frozen(kw_only=True)
class InboundRecall:
    """The event that a message was taken back. It may come before the message."""

    message_id: str
    chat_id: str
    at: float


InboundEvent = InboundMessage | InboundEdit | InboundRecall


@frozen
class Outgoing:
    """One of a text's `parts`, to be sent. `key` is a UUID in hex, chosen by the Host and the same on every attempt."""

    key: str
    route: ReplyRoute
    text: str


@frozen
class SendAccepted:
    """The outcome in which the provider has the message, under its own `message_id`."""

    message_id: str


@frozen
class SendRefused:
    """The outcome in which this attempt certainly posted nothing. An earlier one with the same key may have.

    If `temporary`, a later one may succeed, but not before `retry_after` seconds where that is given.
    """

    reason: str
    temporary: bool = False
    retry_after: float | None = None


@frozen
class SendUnknown:
    """The outcome in which the message may or may not have been posted."""

    reason: str


SendOutcome = SendAccepted | SendRefused | SendUnknown


@frozen
class FetchedFile:
    """The content of an attachment, as a provider downloaded it."""

    content: bytes = field(repr=False)
    media_type: str


class ProviderHost(Protocol):
    """The Host, as a provider sees it, for the one bot that its account is bound to."""

    @property
    def clock(self) -> Clock: ...

    async def ingest(self, event: InboundEvent) -> None:
        """Return once `event` is committed, or known to be a duplicate. Calls may overlap.

        Raises `Refused` if it could not be stored, and then the provider must not acknowledge it.
        """


class Provider(Protocol):
    """An adapter that connects one account on a messaging service to a Host."""

    @property
    def name(self) -> str:
        """The account's name: not secret, unique in a Host, and the same after a restart."""

    @property
    def capabilities(self) -> Capabilities: ...

    def parts(self, text: str) -> list[str]:
        """Split `text` into one or more parts that each fit one message, and that join to `text` again.

        Pure: the same text always gives the same parts, also before `start`.
        """

    async def start(self, host: ProviderHost) -> None:
        """Begin to receive. It waits for no network, so a provider that is down cannot keep a Host shut."""

    async def send(self, outgoing: Outgoing) -> SendOutcome:
        """Make one attempt, in bounded time. It never retries, reroutes or splits.

        The Host counts an exception, or a call that it cancels, as `SendUnknown`.
        """

    async def fetch(self, reference: AttachmentReference, limit: int) -> FetchedFile:
        """Download an attachment in bounded time, or raise `Refused`, `retryable` if a later call may succeed.

        A file over `limit` bytes is refused as `too-large` without being read whole. The Host calls
        this during `ingest`, and only for a new message from a sender that a Human has allowed.
        """

    async def close(self) -> None:
        """Stop receiving and release everything. `ingest` is not called after this returns. `start` may follow."""


@frozen
class WebhookResponse:
    """The answer to a webhook request. `body` is JSON."""

    status: int
    body: bytes = b"{}"


@runtime_checkable
class WebhookIngress(Protocol):
    """A provider that is told of events by HTTP POST, under whatever server the application runs."""

    @property
    def max_body_bytes(self) -> int:
        """The length after which a server should stop reading a body."""

    async def handle(self, headers: Mapping[str, str], body: bytes) -> WebhookResponse:
        """Answer one request, given its raw body and its headers in any letter case.

        Unsigned, stale and oversized requests get a 4xx and never reach `ingest`. An event gets its
        2xx only after `ingest` returned, and a 5xx if that failed or the provider is not started.
        """
