"""Policy: which events get a bot's attention and when, and what bots may send. No model has a say in it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import Literal

from attrs import frozen

from ...errors import Refused
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...values.items import Item
from ...values.text import clip, well_formed

DIGEST_EVENTS = 5
DIGEST_SECONDS = 30.0

# Conversation 0 stands for every conversation.
SCHEMA = """
CREATE TABLE wake_overrides (
    bot INTEGER NOT NULL, source TEXT NOT NULL, conversation INTEGER NOT NULL, wake TEXT NOT NULL,
    PRIMARY KEY (bot, source, conversation)
) STRICT, WITHOUT ROWID;
"""

logger = logging.getLogger("botharness.policy")


class Wake(StrEnum):
    """When an event wakes its bot."""

    IMMEDIATE = "immediate"
    DIGEST = "digest"
    NONE = "none"


class Source(StrEnum):
    """What kind of event a Wake Policy is about. `report` is any report but progress or an ask."""

    DM = "dm"
    MENTION = "mention"
    CHANNEL = "channel"
    SYSTEM = "system"
    PROGRESS = "progress"
    REPORT = "report"
    ASK = "ask"
    NOTICE = "notice"


class ChannelMode(StrEnum):
    """What wakes one bot in one Channel. In `digest`, a mention still wakes it at once."""

    ALL = "all"
    DIGEST = "digest"
    MENTIONS = "mentions"
    SILENT = "silent"


DEFAULTS = dict.fromkeys(Source, Wake.IMMEDIATE) | {Source.PROGRESS: Wake.DIGEST, Source.CHANNEL: Wake.NONE}
MESSAGES = (Source.DM, Source.MENTION, Source.CHANNEL, Source.SYSTEM)
_MODES = {
    ChannelMode.ALL: (Wake.IMMEDIATE, Wake.IMMEDIATE),
    ChannelMode.DIGEST: (Wake.DIGEST, Wake.IMMEDIATE),
    ChannelMode.MENTIONS: (Wake.NONE, Wake.IMMEDIATE),
    ChannelMode.SILENT: (Wake.NONE, Wake.NONE),
}


@frozen
class Arrival:
    """An event that could be admitted to a bot's Inbox, as an Inbox Trigger sees it."""

    bot: str
    source: Source
    item: Item


@frozen
class Draft:
    """A message that a bot wants to send, as a Messaging Policy sees it. `to` is a Channel, a Human or a bot."""

    bot: str
    to: str
    text: str
    is_reply: bool


_Overrides = dict[tuple[str, int], str | None]
InboxTrigger = Callable[[Arrival], Wake | Literal[False] | None]


@frozen(kw_only=True)
class Policy:
    """The application's own rules. They run inside the transaction, so they must be quick and must not block.

    The first of `triggers` that does not return None decides: a `Wake`, or False to leave a message
    out of the Inbox. `forbid` returns why a draft may not be sent, or None. `allow` returns True for a draft that
    may leave its conversation, for a Human or a Channel that it could not otherwise reach. Change `revision` with
    the rules; it is stored beside each decision.
    """

    revision: str = "default"
    triggers: Sequence[InboxTrigger] = ()
    forbid: Callable[[Draft], str | None] | None = None
    allow: Callable[[Draft], bool] | None = None


class PolicyInForce(Module):
    """The application's `Policy`, under the Humans' stored overrides."""

    schema = SCHEMA

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.rules = Policy()

    @property
    def revision(self) -> str:
        return f"{self.rules.revision}/{self.store.setting('policy_revision')}"

    def triggered(self, arrival: Arrival) -> Wake | Literal[False] | None:
        for trigger in self.rules.triggers:
            try:
                verdict = trigger(arrival)
                # What an Assignment says is always admitted, or its work could end in silence.
                if verdict is False and arrival.source in MESSAGES:
                    return False
                if verdict:
                    return Wake(verdict)
            except Exception:
                logger.exception("An Inbox Trigger failed, and was passed over", extra={"bot": arrival.bot})
        return None

    def overridden(self, bot: int, source: Source, conversation: int | None) -> str | None:
        """A Human's choice for this conversation, else for this source."""
        sql = "SELECT wake FROM wake_overrides WHERE bot = ? AND source = ? AND conversation IN (0, ?)"
        wake: str | None = self.store.value(f"{sql} ORDER BY conversation DESC LIMIT 1", (bot, source, conversation))
        return wake

    def set_wake(self, actor: str, name: str, source: Source, wake: Wake | None) -> None:
        bot = self.bots.named(name).id
        self._replace(bot, self._overrides(bot) | {(source, 0): wake})
        self.audit(actor, "set_wake", f"{name}: {source}={wake or 'default'}")

    def set_mode(self, bot: int, channel: int, mode: ChannelMode | None) -> None:
        self._replace(bot, self._overrides(bot) | _of_mode(channel, mode))

    def set_all(self, bot: int, wakes: Mapping[Source, Wake], modes: Mapping[int, ChannelMode]) -> bool:
        overrides: _Overrides = {(source, 0): wake for source, wake in wakes.items()}
        for channel, mode in modes.items():
            overrides |= _of_mode(channel, mode)
        return self._replace(bot, overrides)

    def allows(self, draft: Draft) -> bool:
        """Whether a draft may go where its scope does not reach."""
        try:
            return self.rules.allow is not None and self.rules.allow(draft) is True
        except Exception:
            logger.exception("The Messaging Policy failed, so the message was refused", extra={"bot": draft.bot})
            return False

    def permit(self, draft: Draft) -> None:
        try:
            reason = self.rules.forbid and self.rules.forbid(draft)
        except Exception:
            logger.exception("The Messaging Policy failed, so the message was refused", extra={"bot": draft.bot})
            reason = "the policy could not be checked"
        if reason:
            message = f"Messaging Policy {self.revision} forbids this message: {well_formed(clip(str(reason), 500))}"
            raise Refused("policy-denied", message, details={"policy_revision": self.revision})

    def _overrides(self, bot: int) -> _Overrides:
        rows = self.store.all("SELECT source, conversation, wake FROM wake_overrides WHERE bot = ?", (bot,))
        return {(source, conversation): wake for source, conversation, wake in rows}

    def _replace(self, bot: int, overrides: _Overrides) -> bool:
        overrides = {key: wake for key, wake in overrides.items() if wake}
        if overrides == self._overrides(bot):
            return False
        self.store.all("DELETE FROM wake_overrides WHERE bot = ?", (bot,))
        for key, wake in overrides.items():
            sql = "INSERT INTO wake_overrides (bot, source, conversation, wake) VALUES (?,?,?,?)"
            self.store.all(sql, (bot, *key, wake))
        self.store.set_setting("policy_revision", self.store.setting("policy_revision") + 1)
        return True


def _of_mode(channel: int, mode: ChannelMode | None) -> _Overrides:
    others, mentions = _MODES[mode] if mode else (None, None)
    return {(Source.CHANNEL, channel): others, (Source.MENTION, channel): mentions}
