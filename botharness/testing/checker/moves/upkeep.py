"""Pruning. What it removes stays in the checker's pictures, so names and oracles outlast it."""

from ....kernel.retention import Doomed, PrunePlan
from ..engine import NamedJob
from ..snapshots import number
from ..steps import move, require
from ..world import World

_PROMISE = "Pruning removes only what is finished."


def _choices(world: World) -> tuple[str, ...]:
    if world.state.host != "open" or world.state.batch is not None:
        return ()
    # Pruning finds rows through the journal, which a state that was put back does not have.
    lines = world.kernel.store.value("SELECT count() FROM journal WHERE machine = 'event'")
    return ("stopped", "finished") if lines and lines == len(world.db.events.keys() - world.db.pruned) else ()


class UpkeepMoves(World):
    """The moves of pruning."""

    @move(_choices, weight=0.3)
    def prune(self, which: str) -> None:
        """All finished history is pruned, with the Assignments that are {which}."""
        self.submit(NamedJob("_prune", (which == "finished",)))
        db, sessions = self.db, self.state.sessions
        for id in [id for id in sessions if number(id) in db.pruned]:
            require(not sessions.pop(id).running, _PROMISE, f"{id} is running.")
        unfinished = [
            *(row.id for row in db.admissions.values() if row.lane not in (None, "silent")),
            *(row.id for row in db.intents.values() if row.unfinished),
            *(row.id for row in db.asks.values() if row.unsettled),
            *(row.id for row in db.assignments.values() if row.active),
            *(row.id for row in db.outbox.values() if row.queued or row.state == "unknown-outcome"),
        ]
        require(db.pruned.isdisjoint(unfinished), _PROMISE, f"It removed {db.pruned.intersection(unfinished)}.")

    def _prune(self, finished_assignments: bool) -> None:
        plan = PrunePlan(self.kernel, self.state.now + 1, finished_assignments=finished_assignments)
        if nodes := [node for group in plan.groups() for node in group]:
            Doomed(self.kernel, plan, nodes).remove()
            self.kernel.store.flush()
            floor = self.kernel.highest_id()
            require(floor >= max(self.db.events), "An id is never used twice.", "Pruned ones will be.")
            self.snapshotter.keep_removed()
