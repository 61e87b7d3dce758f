"""What becomes of Assignments when a person is forgotten.

One that worked for nobody else is stopped, and deleted once it is at rest. One that also has other people's work stays,
and starts afresh: its run is cut off, which its Orchestrator hears of as it would after a crash.
"""

from collections.abc import Iterable

from ...kernel.erasure import Erasure, Skeletons, listed
from ...kernel.events import Kind
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from ...kernel.retention import IN
from ...machines.ask import DISMISS, RepairDecision
from ...machines.delivery import DELIVERY, ENTERED, FAIL, PENDING, UNCERTAIN
from ...machines.liveness import FENCED, STOPPED
from ...values.items import NoticeKind
from ..registry.sessions import Sessions
from .assignment import Assignment
from .intent import Intent
from .runtime import Assignments

_AFRESH = "The Assignment lost its history, as it had worked for a person who was forgotten. A request resumes it."


class AssignmentForgetting(Module):
    """The hooks through which `forget` reaches the tables of `Assignments`."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._runtime = kernel[Assignments]
        self._sessions = kernel[Sessions]

    def plan_forget(self, erasure: Erasure) -> None:
        requested = {event.session for event in self.events.each(erasure.events) if event.kind == Kind.REQUEST}
        for assignment in filter(None, map(self._runtime.assignments.get, requested | erasure.witnesses)):
            intents = self._intents(assignment.id)
            erasure.sessions.add(assignment.id)
            erasure.scopes.add((assignment.bot, assignment.scope))
            if all(self.events[intent.request].chain in erasure.chains for intent in intents):
                erasure.assignments.add(assignment.id)

    def forget(self, erasure: Erasure) -> None:
        for assignment in filter(None, map(self._runtime.assignments.get, sorted(erasure.sessions))):
            is_theirs = self.events[self._sessions[assignment.id].purpose or 0].is_blank
            if is_theirs or erasure.is_named_in(assignment.key or ""):
                assignment.key = None
            if assignment.id in erasure.assignments:
                assignment.fire("stop")
            else:
                self.drop_requests(assignment.id)
                self._hand_back(assignment, erasure)

    def drop_requests(self, session: int) -> None:
        """Give up on a Session's unsent requests that are blank. An ask that one of them answered is open again."""
        for intent in self._intents(session):
            if not self.events[intent.request].is_blank:
                continue
            if intent.state == PENDING:
                intent.fire(FAIL, "A request was not sent, because its author was forgotten.")
            elif intent.state == UNCERTAIN:
                intent.fire("dismiss")
            if (ask := self._runtime.asks.get(intent.answer_to)) and ask.unsettled:
                if ask.human_response == intent.request:
                    ask.human_response = None
                if ask.failure == intent.id:
                    ask.fire(DISMISS, RepairDecision(intent, ""))

    def owed(self, sessions: Iterable[int]) -> list[int]:
        """Other people's intents that an engine may still hold for a turn of these Sessions."""
        intents = (intent for session in sorted(sessions) for intent in self._intents(session))
        return [i.id for i in intents if i.state not in DELIVERY.final and not self.events[i.request].is_blank]

    def keep_skeletons(self, skeletons: Skeletons) -> None:
        requests = [event for event in self.events.each(skeletons.events) if event.kind == Kind.REQUEST]
        for session in {event.session or 0 for event in requests}:
            if self._runtime.assignments[session].state != STOPPED:
                skeletons.kept.add(session)
            for intent in self._intents(session):
                skeletons.tie(session, chain := self.events[intent.request].chain)
                if chain not in skeletons.roots:
                    skeletons.kept.add(session)

    def _intents(self, session: int) -> list[Intent]:
        return self._runtime.intents.find("SELECT id FROM intents WHERE session = ? ORDER BY id", (session,))

    def _hand_back(self, assignment: Assignment, erasure: Erasure) -> None:
        """Leave an Assignment to the latest of the others whom it works for."""
        others = [i for i in self._intents(assignment.id) if self.events[i.request].chain not in erasure.chains]
        latest, ask = others[-1], self._runtime.asks.get(assignment.ask_id)
        if ask and self.events[ask.id].is_blank:
            ask.fire("withdraw")
        if assignment.scope in erasure.conversations:
            assignment.key, assignment.scope = None, self._runtime.scopes.of(assignment.bot, latest.root)
        # News of it would go to the chain that it now works in, where nobody is left to hear it.
        is_unheard = self.events[assignment.request].chain in erasure.chains and assignment.state not in FENCED
        if is_unheard and assignment.active and latest.state == ENTERED and not self._has_concluded(latest, erasure):
            assignment.notify(NoticeKind.INTERRUPTED, latest.request, _AFRESH)

    def _has_concluded(self, intent: Intent, erasure: Erasure) -> bool:
        """Whether the request has had its terminal report, or an ask that is still open."""
        sql = (
            "SELECT 1 FROM events WHERE id > ? AND session = ? AND kind = 'report' AND label IN ('completed', 'failed')"
            f" AND NOT chain {IN} LIMIT 1"
        )
        reported = self.store.all(sql, (intent.request, intent.session, listed(erasure.chains)))
        return bool(reported or intent.assignment.ask_id)
