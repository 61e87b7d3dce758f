"""The fakes on either side of a provider under test: a Host that records, and the service that it talks to."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Any, Protocol
from uuid import uuid4

from attrs import evolve, frozen

from ..providers.protocol import InboundEvent, InboundMessage, Outgoing, Provider, ReplyRoute, Sender
from ..values.clock import Clock, SystemClock


class Fault(StrEnum):
    """A way for the service to fail a send."""

    RATE_LIMIT = "rate-limit"
    """Posts nothing, and asks for a wait of 7 seconds."""
    REFUSE = "refuse"
    """Posts nothing, and never will."""
    LOSE_ANSWER = "lose-answer"
    """Posts the message, then drops the connection."""


@frozen
class Posted:
    """A message as the people in the chat see it."""

    message_id: str
    route: ReplyRoute
    text: str


class Service(Protocol):
    """A fake of the messaging service, with a provider that is pointed at it and not yet started."""

    @property
    def provider(self) -> Provider: ...

    @property
    def secrets(self) -> Collection[str]:
        """The values that must stay out of logs, reasons and `repr`."""

    @property
    def posted(self) -> Sequence[Posted]: ...

    async def deliver(self, event: InboundEvent) -> bool:
        """Send `event` to the provider once, in the service's own format. True if it was acknowledged."""

    def fail_next(self, fault: Fault) -> None:
        """Apply `fault` to the next send, and to that one only."""


class AttachmentService(Service, Protocol):
    """A `Service` that can also deliver files."""

    @property
    def downloads(self) -> int:
        """The number of times that a file was asked for."""

    async def deliver_file(self, name: str, content: bytes) -> bool:
        """Deliver a message that carries one file."""


class IngressService(Service, Protocol):
    """A `Service` that can also make signed webhook requests."""

    def request(self, event: InboundEvent, *, age: float = 0) -> tuple[Mapping[str, str], bytes]:
        """Return the headers and body of the webhook for `event`, as if signed `age` seconds ago."""


class RecordingHost:
    """A `ProviderHost` that keeps `events`. Clear `disk` to stall its commits, or set `failure` to fail them."""

    def __init__(self, *, clock: Clock | None = None) -> None:
        self.clock = clock or SystemClock()
        self.events: list[InboundEvent] = []
        self.failure: Exception | None = None
        self.disk = asyncio.Event()
        self.disk.set()
        self.begun: asyncio.Queue[InboundEvent] = asyncio.Queue()

    async def ingest(self, event: InboundEvent) -> None:
        self.begun.put_nowait(event)
        await self.disk.wait()
        if self.failure:
            raise self.failure
        self.events.append(event)


def sample_message(text: str = "Hello", **changes: Any) -> InboundMessage:
    """Return a direct message with a new id. Its sender is named by id, as not every service tells names."""
    message = InboundMessage(
        message_id=f"m_{uuid4().hex}",
        chat_id="chat_1",
        direct=True,
        sender=Sender(id="user_1", name="user_1"),
        text=text,
        at=1_750_000_000.25,
    )
    return evolve(message, **changes)


def sample_outgoing(route: ReplyRoute, text: str = "Done") -> Outgoing:
    return Outgoing(uuid4().hex, route, text)
