"""How many rows of each machine are in each state: counted once, and from then on followed in the journal."""

from collections import Counter

from ..kernel.kernel import Kernel
from ..kernel.retention import PRUNED_ROWS


class Census:
    """A count that is kept from one snapshot to the next."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = {}
        self._newest: dict[str, int] = {}
        self._seq = 0
        self._basis: object = None

    def take(self, kernel: Kernel) -> dict[str, dict[str, int]]:
        tables, basis = kernel.tables, (kernel.store.setting(PRUNED_ROWS), kernel.journal.rules_changed_at())
        if basis != self._basis:
            self._counts = {name: Counter(t.count_states(t.row_type.lifecycle.states)) for name, t in tables.items()}
        else:
            for name, table in tables.items():  # A row is born in its machine's initial state, with no line.
                self._counts[name][table.row_type.lifecycle.initial] += table.count_after(self._newest[name])
            for name, source, dest, count in kernel.journal.count_moves(self._seq):
                self._counts[name][source] -= count
                self._counts[name][dest] += count
        self._newest = {name: table.last_id() for name, table in tables.items()}
        self._seq, self._basis = kernel.journal.end(), basis
        return {name: dict(+counts) for name, counts in self._counts.items()}
