"""Provider accounts: whose each is, who may be heard through it, and where its bot may speak first."""

import logging
from typing import Any

from attrs import frozen

from ...errors import Refused
from ...kernel.bots import Bot
from ...kernel.erasure import Erasure, listed
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.retention import IN
from ...providers.protocol import Capabilities, InboundMessage
from ...values import ids
from ...values.text import clip
from ..registry.conversations import Conversation, Conversations, Place

MAX_STRANGERS = 1000
EXCHANGE_SECONDS = 3600.0
"""For how long after our bot spoke an outside bot's message counts as its answer."""

_COLUMNS = "id, name, bot, replies, sends, window"
_SELECT = f"SELECT {_COLUMNS} FROM accounts"

logger = logging.getLogger("botharness.host")

SCHEMA = """
CREATE TABLE accounts (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, bot INTEGER NOT NULL, replies INTEGER NOT NULL,
    sends INTEGER NOT NULL, window REAL, UNIQUE (name, bot)
) STRICT;
CREATE TABLE allowed (
    account INTEGER NOT NULL, kind TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (account, kind, id)
) STRICT, WITHOUT ROWID;
CREATE TABLE strangers (
    account INTEGER NOT NULL, sender TEXT NOT NULL, chat TEXT NOT NULL, name TEXT NOT NULL, at REAL NOT NULL,
    PRIMARY KEY (account, sender, chat)
) STRICT, WITHOUT ROWID;
CREATE INDEX strangers_by_time ON strangers (at);
CREATE TABLE replies_to_bots (sender TEXT PRIMARY KEY, event INTEGER NOT NULL, at REAL NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE service_grants (
    id INTEGER PRIMARY KEY, conversation INTEGER NOT NULL, revoked INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX service_grants_in_force ON service_grants (conversation) WHERE NOT revoked;
"""
# Someone who was heard may be in their bot's history, though all their messages were pruned.
MIGRATION = """
INSERT OR IGNORE INTO witnesses (person, witness) SELECT name || ':' || allowed.id, bot
    FROM allowed JOIN accounts ON accounts.id = account WHERE kind = 'sender';
"""


@frozen
class Account:
    """A bot's account with a provider.

    `replies`, `sends` and `window` are its Provider Capabilities when it was last connected.
    """

    id: int
    name: str
    bot: int
    replies: bool
    sends: bool
    window: float | None


@frozen
class Allowance:
    """A sender or a chat that is heard through an account. `kind` says which."""

    account: str
    kind: str
    id: str


@frozen
class Stranger:
    """Someone who wrote and was not heard. What they wrote is not kept."""

    account: str
    sender_id: str
    chat_id: str
    name: str
    at: float


@frozen
class ServiceGrant:
    """Leave for a bot to write to an outside chat without having been written to. It calls that chat `channel`."""

    id: str
    bot: str
    account: str
    chat_id: str
    channel: str


class Accounts(Module):
    """The tables of accounts, allowances, strangers and Service Grants."""

    schema = SCHEMA
    migrations = (MIGRATION,)
    numbered = ("accounts", "service_grants")

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._conversations = kernel[Conversations]

    def bind(self, name: str, bot_name: str, can: Capabilities) -> int:
        """An account is one bot's for as long as that bot exists, because its chats are in that bot's history."""
        bot, bound = self.bots.named(bot_name), self._find(name)
        if bound and bound.bot != bot.id:
            owner = self.bots[bound.bot].name
            raise Refused(
                "account-in-use", f"The account {name!r} belongs to the bot {owner!r}. Give this one another name."
            )
        id = bound.id if bound else self.store.next_id()
        row = (id, name, bot.id, can.reply, can.proactive_send, can.idempotency_window)
        self.store.all(f"INSERT OR REPLACE INTO accounts ({_COLUMNS}) VALUES (?,?,?,?,?,?)", row)
        return id

    def named(self, name: str) -> Account:
        if account := self._find(name):
            return account
        raise Refused("not-found", f"There is no provider account named {clip(name, 80)!r}. Connect it first.")

    def __getitem__(self, id: int) -> Account:
        return Account(*self.store.all(f"{_SELECT} WHERE id = ?", (id,))[0])

    def of_bot(self, bot: int) -> list[Account]:
        return [Account(*row) for row in self.store.all(f"{_SELECT} WHERE bot = ?", (bot,))]

    def bot_removed(self, actor: str, bot: Bot) -> None:
        for grant in self.grants():
            if grant.bot == bot.name:
                self.revoke(actor, grant.id)
        for table in ("allowed", "strangers"):
            self.store.all(f"DELETE FROM {table} WHERE account IN (SELECT id FROM accounts WHERE bot = ?)", (bot.id,))

    def identities(self, sender: str) -> list[tuple[Account, str]]:
        """Each account, past or present, through which the Actor with this id writes, and their id there."""
        accounts = [Account(*row) for row in self.store.all(_SELECT)]
        return [(each, sender[len(each.name) + 1 :]) for each in accounts if sender.startswith(f"{each.name}:")]

    def chats_of_stranger(self, account: Account, sender_id: str) -> list[str]:
        """The chats in which they alone have written, unheard."""
        sql = "SELECT chat FROM strangers WHERE account = ? GROUP BY chat HAVING count() = 1 AND min(sender) = ?"
        chats = [chat for (chat,) in self.store.all(sql, (account.id, sender_id))]
        return [chat for chat in chats if not self._conversations.find(Place.CHAT, account.id, chat)]

    def plan_forget(self, erasure: Erasure) -> None:
        for account, id in self.identities(erasure.sender):
            erasure.names.add(f"{account.name}: sender {id}")
            sql = "SELECT 1 FROM strangers WHERE account = ? AND sender = ?"
            erasure.is_known |= bool(self.store.all(sql, (account.id, id)))
            if self.store.all("SELECT 1 FROM allowed WHERE (account, kind, id) = (?, 'sender', ?)", (account.id, id)):
                erasure.is_known = True
                erasure.unreached.append(
                    f"Your own list of the senders that {account.name} allows, such as `allow_senders` in serve's file."
                    " They go unheard until it allows them again, which stores their id anew."
                )
        for chat in self._own_chats(erasure):
            erasure.names.add(f"{self[chat.owner].name}: chat {chat.name}")

    def forget(self, erasure: Erasure) -> None:
        disallow = "DELETE FROM allowed WHERE (account, kind, id) = (?,?,?)"
        for account, id in self.identities(erasure.sender):
            self.store.all(disallow, (account.id, "sender", id))
            self.store.all("DELETE FROM strangers WHERE account = ? AND sender = ?", (account.id, id))
        for chat in self._own_chats(erasure):
            self.store.all(disallow, (chat.owner, "chat", chat.name))
        self.store.all("DELETE FROM replies_to_bots WHERE sender = ?", (erasure.sender,))
        sql = f"UPDATE service_grants SET revoked = 1 WHERE conversation {IN}"
        self.store.all(sql, (listed(erasure.conversations),))

    def chat(self, account: Account, chat_id: str) -> Conversation:
        title = f"{account.name}:{chat_id}"
        return self._conversations.ensure(Place.CHAT, account.id, chat_id, title=title, bots=(account.bot,))

    def set_allowed(self, actor: str, name: str, kind: str, id: str, allowed: bool) -> None:
        row = (self.named(name).id, kind, id)
        if allowed:
            self.store.all(f"DELETE FROM strangers WHERE account = ? AND {kind} = ?", (row[0], id))
            self.store.all("INSERT OR IGNORE INTO allowed (account, kind, id) VALUES (?,?,?)", row)
        else:
            self.store.all("DELETE FROM allowed WHERE (account, kind, id) = (?,?,?)", row)
        if self.store.connection.changes():
            self.audit(actor, "allow" if allowed else "disallow", f"{name}: {kind} {id}")

    def hears(self, account: Account, sender_id: str, chat_id: str) -> bool:
        sql = "SELECT 1 FROM allowed WHERE account = ?1 AND kind = 'sender' AND id = ?2"
        sql += " UNION ALL SELECT 1 FROM allowed WHERE account = ?1 AND kind = 'chat' AND id = ?3"
        return bool(self.store.all(sql, (account.id, sender_id, chat_id)))

    def may_hear_in(self, account: Account, chat_id: str) -> bool:
        """Whether a message that has yet to come to this chat could be one that is heard."""
        sql = "SELECT 1 FROM allowed WHERE account = ? AND (kind = 'sender' OR id = ?) LIMIT 1"
        return bool(self.store.all(sql, (account.id, chat_id)))

    def note_reply_to_bot(self, sender: str, reply: int) -> None:
        now = self.store.now()
        self.store.all("DELETE FROM replies_to_bots WHERE at < ?", (now - EXCHANGE_SECONDS,))
        self.store.all(
            "INSERT OR REPLACE INTO replies_to_bots (sender, event, at) VALUES (?,?,?)", (sender, reply, now)
        )

    def last_reply_to_bot(self, sender: str) -> int:
        return self.store.value("SELECT event FROM replies_to_bots WHERE sender = ?", (sender,)) or 0

    def allowances(self) -> list[Allowance]:
        sql = "SELECT name, kind, allowed.id FROM allowed JOIN accounts ON accounts.id = account"
        return [Allowance(*row) for row in self.store.all(sql)]

    def note_stranger(self, account: Account, message: InboundMessage) -> None:
        row = (account.id, message.sender.id, message.chat_id, message.sender.name, self.store.now())
        if not self.store.all("SELECT 1 FROM strangers WHERE (account, sender, chat) = (?,?,?)", row[:3]):
            logger.info("%r did not hear sender %r in chat %r, as neither is allowed", account.name, *row[1:3])
        self.store.all("INSERT OR REPLACE INTO strangers (account, sender, chat, name, at) VALUES (?,?,?,?,?)", row)
        self.store.all(
            "DELETE FROM strangers WHERE (account, sender, chat) IN"
            f" (SELECT account, sender, chat FROM strangers ORDER BY at DESC LIMIT -1 OFFSET {MAX_STRANGERS})"
        )

    def strangers(self) -> list[Stranger]:
        sql = "SELECT accounts.name, sender, chat, strangers.name, at FROM strangers JOIN accounts ON id = account"
        return [Stranger(*row) for row in self.store.all(f"{sql} ORDER BY at DESC")]

    def grant(self, actor: str, name: str, chat_id: str) -> ServiceGrant:
        chat = self.chat(self.named(name), chat_id)
        id = self.grant_for(chat)
        if id is None:
            id = self.store.next_id()
            self.store.all("INSERT INTO service_grants (id, conversation) VALUES (?, ?)", (id, chat.id))
            self.audit(actor, "grant_service", f"{ids.GRANT}{id}: {chat.title}")
        return self._grant((id, chat.id))

    def revoke(self, actor: str, grant_id: str) -> None:
        sql = "UPDATE service_grants SET revoked = 1 WHERE id = ? RETURNING 1"
        if not self.store.all(sql, (ids.number(ids.GRANT, grant_id),)):
            raise Refused("not-found", f"There is no Service Grant {clip(grant_id, 80)!r}. List the grants.")
        self.audit(actor, "revoke_service", grant_id)

    def grant_for(self, chat: Conversation) -> int | None:
        sql = "SELECT id FROM service_grants WHERE conversation = ? AND NOT revoked"
        id: int | None = self.store.value(sql, (chat.id,))
        return id

    def grants(self) -> list[ServiceGrant]:
        return [
            self._grant(row) for row in self.store.all("SELECT id, conversation FROM service_grants WHERE NOT revoked")
        ]

    def _own_chats(self, erasure: Erasure) -> list[Conversation]:
        return [place for place in self._conversations.records.each(erasure.conversations) if place.kind == Place.CHAT]

    def _grant(self, row: tuple[Any, ...]) -> ServiceGrant:
        chat = self._conversations[row[1]]
        account = self[chat.owner]
        return ServiceGrant(f"{ids.GRANT}{row[0]}", self.bots[account.bot].name, account.name, chat.name, chat.title)

    def _find(self, name: str) -> Account | None:
        accounts = (Account(*row) for row in self.store.all(f"{_SELECT} WHERE name = ?", (name,)))
        return next((account for account in accounts if not self.bots[account.bot].removed), None)
