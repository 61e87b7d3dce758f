"""The Host's commands and queries for Assignments, their asks, and repairs."""

from typing import Any

from ..errors import invalid
from ..kernel.kernel import APPLICATION
from ..kernel.repairs import Repair
from ..modules.assignments.directory import Directory
from ..modules.assignments.runtime import Assignments
from ..modules.registry.usage import Tokens, Usage
from ..tools import TOOLS, ListAssignments, parse_tool
from ..tools.assignments import AssignmentInfo
from ..values import ids
from ..values.cursors import Page
from ..values.items import Ask
from ..values.text import checked_name, checked_text
from .core import Core, human


class AssignmentCommands(Core):
    """The part of `Host` for Assignments, asks and repairs."""

    async def assignments(
        self,
        bot: str,
        *,
        history: bool = False,
        limit: int = 50,
        cursor: str | None = None,
        liveness: str | None = None,
        continuity_key: str | None = None,
        order: str | None = None,
    ) -> Page[AssignmentInfo]:
        """A page of a bot's Assignment Directory. `history` includes the finished and the stopped."""
        filters = {"history": history, "liveness": liveness, "continuity_key": continuity_key, "order": order}
        query: Any = parse_tool(ListAssignments.tool_name, {**filters, "limit": limit, "cursor": cursor}, TOOLS)
        bot, kernel = checked_name("bot", bot), self._kernel
        return await self._query(lambda: kernel[Directory].page(kernel.bots.named(bot).id, None, query))

    async def stop_assignment(
        self, *names: str, bot: str | None = None, session_id: str | None = None, actor: str = APPLICATION
    ) -> None:
        """Stop an Assignment for good, given its Session id alone or after its bot. Returns once that is recorded."""
        given = [name for name in (bot, *names, session_id) if name is not None]
        if len(given) not in (1, 2):
            raise invalid("session_id", "must be given, with at most a bot beside it")
        owner, actor = checked_name("bot", given[0]) if given[1:] else None, checked_name("actor", actor)
        await self._command(
            actor, self._kernel[Assignments].stop_assignment, actor, owner, checked_name("session_id", given[-1])
        )

    async def open_asks(self, bot: str | None = None) -> list[Ask]:
        """The asks that can be answered now, oldest first: one bot's, or every bot's."""
        name, kernel = None if bot is None else checked_name("bot", bot), self._kernel
        return await self._query(lambda: kernel[Directory].open_asks(kernel.bots.named(name).id if name else None))

    async def answer(self, ask_id: str, text: str, *, sender: str) -> str:
        """Answer an ask as a Human, and return the request's id. The ask is settled when the engine accepts it."""
        ask_id, text, who = checked_name("ask_id", ask_id), checked_text("text", text), human("sender", sender)
        return await self._command(who.id, self._kernel[Assignments].answer, who, ask_id, text)

    async def repairs(self) -> list[Repair]:
        """All that waits for a Human's decision, oldest first."""
        return await self._query(self._kernel.repairs)

    async def retry_repair(self, repair_id: str, *, actor: str = APPLICATION) -> None:
        """Try again, once. A failed answer is sent with the latest Human response to its ask, if there is one."""
        who = human("actor", actor)
        await self._command(who.id, self._kernel.decide, who.id, checked_name("repair_id", repair_id), "retry")

    async def dismiss_repair(self, repair_id: str, *, actor: str = APPLICATION) -> None:
        """Give up on it. An ask stays open."""
        who = human("actor", actor)
        await self._command(who.id, self._kernel.decide, who.id, checked_name("repair_id", repair_id), "dismiss")

    async def tokens(self, id: str) -> Tokens:
        """The tokens used by a Session, or for all the work that a root message began."""
        if session := ids.number(ids.SESSION, id):
            return await self._query(self._kernel[Usage].of_session, session)
        if root := ids.number(ids.EVENT, id):
            return await self._query(self._kernel[Usage].of_root, root)
        raise invalid("id", "must be the id of a Session or of a message")
