"""Pruning. What it removes stays in the checker's pictures, so names and oracles outlast it."""

from collections.abc import Iterator

from ....kernel.retention import PrunePlan
from ....values.items import RevisionKind
from ..oracles.pruning import judge_prune
from ..snapshots import number
from ..steps import move, require
from ..world import SAM, World


def _choices(world: World) -> Iterator[str]:
    if world.state.host == "open" and world.state.batch is None and world.db.rows("events"):
        yield from ("stopped", "finished", "finished older", "finished busily")


class UpkeepMoves(World):
    """The moves of pruning."""

    @move(_choices, weight=0.4)
    def prune(self, which: str, how: str = "") -> None:
        """Finished history is pruned, with the Assignments that are {which}[ ({how})].

        `older` spares what happened at this moment. `busily`, the first message is edited once the plan is made.
        """
        planned_on, cutoff = self.db, self.state.now + (how != "older")
        plan = PrunePlan(self.kernel, cutoff, finished_assignments=which == "finished")
        groups = plan.groups()
        if how == "busily":
            self.command("revisions.revise_own", SAM, f"e{self.db.rows('events')[0].id}", RevisionKind.EDIT, "Again")
        before = self.db
        self.snapshotter.keep_removed()
        self.command("pruning.remove", plan, groups)
        judge_prune(self, planned_on, before, cutoff, which == "finished")
        for id in [id for id in self.state.sessions if number(id) in self.db.pruned]:
            require(not self.state.sessions.pop(id).running, 1, f"{id} was pruned while it runs.")
