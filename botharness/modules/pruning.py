"""The commands of a prune. Each is short enough to share a commit with a busy Host."""

from collections.abc import Sequence

from ..kernel.module import Module
from ..kernel.retention import Doomed, PrunePlan

_BATCH_ROWS = 2000


class Pruning(Module):
    """The module that has every other delete its part of what a plan lets go."""

    def begin_prune(self, actor: str, retention: str) -> None:
        self.audit(actor, "prune", retention)

    def remove(self, plan: PrunePlan, groups: Sequence[list[int]]) -> list[int]:
        """Delete those of these groups that have not been used since the plan was made, and return their nodes."""
        plan.catch_up(self.kernel)
        nodes = [node for group in groups if plan.kept.isdisjoint(group) for node in group]
        Doomed(self.kernel, plan, nodes).remove()
        return nodes

    def remove_refusals(self, cutoff: float) -> bool:
        """Delete some old refusals, and say whether there were any. The audit trail keeps every change."""
        return self.kernel.journal.drop_refusals(cutoff, _BATCH_ROWS)
