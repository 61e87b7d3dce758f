"""The Host's side of the provider seam: events come in through `ingest`, and each `Send` is one attempt."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterable
from functools import partial

from attrs import evolve

from ..errors import Refused, invalid
from ..kernel.effects import Send
from ..modules.messaging.attachments import MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS, store_bytes
from ..modules.messaging.ingress import Ingress
from ..modules.messaging.outbox import Outbox
from ..providers.protocol import (
    AttachmentReference,
    InboundEvent,
    InboundMessage,
    InboundRecall,
    Outgoing,
    Provider,
    SendOutcome,
    SendUnknown,
)
from ..values.clock import Clock, wait
from ..values.items import Attachment
from ..values.text import MAX_NAME_CHARS, checked_name, checked_text, clip, well_formed
from .effect_runner import EffectRunner

SEND_SECONDS = 120.0
FETCH_RETRY_SECONDS = (0.5, 2.0)
_QUICK_CHARS = 4000

logger = logging.getLogger("botharness.host")


class ProviderLink:
    """The `ProviderHost` that one provider is given."""

    def __init__(self, runner: EffectRunner, provider: Provider) -> None:
        self.clock: Clock = runner.clock
        self.provider = provider
        self._runner = runner
        self._kernel = runner.kernel

    async def ingest(self, event: InboundEvent) -> None:
        await self._runner.opened()
        event, name, ingress = _checked(event), self.provider.name, self._kernel[Ingress]
        attachments: tuple[Attachment, ...] = ()
        if (
            isinstance(event, InboundMessage)
            and event.attachments
            and await self._runner.writer.run(ingress.wants, name, event)
        ):
            attachments = await self._fetch_all(event.attachments)
        await self._runner.command(name, ingress.ingest, name, event, attachments)

    async def send(self, send: Send) -> None:
        part = send.rest
        outcome: SendOutcome
        try:
            first = partial(_first_part, self.provider.parts, part)
            part = first() if len(part) < _QUICK_CHARS else await asyncio.to_thread(first)
            async with asyncio.timeout(SEND_SECONDS):
                outcome = await self.provider.send(Outgoing(send.key, send.route, part))
        except Exception as error:
            # Only its type: a client's error text may hold a URL with a secret in it.
            outcome = SendUnknown(f"the provider raised {type(error).__name__}")
            logger.warning(
                "A send through %s broke off: %s", send.account, outcome.reason, extra={"account": send.account}
            )
        self._runner.writer.submit(self._kernel[Outbox].settle, send.intent, outcome, len(part))

    async def _fetch_all(self, references: Iterable[AttachmentReference]) -> tuple[Attachment, ...]:
        return tuple(
            [
                await self._fetch(reference) if n < MAX_ATTACHMENTS else _missing(reference, "too many attachments")
                for n, reference in enumerate(references)
            ]
        )

    async def _fetch(self, reference: AttachmentReference) -> Attachment:
        """A file that cannot be had must not cost the message, so it is marked as missing."""
        waits = iter(FETCH_RETRY_SECONDS)
        while True:
            try:
                file = await self.provider.fetch(reference, MAX_ATTACHMENT_BYTES)
            except Refused as refusal:
                if not refusal.retryable or (seconds := next(waits, None)) is None:
                    return _missing(reference, refusal.message)
                await wait(self.clock, seconds)
            else:
                return await asyncio.to_thread(
                    store_bytes, self._runner.folder, reference.name, file.content, file.media_type
                )


def _first_part(split: Callable[[str], list[str]], text: str) -> str:
    """Split only as much as settles the first part. It takes three, as a splitter may move its last cut."""
    size = _QUICK_CHARS
    while len(parts := split(text[:size])) < 3 and size < len(text):
        size *= 2
    return parts[0]


def _missing(reference: AttachmentReference, why: str) -> Attachment:
    return Attachment("", _shown(reference.name), "", 0, _shown(why))


def _shown(name: str) -> str:
    return well_formed(clip(name, MAX_NAME_CHARS))


def _checked(event: InboundEvent) -> InboundEvent:
    if not math.isfinite(event.at):
        raise invalid("at", "must be a finite number")
    event = evolve(
        event, message_id=checked_name("message_id", event.message_id), chat_id=checked_name("chat_id", event.chat_id)
    )
    if isinstance(event, InboundRecall):
        return event
    event = evolve(event, text=checked_text("text", event.text))
    if not isinstance(event, InboundMessage):
        return event
    sender = evolve(event.sender, id=checked_name("sender", event.sender.id), name=_shown(event.sender.name))
    thread_id, reply_to = (checked_name("thread_id", id) if id else None for id in (event.thread_id, event.reply_to))
    return evolve(event, sender=sender, thread_id=thread_id, reply_to=reply_to)
