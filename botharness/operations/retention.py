"""What a prune may remove. A story (one chain, with all its rows) goes whole or stays whole.

Chains and Sessions are the nodes of one graph, since their ids come from one counter. What is
recent or unfinished is kept, and so is all that a kept node needs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ..kernel.kernel import Kernel

# Each query gives Source Events that unfinished work will read. Channel talk that woke nobody is not such work.
_OPEN_WORK = (
    "SELECT event FROM admissions WHERE lane IS NOT NULL AND lane <> 'silent'",
    "SELECT id FROM asks WHERE unsettled",
    "SELECT request FROM intents WHERE unfinished",
    "SELECT intents.request FROM intents JOIN assignments ON assignments.id = session"
    " WHERE intents.state = 'stranded' AND assignments.state <> 'stopped'",
    "SELECT event FROM outbox WHERE queued OR state = 'unknown-outcome'",
    "SELECT root FROM calls",
    "SELECT request FROM calls JOIN intents ON intents.id = intent",
    "SELECT event FROM admissions WHERE id IN (SELECT value FROM orchestrators,"
    " json_each('[' || replace(trim(holds), ' ', ',') || ']'))",
)


class Plan:
    """Made from one snapshot. `catch_up` then spares whatever the Host has touched since."""

    def __init__(self, kernel: Kernel, cutoff: float, *, finished_assignments: bool) -> None:
        store = kernel.store
        self.seq = kernel.journal.end()
        self.kept: set[int] = set()
        self.roots: dict[int, list[int]] = defaultdict(list)
        """The roots of each chain."""
        self.events: dict[int, int] = {}
        """How many Source Events each chain has."""
        self.sessions: set[int] = set()
        self._needs: dict[int, list[int]] = defaultdict(list)
        self._ties: dict[int, list[int]] = defaultdict(list)

        def rows(sql: str, *args: float) -> Iterator[Any]:
            return store.connection.execute(sql, args)

        def chains(events: str, *args: float) -> Iterator[int]:
            return (chain for (chain,) in rows(f"SELECT DISTINCT chain FROM events WHERE id IN ({events})", *args))

        self.events.update(store.all("SELECT chain, count() FROM events GROUP BY chain"))
        for root, chain in rows("SELECT id, chain FROM events WHERE id IN (SELECT root FROM journal)"):
            self.roots[chain].append(root)
        for chain, session in rows(
            "SELECT DISTINCT chain, intents.session FROM intents JOIN events ON events.id = request"
        ):
            self._needs[chain].append(session)
        for session, chain in rows(
            "SELECT DISTINCT s.id, chain FROM assignments AS s JOIN sessions USING (id) JOIN events ON events.id IN"
            " (purpose, source, s.request, s.root, report, (SELECT request FROM intents WHERE intents.id = run))"
        ):
            self.sessions.add(session)
            self._tie(session, chain)
        # A kept Session keeps its last notice and its last conclusion, which account for the state that it is in.
        for session, chain, _ in rows(
            "SELECT session, chain, max(id) FROM events WHERE kind IN ('notice', 'ask')"
            " OR kind = 'report' AND label IN ('completed', 'failed') GROUP BY session, kind = 'notice'"
        ):
            if session in self.sessions:
                self._tie(session, chain)
        for asked, answered in rows(
            "SELECT ask.chain, answer.chain FROM intents JOIN events AS ask ON ask.id = answer_to"
            " JOIN events AS answer ON answer.id = request WHERE ask.chain <> answer.chain"
        ):
            self._tie(asked, answered)

        for sql in _OPEN_WORK:
            self.keep(chains(sql))
        # The last line stays, so that the journal never gives a number twice.
        self.keep(chains("SELECT root FROM journal WHERE at >= ? OR seq = ?", cutoff, self.seq))
        wanted = "SELECT id FROM assignments WHERE active OR held_key IS NOT NULL OR updated_at >= ?"
        self.keep(id for (id,) in rows(wanted, cutoff))
        idle = {id for (id,) in rows("SELECT id FROM assignments WHERE state <> 'stopped'")} - self.kept
        self.resumable = 0 if finished_assignments else len(idle)
        """The old, finished Assignments that are kept only because a request could resume them."""
        if not finished_assignments:
            self.keep(idle)

    def keep(self, nodes: Iterable[int]) -> None:
        waiting = list(nodes)
        while waiting:
            if (node := waiting.pop()) not in self.kept:
                self.kept.add(node)
                waiting += self._needs.get(node, ())
                waiting += self._ties.get(node, ())

    def catch_up(self, kernel: Kernel) -> None:
        """Any new use of old work leaves a line in the journal."""
        touched = kernel.store.all(
            "SELECT chain FROM journal JOIN events ON events.id = journal.root WHERE seq > ?1"
            " UNION SELECT subject FROM journal WHERE seq > ?1 AND machine = 'liveness'",
            (self.seq,),
        )
        self.keep(node for (node,) in touched)
        self.seq = kernel.journal.end()

    def groups(self) -> list[list[int]]:
        """What may go, in groups that must each go at once. A Session goes after the chains that only visited it."""
        groups, placed = [], set(self.kept)
        for chain in self.events:
            if chain not in placed:
                placed.add(chain)
                groups.append(group := [chain])
                for node in group:
                    tied = set(self._ties.get(node, ())) - placed
                    placed |= tied
                    group += tied
        return sorted(groups, key=lambda group: not self.sessions.isdisjoint(group))

    def _tie(self, one: int, other: int) -> None:
        if other not in self._ties[one]:
            self._ties[one].append(other)
            self._ties[other].append(one)
