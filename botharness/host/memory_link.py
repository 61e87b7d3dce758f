"""The Memory Repositories that a Host has open. Git work runs on their own threads, outside any transaction."""

import asyncio
import logging
from collections.abc import Callable

from attrs import evolve

from ..engines.protocol import NotAccepted, Snapshot
from ..errors import Refused
from ..kernel.effects import Deliver, MemoryUse
from ..memory import Memory, MemoryRepository
from ..modules.registry.memories import Memories
from ..values import ids
from .effect_runner import EffectRunner

logger = logging.getLogger("botharness.host")


class MemoryLink:
    """The open `Memory` of each repository, made on first use."""

    def __init__(self, runner: EffectRunner, prepare: Callable[[Memory], object] | None) -> None:
        self._runner = runner
        self._prepare = prepare
        self._open: dict[MemoryRepository, Memory] = {}

    def __getitem__(self, repository: MemoryRepository) -> Memory:
        if repository not in self._open:
            from ..memory.git import GitProvider

            memory = Memory(GitProvider(repository))
            if self._prepare:
                self._prepare(memory)
            self._open[repository] = memory
        return self._open[repository]

    async def recover(self) -> None:
        """Finish or forget any write that a crash cut off, since its lock would block a Human's git."""
        for repository in await self._runner.writer.run(self._runner.kernel[Memories].all):
            try:
                await self[repository].recover()
            except Refused as refusal:
                logger.warning("The Memory in %s cannot be used: %s", repository.folder, refusal)

    async def use(self, call: MemoryUse) -> object:
        return await self[call.repository].call(call.tool, call.caller)

    async def with_persona(self, effect: Deliver) -> Snapshot:
        """The Session's snapshot. Before its first delivery, this reads its persona and freezes it."""
        if effect.persona_from is None:
            return effect.session
        try:
            text, session = (
                await self[effect.persona_from].persona(),
                ids.number(ids.SESSION, effect.session.session_id),
            )
            frozen = await self._runner.writer.run(self._runner.kernel[Memories].freeze_persona, session, text)
        except Refused as refusal:
            raise NotAccepted(f"the persona could not be read: {refusal.message}") from refusal
        return evolve(effect.session, persona=frozen)

    async def close(self) -> None:
        await asyncio.gather(*(memory.close() for memory in self._open.values()))
