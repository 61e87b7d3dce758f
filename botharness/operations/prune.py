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
from ..engines.local.histories import remove_histories
from ..engines.protocol import Role
from ..errors import invalid
from ..host import Host
from ..kernel.kernel import APPLICATION
from ..kernel.retention import PrunePlan
from ..modules.messaging.attachments import ATTACHMENTS
from ..modules.orchestrator.runtime import Orchestrators
from ..modules.pruning import Pruning
from ..modules.registry.sessions import Sessions
from ..store.database import refusing
from ..values.text import checked_name
from .access import Folder, existing, reading

Progress = Callable[[int, int], object]
"""Is told how many Source Events have been dealt with, and of how many."""

UPLOAD_SECONDS = 3600.0
"""An attachment is written before its message commits, so a file this new is left alone."""

_BATCH_EVENTS = 200


def _checked_age(_: object, __: object, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not isfinite(value) or value < 0:
        raise invalid("older_than", "must be a number of seconds, 0 or more")


def _checked_flag(_: object, __: object, value: object) -> None:
    if not isinstance(value, bool):
        raise invalid("finished_assignments", "must be True or False")


@frozen(kw_only=True)
class Retention:
    """What a prune keeps.

    `older_than` is in seconds. With `finished_assignments`, idle ones that made their last report may go too.
    """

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
    """Count what a prune would remove. It only reads, so it works beside any Host."""
    path = existing(folder)
    plan, files = _plan(path, retention, time.time())
    gone = {node for group in plan.groups() for node in group}
    return _summary(plan, gone, len(list(_unreferenced(path, files, gone, time.time() - UPLOAD_SECONDS))))


async def prune(
    host: Host, retention: Retention, *, actor: str = APPLICATION, progress: Progress = lambda done, total: None
) -> Pruned:
    """Remove finished history from a Host's profile while it works. If this is cut short, run it again."""
    actor, folder = checked_name("actor", actor), host.folder
    now, written_before = host.clock.now(), time.time() - UPLOAD_SECONDS
    cutoff = now - retention.older_than
    plan, files = await asyncio.to_thread(_plan, folder, retention, now)
    groups = await asyncio.to_thread(plan.groups)
    total, done = sum(plan.events.get(node, 0) for group in groups for node in group), 0
    gone: set[int] = set()
    await host.run(Pruning.begin_prune, actor, repr(retention))
    for batch, size in _batches(plan, groups):
        progress(done, total)
        seq, began = plan.seq, time.perf_counter()
        gone.update(await host.run(Pruning.remove, plan, batch))
        done += size
        if plan.seq > seq:  # The Host is in use, and each of its commits would otherwise wait for a batch.
            await asyncio.sleep(time.perf_counter() - began)
    progress(total, total)
    while await host.run(Pruning.remove_refusals, cutoff):
        pass
    await asyncio.to_thread(_sweep_session_log, folder, cutoff)
    swept = await asyncio.to_thread(_sweep_attachments, folder, _unreferenced(folder, files, gone, written_before))
    return _summary(plan, gone, swept)


def _plan(folder: Path, retention: Retention, now: float) -> tuple[PrunePlan, list[tuple[str, int]]]:
    with reading(folder) as kernel:
        plan = PrunePlan(kernel, now - retention.older_than, finished_assignments=retention.finished_assignments)
        return plan, kernel.events.attachments()


def _summary(plan: PrunePlan, gone: Collection[int], attachments: int) -> Pruned:
    sizes = [plan.events[node] for node in gone if node in plan.events]
    return Pruned(
        stories=len(sizes),
        events=sum(sizes),
        assignments=len(gone) - len(sizes),
        attachments=attachments,
        resumable=plan.resumable,
    )


def _batches(plan: PrunePlan, groups: Sequence[list[int]]) -> Iterator[tuple[list[list[int]], int]]:
    batch: list[list[int]] = []
    size = 0
    for group in groups:
        batch.append(group)
        size += sum(plan.events.get(node, 0) for node in group)
        if size >= _BATCH_EVENTS or group is groups[-1]:
            yield batch, size
            batch, size = [], 0


def _sweep_session_log(folder: Path, cutoff: float) -> None:
    """Drop the log of each Session that is gone, and of each Orchestrator Session that was replaced long ago."""
    path = folder / log.SESSION_LOG
    if not path.exists():
        return
    with refusing(path), closing(log.LogFile(folder)) as file:
        # The log is read first. A Session is in the profile before it is in the log, so a new one is never missed.
        logged = file.sessions()
        with reading(folder) as kernel:
            logged -= kernel[Sessions].of_role(Role.ASSIGNMENT) | kernel[Orchestrators].current_sessions()
            replaced = logged & kernel[Sessions].of_role(Role.ORCHESTRATOR)
        gone = logged - {session for session in replaced if file.was_used(session, cutoff)}
        remove_histories(folder, gone)
        file.remove(gone)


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
