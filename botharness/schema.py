"""The format of `botharness.db`. Each module declares its own tables; a Schema Generation is all of them."""

from .kernel import events
from .modules.assignments import ask, assignment, intent
from .modules.inbox import admission, chains, ledger, policy
from .modules.messaging import accounts, conversations, ingress, outbox
from .modules.orchestrator import orchestrator
from .modules.registry import bots, grants, memories, sessions, usage
from .store import store
from .store.database import Format

DATABASE = "botharness.db"

_OWNERS = (
    *(store, events, bots, grants, memories, sessions, usage),
    *(policy, admission, ledger, chains, intent, ask, assignment, orchestrator),
    *(conversations, accounts, ingress, outbox),
)

FORMAT = Format(int.from_bytes(b"BotH"), ("".join(owner.SCHEMA for owner in _OWNERS),))

NUMBERED = (
    "events",
    "bots",
    "grants",
    "sessions",
    "admissions",
    "intents",
    "conversations",
    "accounts",
    "service_grants",
    "outbox",
)
"""The tables whose ids come from the profile's one counter. Turns and calls draw on it too."""

LAST_ID = " UNION ALL ".join(
    [
        *(f"SELECT max(id) AS id FROM {table}" for table in NUMBERED),
        "SELECT max(max(coalesce(turn, 0), coalesce(step, 0))) FROM orchestrators",
        "SELECT max(id) FROM calls",
        "SELECT value FROM settings WHERE name = 'id_floor'",
    ]
)
