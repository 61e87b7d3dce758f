"""A profile's check-up. It only reads, so it works beside a Host, and it mends nothing."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from attrs import frozen

from ..engines.local import log
from ..errors import Refused
from ..invariants import breaches
from ..kernel.kernel import DATABASE, Kernel
from ..kernel.retention import PRUNED_TO
from ..modules.assignments.directory import Directory
from ..modules.forgetting import Forgetting
from ..modules.messaging.attachments import ATTACHMENTS
from .access import Folder, existing, reading
from .files import MAX_PROBLEMS, sha256_of


@frozen
class Check:
    """One check of a profile. It passed if it has no `problems`."""

    name: str
    about: str
    problems: tuple[str, ...]


def examine(folder: Folder) -> Iterator[Check]:
    """Each check, as soon as it is done. Each has a snapshot of its own, so that none holds back the WAL for long."""
    path = existing(folder)
    about_log = (
        "the Session log is whole, and has every accepted request"
        if (path / log.SESSION_LOG).exists()
        else f"not checked: there is no {log.SESSION_LOG}. If a built-in engine has run here, it is lost"
    )
    checks: list[tuple[str, str, Callable[[Kernel], Iterable[str]]]] = [
        ("integrity", "SQLite finds the database whole", lambda kernel: kernel.store.damage(MAX_PROBLEMS)),
        ("invariants", "the stored invariants hold", _invariants),
        ("journal", "the journal replays on the machines, and ends in the stored states", _replay),
        ("session-log", about_log, partial(_session_log, path)),
        ("attachments", "every attachment is there, unchanged", partial(_attachments, path)),
        ("forgetting", "no `forget` is unfinished", _forgetting),
        ("privacy", "only the owner can read the profile", lambda kernel: _privacy(path)),
    ]
    for name, about, check in checks:
        try:
            with reading(path) as kernel:
                problems = tuple(islice(check(kernel), MAX_PROBLEMS))
        except Refused as refusal:
            problems = (refusal.message,)
        yield Check(name, about, problems)


def _invariants(kernel: Kernel) -> Iterator[str]:
    return (f"{breach} (invariant {breach.invariant})" for breach in breaches(kernel))


def _replay(kernel: Kernel) -> Iterator[str]:
    types = {name: table.row_type for name, table in kernel.tables.items()}
    moves = {name: row_type.lifecycle.moves() for name, row_type in types.items()}
    # Up to these lines, a machine had other rules; and a row's path may have gaps, from that or from pruning.
    old, pruned_to = kernel.journal.rules_changed_at(), kernel.store.setting(PRUNED_TO) or 0
    gaps = {name: max(old[name], pruned_to * each.outline.outlives_stories) for name, each in types.items()}
    # Where each row stands. None is unknown.
    states: dict[str, dict[int, str | None]] = {name: {} for name in types}
    first = {name: None if gaps[name] else row_type.lifecycle.initial for name, row_type in types.items()}
    for seq, name, subject, trigger, source, dest in kernel.journal.transitions():
        if name in types and seq <= old[name]:
            continue
        if not (is_edge := (source, trigger, dest) in moves.get(name, ())):
            yield f"line {seq}: {name} has no edge from {source} to {dest} on {trigger}"
        elif (before := states[name].get(subject, first[name])) not in (None, source):
            yield f"line {seq}: {types[name].prefix}{subject} moved from {source}, but was {before}"
        if name in types:
            states[name][subject] = dest if is_edge and seq > gaps[name] else None
    for name, table in kernel.tables.items():
        for id, stored in table.states():
            if (replayed := states[name].get(id, first[name])) not in (None, stored):
                yield f"{types[name].prefix}{id} is stored as {stored}, but the journal leaves it {replayed}"
    for line in kernel.journal.lost_events(MAX_PROBLEMS):
        yield f"line {line.seq}: the Source Event e{line.subject} is gone"


def _session_log(folder: Path, kernel: Kernel) -> Iterator[str]:
    if not (folder / log.SESSION_LOG).exists():
        return  # The engine keeps its log elsewhere.
    # The profile's snapshot begins here, and the log is read after it, so the log cannot be behind.
    profile_id = kernel.store.setting("profile_id")
    with closing(log.LogFile(folder, readonly=True)) as sessions:
        yield from sessions.damage(MAX_PROBLEMS)
        if sessions.owner() not in (None, profile_id):
            yield f"{log.SESSION_LOG} belongs to another profile"
            return
        for session_id, delivery_id in kernel[Directory].accepted():
            if not sessions.has(session_id, delivery_id):
                yield f"{delivery_id} was accepted, but the log of {session_id} does not have it"


def _attachments(folder: Path, kernel: Kernel) -> Iterator[str]:
    for id in sorted({id for id, _ in kernel.events.attachments()}):
        path = folder / ATTACHMENTS / id
        if not path.is_file():
            yield f"{ATTACHMENTS}/{id} is missing"
        elif sha256_of(path) != id:
            yield f"{ATTACHMENTS}/{id} has changed"


def _forgetting(kernel: Kernel) -> Iterator[str]:
    if kernel[Forgetting].remains() is not None:
        yield "a `forget` is under way or was cut short; if so, run `botharness forget` again, with any sender"


def _privacy(folder: Path) -> Iterator[str]:
    def is_shared(path: Path) -> bool:
        return path.exists() and bool(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO))

    if os.name == "posix" and is_shared(folder):
        for name in (DATABASE, log.SESSION_LOG, ATTACHMENTS):
            if is_shared(folder / name):
                yield f"other users may open {name}; run chmod go= on it"
