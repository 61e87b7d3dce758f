"""A canonical fingerprint of a state, so that a search meets each one once.

Two states are the same if they differ only in their ids, in the time on the clock, or in what is
finished and no longer referred to.
"""

import re
from functools import cache
from hashlib import blake2b
from operator import itemgetter
from typing import Any

from ...kernel.rows import OWN
from ...machines import MACHINES
from .oracles.talk import TalkOracle
from .snapshots import TRAILS, DatabaseState
from .world import World

_ID_OR_TIME = re.compile(r"(1[0-9]{9}\.[0-9]+|[1-9][0-9][0-9][0-9](?![0-9.]))")
_FINAL = {
    "admissions": MACHINES["admission"].final,
    "intents": MACHINES["delivery"].final,
    "asks": MACHINES["ask"].final,
    "outbox": MACHINES["outbox"].final,
}
_HISTORY = {
    *TRAILS,
    "events",
    "sessions",
    "conversations",
    "bot_members",
    "human_members",
    "tokens",
    "subagents",
    "chains",
    "witnesses",
}
_FOR_DISPLAY = {
    *("at", "updated_at", "started_at", "ended_at", "turns", "report", "outcome", "reason", "policy_revision"),
    *("digest", "aim", "salt", "chars"),
}
_NEARLY_SPENT = 32
_REDUNDANT = {"deferral", "caught_up"}
"""The first orders the deferred items only when they do not all fit one turn. An oracle holds what the other says."""


def fingerprint(world: World) -> bytes:
    db, state = world.db, world.state
    unsettled = [id for id, row in db.intents.items() if row.state in ("pending", "sending", "uncertain")]
    in_logs = [id for id in unsettled for session in state.sessions.values() if f"d{id}" in session.log]
    chains = {id: c for id, c in world.oracle(TalkOracle).chains.items() if max(c.messages, c.requests) > _NEARLY_SPENT}
    sessions = sorted(state.sessions.items())
    sends = [(send.intent, send.rest) for send in state.sends]
    outside = (sessions, state.oracles.values(), sends, state.batch, state.alarm, state.host, state.notes)
    text = f"{_live_rows(db)}{outside}{in_logs}{chains}{world.memory()}"
    names: dict[str, str] = {}
    canonical = _renamed(text, names, state.now)
    referred = _renamed(str([_summary(db, int(id)) for id in names if len(id) == 4]), names, state.now)
    return blake2b((canonical + referred).encode(), digest_size=16).digest()


def _renamed(text: str, names: dict[str, str], now: float) -> str:
    """Ids are numbered as they first appear, and times are counted from now."""
    parts = _ID_OR_TIME.split(text)
    for found in dict.fromkeys(parts[1::2]):
        if found not in names:
            names[found] = f"#{len(names)}" if len(found) == 4 else f"+{max(float(found) - now, 0)}"
    parts[1::2] = map(names.__getitem__, parts[1::2])
    return "".join(parts)


def _live_rows(db: DatabaseState) -> list[Any]:
    live: list[Any] = []
    for name, rows in db.tables.items():
        if rows and name not in _HISTORY:
            final, shown = _FINAL.get(name), _shown(name, next(iter(rows.values()))._fields)
            kept = [shown(row) for row in rows.values() if not final or row.state not in final]
            if name == "calls":  # Its key holds a digest of ids, so its own order is not canonical.
                kept.sort()
            live.append((name, [row for row in kept if "profile_id" not in row]))
    return live


@cache
def _shown(table: str, fields: tuple[str, ...]) -> Any:
    hidden = set() if table.startswith(OWN) else _FOR_DISPLAY | _REDUNDANT
    columns = [n for n, name in enumerate(fields) if name not in hidden]
    return itemgetter(*columns, columns[0])


def _summary(db: DatabaseState, id: int) -> object:
    """What can still matter of a row that something refers to."""
    states = [rows[id].state for name in _FINAL if id in (rows := db.tables[name])]
    event = db.events.get(id)
    return (
        (states, event.kind, event.label, event.actor_kind, event.root, event.hops, event.conversation)
        if event
        else states
    )
