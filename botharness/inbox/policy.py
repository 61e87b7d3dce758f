"""Wake Policy: whether an event wakes its Orchestrator now, in a digest, or not at all. No model has a say."""

from enum import StrEnum

from ..store.store import Store

DIGEST_EVENTS = 5
DIGEST_SECONDS = 30.0

# Conversation 0 stands for every conversation.
SCHEMA = """
CREATE TABLE wake_overrides (
    bot INTEGER NOT NULL, source TEXT NOT NULL, conversation INTEGER NOT NULL, wake TEXT NOT NULL,
    PRIMARY KEY (bot, source, conversation)
) STRICT, WITHOUT ROWID;
"""


class Wake(StrEnum):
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


DEFAULTS = dict.fromkeys(Source, Wake.IMMEDIATE) | {Source.PROGRESS: Wake.DIGEST, Source.CHANNEL: Wake.NONE}


class WakePolicy:
    def __init__(self, store: Store) -> None:
        self._store = store

    def wake(self, bot: int, source: Source, conversation: int | None) -> str:
        """A Human's override for this conversation, else for this source, else the default."""
        override: str | None = self._store.value(
            "SELECT coalesce((SELECT wake FROM wake_overrides WHERE bot = ?1 AND source = ?2 AND conversation = ?3),"
            " (SELECT wake FROM wake_overrides WHERE bot = ?1 AND source = ?2 AND conversation = 0))",
            (bot, source, conversation),
        )
        return override or DEFAULTS[source]

    def override(self, bot: int, source: Source, conversation: int, wake: Wake | None) -> None:
        key = (bot, source, conversation)
        self._store.all("DELETE FROM wake_overrides WHERE (bot, source, conversation) = (?,?,?)", key)
        if wake:
            self._store.all("INSERT INTO wake_overrides VALUES (?,?,?,?)", (*key, wake))
        self._store.set_setting("policy_revision", self._store.setting("policy_revision") + 1)
