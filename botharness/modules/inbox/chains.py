"""Loop limits. A chain is all that follows from one Human's or outside message, across bots and Assignments."""

from ...errors import Refused
from ...kernel.events import SourceEvent
from ...kernel.kernel import Kernel
from ...kernel.module import Invariant, Module
from ...kernel.retention import Doomed

MAX_HOPS = 8
MAX_MESSAGES = 64
MAX_REQUESTS = 200
CHANNEL_MESSAGES = 30
CHANNEL_WINDOW_SECONDS = 60.0
COOLDOWN_SECONDS = 120.0

SCHEMA = """
CREATE TABLE chains (
    id INTEGER PRIMARY KEY, messages INTEGER NOT NULL DEFAULT 0, requests INTEGER NOT NULL DEFAULT 0,
    forgiven_hops INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE channel_rates (
    conversation INTEGER PRIMARY KEY, messages INTEGER NOT NULL, until REAL NOT NULL
) STRICT;
"""


class Chains(Module):
    """The tables that count what each chain has used, and how fast bots talk in each Channel."""

    schema = SCHEMA
    invariants = (
        Invariant(
            "is over its budget of creates and requests", "SELECT 'l' || id FROM chains WHERE requests > 200", 12
        ),
    )

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._defer = self.store.buffer("chains").defer

    def prune(self, doomed: Doomed) -> None:
        doomed.delete("chains", "id", doomed.chains)

    def charge_request(self, chain: int) -> None:
        if self.store.all("SELECT 1 FROM chains WHERE id = ? AND requests >= ?", (chain, MAX_REQUESTS)):
            message = f"This work has had its {MAX_REQUESTS} creates and requests. A Human decides whether it goes on."
            raise Refused("chain-budget", message, details={"limit": MAX_REQUESTS})
        sql = "INSERT INTO chains (id, requests) VALUES (?, 1) ON CONFLICT DO UPDATE SET requests = requests + 1"
        self._defer(sql, (chain,))

    def charge_message(self, event: SourceEvent, channel: int | None) -> str | None:
        """Count an event that would wake a bot with no Human behind it. Returns the limit that it breaks, if any."""
        [(messages, forgiven_hops)] = self.store.all(
            "INSERT INTO chains (id, messages) VALUES (?, 1) ON CONFLICT DO UPDATE SET messages = messages + 1"
            " RETURNING messages, forgiven_hops",
            (event.chain,),
        )
        if event.hops - forgiven_hops > MAX_HOPS:
            return f"the limit of {MAX_HOPS} hops between bots"
        if messages > MAX_MESSAGES:
            return f"the budget of {MAX_MESSAGES} messages between bots"
        if channel and self._is_cooling(channel):
            return f"the Channel's limit of {CHANNEL_MESSAGES} messages between bots in {CHANNEL_WINDOW_SECONDS:g} s"
        return None

    def renew(self, event: SourceEvent) -> None:
        """A Human lets the chain go on from `event`, with fresh budgets."""
        self.store.all(
            "UPDATE chains SET messages = 0, requests = 0, forgiven_hops = max(forgiven_hops, ?) WHERE id = ?",
            (event.hops, event.chain),
        )
        self.store.all("DELETE FROM channel_rates WHERE conversation = ?", (event.conversation,))

    def _is_cooling(self, channel: int) -> bool:
        now, sql = self.store.now(), "SELECT messages, until FROM channel_rates WHERE conversation = ? AND until > ?"
        [(messages, until)] = self.store.all(sql, (channel, now)) or [(0, now + CHANNEL_WINDOW_SECONDS)]
        if messages == CHANNEL_MESSAGES:
            until = now + COOLDOWN_SECONDS
        sql = "INSERT OR REPLACE INTO channel_rates (conversation, messages, until) VALUES (?,?,?)"
        self.store.all(sql, (channel, messages + 1, until))
        return bool(messages >= CHANNEL_MESSAGES)
