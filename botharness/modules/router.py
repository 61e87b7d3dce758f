"""The kernel's side of the engine seam: each event and call goes to the runtime of its Session's role."""

from collections.abc import Mapping

from ..engines.protocol import Delivery, EngineEvent, Finding, Role, SubagentChanged, TokensUsed, ToolCall
from ..errors import Refused
from ..kernel.effects import Cancel
from ..kernel.kernel import Kernel
from ..kernel.module import Module
from ..tools import parse_tool
from ..values.text import clip, well_formed
from .assignments.runtime import Assignments
from .inbox.refused_work import POSTPONING
from .orchestrator.runtime import Orchestrators
from .registry.sessions import Session, Sessions
from .registry.usage import Usage

Findings = Mapping[str, Finding]


class Router(Module):
    """The jobs that an engine, and the Host's dealings with it, give to the kernel."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._sessions = kernel[Sessions]
        self._usage = kernel[Usage]
        self._assignments = kernel[Assignments]
        self._orchestrators = kernel[Orchestrators]

    def unfinished(self) -> dict[str, tuple[str, ...]]:
        """The Sessions to bring to rest before `recover`, each with the delivery ids to look up."""
        return self._orchestrators.unfinished() | self._assignments.unfinished()

    def recover(self, findings: Mapping[str, Findings]) -> None:
        """Take what the engine says of all that `unfinished` named. It is the first event of every Host."""
        for session_id, found in findings.items():
            self.reconciled(session_id, found)
        for module in self.kernel.modules:
            module.on_restart()

    def feed(self, event: EngineEvent) -> None:
        session, runtime = self._find(event.session_id)
        if isinstance(event, TokensUsed):
            self._usage.add_tokens(session.id, runtime.root_of(session), event)
        elif isinstance(event, SubagentChanged):
            self._usage.note_subagent(session.id, event)
        else:
            runtime.feed(session, event)

    def call(self, call: ToolCall) -> object:
        """A tool's result, its `DeferredCall`, or its refusal."""
        session, runtime = self._find(call.session_id)
        try:
            tool = parse_tool(call.name, call.arguments, self.kernel.tools)
            return self.store.apply(runtime.call, session, call, tool)
        except Refused as refusal:
            self.audit(call.session_id, well_formed(clip(str(call.name), 80)), refusal.message, refusal.code)
            if refusal.code in POSTPONING and session.role == Role.ORCHESTRATOR:
                self._orchestrators.caller(session, tool).postpone(refusal.code)
            return refusal

    def ensure_running(self, session_id: str, turn_id: str) -> None:
        session, runtime = self._find(session_id)
        runtime.ensure_running(session, turn_id)

    def boundary(self, session_id: str, turn_id: str) -> Delivery | int | None:
        """An Orchestrator's steer, if any; or the id up to which an Assignment's intents must be sent first."""
        session, runtime = self._find(session_id)
        return runtime.boundary(session, turn_id)

    def has_unsent(self, session_id: str, up_to: int) -> bool:
        return (self._assignments.next_intent(self._sessions.named(session_id).id) or up_to + 1) <= up_to

    def refused(self, session_id: str, delivery_id: str, reason: str) -> None:
        """Take the engine's proof that it did not accept a delivery."""
        session, runtime = self._find(session_id)
        runtime.refused(session, delivery_id, well_formed(clip(reason, 500)))

    def reconciled(self, session_id: str, findings: Findings) -> None:
        """Take what was looked up after a break, once the Session had been brought to rest."""
        session, runtime = self._find(session_id)
        runtime.reconcile(session, findings)

    def cancelled(self, cancel: Cancel) -> None:
        session, runtime = self._find(cancel.session_id)
        runtime.cancelled(session, cancel.turn_id)

    def _find(self, session_id: str) -> tuple[Session, Assignments | Orchestrators]:
        session = self._sessions.named(session_id)
        return session, self._assignments if session.role == Role.ASSIGNMENT else self._orchestrators
