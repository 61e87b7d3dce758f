"""What an engine is told of a Session with each delivery: what it was created with, and the tools that it has now."""

from typing import Any, Protocol

from ...engines.protocol import Delivery, Role, Snapshot
from ...errors import Refused
from ...kernel.effects import Deliver
from ...kernel.events import Events
from ...store.caches import Remembered
from ...store.store import Store
from ...tools import Tool
from ...values import ids
from .bots import Bots
from .grants import Grants
from .memories import Memories
from .sessions import Session, Sessions


class OptionalTools(Protocol):
    """Tools that only some Sessions have."""

    def tools(self, session: Session) -> tuple[str, ...]: ...

    def call(self, session: Session, tool: Any, causes: list[int]) -> object: ...


class Snapshots:
    def __init__(
        self, store: Store, bots: Bots, sessions: Sessions, grants: Grants, memories: Memories, events: Events
    ) -> None:
        self.role_tools: dict[str, tuple[str, ...]] = {}
        self.optional: list[OptionalTools] = [memories]
        self._bots = bots
        self._sessions = sessions
        self._grants = grants
        self._memories = memories
        self._events = events
        self._tools = Remembered(store, self._list_tools)
        """By Session, and whether its bot has Memory."""

    def tools(self, session: Session) -> tuple[str, ...]:
        return self._tools[session.id, self._memories.of_bot(session.bot) is not None]

    def check_scope(self, session: Session, subagent_id: str | None, tool: Tool[Any]) -> None:
        """Hiding a tool is not enough: a call outside the caller's scope is refused. A subagent has none."""
        allowed = self.tools(session) if subagent_id is None else ()
        if tool.tool_name not in allowed:
            message = f"You may not call {tool.tool_name}. You may call: {', '.join(allowed) or 'no such tool'}."
            raise Refused("out-of-scope", message)

    def call_optional(self, session: Session, tool: Tool[Any], causes: list[int]) -> object:
        owner = next(optional for optional in self.optional if tool.tool_name in optional.tools(session))
        return owner.call(session, tool, causes)

    def deliver(self, id: int, delivery: Delivery) -> Deliver:
        session = self._sessions[id]
        persona, persona_from = self._memories.persona(session)
        snapshot = Snapshot(
            session_id=f"{ids.SESSION}{id}",
            bot=self._bots[session.bot].name,
            role=Role(session.role),
            tools=self.tools(session),
            instructions=session.instructions,
            persona=persona,
            model=session.model,
            purpose=self._events[session.purpose].text if session.purpose else None,
            workspace=self._grants[session.workspace] if session.workspace else None,
            dependencies=session.dependency_names,
        )
        return Deliver(snapshot, delivery, persona_from)

    def _list_tools(self, key: tuple[int, bool]) -> tuple[str, ...]:
        session = self._sessions[key[0]]
        return sum([optional.tools(session) for optional in self.optional], self.role_tools[session.role])
