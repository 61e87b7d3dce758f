"""The Orchestrator's tools for Assignments and for its Inbox."""

from typing import Any

from ...errors import Refused, invalid
from ...kernel.effects import ReadFile, ReadLog
from ...machines.admission import Attention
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
    Tool,
)
from ...tools.assignments import AssignmentInfo, Created, Requested, Stopped
from ...tools.inbox import Decided, Decision, InboxEntry
from ...values import ids
from ...values.cursors import Page
from ...values.items import RequestMode
from ...values.text import TextPage, checked_int, checked_offset, clip, page_of
from ..assignments.directory import Directory
from ..assignments.runtime import Assignments
from ..inbox.admission import Deferral
from ..inbox.inbox import Inbox
from .calls import Caller, Change, Handler

MAX_LOG_EVENTS = 50
_DECISIONS = {Decision.HANDLED: "handle", Decision.IGNORED: "ignore", Decision.DEFERRED: "defer"}


class Control:
    def __init__(self, assignments: Assignments, directory: Directory, inbox: Inbox) -> None:
        self._assignments = assignments
        self._events = assignments.events
        self._directory = directory
        self._inbox = inbox
        self._sessions = assignments.registry.sessions
        self._grants = assignments.registry.grants
        self.handlers: dict[type[Tool[Any]], Handler] = {
            CreateAssignment: self.create,
            SendAssignmentRequest: self.request,
            ListAssignments: self.list_assignments,
            InspectAssignment: self.inspect,
            StopAssignment: self.stop,
            ReadArtifact: self.read_artifact,
            InboxList: self.list_inbox,
            InboxRead: self.read,
            InboxDecide: self.decide,
        }

    def create(self, caller: Caller, tool: CreateAssignment) -> Change:
        origin = caller.origin(tool.cause)
        self._inbox.chains.charge_request(origin.chain)
        intent, reused = self._assignments.create(caller.bot, caller.actor, tool, origin)
        return Change(Created(f"{ids.SESSION}{intent.session}", reused), intent.root, intent.id)

    def request(self, caller: Caller, tool: SendAssignmentRequest) -> Change:
        assignment = self._assignments.owned(caller.bot, tool.session_id)
        if tool.answer_to is None:
            mode, origin = tool.mode or RequestMode.NEXT_TURN, caller.origin(tool.cause, assignment.id)
            intent = self._assignments.request(assignment, caller.actor, tool.text, mode, origin)
        elif tool.mode == RequestMode.CONTEXT_UPDATE:
            raise invalid("mode", "cannot be context-update for an answer, which must resume the Assignment")
        else:
            ask, origin = (
                self._assignments.ask_of(assignment, tool.answer_to),
                caller.origin(tool.cause or tool.answer_to),
            )
            intent = self._assignments.answer(ask, caller.actor, tool.text, origin)
        self._inbox.chains.charge_request(origin.chain)
        return Change(Requested(tool.session_id, f"{ids.EVENT}{intent.request}"), intent.root, intent.id)

    def stop(self, caller: Caller, tool: StopAssignment) -> Change:
        assignment = self._assignments.owned(caller.bot, tool.session_id)
        assignment.fire("stop")
        return Change(Stopped(tool.session_id, Liveness(assignment.state)))

    def list_assignments(self, caller: Caller, tool: ListAssignments) -> Page[AssignmentInfo]:
        return self._directory.page(caller.bot, tool)

    def inspect(self, caller: Caller, tool: InspectAssignment) -> ReadLog:
        info = self._directory.info(self._assignments.owned(caller.bot, tool.session_id))
        before = None if tool.before is None else checked_offset(tool.before, "before")
        return ReadLog(info, before, checked_int("limit", tool.limit, 1, MAX_LOG_EVENTS))

    def read_artifact(self, caller: Caller, tool: ReadArtifact) -> ReadFile:
        report = self._events[caller.given(tool.id).event]
        if report.session is None or tool.path not in report.artifacts:
            listed = clip(", ".join(report.artifacts), 1000) or "none"
            raise Refused("not-found", f"{tool.id} has no artifact {clip(tool.path, 200)!r}. It lists: {listed}.")
        folder = self._grants.folder(self._sessions[report.session].workspace)
        return ReadFile(folder, tool.path, checked_offset(tool.offset))

    def list_inbox(self, caller: Caller, tool: InboxList) -> Page[InboxEntry]:
        return self._inbox.entries(caller.bot, tool.limit, tool.cursor)

    def read(self, caller: Caller, tool: InboxRead) -> TextPage:
        admission = caller.given(tool.id)
        page = page_of(self._inbox.text(admission), tool.offset)
        caller.orchestrator.read(admission)
        return page

    def decide(self, caller: Caller, tool: InboxDecide) -> Decided:
        if tool.until and tool.decision != Decision.DEFERRED:
            raise invalid("until", "goes only with the decision deferred")
        admission, slot_is_free = caller.given(tool.id), self._assignments.free_slots() > 0
        deferral = Deferral(tool.until is not None, slot_is_free) if tool.decision == Decision.DEFERRED else None
        admission.fire(_DECISIONS[tool.decision], deferral)
        return Decided(tool.id, Attention(admission.state))
