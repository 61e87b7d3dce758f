"""Which Memory Repository each bot has, who may use it, and the persona that each Session froze from it."""

from pathlib import Path
from typing import Any

from ...engines.protocol import Role
from ...errors import Refused
from ...kernel.effects import UseMemory
from ...memory import Caller, MemoryAccess, MemoryRepository, tools_for
from ...store.caches import Remembered
from ...store.store import Store
from ...tools import Tool
from ...values import ids
from ...values.items import Actor, ActorKind
from .bots import Bots
from .sessions import Session

SCHEMA = """
CREATE TABLE memories (bot INTEGER PRIMARY KEY, repository TEXT NOT NULL, folder TEXT NOT NULL) STRICT;
CREATE TABLE personas (session INTEGER PRIMARY KEY, text TEXT) STRICT;
"""


class Memories:
    def __init__(self, store: Store, bots: Bots) -> None:
        self._store = store
        self._bots = bots
        self._of_bot = Remembered(store, self._read)

    def attach(self, actor: str, name: str, repository: MemoryRepository) -> None:
        bot = self._bots.named(name).id
        attached = self.of_bot(bot)
        if attached and attached.id != repository.id:
            raise already_attached(name, attached)
        if attached != repository:
            self._store.all(
                "INSERT OR REPLACE INTO memories VALUES (?,?,?)", (bot, repository.id, str(repository.folder))
            )
            self._of_bot.pop(bot, None)
            self._store.audit(actor, "attach_memory", f"{name}: {repository.folder}")

    def detach(self, actor: str, name: str) -> None:
        bot = self._bots.named(name).id
        if self._store.all("DELETE FROM memories WHERE bot = ? RETURNING 1", (bot,)):
            self._of_bot.pop(bot, None)
            self._store.audit(actor, "detach_memory", name)

    def of_bot(self, bot: int) -> MemoryRepository | None:
        return self._of_bot[bot]

    def required(self, bot: int) -> MemoryRepository:
        if repository := self.of_bot(bot):
            return repository
        raise Refused("memory-not-attached", f"{self._bots[bot].name!r} has no Memory. Go on without it.")

    def all(self) -> set[MemoryRepository]:
        return {self.required(bot) for (bot,) in self._store.all("SELECT bot FROM memories")}

    def tools(self, session: Session) -> tuple[str, ...]:
        access = _access(session) if self.of_bot(session.bot) else None
        return tuple([tool.tool_name for tool in tools_for(access)])

    def call(self, session: Session, tool: Tool[Any], causes: list[int]) -> UseMemory:
        """The Memory Service authorizes the call again, after its listeners have had their say."""
        actor = Actor(f"{ids.SESSION}{session.id}", ActorKind.ASSIGNMENT)
        if session.role == Role.ORCHESTRATOR:
            actor = Actor(self._bots[session.bot].name, ActorKind.BOT)
        caller = Caller(actor, access=_access(session), cause=",".join(f"{ids.EVENT}{id}" for id in causes[:10]))
        return UseMemory(self.required(session.bot), tool, caller)

    def persona(self, session: Session) -> tuple[str | None, MemoryRepository | None]:
        """The Session's frozen persona; or, if it is yet to be frozen, where to read it from."""
        if not session.has_persona:
            return None, None
        for (text,) in self._store.all("SELECT text FROM personas WHERE session = ?", (session.id,)):
            return text, None
        if repository := self.of_bot(session.bot):
            return None, repository
        return self.freeze_persona(session.id, None), None

    def freeze_persona(self, session: int, text: str | None) -> str | None:
        """The first text stands. It is returned, whichever it was."""
        self._store.all("INSERT OR IGNORE INTO personas VALUES (?, ?)", (session, text))
        frozen: str | None = self._store.value("SELECT text FROM personas WHERE session = ?", (session,))
        return frozen

    def _read(self, bot: int) -> MemoryRepository | None:
        rows = self._store.all("SELECT repository, folder FROM memories WHERE bot = ?", (bot,))
        return MemoryRepository(id=rows[0][0], folder=Path(rows[0][1])) if rows else None


def already_attached(bot: str, attached: MemoryRepository) -> Refused:
    return Refused(
        "memory-attached",
        f"{bot!r} already has a Memory, last seen in {attached.folder}, and this is not it. Detach that first.",
    )


def _access(session: Session) -> MemoryAccess | None:
    if session.role == Role.ORCHESTRATOR:
        return MemoryAccess.READ_WRITE
    return MemoryAccess(session.memory) if session.memory else None
