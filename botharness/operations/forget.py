"""Forgetting a person from outside the application: counting what would go, and wiping logs where no engine runs."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from ..engines.local import log
from ..engines.local.histories import remove_histories
from ..host.forget_commands import checked_sender, foresee
from ..memory import Memory, MemoryRepository
from ..modules.forgetting import Forgetting, Forgotten
from ..store.scrubbing import scrub
from ..store.writer import Writer
from .access import Folder, existing, reading


class StoredLogs:
    """The logs and histories that the built-in engines leave in a profile, as a `ForgetfulEngine`."""

    unreached = ("The Sessions' history outside the profile, if they ran on Temporal or an engine of your own.",)

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def forget(self, session_ids: Collection[str], spared: Collection[str]) -> None:
        await asyncio.to_thread(remove_histories, self._folder, set(session_ids))
        if (self._folder / log.SESSION_LOG).exists():
            async with self._opened() as (file, writer):
                await writer.run(file.wipe, session_ids, spared)

    async def scrub(self) -> None:
        if (self._folder / log.SESSION_LOG).exists():
            async with self._opened() as (file, writer):
                await scrub(file, writer)

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[tuple[log.LogFile, Writer]]:
        writer = Writer(file := log.LogFile(self._folder))
        try:
            yield file, writer
        finally:
            await writer.close()


async def dry_run(folder: Folder, sender: str) -> Forgotten:
    """Count what `host.forget` would remove. It only reads the profile, so it works beside any Host."""
    from ..memory.git import GitProvider

    path = existing(folder)
    with reading(path) as kernel:
        counts, leftovers = kernel[Forgetting].preview(checked_sender(sender))
    async with AsyncExitStack() as stack:

        def memory_of(repository: MemoryRepository) -> Memory:
            stack.push_async_callback((memory := Memory(GitProvider(repository))).close)
            return memory

        return await foresee(path, counts, leftovers, memory_of, StoredLogs(path))
