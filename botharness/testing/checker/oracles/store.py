"""What holds for every job, whatever its area."""

from ....invariants import breaches
from ..steps import Violation, require
from ..world import AppliedJob, Oracle, World

_READS = ("list_assignments", "inspect_assignment", "inbox_list", "channel_list", "read_artifact", "memory_read")
_NOT_STATE = ("refused_work", "tokens", "subagents")
"""The part of the audit trail that a turn's end reads, and counts that decide nothing."""


class StoreOracle(Oracle):
    """Refusals, reads and repeats change nothing; facts stay as they were; the stored invariants hold."""

    def __repr__(self) -> str:
        return "StoreOracle()"

    def see(self, applied: AppliedJob, world: World) -> None:
        job, before, after = applied.job, applied.before, applied.after
        if applied.code or job.late or (applied.call and applied.call.name in _READS):
            changed = [name for name, rows in after.tables.items() if rows is not before.tables[name]]
            changed = [name for name in changed if name not in _NOT_STATE] + [repr(e) for e in applied.effects]
            what = "A refusal" if applied.code else "A repeated event" if job.late else "A read"
            require(not changed, 8, f"{what} changed {', '.join(changed)}.")
        if job.work in ("ring", "wake_all"):
            failed = world.kernel.store.value("SELECT detail FROM audit WHERE actor = 'timer'")
            require(failed is None, "A timer's trigger succeeds.", f"{failed}")
        if before.events is not after.events:
            require(before.events.items() <= after.events.items(), 8, "A Source Event was changed or lost.")
            oldest = min(event.id for event in applied.events)
            require(oldest > max(before.events, default=0), "An id is never used twice.", f"Ids went back to {oldest}.")

    def check(self, world: World) -> None:
        for breach in breaches(world.kernel, limit=1):
            raise Violation(
                breach.invariant if isinstance(breach.invariant, int) else f"An invariant of {breach.invariant}",
                f"{breach}.",
            )
