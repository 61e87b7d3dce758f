"""Pruning: it removes nothing that is unfinished, recent or needed, and leaves nothing that is none of these."""

from collections.abc import Iterator

from ....kernel.rows import OWN
from ..snapshots import TRAILS, DatabaseState
from ..steps import require
from ..world import World

_TOO_MUCH = "Pruning removes only what is old and finished, and nothing that what stays refers to."
_TOO_LITTLE = "Pruning removes all of each story that is old and finished."
_MAY_DANGLE = ("orchestrators", "idempotency_keys", "replies_to_bots", "settings", "audit")
"""Tables that remember an id, and never follow it."""


def judge_prune(world: World, planned_on: DatabaseState, before: DatabaseState, cutoff: float, finished: bool) -> None:
    """Judge a prune that was planned on one state, and carried out on a later one."""
    db, store = world.db, world.kernel.store
    removed = db.pruned - before.pruned
    needed = removed.intersection(_needed(world, before, cutoff, finished))
    require(not needed, _TOO_MUCH, f"It removed {sorted(needed)}.")
    machines = {table.name for table in world.kernel.own.tables}
    for table in db.tables.keys() - _MAY_DANGLE:
        if table.startswith(OWN) and table not in machines:
            continue  # Pruning leaves a module's other tables alone, and does not know what their numbers mean.
        rows = db.rows(table)
        if not db.pruned.isdisjoint(db.tables[table]) and table not in TRAILS:
            require(store.value(f"SELECT count() FROM {table}") == len(rows), _TOO_LITTLE, f"Some of {table} is left.")
        for row in rows:
            ids = (
                [row.root]
                if table == "journal" or table in machines
                else [v for k, v in row._asdict().items() if k not in ("about", "reply_to", "sent")]
            )
            require(removed.isdisjoint(ids), _TOO_MUCH, f"{row} refers to what was removed.")
    require(not db.pruned or world.kernel.highest_id() >= max(db.pruned), "An id is never used twice.", "Some will be.")
    # Chains that share a Session may have to stay together. All others that are not needed must go.
    kept = {*_needed(world, before, cutoff, finished), *_needed(world, planned_on, cutoff, finished)}
    kept |= {row.session for row in before.intents.values() if row.state == "stranded"}
    links = [{event.id, event.chain, event.session} - {None} for event in before.events.values()]
    while more := {id for linked in links if not kept.isdisjoint(linked) for id in linked} - kept:
        kept |= more
    left = planned_on.events.keys() - kept - db.pruned
    require(not left, _TOO_LITTLE, f"It left {sorted(left)}.")


def _needed(world: World, db: DatabaseState, cutoff: float, finished: bool) -> Iterator[int]:
    """The Source Events and Assignments that must stay for their own sake."""
    held = {int(id) for row in db.orchestrators.values() for id in row.holds.split()}
    yield from (row.event for row in db.admissions.values() if row.lane not in (None, "silent") or row.id in held)
    yield from (row.request for row in db.intents.values() if row.unfinished)
    yield from (row.id for row in db.asks.values() if row.unsettled)
    yield from (row.event for row in db.outbox.values() if row.queued or row.state == "unknown-outcome")
    yield from (row.root for row in db.calls)
    yield from (
        line.root for line in db.journal.values() if line.at >= cutoff or line.seq == next(reversed(db.journal))
    )
    for row in db.assignments.values():
        if row.active or row.updated_at >= cutoff or (row.state != "stopped" and (row.key or not finished)):
            yield row.id
    for table in world.kernel.own.tables:
        ended, timed = table.row_type.lifecycle.final * table.row_type.prunable, {timer.subject for timer in db.timers}
        yield from (row.root for row in db.rows(table.name) if row.state not in ended or row.id in timed)
