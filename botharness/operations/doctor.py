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
from ..kernel.journal import SUBJECT_KINDS
from ..kernel.kernel import Kernel
from ..machines import MACHINES
from ..modules.messaging.attachments import ATTACHMENTS
from ..schema import DATABASE
from ..store.database import Database
from .access import Folder, existing, reading
from .census import TABLES
from .files import MAX_PROBLEMS, attachments_in, damage_in, sha256_of
from .prune import PRUNED_TO

_OUTLIVE_STORIES = ("liveness", "orchestrator")
"""A row of these machines has lines in many stories, so pruning leaves gaps in its path."""


@frozen
class Check:
    """It passed if it has no `problems`."""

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
        ("integrity", "SQLite finds the database whole", lambda kernel: damage_in(kernel.store)),
        ("invariants", "the stored invariants hold", _invariants),
        ("journal", "the journal replays on the machines, and ends in the stored states", _replay),
        ("session-log", about_log, partial(_session_log, path)),
        ("attachments", "every attachment is there, unchanged", partial(_attachments, path)),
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
    return (f"{breach} (invariant {breach.invariant})" for breach in breaches(kernel.store))


def _replay(kernel: Kernel) -> Iterator[str]:
    pruned_to, rows = kernel.store.setting(PRUNED_TO) or 0, kernel.store.connection.execute
    edges = {
        (name, source, trigger, str(edge.dest or source)): str(edge.dest or source)
        for name, machine in MACHINES.items()
        for edge in machine.edges
        for trigger in edge.triggers
        for source in edge.sources
    }
    # Where each row stands. None is unknown: its next line, or its last, may have been pruned.
    states: dict[str, dict[int, str | None]] = {name: {} for name in MACHINES}
    first = {name: None if pruned_to and name in _OUTLIVE_STORIES else MACHINES[name].initial for name in MACHINES}
    sql = "SELECT seq, machine, subject, trigger, source, dest FROM journal WHERE machine <> 'event'"
    for seq, name, subject, trigger, source, dest in rows(sql):
        if (reached := edges.get((name, source, trigger, dest))) is None:
            yield f"line {seq}: {name} has no edge from {source} to {dest} on {trigger}"
        elif (before := states[name].get(subject, first[name])) not in (None, source):
            yield f"line {seq}: {SUBJECT_KINDS[name]}{subject} moved from {source}, but was {before}"
        if name in states:
            states[name][subject] = None if seq <= pruned_to and name in _OUTLIVE_STORIES else reached
    for name, table in TABLES.items():
        for id, stored in rows(f"SELECT id, state FROM {table}"):
            if (replayed := states[name].get(id, first[name])) not in (None, stored):
                yield f"{SUBJECT_KINDS[name]}{id} is stored as {stored}, but the journal leaves it {replayed}"
    lost = "SELECT seq, subject FROM journal WHERE machine = 'event' AND subject NOT IN (SELECT id FROM events)"
    for seq, subject in rows(lost):
        yield f"line {seq}: the Source Event e{subject} is gone"


def _session_log(folder: Path, kernel: Kernel) -> Iterator[str]:
    if not (folder / log.SESSION_LOG).exists():
        return  # The engine keeps its log elsewhere.
    # The profile's snapshot begins here, and the log is read after it, so the log cannot be behind.
    profile_id = kernel.store.setting("profile_id")
    with closing(Database(folder / log.SESSION_LOG, log.FORMAT, readonly=True)) as sessions:
        yield from damage_in(sessions)
        if sessions.value("SELECT profile_id FROM owner") not in (None, profile_id):
            yield f"{log.SESSION_LOG} belongs to another profile"
            return
        accepted = "SELECT 's' || session, 'd' || id FROM intents WHERE state IN ('accepted', 'entered', 'stranded')"
        for key in kernel.store.connection.execute(accepted):
            if not sessions.all("SELECT 1 FROM deliveries WHERE session = ? AND id = ?", key):
                yield f"{key[1]!s} was accepted, but the log of {key[0]!s} does not have it"


def _attachments(folder: Path, kernel: Kernel) -> Iterator[str]:
    for id in sorted({id for id, _ in attachments_in(kernel)}):
        path = folder / ATTACHMENTS / id
        if not path.is_file():
            yield f"{ATTACHMENTS}/{id} is missing"
        elif sha256_of(path) != id:
            yield f"{ATTACHMENTS}/{id} has changed"


def _privacy(folder: Path) -> Iterator[str]:
    def is_shared(path: Path) -> bool:
        return path.exists() and bool(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO))

    if os.name == "posix" and is_shared(folder):
        for name in (DATABASE, log.SESSION_LOG, ATTACHMENTS):
            if is_shared(folder / name):
                yield f"other users may open {name}; run chmod go= on it"
