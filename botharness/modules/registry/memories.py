"""Which Memory Repository each bot has, who may use it, and the persona that each Session froze from it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...engines.protocol import Role
from ...errors import Refused
from ...kernel.bots import Bot
from ...kernel.calls import Handler, ToolCaller
from ...kernel.effects import MemoryUse
from ...kernel.erasure import Erasure
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.retention import Doomed
from ...memory import Caller, MemoryAccess, MemoryRepository
from ...store.store import Cache
from ...tools import Tool
from ...tools.memory import MUTATIONS, QUERIES, Mutation
from ...values import ids
from ...values.items import Actor, ActorKind
from .scopes import Scopes
from .sessions import Session

SCHEMA = """
CREATE TABLE memories (bot INTEGER PRIMARY KEY, repository TEXT NOT NULL, folder TEXT NOT NULL) STRICT;
CREATE TABLE personas (session INTEGER PRIMARY KEY, text TEXT) STRICT;
"""


class Memories(Module):
    """The tables of attached Memories and frozen personas, and the handler of Memory's tools."""

    schema = SCHEMA

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._scopes = kernel[Scopes]
        self._of_bot = Cache(self.store, "SELECT repository, folder FROM memories WHERE bot = ?", _repository)

    def handlers(self) -> Iterator[Handler]:
        for tools, offered in ((QUERIES, self._may_read), (MUTATIONS, self._may_write)):
            yield from (Handler(tool, role, self._call, offered, replays=False) for role in Role for tool in tools)

    def bot_removed(self, actor: str, bot: Bot) -> None:
        self._detach(actor, bot)

    def prune(self, doomed: Doomed) -> None:
        doomed.delete("personas", "session", doomed.sessions)

    def plan_forget(self, erasure: Erasure) -> None:
        if erasure.events or erasure.conversations or erasure.witnesses:
            for folder in sorted(repository.folder for repository in self.all()):
                erasure.unreached.append(f"The Git history of {folder}, its common files, and those of groups.")

    def attach(self, actor: str, name: str, repository: MemoryRepository) -> None:
        bot = self.bots.named(name).id
        attached = self.of_bot(bot)
        if attached and attached.id != repository.id:
            raise already_attached(name, attached)
        if attached != repository:
            self.store.all(
                "INSERT OR REPLACE INTO memories (bot, repository, folder) VALUES (?,?,?)",
                (bot, repository.id, str(repository.folder)),
            )
            self.audit(actor, "attach_memory", f"{name}: {repository.folder}")

    def detach(self, actor: str, name: str) -> None:
        self._detach(actor, self.bots.named(name))

    def of_bot(self, bot: int) -> MemoryRepository | None:
        return self._of_bot[bot]

    def required(self, bot: int) -> MemoryRepository:
        if repository := self.of_bot(bot):
            return repository
        raise Refused("memory-not-attached", f"{self.bots[bot].name!r} has no Memory. Go on without it.")

    def all(self) -> set[MemoryRepository]:
        return {self.required(bot) for (bot,) in self.store.all("SELECT bot FROM memories")}

    def folder_name(self, scope: int) -> str:
        """What a Memory calls a scope. It names the profile too, as a repository may go on to serve another."""
        return f"{self.store.setting('profile_id')[:8]}-{ids.CONVERSATION}{scope}" if scope else ""

    def persona(self, session: Session) -> tuple[str | None, MemoryRepository | None]:
        """The Session's frozen persona; or, if it is yet to be frozen, where to read it from."""
        if not session.has_persona:
            return None, None
        for (text,) in self.store.all("SELECT text FROM personas WHERE session = ?", (session.id,)):
            return text, None
        if repository := self.of_bot(session.bot):
            return None, repository
        return self.freeze_persona(session.id, None), None

    def freeze_persona(self, session: int, text: str | None) -> str | None:
        """The first text stands. It is returned, whichever it was."""
        self.store.all("INSERT OR IGNORE INTO personas (session, text) VALUES (?, ?)", (session, text))
        frozen: str | None = self.store.value("SELECT text FROM personas WHERE session = ?", (session,))
        return frozen

    def _detach(self, actor: str, bot: Bot) -> None:
        if self.store.writes("DELETE FROM memories WHERE bot = ?", (bot.id,)):
            self.audit(actor, "detach_memory", bot.name)

    def _may_read(self, session: Session) -> bool:
        return self._of_bot[session.bot] is not None and _access(session) is not None

    def _may_write(self, session: Session) -> bool:
        return self._of_bot[session.bot] is not None and _access(session) == MemoryAccess.READ_WRITE

    def _call(self, caller: ToolCaller, tool: Tool[Any]) -> MemoryUse:
        """Authorize a call. The Memory Service does so again, after its listeners have had their say."""
        session: Session = caller.session
        actor = Actor(f"{ids.SESSION}{session.id}", ActorKind.ASSIGNMENT)
        if session.role == Role.ORCHESTRATOR:
            actor = Actor(caller.bot, ActorKind.BOT)
        cause = ",".join(f"{ids.EVENT}{id}" for id in caller.causes()[:10])
        # Git cannot commit with the ledger, so a mutation is recorded first, under a key that Git then honours.
        key = caller.replay_key() if isinstance(tool, Mutation) else None
        conversation = None if self._scopes.is_shared(session.bot) else self.folder_name(caller.scope)
        by = Caller(actor, access=_access(session), cause=cause, key=key, conversation=conversation)
        return MemoryUse(self.required(session.bot), tool, by)


def _repository(rows: list[Any]) -> MemoryRepository | None:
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
