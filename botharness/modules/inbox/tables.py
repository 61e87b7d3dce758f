"""The table of admissions: its schema, its migration, and what must be true of it."""

from collections.abc import Iterator
from typing import Any

from ...kernel.module import Invariant

_BY_LANE = """
CREATE INDEX admissions_by_wait ON admissions (lane)
    WHERE lane = 'capacity' OR lane = 'repair' OR lane = 'halted' OR lane = 'held' OR lane = 'backoff';
CREATE INDEX admissions_by_lane ON admissions (lane, bot, scope) WHERE lane IS NOT NULL;
CREATE INDEX admissions_deferred ON admissions (bot, scope, deferral) WHERE lane = 'deferred';
"""

SCHEMA = f"""
CREATE TABLE admissions (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    event INTEGER NOT NULL, session INTEGER, source TEXT NOT NULL, policy_revision TEXT NOT NULL,
    revision INTEGER, repeats INTEGER NOT NULL,
    due_at REAL, held INTEGER NOT NULL, steers INTEGER NOT NULL, foldable INTEGER NOT NULL, fresh INTEGER NOT NULL,
    attempts INTEGER NOT NULL, crashes INTEGER NOT NULL, passes INTEGER NOT NULL,
    offered_slot INTEGER NOT NULL, has_calls INTEGER NOT NULL, reason TEXT, deferral INTEGER NOT NULL,
    lane TEXT, unit INTEGER, promised INTEGER NOT NULL, scope INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX admissions_by_event ON admissions (event, bot);
CREATE INDEX admissions_by_unit ON admissions (unit) WHERE unit IS NOT NULL;
CREATE INDEX admissions_promised ON admissions (promised) WHERE promised;
{_BY_LANE}"""

# Generation 1 had one state for several lanes, and kept its deadlines in a column.
MIGRATIONS = (
    f"""
INSERT INTO timers (subject, machine, trigger, at) SELECT id, 'admission', 'elapse', alarm FROM admissions
    WHERE alarm IS NOT NULL;
UPDATE admissions SET state = iif(lane = 'step', 'steering', lane)
    WHERE lane IN ('step', 'digest', 'held', 'silent', 'unwoken', 'backoff', 'capacity');
UPDATE admissions SET unit = NULL WHERE unit IS NOT NULL AND NOT foldable AND state <> 'held';
DROP INDEX admissions_by_alarm;
DROP INDEX admissions_stuck;
DROP INDEX admissions_by_lane;
DROP INDEX admissions_deferred;
ALTER TABLE admissions ADD COLUMN scope INTEGER NOT NULL DEFAULT 0;
ALTER TABLE admissions DROP COLUMN alarm;
ALTER TABLE admissions DROP COLUMN until_capacity;
ALTER TABLE admissions RENAME COLUMN recalled TO offered_slot;
{_BY_LANE}""",
)

_FINISHED = "('handled', 'ignored', 'coalesced')"
_TIMED = "('digest', 'held', 'backoff')"


def _in_the_wrong_scope(inbox: Any) -> Iterator[str]:
    rows = inbox.store.all("SELECT id, bot, scope, root FROM admissions WHERE lane IS NOT NULL")
    return (f"i{id}" for id, bot, scope, root in rows if scope != inbox.scopes.of(bot, root))


# fmt: off
INVARIANTS = (
    Invariant("has lost its Source Event",
              "SELECT 'i' || id FROM admissions a WHERE NOT EXISTS (SELECT 1 FROM events WHERE id = a.event)", 8),
    Invariant("is not queued as its state says",
              f"SELECT 'i' || id FROM admissions WHERE (lane IS NULL) <> (state IN {_FINISHED})", 10),
    Invariant("waits for a bot that was removed",
              "SELECT 'i' || a.id FROM admissions a CROSS JOIN bots b ON b.id = a.bot"
              f" WHERE a.state NOT IN {_FINISHED} AND b.removed", 10),
    Invariant("must have a timer exactly while it waits for a time",
              f"SELECT 'i' || id FROM admissions WHERE (state IN {_TIMED})"
              " <> (id IN (SELECT subject FROM timers WHERE machine = 'admission'))", 10),
    Invariant("waits for a Human, and does not say why",
              "SELECT 'i' || id FROM admissions WHERE state IN ('needs-repair', 'halted') AND reason IS NULL", 10),
    Invariant("is finished, and calls are still kept for it",
              "SELECT 'i' || a.id FROM calls CROSS JOIN admissions a ON a.id = owner"
              f" WHERE a.state IN {_FINISHED}", 10),
    Invariant("waits in another scope than that of its work", _in_the_wrong_scope, 13),
    Invariant("is past the hop limit, and may still wake its bot",
              "SELECT 'i' || a.id FROM admissions a CROSS JOIN events e ON e.id = a.event LEFT JOIN chains c"
              " ON c.id = e.chain WHERE a.state IN ('pending', 'digest') AND a.fresh AND e.kind = 'message'"
              " AND e.actor_kind = 'bot' AND e.hops - coalesce(c.forgiven_hops, 0) > 8", 12),
)
# fmt: on
