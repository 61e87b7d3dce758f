"""The Host's command that forgets a person, and its work outside the database: logs, files and Memory."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from attrs import evolve

from ..engines.protocol import NO_FORGETTING, ForgetfulEngine
from ..errors import invalid
from ..kernel.kernel import APPLICATION, DATABASE
from ..memory import Memory, MemoryRepository
from ..modules.forgetting import Forgetting, Forgotten, Leftovers
from ..modules.messaging.attachments import ATTACHMENTS, sync_folder
from ..store.database import refusing
from ..store.scrubbing import scrub
from ..values.text import checked_name, checked_text
from .core import Core

_COPY = rf"{re.escape(DATABASE)}\..+-[0-9]+(-wal|-shm|-journal)?"
_ALWAYS = (
    "Backups of the profile, and whatever the application, its logs or its telemetry have stored.",
    "What chat providers and model providers have kept.",
    "Other people's own words about them, and what bots wrote in other people's work.",
)


class ForgetCommands(Core):
    """The part of `Host` that forgets people."""

    async def forget(self, sender: str, *, dry_run: bool = False, actor: str = APPLICATION) -> Forgotten:
        """Erase a person from the profile for good, and say what went and what is out of reach.

        `sender` is the id of their `Actor`: `"sam"`, or `"account:id"` for a provider's. A dry run only counts. If this
        is cut short, any later call finishes it.
        """
        sender, actor = checked_sender(sender), checked_name("actor", actor)
        if not isinstance(dry_run, bool):
            raise invalid("dry_run", "must be True or False")
        forgetting, engine = self._kernel[Forgetting], self._erasing.engine
        if dry_run:
            counts, leftovers = await self._query(forgetting.preview, sender)
            return await foresee(self.folder, counts, leftovers, self._memories.__getitem__, engine)
        async with self._erasing.lock:
            began = time.time()
            counts, leftovers = await self._command(actor, forgetting.begin_forget, actor, sender)
            if leftovers is None:
                return counts
            self.driver.rouse_listeners()
            await self._erasing.wiped()
            await self._command(actor, forgetting.remove_forgotten)
            unnamed = await self._query(forgetting.unnamed, leftovers.attachments)
            attachments, copies = await asyncio.to_thread(_remove_files, self.folder, unnamed, began)
            await _all_of(scrub(self._kernel.store, self.driver.writer), *([engine.scrub()] if engine else []))
            files = sum([await self._memories[repository].forget(name) for repository, name in leftovers.folders])
            await self._command(actor, forgetting.end_forget)
        return _reported(evolve(counts, attachments=attachments, memory_files=files, copies=copies), engine)


def checked_sender(sender: object) -> str:
    """An account's name and a provider's id may each be as long as a name."""
    if not (text := checked_text("sender", sender)).strip():
        raise invalid("sender", "must not be blank")
    return text


async def foresee(
    folder: Path,
    counts: Forgotten,
    leftovers: Leftovers | None,
    memory_of: Callable[[MemoryRepository], Memory],
    engine: ForgetfulEngine | None,
) -> Forgotten:
    """Complete a dry run's counts with what lies outside the database."""
    if leftovers is None:
        return counts
    files = sum([await memory_of(repository).forget(name, dry_run=True) for repository, name in leftovers.folders])
    attachments = sum((folder / ATTACHMENTS / id).exists() for id in leftovers.attachments)
    copies = tuple(path.name for path in _copies(folder))
    return _reported(evolve(counts, attachments=attachments, memory_files=files, copies=copies), engine)


def _reported(counts: Forgotten, engine: ForgetfulEngine | None) -> Forgotten:
    of_engine = () if not counts.sessions else engine.unreached if engine else (NO_FORGETTING,)
    return evolve(counts, unreached=(*_ALWAYS, *of_engine, *counts.unreached))


async def _all_of(*work: Awaitable[None]) -> None:
    """Let each come to its end, even if another fails."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


def _copies(folder: Path) -> list[Path]:
    """The database as it was before each migration."""
    return sorted(path for path in folder.glob(f"{DATABASE}.*") if re.fullmatch(_COPY, path.name))


def _remove_files(folder: Path, attachments: Iterable[str], began: float) -> tuple[int, tuple[str, ...]]:
    with refusing(folder):
        # One that was written just now is someone else's, whose message is yet to commit.
        paths = [folder / ATTACHMENTS / id for id in attachments]
        paths, copies = [path for path in paths if path.exists() and path.stat().st_mtime <= began], _copies(folder)
        for path in (*paths, *copies):
            path.unlink(missing_ok=True)
        for parent in {path.parent for path in (*paths, *copies)}:
            sync_folder(parent)
    return len(paths), tuple(path.name for path in copies)
