"""What a prune may remove. A story (one chain, with all its rows) goes whole or stays whole.

Chains and Sessions are the nodes of one graph, since their ids come from one counter. What is
recent or unfinished is kept, and so is all that a kept node needs. The modules say which those are.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ..values.wire import dumps

if TYPE_CHECKING:
    from .kernel import Kernel

PRUNED_TO = "pruned_to_seq"
"""The setting up to which the journal may have gaps."""
PRUNED_ROWS = "pruned_rows"
"""The setting that rises whenever rows are removed, which the journal does not tell."""
IN = "IN (SELECT value FROM json_each(?))"


class PrunePlan:
    """The graph, made from one snapshot. `catch_up` then spares whatever the Host has touched since."""

    def __init__(self, kernel: "Kernel", cutoff: float, *, finished_assignments: bool) -> None:
        self.cutoff = cutoff
        self.seq = kernel.journal.end()
        self.kept: set[int] = set()
        self.roots: dict[int, list[int]] = defaultdict(list)
        """The roots of each chain."""
        self.events: dict[int, int] = dict(kernel.store.all("SELECT chain, count() FROM events GROUP BY chain"))
        """How many Source Events each chain has."""
        self.sessions: set[int] = set()
        self.wanted: set[int] = set()
        """The nodes that stay for their own sake."""
        self.idle: set[int] = set()
        """The Sessions that a request could resume."""
        self.needs: dict[int, list[int]] = defaultdict(list)
        self._ties: dict[int, list[int]] = defaultdict(list)
        self._store = kernel.store
        for root, chain in self.rows("SELECT id, chain FROM events WHERE id IN (SELECT root FROM journal)"):
            self.roots[chain].append(root)
        # The last line stays, so that the journal never gives a number twice.
        self.keep_events("SELECT root FROM journal WHERE at >= ? OR seq = ?", cutoff, self.seq)
        self.keep_events("SELECT root FROM calls")
        for module in kernel.modules:
            module.plan_prune(self)
        self.keep(self.wanted)
        self.resumable = 0 if finished_assignments else len(self.idle - self.kept)
        """The old, finished Assignments that are kept only because a request could resume them."""
        if not finished_assignments:
            self.keep(self.idle)

    def rows(self, sql: str, *args: Any) -> Iterator[Any]:
        """A query's rows, one at a time."""
        return self._store.connection.execute(sql, args)

    def keep_events(self, sql: str, *args: object) -> None:
        """Keep the stories of the Source Events that a query gives."""
        self.wanted.update(chain for (chain,) in self.rows(f"SELECT chain FROM events WHERE id IN ({sql})", *args))

    def tie(self, one: int, other: int) -> None:
        """Have two nodes stay together, or go together."""
        if other not in self._ties[one]:
            self._ties[one].append(other)
            self._ties[other].append(one)

    def keep(self, nodes: Iterable[int]) -> None:
        waiting = list(nodes)
        while waiting:
            if (node := waiting.pop()) not in self.kept:
                self.kept.add(node)
                waiting += self.needs.get(node, ())
                waiting += self._ties.get(node, ())

    def catch_up(self, kernel: "Kernel") -> None:
        """Keep the old work that has been used since. Any such use leaves a line in the journal."""
        touched = kernel.store.all(
            "SELECT chain FROM journal JOIN events ON events.id = journal.root WHERE seq > ?1"
            " UNION SELECT subject FROM journal WHERE seq > ?1 AND machine <> 'event'",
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


class Stories(Protocol):
    """What `Doomed` needs of a plan: the roots of each chain, and which nodes are Sessions."""

    @property
    def roots(self) -> Mapping[int, Sequence[int]]: ...
    @property
    def sessions(self) -> Collection[int]: ...


class Doomed:
    """Whole groups of a plan, about to be deleted.

    `chains`, `roots`, `events` and `sessions` are JSON arrays of ids.
    """

    def __init__(self, kernel: "Kernel", plan: Stories, nodes: Sequence[int]) -> None:
        self._kernel = kernel
        self._store = kernel.store
        self._count = len(nodes)
        self.chains = dumps(nodes)
        self.roots = dumps([root for node in nodes for root in plan.roots.get(node, ())])
        self.events = self.subjects("event")
        self.sessions = dumps([node for node in nodes if node in plan.sessions])

    def subjects(self, machine: str) -> str:
        """The rows of a machine that have lines in these stories."""
        sql = f"SELECT json_group_array(DISTINCT subject) FROM journal WHERE root {IN} AND machine = ?"
        return str(self._store.value(sql, (self.roots, machine)))

    def delete(self, table: str, column: str, keys: str) -> None:
        self._store.all(f"DELETE FROM {table} WHERE {column} {IN}", (keys,))

    def remove(self) -> None:
        """Delete them from every module, in the open transaction."""
        store = self._store
        last_line = store.value(f"SELECT coalesce(max(seq), 0) FROM journal WHERE root {IN}", (self.roots,))
        store.set_setting("id_floor", store.next_id())
        store.set_setting(PRUNED_TO, max(store.setting(PRUNED_TO) or 0, last_line))
        store.set_setting(PRUNED_ROWS, (store.setting(PRUNED_ROWS) or 0) + self._count)
        for module in self._kernel.modules:
            module.prune(self)
        self.delete("events", "id", self.events)
        self.delete("journal", "root", self.roots)
