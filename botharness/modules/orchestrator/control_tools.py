"""The Orchestrator's tools for Assignments and for its Inbox."""

from collections.abc import Iterable

from ...errors import Refused, invalid
from ...kernel.calls import Recorded, handles
from ...kernel.effects import FileRead, LogRead
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...machines.admission import DEFER, Deferral
from ...machines.liveness import Liveness
from ...tools import (
    CreateAssignment,
    InboxDecide,
    InboxList,
    InboxRead,
    InspectAssignment,
    ListAssignments,
    ReadArtifact,
    SendAssignmentRequest,
    StopAssignment,
)
from ...tools.assignments import AssignmentInfo, Created, Requested, Stopped
from ...tools.inbox import Decided, Decision, InboxEntry
from ...values import ids
from ...values.cursors import Page
from ...values.items import RequestMode
from ...values.text import TextPage, checked_int, checked_offset, clip, page_of
from ..assignments.directory import Directory
from ..assignments.runtime import Assignments
from ..inbox.inbox import Inbox
from ..registry.grants import Grants
from ..registry.sessions import Sessions
from .caller import OrchestratorCaller

MAX_LOG_EVENTS = 50
_DECISIONS = {Decision.HANDLED: "handle", Decision.IGNORED: "ignore"}


class ControlTools(Module):
    """The handlers of those tools."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._assignments = kernel[Assignments]
        self._directory = kernel[Directory]
        self._inbox = kernel[Inbox]
        self._sessions = kernel[Sessions]
        self._grants = kernel[Grants]

    @handles(CreateAssignment)
    def create(self, caller: OrchestratorCaller, tool: CreateAssignment) -> Recorded:
        origin = caller.origin(tool.cause)
        self._inbox.chains.charge_request(origin.chain)
        intent, reused = self._assignments.create(caller.bot_id, caller.actor, tool, origin)
        return Recorded(Created(f"{ids.SESSION}{intent.session}", reused), intent.root, intent.id)

    @handles(SendAssignmentRequest)
    def request(self, caller: OrchestratorCaller, tool: SendAssignmentRequest) -> Recorded:
        ask = self._assignments.asks.get(ids.number(ids.EVENT, tool.answer_to))
        may_answer = ask and f"{ids.SESSION}{ask.session}" == tool.session_id and caller.may_answer(ask)
        scope = None if may_answer or caller.may_resume(tool.session_id) else caller.scope
        assignment = self._assignments.owned(caller.bot_id, scope, tool.session_id)
        if tool.answer_to is None:
            mode, origin = tool.mode or RequestMode.NEXT_TURN, caller.origin(tool.cause, assignment.id)
            intent = self._assignments.request(assignment, caller.actor, tool.text, mode, origin)
        elif tool.mode == RequestMode.CONTEXT_UPDATE:
            raise invalid("mode", "cannot be context-update for an answer, which must resume the Assignment")
        else:
            ask = self._assignments.ask_of(assignment, tool.answer_to)
            origin = caller.origin_of_answer(ask, tool.cause)
            intent = self._assignments.send_answer(ask, caller.actor, tool.text, origin)
        self._inbox.chains.charge_request(origin.chain)
        return Recorded(Requested(tool.session_id, f"{ids.EVENT}{intent.request}"), intent.root, intent.id)

    @handles(ListAssignments)
    def list_assignments(self, caller: OrchestratorCaller, tool: ListAssignments) -> Page[AssignmentInfo]:
        page = self._directory.page(caller.bot_id, caller.scope, tool)
        self._witness(caller, page.items)
        return page

    @handles(InspectAssignment)
    def inspect(self, caller: OrchestratorCaller, tool: InspectAssignment) -> LogRead:
        info = self._directory.info(self._assignments.owned(caller.bot_id, caller.scope, tool.session_id))
        before = None if tool.before is None else checked_offset(tool.before, "before")
        self._witness(caller, [info])
        return LogRead(info, before, checked_int("limit", tool.limit, 1, MAX_LOG_EVENTS))

    @handles(StopAssignment)
    def stop(self, caller: OrchestratorCaller, tool: StopAssignment) -> Recorded:
        assignment = self._assignments.owned(caller.bot_id, caller.scope, tool.session_id)
        assignment.fire("stop")
        return Recorded(Stopped(tool.session_id, Liveness(assignment.state)))

    @handles(ReadArtifact)
    def read_artifact(self, caller: OrchestratorCaller, tool: ReadArtifact) -> FileRead:
        report = self.events[caller.given(tool.id).event]
        if report.session is None or tool.path not in report.artifacts:
            listed = clip(", ".join(report.artifacts), 1000) or "none"
            raise Refused("not-found", f"{tool.id} has no artifact {clip(tool.path, 200)!r}. It lists: {listed}.")
        folder = self._grants.folder(self._sessions[report.session].workspace)
        return FileRead(folder, tool.path, checked_offset(tool.offset))

    @handles(InboxList)
    def list_inbox(self, caller: OrchestratorCaller, tool: InboxList) -> Page[InboxEntry]:
        return self._inbox.entries(caller.bot_id, caller.scope, tool.limit, tool.cursor)

    @handles(InboxRead)
    def read(self, caller: OrchestratorCaller, tool: InboxRead) -> TextPage:
        admission = caller.given(tool.id)
        page = page_of(self._inbox.text(admission), tool.offset)
        caller.orchestrator.read(admission)
        return page

    @handles(InboxDecide)
    def decide_item(self, caller: OrchestratorCaller, tool: InboxDecide) -> Decided:
        if tool.until and tool.decision != Decision.DEFERRED:
            raise invalid("until", "goes only with the decision deferred")
        admission = caller.given(tool.id)
        if tool.decision == Decision.DEFERRED:
            admission.fire(DEFER, Deferral(tool.until is not None, self._assignments.free_slots() > 0))
        else:
            admission.fire(_DECISIONS[tool.decision])
        return Decided(tool.id, admission.attention)

    def _witness(self, caller: OrchestratorCaller, shown: Iterable[AssignmentInfo]) -> None:
        sessions = [ids.number_in(info.session_id) for info in shown]
        self._assignments.witnesses.note_assignments(caller.orchestrator.id, sessions)
