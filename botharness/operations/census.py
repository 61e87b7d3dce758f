"""How many rows of each machine are in each state: counted once, and from then on followed in the journal."""

from collections import Counter

from ..kernel.kernel import Kernel
from ..machines import MACHINES

TABLES = {
    "liveness": "assignments",
    "ask": "asks",
    "delivery": "intents",
    "orchestrator": "orchestrators",
    "admission": "admissions",
    "outbox": "outbox",
}
"""Where each machine's rows are."""

PRUNED_ROWS = "pruned_rows"
"""The setting that rises whenever rows are removed, which the journal does not tell."""


class Census:
    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = {}
        self._newest: dict[str, int] = {}
        self._seq = 0
        self._pruned: int | None = None

    def take(self, kernel: Kernel) -> dict[str, dict[str, int]]:
        store = kernel.store
        if not self._counts or store.setting(PRUNED_ROWS) != self._pruned:
            self._counts = {name: self._count(kernel, name) for name in MACHINES}
        else:
            # A row is born in its machine's initial state, with no line.
            for name, machine in MACHINES.items():
                sql = f"SELECT count() FROM {TABLES[name]} WHERE id > ?"
                self._counts[name][machine.initial] += store.value(sql, (self._newest[name],))
            moves = "SELECT machine, source, dest, count() FROM journal WHERE seq > ? AND source <> dest GROUP BY 1,2,3"
            for name, source, dest, count in store.all(moves, (self._seq,)):
                self._counts[name][source] -= count
                self._counts[name][dest] += count
        self._newest = {name: store.value(f"SELECT max(id) FROM {table}") or 0 for name, table in TABLES.items()}
        self._seq, self._pruned = kernel.journal.end(), store.setting(PRUNED_ROWS)
        return {name: dict(+counts) for name, counts in self._counts.items()}

    def _count(self, kernel: Kernel, name: str) -> Counter[str]:
        states = MACHINES[name].states
        columns = ", ".join(["count() FILTER (WHERE state = ?)"] * len(states))  # One pass, where GROUP BY would sort.
        [counts] = kernel.store.all(f"SELECT {columns} FROM {TABLES[name]}", states)
        return Counter(dict(zip(states, counts, strict=True)))
