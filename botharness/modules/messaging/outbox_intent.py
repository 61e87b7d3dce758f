"""The row behind the outbox machine."""

from hashlib import blake2b
from typing import TYPE_CHECKING, ClassVar

from attrs import define

from ...kernel.effects import Send
from ...kernel.events import HOST, Kind, Provenance, SourceEvent
from ...kernel.rows import Outline, Row
from ...machines import outbox as machine
from ...machines.outbox import OUTBOX, OutboxModel, PostedPart, Setback
from ...providers.protocol import ReplyRoute
from ...values import ids
from ..inbox.policy import Source

if TYPE_CHECKING:
    from .outbox import Outbox

MAX_BACKOFF_SECONDS = 300.0
GIVE_UP_SECONDS = 24 * 3600.0
WINDOW_SHARE = 0.9
"""How much of a provider's idempotency window is trusted. The rest is for the send itself, and for its clock."""


def message_key(message_id: str) -> str:
    """The idempotency key under which a chat knows one of the provider's messages."""
    return f"message:{message_id}"


@define(kw_only=True)
class OutboxIntent(Row, OutboxModel):
    """One message on its way out through a provider.

    `sent` counts the characters of the parts that were accepted. The fields after it are about the next part.
    """

    lifecycle = OUTBOX
    table_name = "outbox"
    prefix = ids.OUTBOX
    derived = ("queued",)
    outline = Outline(
        span="send",
        rests=(*machine.FINISHED, machine.UNKNOWN_OUTCOME),
        awaits={
            machine.PENDING: "waiting to be sent through its provider",
            machine.BACKOFF: "waiting to be sent through its provider",
            machine.IN_FLIGHT: "being sent through its provider",
            machine.UNKNOWN_OUTCOME: "may or may not have been posted, and waiting for a Human",
        },
        troubles=(machine.FAILED, machine.UNKNOWN_OUTCOME),
        event="event",
    )
    module: ClassVar["Outbox"]

    event: int
    conversation: int
    account: int
    service_grant: int | None
    salt: str
    sent: int = 0
    attempts: int = 0
    first_at: float | None = None
    doubted: bool = False
    approved: bool = False
    reason: str | None = None

    @property
    def queued(self) -> bool:
        return self.state in machine.QUEUED

    @property
    def message(self) -> SourceEvent:
        return self.module.events[self.event]

    def failure_reason(self) -> str | None:
        return self.reason

    # Guards

    def is_ready(self) -> bool:
        return self.module.kernel.life.works and self.account in self.module.connected

    def is_recalled(self) -> bool:
        return self.message.reply_to is not None and self.module.events.is_recalled(self.message.reply_to)

    def is_authorized(self) -> bool:
        outbox = self.module
        account, chat = outbox.accounts[self.account], outbox.conversations[self.conversation]
        if outbox.bots[self.bot].removed:
            return False
        return (
            account.sends and self.service_grant == outbox.accounts.grant_for(chat)
            if self.service_grant
            else account.replies
        )

    def predates_restore(self) -> bool:
        return not self.approved and self.message.chain <= self.store.setting("restored_at_id")

    def is_in_doubt(self) -> bool:
        return self.doubted

    def may_repeat(self) -> bool:
        return self._age < min((self.module.accounts[self.account].window or 0) * WINDOW_SHARE, GIVE_UP_SECONDS)

    def has_time_left(self) -> bool:
        return self._age < GIVE_UP_SECONDS

    def has_more_parts(self, part: PostedPart) -> bool:
        return self.sent + part.chars < len(self.message.text)

    # Actions

    def attempt(self) -> None:
        outbox, message = self.module, self.message
        self.attempts += 1
        self.first_at = self.first_at or self.store.now()
        parent = outbox.events[message.reply_to].details.get("message_id") if message.reply_to else None
        route = ReplyRoute(outbox.conversations[self.conversation].name, message.thread, parent)
        key = blake2b(f"{self.salt}{self.sent}".encode(), digest_size=16).hexdigest()
        self.store.effects.append(
            Send(self.id, outbox.accounts[self.account].name, key, route, message.text[self.sent :])
        )

    def note_part(self, part: PostedPart) -> None:
        self.module.conversations.keep_key(self.conversation, message_key(part.message_id), self.event)
        self.sent += part.chars
        self._begin_part()

    def note_reason(self, setback: Setback) -> None:
        self.reason = setback.reason

    def note_doubt(self) -> None:
        self.doubted = True

    def back_off(self, setback: Setback) -> None:
        asked, own = setback.retry_after, min(2.0 ** min(self.attempts - 2, 20), MAX_BACKOFF_SECONDS)
        self.set_timer("elapse", min(GIVE_UP_SECONDS, asked) if asked and asked > 0 else own)

    def notify_failure(self, setback: Setback) -> None:
        self._notify(setback.reason)

    def notify_cancelled(self) -> None:
        self._notify("its Service Grant was revoked, or the provider can no longer send it")

    def approve(self) -> None:
        self.approved = True
        self._begin_part()

    def move_queue(self) -> None:
        self.module.dirty[self.conversation] = None

    @property
    def _age(self) -> float:
        return max(self.store.now() - (self.first_at or 0.0), 0.0)

    def _begin_part(self) -> None:
        self.attempts, self.first_at, self.doubted = 0, None, False

    def _notify(self, why: str) -> None:
        what = f"Only the first {self.sent:,} characters of your message were" if self.sent else "Your message was not"
        text, origin = f"{what} delivered: {why}", Provenance.after(self.message)
        event = self.module.events.add(Kind.UNDELIVERED, self.bot, HOST, text, origin, about=self.event)
        self.module.inbox.announce(event, {self.bot: Source.NOTICE})
