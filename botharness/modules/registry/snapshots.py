"""What an engine is told of a Session with each delivery: what it was created with, and the tools that it has now."""

from ...engines.protocol import Delivery, Role, Snapshot, ToolCall
from ...errors import Refused
from ...kernel.calls import Handler
from ...kernel.effects import Deliver
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...values import ids
from .grants import Grants
from .memories import Memories
from .sessions import Session, Sessions


class Snapshots(Module):
    """The maker of each `Deliver` effect, and the judge of which tools a Session has."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._sessions = kernel[Sessions]
        self._grants = kernel[Grants]
        self._memories = kernel[Memories]

    def tools(self, session: Session) -> tuple[str, ...]:
        """The names of its tools. Those that it may lose come last, so that the others keep their place in a prompt."""
        groups = self.kernel.tool_groups[session.role].items()
        return sum([names for offered, names in groups if offered is None or offered(session)], ())

    def handler(self, session: Session, call: ToolCall) -> Handler:
        """What runs a call. Hiding a tool is not enough, so one outside the caller's scope is refused."""
        handler = None if call.subagent_id is not None else self.kernel.handlers[session.role].get(call.name)
        if handler is None or (handler.offered and not handler.offered(session)):
            allowed = ", ".join(self.tools(session)) if call.subagent_id is None else "no such tool"
            raise Refused("out-of-scope", f"You may not call {call.name}. You may call: {allowed}.")
        return handler

    def deliver(self, id: int, scope: int, delivery: Delivery) -> Deliver:
        session, own = self._sessions[id], self.kernel.own.tools
        tools = self.tools(session)
        persona, persona_from = self._memories.persona(session)
        snapshot = Snapshot(
            session_id=f"{ids.SESSION}{id}",
            bot=self.bots[session.bot].name,
            role=Role(session.role),
            tools=tools,
            scope=ids.public(ids.CONVERSATION, scope or None),
            instructions=session.instructions,
            persona=persona,
            model=session.model,
            purpose=self.events[session.purpose].text if session.purpose else None,
            workspace=self._grants[session.workspace] if session.workspace else None,
            dependencies=session.dependency_names,
            own_tools=tuple([spec for name, spec in own.items() if name in tools]),
        )
        return Deliver(snapshot, delivery, persona_from)
