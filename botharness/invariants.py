"""The invariants that a stored profile can be held to, with no engine and no Host.

Each is a query of its own for the rows that break it. None uses a guard, a machine's table or a
derived column that it does not also check, so a fault in those cannot hide itself. Each reads a
table once or follows an index, so the time grows with the profile and no faster.
"""

from collections.abc import Sequence
from functools import cache

from attrs import frozen

from .store.database import Database

INVARIANTS = {
    1: "No admission takes the Assignments that hold a slot above the limit in force.",
    2: "An Assignment has one unsettled ask or none, and an ask is answered only once the engine took the answer.",
    3: "The engine takes each intent once or never, and the Host's record of which matches the Session log.",
    4: "Two turns of one Session never overlap.",
    5: "One Attention Unit is worth one wake or none, and only a turn's input or a read observes it.",
    6: "A stopped Session is sent nothing new, and what it still reports wakes nobody.",
    7: "Two unstopped Sessions of a bot never share a Continuity Key.",
    8: "A refusal leaves only its audit line behind, and a stored Source Event is never rewritten.",
    9: "The Orchestrator hears back about each waking request, by a report, an ask or a notice.",
    10: "Left alone, the system comes to rest with nothing due and every slot free.",
    11: "The Outbox repeats a send only if that cannot double it, and sends nothing under a revoked grant.",
    12: "Bots that keep answering each other are stopped, whatever their prompts say.",
}


@frozen
class Breach:
    """`subject` is the public id of the row that breaks the invariant, and `problem` says how."""

    invariant: int
    subject: str
    problem: str

    def __str__(self) -> str:
        return f"{self.subject} {self.problem}"


@frozen
class Query:
    """`sql` selects the public id of each row of which `problem` is true."""

    invariant: int
    problem: str
    sql: str


_IN_SLOT = "('starting', 'running', 'stopping')"
_UNSETTLED = "('open', 'answering')"
_UNSENT = "('pending', 'sending')"
_FINISHED = "('handled', 'ignored', 'coalesced')"
_CONCLUDES = "(kind = 'ask' OR kind = 'report' AND label IN ('completed', 'failed'))"
_HELD = (
    "SELECT held.value FROM orchestrators o, json_each('[' || replace(trim(o.holds), ' ', ',') || ']') held"
    " WHERE o.state IN ('starting', 'in-step', 'between-steps')"
)

# fmt: off
_ASSIGNMENTS = (
    Query(1, "is not counted as its liveness says",
          f"SELECT 's' || id FROM assignments WHERE holds_slot <> (state IN {_IN_SLOT})"),
    Query(1, "holds a slot beyond the highest limit that can be set",
          f"SELECT 's' || max(id) FROM assignments WHERE state IN {_IN_SLOT} HAVING count() > 32"),
    Query(3, "has several intents in flight",
          "SELECT 's' || session FROM intents WHERE state = 'sending' GROUP BY session HAVING count() > 1"),
    Query(3, "is hidden from reconciliation",
          f"SELECT 'd' || id FROM intents WHERE NOT unfinished AND (state IN {_UNSENT} OR state = 'uncertain')"),
    Query(4, "has a turn open that it is not running",
          "SELECT 's' || id FROM assignments WHERE turn IS NOT NULL AND state NOT IN ('running', 'stopping')"),
    Query(6, "still waits to be sent to a stopped Session",
          "SELECT 'd' || i.id FROM intents i CROSS JOIN assignments a ON a.id = i.session"
          " WHERE i.state IN ('pending', 'uncertain') AND a.state IN ('stopping', 'stopped')"),
    Query(6, "is not stopped, or has more than one `stopped` notice",
          "SELECT 's' || session FROM events e WHERE kind = 'notice' AND label = 'stopped' GROUP BY session"
          " HAVING count() > 1 OR (SELECT state FROM assignments WHERE id = e.session) <> 'stopped'"),
    Query(7, "shares its Continuity Key with another unstopped Session",
          "SELECT 's' || max(id) FROM assignments WHERE key IS NOT NULL AND state <> 'stopped'"
          " GROUP BY bot, key HAVING count() > 1"),
    Query(7, "does not hold its Continuity Key as its liveness says",
          "SELECT 's' || id FROM assignments WHERE held_key IS NOT iif(state = 'stopped', NULL, key)"),
    Query(9, "woke its Assignment, which came to rest and said nothing",
          "SELECT 'd' || i.id FROM intents i CROSS JOIN assignments a ON a.id = i.session LEFT JOIN"
          f" (SELECT session, max(id) AS id FROM events WHERE kind = 'notice' OR {_CONCLUDES} GROUP BY session) last"
          f" ON last.session = i.session WHERE i.primitive <> 'inject' AND a.state NOT IN {_IN_SLOT}"
          " AND coalesce(last.id, 0) < i.id"),
    Query(10, "holds a slot with nothing on its way to start it",
          "SELECT 's' || id FROM assignments a WHERE state = 'starting' AND NOT EXISTS"
          f" (SELECT 1 FROM intents WHERE session = a.id AND state IN {_UNSENT} AND primitive <> 'inject')"),
    Query(10, "would wake a Session that holds no slot",
          "SELECT 'd' || i.id FROM intents i CROSS JOIN assignments a ON a.id = i.session"
          f" WHERE i.state IN {_UNSENT} AND i.primitive <> 'inject' AND a.state NOT IN {_IN_SLOT}"),
)

_ASKS = (
    Query(2, "has several unsettled asks",
          f"SELECT 's' || session FROM asks WHERE state IN {_UNSETTLED} GROUP BY session HAVING count() > 1"),
    Query(2, "is not listed as its state says",
          f"SELECT 'e' || id FROM asks WHERE unsettled <> (state IN {_UNSETTLED})"),
    Query(2, "is answered, but no answer that names it was accepted",
          "SELECT 'e' || id FROM asks WHERE state = 'answered' AND id NOT IN (SELECT answer_to FROM intents"
          " WHERE answer_to IS NOT NULL AND state IN ('accepted', 'entered', 'stranded'))"),
    Query(2, "is unsettled, though its answer was accepted",
          "SELECT 'e' || k.id FROM intents i CROSS JOIN asks k ON k.id = i.answer_to"
          f" WHERE i.state IN ('accepted', 'entered', 'stranded') AND k.state IN {_UNSETTLED}"),
    Query(2, "must be `answering` exactly while one answer is on its way",
          f"SELECT 'e' || id FROM asks k WHERE state IN {_UNSETTLED} AND (state = 'answering') <>"
          f" (SELECT count() FROM intents WHERE session = k.session AND answer_to = k.id AND state IN {_UNSENT})"),
    Query(2, "must be unsettled exactly until an answer, a newer ask, a terminal report or a stop",
          "SELECT 'e' || k.id FROM asks k CROSS JOIN assignments a ON a.id = k.session LEFT JOIN"
          f" (SELECT session, max(id) AS id FROM events WHERE {_CONCLUDES} GROUP BY session) last"
          f" ON last.session = k.session WHERE k.state <> 'answered' AND (k.state IN {_UNSETTLED})"
          " = (last.id > k.id OR a.state IN ('stopping', 'stopped'))"),
)

_INBOX = (
    Query(4, "holds items with no turn open",
          "SELECT 'b' || id FROM orchestrators WHERE holds <> '' AND state IN ('idle', 'aborting', 'retired')"),
    Query(5, "is in a turn that is not open",
          f"SELECT 'i' || id FROM admissions WHERE state IN ('delivering', 'observed') AND id NOT IN ({_HELD})"),
    Query(8, "has lost its Source Event",
          "SELECT 'i' || id FROM admissions a WHERE NOT EXISTS (SELECT 1 FROM events WHERE id = a.event) UNION ALL"
          " SELECT 'd' || id FROM intents i WHERE NOT EXISTS (SELECT 1 FROM events WHERE id = i.request)"),
    Query(10, "is not queued as its state says",
          f"SELECT 'i' || id FROM admissions WHERE (lane IS NULL) <> (state IN {_FINISHED})"),
    Query(10, "waits for a bot that was removed",
          f"SELECT 'i' || a.id FROM admissions a CROSS JOIN bots b ON b.id = a.bot"
          f" WHERE a.state NOT IN {_FINISHED} AND b.removed"),
    Query(10, "is to be tried again, but never comes due",
          "SELECT 'i' || id FROM admissions WHERE state = 'retrying' AND due_at IS NULL"),
)

_MESSAGING = (
    Query(10, "is not queued as its state says",
          "SELECT 'o' || id FROM outbox WHERE queued <> (state IN ('pending', 'in-flight'))"),
    Query(11, "has several sends in flight",
          "SELECT 'c' || conversation FROM outbox WHERE state = 'in-flight' GROUP BY conversation HAVING count() > 1"),
    Query(11, "is neither a Reply nor under a Service Grant",
          "SELECT 'o' || o.id FROM outbox o CROSS JOIN events e ON e.id = o.event"
          " WHERE e.reply_to IS NULL AND o.service_grant IS NULL"),
    Query(11, "is queued more than once",
          "SELECT 'e' || event FROM outbox GROUP BY event HAVING count() > 1"),
    Query(12, "is past the hop limit, and may still wake its bot",
          "SELECT 'i' || a.id FROM admissions a CROSS JOIN events e ON e.id = a.event LEFT JOIN chains c"
          " ON c.id = e.chain WHERE a.state = 'pending' AND a.fresh AND a.due_at IS NOT NULL AND e.kind = 'message'"
          " AND e.actor_kind = 'bot' AND e.hops - coalesce(c.forgiven_hops, 0) > 8"),
    Query(12, "is over its budget of creates and requests",
          "SELECT 'l' || id FROM chains WHERE requests > 200"),
)

_JOURNAL = (
    Query(6, "was sent after its Session was stopped",
          "SELECT 'd' || i.id FROM journal sent CROSS JOIN intents i ON i.id = sent.subject JOIN"
          " (SELECT subject, min(seq) AS seq FROM journal WHERE machine = 'liveness' AND trigger = 'stop'"
          " GROUP BY subject) stop ON stop.subject = i.session"
          " WHERE sent.machine = 'delivery' AND sent.dest = 'sending' AND sent.seq > stop.seq"),
)
# fmt: on

QUERIES = (*_ASSIGNMENTS, *_ASKS, *_INBOX, *_MESSAGING, *_JOURNAL)


def breaches(database: Database, *, limit: int = 20) -> list[Breach]:
    """What the profile breaks, with at most `limit` rows for each query. Call it inside one snapshot."""
    found: Sequence[tuple[int, str]] = database.all(_all_queries(limit))
    return [Breach(QUERIES[n].invariant, subject, QUERIES[n].problem) for n, subject in found]


@cache
def _all_queries(limit: int) -> str:
    return " UNION ALL ".join(f"SELECT {n}, * FROM ({query.sql} LIMIT {limit:d})" for n, query in enumerate(QUERIES))
