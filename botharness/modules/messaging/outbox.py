"""The Outbox: the row behind its machine, and the commands that feed it."""

from hashlib import blake2b
from typing import Any

from attrs import define, field, frozen

from ...errors import Refused, invalid
from ...kernel.effects import Alarm, Send
from ...kernel.events import HOST, Events, Kind, Provenance, SourceEvent
from ...machines.outbox import IN_FLIGHT, OUTBOX, PENDING, OutboxModel
from ...providers.protocol import ReplyRoute, SendAccepted, SendOutcome, SendRefused, SendUnknown
from ...store.rows import Row, Table
from ...store.store import Store
from ...values import ids
from ...values.items import ActorKind
from ...values.text import clip, well_formed
from ..inbox.inbox import Inbox
from ..inbox.policy import Source
from ..registry.bots import Bots
from .accounts import Accounts
from .conversations import Conversation, Conversations

MAX_BACKOFF_SECONDS = 300.0
GIVE_UP_SECONDS = 24 * 3600.0
WINDOW_SHARE = 0.9
"""How much of a provider's idempotency window is trusted. The rest is for the send itself, and for its clock."""

SCHEMA = """
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    event INTEGER NOT NULL, conversation INTEGER NOT NULL, account INTEGER NOT NULL, service_grant INTEGER,
    salt TEXT NOT NULL, sent INTEGER NOT NULL, attempts INTEGER NOT NULL, first_at REAL, due_at REAL,
    doubted INTEGER NOT NULL, approved INTEGER NOT NULL, reason TEXT, queued INTEGER NOT NULL
) STRICT;
CREATE INDEX outbox_queued ON outbox (conversation) WHERE queued;
CREATE UNIQUE INDEX outbox_one_in_flight ON outbox (conversation) WHERE state = 'in-flight';
CREATE INDEX outbox_by_alarm ON outbox (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_unknown ON outbox (id) WHERE state = 'unknown-outcome';
"""


def message_key(message_id: str) -> str:
    """The idempotency key under which a chat knows one of the provider's messages."""
    return f"message:{message_id}"


@frozen
class Attempt:
    """The cue of an outcome: what the provider said of a part this many characters long."""

    outcome: SendOutcome
    chars: int


@define(eq=False, kw_only=True)
class OutboxIntent(Row, OutboxModel):
    """`sent` counts the characters of the parts that were accepted. The fields after it are about the next part."""

    lifecycle = OUTBOX
    derived = ("queued",)

    outbox: "Outbox" = field(repr=False)
    event: int
    conversation: int
    account: int
    service_grant: int | None
    salt: str
    sent: int = 0
    attempts: int = 0
    first_at: float | None = None
    due_at: float | None = None
    doubted: bool = False
    approved: bool = False
    reason: str | None = None

    def derive(self) -> tuple[bool]:
        return (self.state in (PENDING, IN_FLIGHT),)

    @property
    def message(self) -> SourceEvent:
        return self.outbox.events[self.event]

    def record(self, trigger: str, source: str, cue: Any) -> None:
        Row.record(self, trigger, source, cue)
        self.outbox.stirred[self.conversation] = None
        if isinstance(cue, Attempt) and not isinstance(cue.outcome, SendAccepted):
            self.reason = well_formed(clip(cue.outcome.reason, 500))

    # Guards

    def is_ready(self, cue: object) -> bool:
        outbox = self.outbox
        held = outbox.halted or self.store.setting("paused")
        return self.due_at is None and self.account in outbox.connected and not held

    def is_recalled(self, cue: object) -> bool:
        return self.message.reply_to is not None and self.outbox.events.is_recalled(self.message.reply_to)

    def is_authorized(self, cue: object) -> bool:
        outbox = self.outbox
        account, chat = outbox.accounts[self.account], outbox.conversations[self.conversation]
        if outbox.bots[self.bot].removed:
            return False
        return (
            account.sends and self.service_grant == outbox.accounts.grant_for(chat)
            if self.service_grant
            else account.replies
        )

    def predates_restore(self, cue: object) -> bool:
        return not self.approved and self.message.chain <= self.store.setting("restored_at_id")

    def is_in_doubt(self, cue: object) -> bool:
        return self.doubted

    def may_repeat(self, cue: object) -> bool:
        return self._age < min((self.outbox.accounts[self.account].window or 0) * WINDOW_SHARE, GIVE_UP_SECONDS)

    def has_time_left(self, cue: object) -> bool:
        return self._age < GIVE_UP_SECONDS

    def has_more_parts(self, attempt: Attempt) -> bool:
        return self.sent + attempt.chars < len(self.message.text)

    # Actions

    def attempt(self, cue: object) -> None:
        outbox, message = self.outbox, self.message
        self.attempts += 1
        self.first_at = self.first_at or self.store.now()
        parent = outbox.events[message.reply_to].details.get("message_id") if message.reply_to else None
        route = ReplyRoute(outbox.conversations[self.conversation].name, message.thread, parent)
        key = blake2b(f"{self.salt}{self.sent}".encode(), digest_size=16).hexdigest()
        self.store.effects.append(
            Send(self.id, outbox.accounts[self.account].name, key, route, message.text[self.sent :])
        )

    def note_part(self, attempt: Attempt) -> None:
        assert isinstance(attempt.outcome, SendAccepted)
        self.outbox.conversations.keep_key(self.conversation, message_key(attempt.outcome.message_id), self.event)
        self.sent += attempt.chars
        self._begin_part()

    def note_doubt(self, cue: object) -> None:
        self.doubted = True

    def back_off(self, attempt: Attempt) -> None:
        asked = attempt.outcome.retry_after if isinstance(attempt.outcome, SendRefused) else None
        own = min(2.0 ** min(self.attempts - 2, 20), MAX_BACKOFF_SECONDS)
        self.due_at = self.store.now() + (min(asked, GIVE_UP_SECONDS) if asked else own)
        self.store.effects.append(Alarm(self.due_at))

    def notify(self, attempt: Attempt | None) -> None:
        outbox, why = (
            self.outbox,
            self.reason if attempt else "its Service Grant was revoked, or the provider can no longer send it",
        )
        what = f"Only the first {self.sent:,} characters of your message were" if self.sent else "Your message was not"
        text, origin = f"{what} delivered: {why}", Provenance.after(self.message)
        event = outbox.events.add(Kind.UNDELIVERED, self.bot, HOST, text, origin, about=self.event)
        outbox.inbox.announce(event, {self.bot: Source.NOTICE})

    def approve(self, cue: object) -> None:
        self.approved = True
        self._begin_part()

    @property
    def _age(self) -> float:
        return max(self.store.now() - (self.first_at or 0.0), 0.0)

    def _begin_part(self) -> None:
        self.attempts, self.first_at, self.doubted = 0, None, False


class Outbox:
    def __init__(
        self, store: Store, events: Events, bots: Bots, conversations: Conversations, accounts: Accounts, inbox: Inbox
    ) -> None:
        self.rows = Table(store, "outbox", OutboxIntent, outbox=self)
        self.events = events
        self.bots = bots
        self.conversations = conversations
        self.accounts = accounts
        self.inbox = inbox
        self.halted = False
        self.connected: set[int] = set()
        """The accounts whose provider this Host has."""
        self.stirred: dict[int, None] = {}
        """The chats that may have something to send since the last commit."""
        self._store = store

    def enqueue(self, bot: int, chat: Conversation, message: SourceEvent) -> None:
        """A Reply needs only the capability. A Service Action needs a Service Grant too."""
        account, is_reply = self.accounts[chat.scope], message.reply_to is not None
        if not (account.replies if is_reply else account.sends):
            raise Refused("not-supported", f"{account.name!r} cannot {'reply' if is_reply else 'write first'}.")
        grant = None if is_reply else self.accounts.grant_for(chat)
        if not is_reply and grant is None:
            message_text = (
                f"Writing first in {chat.title!r} needs a Service Grant from a Human. You may still reply there."
            )
            raise Refused("grant-required", message_text)
        if not message.text.strip():
            raise invalid("text", "must not be blank")
        if is_reply and (parent := self.events[message.reply_to or 0]).actor_kind == ActorKind.BOT:
            self.accounts.note_reply_to_bot(parent.actor_id, message.id)
        id = self._store.next_id()
        # The time keeps a restored copy, which counts ids on its own, from using the original's keys.
        salt = f"{self._store.setting('profile_id')}/{id}/{message.at!r}/"
        self.rows.new(
            id, bot=bot, root=message.root, event=message.id, conversation=chat.id, account=account.id,
            service_grant=grant, salt=salt,
        ).save()  # fmt: skip
        self.stirred[chat.id] = None

    def connect(self, account: int) -> None:
        self.connected.add(account)
        self.stir_all()

    def settle(self, id: int, outcome: SendOutcome, chars: int) -> None:
        match outcome:
            case SendAccepted():
                trigger = "accept"
            case SendRefused():
                trigger = "delay" if outcome.temporary else "reject"
            case SendUnknown():
                trigger = "lose"
        self.rows[id].fire(trigger, Attempt(outcome, chars))

    def restart(self) -> None:
        for (id,) in self._store.all("SELECT id FROM outbox INDEXED BY outbox_one_in_flight WHERE state = 'in-flight'"):
            self.settle(id, SendUnknown("the Host stopped during the send"), 0)

    def tick(self) -> None:
        for intent in self.rows.find("SELECT id FROM outbox WHERE due_at <= ?", (self._store.now(),)):
            intent.due_at = None
            intent.save()
            self.stirred[intent.conversation] = None
        if at := self._store.value("SELECT min(due_at) FROM outbox WHERE due_at IS NOT NULL"):
            self._store.effects.append(Alarm(at))

    def stir_all(self) -> None:
        chats = self._store.all("SELECT DISTINCT conversation FROM outbox WHERE queued")
        self.stirred.update(dict.fromkeys(chat for (chat,) in chats))

    def dispatch(self) -> None:
        """Begin each stirred chat's next send. This runs last in a transaction, so it sees any revocation in it."""
        head = "SELECT coalesce((SELECT id FROM outbox WHERE conversation = ?1 AND state = 'in-flight'),"
        head += " (SELECT min(id) FROM outbox WHERE conversation = ?1 AND queued))"
        while self.stirred:
            if id := self._store.value(head, (self.stirred.popitem()[0],)):
                self.rows[id].fire("send")

    def is_sending(self) -> bool:
        return bool(self._store.all("SELECT 1 FROM outbox WHERE state = 'in-flight' LIMIT 1"))

    def is_busy(self) -> bool:
        sql = "SELECT 1 FROM outbox INDEXED BY outbox_queued WHERE queued AND account = ? LIMIT 1"
        return any(self._store.all(sql, (account,)) for account in self.connected)

    def needing_repair(self) -> list[OutboxIntent]:
        return self.rows.find("SELECT id FROM outbox INDEXED BY outbox_unknown WHERE state = 'unknown-outcome'")

    def get(self, public_id: str) -> OutboxIntent | None:
        return self.rows.get(ids.number(ids.OUTBOX, public_id))
