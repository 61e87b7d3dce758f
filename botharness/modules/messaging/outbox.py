"""The Outbox: its table, and the commands that feed its machine."""

from collections.abc import Iterable, Iterator

from ...errors import Refused, invalid
from ...kernel.erasure import Erasure, listed
from ...kernel.events import BLANK, SourceEvent
from ...kernel.kernel import Kernel
from ...kernel.module import Invariant, Module
from ...kernel.repairs import Repair, RepairKind, Ruling
from ...kernel.retention import IN, Doomed, PrunePlan
from ...machines.outbox import ACCEPT, DELAY, LOSE, REJECT, PostedPart, Setback
from ...providers.protocol import SendAccepted, SendOutcome, SendRefused, SendUnknown
from ...values import ids
from ...values.items import ActorKind
from ...values.text import clip, well_formed
from ..inbox.inbox import Inbox
from ..registry.conversations import Conversation, Conversations
from .accounts import Accounts
from .outbox_intent import OutboxIntent

SCHEMA = """
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    event INTEGER NOT NULL, conversation INTEGER NOT NULL, account INTEGER NOT NULL, service_grant INTEGER,
    salt TEXT NOT NULL, sent INTEGER NOT NULL, attempts INTEGER NOT NULL, first_at REAL,
    doubted INTEGER NOT NULL, approved INTEGER NOT NULL, reason TEXT, queued INTEGER NOT NULL
) STRICT;
CREATE INDEX outbox_queued ON outbox (conversation) WHERE queued;
CREATE UNIQUE INDEX outbox_one_in_flight ON outbox (conversation) WHERE state = 'in-flight';
CREATE INDEX outbox_unknown ON outbox (id) WHERE state = 'unknown-outcome';
"""

# Generation 1 had no state for backing off, and kept its end in a column.
MIGRATIONS = (
    """
INSERT INTO timers (subject, machine, trigger, at) SELECT id, 'outbox', 'elapse', due_at FROM outbox
    WHERE due_at IS NOT NULL AND state = 'pending';
UPDATE outbox SET state = 'backoff' WHERE due_at IS NOT NULL AND state = 'pending';
DROP INDEX outbox_by_alarm;
ALTER TABLE outbox DROP COLUMN due_at;
""",
)

# fmt: off
INVARIANTS = (
    Invariant("is not queued as its state says",
              "SELECT 'o' || id FROM outbox WHERE queued <> (state IN ('pending', 'in-flight', 'backoff'))", 10),
    Invariant("must have a timer exactly while it backs off",
              "SELECT 'o' || id FROM outbox WHERE (state = 'backoff')"
              " <> (id IN (SELECT subject FROM timers WHERE machine = 'outbox'))", 10),
    Invariant("has failed, and does not say why",
              "SELECT 'o' || id FROM outbox WHERE state IN ('backoff', 'failed') AND reason IS NULL", 10),
    Invariant("has several sends in flight",
              "SELECT 'c' || conversation FROM outbox WHERE state = 'in-flight' GROUP BY 1 HAVING count() > 1", 11),
    Invariant("is neither a Reply nor under a Service Grant",
              "SELECT 'o' || o.id FROM outbox o CROSS JOIN events e ON e.id = o.event"
              " WHERE e.reply_to IS NULL AND o.service_grant IS NULL", 11),
    Invariant("is queued more than once", "SELECT 'e' || event FROM outbox GROUP BY event HAVING count() > 1", 11),
)
# fmt: on


class Outbox(Module):
    """The table of Outbox Intents. `dirty` holds the chats that may have something to send."""

    rows = (OutboxIntent,)
    schema = SCHEMA
    migrations = MIGRATIONS
    invariants = INVARIANTS

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.intents = self.table(OutboxIntent)
        self.conversations = kernel[Conversations]
        self.accounts = kernel[Accounts]
        self.inbox = kernel[Inbox]
        self.connected: set[int] = set()
        """The accounts whose provider this Host has."""

    def enqueue(self, bot: int, chat: Conversation, message: SourceEvent) -> None:
        """A Reply needs only the capability. A Service Action needs a Service Grant too."""
        account, is_reply = self.accounts[chat.owner], message.reply_to is not None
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
        id = self.store.next_id()
        # The time keeps a restored copy, which counts ids on its own, from using the original's keys.
        salt = f"{self.store.setting('profile_id')}/{id}/{message.at!r}/"
        intent = OutboxIntent(
            id=id, bot=bot, root=message.root, event=message.id, conversation=chat.id, account=account.id,
            service_grant=grant, salt=salt,
        )  # fmt: skip
        self.intents.insert(intent).move_queue()

    def connect(self, account: int) -> None:
        self.connected.add(account)
        self.wake_all()

    def settle(self, id: int, outcome: SendOutcome, chars: int) -> None:
        """Take what the provider said of a part this many characters long."""
        if (intent := self.intents.get(id)) is None:
            return  # Its person was forgotten while it was in flight.
        match outcome:
            case SendAccepted():
                intent.fire(ACCEPT, PostedPart(outcome.message_id, chars))
            case SendRefused():
                intent.fire(DELAY if outcome.temporary else REJECT, _setback(outcome.reason, outcome.retry_after))
            case SendUnknown():
                intent.fire(LOSE, _setback(outcome.reason))

    def count_queued(self) -> int:
        return int(self.store.value("SELECT count() FROM outbox WHERE queued"))

    # As a module

    def on_seal(self) -> None:
        head = "SELECT coalesce((SELECT id FROM outbox WHERE conversation = ?1 AND state = 'in-flight'),"
        head += " (SELECT min(id) FROM outbox WHERE conversation = ?1 AND queued))"
        while self.dirty:
            if id := self.store.value(head, (self.dirty.popitem()[0],)):
                self.intents[id].fire("send")

    def on_restart(self) -> None:
        for (id,) in self.store.all("SELECT id FROM outbox INDEXED BY outbox_one_in_flight WHERE state = 'in-flight'"):
            self.settle(id, SendUnknown("the Host stopped during the send"), 0)

    def wake_all(self) -> None:
        chats = self.store.all("SELECT DISTINCT conversation FROM outbox WHERE queued")
        self.dirty.update(dict.fromkeys(chat for (chat,) in chats))

    def is_running(self) -> bool:
        return bool(self.store.all("SELECT 1 FROM outbox WHERE state = 'in-flight' LIMIT 1"))

    def is_due(self) -> bool:
        sql = "SELECT 1 FROM outbox INDEXED BY outbox_queued WHERE queued AND account = ? LIMIT 1"
        return any(self.store.all(sql, (account,)) for account in self.connected)

    def repairs(self) -> Iterator[Repair]:
        for send in self.intents.find(
            "SELECT id FROM outbox INDEXED BY outbox_unknown WHERE state = 'unknown-outcome'"
        ):
            chat, said = self.conversations[send.conversation].title, clip(send.message.text, 80)
            why = send.reason or "the profile that this one was restored from may have sent it"
            yield Repair(
                id=send.public_id,
                kind=RepairKind.UNKNOWN_OUTCOME,
                bot=self.bots[send.bot].name,
                event_id=f"{ids.EVENT}{send.event}",
                root_id=f"{ids.EVENT}{send.root}",
                text=f"The message {said!r} may or may not have been posted in {chat!r} ({why}). "
                "Retry if it is not there.",
            )

    def decide(self, human: str, repair_id: str, ruling: Ruling) -> bool:
        if intent := self.intents.get(ids.number(ids.OUTBOX, repair_id)):
            intent.fire(ruling)
        return intent is not None

    def born_with(self, event: SourceEvent) -> Iterable[OutboxIntent]:
        sql = "SELECT id FROM outbox WHERE conversation = ? AND queued AND event = ?"
        return self.intents.find(sql, (event.conversation, event.id))

    def plan_prune(self, plan: PrunePlan) -> None:
        plan.keep_events("SELECT event FROM outbox WHERE queued OR state = 'unknown-outcome'")

    def prune(self, doomed: Doomed) -> None:
        doomed.delete("outbox", "id", doomed.subjects("outbox"))

    def forget(self, erasure: Erasure) -> None:
        if erasure.events:
            for intent in self.intents.find(f"SELECT id FROM outbox WHERE event {IN}", (listed(erasure.events),)):
                intent.fire("discard")
                intent.reason = intent.reason and BLANK

    def fence_copy(self) -> None:
        for intent in self.intents.find("SELECT id FROM outbox WHERE queued AND approved"):
            intent.approved = False  # A Human's leave to send again was given to the original, which may have used it.


def _setback(reason: str, retry_after: float | None = None) -> Setback:
    return Setback(well_formed(clip(reason, 500)), retry_after)
