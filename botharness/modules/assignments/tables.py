"""The tables of Assignments, intents and asks: their schema, their migration, and what must be true of them."""

from ...kernel.module import Invariant

_BY_SCOPE = """
CREATE UNIQUE INDEX assignments_one_key_holder ON assignments (bot, scope, held_key) WHERE held_key IS NOT NULL;
CREATE INDEX assignments_by_scope ON assignments (active, bot, scope);
CREATE INDEX asks_open_by_scope ON asks (bot, scope) WHERE state = 'open';
"""

# `active` leads the indexes that list `assignments`, so that the rows which change share a few pages.
SCHEMA = f"""
CREATE TABLE assignments (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL CHECK (state <> 'new'), bot INTEGER NOT NULL, root INTEGER NOT NULL,
    key TEXT, request INTEGER NOT NULL, run INTEGER, turn INTEGER, conclusion TEXT, failed INTEGER NOT NULL,
    report INTEGER, turns INTEGER NOT NULL, started_at REAL, ended_at REAL, outcome TEXT, updated_at REAL NOT NULL,
    holds_slot INTEGER NOT NULL, held_key TEXT, active INTEGER NOT NULL, ask INTEGER,
    has_calls INTEGER NOT NULL DEFAULT 0, scope INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX assignments_in_slots ON assignments (holds_slot) WHERE holds_slot;
CREATE INDEX assignments_by_key ON assignments (bot, key) WHERE key IS NOT NULL;
CREATE INDEX assignments_by_update ON assignments (active, bot, state, updated_at DESC);
CREATE INDEX assignments_by_creation ON assignments (active, bot, state);

CREATE TABLE intents (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    session INTEGER NOT NULL, request INTEGER NOT NULL, answer_to INTEGER, primitive TEXT NOT NULL,
    sends INTEGER NOT NULL, notice INTEGER, unfinished INTEGER NOT NULL
) STRICT;
CREATE INDEX intents_by_session ON intents (session);
CREATE INDEX intents_unfinished ON intents (session, state) WHERE unfinished;
CREATE UNIQUE INDEX intents_one_in_flight ON intents (session) WHERE state = 'sending';

CREATE TABLE asks (
    id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL,
    session INTEGER NOT NULL, failure INTEGER, human_response INTEGER, unsettled INTEGER NOT NULL,
    scope INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE UNIQUE INDEX asks_one_unsettled ON asks (session) WHERE unsettled;
CREATE INDEX asks_open ON asks (bot) WHERE state = 'open';
CREATE INDEX asks_failed ON asks (failure) WHERE unsettled AND failure IS NOT NULL;
{_BY_SCOPE}"""

MIGRATIONS = (
    f"""
ALTER TABLE assignments ADD COLUMN ask INTEGER;
ALTER TABLE assignments ADD COLUMN has_calls INTEGER NOT NULL DEFAULT 0;
UPDATE assignments SET ask = asks.id FROM asks WHERE asks.session = assignments.id AND asks.unsettled;
ALTER TABLE assignments ADD COLUMN scope INTEGER NOT NULL DEFAULT 0;
ALTER TABLE asks ADD COLUMN scope INTEGER NOT NULL DEFAULT 0;
DROP INDEX assignments_one_key_holder;
{_BY_SCOPE}""",
)

_IN_SLOT = "('starting', 'running', 'stopping')"
_UNSETTLED = "('open', 'answering')"
_UNSENT = "('pending', 'sending')"
_CONCLUDES = "(kind = 'ask' OR kind = 'report' AND label IN ('completed', 'failed'))"

# fmt: off
INVARIANTS = (
    Invariant("is not counted as its liveness says",
              f"SELECT 's' || id FROM assignments WHERE holds_slot <> (state IN {_IN_SLOT})", 1),
    Invariant("holds a slot beyond the highest limit that can be set",
              f"SELECT 's' || max(id) FROM assignments WHERE state IN {_IN_SLOT} HAVING count() > 32", 1),
    Invariant("has several intents in flight",
              "SELECT 's' || session FROM intents WHERE state = 'sending' GROUP BY session HAVING count() > 1", 3),
    Invariant("is hidden from reconciliation",
              f"SELECT 'd' || id FROM intents WHERE NOT unfinished AND (state IN {_UNSENT} OR state = 'uncertain')", 3),
    Invariant("has a turn open that it is not running",
              "SELECT 's' || id FROM assignments WHERE turn IS NOT NULL AND state NOT IN ('running', 'stopping')", 4),
    Invariant("still waits to be sent to a stopped Session",
              "SELECT 'd' || i.id FROM intents i CROSS JOIN assignments a ON a.id = i.session"
              " WHERE i.state IN ('pending', 'uncertain') AND a.state IN ('stopping', 'stopped')", 6),
    Invariant("is not stopped, or has more than one `stopped` notice",
              "SELECT 's' || session FROM events e WHERE kind = 'notice' AND label = 'stopped' GROUP BY session"
              " HAVING count() > 1 OR (SELECT state FROM assignments WHERE id = e.session) <> 'stopped'", 6),
    Invariant("shares its Continuity Key with another unstopped Session",
              "SELECT 's' || max(id) FROM assignments WHERE key IS NOT NULL AND state <> 'stopped'"
              " GROUP BY bot, scope, key HAVING count() > 1", 7),
    Invariant("does not hold its Continuity Key as its liveness says",
              "SELECT 's' || id FROM assignments WHERE held_key IS NOT iif(state = 'stopped', NULL, key)", 7),
    Invariant("woke its Assignment, which came to rest and said nothing",
              "SELECT 'd' || i.id FROM intents i CROSS JOIN assignments a ON a.id = i.session LEFT JOIN"
              f" (SELECT session, max(id) AS id FROM events WHERE kind = 'notice' OR {_CONCLUDES} GROUP BY session)"
              f" last ON last.session = i.session WHERE i.primitive <> 'inject' AND a.state NOT IN {_IN_SLOT}"
              " AND coalesce(last.id, 0) < i.id", 9),
    Invariant("holds a slot with nothing on its way to start it",
              "SELECT 's' || id FROM assignments a WHERE state = 'starting' AND NOT EXISTS"
              f" (SELECT 1 FROM intents WHERE session = a.id AND state IN {_UNSENT} AND primitive <> 'inject')", 10),
    Invariant("would wake a Session that holds no slot",
              "SELECT 'd' || i.id FROM intents i CROSS JOIN assignments a ON a.id = i.session"
              f" WHERE i.state IN {_UNSENT} AND i.primitive <> 'inject' AND a.state NOT IN {_IN_SLOT}", 10),
    Invariant("has several unsettled asks",
              f"SELECT 's' || session FROM asks WHERE state IN {_UNSETTLED} GROUP BY session HAVING count() > 1", 2),
    Invariant("is not listed as its state says",
              f"SELECT 'e' || id FROM asks WHERE unsettled <> (state IN {_UNSETTLED})", 2),
    Invariant("is answered, but no answer that names it was accepted",
              "SELECT 'e' || id FROM asks WHERE state = 'answered' AND id NOT IN (SELECT answer_to FROM intents"
              " WHERE answer_to IS NOT NULL AND state IN ('accepted', 'entered', 'stranded'))", 2),
    Invariant("is unsettled, though its answer was accepted",
              "SELECT 'e' || k.id FROM intents i CROSS JOIN asks k ON k.id = i.answer_to"
              f" WHERE i.state IN ('accepted', 'entered', 'stranded') AND k.state IN {_UNSETTLED}", 2),
    Invariant("must be `answering` exactly while one answer is on its way",
              f"SELECT 'e' || id FROM asks k WHERE state IN {_UNSETTLED} AND (state = 'answering') <>"
              " (SELECT count() FROM intents"
              f" WHERE session = k.session AND answer_to = k.id AND state IN {_UNSENT})", 2),
    Invariant("must be unsettled exactly until an answer, a newer ask, a terminal report or a stop",
              "SELECT 'e' || k.id FROM asks k CROSS JOIN assignments a ON a.id = k.session LEFT JOIN"
              f" (SELECT session, max(id) AS id FROM events WHERE {_CONCLUDES} GROUP BY session) last"
              f" ON last.session = k.session WHERE k.state <> 'answered' AND (k.state IN {_UNSETTLED})"
              " = (last.id > k.id OR a.state IN ('stopping', 'stopped'))"
              # A forgotten ask is withdrawn once its Session is at rest.
              " AND (SELECT actor_id FROM events WHERE id = k.id) IS NOT ''", 2),
    Invariant("was sent after its Session was stopped",
              "SELECT 'd' || i.id FROM journal sent CROSS JOIN intents i ON i.id = sent.subject JOIN"
              " (SELECT subject, min(seq) AS seq FROM journal WHERE machine = 'liveness' AND trigger = 'stop'"
              " GROUP BY subject) stop ON stop.subject = i.session"
              " WHERE sent.machine = 'delivery' AND sent.dest = 'sending' AND sent.seq > stop.seq", 6),
    Invariant("has lost its Source Event",
              "SELECT 'd' || id FROM intents i WHERE NOT EXISTS (SELECT 1 FROM events WHERE id = i.request)", 8),
)
# fmt: on
