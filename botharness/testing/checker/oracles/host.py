"""The Host itself: its timers and its alarm, and when it says that it is busy."""

from ....kernel.module import Module
from ..commits import QUERY, PlantedFault
from ..jobs import AppliedJob
from ..snapshots import IN_SLOT, UNSENT, DatabaseState
from ..steps import require
from ..world import Oracle, World

RETRY_SECONDS = 60.0

_TIMERS = "A timer rings once, when it is due and while the Host works, and the earliest rings first."
_BUSY = "A Host is busy exactly while something runs or is due."


class HostOracle(Oracle):
    """The oracle of timers, and of the answers that `host.idle()` and a closing Host wait for."""

    def see(self, applied: AppliedJob, world: World) -> None:
        if applied.job.work in ("timers.ring", "kernel.wake_all"):
            _judge_ring(applied, world)
        elif applied.job == QUERY and world.state.host == "open" and not _has_own_hooks(world):
            db, is_paused = applied.before, world.committer.applied[0].before.setting("paused")
            promised = sum(row.promised for row in db.admissions.values())
            due = ("pending", "steering", "retrying", *["capacity"] * (db.free_slots > promised))
            wanted = _is_busy(db, world) or any(row.state in due for row in db.admissions.values())
            require(
                applied.result == (wanted and not is_paused), _BUSY, f"Before the seal, is_busy is {applied.result}."
            )

    def check(self, world: World) -> None:
        db, kernel, works = world.db, world.kernel, world.host_works
        if world.state.batch is not None:
            return
        first, alarm = min((timer.at for timer in db.timers), default=None), world.state.alarm
        if first and works:
            require(alarm and alarm <= max(first, world.state.now), 10, "A timer is set, and no alarm for it.")
        require(works or not alarm, _TIMERS, "An alarm is set, and the Host does not work.")
        if not _has_own_hooks(world):
            require(kernel.is_running() == (works and _is_running(db)), _BUSY, "is_running is wrong.")
            require(kernel.is_busy() == (works and _is_busy(db, world)), _BUSY, "is_busy is wrong.")


def _judge_ring(applied: AppliedJob, world: World) -> None:
    now, tables = world.state.now, world.kernel.tables
    due = sorted(
        (t for t in applied.before.timers if t.at <= now and world.host_works), key=lambda t: (t.at, t.subject)
    )
    rang = [
        (e.subject, e.trigger)
        for e in applied.added("journal")
        if e.machine in tables and e.trigger in tables[e.machine].row_type.lifecycle.timers
    ]
    require(rang == [each for each in ((t.subject, t.trigger) for t in due) if each in rang], _TIMERS, f"{rang} rang.")
    require(applied.after.timers.keys().isdisjoint(due), _TIMERS, "One that was due is still set.")
    for line in (line for line in applied.added("audit") if line.actor == "timer"):
        require(PlantedFault.__name__ in line.detail, "A timer's trigger succeeds.", line.detail)
        is_set = any((timer.trigger, timer.at) == (line.action, now + RETRY_SECONDS) for timer in applied.after.timers)
        is_set |= any(str(subject) in line.detail for subject, _ in rang)  # A later one has moved its row on.
        require(is_set, "A timer that fails is tried again in a minute.", f"{line.detail} is not.")


def _has_own_hooks(world: World) -> bool:
    return any((each.is_running, each.is_due) != (Module.is_running, Module.is_due) for each in world.modules)


def _is_running(db: DatabaseState) -> bool:
    return (
        any(row.state not in ("idle", "queued", "retired") for row in db.orchestrators.values())
        or any(row.state in IN_SLOT for row in db.assignments.values())
        or any(row.state in UNSENT for row in db.intents.values())
        or any(row.state == "in-flight" for row in db.outbox.values())
    )


def _is_busy(db: DatabaseState, world: World) -> bool:
    return (
        _is_running(db)
        or any(row.state == "queued" for row in db.orchestrators.values())
        or any(row.state in ("held", "backoff") for row in db.admissions.values())
        or any(row.state in ("pending", "backoff") and row.account in world.connected for row in db.outbox.values())
    )
