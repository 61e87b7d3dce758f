"""What becomes of Assignments when a person is forgotten.

One that worked for nobody else is stopped, and deleted once it is at rest. One that also has other people's work stays,
and starts afresh: its run is cut off, which its Orchestrator hears of as it would after a crash.
"""

from collections.abc import Iterable

from ...kernel.erasure import Erasure, Skeletons
from ...kernel.events import Kind
from ...kernel.kernel import Kernel
from ...kernel.module import Module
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
            erasure.events.update(self._repeats(intents, erasure))
            chains = {self.events[intent.request].chain for intent in intents}
            if all(chain in erasure.chains or self.events[chain].is_blank for chain in chains):
                erasure.assignments.add(assignment.id)
                erasure.chains |= chains  # Any others were left by those who were forgotten before.

    def forget(self, erasure: Erasure) -> None:
        for assignment in filter(None, map(self._runtime.assignments.get, sorted(erasure.sessions))):
            is_theirs = self.events[self._sessions[assignment.id].purpose or 0].is_blank
            if is_theirs or erasure.is_named_in(assignment.key or ""):
                assignment.key = None
            if assignment.id in erasure.assignments:
                assignment.fire("stop")
            else:
                self.drop_blank(assignment)
                self._hand_back(assignment, erasure)

    def drop_blank(self, assignment: Assignment) -> None:
        """Give up on its ask and its unsent requests, if they are blank. An ask that one answered is open again."""
        if (own := self._runtime.asks.get(assignment.ask_id)) and self.events[own.id].is_blank:
            own.fire("withdraw")
        for intent in self._intents(assignment.id):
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

    def _repeats(self, intents: list[Intent], erasure: Erasure) -> list[int]:
        """The answers that repeat one of theirs, as the retry of a repair does under another's name."""
        answers = [self.events[intent.request] for intent in intents if intent.answer_to]
        theirs = {(answer.about, answer.text) for answer in answers if answer.id in erasure.events}
        return [answer.id for answer in answers if (answer.about, answer.text) in theirs]

    def _hand_back(self, assignment: Assignment, erasure: Erasure) -> None:
        """Leave an Assignment to the latest of the others whom it works for."""
        latest = [intent for intent in self._intents(assignment.id) if not self._is_forgotten(intent.request)][-1]
        if assignment.scope in erasure.conversations:
            assignment.key, assignment.scope = None, self._runtime.scopes.of(assignment.bot, latest.root)
        # News of it would go to the chain that it now works in, where nobody is left to hear it.
        is_unheard = self._is_forgotten(assignment.request) and assignment.state not in FENCED
        if is_unheard and assignment.active and latest.state == ENTERED and not self._has_concluded(latest):
            assignment.notify(NoticeKind.INTERRUPTED, latest.request, _AFRESH)

    def _is_forgotten(self, event: int) -> bool:
        return self.events[self.events[event].chain].is_blank

    def _has_concluded(self, intent: Intent) -> bool:
        """Whether the request has had its terminal report, or an ask that is still open."""
        sql = (
            "SELECT 1 FROM events WHERE id > ? AND session = ? AND kind = 'report' AND label IN ('completed', 'failed')"
            " AND actor_id <> '' LIMIT 1"
        )
        return bool(self.store.all(sql, (intent.request, intent.session)) or intent.assignment.ask_id)
