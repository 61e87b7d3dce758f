"""What holds for every job, whatever its area."""

from ....invariants import breaches
from ....kernel.kernel import Kernel
from ....store.statements import describe
from ..jobs import AppliedJob
from ..snapshots import DatabaseState
from ..steps import Violation, require
from ..world import Oracle, World

_READS = ("list_assignments", "inspect_assignment", "inbox_list", "channel_list", "read_artifact", "memory_read")
_NOT_STATE = ("refused_work", "tokens", "subagents", "witnesses")
"""The part of the audit trail that a turn's end reads, and records that decide nothing."""


class StoreOracle(Oracle):
    """The oracle that refusals, reads and repeats change nothing, and that facts and ids stay as they were."""

    def see(self, applied: AppliedJob, world: World) -> None:
        job, before, after = applied.job, applied.before, applied.after
        if applied.code or job.late or applied.action in _READS:
            changed = applied.changed_tables(*_NOT_STATE) + ["journal"] * ("journal" in applied.changes)
            changed += map(repr, applied.effects)
            what = "A refusal" if applied.code else "A repeated or stray event" if job.late else "A read"
            require(not changed, 8, f"{what} changed {', '.join(changed)}.")
        if "events" in applied.changes:
            is_kept = len(after.events) == len(before.events) + len(applied.changes["events"]) and applied.events
            require(is_kept, 8, "A Source Event was changed or lost.")
            oldest = applied.events[0].id
            require(
                oldest > next(reversed(before.events), 0), "An id is never used twice.", f"Ids went back to {oldest}."
            )


class StoredInvariants:
    """The modules' own invariants. After a step, only those are run that read a table which has changed."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._checked = DatabaseState({})
        finds = [(module, invariant.find) for module in kernel.modules for invariant in module.invariants]
        self._functions = [(module, find) for module, find in finds if not isinstance(find, str)]
        queries = [find.rstrip("; \n") for _, find in finds if isinstance(find, str)]
        self._tables = [describe(kernel.store.connection, sql, ()).tables for sql in queries]
        self._any = "SELECT 1 WHERE " + " OR ".join(f"? AND EXISTS ({sql}\n)" for sql in queries)

    def check(self, db: DatabaseState) -> None:
        old = self._checked.tables
        changed = {name for name, rows in db.tables.items() if rows is not old.get(name)}
        if changed and (
            self._kernel.store.execute(self._any, [not changed.isdisjoint(each) for each in self._tables]).fetchall()
            or any(True for module, find in self._functions for _ in find(module))
        ):
            breach = next(breaches(self._kernel, limit=1))
            is_numbered = isinstance(breach.invariant, int)
            raise Violation(breach.invariant if is_numbered else f"An invariant of {breach.invariant}", f"{breach}.")
        self._checked = db
