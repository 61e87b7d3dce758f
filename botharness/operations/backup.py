"""Backup and restore. A backup is a folder: a paused copy of the profile, and a manifest of its files.

The original may go on after the copy is taken. So the copy is fenced from the start: it is paused,
it never gives an id that the original had used, and it asks a Human before any send for older work.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from attrs import frozen
from cattrs import BaseValidationError

from ..engines.local import log
from ..errors import Refused
from ..kernel.kernel import APPLICATION, DATABASE
from ..modules.messaging.attachments import ATTACHMENTS, sync_folder
from ..profile import FORMAT, open_kernel
from ..store.database import Database, create_private, refusing
from ..store.lease import LOCK, Lease
from ..values.text import checked_name, checked_path, clip
from ..values.wire import converter, to_json
from .access import Folder, existing, reading
from .files import MANIFEST, MAX_PROBLEMS, make_private, sha256_of
from .histories import HISTORIES, NAME_PATTERN, copy_histories

_DRAFT = f"{DATABASE}.partial"
"""The database takes its name last, so that a copy which was cut short is never taken for a profile."""
_FILE = re.compile(rf"{re.escape(DATABASE)}|{re.escape(log.SESSION_LOG)}|{ATTACHMENTS}/[0-9a-f]{{64}}|{NAME_PATTERN}")
_FORMATS = {_DRAFT: FORMAT, log.SESSION_LOG: log.FORMAT}


@frozen(kw_only=True)
class Manifest:
    """The list of a backup's files.

    `files` gives each file's SHA-256. `missing` names the attachments that the original no longer had whole.
    """

    profile_id: str
    taken_at: float
    files: dict[str, str]
    missing: tuple[str, ...]


def backup(folder: Folder, destination: Folder) -> Manifest:
    """Copy a profile, also while a Host works on it, to a folder that is new or empty. It blocks."""
    source, destination = existing(folder), checked_path("destination", destination)
    if destination.resolve().is_relative_to(source.resolve()):
        raise Refused("inside-profile", f"{destination} is inside the profile. Keep a backup somewhere else.")
    with _filling(destination) as target:
        taken_at = time.time()
        files = {name: sha256_of(target / name) for name in _copy_snapshots(source, target)}
        with reading(source) as kernel:
            last_id = kernel.highest_id()
        with closing((copy := open_kernel(target / _DRAFT, time.time)).store) as store:
            with store.connection:
                copy.fence_copy(last_id)
            profile_id, attachments = store.setting("profile_id"), sorted({id for id, _ in copy.events.attachments()})
        _check_databases(target, "The profile")
        files[DATABASE] = sha256_of(target / _DRAFT)
        if (target / log.SESSION_LOG).exists():
            files[log.SESSION_LOG] = sha256_of(target / log.SESSION_LOG)
        missing = []
        for id in attachments:
            name = f"{ATTACHMENTS}/{id}"
            if _copy(source / name, target, name, id):
                files[name] = id
            else:
                missing.append(id)
        manifest = Manifest(profile_id=profile_id, taken_at=taken_at, files=files, missing=tuple(missing))
        create_private(target / MANIFEST)
        with (target / MANIFEST).open("w", encoding="utf-8") as file:
            json.dump(to_json(manifest), file, indent=2)
            file.flush()
            os.fsync(file.fileno())
    return manifest


def restore(source: Folder, folder: Folder, *, actor: str = APPLICATION) -> Manifest:
    """Verify a backup, and make a paused profile of it in a folder that is new or empty. It blocks."""
    actor, origin = checked_name("actor", actor), checked_path("source", source).absolute()
    manifest = _manifest(origin)
    with _filling(checked_path("profile", folder)) as target:
        for name, digest in manifest.files.items():
            if not _copy(origin / name, target, _DRAFT if name == DATABASE else name, digest):
                message = f"{origin / name} is missing, or has changed since the backup was taken. Use another backup."
                raise Refused("backup-damaged", message)
        with closing((copy := open_kernel(target / _DRAFT, time.time)).store):
            copy.journal.audit(actor, "restore", clip(ascii(str(origin)), 500))
        for unmigrated in target.glob(f"{_DRAFT}.generation-*"):
            unmigrated.unlink()  # The backup is that copy.
        _check_databases(target, "The backup")
    return manifest


def _copy_snapshots(source: Path, target: Path) -> list[str]:
    """Copy both databases and the histories, and return the names of the histories.

    Both snapshots begin before either long copy. Otherwise the Session log would run on, or be pruned, for as long
    as the first copy takes. Its snapshot begins last: a crash too can leave it ahead, so recovery expects that.
    """
    with ExitStack() as stack:
        databases: dict[str, Database] = {}

        def hold(name: str, database: Database) -> None:
            database.begin_snapshot()
            databases[name] = database

        hold(_DRAFT, stack.enter_context(reading(source)).store)
        histories = list(copy_histories(source, target))
        if (source / log.SESSION_LOG).exists():
            sessions = stack.enter_context(closing(Database(source / log.SESSION_LOG, log.FORMAT, readonly=True)))
            stack.enter_context(sessions.connection)
            hold(log.SESSION_LOG, sessions)
        for name, database in databases.items():
            database.copy_to(target / name)
        return histories


def _manifest(origin: Path) -> Manifest:
    with refusing(origin):
        if not (origin / MANIFEST).is_file():
            raise Refused("not-a-backup", f"{origin} has no {MANIFEST}. Name a folder that `botharness backup` made.")
        content = (origin / MANIFEST).read_bytes()
    try:
        manifest = converter.structure(json.loads(content), Manifest)
        if DATABASE in manifest.files and all(map(_FILE.fullmatch, manifest.files)):
            return manifest
    except (ValueError, TypeError, KeyError, AttributeError, BaseValidationError):
        pass
    raise Refused("backup-damaged", f"{origin / MANIFEST} is not a backup's manifest. Use another backup.")


@contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """An empty, private folder for a copy. If the block fails, what it wrote is removed."""
    target = folder.absolute()

    def require_empty(*but: str) -> None:
        if not target.is_dir() or set(os.listdir(target)) - set(but):
            message = f"{target} is not an empty folder, and nothing is overwritten. Name a new one."
            raise Refused("destination-exists", message)

    with refusing(target):
        if not (is_new := not os.path.lexists(target)):
            require_empty()
        # The lease keeps out a Host, and another copy, for as long as the folder is being filled.
        with closing(Lease(target)):
            require_empty(LOCK)
            try:
                yield target
                for each, _, _ in os.walk(target):
                    sync_folder(Path(each))
            except BaseException:
                for name in (ATTACHMENTS, HISTORIES):
                    shutil.rmtree(target / name, ignore_errors=True)
                with suppress(OSError):
                    for pattern in (f"{_DRAFT}*", f"{log.SESSION_LOG}*", MANIFEST, LOCK):
                        for path in target.glob(pattern):
                            path.unlink()
                    if is_new:
                        target.rmdir()
                raise
            (target / _DRAFT).rename(target / DATABASE)
        sync_folder(target)
        sync_folder(target.parent)


def _copy(source: Path, folder: Path, name: str, digest: str) -> bool:
    """Copy a file durably. False, and no copy, if it is not there or has another digest."""
    if not source.is_file():
        return False
    make_private(folder, name)
    target = folder / name
    with source.open("rb") as original, target.open("wb") as copy:
        shutil.copyfileobj(original, copy, 1 << 20)
        copy.flush()
        os.fsync(copy.fileno())
    if not (same := sha256_of(target) == digest):
        target.unlink()
    return same


def _check_databases(folder: Path, what: str) -> None:
    for name, format in _FORMATS.items():
        if (folder / name).exists():
            # Opened for writing, so that closing it leaves one whole file and no WAL.
            with closing(Database(folder / name, format)) as database:
                if damage := database.damage(MAX_PROBLEMS):
                    message = f"{what} is damaged ({clip(damage[0], 200)}), so no copy was made. Use an earlier backup."
                    raise Refused("profile-damaged", message)
