"""Pruning: remove what `retention` lets go, in transactions short enough to share with a busy Host."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from math import isfinite
from pathlib import Path
from typing import Any

from attrs import field, frozen

from ..engines.local import log
from ..errors import invalid
from ..host import Host
from ..kernel.kernel import APPLICATION, Kernel
from ..modules.messaging.attachments import ATTACHMENTS
from ..store.database import Database
from ..values import ids
from ..values.text import checked_name
from ..values.wire import dumps
from .access import Folder, existing, reading, refusing
from .census import PRUNED_ROWS, TABLES
from .files import attachments_in
from .histories import remove_histories
from .retention import Plan

Progress = Callable[[int, int], object]
"""Is told how many Source Events have been dealt with, and of how many."""

PRUNED_TO = "pruned_to_seq"
"""The setting up to which the journal may have gaps."""
UPLOAD_SECONDS = 3600.0
"""An attachment is written before its message commits, so a file this new is left alone."""

_BATCH_EVENTS = 200
_BATCH_ROWS = 2000
_IN = "IN (SELECT value FROM json_each(?))"


def _checked_age(_: object, __: object, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not isfinite(value) or value < 0:
        raise invalid("older_than", "must be a number of seconds, 0 or more")


def _checked_flag(_: object, __: object, value: object) -> None:
    if not isinstance(value, bool):
        raise invalid("finished_assignments", "must be True or False")


@frozen(kw_only=True)
class Retention:
    """`older_than` is in seconds. With `finished_assignments`, idle ones that made their last report may go too."""

    older_than: float = field(validator=_checked_age)
    finished_assignments: bool = field(default=False, validator=_checked_flag)


@frozen(kw_only=True)
class Pruned:
    """What was removed, or would be. `resumable` counts the old Assignments that `finished_assignments` would add."""

    stories: int
    events: int
    assignments: int
    attachments: int
    resumable: int


def dry_run(folder: Folder, retention: Retention) -> Pruned:
    """It only reads, so it works beside any Host."""
    path = existing(folder)
    plan, files = _plan(path, retention, time.time())
    gone = {node for group in plan.groups() for node in group}
    return _summary(plan, gone, len(list(_unreferenced(path, files, gone, time.time() - UPLOAD_SECONDS))))


async def prune(
    host: Host, retention: Retention, *, actor: str = APPLICATION, progress: Progress = lambda done, total: None
) -> Pruned:
    """Remove finished history from a Host's profile while it works. If this is cut short, run it again."""
    actor, folder, kernel = checked_name("actor", actor), host.folder, host._kernel
    now, written_before = host._pump.clock.now(), time.time() - UPLOAD_SECONDS
    cutoff = now - retention.older_than
    plan, files = await asyncio.to_thread(_plan, folder, retention, now)
    groups = await asyncio.to_thread(plan.groups)
    total, done = sum(plan.events.get(node, 0) for group in groups for node in group), 0
    gone: set[int] = set()

    def prune(batch: Sequence[list[int]]) -> list[int]:
        plan.catch_up(kernel)
        nodes = [node for group in batch if plan.kept.isdisjoint(group) for node in group]
        remove(kernel, plan, nodes)
        return nodes

    await host._command(actor, kernel.store.audit, actor, "prune", repr(retention))
    for batch, size in _batches(plan, groups):
        progress(done, total)
        seq, began = plan.seq, time.perf_counter()
        gone.update(await host._command(actor, prune, batch))
        done += size
        if plan.seq > seq:  # The Host is in use, and each of its commits would otherwise wait for a batch.
            await asyncio.sleep(time.perf_counter() - began)
    progress(total, total)
    while await host._command(actor, _remove_refusals, kernel, cutoff):
        pass
    await asyncio.to_thread(_sweep_session_log, folder, cutoff)
    swept = await asyncio.to_thread(_sweep_attachments, folder, _unreferenced(folder, files, gone, written_before))
    return _summary(plan, gone, swept)


def _plan(folder: Path, retention: Retention, now: float) -> tuple[Plan, list[tuple[str, int]]]:
    with reading(folder) as kernel:
        plan = Plan(kernel, now - retention.older_than, finished_assignments=retention.finished_assignments)
        return plan, attachments_in(kernel)


def _summary(plan: Plan, gone: Collection[int], attachments: int) -> Pruned:
    sizes = [plan.events[node] for node in gone if node in plan.events]
    return Pruned(
        stories=len(sizes),
        events=sum(sizes),
        assignments=len(gone) - len(sizes),
        attachments=attachments,
        resumable=plan.resumable,
    )


def _batches(plan: Plan, groups: Sequence[list[int]]) -> Iterator[tuple[list[list[int]], int]]:
    batch: list[list[int]] = []
    size = 0
    for group in groups:
        batch.append(group)
        size += sum(plan.events.get(node, 0) for node in group)
        if size >= _BATCH_EVENTS or group is groups[-1]:
            yield batch, size
            batch, size = [], 0


def remove(kernel: Kernel, plan: Plan, nodes: Sequence[int]) -> None:
    """Delete whole groups of the plan, in the open transaction."""
    store = kernel.store

    def delete(table: str, column: str, keys: str) -> None:
        store.all(f"DELETE FROM {table} WHERE {column} {_IN}", (keys,))

    def subjects(machine: str) -> str:
        sql = f"SELECT json_group_array(DISTINCT subject) FROM journal WHERE root {_IN} AND machine = ?"
        return str(store.value(sql, (roots, machine)))

    roots = dumps([root for node in nodes for root in plan.roots.get(node, ())])
    events, sessions = subjects("event"), dumps([node for node in nodes if node in plan.sessions])
    store.set_setting("id_floor", store.next_id())
    store.set_setting(PRUNED_TO, max(store.setting(PRUNED_TO) or 0, _last_line(kernel, roots)))
    store.set_setting(PRUNED_ROWS, (store.setting(PRUNED_ROWS) or 0) + len(nodes))
    for silent in kernel.inbox.admissions.find(
        f"SELECT id FROM admissions WHERE event {_IN} AND +lane = 'silent'", (events,)
    ):
        silent.fire("ignore")
    store.flush()
    for machine in ("delivery", "outbox"):
        delete(TABLES[machine], "id", subjects(machine))
    for table, column in (("admissions", "event"), ("asks", "id"), ("events", "id")):
        delete(table, column, events)
    for table in ("journal", "tokens"):
        delete(table, "root", roots)
    delete("chains", "id", dumps(nodes))
    for table in ("tokens", "subagents", "personas"):
        delete(table, "session", sessions)
    for table in ("assignments", "sessions"):
        delete(table, "id", sessions)
    store.forget()


def _last_line(kernel: Kernel, roots: str) -> int:
    return int(kernel.store.value(f"SELECT coalesce(max(seq), 0) FROM journal WHERE root {_IN}", (roots,)))


def _remove_refusals(kernel: Kernel, cutoff: float) -> int:
    """The audit trail keeps every change. Only its refusals, which an agent can make without end, are pruned."""
    sql = "DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE code IS NOT NULL AND at < ? LIMIT ?)"
    kernel.store.all(sql, (cutoff, _BATCH_ROWS))
    return kernel.store.connection.changes()


def _sweep_session_log(folder: Path, cutoff: float) -> None:
    """Drop the log of each Session that is gone, and of each Orchestrator Session that was replaced long ago."""
    path = folder / log.SESSION_LOG
    if not path.exists():
        return
    with refusing(path), closing(Database(path, log.FORMAT)) as database:
        # The log is read first. A Session is in the profile before it is in the log, so a new one is never missed.
        logged = {session for (session,) in database.all("SELECT DISTINCT session FROM deliveries")}
        with reading(folder) as kernel:
            current = "SELECT id FROM assignments UNION ALL SELECT session FROM orchestrators WHERE state <> 'retired'"
            logged -= {f"{ids.SESSION}{id}" for (id,) in kernel.store.all(current)}
            former = "SELECT id FROM sessions WHERE role = 'orchestrator'"
            replaced = {f"{ids.SESSION}{id}" for (id,) in kernel.store.all(former)}
        recent = "SELECT at >= ? FROM log WHERE session = ? ORDER BY seq DESC LIMIT 1"
        gone = logged - {session for session in replaced if database.value(recent, (cutoff, session))}
        remove_histories(folder, gone)
        for sessions in _in_parts(sorted(gone), _BATCH_EVENTS):
            for table in ("log", "queue", "states"):
                chunk = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE session {_IN} LIMIT ?)"
                while _commit(database, chunk, sessions, _BATCH_ROWS):
                    pass
        # `deliveries` goes last, as it is how a sweep that was cut short finds the rest. It is in order of id.
        keys = database.all(f"SELECT id, session FROM deliveries WHERE session {_IN}", (dumps(list(gone)),))
        for part in _in_parts(keys, _BATCH_ROWS):
            by_key = "(id, session) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?))"
            _commit(database, f"DELETE FROM deliveries WHERE {by_key}", part)


def _in_parts(values: Sequence[object], size: int) -> Iterator[str]:
    return (dumps(values[start : start + size]) for start in range(0, len(values), size))


def _commit(database: Database, sql: str, *args: object) -> int:
    database.begin_patiently()
    database.all(sql, args)
    changes = database.connection.changes()
    database.commit()
    return changes


def _unreferenced(
    folder: Path, files: Sequence[tuple[str, int]], gone: Collection[int], written_before: float
) -> Iterator[Path]:
    """The attachments that no kept message names."""
    needed = {id for id, chain in files if chain not in gone}
    for path in (folder / ATTACHMENTS).glob("[0-9a-f]*"):
        if path.name not in needed and path.stat().st_mtime < written_before:
            yield path


def _sweep_attachments(folder: Path, paths: Iterator[Path]) -> int:
    with refusing(folder / ATTACHMENTS):
        count = 0
        for path in paths:
            path.unlink(missing_ok=True)
            count += 1
        return count
