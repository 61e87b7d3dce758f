"""What providers bring in: each event stored once, from those who are allowed, in whatever order it comes."""

from hashlib import blake2b

from ...kernel.erasure import Erasure
from ...kernel.events import Provenance
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...providers.protocol import InboundEdit, InboundEvent, InboundMessage
from ...values.items import Actor, ActorKind, Attachment, RevisionKind
from ..inbox.inbox import Inbox
from ..inbox.policy import Source
from ..registry.conversations import Conversation, Conversations, Place
from .accounts import EXCHANGE_SECONDS, Account, Accounts
from .outbox_intent import message_key
from .posts import Post, Posts
from .revisions import Revisions

EARLY_SECONDS = 24 * 3600.0
"""How long a revision waits for its message. Providers stop redelivering well before then."""
MAX_EARLY = 1000

SCHEMA = """
CREATE TABLE early_revisions (
    account INTEGER NOT NULL, chat TEXT NOT NULL, message TEXT NOT NULL, received REAL NOT NULL,
    kind TEXT NOT NULL, placed REAL NOT NULL, mentioned INTEGER NOT NULL, text TEXT NOT NULL
) STRICT;
CREATE INDEX early_revisions_by_message ON early_revisions (account, chat, message);
CREATE INDEX early_revisions_by_time ON early_revisions (received);
"""

_UNHEARD = "unheard"
"""In place of a revision's kind, it marks a stranger's message, so that its edits are not kept either."""
_DROP_EARLY = "DELETE FROM early_revisions WHERE received < ? OR rowid <= (SELECT max(rowid) FROM early_revisions) - ?"


class Ingress(Module):
    """The way in for providers' events, with the table of revisions that came before their message."""

    schema = SCHEMA

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._conversations = kernel[Conversations]
        self._accounts = kernel[Accounts]
        self._inbox = kernel[Inbox]
        self._posts = kernel[Posts]
        self._revisions = kernel[Revisions]

    def wants(self, name: str, message: InboundMessage) -> bool:
        """Whether `ingest` would store this message, and so whether its attachments are worth fetching."""
        account = self._accounts.named(name)
        is_new = not self._stored(account, message)[1] and not self._is_forgotten(account, message)
        return is_new and self._is_heard(account, message)

    def ingest(self, name: str, event: InboundEvent, attachments: tuple[Attachment, ...] = ()) -> None:
        account = self._accounts.named(name)
        if self._is_forgotten(account, event):
            return
        chat, stored = self._stored(account, event)
        if isinstance(event, InboundMessage):
            if not stored and self._is_heard(account, event):
                self._store_message(account, event, attachments)
            elif not stored and not event.sender.is_self:
                self._accounts.note_stranger(account, event)
                self._take_early(account, event)
                self._keep_early(account, event, (_UNHEARD, 0.0, False, ""))
            return
        edit = event if isinstance(event, InboundEdit) else None
        revision = (
            (RevisionKind.EDIT, event.at, edit.mentioned, edit.text)
            if edit
            else (RevisionKind.RECALL, event.at, False, "")
        )
        if chat and stored:
            self._revise(account, chat, stored, *revision)
        elif self._accounts.may_hear_in(account, event.chat_id) and not self._was_unheard(account, event):
            self._keep_early(account, event, revision)

    def forget(self, erasure: Erasure) -> None:
        """Drop what waits in their own chats. A message that was not heard stays dropped too, as do its edits."""
        places = self._conversations.records.each(erasure.conversations)
        for account, id in self._accounts.identities(erasure.sender):
            own = [place.name for place in places if place.owner == account.id]
            for chat in (*own, *self._accounts.chats_of_stranger(account, id)):
                sql = "DELETE FROM early_revisions WHERE account = ? AND chat = ? RETURNING message"
                for (message,) in self.store.all(sql, (account.id, chat)):
                    self._conversations.tombstones.add((Place.CHAT, account.id, chat), message_key(message), 0)

    def _is_forgotten(self, account: Account, event: InboundEvent) -> bool:
        address = (Place.CHAT, account.id, event.chat_id)
        return self._conversations.tombstones.find(address, message_key(event.message_id)) is not None

    def _is_heard(self, account: Account, message: InboundMessage) -> bool:
        return not message.sender.is_self and self._accounts.hears(account, message.sender.id, message.chat_id)

    def _stored(self, account: Account, event: InboundEvent) -> tuple[Conversation | None, int | None]:
        chat = self._conversations.find(Place.CHAT, account.id, event.chat_id)
        return chat, self._conversations.keyed(chat.id, message_key(event.message_id)) if chat else None

    def _store_message(self, account: Account, message: InboundMessage, attachments: tuple[Attachment, ...]) -> None:
        chat, sender = self._accounts.chat(account, message.chat_id), message.sender
        quoted = self._conversations.keyed(chat.id, message_key(message.reply_to)) if message.reply_to else None
        parent = self.events.get(quoted or 0)
        origin = self._continued(chat, f"{account.name}:{sender.id}") if sender.is_bot else None
        post = Post(
            Actor(f"{account.name}:{sender.id}", ActorKind.BOT if sender.is_bot else ActorKind.HUMAN),
            message.text,
            attachments,
            (self.bots[account.bot].name,) if message.mentioned else (),
            sender=sender.name,
            direct=message.direct,
            placed=message.at or self.store.now(),
            thread=message.thread_id,
            message_id=message.message_id,
        )
        event = self._posts.put(chat, post, origin, parent, account.bot)
        self._conversations.keep_key(chat.id, message_key(message.message_id), event.id)
        if message.direct:
            self._conversations.note_direct(chat.id, post.actor.id)
        source = Source.DM if message.direct else Source.MENTION if message.mentioned else Source.CHANNEL
        self._inbox.announce(event, {account.bot: source}, channel=None if message.direct else chat.id)
        for revision in self._take_early(account, message):
            if revision[0] != _UNHEARD:
                self._revise(account, chat, event.id, *revision)

    def _keep_early(self, account: Account, event: InboundEvent, revision: tuple[str, float, bool, str]) -> None:
        now = self.store.now()
        self.store.all(_DROP_EARLY, (now - EARLY_SECONDS, MAX_EARLY - 1))
        row = (account.id, event.chat_id, event.message_id, now, *revision)
        columns = "account, chat, message, received, kind, placed, mentioned, text"
        self.store.all(f"INSERT INTO early_revisions ({columns}) VALUES (?,?,?,?,?,?,?,?)", row)

    def _was_unheard(self, account: Account, event: InboundEvent) -> bool:
        sql = "SELECT 1 FROM early_revisions WHERE (account, chat, message, kind) = (?,?,?,?)"
        return bool(self.store.all(sql, (account.id, event.chat_id, event.message_id, _UNHEARD)))

    def _take_early(self, account: Account, message: InboundMessage) -> list[tuple[str, float, bool, str]]:
        return self.store.all(
            "DELETE FROM early_revisions WHERE (account, chat, message) = (?,?,?)"
            " RETURNING kind, placed, mentioned, text",
            (account.id, message.chat_id, message.message_id),
        )

    def _continued(self, chat: Conversation, sender: str) -> Provenance | None:
        """A provider carries no chain, so another bot's message continues a recent exchange with ours."""
        last = self._posts.last_in(chat)
        is_ours = last is not None and "message_id" not in last.details
        ours = last if is_ours else self.events.get(last.cause or 0) if last else None
        if last is None:  # It may answer in a new chat each time, as a ticket system does.
            ours = self.events.get(self._accounts.last_reply_to_bot(sender))
        if ours is None or ours.is_blank or ours.at < self.store.now() - EXCHANGE_SECONDS:
            return None
        return Provenance(ours.id, None, ours.chain, ours.hops + 1)

    def _revise(
        self, account: Account, chat: Conversation, id: int, kind: str, placed: float, mentioned: bool, text: str
    ) -> None:
        # A revision has no id of its own, so a redelivered one is known by what it says.
        said = blake2b(f"{placed!r}{text}".encode(), digest_size=16).hexdigest() if kind == RevisionKind.EDIT else ""
        key, message = f"{kind}:{id}:{said}", self.events.get(id)
        if message is None or self._conversations.keyed(chat.id, key):
            return
        if (
            self._accounts.hears(account, message.actor_id.removeprefix(f"{account.name}:"), chat.name)
            or kind == RevisionKind.RECALL
        ):
            revision = self._revisions.revise(message, RevisionKind(kind), text, placed, mentioned=bool(mentioned))
            self._conversations.keep_key(chat.id, key, revision.id)
