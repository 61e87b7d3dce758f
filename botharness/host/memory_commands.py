"""The Host's commands for Memory."""

import os

from ..kernel.kernel import APPLICATION
from ..memory import Memory
from ..modules.registry.memories import Memories, already_attached
from ..values.text import checked_name, checked_path, checked_text
from .core import Core


class MemoryCommands(Core):
    """The part of `Host` for Memory."""

    async def attach_memory(
        self, bot: str, folder: str | os.PathLike[str], *, persona: str | None = None, actor: str = APPLICATION
    ) -> Memory:
        """Give a bot the Memory Repository in `folder`, which is created or adopted. It stays attached.

        `persona` becomes `persona.md` if there is none. A Session that already exists keeps the persona
        that it has, so call `renew_orchestrator` for a new one to reach the Orchestrator.
        """
        from ..memory.git import create_or_adopt

        bot, actor = checked_name("bot", bot), checked_name("actor", actor)
        persona = None if persona is None else checked_text("persona", persona)
        path, kernel = checked_path("folder", folder).resolve(), self._kernel
        # Refuse before anything is made on disk. A checkout may be the same Memory, moved.
        attached = await self._query(lambda: kernel[Memories].of_bot(kernel.bots.named(bot).id))
        if attached and not ((path / ".git").exists() and (path == attached.folder or not attached.folder.exists())):
            raise already_attached(bot, attached)
        memory = self._memories[await create_or_adopt(path)]
        if attached and attached.id != memory.repository.id:
            raise already_attached(bot, attached)
        if persona is not None:
            await memory.ensure_persona(persona)
        await self._command(actor, self._kernel[Memories].attach, actor, bot, memory.repository)
        return memory

    async def detach_memory(self, bot: str, *, actor: str = APPLICATION) -> None:
        """Take a bot's Memory away, from its next call on. Nothing is deleted."""
        actor = checked_name("actor", actor)
        await self._command(actor, self._kernel[Memories].detach, actor, checked_name("bot", bot))

    async def memory(self, bot: str) -> Memory:
        """The bot's Memory, for the application to read, write and listen to."""
        bot, kernel = checked_name("bot", bot), self._kernel
        return self._memories[await self._query(lambda: kernel[Memories].required(kernel.bots.named(bot).id))]
